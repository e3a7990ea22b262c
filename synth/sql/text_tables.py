"""Finding a table in a text, and the styles in which it may have been written."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

from toolfarm.common.values import JsonObject

NULLS = ("NULL", "None", "null", "<nil>", "nan", "")
_RULE = re.compile(r"[\s+|:│┼├┤┌┐└┘┬┴╪╞╡╒╕╘╛╤╧╭╮╰╯]*[-=─═]{2}[-=─═\s+|:│┼├┤┌┐└┘┬┴╪╞╡╒╕╘╛╤╧╭╮╰╯]*")
_FOOTER = re.compile(r"\W*(\d+ rows?\b|(total|rows?|result)\b.*: \d+)", re.IGNORECASE)
_FIELD = re.compile(r"(\s*(?:[-*•] )?)([^\s:=][^:=]*?)(: | = |:$)(.*)")
_DELIMITERS = ("|", "│", "\t", ",", ";", "  ")
_TABULATE = ("pretty", "psql", "grid", "github", "pipe", "simple", "plain", "presto", "orgtbl", "outline")
_BOXES = ("fancy_grid", "simple_grid", "rounded_grid", "simple_outline", "rounded_outline")
_RULES = (
    *(("", cross, "") for cross in ("|", " | ", "-|-", "-+-", "+", "\t", ",")),
    *(("|", "|", "|"), ("| ", " | ", " |"), ("|-", "-|-", "-|"), ("+-", "-+-", "-+")),
)


class Found(NamedTuple):
    start: int
    end: int
    """The table is these lines of the text."""
    columns: list[str]
    cells: list[list[str]]
    styles: Callable[[], Iterator[JsonObject]]


def find_table(lines: list[str], is_header: Callable[[list[str]], bool]) -> Found | None:
    for start, line in enumerate(lines[:12]):
        if not line.strip() or _RULE.fullmatch(line):
            continue
        if found := _vertical(lines, start, is_header):
            return found
        splits = [(delimiter, _split(line, delimiter)) for delimiter in _DELIMITERS if delimiter in line]
        for delimiter, columns in [*splits, ("", [line.strip()])]:
            if is_header(columns) and (found := _horizontal(lines, start, delimiter, columns)):
                return found
    return None


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter in (",", ";"):
        return (
            [cell.removeprefix(" ") for cell in next(csv.reader([line]), [""])] if delimiter == "," else line.split(";")
        )
    if delimiter == "  ":
        return re.split(r"\s{2,}", line.strip())
    if delimiter in ("|", "│") and line.startswith(delimiter):
        line = line.rstrip()[1:].removesuffix(delimiter)
    return [cell.strip() for cell in line.split(delimiter)] if delimiter else [line.strip()]


def _horizontal(lines: list[str], header: int, delimiter: str, columns: list[str]) -> Found | None:
    start = header - (header > 0 and _RULE.fullmatch(lines[header - 1]) is not None)
    cells: list[list[str]] = []
    rules: list[str] = []
    end = header + 1
    for line in lines[end:]:
        row = _split(line, delimiter)
        if len(row) > len(columns) and delimiter == ",":  # Some services quote nothing, not even decimal(6,2).
            row = re.split(r",(?![^(]*\))(?! )", line.removesuffix("\r"))
        if _RULE.fullmatch(line):
            if start < header and not rules and cells:  # In a box, all above the first inner rule is the header.
                columns, cells = ["\n".join(parts) for parts in zip(columns, *cells)], []
            rules.append(line)
        elif not line.strip() or _FOOTER.match(line) or (delimiter and delimiter not in line):
            break
        elif len(row) != len(columns):
            return None
        else:
            cells.append(row)
        end += 1
    return Found(start, end, columns, cells, lambda: _styles(delimiter, rules, lines[header].endswith("\r")))


def _styles(delimiter: str, rules: list[str], crlf: bool) -> Iterator[JsonObject]:
    marks = [delimiter] if delimiter else [",", "\t", "|"]
    lines = [
        edges
        for d in marks
        for edges in (["", d, ""], ["", f" {d} ", ""], ["", f"{d} ", ""], [f"{d} ", f" {d} ", f" {d}"], [d, d, d])
    ]
    if not rules:
        yield from ({"line": line} for line in lines)
        yield from ({"csv": mark, "newline": "\r\n" if crlf else "\n"} for mark in marks if len(mark) == 1)
    for name, options in product((*_TABULATE, *_BOXES), ({}, {"disable_numparse": True}, {"stralign": "left"})):
        yield {"tabulate": name} | ({"options": options} if options else {})
    run = re.search(r"[-=─═]+", rules[0] if rules else "")
    for line, padded in product(lines, (False, True)):
        plain: JsonObject = {"line": line} | ({"padded": True} if padded else {})
        if run is None:
            yield plain
            continue
        mark = run[0][0]
        yield plain | {"rule": ["", mark, "", ""], "span": "line"}
        for (left, cross, right), boxed in product(_RULES, (0, 1) if len(rules) > 1 else (0,)):
            yield plain | {"rule": [left, run[0], cross, right], "boxed": boxed}
            yield plain | {"rule": [left, mark, cross, right], "span": "column", "boxed": boxed}
        yield plain | {"rule": ["", run[0], "", ""], "span": "once"}


def _vertical(lines: list[str], first: int, is_header: Callable[[list[str]], bool]) -> Found | None:
    """One `name: value` line for each column of each row, perhaps under a line that numbers the row."""
    opening = _FIELD.fullmatch(lines[first])
    if opening is None or not is_header([opening[2], opening[2]]):
        return None
    is_numbered = first > 0 and re.search(r"(?<!\d)1(?!\d)", lines[first - 1]) is not None
    heading = lines[first - 1].replace("1", "{}", 1) if is_numbered and "found" not in lines[first - 1].lower() else ""
    records: list[dict[str, str]] = []
    at, end, gap = first, first, "\n\n"
    while at < len(lines) and (field := _FIELD.fullmatch(lines[at])) and field[2] == opening[2]:
        gap = "\n" * (at - end - bool(heading) + 1) if records else gap
        records.append({})
        while at < len(lines) and (field := _FIELD.fullmatch(lines[at])) and field[2] not in records[-1]:
            if field[1] != opening[1] or _FOOTER.match(lines[at]):
                break
            records[-1][field[2]], at = field[4], at + 1
        if not records[-1]:
            return None
        end = at
        while at < len(lines) and lines[at] in ("", heading.replace("{}", str(len(records) + 1))):
            at += 1
    if not is_header(list(records[0])) or any(list(one) != list(records[0]) for one in records):
        return None
    style = {"record": heading, "field": [opening[1], opening[3].ljust(2)]}
    cells = [list(record.values()) for record in records]
    return Found(first - bool(heading), end, list(records[0]), cells, lambda: iter([style | {"gap": gap}]))
