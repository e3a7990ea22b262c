"""What happened to an episode, from which it can be made again.

An episode is a function of how it began and what was done to it, so a journal holds just that: a header, then a line
for each call or turn, written before it is carried out. Each line is JSON, after its CRC-32 and a space.
"""

from __future__ import annotations

import json
import zlib

from toolfarm.common.values import Json, to_json
from toolfarm.server.refusals import RefusalError


def journal_line(value: Json) -> bytes:
    text = to_json(value)
    return b"%08x %b\n" % (zlib.crc32(text), text)


class Journal:
    """A journal in memory. It serves to undo a call that failed midway."""

    __slots__ = ("_data", "size", "start")

    def __init__(self) -> None:
        self._data = bytearray()
        self.start = 0
        """Where the header ends."""
        self.size = 0

    def begin(self, header: Json, parent: Journal | None = None) -> None:
        """Write the header, and what has happened to the episode that this one is a fork of."""
        first = journal_line(header)
        self._write(first + parent._content()[parent.start : parent.size] if parent else first)
        self.start = len(first)

    def append(self, event: Json) -> None:
        self._write(journal_line(event))

    def read(self) -> list[tuple[int, Json]]:
        """The header and the events, each with its offset. A last line cut short was never answered, and is dropped."""
        *lines, torn = self._content().split(b"\n")
        entries, offset = [], 0
        for number, line in enumerate(lines, 1):
            if line[:9] != b"%08x " % zlib.crc32(line[9:]):
                raise self.damaged(f"line {number} fails its checksum")
            entries.append((offset, json.loads(line[9:])))
            offset += len(line) + 1
        if not entries:
            raise self.damaged("it has no header")
        self.start, self.size = len(lines[0]) + 1, offset
        if torn:
            self.truncate(offset)
        return entries

    def truncate(self, size: int) -> None:
        del self._data[size:]
        self.size = size

    def delete(self) -> None:
        self.truncate(0)

    def damaged(self, reason: str) -> RefusalError:
        return RefusalError(410, f"The episode cannot be restored: {reason}.", "Delete it, and start another.")

    def _write(self, lines: bytes) -> None:
        self._data += lines
        self.size += len(lines)

    def _content(self) -> bytes:
        return bytes(self._data)
