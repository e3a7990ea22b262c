"""An episode's call log. It is kept as JSON text, which takes a fraction of the memory that the objects would."""

from __future__ import annotations

import json

import orjson

from toolfarm.replay.trace import JsonObject

MAX_BYTES = 1 << 19
"""Beyond this, the oldest calls go."""
MAX_ENTRY_BYTES = 1 << 16
"""A call that is larger is logged without its bulkiest parts."""


def _line(entry: JsonObject) -> bytes:
    try:
        return orjson.dumps(entry)
    except TypeError:  # orjson takes neither huge integers nor lone surrogates.
        return json.dumps(entry, default=repr).encode()


class CallLog(bytearray):
    """One call a line."""

    __slots__ = ()

    def add(self, entry: JsonObject) -> None:
        line = _line(entry)
        while len(line) > MAX_ENTRY_BYTES and (
            bulky := [p for p in ("result", "arguments", "nearest") if entry.get(p)]
        ):
            part = max(bulky, key=lambda name: len(_line({name: entry[name]})))
            entry = {**entry, part: type(entry[part])(), "omitted": [*entry.get("omitted", ()), part]}
            line = _line(entry)
        self.extend(line)
        self.append(ord("\n"))
        if len(self) > MAX_BYTES:
            del self[: self.index(b"\n", len(self) - MAX_BYTES - 1) + 1]

    def entries(self) -> list[JsonObject]:
        return [json.loads(line) for line in self.splitlines()]
