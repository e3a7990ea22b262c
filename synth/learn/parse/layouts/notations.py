"""Recognise JSON and Python's repr, and find the fewest styles that write the texts back exactly."""

from __future__ import annotations

import ast
import datetime
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NoReturn, TypeAlias

from toolfarm.common.values import Json
from toolfarm.environments.codecs.styles import Style, writer

Readings: TypeAlias = dict[str, tuple[Style, Json]]
"""The style and the value of each text."""

_MAX_DEPTH = 100
_SORTED_KEYS = 5
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_PYTHON_START = re.compile(r"[\[{(]|[A-Z]\w*\(\w+=|(?:None|True|False)$")


def cover(proposals: Iterable[tuple[Style, dict[str, Json]]], wanted: int) -> Readings:
    """Give each text the proposed style that writes the most texts exactly. Earlier proposals win ties."""
    fits: list[tuple[Style, dict[str, Json]]] = []
    for style, values in proposals:
        write = writer(style)
        fits.append((style, {text: value for text, value in values.items() if write(value) == text}))
        if len(fits[-1][1]) == wanted:
            break
    found: Readings = {}
    while fits:
        style, values = max(fits, key=lambda fit: len(fit[1].keys() - found.keys()))
        if values.keys() <= found.keys():
            break
        found = {text: (style, value) for text, value in values.items()} | found
    return found


def read_notations(texts: Sequence[str]) -> Readings:
    """The texts that are JSON or a Python literal, scalars included."""
    as_json = {}
    for text in texts:
        try:
            as_json[text] = parse_json(text)
        except ValueError:
            continue
    others = [text for text in texts if text not in as_json and _PYTHON_START.match(text)]
    kinds: dict[str, str] = {}
    as_python = dict(_python_values(others, kinds))
    if as_python:
        as_python.update(_python_values([text for text in as_json if '":' not in text], kinds))
    python: Style = {"format": "repr", "kinds": dict(sorted(kinds.items()))} if kinds else {"format": "repr"}
    proposals = [(python, as_python)] + [(style, as_json) for style in _json_styles(list(as_json))]
    return cover(proposals, len(as_json.keys() | as_python.keys()))


def note_sorted_keys(found: Readings) -> Readings:
    """Have the styles sort keys if every object's are in order, and are too many for that to be chance."""
    orders: set[tuple[str, ...]] = set()
    level = [value for _, value in found.values()]
    while level:
        orders.update(tuple(item) for item in level if type(item) is dict)
        if any(list(order) != sorted(order) for order in orders):
            return found
        groups = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        level = [item for group in groups for item in group]
    if max(map(len, orders), default=0) < _SORTED_KEYS:
        return found
    return {text: (style | {"sort_keys": True}, value) for text, (style, value) in found.items()}


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def parse_json(text: str) -> Json:
    """Strict JSON that is shallow enough for the recursive passes that follow. Raises ValueError otherwise."""
    try:
        value = json.loads(text, parse_constant=_refuse)
    except RecursionError as error:
        raise ValueError("too deep") from error
    if text.count("[") + text.count("{") > _MAX_DEPTH:
        level = [value]
        for _ in range(_MAX_DEPTH):
            groups = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
            level = [item for group in groups for item in group]
        if level:
            raise ValueError("too deep")
    return value


def _json_styles(texts: Sequence[str]) -> Iterator[Style]:
    spacings: dict[tuple[str | None, str, str, str], None] = {}
    for text in sorted(texts, key=len, reverse=True):
        bare = _STRING.sub('""', text[:2000])
        indent = re.match(r"[\[{]\n([ \t]*)", bare)
        colon = re.search(r'""( ?: ?)', bare)
        comma = re.search(r", ?", bare)
        tight = indent is None and (colon[1] == ":" if colon else comma is not None and comma[0] == ",")
        spacing = (
            indent[1] if indent else None,
            comma[0] if comma else "," if indent or tight else ", ",
            colon[1] if colon else ":" if tight else ": ",
            text[len(text.rstrip()) :],
        )
        spacings[spacing] = None
    escapes = [""]
    escapes += ["html"] * any(re.search(r"\\u00(?:3c|3e|26)", text) for text in texts)
    escapes += ["slash"] * any("\\/" in text for text in texts)
    for indentation, item_separator, key_separator, end in list(spacings)[:6]:
        # Only Python puts a space after a comma, and it escapes by default.
        python = item_separator == ", "
        floats = ("python",) if python else ("javascript", "python", "rust")
        for escape, only_ascii, spelling in product(escapes, (python, not python), floats):
            style = {"format": "json", "indent": indentation, "separators": [item_separator, key_separator]}
            options = {"ascii": only_ascii, "floats": spelling, "escapes": escape, "end": end}
            yield style | {key: option for key, option in options.items() if option}


def _python_values(texts: Iterable[str], kinds: dict[str, str]) -> Iterator[tuple[str, Json]]:
    for text in texts:
        found: dict[str, str] = {}
        try:
            with warnings.catch_warnings(action="ignore"):
                value = _literal(ast.parse(text, mode="eval").body, "", found)
        except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
            continue
        kinds.update(found)
        yield text, value


def _literal(node: ast.expr | None, place: str, kinds: dict[str, str]) -> Json:
    """Read a syntax tree as data. Nothing in it is ever run."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        if not isinstance(node, ast.List):
            kinds[place] = type(node).__name__.lower()
        return [_literal(item, place + "[]", kinds) for item in node.elts]
    if isinstance(node, ast.Dict):
        keys = [_literal(key, place, {}) for key in node.keys]
        if keys and all(type(key) is int for key in keys):
            kinds[place] = "numbered"
            return {str(key): _literal(item, place + "[]", kinds) for key, item in zip(keys, node.values)}
        if all(isinstance(key, str) for key in keys):
            return {key: _literal(item, key, kinds) for key, item in zip(keys, node.values)}
    elif isinstance(node, ast.Call):
        return _constructed(node, place, kinds)
    elif isinstance(node, ast.Constant | ast.UnaryOp):
        value = ast.literal_eval(node)
        if value is None or type(value) in (str, int, float, bool):
            return value
    raise ValueError("not data")


def _constructed(node: ast.Call, place: str, kinds: dict[str, str]) -> Json:
    name = ast.unparse(node.func)
    arguments = [_literal(argument, place, {}) for argument in node.args]
    if name == "datetime.datetime":
        kinds[place] = "datetime"
        return datetime.datetime(*arguments).replace(tzinfo=datetime.UTC if node.keywords else None).isoformat()
    if name == "datetime.date":
        kinds[place] = "date"
        return datetime.date(*arguments).isoformat()
    if name == "Decimal" and len(arguments) == 1:
        kinds[place] = "decimal"
        return arguments[0]
    if name == "set" and not arguments:
        kinds[place] = "set"
        return []
    if node.keywords and not arguments:
        kinds[place] = f"class {name}"
        return {str(word.arg): _literal(word.value, str(word.arg), kinds) for word in node.keywords}
    raise ValueError("not data")
