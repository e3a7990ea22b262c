"""Fields that show another table's records as they now are. Such a field is stored as the keys alone."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM, Event, Projection, Table
from toolfarm.synth.learn.schema.candidates import CandidatePath, Instance, is_map

Seen = dict[str, list[tuple[Event, dict[str, Json]]]]
"""A table's observations, by key."""


class Embedding(NamedTuple):
    projection: Projection
    name: str
    inner: CandidatePath
    target: Table
    is_mixed: bool


def _inner(candidate: CandidatePath, name: str) -> tuple[CandidatePath, bool]:
    """The objects that a field holds, and whether it also holds bare values."""
    values = [(one.event, one.shown.get(name)) for one in candidate.instances]
    is_list = any(type(value) is list for _, value in values)
    items = [(event, item) for event, value in values for item in (value if type(value) is list else [value])]
    objects = [Instance(event, item) for event, item in items if type(item) is dict]
    is_mixed = any(item is not None and type(item) is not dict for _, item in items)
    return CandidatePath(candidate.outcome, (*candidate.path, name, *[ITEM] * is_list), objects), is_mixed


def _is_live(copies: list[Instance], target: Table, seen: Seen) -> bool:
    """Whether the copies agree with the records, and follow them where a trace changes them."""
    votes: Counter[str] = Counter()
    for event, copy in copies[:: max(1, len(copies) // 600)]:
        rows = seen.get(key_text(copy.get(target.key[0])), [])
        own = [(other, row) for other, row in rows if other.trace == event.trace]
        before = [row for other, row in own if other.index <= event.index]
        after = [row for other, row in own if other.index > event.index]
        known = before + after + [row for other, row in rows if other.clean][:3]

        def agrees(row: dict[str, Json], copy: dict[str, Json] = copy) -> bool:
            return all(row.get(name, value) == value for name, value in copy.items())

        if known:
            is_behind = bool(before) and not agrees(before[-1]) and all(not agrees(row) for row in after[:1])
            has_changed = bool(before) and agrees(before[-1]) and not all(map(agrees, known))
            votes["unlike" if not any(map(agrees, known)) else "behind" if is_behind else "like"] += 1
            votes["followed"] += has_changed
    return votes["like"] > 4 * votes["unlike"] + 2 and votes["behind"] <= votes["followed"] + 0.03 * votes["like"]


def embeddings(table: Table, candidates: dict[Projection, CandidatePath], tables: dict[Table, Seen]) -> list[Embedding]:
    by_field: dict[str, list[tuple[Projection, str, CandidatePath, bool]]] = defaultdict(list)
    for projection in [
        projection for projection in table.projections if not projection.scalar and projection.parent is None
    ]:
        for name, stored in projection.fields.items():
            if name[:1] != "$" and stored not in table.derived and not table.is_view:
                by_field[stored].append((projection, name, *_inner(candidates[projection], name)))
    found = []
    for places in by_field.values():
        copies = [one for _, _, inner, _ in places for one in inner.instances]
        if not copies or is_map([one.shown for one in copies[:50]]):
            continue
        names = {name for one in copies for name in one.shown}
        for target, seen in tables.items():
            is_keyed = len(target.key) == 1 and not target.is_view and priors.key_likeness(target.key[0], target.name)
            fits = is_keyed and len(names) > 1 and names <= target.fields.keys() - target.derived
            if fits and all(target.key[0] in one.shown for one in copies) and _is_live(copies, target, seen):
                is_mixed = any(mixed for *_, mixed in places)
                found += [Embedding(projection, name, inner, target, is_mixed) for projection, name, inner, _ in places]
                break
    return found


def reduce_to_keys(candidate: CandidatePath, embedding: Embedding) -> None:
    """Among bare values, a key stays in an object of its own so that it can be told from them."""
    key, name = embedding.target.key[0], embedding.name

    def reduced(value: Json) -> Json:
        if type(value) is list:
            return list(map(reduced, value))
        return value if type(value) is not dict else {key: value[key]} if embedding.is_mixed else value[key]

    for one in candidate.instances:
        if one.shown.get(name, ABSENT) is not ABSENT:
            one.shown[name] = reduced(one.shown[name])
