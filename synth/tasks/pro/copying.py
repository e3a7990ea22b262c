"""Have a write copy a group of its values from a second record: "change Liam's address to Mia's"."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.values import Path, last_name, leaves, names_an_id
from toolfarm.synth.tasks.walks.growth import Growth
from toolfarm.synth.tasks.walks.samples import Sample, Samples
from toolfarm.synth.tasks.walks.successors import is_record
from toolfarm.synth.tasks.walks.walk import Stated, Stuck, Value, Walk
from toolfarm.synth.tasks.walks.walker import Shape, Walker
from toolfarm.synth.tasks.wording.words import PEOPLE

_GROUP = 3
"""Fewer fields than this could share their names by chance."""


def can_copy(samples: Samples) -> bool:
    return bool(_sources(samples))


def with_a_copy(walker: Walker, walk: Walk, shape: Shape, draw: random.Random) -> Walk:
    """A fork of the walk with one more write, which takes a person's details from that person's record."""
    reads, writes = draw.choice(_sources(walker.samples))
    growth = Growth(walker.samples, walk.fork(), draw)
    move = growth.make(draw.choice(reads))
    ref = growth.ref(move, move.view.root)
    if any(each.item.entity == ref.item.entity for each in walk.refs.values()):
        raise Stuck("no record has values to copy")
    fields = {last_name(path): path for path in ref.item.fields}

    def edit(walk: Walk, sample: Sample, values: dict[Path, Value]) -> None:
        for group in _groups(values):
            if all(isinstance(values[path], Stated) and last_name(path) in fields for path in group):
                values |= {path: walk.found(ref, fields[last_name(path)]) for path in group}
                walk.patterns.add("copy")
                return
        raise Stuck("no record has values to copy")

    return walker.extend(growth.walk, shape, edit, among=writes)


@lru_cache(maxsize=4)
def _sources(samples: Samples) -> list[tuple[list[Sample], set[Action]]]:
    """Each operation's recorded reads of a person, with the writes that take several of that person's fields."""
    sources = []
    for reads in samples.reads.values():
        people = [each for each in reads if is_record(each.view.root) and each.view.root.head in PEOPLE]
        names = {last_name(path) for each in people[:1] for path in each.view.root.fields}
        writes = {
            action
            for action, recorded in samples.writes.items()
            for sample in recorded[:10]
            for group in _groups(path for path, _ in leaves(sample.arguments) if sample.origins[path] is None)
            if all(last_name(path) in names for path in group)
        }
        sources += [(people, writes)] * bool(writes)
    return sources


def _groups(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """The arguments that stand side by side, without the ids among them."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        if not names_an_id(path):
            groups[path[:-1]].append(path)
    return (group for group in groups.values() if len(group) >= _GROUP)
