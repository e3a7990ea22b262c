"""Splitting a file into records: JSON Lines, arrays, whole documents, log lines that hold an object, CSV and YAML."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.common.values import Json
from toolfarm.replay import limits
from toolfarm.replay.files.cursor import BrokenJson, Cursor
from toolfarm.replay.files.sources import read_text
from toolfarm.replay.files.tables import find_table, read_rows
from toolfarm.replay.files.values import DECODER, has_stray_bytes, mended, parse_json, parse_repr, unpacked
from toolfarm.replay.report import FileReport

CUT = "the file ends in the middle of a record; copy it again if it was still being written"
NOT_JSON = "not valid JSON; mend or remove it"
NO_JSON = "text with no JSON in it"
NOT_UTF8 = "bytes that are not UTF-8; save the file as UTF-8"
TOO_DEEP = f"nested more than {limits.MAX_DEPTH} levels deep; remove it"

_HEAD = 1 << 18
_ARRAY = re.compile(r"\[\s*[\[{\]]")
_REPR_ARRAY = re.compile(r"[\[\s]*\{\s*'")
_OPENING = re.compile(r"""(?:\[\s*)?\{\s*["']""")
_OBJECTS_A_LINE = 8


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
    yield from split_records(cursor)
    if cursor.cut_short:
        report.skip("the rest of a compressed file that is cut short or corrupt; copy it again", cursor.line)


def split_records(cursor: Cursor) -> Iterator[Record]:
    head = cursor.peek(_HEAD).lstrip()
    if head[:1] not in ("{", "["):
        # Imported here because it is slow to load and seldom needed.
        from toolfarm.replay.files.yaml_documents import looks_like_yaml

        if looks_like_yaml(head[:4096]):
            return _yaml_records(cursor)
        if table := find_table(head):
            return (_row(*row) for row in read_rows(cursor, table))
    return _json_records(cursor)


def _row(line: int, row: Json) -> Record:
    if isinstance(row, str):
        return Record("", line, broken=row)
    return Record("", line, broken=NOT_UTF8) if any(map(has_stray_bytes, row.values())) else Record(row, line)


def _yaml_records(cursor: Cursor) -> Iterator[Record]:
    from toolfarm.replay.files.yaml_documents import parse_yaml

    text = cursor.take(limits.MAX_LITERAL + 1)
    try:
        documents = [] if has_stray_bytes(text) else parse_yaml(text)
    except ValueError as error:
        yield Record("", 0, broken=str(error))
        return
    for document in documents or [None]:
        yield from _checked(document, text if document is None else "", 0)


def _json_records(cursor: Cursor) -> Iterator[Record]:
    while cursor.skip_space():
        head = cursor.peek(200)
        if _ARRAY.match(head) and not _REPR_ARRAY.match(head):
            yield from _array(cursor)
        elif head[0] == "{" or _ARRAY.match(head):
            yield from _value(cursor)
        elif head[0] == ",":
            cursor.take(1)
        else:
            line = cursor.line
            yield from _log_line(cursor.take_line(), line)


def _array(cursor: Cursor) -> Iterator[Record]:
    """Items are parsed one at a time, so an array may be as long as it likes."""
    first_line = cursor.line
    cursor.take(1)
    while cursor.skip_space() and (mark := cursor.peek(1)) != "]":
        if mark == ",":
            cursor.take(1)
            continue
        on_first_line, last = cursor.line == first_line, None
        for last in _value(cursor):
            yield last
        # Skipping a broken item that shares its line with the bracket has skipped the whole array.
        if last and last.broken in (CUT, NOT_JSON, TOO_DEEP) and (last.broken == CUT or on_first_line):
            break
    else:
        if not cursor.take(1):
            yield Record("", cursor.line, broken=CUT)
    yield END_OF_LIST


def _value(cursor: Cursor) -> Iterator[Record]:
    line = cursor.line
    try:
        value, text = cursor.take_json()
    except BrokenJson as error:
        text = cursor.take_block(limits.MAX_LITERAL + 1)
        try:
            value = parse_repr(text.rstrip().removesuffix(","))
        except ValueError:
            # The parser may have run on into the next record before it noticed.
            last_line = line + text.rstrip().count("\n")
            own = error.line <= last_line or not cursor.peek(1)
            reason = TOO_DEEP if error.deep else CUT if error.cut and own else NOT_JSON
            yield Record(
                text, min(error.line, last_line) if len(text) <= limits.MAX_LITERAL else error.line, broken=reason
            )
            return
    yield from _checked(value, text, line)


def _log_line(text: str, line: int) -> Iterator[Record]:
    if text[0] == '"':
        # An object that was encoded twice.
        try:
            value = unpacked(parse_json(text))
        except ValueError:
            value = None
        if isinstance(value, (dict, list)):
            yield from _checked(value, text, line)
            return
    start = 0
    for _ in range(_OBJECTS_A_LINE):
        opening = _OPENING.search(text, start)
        if opening is None:
            break
        prefix, rest = text[: opening.start()], text[opening.start() :]
        try:
            value, length = DECODER.raw_decode(rest)
        except (ValueError, RecursionError):
            try:
                value, length = parse_repr(rest), len(rest)
            except ValueError:
                yield Record(rest, line, prefix, broken=NOT_JSON)
                return
        yield from _checked(value, rest, line, prefix)
        start = opening.start() + length
    if not start:
        yield Record(text, line, broken=NO_JSON)


def _checked(value: Json, text: str, line: int, prefix: str = "") -> Iterator[Record]:
    if has_stray_bytes(text):
        yield Record("", line, broken=NOT_UTF8)
        return
    value = mended(value, text)
    if not isinstance(value, list):
        yield Record(value, line, prefix)
        return
    for item in value:
        if isinstance(item, list):
            yield from (Record(inner, line, prefix) for inner in item)
            yield END_OF_LIST
        else:
            yield Record(item, line, prefix)
    yield END_OF_LIST
