"""From a cell as a service spelled it to its type and its stored value."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.sql.introspection import standard_type
from toolfarm.environments.sql.schema import Column
from toolfarm.environments.sql.spelling import Verbatim
from toolfarm.environments.sql.types import coerce, kind_of, parse_type

_PATTERNS = {
    "integer": r"-?(0|[1-9]\d{0,17})",
    "decimal": r"-?\d+(\.\d+)?",
    "boolean": r"(?i:true|false)|[tf]",
    "date": r"\d{4}-\d\d-\d\d([T ]00:00:00(\.0+)?Z?)?",
    "timestamp": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?",
    "timestamptz": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?[-+]\d\d(:\d\d)?",
}


def plain(cell: Json) -> Json:
    """Python's `Decimal(...)`, `datetime.date(...)` and the like as text."""
    if not isinstance(cell, Verbatim):
        return cell
    if time := re.match(r"datetime\.(date|datetime)\(([\d, ]+)(tzinfo)?", cell):
        numbers: Json = [int(number) for number in re.findall(r"\d+", time[2])]
        return str(getattr(datetime, time[1])(*numbers)) + "+00:00" * bool(time[3])
    inner = re.fullmatch(r"\w+\('(.*)'\)", cell)
    return inner[1] if inner else str.__str__(cell)


def stored(cell: Json, column: Column, dialect: str) -> Json:
    """ABSENT if the cell is no value of the column's type."""
    value, known = plain(cell), parse_type(column.type, dialect)
    if dialect == "sqlite" and (kind := kind_of(column.type)) in ("integer", "bigint", "float", "decimal", "boolean"):
        if type(value) is str and re.fullmatch(_PATTERNS["decimal"], value):
            value = float(value) if "." in value else int(value)
        return float(value) if kind == "float" and type(value) is int else value
    try:
        return coerce(value.removesuffix(" +0000 UTC") if type(value) is str else value, known)
    except (ValueError, TypeError):
        return ABSENT


def guess_type(name: str, cells: Sequence[Json], dialect: str, *, are_text: bool) -> str:
    """The type of a column that no description shows."""
    values = [plain(cell) for cell in cells if cell is not None]
    kinds = {type(value) for value in values}
    if kinds and kinds <= {int, float}:
        return standard_type("INTEGER" if kinds == {int} else "REAL" if dialect == "sqlite" else "double", dialect)
    if not kinds or kinds & {bool, dict, list}:
        return standard_type("boolean" if kinds == {bool} else "json", dialect) if kinds else ""
    kind = next((k for k, pattern in _PATTERNS.items() if all(re.fullmatch(pattern, str(v)) for v in values)), "text")
    if kind in ("integer", "decimal") and not are_text and not any("." in str(value) for value in values):
        kind = "bigint" if name.lower().endswith("id") else "text"
    if dialect == "sqlite":
        return {"integer": "INTEGER", "decimal": "REAL"}.get(kind, "TEXT") if are_text else "TEXT"
    return standard_type(with_scale("decimal", cells) if kind == "decimal" else kind, dialect)


def with_scale(declared: str, cells: Sequence[Json]) -> str:
    """A decimal type that was described without its scale, with the scale that its values show."""
    values = [value for cell in cells if (value := plain(cell)) is not None]
    scales = {len(str(value).partition(".")[2]) for value in values}
    if kind_of(declared) != "decimal" or "(" in declared or not values:
        return declared
    if any(type(value) is not str for value in values):
        return f"{declared}(18,{max(2, *scales)})"
    return f"{declared}(18,{scales.pop()})" if len(scales) == 1 else "double"
