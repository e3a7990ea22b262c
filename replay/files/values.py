"""Parsing one value from text: JSON, or the Python repr that `print` and data frames leave in its place."""

from __future__ import annotations

import ast
import json
import math
import re
import warnings

from toolfarm.common.values import Json
from toolfarm.replay import limits

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


# Python writes NaN and Infinity, which MCP cannot carry. JavaScript writes null for them.
DECODER = json.JSONDecoder(parse_constant=lambda _: None, parse_float=_finite)


def has_stray_bytes(text: str) -> bool:
    """Whether the file's bytes here were not valid in its encoding."""
    return not text.isascii() and _SURROGATE.search(text) is not None


def before_stray_bytes(text: str) -> str:
    return _SURROGATE.split(text, 1)[0]


def mended(value: Json, text: str) -> Json:
    """The value parsed from `text`, without the half characters that a client leaves when it cuts a string."""
    if not _ESCAPED_SURROGATE.search(text):
        return value
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def parse_json(text: str) -> Json:
    """Raises ValueError unless the text is one JSON value."""
    try:
        return mended(DECODER.decode(text), text)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def parse_repr(text: str) -> Json:
    """Raises ValueError unless the text is a Python literal that JSON can hold. Nothing in it is run."""
    if len(text) > limits.MAX_LITERAL:
        raise ValueError("too long")
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_json(json.dumps(ast.literal_eval(text.strip())))
    except (SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
        raise ValueError("not a Python literal") from None


def unpacked(value: Json) -> Json:
    """The object or array that a string spells, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        for parse in parse_json, parse_repr:
            try:
                return parse(value)
            except ValueError:
                continue
    return value


def too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(limits.MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True
