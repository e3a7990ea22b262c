"""Seeded transient faults: a call fails without effect, and trying the tool again gets through."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import FaultError
from toolfarm.replay.trace import text_result

DEFAULT_RATE = 0.1
STOCK_FAULTS = (
    text_result("Error: the service is temporarily unavailable. Try again.", is_error=True),
    text_result("Error: rate limit exceeded. Try again shortly.", is_error=True),
)
"""For services whose recordings show no transient failure of their own."""

_FORMS = 'Give true, a rate from 0 to 1, or {"rate": 0.2, "tools": ["NAME"]}.'


@dataclass(frozen=True, slots=True)
class Faults:
    rate: float = DEFAULT_RATE
    tools: frozenset[str] | None = None
    """The served names that may fail, or None for all."""

    @classmethod
    def parse(cls, setting: Json, tools: Collection[str]) -> Faults | None:
        """The faults that a task's or a request's setting asks for, in an episode with these tools."""
        if setting is None or setting is False:
            return None
        fields = {} if setting is True else setting if isinstance(setting, dict) else {"rate": setting}
        if unknown := fields.keys() - {"rate", "tools"}:
            raise FaultError(f"`faults` has no setting {min(map(str, unknown))!r}.", _FORMS)
        rate, names = fields.get("rate", DEFAULT_RATE), fields.get("tools")
        if type(rate) not in (int, float) or not 0 <= rate <= 1:
            raise FaultError(f"{rate!r} is not a rate of faults.", _FORMS)
        if names is None:
            return cls(rate)
        if not isinstance(names, list | tuple):
            raise FaultError("The `tools` of `faults` must be a list of names.", _FORMS)
        for name in names:
            if not isinstance(name, str) or name not in tools:
                raise FaultError(f"`faults` names {name!r}, which is no tool of this episode.", _FORMS)
        return cls(rate, frozenset(names))

    def strikes(self, seed: int, tool: str, attempt: int) -> bool:
        """Whether a tool's nth call fails. Calls to other tools have no bearing on it."""
        return (self.tools is None or tool in self.tools) and _draw("strike", seed, tool, attempt) < self.rate


def fault_result(recorded: Sequence[JsonObject], seed: int, tool: str, attempt: int) -> JsonObject:
    """One of the service's own transient failures, or a stock one."""
    choices = recorded or STOCK_FAULTS
    return choices[int(_draw("result", seed, tool, attempt) * len(choices))]


def _draw(*parts: object) -> float:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=6).digest()) / 2**48
