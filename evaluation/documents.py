"""Reading a file of JSON objects whole. Figures from part of a file would mislead, so nothing is skipped."""

from __future__ import annotations

from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.errors import ToolfarmError, TraceError
from toolfarm.replay.files.records import END_OF_LIST, read_records
from toolfarm.replay.report import FileReport


def read_objects(path: Path, failure: type[ToolfarmError], hint: str) -> list[JsonObject]:
    """The objects of a JSON Lines file or an array, or the one object of a document."""
    report, objects = FileReport(str(path)), []
    try:
        for record in read_records(str(path), report):
            if record is END_OF_LIST:
                continue
            if record.broken or not isinstance(record.value, dict):
                raise failure(f"{path}, line {record.line}: {record.broken or 'not a JSON object'}.", hint)
            objects.append(record.value)
    except TraceError as error:
        raise failure(error.cause, hint) from None
    if report.skipped or not objects:
        raise failure(f"{path} is {'cut short' if report.skipped else 'empty'}.", hint)
    return objects
