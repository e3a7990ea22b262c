"""From a value to a whole CallToolResult: its blocks, its structuredContent and its error flag."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject, key_text
from toolfarm.environments.codecs.styles import writer

Layout: TypeAlias = JsonObject
_Content: TypeAlias = Callable[[Json], list[JsonObject]]


def encoder(layout: Layout) -> Callable[[Json], JsonObject]:
    """Compile a layout. The function that comes back accepts any JSON value and returns a new result each time."""
    if index := layout.get("index"):
        plain = encoder({name: option for name, option in layout.items() if name != "index"})
        return lambda value: plain(_indexed(value, index["at"], index))
    content = _content(layout)
    rest: JsonObject = dict(layout.get("extra", {}))
    if layout["error"] or not layout.get("unflagged"):
        rest["isError"] = layout["error"]
    if "structured" not in layout:
        return lambda value: {"content": content(value), **rest}
    holds, key = layout["structured"]["holds"], layout["structured"].get("key")

    def encode(value: Json) -> JsonObject:
        if holds == "more":
            blocks, data = content(_field(value, key)), value
        elif holds == "other":
            blocks, data = content(_field(value, "text")), _field(value, "data")
        elif holds == "all":
            blocks, data = content(layout["structured"]["content"]), value
        else:
            blocks = content(value)
            data = value if holds == "value" else "\n".join(block.get("text", "") for block in blocks)
            if key is not None:
                data = {key: data}
        return {"content": blocks, "structuredContent": data, **rest}

    return encode


def _field(value: Json, key: str) -> Json:
    return value.get(key) if isinstance(value, dict) else None


def _items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _indexed(value: Json, path: list[str], index: JsonObject) -> Json:
    """With the list of records at this path as an object, by their keys."""
    if path:
        inner = _field(value, path[0])
        return value if inner is None else value | {path[0]: _indexed(inner, path[1:], index)}
    if not isinstance(value, list):
        return value
    added = index["by"] if "adds" in index else None
    return {
        key_text(item.get(index["by"])): {name: part for name, part in item.items() if name != added}
        for item in value
        if isinstance(item, dict)
    }


def _in_groups(value: Json, groups: JsonObject) -> Json:
    """The list, which may be under `key`, as a group for each heading, in the order in which they first come."""
    by, key, only = groups["by"], groups.get("key"), groups.get("only")
    found: dict[str, JsonObject] = {}
    for item in _items(value if key is None else _field(value, key)):
        group = found.setdefault(str(_field(item, by)), {groups["heading"]: _field(item, by), groups["list"]: []})
        group[groups["list"]].append(_field(item, only) if only else item)
    listed = list(found.values())
    return value | {key: listed} if key is not None and isinstance(value, dict) else listed


def _content(layout: Layout) -> _Content:
    if layout["format"] == "raw":
        return lambda value: [item if isinstance(item, dict) else _PLAIN(item)[0] for item in _items(value)]
    if layout["format"] == "parts":
        parts = [(part["key"], _content(part)) for part in layout["parts"]]
        return lambda value: [block for key, part in parts for block in part(_field(value, key))]
    if "groups" in layout:
        grouped = _content({name: option for name, option in layout.items() if name != "groups"})
        return lambda value: grouped(_in_groups(value, layout["groups"]))
    write = writer(layout)
    attributes = layout.get("block", {})
    if layout.get("each"):
        empty = [layout["empty"]] if "empty" in layout else []
        return lambda value: [
            {"type": "text", "text": text, **attributes} for text in [*map(write, _items(value))] or empty
        ]
    return lambda value: [{"type": "text", "text": write(value), **attributes}]


_PLAIN = _content({"format": "text"})
