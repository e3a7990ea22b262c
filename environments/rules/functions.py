"""The table of operators. To give every rule and the learner a new ability, add a row here and a signature.

An operator gives `absent` where it does not apply, and when an argument is absent unless it is in LENIENT.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from functools import cache, partial

from toolfarm.common import times
from toolfarm.common.values import ABSENT, Json, dig, is_number, key_text, leaves, same
from toolfarm.environments.rules import filters, paths, texts
from toolfarm.environments.rules.ranking import rank
from toolfarm.environments.rules.sql import SQL_FUNCTIONS

DOES_NOT_APPLY = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError)
MAX_RANGE = 10_000
_KINDS = {dict: "object", list: "list", str: "text", bool: "flag", type(None): "null"}


def _get(container: Json, key: Json) -> Json:
    if type(container) is dict:
        return container.get(key if type(key) is str else key_text(key), ABSENT)
    return container[key] if type(container) is list and -len(container) <= key < len(container) else ABSENT


def _numeric(function: Callable[[Json, Json], Json]) -> Callable[[Json, Json], Json]:
    return lambda left, right: function(left, right) if is_number(left) and is_number(right) else ABSENT


def _default(*choices: Json) -> Json:
    """The first that is neither absent nor null, or else the last."""
    return next((choice for choice in choices if choice is not ABSENT and choice is not None), choices[-1])


def _rank(value: Json, how: str) -> tuple[int, Json]:
    if value is ABSENT or value is None:
        return (-1 if "nulls first" in how else 3), 0
    if type(value) is not str:
        return (0, value) if isinstance(value, int | float) else (2, key_text(value))
    if "time" in how and times.read_time(value):
        return 0, times.seconds(value)
    if "natural" in how and value.isdecimal():
        return 0, int(value)
    return 1, value.lower() if "fold" in how else value.replace("/", "\0") if "path" in how else value


def _sort(items: list[Json], path: str = "", how: Json = "") -> list[Json]:
    """A stable sort. `how` is words among desc, fold, time, natural, path and "nulls first", or a list of values."""
    if type(how) is list:
        return sorted(items, key=lambda item: how.index(dig(item, path)) if dig(item, path) in how else len(how))
    if path.startswith("-"):
        path, how = path[1:], how + " desc"
    return sorted(
        items, key=lambda item: _rank(filters.field(item, path) if path else item, how), reverse="desc" in how.lower()
    )


def select(items: Json, path: str, value: Json) -> list[Json]:
    """The items whose field equals the value."""
    wanted = key_text(value)
    return [item for item in _values(items) if key_text(dig(item, path)) == wanted]


def resolve(items: list[Json], value: Json, *paths: str) -> Json:
    """The item that a caller means: one of the fields equals the value, but for case and a leading # or @."""
    for path in paths:
        for item in items:
            if filters.alike(dig(item, path), value) or filters.alike(dig(item, path), key_text(value).lstrip("#@")):
                return item
    return ABSENT


def _values(container: Json) -> list[Json]:
    if type(container) is not dict and type(container) is not list:
        raise TypeError("not a collection")
    return container if isinstance(container, list) else list(container.values())


def _unique(items: list[Json]) -> list[Json]:
    return list({key_text(item): item for item in _values(items)}.values())


def _remove(items: list[Json], removed: list[Json]) -> list[Json]:
    """Without one occurrence of each."""
    rest = list(items)
    for item in removed:
        if item in rest:
            rest.remove(item)
    return rest


def _upsert(items: list[Json], item: Json, path: str) -> list[Json]:
    """With the item in place of those that have its value in this field, or else at the end."""
    replaced = [item if dig(one, path) == dig(item, path) else one for one in _values(items)]
    return replaced if item in replaced else [*replaced, item]


def _group(items: list[Json], path: str) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for item in items:
        value = dig(item, path)
        for name in value if type(value) is list else [] if value is ABSENT else [value]:
            groups.setdefault(key_text(name), []).append(item)
    return groups


def _assign(value: dict[str, Json], entries: list[Json]) -> dict[str, Json]:
    """The object with these entries set. One that has no value is removed."""
    merged = value | {key_text(entry["key"]): entry.get("value", ABSENT) for entry in entries}
    return {name: item for name, item in merged.items() if item is not ABSENT}


def _highest(items: list[Json], path: str) -> Json:
    """The largest number that ends a value of this field, or 0."""
    endings = (key_text(dig(item, path)) for item in items)
    return max((int(text[len(text.rstrip("0123456789")) :] or 0) for text in endings), default=0)


def _slice(value: Json, start: Json, stop: Json) -> Json:
    bounds = [None if bound is ABSENT or bound is None else int(bound) for bound in (start, stop)]
    return value[bounds[0] : bounds[1]]


