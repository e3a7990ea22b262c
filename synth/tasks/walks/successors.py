"""Where a walk can go from a record: the recorded calls that concerned a record of the same kind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.values import Path, folded, is_prose, leaves
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.samples import Sample, Samples
from toolfarm.synth.tasks.walks.walk import Ref, Walk
from toolfarm.synth.tasks.words import PEOPLE

Kind: TypeAlias = tuple[str, str]
"""A service and a noun."""

_MANY = 10
"""A kind of record with fewer members than this is a place, such as a channel, rather than a subject."""


@dataclass(frozen=True, slots=True)
class Successor:
    """A recorded call, and the item of an earlier result that a record of the walk can play in it."""

    sample: Sample
    source: Sample
    item: Item

    def suits(self, *, new: bool) -> bool:
        """Only a new record is announced as one. A new one is worked on, but is not news from outside."""
        if new:
            by_id = any(link.item is self.item and link.field == self.item.id_field for link in self.sample.links())
            return self.source.write or (by_id and self.sample.action.service == self.source.action.service)
        is_quoted = any(link.item is self.item for link in self.sample.quotations())
        return not (is_quoted and folded(self.item.identity) in self.source.fresh)


class Successors:
    def __init__(self, samples: Samples) -> None:
        self._writes: dict[tuple[Kind, bool], dict[Action, list[Successor]]] = defaultdict(dict)
        self._reads: dict[Kind, dict[Action, list[Successor]]] = defaultdict(dict)
        self.notes: dict[Action, list[Sample]] = defaultdict(list)
        """Writes with a free text, in which any record can be cited."""
        members: dict[Kind, set[str]] = defaultdict(set)
        for action, writes in samples.writes.items():
            for sample in writes:
                for kind, successor in _successors(sample):
                    for new in (False, True):
                        if successor.suits(new=new):
                            self._writes[kind, new].setdefault(action, []).append(successor)
                    if not successor.source.write:
                        members[kind].add(folded(successor.item.identity))
                if note_path(sample) is not None and all(link.field == link.item.id_field for link in sample.links()):
                    self.notes[action].append(sample)
        for action, reads in samples.reads.items():
            for kind, successor in (each for sample in reads for each in _successors(sample)):
                self._reads[kind].setdefault(action, []).append(successor)
        self._populous = {kind for kind, ids in members.items() if len(ids) >= _MANY}

    def writes(self, walk: Walk, ref: Ref) -> Iterator[tuple[Action, list[Successor]]]:
        return (each for kind in _kinds(walk, ref) for each in self._writes.get((kind, ref.new), {}).items())

    def reads(self, walk: Walk, ref: Ref) -> Iterator[tuple[Action, list[Successor]]]:
        return (each for kind in _kinds(walk, ref) for each in self._reads.get(kind, {}).items())

    def is_a_party(self, ref: Ref) -> bool:
        """Whether it is one that work is done for, rather than one that is looked up on the way, as a product is."""
        is_looked_up = ref.item.head not in PEOPLE and (ref.scope or (ref.anchors and not ref.item.is_listed))
        return not is_looked_up and (ref.move.action.service, ref.item.head) in self._populous


def is_record(item: Item) -> bool:
    top = item.parent is None or item.parent.envelope
    return top and item.id_field is not None and not (item.is_scalar and item.is_listed)


def note_path(sample: Sample) -> Path | None:
    """The argument that holds a free text of the requester's own."""
    texts = {path: value for path, value in leaves(sample.arguments) if is_prose(value) and len(path) == 1}
    path = max(texts, key=lambda path: len(texts[path]), default=None)
    return path if path is not None and sample.origins[path] is None and texts[path][-1] in ".!?" else None


def _successors(sample: Sample) -> Iterator[tuple[Kind, Successor]]:
    """The nearest record of each kind that the call's arguments depend on."""
    lineage = [Successor(sample, source, item) for source, item in sample.lineage() if is_record(item)]
    yield from {(each.source.action.service, each.item.head): each for each in reversed(lineage)}.items()


def _kinds(walk: Walk, ref: Ref) -> list[Kind]:
    return list(dict.fromkeys((each.move.action.service, each.item.head) for each in walk.sightings(ref)))
