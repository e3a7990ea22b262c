"""What a user may ask of a suite's tasks."""

from __future__ import annotations

from dataclasses import dataclass

from toolfarm.errors import SuiteError


@dataclass(frozen=True, slots=True)
class Settings:
    """A setting that is None takes the default for an ordinary or a Pro suite."""

    pro: bool = False
    min_steps: int | None = None
    max_steps: int | None = None
    environments: int | None = None
    """The most that one task may use."""
    cross: float | None = None
    """The share of a walk's edges that should lead to another environment."""
    questions: float | None = None
    """The share of tasks that only ask a question."""
    faults: float = 0.0
    """The share of calls that fail once, in every task."""

    def __post_init__(self) -> None:
        for name in ("min_steps", "max_steps", "environments"):
            if (number := getattr(self, name)) is not None and number < 1:
                raise SuiteError(f"`{name}` is {number}.", "Give a number from 1 up.")
        for name in ("cross", "questions", "faults"):
            if (share := getattr(self, name)) is not None and not 0 <= share <= 1:
                raise SuiteError(f"`{name}` is {share}.", "Give a share from 0 to 1.")
        if self.min_steps and self.max_steps and self.min_steps > self.max_steps:
            raise SuiteError(
                f"No task has at least {self.min_steps} steps and at most {self.max_steps}.",
                "Lower --min-steps or raise --max-steps.",
            )

    def steps(self, least: int, most: int) -> tuple[int, int]:
        """The range of lengths to aim for, given the default one."""
        low = self.min_steps or min(least, self.max_steps or least)
        return low, min(self.max_steps or most + low, low + most - least)
