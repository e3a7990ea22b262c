"""A list that is shown in groups, each under a heading, is one list whose items have the heading as a field."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs import Layout


def flatten_groups(layout: Layout, values: Sequence[Json]) -> tuple[Layout, Sequence[Json]]:
    """The layout and its values, changed if the list that they are, or one that they hold, is such groups."""
    if layout["format"] != "prose":
        return layout, values
    places = [key for key in values[0] if type(values[0][key]) is list] if type(values[0]) is dict else [None]
    for place in places:
        lists = [value if place is None else value.get(place) for value in values]
        if all(type(groups) is list for groups in lists) and (grouping := _grouping(lists)):
            flat = [[item for group in groups for item in _members(group, grouping)] for groups in lists]
            changed = flat if place is None else [value | {place: items} for value, items in zip(values, flat)]
            return layout | {"groups": grouping | ({} if place is None else {"key": place})}, changed
    return layout, values


def _grouping(lists: list[list[Json]]) -> JsonObject | None:
    groups = [group for own in lists for group in own]
    if not groups or any(type(group) is not dict or list(group) != list(groups[0]) for group in groups):
        return None
    if list(map(type, groups[0].values())) != [str, list]:
        return None
    heading, inner = groups[0]
    items = [item for group in groups for item in group[inner]]
    # A heading that can stand with nothing under it is a record in its own right.
    if not all(group[inner] for group in groups) or any(len({one[heading] for one in own}) < len(own) for own in lists):
        return None
    if len({type(item) is dict for item in items}) > 1:
        return None
    names = {name for item in items for name in (item if type(item) is dict else ["item"])}
    by = next((name for name in (heading, "group") if name not in names), None)
    bare = {} if type(items[0]) is dict else {"only": "item"}
    return {"by": by, "heading": heading, "list": inner} | bare if by else None


def _members(group: JsonObject, grouping: JsonObject) -> list[JsonObject]:
    only, heading = grouping.get("only"), {grouping["by"]: group[grouping["heading"]]}
    return [({only: item} if only else item) | heading for item in group[grouping["list"]]]
