"""Following a listing to its end, by page number, offset or cursor."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import words
from toolfarm.synth.explore.seen_records import records_in
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.slots import Slot

_SIZE = frozenset({"limit", "size", "per", "max", "count", "first"})
_OFFSET = frozenset({"offset", "skip", "start"})
_CURSOR = frozenset({"cursor", "after", "marker", "continue", "continuation", "page", "next"})
_EVERYTHING = ("all", "any", "*")
_WIDE_LIMIT = 100


def is_paging(slot: Slot) -> bool:
    return slot.says(_SIZE | _OFFSET | {"page"}) if slot.type == "integer" else _is_cursor(slot)


def _is_cursor(slot: Slot) -> bool:
    """`created_after` filters by date, but `after` and `starting_after` name a place in the listing."""
    own = {*words(slot.name)}
    return slot.type == "string" and bool(own & _CURSOR) and own <= _CURSOR | {"token", "starting", "start"}


def widened(tool: Tool, arguments: JsonObject) -> Iterator[JsonObject]:
    """The first pages that together show all of a listing, since many leave out closed records by default."""
    parts = [part for part in tool.arguments.parts if part.name not in arguments]
    sizes = [part for part in parts if part.type == "integer" and is_paging(part)]
    if len(sizes) == 1 and sizes[0].says(_SIZE):
        arguments = arguments | {sizes[0].name: int(sizes[0].bound("maximum", _WIDE_LIMIT))}
    yield arguments
    for part in parts:
        if part.says(frozenset({"state", "status"})) and (part.schema.get("default") or _has_all(part)):
            for choice in [it for it in part.choices if it in _EVERYTHING][:1] or part.choices:
                if choice != part.schema.get("default"):
                    yield arguments | {part.name: choice}


def _has_all(slot: Slot) -> bool:
    return any(choice in _EVERYTHING for choice in slot.choices)


def length(value: Json) -> int:
    """How many items a page has."""
    if isinstance(value, dict):
        return max((length(item) for item in value.values() if isinstance(item, dict | list)), default=0)
    return len(value) if isinstance(value, list) else sum(1 for _ in records_in(value, ""))


def next_page(tool: Tool, arguments: JsonObject, value: Json) -> JsonObject | None:
    """The call for the page after this one, if there may be one."""
    parts = [part for part in tool.arguments.parts if is_paging(part)]
    for part in filter(_is_cursor, parts):
        if cursor := next(_cursors(value, part), None):
            return arguments | {part.name: cursor}
    if not length(value):
        return None
    for part in parts:
        if part.type == "integer" and not part.says(_SIZE):
            is_offset = part.says(_OFFSET)
            now = arguments.get(part.name, part.bound("default", part.bound("minimum", 0 if is_offset else 1)))
            return arguments | {part.name: int(now) + (length(value) if is_offset else 1)}
    return None


def _cursors(value: Json, slot: Slot) -> Iterator[str]:
    """The values that say where to go on, those named `next` or `end` first."""
    if isinstance(value, dict):
        for name in sorted(value, key=lambda name: not {"next", "end"} & {*words(name)}):
            own, item = {*words(name)}, value[name]
            is_named = own == {*words(slot.name)} or (own & _CURSOR and own <= _CURSOR | {"token", "end"})
            if is_named and isinstance(item, str) and "://" not in item:
                yield item
            yield from _cursors(item, slot)
