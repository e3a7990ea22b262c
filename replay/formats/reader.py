"""What a trace format provides. One reader is made for each format that turns up in a file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.report import FileReport
from toolfarm.replay.trace import Trace


@dataclass(slots=True)
class Place:
    """Where in which file the reading has got to."""

    report: FileReport
    stem: str
    line: int = 0
    prefix: str = ""
    """What a logger wrote ahead of the current record."""
    trusted: bool = False
    """toolfarm wrote the current record, so its results are already marked if a client damaged them."""
    unnamed: int = 0

    def skip(self, reason: str, line: int = 0) -> None:
        self.report.skip(reason, line or self.line)

    def found(self, format: str) -> None:
        if format not in self.report.formats:
            self.report.formats.append(format)

    def name(self, given: Json = None) -> str:
        """An episode's id: the one given, or else the next for this file."""
        if isinstance(given, (str, int)) and given != "":
            return str(given)
        self.unnamed += 1
        return f"{self.stem}-{self.unnamed}"


class Reader:
    name: ClassVar[str]
    names_itself: ClassVar[bool] = False
    """The reader tells `Place.found` which of several dialects it met."""

    def __init__(self, place: Place) -> None:
        self.place = place

    @staticmethod
    def matches(record: JsonObject) -> bool:
        raise NotImplementedError

    def read(self, record: JsonObject) -> Iterable[Trace]:
        """Takes a record that matches, and gives the episodes that are complete with it."""
        raise NotImplementedError

    def claims(self, record: JsonObject) -> bool:
        """Whether a record that no format matches, in a file that has shown this one, is its own and holds no call."""
        return False

    def salvage(self, text: str) -> Iterable[Trace] | None:
        """What can be had from a line of broken JSON, or None if it is not this format's."""
        return None

    def end_of_list(self) -> Iterable[Trace]:
        """The episodes that end where an array of records does."""
        return ()

    def finish(self) -> Iterable[Trace]:
        """The episodes that are still open at the end of the file."""
        return self.end_of_list()


def objects(value: Json) -> list[JsonObject]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Json, *keys: str) -> Json:
    """A nested field, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(record: JsonObject, *keys: str) -> Json:
    """The first of these fields that is not null."""
    return next((record[key] for key in keys if record.get(key) is not None), None)


def session_of(record: JsonObject) -> Json:
    """The episode that a record says it belongs to, or None."""
    return first(record, "episode", "episode_id", "conversation_id", "thread_id", "session_id", "session", "trace_id")
