"""How one value is spelled inside a line of prose."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from functools import lru_cache

from toolfarm.common.values import Json, JsonObject

_PICTURE = re.compile(r"([-+]?)([^{}]*)\{(,?)(\.\d|short|float|repr)\}([^{}]*)")


@lru_cache(maxsize=256)
def number_writer(picture: str) -> Callable[[float], str] | None:
    """Compile a picture such as `-${,.2}` or `{short}%`, or return None if it is not one.

    A leading `-` puts the sign before the prefix, and `+` also signs positive numbers. A comma groups thousands. Then
    come the decimals: `.N` has exactly N, `short` writes 2.0 as 2, `float` writes 2 as 2.0, and `repr` keeps either.
    """
    found = _PICTURE.fullmatch(picture)
    if found is None:
        return None
    sign, prefix, grouping, decimals, suffix = found.groups()
    specification = f"{grouping}{decimals}f" if decimals[0] == "." else grouping

    def write(number: float) -> str:
        lead = ""
        if sign:
            lead, number = "-" if number < 0 else sign.strip("-"), abs(number)
        if decimals == "float":
            number = float(number)
        elif decimals == "short" and number == int(number):
            number = int(number)
        return f"{lead}{prefix}{number:{specification}}{suffix}"

    return write


def is_number(value: Json) -> bool:
    """Whether a value is a number that a picture can write."""
    return (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) < 1e300)


def slot_writer(slot: JsonObject, embedded: Callable[[Json], str] | None) -> Callable[[JsonObject], str]:
    """Compile a slot into a function of the record that holds its value."""
    key, null, picture, picture_key = slot["slot"], slot.get("null", ""), slot.get("number"), slot.get("number_from")
    true, false = slot.get("booleans", ("True", "False") if null == "None" else ("true", "false"))
    separator, width = slot.get("join", ", "), slot.get("width", 0)
    icons, upper, suffix = slot.get("icons", {}), slot.get("upper"), slot.get("suffix", "")
    usual = number_writer(picture or "{short}")

    def spell(value: Json, number: Callable[[float], str] | None) -> str:
        if isinstance(value, str):
            return f"{icons.get(value, '')}{value.upper() if upper else value}{suffix}"
        if value is None:
            return str(null if null or "booleans" not in slot else false)
        if isinstance(value, bool):
            return str(true if value else false)
        if number and is_number(value):
            return number(value)
        if isinstance(value, list):
            return str(separator.join(spell(item, number) for item in value) if value else slot.get("empty", null))
        return json.dumps(value, ensure_ascii=False, default=str)

    def write(record: JsonObject) -> str:
        value = record.get(key)
        if embedded and value is not None:
            return embedded(value)
        own = record.get(picture_key) if picture_key else None
        text = spell(value, (isinstance(own, str) and number_writer(own)) or usual)
        return text.ljust(width) if width >= 0 else text.rjust(-width)

    return write
