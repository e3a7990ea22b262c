"""Reading an export of a service's data, from JSON, CSV, SQLite or a SQL dump, into sheets of rows."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import TraceError
from toolfarm.replay import limits
from toolfarm.replay.files.archives import CutShort
from toolfarm.replay.files.sources import Source, find_files, read_bytes, stem
from toolfarm.replay.files.values import DECODER, too_deep
from toolfarm.synth.data.dumps import is_dump, read_dump

OWN_KEY = "(key)"
"""The column that holds a record's key where the export is an object of records."""

_FORMS = "--state takes JSON (lists or objects of records), JSON Lines, CSV with a header row, SQLite or a SQL dump."
_DELIMITERS = ",;\t|"
_FENCE = re.compile(r"\A```\w*|(?<=\n)```\s*\Z")
_JSON_START = re.compile(r"\s*(?:(?://|#).*\n\s*)?(?:\{|\[\s*[\[{\]])")
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True, slots=True)
class Sheet:
    """The records of one type."""

    name: str
    source: str
    rows: list[JsonObject]
    flat: bool = False
    """It comes from a table, where a cell's type says little and an empty one may be an absent field."""
    lines: list[int] = field(default_factory=list)
    ddl: list[str] = field(default_factory=list)
    """The statements that define its table, if it comes from a database."""

    def place(self, number: int) -> str:
        return f"{self.source}, line {self.lines[number]}" if self.lines else f"{self.source}, {self.name} {number + 1}"


def read_export(sources: Iterable[Source]) -> list[Sheet]:
    """The sheets in files or folders. The format is told by content."""
    sheets = []
    for path, named in find_files(sources):
        try:
            found = [sheet for sheet in _read_file(path) if sheet.rows or sheet.ddl]
            if not found:
                raise TraceError(f"{path}: it holds no records.", _FORMS)
        except TraceError:
            # A folder may hold a README or an empty table beside the data.
            if named or (Path(path).suffix.lower() in (".json", ".jsonl", ".gz", ".zst") and Path(path).stat().st_size):
                raise
            if Path(path).suffix.lower() in (".csv", ".tsv") and len(Path(path).read_bytes().strip().splitlines()) > 1:
                raise
            continue
        sheets += found
    return sheets


def _read_file(path: str) -> Iterable[Sheet]:
    try:
        pieces = read_bytes(path)
        head = next(pieces, b"")
        if head.startswith(b"SQLite format 3\0"):
            return _read_database(path)
        data = b"".join([head, *pieces])
    except CutShort:
        raise TraceError(f"{path}: the compressed file is cut short or corrupt.", "Copy it again.") from None
    except sqlite3.Error as error:
        raise TraceError(f"{path}: {error}.", "Check the file.") from None
    text = _FENCE.sub("", _decode(data, path))
    if _JSON_START.match(text):
        return _read_json(text, path)
    if not is_dump(text) or Path(path).suffix.lower() in (".csv", ".tsv"):
        return [_read_csv(text, path)]
    try:
        return [Sheet(name, path, table.rows, flat=True, ddl=table.ddl) for name, table in read_dump(text).items()]
    except ValueError as error:
        raise TraceError(f"{path}: {error}.", "Dump the definitions with the rows, or name the columns.") from None


def _decode(data: bytes, path: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:1024]:
        encodings = []
    else:
        encodings = ["utf-8-sig", "cp1252"]  # The latter is how Excel saves CSV on Windows.
    for encoding in encodings:
        with contextlib.suppress(UnicodeError):
            return data.decode(encoding).rstrip("\x1a")
    raise TraceError(f"{path}: this is not text in UTF-8 or UTF-16.", _FORMS)


def _read_database(path: str) -> list[Sheet]:
    with contextlib.closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)) as connection:
        connection.text_factory = lambda data: data.decode(errors="replace")
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
        sheets, ddl = [], defaultdict(list)
        for name, statement in connection.execute("SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL"):
            ddl[name].append(statement)
        for name in (name for (name,) in listed if not name.startswith(("sqlite_", "_"))):
            cursor = connection.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
            columns = [column[0] for column in cursor.description]
            rows = [{c: cell for c, cell in zip(columns, line) if not isinstance(cell, bytes)} for line in cursor]
            sheets.append(Sheet(name, path, rows, flat=True, ddl=ddl.pop(name, [])))
    return sheets + [
        Sheet(name, path, [], ddl=own) for name, own in ddl.items() if not name.startswith(("sqlite_", "_"))
    ]


