"""A list of records as delimited text under a header row."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable

from toolfarm.common.values import Json, JsonObject


def csv_writer(style: JsonObject) -> Callable[[Json], str]:
    """Compile a style with the keys `columns`, `delimiter`, `newline` and `end`."""
    columns: list[str] = style["columns"]
    delimiter, newline, end = style.get("delimiter", ","), style.get("newline", "\n"), style.get("end", "")

    def write(value: Json) -> str:
        records = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        output = io.StringIO()
        rows = [[_cell(record.get(name)) for name in columns] for record in records]
        csv.writer(output, delimiter=delimiter, lineterminator=newline).writerows([columns, *rows])
        return output.getvalue().removesuffix(newline) + str(end)

    return write


def _cell(value: Json) -> Json:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else value
