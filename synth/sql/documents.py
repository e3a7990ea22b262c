"""A result as a tree in which each text that holds data is opened up: JSON, a Python literal, or a table."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, product

from toolfarm.common.values import Json, JsonObject, Path
from toolfarm.environments.sql.spelling import Verbatim
from toolfarm.synth.sql.text_tables import find_table

ITEM = "*"
"""In a path: any item of a list."""

_NAME = re.compile(r"[A-Za-z_][\w$]*")
_DECODER = json.JSONDecoder()


@dataclass(eq=False)
class Written:
    """A text that is `before`, then `value` in some style, then `after`."""

    before: str
    value: Json
    text: str
    after: str
    styles: Callable[[], Iterator[JsonObject]]
    """The styles that may have written it, the likelier first."""
    is_table: bool = False
    """Its value is `columns` and `cells`, and every cell is text."""


def open_result(result: JsonObject, statement: str) -> JsonObject:
    """`statement` is the SQL that was sent, if any, by which a table's header is known."""
    asked = re.sub(r"\s", "", statement.lower())

    def is_header(names: list[str]) -> bool:
        is_open = not statement or re.search(r"(select|distinct|returning|[,.])\*|^(show|desc|pragma)", asked)
        if is_open and all(map(_NAME.fullmatch, names)) and (len(names) > 1 or "_" in names[0] or names[0].islower()):
            return True
        words = [re.sub(r"\s|_star\(\)|\?column\?", "", name.lower()).partition("((")[0] for name in names]
        return bool(statement) and all(names) and all(word in asked for word in words)

    def opened(value: Json, in_data: bool) -> Json:
        if type(value) is str:
            found = _notation(value) or (
                None if "\n" not in value and (in_data or not statement) else _table(value, is_header)
            )
            if found is not None and not found.is_table:
                found.value = opened(found.value, True)
            return found or value
        if type(value) is dict:
            return {name: opened(item, in_data) for name, item in value.items()}
        # The items of a list inside data are cells, unless they are content blocks.
        is_open = type(value) is list and (not in_data or all(map(is_block, value)))
        return [opened(item, in_data) for item in value] if is_open else value

    document = {"content": opened(result.get("content", []), False), "isError": bool(result.get("isError"))}
    if result.get("structuredContent") is not None:
        document["structuredContent"] = opened(result["structuredContent"], True)
    return document


def is_block(value: Json) -> bool:
    return type(value) is dict and value.get("type") == "text" and "text" in value


def _notation(text: str) -> Written | None:
    for opening in islice(re.finditer(r"(?m)(?:^|(?<=[:>]) ?)([\[{])|\A(\")", text), 8):
        start = opening.start(1 if opening[1] else 2)
        try:
            value, end = _DECODER.raw_decode(text, start)
            styles: Callable[[], Iterator[JsonObject]] = _json_styles
        except (ValueError, RecursionError):
            end = text.rfind("]" if text[start] == "[" else "}") + 1
            try:
                value, styles = _python_value(text[start:end]), _python_styles
            except (ValueError, SyntaxError, RecursionError, MemoryError):
                continue
        if type(value) is not str or end == len(text):
            return Written(text[:start], value, text[start:end], text[end:], styles)
    return None


def _json_styles() -> Iterator[JsonObject]:
    yield {"format": "json", "ascii": True}
    yield {"format": "json"}
    spacings = [(indent, [",", ": "]) for indent in ("  ", "    ", "\t", " ")] + [(None, [",", ":"])]
    habits: list[JsonObject] = [
        {"floats": "javascript"},
        {"ascii": True},
        {},
        {"floats": "javascript", "escapes": "html"},
    ]
    for sort, (indent, separators), habit in product((False, True), spacings, habits):
        yield (
            {"format": "json", "indent": indent, "separators": separators}
            | habit
            | ({"sort_keys": True} if sort else {})
        )
    yield from _python_styles()


def _python_styles() -> Iterator[JsonObject]:
    yield {"format": "repr"}
    yield {"format": "repr", "kinds": {"[]": "tuple"}}
    yield {"format": "repr", "kinds": {f"{name}[]": "tuple" for name in ("rows", "data", "results")}}


def _python_value(text: str) -> Json:
    def read(node: ast.expr) -> Json:
        if isinstance(node, ast.List | ast.Tuple):
            return list(map(read, node.elts))
        if isinstance(node, ast.Dict):
            return {str(read(key)): read(value) for key, value in zip(node.keys, node.values) if key}
        if isinstance(node, ast.Call):
            return Verbatim(ast.unparse(node))
        value = ast.literal_eval(node)
        return value if value is None or type(value) in (str, int, float, bool) else Verbatim(repr(value))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return read(ast.parse(text, mode="eval").body)


def _table(text: str, is_header: Callable[[list[str]], bool]) -> Written | None:
    lines = text.split("\n")
    found = find_table(lines, is_header)
    if found is None:
        return None
    before = "".join(line + "\n" for line in lines[: found.start])
    own = "\n".join(lines[found.start : found.end]).removesuffix("\r")
    value = {"columns": found.columns, "cells": found.cells}
    styles = lambda: ({"format": "table"} | style for style in found.styles())  # noqa: E731
    return Written(before, value, own, text[len(before) + len(own) :], styles, is_table=True)


def closed(value: Json) -> Json:
    """The part of the result that was opened up as this."""
    if isinstance(value, Written):
        return value.before + value.text + value.after
    if type(value) is dict:
        return {name: closed(item) for name, item in value.items()}
    return list(map(closed, value)) if type(value) is list else value


def parts(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Every part of a document with its path. A table is given as a list of objects too."""
    if isinstance(value, Written):
        yield path, value
        if value.is_table:
            yield from parts([dict(zip(value.value["columns"], row)) for row in value.value["cells"]], (*path, ""))
        else:
            yield from parts(value.value, (*path, ""))
        return
    yield path, value
    if type(value) is dict:
        for name, item in value.items():
            yield from parts(item, (*path, name))
    elif type(value) is list:
        for item in value:
            yield from parts(item, (*path, ITEM))


def texts(value: Json) -> Iterator[str]:
    """The texts of a document that are not data."""
    for path, part in parts(value):
        if isinstance(part, Written):
            yield from filter(None, (part.before, part.after))
        elif type(part) is str and path != ("content", ITEM, "type"):
            yield part
