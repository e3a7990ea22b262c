"""The difference between two JSON values, in about the space that the difference takes.

A record that grows by one item in each call would otherwise cost the square of the calls to keep. A patch is JSON:

    [value]                 replace the whole
    {name: patch or null}   change, add or (null) drop fields of an object
    [index, patch]          change one item of a list
    [head, tail, middle]    in a list or a text, replace all but the first `head` and the last `tail` items

Applying a patch gives the new value exactly, with the order of its fields, and with 1, 1.0 and true kept apart.
"""

from __future__ import annotations

from bisect import bisect_left
from itertools import compress, count
from operator import is_not

from toolfarm.common.values import Json, JsonObject

_SHORT_TEXT = 64


def patch(old: Json, new: Json) -> Json:
    kind = type(new)
    if kind is type(old):
        if kind is dict:
            return _patch_object(old, new)
        if kind is list:
            return _patch_list(old, new)
        if kind is str and len(new) > _SHORT_TEXT:
            head = _common_text(old, new)
            tail = _common_text(old[head:][::-1], new[head:][::-1])
            if head + tail > _SHORT_TEXT:
                return [head, tail, new[head : len(new) - tail]]
    return [new]


def patched(old: Json, change: Json) -> Json:
    """The new value. The old one is left as it is, and shares its unchanged parts with the new."""
    if type(change) is dict:
        new = dict(old)
        for name, part in change.items():
            if part is None:
                del new[name]
            else:
                new[name] = patched(old.get(name), part)
        return new
    if len(change) == 1:
        return change[0]
    if len(change) == 2:
        index, part = change
        return [*old[:index], patched(old[index], part), *old[index + 1 :]]
    head, tail, middle = change
    return old[:head] + middle + old[len(old) - tail :]


def _patch_object(old: JsonObject, new: JsonObject) -> Json:
    change: JsonObject = {}
    if (names := list(new)) != list(old):
        kept = [name for name in old if name in new]
        if kept != names[: len(kept)]:
            return [new]
        change = {name: None for name in old if name not in new}
    for name, value in new.items():
        if name not in old:
            change[name] = [value]
        elif old[name] is not value and not _identical(old[name], value):
            change[name] = patch(old[name], value)
    return change


def _patch_list(old: list[Json], new: list[Json]) -> Json:
    head = _common_items(old, new)
    tail = _common_items(old[head:][::-1], new[head:][::-1])
    if len(old) == len(new) == head + tail + 1:
        return [head, patch(old[head], new[head])]
    return [head, tail, new[head : len(new) - tail]] if head or tail else [new]


def _identical(left: Json, right: Json) -> bool:
    return bool(left == right) and repr(left) == repr(right)


def _common_items(old: list[Json], new: list[Json]) -> int:
    # Most items are the very same objects, and those are passed over without a turn of Python's loop.
    others = compress(count(), map(is_not, old, new))
    return next((at for at in others if not _identical(old[at], new[at])), min(len(old), len(new)))


def _common_text(old: str, new: str) -> int:
    return bisect_left(range(min(len(old), len(new))), True, key=lambda at: old[: at + 1] != new[: at + 1])
