"""JSON as different languages' serializers write it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from decimal import Decimal

import orjson

from toolfarm.common.values import Json, JsonObject

_STRING_OR_FLOAT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+))')
_DISPUTED_FLOAT = re.compile(r"(?:\.0|e[-+]?\d+|\.0000\d+)(?:[,\]}\n]|$)")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
_INDENTATION = re.compile(r"\n( +)")
_ESCAPES = {
    "html": str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}),
    "slash": str.maketrans({"/": "\\/"}),
}


def _javascript_float(number: float) -> str:
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number + 0.0)), "f").removesuffix(".0")
    return repr(number).replace("e-0", "e-")


_FLOATS: dict[str, Callable[[float], str]] = {
    "python": repr,
    "javascript": _javascript_float,
    "rust": lambda number: orjson.dumps(number).decode(),
}


def json_writer(style: JsonObject) -> Callable[[Json], str]:
    """Compile a style with the keys `indent`, `separators`, `ascii`, `floats`, `escapes` and `end`."""
    indent: str | None = style.get("indent")
    comma, colon = style.get("separators", (", ", ": "))
    only_ascii = style.get("ascii", False)
    floats = style.get("floats", "python")
    spell = _FLOATS[floats]
    escapes = _ESCAPES.get(style.get("escapes", ""))
    end: str = style.get("end", "")
    standard = json.JSONEncoder(
        indent=indent, separators=(comma, colon), ensure_ascii=only_ascii, check_circular=False, default=str
    ).encode
    # The standard encoder is pure Python once it indents, so orjson writes the two spacings that it knows.
    quick = (comma, colon) == ((",", ":") if indent is None else (",", ": "))
    option = 0 if indent is None else orjson.OPT_INDENT_2

    def respelled(text: str) -> str:
        if not _DISPUTED_FLOAT.search(text):
            return text
        return _STRING_OR_FLOAT.sub(lambda found: spell(float(found[1])) if found[1] else found[0], text)

    def by_standard(value: Json) -> str:
        return standard(value) if floats == "python" else respelled(standard(value))

    def by_orjson(value: Json) -> str:
        try:
            text = respelled(orjson.dumps(value, option=option).decode())
        except TypeError:  # Integers beyond 64 bits, lone surrogates, keys that are not strings.
            return by_standard(value)
        if indent is not None and indent != "  ":
            text = _INDENTATION.sub(lambda found: "\n" + indent * (len(found[1]) // 2), text)
        if only_ascii and (not text.isascii() or "\x7f" in text):
            text = _BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)
        return text

    write = by_orjson if quick else by_standard
    if escapes is None and not end:
        return write
    return lambda value: write(value).translate(escapes or {}) + end
