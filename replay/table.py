"""A replay table: what was recorded for one operation, by canonical arguments."""

from __future__ import annotations

import heapq
import json
from dataclasses import dataclass, field

from toolfarm.common.values import Json, JsonObject


@dataclass(slots=True)
class Recording:
    """One recorded call. It still holds while the tables that it depends on have had the same history."""

    history: int
    """A digest of that history."""
    predicted: int
    """A digest of what the operation's rule answers there."""
    result: JsonObject | None = None
    """The recorded result. It is left out where the rule gives the very same."""
    value: Json = None
    refused: bool = False
    changes: list[tuple[str, str, JsonObject | None]] = field(default_factory=list)
    """The rows that the call left behind, as (table, key, row or None)."""
    explained: bool = True
    """The rule gives this answer, apart from made-up ids and times. If not, its writes are in doubt too."""
    disputed: bool = False
    """Another recording of the same call in the same state has another answer."""


class ReplayTable:
    def __init__(self) -> None:
        self.recordings: dict[bytes, list[Recording]] = {}

    def add(self, arguments: bytes, recording: Recording) -> None:
        self.recordings.setdefault(arguments, []).append(recording)

    def find(self, arguments: bytes) -> list[Recording]:
        return self.recordings.get(arguments, [])

    def nearest(self, arguments: bytes, count: int = 3) -> list[JsonObject]:
        """The recorded arguments most like these, each with the names of the arguments that differ."""
        asked = json.loads(arguments)

        def compared(recorded: bytes) -> JsonObject:
            other = json.loads(recorded)
            names = [name for name in {**asked, **other} if asked.get(name) != other.get(name)]
            return {"arguments": other, "differs": names}

        pieces = _trigrams(arguments)
        pool = list(self.recordings)[:2000]
        close = heapq.nlargest(4 * count, pool, key=lambda other: len(pieces & _trigrams(other)) / (len(other) + 20))
        return sorted(map(compared, close), key=lambda found: len(found["differs"]))[:count]


def _trigrams(text: bytes) -> set[bytes]:
    return {text[start : start + 3] for start in range(min(len(text), 200))}
