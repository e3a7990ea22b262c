"""Find where results hold records, as opposed to the envelopes around them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject, Path, leaves
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ENTRY, ITEM, Event, Outcome, Section

PARENT = "$^"
MAP_KEY = "$#"
BARE = "value"


class Instance(NamedTuple):
    event: Event
    shown: JsonObject
    """The record's fields, with the call's scalar arguments as `$name`."""


@dataclass(eq=False)
class CandidatePath:
    """A place in results that may turn out to be a projection."""

    outcome: Outcome
    path: Path
    instances: list[Instance]
    scalar: bool = False
    names: Counter[str] = field(default_factory=Counter)
    section: Section | None = None

    def __post_init__(self) -> None:
        for instance in self.instances:
            self.names.update(instance.shown.keys())

    @property
    def many(self) -> bool:
        return ITEM in self.path or ENTRY in self.path

    @property
    def own(self) -> list[str]:
        return [name for name in self.names if not name.startswith("$")]

    @property
    def context(self) -> str:
        """Words for what its records are."""
        named = [step for step in self.path if step not in (ITEM, ENTRY) and priors.nouns(step)]
        operation = self.outcome.op.operation
        return "_".join(priors.nouns(named[-1] if named else " ".join(operation.selector.values()) or operation.tool))


def is_scalar(value: Json) -> bool:
    return type(value) is not dict and type(value) is not list


def is_map(objects: list[JsonObject]) -> bool:
    """Whether these objects are keyed by data and not by field names."""
    names = Counter(name for one in objects for name in one)
    odd = sum(bool(re.search(r"\d\d|^\d|[@/]", name)) for name in names)
    # Each entry may be a record that repeats its own key.
    is_index = len(names) > 1 and all(
        type(item) is dict and name in item.values() for one in objects for name, item in one.items()
    )
    return is_index or odd > 0.6 * len(names) or (len(names) > 12 and len(names) > 3 * max(map(len, objects)))


def at(value: Json, path: Path) -> Iterator[Json]:
    """What a value holds at a path. An entry of an object that is keyed by data comes with its key."""
    if not path:
        yield value
    elif path[0] == ITEM:
        for item in value if type(value) is list else ():
            yield from at(item, path[1:])
    elif path[0] == ENTRY:
        for key, item in value.items() if type(value) is dict else ():
            yield from at({**item, MAP_KEY: key} if type(item) is dict else item, path[1:])
    elif type(value) is dict and path[0] in value:
        yield from at(value[path[0]], path[1:])


def with_arguments(event: Event, shown: JsonObject) -> Instance:
    return Instance(event, {**shown, **{f"${name}": value for name, value in event.args.items() if is_scalar(value)}})


def candidate_paths(outcome: Outcome) -> list[CandidatePath]:
    return list(_below(outcome, (), [(event, event.value) for event in outcome.events]))


def _below(outcome: Outcome, path: Path, found: list[tuple[Event, Json]]) -> Iterator[CandidatePath]:
    def deeper(step: str) -> Iterator[CandidatePath]:
        inside = [(event, item) for event, value in found for item in at(value, (step,))]
        return _below(outcome, (*path, step), inside) if inside and len(path) < 6 else iter(())

    is_board = "sections" in outcome.op.operation.layouts[outcome.layout]
    if any(type(value) is list for _, value in found):
        yield from deeper(ITEM)
    objects = [(event, value) for event, value in found if type(value) is dict and value]
    if not objects:
        bare = [with_arguments(event, {BARE: value}) for event, value in found if type(value) in (str, int)]
        if bare and path[-1:] == (ITEM,) and not outcome.op.writes:
            yield CandidatePath(outcome, path, bare, scalar=True)
    elif path and ITEM not in path and all(value == event.args for event, value in objects):
        return
    elif (
        _answers_each(objects)
        and not outcome.op.writes
        and not all(type(item) is dict for _, value in objects for item in value.values())
    ):
        entries = [
            Instance(event, {BARE: item, MAP_KEY: key}) for event, value in objects for key, item in value.items()
        ]
        yield CandidatePath(outcome, (*path, ENTRY), entries, scalar=True)
    elif _answers_each(objects) or is_map([value for _, value in objects]):
        if all(type(item) is dict for _, value in objects for item in value.values()):
            yield from deeper(ENTRY)
    elif section := _section(path, [value for _, value in objects]):
        flat = [with_arguments(event, section.flatten(value)) for event, value in objects]
        yield CandidatePath(outcome, path, flat, section=section)
    elif _names_itself(path, objects) or (
        not (is_board and not path) and _is_record(objects, listed=path[-1:] in ((ITEM,), (ENTRY,)))
    ):
        yield CandidatePath(outcome, path, [with_arguments(event, value) for event, value in objects])
    else:
        for name in dict.fromkeys(name for _, value in objects for name in value):
            yield from deeper(name)


def _answers_each(objects: list[tuple[Event, JsonObject]]) -> bool:
    """Whether the objects have an entry for each item of a list argument, and those are data, not names of fields."""
    for event, value in objects:
        lists = [items for name, items in event.args.items() if type(items) is list and not priors.is_option(name)]
        if not any(all(key in items for key in value) for items in lists):
            return False
    return len({key for _, value in objects for key in value}) > 2


def _section(path: Path, objects: list[JsonObject]) -> Section | None:
    """A record may be divided into parts, with its id in the first: `{"info": {"id": ...}, "data": {...}}`."""
    name = next(iter(objects[0]))
    if not path or not all(len(one) > 1 and type(one.get(name)) is dict for one in objects):
        return None
    inner = dict.fromkeys(part for one in objects for part in one[name])
    outer = {part: value for one in objects for part, value in one.items() if part != name}
    context = "_".join(step for step in path if step not in (ITEM, ENTRY))
    is_heading = not priors.nouns(name) or name.lower() in ("info", "meta", "metadata", "header")
    is_keyed = any(priors.key_likeness(part, context) >= 3 for part in inner)
    is_divided = all(type(value) is dict for value in outer.values()) and not inner.keys() & outer.keys()
    return Section(name, tuple(inner)) if is_heading and is_keyed and is_divided else None


def _names_itself(path: Path, objects: list[tuple[Event, JsonObject]]) -> bool:
    """Whether objects under a name carry that name's id, as in `"basket": {"basket_id": ...}`."""
    return bool(path) and any(priors.is_id(name) and priors.related(name, path[-1]) for name in objects[0][1])


