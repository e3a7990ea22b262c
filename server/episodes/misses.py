"""The calls that a worker could not answer, or could only guess at.

They outlive their episodes, since they say what to record next.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from toolfarm.common.values import JsonObject
from toolfarm.environments.episode.episode import FAULT
from toolfarm.environments.model.model import Answer
from toolfarm.environments.model.toolset import Route
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import result_text

KEPT = 20
"""How many different calls are kept for each operation and source. Further ones are only counted."""
_MAX_BYTES = 4096
_MAX_REASON = 400


@dataclass(slots=True)
class _Tally:
    count: int = 0
    calls: dict[bytes, JsonObject] = field(default_factory=dict)


class Misses:
    def __init__(self) -> None:
        self._tallies: dict[tuple[Route, str, str], _Tally] = {}

    def add(self, route: Route, arguments: JsonObject, answer: Answer) -> None:
        """`arguments` must be redacted already. A fault that the episode asked for is no gap in the farm."""
        if FAULT in answer.result["_meta"]:
            return
        place = route, answer.operation, answer.source
        tally = self._tallies.get(place) or self._tallies.setdefault(place, _Tally())
        tally.count += 1
        key = encoded(arguments)
        if key in tally.calls:
            tally.calls[key]["count"] += 1
        elif len(tally.calls) < KEPT and len(key) <= _MAX_BYTES:
            reason = result_text(answer.result)[:_MAX_REASON]
            tally.calls[key] = {"count": 1, "arguments": arguments, "reason": reason, "nearest": answer.nearest}
            tally.calls[key] |= {"why": answer.reason} if answer.source == "guess" and answer.reason else {}

    def to_json(self) -> list[JsonObject]:
        return [
            route._asdict()
            | {"operation": operation, "source": source, "count": tally.count, "calls": list(tally.calls.values())}
            for (route, operation, source), tally in self._tallies.items()
        ]


def ranked(entries: list[JsonObject]) -> list[JsonObject]:
    """The lists of one or more workers as one, with the most frequent operations and calls first."""
    merged: dict[tuple[str, ...], JsonObject] = {}
    for entry in entries:
        place = entry["service"], entry["tool"], entry["operation"], entry["source"]
        total = merged.setdefault(place, entry | {"count": 0, "calls": {}})
        total["count"] += entry["count"]
        for call in entry["calls"]:
            total["calls"].setdefault(encoded(call["arguments"]), call | {"count": 0})["count"] += call["count"]
    for total in merged.values():
        total["calls"] = sorted(total["calls"].values(), key=lambda call: -call["count"])[:KEPT]
    return sorted(merged.values(), key=lambda total: -total["count"])
