"""Recognise results that are rows of comma- or tab-separated values under one header."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence

from toolfarm.common.values import Json
from toolfarm.environments.codecs.styles import Style
from toolfarm.synth.learn.parse.layouts.notations import Readings, cover

_HEADER = re.compile(r"[^\W\d][\w.]*(?: \w+)?([,\t])(?:[^\W\d][\w.]*(?: \w+)?\1)*[^\W\d][\w.]*(?: \w+)?(?=\r?\n|\Z)")
_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(?:0|[1-9]\d{0,14})\.\d{1,9}", re.ASCII)


def read_delimited(texts: Sequence[str]) -> Readings:
    """All or nothing: results with different headers are more likely stored files than one tool's records."""
    tables = [text for text in texts if "\n" in text.strip()]
    header = _HEADER.match(tables[0]) if len(tables) > 1 else None
    if header is None:
        return {}
    columns = header[0].split(header[1])
    try:
        grids = {
            text: list(csv.reader(io.StringIO(text, newline=""), delimiter=header[1]))[1:]
            for text in texts
            if text.startswith(header[0])
        }
    except csv.Error:
        return {}
    rows = [row for grid in grids.values() for row in grid]
    if any(len(row) != len(columns) for row in rows):
        return {}
    numeric = [any(cells) and all(map(_is_number, filter(None, cells))) for cells in zip(*rows)]
    values = {text: [dict(zip(columns, map(_value, row, numeric))) for row in grid] for text, grid in grids.items()}
    newline = "\r\n" if tables[0].startswith(header[0] + "\r") else "\n"
    style: Style = {"format": "csv", "columns": columns, "delimiter": header[1], "newline": newline}
    found = cover(((style | {"end": end}, values) for end in ("", newline)), len(values))
    return found if all(text in found for text in tables) else {}


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None and str(_value(cell, numeric=True)) == cell


def _value(cell: str, numeric: bool) -> Json:
    if not numeric:
        return cell
    return None if not cell else float(cell) if "." in cell else int(cell)