def _is_record(objects: list[tuple[Event, JsonObject]], listed: bool) -> bool:
    columns: dict[str, list[tuple[Event, JsonObject]]] = defaultdict(list)
    holders = set()
    for event, value in objects[:200]:
        for name, item in value.items():
            if is_scalar(item):
                columns[name].append((event, value))
            elif type(item) is dict or dict in map(type, item) or not listed:
                holders.add(name)
    if not holders:
        return True
    if listed:
        return any(not priors.is_bookkeeping(name) and name != "score" for name in columns)
    ids = [name for name in columns if priors.key_likeness(name, "") == 4 and objects[0][1].get(name) is not None]
    own = [name for name in columns if priors.key_likeness(name, objects[0][0].op.name) >= 3]
    if (ids and len(columns) > 2) or (own and sum(not priors.is_bookkeeping(name) for name in columns) > 5):
        return True
    return any(_informs(name, column) for name, column in columns.items())


def _informs(name: str, column: list[tuple[Event, JsonObject]]) -> bool:
    """Whether a scalar beside nested data says something of its own."""
    if priors.is_bookkeeping(name) or len({repr(value[name]) for _, value in column}) == 1:
        return False

    def is_repeated(event: Event, value: JsonObject) -> bool:
        nested = [item for item in value.values() if not is_scalar(item)]
        lengths = [len(item) for item in nested]
        return value[name] in (None, "") or value[name] in leaves([event.args, nested, lengths]) or not any(lengths)

    return sum(is_repeated(*one) for one in column) < 0.8 * len(column)
