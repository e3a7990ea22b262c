"""Paths into JSON values, and what a value or a name looks like to a person."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

from toolfarm.common.values import Json

Path: TypeAlias = tuple[str | int, ...]

_ID_WORDS = frozenset({"id", "ids", "uuid", "guid", "key", "number", "ts", "sku"})
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{2,4}|\d\d:\d\d")


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(part, (*path, key))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from leaves(part, (*path, index))
    else:
        yield path, value


def at(value: Json, path: Path) -> Json:
    for key in path:
        value = value[key]
    return value


def replaced(value: Json, path: Path, new: Json) -> Json:
    """A copy with one part replaced."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def unpack(arguments: Json) -> tuple[Json, list[Path]]:
    """Arguments with the JSON inside their strings decoded, and the paths where that happened, outermost first."""
    packed: list[Path] = []
    for path, value in list(leaves(arguments)):
        if isinstance(value, str) and value[:1] in ("{", "["):
            try:
                inner, deeper = unpack(json.loads(value))
            except ValueError:
                continue
            arguments = replaced(arguments, path, inner)
            packed += [path, *(path + rest for rest in deeper)]
    return arguments, packed


def pack(arguments: Json, packed: list[Path]) -> Json:
    for path in reversed(packed):
        arguments = replaced(arguments, path, json.dumps(at(arguments, path), ensure_ascii=False))
    return arguments


def text_of(value: Json) -> str:
    return str(int(value)) if type(value) is float and value.is_integer() else str(value)


def folded(value: Json) -> str:
    """The form in which values are compared when a person would call them the same."""
    return value.casefold() if type(value) is str else text_of(value).casefold()


def tokens(value: Json) -> list[str]:
    return re.findall(r"\w+", folded(value))


@lru_cache(maxsize=8192)
def name_words(name: str) -> tuple[str, ...]:
    """`StageName`, `stage_name` and `stage-name` are all (stage, name)."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    words = re.findall(r"[^\W_]+", spaced.lower())
    if len(words) == 1 and len(words[0]) > 6 and re.search("[^aeiou]id$", words[0]) and "valid" not in words[0]:
        return words[0][:-2], "id"
    return tuple(words)


@lru_cache(maxsize=8192)
def last_name(path: Path) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), "")


def names_an_id(path: Path) -> bool:
    words = name_words(last_name(path))
    return bool(words) and words[-1] in _ID_WORDS and "phone" not in words


def is_date(value: Json) -> bool:
    return isinstance(value, str) and bool(_DATE.match(value))


def is_code(value: Json) -> bool:
    """Whether a value is one that nobody would know by heart, such as `#W6979932`."""
    if type(value) is int:
        return value >= 100
    return (
        isinstance(value, str)
        and len(value) >= 4
        and " " not in value
        and "@" not in value
        and not is_date(value)
        and any(character.isdigit() for character in value)
    )


def is_prose(value: Json) -> bool:
    return isinstance(value, str) and value.count(" ") >= 3


def joined(parts: Iterable[str], word: str = "and") -> str:
    *first, last = list(parts) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last
