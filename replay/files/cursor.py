"""A window that moves over a file's text, holding little more than the record that is being read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from toolfarm.common.values import Json
from toolfarm.errors import TraceError
from toolfarm.replay import limits
from toolfarm.replay.files.archives import CutShort
from toolfarm.replay.files.values import DECODER

# Files joined with `cat` keep their byte order marks, and JSON text sequences start each record with \x1e.
_SPACE = re.compile(r"[\s\ufeff\x1e\0]*")
_TOKEN_START = re.compile(r"[\w\\.+-]{0,6}\s*")


class Cursor:
    def __init__(self, pieces: Iterator[str], path: str) -> None:
        self._pieces = pieces
        self._path = path
        self._limit = limits.max_record()
        self._text = ""
        self._at = 0
        self._ended = False
        self._indent = 0
        self.line = 1
        self.cut_short = False
        """The file's compression broke off."""

    def _extend(self) -> bool:
        """Doubles the window, so that retrying a parse after each extension stays linear."""
        if self._ended:
            return False
        held = len(self._text) - self._at
        if held > self._limit:
            raise self.too_long()
        pieces, size = [self._text[self._at :]], held
        try:
            while size <= min(2 * held, self._limit):
                pieces.append(next(self._pieces))
                size += len(pieces[-1])
        except (StopIteration, CutShort) as end:
            self._ended, self.cut_short = True, isinstance(end, CutShort)
        self._text, self._at = "".join(pieces), 0
        return size > held

    def too_long(self) -> TraceError:
        return TraceError(
            f"{self._path}, line {self.line}: one record is longer than {self._limit >> 20:,} MB.",
            f"Save it as JSON Lines with one episode a line, or raise {limits.RECORD_SETTING}.",
        )

    def peek(self, size: int) -> str:
        while len(self._text) - self._at < size and self._extend():
            pass
        return self._text[self._at : self._at + size]

    def take(self, size: int) -> str:
        taken = self.peek(size)
        self._at += len(taken)
        self.line += taken.count("\n")
        return taken

    def skip_space(self) -> bool:
        """Moves to the next visible character, and says whether there is one."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            _, line_end, indent = self.take(space.end() - self._at).rpartition("\n")
            if line_end:
                self._indent = len(indent)
            if self._at < len(self._text):
                return True
            if not self._extend():
                return False

    def take_line(self) -> str:
        """The rest of the line with its line end, or "" at the end of the file."""
        while (end := self._text.find("\n", self._at)) < 0 and self._extend():
            pass
        return self.take((end + 1 if end >= 0 else len(self._text)) - self._at)

    def take_block(self, kept: int) -> str:
        """Moves past the rest of the line and whatever is indented under it, and gives about `kept` characters."""
        lines = [self.take_line()]
        size = len(lines[0])
        while start := self.peek(self._indent + 1):
            closing = start[-1] in "}]" and not start[:-1].strip()
            if start.strip() and not closing:
                break
            line = self.take_line()
            if size < kept:
                lines.append(line)
                size += len(line)
            if closing:
                break
        return "".join(lines)

    def take_json(self) -> tuple[Json, str]:
        """The JSON value that starts here, and its text. Stays in place and raises BrokenJson if there is none."""
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                lines = self._text.count("\n", self._at, error.pos)
                # No token spans lines, so an error with a line end after it is not for lack of text.
                at_end = self._text.find("\n", error.pos) < 0
                if at_end and self._extend():
                    continue
                cut = error.msg.startswith("Unterminated") or _TOKEN_START.fullmatch(self._text, error.pos) is not None
                raise BrokenJson(self.line + lines, cut=at_end and cut) from None
            except RecursionError:
                raise BrokenJson(self.line, deep=True) from None
            except ValueError:
                raise BrokenJson(self.line) from None
            return value, self.take(end - self._at)


class BrokenJson(Exception):
    def __init__(self, line: int, *, cut: bool = False, deep: bool = False) -> None:
        self.line, self.cut, self.deep = line, cut, deep
