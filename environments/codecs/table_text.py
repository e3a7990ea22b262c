"""A query's result as a table in text. The value is `{"columns": [names], "cells": [[values], ...]}`."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable

from toolfarm.common.values import Json, JsonObject

_Lines = Callable[[list[str], list[list[Json]]], str]


def table_writer(style: JsonObject) -> Callable[[Json], str]:
    """Compile a style. `null` is how it writes NULL, and one of these keys says what kind of table it is:

    `tabulate`   the name of a format of the tabulate package, with `options` for it
    `csv`        the delimiter, with `newline`
    `record`     the template of the line that opens each row, which is followed by a `field` line for each column
    `line`       what comes before, between and after the cells. The line under the header is `rule`: what comes
                 before, fills, comes between and comes after. Its filling is repeated to a `span`.
    """
    kind = next(write for key, write in _KINDS.items() if key in style)(style)

    def write(value: Json) -> str:
        table = value if isinstance(value, dict) else {}
        return kind(
            list(map(str, table.get("columns", ()))), [row for row in table.get("cells", ()) if type(row) is list]
        )

    return write


def cell_text(value: Json, null: str) -> str:
    return null if value is None else json.dumps(value) if isinstance(value, dict | list) else str(value)


def _tabulated(style: JsonObject) -> _Lines:
    import tabulate  # Slow to import, and few farms need it.

    options = {"tablefmt": style["tabulate"], "missingval": style.get("null", ""), **style.get("options", {})}
    return lambda columns, rows: tabulate.tabulate(rows, columns, **options)


def _delimited(style: JsonObject) -> _Lines:
    def write(columns: list[str], rows: list[list[Json]]) -> str:
        output, newline = io.StringIO(), style.get("newline", "\n")
        texts = [[cell_text(cell, style.get("null", "")) for cell in row] for row in rows]
        csv.writer(output, delimiter=style["csv"], lineterminator=newline).writerows([columns, *texts])
        return output.getvalue().removesuffix(newline)

    return write


def _vertical(style: JsonObject) -> _Lines:
    def record(number: int, columns: list[str], row: list[Json]) -> str:
        lead, colon = style["field"]
        fields = [f"{lead}{name}{colon}{cell_text(cell, style.get('null', ''))}" for name, cell in zip(columns, row)]
        return "\n".join([style["record"].replace("{}", str(number))] * bool(style["record"]) + fields)

    return lambda columns, rows: str(style["gap"]).join(record(n, columns, row) for n, row in enumerate(rows, 1))


def _ruled(style: JsonObject) -> _Lines:
    left, between, right = style["line"]

    def write(columns: list[str], rows: list[list[Json]]) -> str:
        texts = [columns, *([cell_text(cell, style.get("null", "")) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*texts)] if style.get("padded") else [0] * len(columns)
        lines = [left + between.join(map(str.ljust, row, widths)) + right for row in texts]
        if "rule" not in style:
            return "\n".join(lines[style.get("headless", False) :])
        start, filling, cross, end = style["rule"]
        sizes = {"column": list(map(max, widths, map(len, columns))), "line": [len(lines[0])], "once": [1]}
        rule = [start + cross.join(filling * n for n in sizes.get(style.get("span", ""), [1] * len(columns))) + end]
        return "\n".join(rule * style.get("boxed", 0) + lines[:1] + rule + lines[1:] + rule * style.get("boxed", 0))

    return write


_KINDS = {"tabulate": _tabulated, "csv": _delimited, "record": _vertical, "line": _ruled}
