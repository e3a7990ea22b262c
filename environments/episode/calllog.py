"""An episode's past: the calls that it answered, and the steps by which they changed it.

A step is JSON. It has the `environment` and the `delta` of a call that changed rows, and the `attempt` of a call in an
episode with faults. `Episode.restore` takes steps, and runs no rule.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Protocol

from toolfarm.common.values import JsonObject, to_json

MAX_BYTES = 1 << 19
"""How much of its latest calls a log gives."""
MAX_ENTRY_BYTES = 1 << 16
"""A call that is larger is logged without its bulkiest parts."""


class CallLog(Protocol):
    """In memory, or in a server's database."""

    def add(self, entry: JsonObject, step: JsonObject | None, doubtful_calls: int) -> None: ...
    def entries(self) -> list[JsonObject]: ...
    def steps(self) -> Iterable[JsonObject]: ...
    def fork(self) -> CallLog: ...


def entry_text(entry: JsonObject) -> bytes:
    text = to_json(entry)
    if len(text) > MAX_ENTRY_BYTES and (bulky := [p for p in ("result", "arguments", "nearest") if entry.get(p)]):
        part = max(bulky, key=lambda name: len(to_json(entry[name])))
        return entry_text({**entry, part: type(entry[part])(), "omitted": [*entry.get("omitted", ()), part]})
    return text


class MemoryLog:
    """Calls are kept as JSON text, which takes a fraction of the memory that the objects would."""

    __slots__ = ("_lines", "_size", "_steps")

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._size = 0
        self._steps: tuple[Any, ...] = ()  # A linked list, so that forks share their past.

    def add(self, entry: JsonObject, step: JsonObject | None, doubtful_calls: int) -> None:
        line = bytes(memoryview(entry_text(entry)))  # A copy, since orjson leaves room to spare in its own.
        self._lines.append(line)
        self._size += len(line)
        while self._size > MAX_BYTES:
            self._size -= len(self._lines.pop(0))
        if step:
            self._steps = self._steps, step

    def entries(self) -> list[JsonObject]:
        return list(map(json.loads, self._lines))

    def steps(self) -> list[JsonObject]:
        steps, link = [], self._steps
        while link:
            link, step = link
            steps.append(step)
        return steps[::-1]

    def fork(self) -> MemoryLog:
        twin = MemoryLog()
        twin._lines, twin._size, twin._steps = self._lines.copy(), self._size, self._steps
        return twin
