"""Splitting a file into JSON objects: JSON Lines, arrays, whole documents, and log lines that end in an object."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.replay import limits
from toolfarm.replay.files.cursor import BrokenJson, Cursor
from toolfarm.replay.files.sources import read_text
from toolfarm.replay.files.values import DECODER, has_stray_bytes, mended, parse_repr, unpacked
from toolfarm.replay.report import FileReport
from toolfarm.replay.trace import Json

CUT = "the file ends in the middle of a record; copy it again if it was still being written"
NOT_JSON = "not valid JSON; mend or remove it"
NO_JSON = "text with no JSON in it"
NOT_UTF8 = "bytes that are not UTF-8; save the file as UTF-8"
TOO_DEEP = f"nested more than {limits.MAX_DEPTH} levels deep; remove it"

_ARRAY = re.compile(r"\[\s*[\[{\]]")
_OPENING = re.compile(r"""(?:\[\s*)?\{\s*["']""")
_OPENINGS_TRIED = 4


@dataclass(slots=True)
class Record:
    """A value, or with `broken` the text of a line that holds none."""

    value: Json
    line: int
    prefix: str = ""
    """What a logger wrote ahead of the value."""
    broken: str = ""
    """Why there is no value."""


END_OF_LIST = Record(None, 0)
"""Follows the items of an array, since an array of messages is one conversation."""


def read_records(path: str, report: FileReport) -> Iterator[Record]:
    cursor = Cursor(read_text(path), path)
    yield from _json_records(cursor)
    if cursor.cut_short:
        report.skip("the rest of a gzip file that is cut short or corrupt; copy it again", cursor.line)


def _json_records(cursor: Cursor) -> Iterator[Record]:
    while cursor.skip_space():
        line, head = cursor.line, cursor.peek(64)
        if _ARRAY.match(head) and not re.match(r"\[\s*\{\s*'", head):
            yield from _array(cursor)
        elif head[0] == "{":
            try:
                yield from _checked(*cursor.take_json(), line)
            except BrokenJson as error:
                yield from _after_error(cursor, error)
            if cursor.peek(1) == ",":
                cursor.take(1)
        else:
            yield from _log_line(cursor.take_line(), line)


def _array(cursor: Cursor) -> Iterator[Record]:
    first_line = cursor.line
    cursor.take(1)
    while cursor.skip_space() and (mark := cursor.peek(1)) != "]":
        line = cursor.line
        if mark == ",":
            cursor.take(1)
            continue
        try:
            yield from _checked(*cursor.take_json(), line)
        except BrokenJson as error:
            yield Record(_skip_block(cursor), error.line, broken=_reason(error))
            if line == first_line or error.cut:
                break
            # Without the items' indentation there is no telling where the next one starts.
            yield from _rest_of_array(cursor)
            break
    else:
        if not cursor.take(1):
            yield Record("", cursor.line, broken=CUT)
    yield END_OF_LIST


def _rest_of_array(cursor: Cursor) -> Iterator[Record]:
    if cursor.peek(1) == "]":
        cursor.take(1)
    yield from ()


def _reason(error: BrokenJson) -> str:
    return TOO_DEEP if error.deep else CUT if error.cut else NOT_JSON


def _skip_block(cursor: Cursor) -> str:
    """Moves past a line and the indented lines under it, and returns the line."""
    first = cursor.take_line()
    while cursor.peek(1) in (" ", "\t", "}", "]"):
        cursor.take_line()
    return first


def _after_error(cursor: Cursor, error: BrokenJson) -> Iterator[Record]:
    line = cursor.line
    text = _skip_block(cursor)
    try:
        yield from _checked(parse_repr(text), text, line)
    except ValueError:
        yield Record(text, error.line if cursor.line > line + 1 else line, broken=_reason(error))


def _log_line(text: str, line: int) -> Iterator[Record]:
    if text[0] == '"':
        # An object that was encoded twice.
        try:
            value = unpacked(DECODER.decode(text))
        except ValueError:
            value = None
        if isinstance(value, (dict, list)):
            yield from _checked(value, text, line)
            return
    opening = _OPENING.search(text)
    if opening is None:
        yield Record(text, line, broken=NO_JSON)
        return
    prefix, rest = text[: opening.start()], text[opening.start() :]
    try:
        value = DECODER.raw_decode(rest)[0]
    except (ValueError, RecursionError):
        try:
            value = parse_repr(rest)
        except ValueError:
            yield Record(rest, line, prefix, broken=NOT_JSON)
            return
    yield from _checked(value, rest, line, prefix)


def _checked(value: Json, text: str, line: int, prefix: str = "") -> Iterator[Record]:
    if has_stray_bytes(text):
        yield Record("", line, broken=NOT_UTF8)
        return
    value = mended(value, text)
    if isinstance(value, list):
        yield from (Record(item, line, prefix) for item in value)
        yield END_OF_LIST
    else:
        yield Record(value, line, prefix)
