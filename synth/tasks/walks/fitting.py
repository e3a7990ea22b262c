"""A recorded call's values were chosen for its records. Make them fit the records that stand in for those."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import TypeAlias

from toolfarm.common.values import Json
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import Path, folded, is_code, is_date, last_name, leaves, name_words, text_of
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.samples import Link, Sample
from toolfarm.synth.tasks.walks.walk import Stated, Text, Value

Fields: TypeAlias = Callable[[Item], dict[Path, Json]]
"""Gives what is known of the record that stands in for a recorded one."""

_NOTABLE = re.compile(r"(?<![\w@.:-])(?:[A-Z][a-z]{2,}|\d{4}-\d\d-\d\d|\d\d:\d\d|\d{1,3}(?:,\d{3})+|\d{4,})(?![\w@-])")
"""Names, dates, times and large numbers."""
_STORY = 28
_UNFIT = "a step's values do not fit its records"


@dataclass(frozen=True, slots=True)
class Echo:
    """An argument that repeats a field of a record which the call concerns, though it was not taken from there."""

    path: Path
    item: Item
    field: Path
    word: str | None = None
    """The part that is repeated, such as a first name in a greeting. None is the whole."""


def fit(sample: Sample, values: dict[Path, Value], fields: Fields) -> None:
    """Change the stated values that no longer agree with their records, or raise Stuck if they cannot be."""
    # A long text tells its own record's story, in more ways than can be found and changed.
    if any(isinstance(value, Text) and len(value.value.split()) > _STORY for value in values.values()):
        quoted = [link.item for link in sample.quotations() if link.item.id_field and not link.sample.fresh]
        if any(fields(item).get(item.id_field or (), item.identity) != item.identity for item in quoted):
            raise Stuck(_UNFIT)
    for one, field, other, own in _bonds(sample):
        ours, theirs = fields(one), fields(other)
        if field in ours and own in theirs and folded(theirs[own]) not in folded(ours[field]):
            raise Stuck(_UNFIT)
    for echo in echoes(sample):
        was, value = echo.item.fields[echo.field], values[echo.path]
        now = fields(echo.item).get(echo.field, was)
        if now == was or folded(now) == folded(value.value):
            continue
        if echo.word is None and isinstance(value, Stated) and type(now) is type(was) and now != "":
            values[echo.path] = Stated(now)
        elif echo.word is not None and isinstance(value, Stated | Text):
            values[echo.path] = _reworded(value, echo.word, _words(was), _words(now))
        elif echo.word is None:
            raise Stuck(_UNFIT)


@lru_cache(maxsize=8192)
def echoes(sample: Sample) -> list[Echo]:
    arguments = [(path, value) for path, value in leaves(sample.arguments) if isinstance(value, str) and len(value) > 2]
    return [
        echo for item in _concerned(sample) for path, value in arguments for echo in _echoes(sample, item, path, value)
    ]


@lru_cache(maxsize=8192)
def _bonds(sample: Sample) -> list[tuple[Item, Path, Item, Path]]:
    """Where one of a call's records holds another's id, address or title, as a ticket does its requester's id."""
    return [
        (one, field, other, own)
        for one, other in permutations(_concerned(sample), 2)
        if one.entity != other.entity
        for own, value in other.fields.items()
        if isinstance(value, str) and len(value) > 3 and (own in (other.id_field, other.label_field) or "@" in value)
        for field, text in one.fields.items()
        if text == value or (field == one.label_field and own == other.label_field and value in text)
    ]


def _concerned(sample: Sample) -> list[Item]:
    """The records that gave the call its arguments, and their owners."""
    items: dict[Item, None] = {}
    for link in sample.links():
        item: Item | None = link.item
        while item is not None and not item.envelope:
            items[item], item = None, item.parent
    return list(items)


def _echoes(sample: Sample, item: Item, path: Path, value: str) -> Iterator[Echo]:
    fellows = [each for at, each in sample.origins.items() if at[:-1] == path[:-1] and isinstance(each, Link)]
    if len(path) > 2 and not any(link.item is item for link in fellows):
        return  # One member of a list says nothing of the others' records.
    origin = sample.origins.get(path) or [value]
    literals = [part for part in origin if isinstance(part, str)] if isinstance(origin, list) else []
    words = dict.fromkeys(word for text in literals if not is_date(value) for word in _NOTABLE.findall(text))
    for field, shown in item.fields.items():
        names = name_words(last_name(field))
        if shown == value and (is_code(value) or "_" in value or names == name_words(last_name(path))):
            yield Echo(path, item, field)
        elif type(shown) is int and any(f"{' '.join(names)} {shown}" in text.casefold() for text in literals):
            yield Echo(path, item, field, str(shown))
        elif field == item.label_field or names[-1:] == ("name",) or type(shown) in (int, float) or is_date(shown):
            yield from (Echo(path, item, field, word) for word in words if word.replace(",", "") in _words(shown))


def _words(value: Json) -> list[str]:
    return [value[:10], value[11:16]] if is_date(value) else text_of(value).split()


def _reworded(value: Stated | Text, word: str, was: list[str], now: list[str]) -> Value:
    if len(was) != len(now) or len(was) > 2:
        if word in now:
            return value
        raise Stuck(_UNFIT)
    new = now[was.index(word.replace(",", ""))]
    new = f"{int(new):,}" if "," in word and new.isdigit() else new

    def swap(text: str) -> str:
        return re.sub(rf"\b{re.escape(word)}\b", lambda _: new, text)

    if isinstance(value, Stated):
        return Stated(swap(value.value))
    return Text(tuple(swap(part) if isinstance(part, str) else part for part in value.parts))
