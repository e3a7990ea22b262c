"""The ways in which services write a value of each kind. The builder picks one for each kind that it has seen."""

from __future__ import annotations

import datetime
import json
from collections.abc import Callable

from toolfarm.common.values import Json
from toolfarm.environments.sql.types import Type, as_text, moment


class Verbatim(str):
    """Python source, such as `Decimal('7.50')`, which `repr` writes without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str.__str__(self)


def _as_is(value: Json, _: Type) -> Json:
    return value


def _iso(value: Json, ending: str = "") -> str:
    return moment(value).isoformat() + ending


def _javascript(value: Json, _: Type) -> str:
    return moment(value).isoformat(timespec="milliseconds") + "Z"


def _zoned(value: Json, zone: str) -> Verbatim:
    return Verbatim(f"{repr(moment(value))[:-1]}, tzinfo={zone})")


_Spellings = dict[str, Callable[[Json, Type], Json]]
_WHOLE: _Spellings = {"number": _as_is, "text": as_text}
_INSTANTS: _Spellings = {
    "iso": lambda value, _: _iso(value),
    "iso Z": lambda value, _: _iso(value, "Z"),
    "iso +00:00": lambda value, _: _iso(value, "+00:00"),
    "javascript": _javascript,
    "go": lambda value, _: f"{moment(value)} +0000 UTC",
}
SPELLINGS: dict[str, _Spellings] = {
    "integer": _WHOLE,
    "bigint": _WHOLE,
    "float": {"number": _as_is, "text": as_text},
    "decimal": {
        "number": lambda value, known: float(as_text(value, known)),
        "text": as_text,
        "python": lambda value, known: Verbatim(f"Decimal({as_text(value, known)!r})"),
        "short text": lambda value, known: as_text(float(as_text(value, known)), Type()),
    },
    "boolean": {
        "boolean": _as_is,
        "number": lambda value, _: int(value),
        "text": as_text,
        "letter": lambda value, _: "t" if value else "f",
    },
    "date": {
        "text": _as_is,
        "python": lambda value, _: Verbatim(repr(datetime.date.fromisoformat(value))),
        "midnight": lambda value, _: str(moment(value)),
        **_INSTANTS,
    },
    "timestamp": {"text": _as_is, "python": lambda value, _: Verbatim(repr(moment(value))), **_INSTANTS},
    "timestamptz": {
        "text": lambda value, _: f"{value}+00:00",
        "python": lambda value, _: _zoned(value, "datetime.timezone.utc"),
        "python UTC": lambda value, _: _zoned(value, "zoneinfo.ZoneInfo(key='UTC')"),
        "python Etc/UTC": lambda value, _: _zoned(value, "zoneinfo.ZoneInfo(key='Etc/UTC')"),
        "text +00": lambda value, _: f"{value}+00",
        **_INSTANTS,
    },
    "json": {"value": lambda value, _: json.loads(value), "text": _as_is},
}
"""By kind and then by name. The first of a kind is its default."""


def spell(value: Json, known: Type, name: str | None) -> Json:
    """A stored value as the service writes it. One that does not fit its type is left as it is."""
    ways = SPELLINGS.get(known.kind)
    if value is None or ways is None:
        return value
    try:
        return (ways.get(name or "") or next(iter(ways.values())))(value, known)
    except (ValueError, TypeError, ArithmeticError):
        return value
