"""Operators that read or make text."""

from __future__ import annotations

import ast
import base64
import difflib
import functools
import hashlib
import itertools
import json
import operator
import re
import urllib.parse
import zlib
from collections.abc import Callable
from typing import Any

import re2

from toolfarm.common.values import Json, is_number

_SIGNS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
}  # fmt: skip
_NUMBER_FORMAT = re.compile(r"\+?(0\d{1,2})?,?(\.\d{1,2})?[dfg]")

DIGESTS = ("md5", "sha1", "sha256", "crc32")
MAX_MATCHES = 1000
"""Each match may take a pass over the text, so their number is bounded."""


def text(*parts: Json) -> str:
    """The parts one after another, each as Python would print it."""
    return "".join([part if type(part) is str else str(part) for part in parts])


def number(value: Json) -> float:
    """The number in a text such as "$1,200.50"."""
    if is_number(value):
        return value  # type: ignore[no-any-return]
    digits = re.sub(r"^([-+]?)[$€£]|[,%]", r"\1", value.strip())
    if not re.fullmatch(r"[-+]?\d{1,30}(\.\d+)?", digits):
        raise ValueError("not a number")
    return float(digits) if "." in digits else int(digits)


def spell(value: float, style: str) -> str:
    """A number in a format such as ",.2f" or "03d"."""
    if not _NUMBER_FORMAT.fullmatch(style):
        raise ValueError("not a number format")
    return format(round(value) if style.endswith("d") else value, style)


def arithmetic(source: str) -> float:
    """The value of a text such as "(3 + 4) * 2"."""

    def value(node: ast.expr) -> float:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return float(node.value)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            return -value(node.operand) if isinstance(node.op, ast.USub) else value(node.operand)
        if isinstance(node, ast.BinOp):
            return float(_SIGNS[type(node.op)](value(node.left), value(node.right)))
        raise ValueError("not arithmetic")

    if len(source) > 2000 or not re.fullmatch(r"[\d\s.+\-*/%()]+", source):
        raise ValueError("not arithmetic")
    try:
        return value(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, MemoryError) as error:
        raise ValueError("not arithmetic") from error


def parsed(value: Json) -> Json:
    """The value that a JSON text holds. Anything but a text is its own value."""
    return json.loads(value) if type(value) is str else value


def split(value: Json, separator: str) -> list[str]:
    """The trimmed, non-empty pieces. A list is taken as already split."""
    return value if type(value) is list else [piece.strip() for piece in value.split(separator) if piece.strip()]


def shorten(value: str, length: int, ending: str) -> str:
    return value if len(value) <= length else value[:length] + ending


def slug(value: str, separator: str) -> str:
    return separator.join(re.findall(r"[^\W_]+", value.lower()))


def shape(value: str) -> str:
    """A text's layout, with 9 for each digit and `a` for each word."""
    return re.sub(r"\d", "9", re.sub(r"[^\W\d_]+", "a", value))


def is_email(value: str) -> bool:
    name, _, host = value.partition("@")
    return bool(name) and "." in host.strip(".") and "@" not in host and " " not in value


def unified_diff(before: str, after: str, context: int) -> str:
    """The hunks of a unified diff, without file names."""
    lines = list(difflib.unified_diff(before.splitlines(True), after.splitlines(True), n=context))[2:]
    hunks = "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)
    return re.sub(r"(?m)^@@ .*", lambda head: re.sub(r"([-+]\d+) ", r"\1,1 ", head[0]), hunks)


def replace_each(value: str, pairs: list[Json], old: str, new: str) -> str:
    """The text after each item's `old` field has been replaced, once, by its `new` field."""
    for pair in pairs:
        value = value.replace(pair[old], pair[new], 1)
    return value


def digest(value: str, method: str, spelling: str = "hex") -> str:
    """A checksum of the text in UTF-8, in `hex` or `base64`."""
    data = value.encode(errors="replace")
    if method not in DIGESTS:
        raise ValueError("unknown method")
    made = (
        zlib.crc32(data).to_bytes(4) if method == "crc32" else hashlib.new(method, data, usedforsecurity=False).digest()
    )
    return made.hex() if spelling == "hex" else base64.b64encode(made).decode()


def to_base64(value: str) -> str:
    return base64.b64encode(value.encode()).decode()


def from_base64(value: str) -> str:
    """The UTF-8 text that it holds. White space is passed over."""
    return base64.b64decode("".join(value.split()), validate=True).decode()


def url_encode(value: str, safe: str = "") -> str:
    return urllib.parse.quote(value, safe)


def url_decode(value: str) -> str:
    return urllib.parse.unquote(value)


@functools.lru_cache(maxsize=256)
def compiled_pattern(pattern: str) -> Any:
    """RE2 never backtracks, so a search takes time in proportion to the text, whatever the pattern."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _matched(match: Any) -> Json:
    groups = match.groups()
    return match[0] if not groups else groups[0] if len(groups) == 1 else list(groups)


def find(value: str, pattern: str) -> Json:
    """The first match: its text, its one group, or the list of its groups."""
    match = compiled_pattern(pattern).search(value)
    if match is None:
        raise ValueError("no match")
    return _matched(match)


def find_all(value: str, pattern: str) -> list[Json]:
    return [_matched(match) for match in itertools.islice(compiled_pattern(pattern).finditer(value), MAX_MATCHES)]


def replace_pattern(value: str, pattern: str, new: str) -> str:
    replaced: str = compiled_pattern(pattern).sub(lambda _: new, value, MAX_MATCHES)
    return replaced
