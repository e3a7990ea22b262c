"""Column types, and the one form in which a value of each is stored.

Dates and times are stored as ISO text with a space, in UTC; decimals as floats, rounded to their scale; JSON as text.
SQLite has no types to enforce, so its columns have the empty kind and hold whatever SQLite made of a value.
"""

from __future__ import annotations

import datetime
import functools
import json
import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from toolfarm.common.values import Json

WHOLE = ("integer", "bigint")
NUMBERS = (*WHOLE, "decimal", "float")
TIMES = ("date", "timestamp", "timestamptz")
QUOTIENT = -1
"""The scale of a division in PostgreSQL, which depends on the size of the result."""

_KINDS = {
    "boolean": r"bool(ean)?\b",
    "bigint": r"(big(int|serial)|int8|[hu]ugeint|ubigint|int64)\b",
    "integer": r"u?(tiny|small|medium)?(int(eger|[124]|32)?|serial)\b",
    "decimal": r"(numeric|decimal|dec|number|money)\b",
    "float": r"(real|float\d*|double)\b",
    "timestamptz": r"timestamptz|timestamp(\(\d\))? with time zone",
    "timestamp": r"timestamp|datetime",
    "date": r"date\b",
    "json": r"jsonb?\b",
    "text": r"(n?(var)?char(acter)?|(tiny|medium|long|ci)?text|string|enum|uuid|bpchar|time)\b",
}
_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True) | dict.fromkeys(
    ("f", "false", "n", "no", "off", "0"), False
)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


class Type(NamedTuple):
    kind: str = ""
    scale: int | None = None
    length: int | None = None
    """The most characters of a text, or digits of a number."""
    keeps_whole: bool = False
    """A whole number among its decimals has no scale, as in PostgreSQL's COALESCE(price, 0)."""


def kind_of(declared: str) -> str:
    """The kind of a type's name in any dialect. It is empty for arrays and for names that are not known."""
    text = declared.strip().lower()
    return next((kind for kind, names in _KINDS.items() if re.match(names, text) and not text.endswith("]")), "")


@functools.lru_cache(maxsize=1024)
def parse_type(declared: str, dialect: str) -> Type:
    kind = "" if dialect == "sqlite" else kind_of(declared)
    sizes = [int(size) for size in re.findall(r"[(,]\s*(\d+)\s*(?=[,)])", declared)]
    if kind == "decimal":
        return Type(
            kind,
            sizes[1] if len(sizes) > 1 else 0 if sizes else {"mysql": 0, "duckdb": 3}.get(dialect),
            (sizes or [18])[0],
        )
    if kind == "boolean" and dialect == "mysql":
        return Type("integer")
    return Type(kind, length=sizes[0] if kind == "text" and sizes and dialect != "duckdb" else None)


def duckdb_name(known: Type, value: Json) -> str:
    """DuckDB's name for the type of a result's column. One of its values decides where the type is not known."""
    kind = known.kind or {int: "bigint", float: "float"}.get(type(value), "text")
    names = {"text": "VARCHAR", "float": "DOUBLE", "timestamptz": "TIMESTAMP WITH TIME ZONE"}
    names |= {"decimal": f"DECIMAL({known.length},{known.scale})", "bigint": "HUGEINT" if known.length else "BIGINT"}
    return names.get(kind, kind.upper())


def exact(number: float, scale: int | None) -> Decimal:
    """The decimal that a float stands for, rounded half away from zero."""
    if scale == QUOTIENT:
        scale = max(0, 16 - 4 * (-1 if abs(number) in (0, 1) else math.floor(math.log10(abs(number)) / 4)))
    value = Decimal(number if type(number) is int else f"{number + 0.0:.15g}")
    if scale is None:
        return value
    if scale > 8:  # A float has too few digits for this, but the simple fraction that it is nearest to has them all.
        ratio = Fraction(number).limit_denominator(10**7)
        value = _EXACT.divide(ratio.numerator, ratio.denominator)
    return value.quantize(Decimal(1).scaleb(-scale), context=_EXACT)


def moment(value: Json) -> datetime.datetime:
    """A stored or written time, in UTC and without a zone. Raises ValueError for anything else."""
    found = datetime.datetime.fromisoformat(re.sub(r"\s*(UTC|GMT)$", "", str(value).strip()))
    return found.astimezone(datetime.UTC).replace(tzinfo=None) if found.tzinfo else found


def coerce(value: Json, wanted: Type) -> Json:
    """The value as a column of this type stores it. Raises ValueError if it is no such value."""
    kind = wanted.kind
    if value is None or not kind:
        return value
    if kind in NUMBERS:
        number = value if type(value) in (int, float) else int(value) if _is_whole(value) else float(value)
        if not math.isfinite(number):
            raise ValueError("not a finite number")
        if kind in WHOLE or (wanted.keeps_whole and type(number) is int):
            return number if type(number) is int else int(exact(number, 0))
        return float(number if kind == "float" or wanted.scale == QUOTIENT else exact(number, wanted.scale))
    if kind == "boolean":
        if str(value).strip().lower() not in _TRUTHS:
            raise ValueError("not a boolean")
        return _TRUTHS[str(value).strip().lower()]
    if kind in TIMES:
        return moment(value).date().isoformat() if kind == "date" else moment(value).isoformat(" ")
    if kind == "json":
        return json.dumps(json.loads(value) if isinstance(value, str) else value, ensure_ascii=False)
    return value if type(value) is str else str(value)


def _is_whole(value: Json) -> bool:
    return type(value) is bool or re.fullmatch(r"\s*[-+]?\d+\s*", str(value)) is not None


def as_text(value: Json, known: Type) -> str:
    """As a database prints the value."""
    if known.kind == "decimal" and (type(value) is float or (type(value) is int and not known.keeps_whole)):
        return format(exact(value, known.scale), "f")
    return str(value).lower() if type(value) is bool else str(value).removesuffix(".0" if type(value) is float else "")
