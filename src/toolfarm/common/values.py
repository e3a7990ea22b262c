"""JSON values as rules see them: with a mark for what is not there, and with one spelling for keys."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterator
from typing import Any, Final, TypeAlias

import orjson

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str, ...]


class Absent(enum.Enum):
    """What a missing argument, field or record evaluates to. Unlike null, it is left out of objects and lists."""

    ABSENT = "absent"

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "absent"

    __hash__ = object.__hash__


ABSENT: Final[Json] = Absent.ABSENT
KEY_SEPARATOR: Final = " | "


def to_json(value: Json) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # an integer beyond 64 bits, or a lone surrogate
        return json.dumps(value, separators=(",", ":"), default=repr).encode()


def is_number(value: Json) -> bool:
    return type(value) is int or type(value) is float


def key_text(value: Json) -> str:
    """One part of a record's key. 7, 7.0 and "7" name the same record."""
    if type(value) is str:
        return value
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    return "" if value is ABSENT else json.dumps(value, sort_keys=True)


def dig(value: Json, path: str) -> Json:
    """The value at a dotted path. A path through a list gives the list of what each item has there."""
    if type(value) is dict and (path in value or (path and "." not in path)):
        return value.get(path, ABSENT)
    for name in path.split(".") if path else ():
        if type(value) is list:
            value = [item[name] for item in value if type(item) is dict and name in item]
        elif type(value) is dict:
            value = value.get(name, ABSENT)
        else:
            return ABSENT
    return value


def leaves(value: Json) -> Iterator[Json]:
    """Every scalar in a value."""
    if type(value) is dict or type(value) is list:
        for item in value.values() if type(value) is dict else value:
            if type(item) is dict or type(item) is list:
                yield from leaves(item)
            else:
                yield item
    else:
        yield value


def same(left: Json, right: Json) -> bool:
    """Equality that forgives the noise of floating-point sums."""
    if left == right:
        return (type(left) is bool) == (type(right) is bool)
    if type(left) is dict:
        return type(right) is dict and left.keys() == right.keys() and all(same(v, right[k]) for k, v in left.items())
    if type(left) is list:
        return type(right) is list and len(left) == len(right) and all(map(same, left, right))
    return is_number(left) and is_number(right) and bool(abs(left) < 1e15 > abs(right) and abs(left - right) < 1e-7)