def _read_json(text: str, path: str) -> Iterator[Sheet]:
    documents, end, space = [], 0, re.compile(r"\s*")
    try:
        while (end := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            document, end = DECODER.raw_decode(text, end)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise TraceError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).", "Mend it.") from None
    except (RecursionError, ValueError):
        documents = []
    if not documents or too_deep(documents):
        raise TraceError(f"{path}: it is nested too deeply, or holds a number that is too long.", _FORMS)
    return _find_sheets(stem(path), path, documents[0] if len(documents) == 1 else documents)


def _find_sheets(name: str, path: str, value: Json) -> Iterator[Sheet]:
    if isinstance(value, list):
        yield from _split_by_type(name, path, [row for row in value if isinstance(row, dict)])
    elif isinstance(value, dict) and _holds_records(value):
        yield Sheet(name, path, [{**row, OWN_KEY: key} for key, row in value.items()])
    elif isinstance(value, dict):
        if any(map(_is_field, value.values())):
            yield Sheet(name, path, [value])
        for key, item in value.items():
            yield from _find_sheets(key, path, item)


def _is_field(value: Json) -> bool:
    return not isinstance(value, dict | list) or (isinstance(value, list) and any(map(_is_field, value[:1])))


def _holds_records(value: JsonObject) -> bool:
    """Whether this is an object of records by key, rather than one of tables by name."""
    rows = list(value.values())
    if not rows or not all(isinstance(row, dict) and any(map(_is_field, row.values())) for row in rows):
        return False
    return bool(set.intersection(*map(set, rows)))


def _split_by_type(name: str, path: str, rows: list[JsonObject]) -> list[Sheet]:
    """Some services keep all their records in one list, and tell them apart by a field."""
    for tag in ("type", "kind", "object", "model"):
        groups = defaultdict(list)
        for row in rows:
            groups[str(row.get(tag))].append(row)
        shapes = [set(group[0]) for group in groups.values()]
        if (
            1 < len(shapes) < 50
            and "None" not in groups
            and len(set.intersection(*shapes)) <= min(map(len, shapes)) / 2
        ):
            return [Sheet(kind, path, group) for kind, group in groups.items()]
    return [Sheet(name, path, rows)]


def _read_csv(text: str, path: str) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LITERAL))
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text[:100_000], candidate))
    # Space is part of a cell, unless it was put between the columns, as quotes after it or the header show.
    spaced = re.search(rf'{re.escape(delimiter)} +"(?!")(?![{re.escape(delimiter)}\r\n])', text) is not None
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=spaced, strict=False)
    try:
        lines = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise TraceError(f"{path}, line {reader.line_num}: {error}.", _FORMS) from None
    # A title may stand above the header, which is the first row to be as full as most rows are.
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in lines]
    usual = sorted(filled)[(len(filled) - 1) // 2] if lines else 0
    start = next((n for n, count in enumerate(filled) if count >= max(2, usual)), None)
    if start is None:
        raise TraceError(f"{path}: this is not a table with a header row and several columns.", _FORMS)
    header, rows, numbers = [name.strip() for name in lines[start][1]], [], []
    is_padded = sum(name != name.strip() for name in lines[start][1]) >= max(1, len(header) - 1)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise TraceError(f"{path}, line {lines[start][0]}: two columns are named {repeated[0]!r}.", "Rename one.")
    for number, given in lines[start + 1 :]:
        cells = [cell.strip() for cell in given]
        if any(cells[len(header) :]):
            raise TraceError(
                f"{path}, line {number}: there are more cells than the header's {len(header)}.",
                f"Put quotes round cells that hold {delimiter!r}.",
            )
        if cells != header and not (sum(map(bool, cells)) == 1 and cells[0].startswith("# ")):
            padded = [*(cells if is_padded else given), *[""] * len(header)]
            rows.append({name: cell for name, cell in zip(header, padded) if name})
            numbers.append(number)
    if rows and _is_sum([cell.strip() for cell in rows[-1].values()]):
        del rows[-1], numbers[-1]
    return Sheet(stem(path), path, rows, flat=True, lines=numbers)


def _is_sum(cells: list[str]) -> bool:
    """Whether a row is the one that a spreadsheet adds at the foot: its label, gaps, and no other word."""
    labels = [cell.lower().rstrip(":") for cell in cells if any(map(str.isalpha, cell))]
    return "" in cells and len(labels) == 1 and labels[0] in _TOTALS


def _regularity(sample: str, delimiter: str) -> tuple[int, int]:
    """How many rows split into the usual number of cells, and that number."""
    try:
        widths = Counter(len(cells) for cells in csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter))
    except csv.Error:
        return 0, 0
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