def _range(start: int, stop: int) -> list[int]:
    if stop - start > MAX_RANGE:
        raise ValueError("too long")
    return list(range(start, stop))


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "get": _get,
    "+": operator.add,
    "-": _numeric(operator.sub),
    "*": _numeric(operator.mul),
    "/": _numeric(operator.truediv),
    "%": _numeric(operator.mod),
    "==": same,
    "!=": lambda left, right: not same(left, right),
    **{sign: partial(filters.compare, sign) for sign in ("<", "<=", ">", ">=")},
    "in": lambda item, container: (key_text(item) if type(container) is dict else item) in container,
    "not": operator.not_,
    "exists": lambda value: value is not ABSENT and value is not None,
    "default": _default,
    "kind": lambda value: _KINDS.get(type(value), "number"),
    "bool": bool,
    # numbers
    "int": lambda value: int(texts.number(value)),
    "float": lambda value: float(texts.number(value)),
    "number": texts.number,
    "round": lambda value, places=None: round(value, places),
    "ceil": lambda value: -int(-value // 1),
    "abs": abs,
    "min": min,
    "max": max,
    "sum": lambda items: sum(map(texts.number, _values(items))),
    "highest": _highest,
    "arithmetic": texts.arithmetic,
    # collections
    "len": len,
    "size": lambda value: sum(1 for _ in leaves(value)),
    "slice": _slice,
    "span": lambda value, first, last: _slice(value, first, None if last == -1 else last + 1),
    "page": lambda value, start, count: _slice(_slice(value, start, None), 0, count),
    "range": _range,
    "position": lambda items, item: (items if type(items) is str else _values(items)).index(item),
    "any": any,
    "all": all,
    "keys": lambda value: list(value.keys()),
    "in_order_of": lambda value, model: {name: value[name] for name in model if name in value} | value,
    "values": _values,
    "entries": lambda value: [{"key": key, "value": item} for key, item in value.items()],
    "object": lambda entries: {key_text(entry["key"]): entry["value"] for entry in entries if "value" in entry},
    "assign": _assign,
    "pluck": lambda items, path: dig(_values(items), path),
    "flatten": lambda lists: [item for items in _values(lists) for item in _values(items)],
    "select": select,
    "resolve": resolve,
    "holder": lambda items, path, value: next((one for one in items if filters.holds(dig(one, path), value)), ABSENT),
    "sort": _sort,
    "rank": rank,
    "reverse": lambda items: _values(items)[::-1],
    "unique": _unique,
    "union": lambda items, more: items + [item for item in _unique(more) if item not in items],
    "without": lambda items, removed: [item for item in _values(items) if item not in _values(removed)],
    "remove": _remove,
    "upsert": _upsert,
    "paired": lambda firsts, seconds, first: _values(seconds)[_values(firsts).index(first)],
    "group": _group,
    "tally": lambda items, path: {name: len(members) for name, members in _group(items, path).items()},
    # text
    "text": texts.text,
    "spell": texts.spell,
    "lower": str.lower,
    "upper": str.upper,
    "title": lambda value: value.replace("_", " ").title(),
    "capitalize": str.capitalize,
    "strip": str.strip,
    "replace": lambda value, old, new: value.replace(old, new),
    "replace_first": lambda value, old, new: value.replace(old, new, 1),
    "replace_each": texts.replace_each,
    "split": texts.split,
    "lines": lambda value: value.split("\n"),
    "join": lambda items, separator: separator.join(map(texts.text, _values(items))),
    "before": lambda value, separator: value.rpartition(separator)[0],
    "behind": lambda value, separator: value.rpartition(separator)[2],
    "shorten": texts.shorten,
    "slug": texts.slug,
    "shape": texts.shape,
    "bytes": lambda value: len(value.encode(errors="replace")),
    "words": lambda value: value.split(),
    "json": lambda value, indent=None: json.dumps(value, indent=indent and min(indent, 8)),
    "parsed": texts.parsed,
    "diff": texts.unified_diff,
    "digest": texts.digest,
    "base64": texts.to_base64,
    "from_base64": texts.from_base64,
    "url_encode": texts.url_encode,
    "url_decode": texts.url_decode,
    "find": texts.find,
    "find_all": texts.find_all,
    "replace_pattern": texts.replace_pattern,
    "is_email": texts.is_email,
    # paths
    "parent": paths.parent,
    "ancestors": paths.ancestors,
    "relative": paths.relative,
    "child_of": paths.child_of,
    "below": paths.below,
    # times
    "seconds": times.seconds,
    "is_iso": lambda value: value[4:5] == "-" and times.read_time(value) is not None,
    "time": times.write_time,
    # matching
    "alike": filters.alike,
    "mentions": filters.mentions,
    "mentions_words": filters.mentions_words,
    "holds": filters.holds,
    "contains": lambda value, part: part in value,
    "includes": lambda items, wanted: all(filters.holds(items, item) for item in _values(wanted)),
    "overlaps": lambda items, wanted: any(filters.holds(items, item) for item in _values(wanted)),
    "listed_in": lambda value, listed: any(filters.holds(value, item) for item in texts.split(listed, ",")),
    "by_day": lambda value, day: times.seconds(value) < times.seconds(day) + 86400,
    "starts": lambda value, start: value.startswith(start),
    "ends": lambda value, end: value.endswith(end),
    "wildcard": filters.wildcard,
    "glob": filters.glob,
    "field": filters.field,
    "where": filters.where,
    "is_condition": filters.is_condition,
    "fits": filters.fits,
    "search": filters.search,
    **SQL_FUNCTIONS,
}
LENIENT = frozenset({"==", "!=", "not", "exists", "default", "slice", "page", "bool"})


@cache
def total(name: str) -> Callable[..., Json]:
    """The operator as a function that never raises."""
    function, strict = FUNCTIONS[name], name not in LENIENT

    def apply(*arguments: Json) -> Json:
        if strict:
            for argument in arguments:
                if argument is ABSENT:
                    return ABSENT
        try:
            return function(*arguments)
        except DOES_NOT_APPLY:
            return ABSENT

    return apply
