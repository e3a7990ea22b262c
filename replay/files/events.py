"""Splitting a stream of server-sent events."""

from __future__ import annotations

import re

_LINE_END = re.compile(rb"\r\n|\r|\n")


class EventSplitter:
    """Takes a stream in pieces of any size, and gives each event's data once the event is complete."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_return = False
        self.ids: list[str] = []
        """The ids of the events that the last piece completed, by which a client may resume the stream."""
        self._id: str | None = None

    def feed(self, piece: bytes) -> list[bytes]:
        self.ids = []
        if not piece:
            return []
        *ended, rest = _LINE_END.split(piece[1:] if self._after_return and piece[:1] == b"\n" else piece)
        self._after_return = piece.endswith(b"\r")
        events = []
        for end in ended:
            line, self._line = bytes(self._line + end), bytearray()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif line.startswith(b"id:"):
                self._id = line[3:].removeprefix(b" ").decode("latin-1")
            elif not line:
                events += [b"\n".join(self._data)] if self._data else []
                self.ids += [] if self._id is None else [self._id]
                self._data, self._id = [], None
        self._line += rest
        return events
