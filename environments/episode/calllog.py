"""An episode's call log. It is kept as JSON text, which takes a fraction of the memory that the objects would."""

from __future__ import annotations

import json

import orjson

from toolfarm.common.values import Json, JsonObject

MAX_BYTES = 1 << 19
"""Beyond this, the oldest calls go."""
MAX_ENTRY_BYTES = 1 << 16
"""A call that is larger is logged without its bulkiest parts."""
_MAX_SHARED_BYTES = 1 << 23


def _text(value: Json) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # orjson takes neither huge integers nor lone surrogates.
        return json.dumps(value, default=repr).encode()


class _SharedTexts:
    """One copy of each recent result. Results are most of a log, and episodes mostly read the same records."""

    def __init__(self) -> None:
        self._texts: dict[bytes, bytes] = {}
        self._size = 0

    def share(self, text: bytes) -> bytes:
        found = self._texts.get(text)
        if found is None:
            if self._size > _MAX_SHARED_BYTES:
                self._texts, self._size = {}, 0
            found = bytes(memoryview(text))  # A copy, since orjson leaves room to spare in its own.
            self._texts[found] = found
            self._size += len(found) + 100
        return found


_shared = _SharedTexts()


class CallLog:
    __slots__ = ("_lines", "_results", "_size")

    def __init__(self, earlier: CallLog | None = None) -> None:
        self._lines: bytearray = earlier._lines.copy() if earlier else bytearray()
        """One call a line, without its result."""
        self._results: list[bytes] = earlier._results.copy() if earlier else []
        self._size: int = earlier._size if earlier else 0

    def add(self, entry: JsonObject) -> None:
        line, result = _text({**entry, "result": None}), _text(entry["result"])
        size = len(line) + len(result)
        if size > MAX_ENTRY_BYTES and (bulky := [p for p in ("result", "arguments", "nearest") if entry.get(p)]):
            part = max(bulky, key=lambda name: len(_text(entry[name])))
            return self.add({**entry, part: type(entry[part])(), "omitted": [*entry.get("omitted", ()), part]})
        self._lines += line + b"\n"
        self._results.append(_shared.share(result))
        self._size += size
        while self._size > MAX_BYTES:
            end = self._lines.index(b"\n")
            del self._lines[: end + 1]
            self._size -= end + len(self._results.pop(0))

    def entries(self) -> list[JsonObject]:
        pairs = zip(self._lines.splitlines(), self._results)
        return [json.loads(line) | {"result": json.loads(result)} for line, result in pairs]
