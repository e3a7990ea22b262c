"""Every error that toolfarm raises on purpose, typed by the boundary that failed."""

from __future__ import annotations


class ToolfarmError(Exception):
    """A failure that the user can act on: `cause` says what went wrong and `hint` what to do next."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause} {self.hint}".strip()


class TraceError(ToolfarmError):
    """A recording, or a file given beside one, cannot be read or written."""


class FarmError(ToolfarmError):
    """A farm cannot be built or opened."""


class RuleError(ToolfarmError):
    """A rule is not valid in the rule language."""


class NotFoundError(ToolfarmError):
    """No environment, tool, task or episode has the given name."""


class FaultError(ToolfarmError):
    """The faults asked of an episode are not valid."""


class SuiteError(ToolfarmError):
    """A suite cannot be made, read or used with this farm."""


class ServerError(ToolfarmError):
    """A server cannot be started or reached, or refused a request."""


class ModelError(ToolfarmError):
    """A model's endpoint failed. This is never an agent's own failure."""


class RunError(ToolfarmError):
    """An evaluation run cannot be started, resumed or read."""


class PlanError(SuiteError):
    """A plan, or the profile beside it, is not valid."""
