"""A served episode's call log. It lives in the database, and takes no memory."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.environments.episode.calllog import MAX_BYTES, entry_text
from toolfarm.server.episodes.database import Database, Span

TURN = {"turn": True}
"""The step that ends a turn."""

_READ_AT_ONCE = 256
_BYTES_AT_ONCE = 1 << 18
_BYTES_PER_CHANGE, _BYTES_PER_LETTER = 500, 4
"""About how much memory a step's rows take, for the step and for each character of its JSON."""

# orjson would write an infinite number as null, and rows must come back exactly.
_exact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def weight_of(text: str) -> int:
    return _BYTES_PER_CHANGE + _BYTES_PER_LETTER * len(text)


class StoredLog:
    """The first `length` steps of a branch. What is added is staged, and lasts once the database commits."""

    __slots__ = ("branch", "calls", "database", "doubtful_calls", "length", "saves", "weight")

    def __init__(self, database: Database, branch: int, end: tuple[int, int, int] = (0, 0, 0)) -> None:
        self.database = database
        self.branch = branch
        self.length, self.calls, self.doubtful_calls = end
        self.saves = True
        self.weight = 0
        """An estimate of the bytes of memory that the changed rows take."""

    @property
    def end(self) -> tuple[int, int, int]:
        return self.length, self.calls, self.doubtful_calls

    def add(self, entry: JsonObject, step: JsonObject | None, doubtful_calls: int) -> None:
        if self.saves:
            self.calls += 1
            self.doubtful_calls = doubtful_calls
            self._stage(step, entry_text(entry))

    def add_turn(self) -> None:
        self._stage(TURN, None)

    def entries(self) -> list[JsonObject]:
        entries: list[JsonObject] = []
        room = MAX_BYTES
        for span in self.database.spans(self.branch, self.length):
            with contextlib.closing(self.database.calls(span)) as texts:
                for text in filter(None, texts):
                    room -= len(text)
                    if room < 0:
                        return entries[::-1]
                    entries.append(self._parse(text))
        return entries[::-1]

    def steps(self) -> Iterator[JsonObject]:
        for span in reversed(list(self.database.spans(self.branch, self.length))):
            for steps, _ in self.batches(span):
                yield from steps

    def fork(self) -> StoredLog:
        """It has the same past, and saves nothing. The registry gives a fork that it serves a log of its own."""
        twin = StoredLog(self.database, self.branch, self.end)
        twin.saves = False
        return twin

    def batches(self, span: Span) -> Iterator[tuple[list[JsonObject], int]]:
        """A few steps at a time, with their weight. The database may be written between two batches."""
        branch, position, stop = span
        while position < stop:
            steps, weight = [], 0
            some = Span(branch, position, min(stop, position + _READ_AT_ONCE))
            with contextlib.closing(self.database.changes(some)) as texts:
                for text in texts:
                    position += 1
                    if text:
                        steps.append(self._parse(text))
                        weight += weight_of(text)
                        if weight > _BYTES_AT_ONCE * _BYTES_PER_LETTER:
                            break
            yield steps, weight

    def _stage(self, step: JsonObject | None, call: bytes | None) -> None:
        text = None
        if step:
            text = _exact_json(step)
            self.weight += weight_of(text)
        self.database.staged.append((self.branch, self.length, self.calls, self.doubtful_calls, text, call))
        self.length += 1

    def _parse(self, text: str) -> JsonObject:
        try:
            parsed: JsonObject = json.loads(text)
        except ValueError as error:
            raise self.database.damaged(error) from None
        return parsed
