"""A walk: calls that were really made in an episode, each argument with its origin."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.model.model import Answer
from toolfarm.synth.tasks.catalog import Action, Table
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import Path, folded, last_name, leaves, pack, replaced, text_of
from toolfarm.synth.tasks.walks.items import Item, View
from toolfarm.synth.tasks.walks.samples import Sample

Place: TypeAlias = tuple[str, str]
"""A table and a key."""


@dataclass(frozen=True, slots=True)
class Fact:
    """Something true of an item, or of one of its children, that a request may say."""

    field: Path
    value: Json
    relation: Literal["is", "mentions"] = "is"
    child: Item | None = None


@dataclass(eq=False)
class Ref:
    """An item that the walk picked, and how a person would point to it without knowing its id."""

    move: Move
    item: Item
    same: Ref | None = None
    """An earlier sighting of the same record, which is the one to describe."""
    new: bool = False
    named: bool = False
    """The request gives its id."""
    owner: Ref | None = None
    anchors: list[tuple[Path, Found]] = field(default_factory=list)
    """Its fields, or the search's arguments, that hold something found earlier."""
    facts: list[Fact] = field(default_factory=list)
    scope: list[Fact] = field(default_factory=list)
    """Arguments of the search that the item itself does not show."""
    searched_by: list[Fact] = field(default_factory=list)
    rivals: list[Item] = field(default_factory=list)
    lookups: list[Move] = field(default_factory=list)
    """Where an owner lists only ids, the call that opens each of them."""
    unlisted: set[str] = field(default_factory=set)
    """Keys of other rows that fit the search, though its result left them out."""
    row: tuple[Table, str] | None = None

    @property
    def first(self) -> Ref:
        return self.same.first if self.same else self

    @property
    def place(self) -> Place | None:
        """The row that holds it."""
        first = self.first
        row = self.row or first.row
        if first.new:
            return next((at for at in sorted(first.move.places) if folded(at[1]) == folded(first.item.identity)), None)
        return (row[0].name, row[1]) if row else first.owner.place if first.owner else None

    def lineage(self) -> Iterator[Ref]:
        """Itself, and all that it was found through."""
        yield self
        for earlier in (self.same, self.owner, *(found.ref for _, found in self.anchors)):
            if earlier is not None:
                yield from earlier.lineage()

    def needs(self) -> list[Move]:
        if self.named:
            return [self.move]
        earlier = [ref for ref in (self.same, self.owner) if ref is not None and not ref.named]
        opened = self.lookups
        if opened:
            opened = opened[: opened.index(self.move)]  # A search stops at what it is looking for.
        listing = [self.owner.move] if self.owner else []
        return [*(move for ref in earlier for move in ref.needs()), *listing, *opened, self.move]


@dataclass(frozen=True, slots=True)
class Stated:
    value: Json
    founds = ()


@dataclass(frozen=True, slots=True)
class Found:
    ref: Ref
    field: Path
    value: Json
    stated: bool = False
    """The request says it anyway, so finding it takes no call."""

    @property
    def founds(self) -> tuple[Found, ...]:
        return (self,)

    @property
    def is_id(self) -> bool:
        return self.field == self.ref.item.id_field


@dataclass(frozen=True, slots=True)
class Text:
    parts: tuple[str | Found, ...]

    @property
    def value(self) -> str:
        return "".join(part if isinstance(part, str) else text_of(part.value) for part in self.parts)

    @property
    def founds(self) -> tuple[Found, ...]:
        return tuple(part for part in self.parts if isinstance(part, Found))


Value: TypeAlias = Stated | Found | Text


@dataclass(frozen=True, slots=True)
class Question:
    found: Found
    total_of: tuple[Item, ...] = ()
    """The children whose field is to be added up, if the answer is a sum."""


@dataclass(eq=False)
class Move:
    sample: Sample
    values: dict[Path, Value]
    answer: Answer
    view: View
    fresh: set[str]
    setups: list[Move] = field(default_factory=list)

    @property
    def action(self) -> Action:
        return self.sample.action

    @property
    def is_goal(self) -> bool:
        """Whether the request asks for it, rather than leaving it to the agent."""
        return self.sample.write

    @property
    def arguments(self) -> JsonObject:
        return arguments_of(self.sample, ((path, value.value) for path, value in self.values.items()))

    @property
    def places(self) -> set[Place]:
        return {(change.table, change.key) for change in self.answer.changes}

    @cached_property
    def altered(self) -> set[tuple[str, str, str, str]]:
        """Table, key, field name and value, for each value that it took from an existing record or gave to it."""
        changes = [change for change in self.answer.changes if change.before is not None]
        return {(c.table, c.key, *fact) for c in changes for fact in {*row_facts(c.before)} ^ {*row_facts(c.after)}}

    def founds(self) -> list[Found]:
        return [found for value in self.values.values() for found in value.founds]

    def lineage(self) -> list[Ref]:
        return list(dict.fromkeys(ref for found in self.founds() for ref in found.ref.lineage()))

    def needs(self) -> list[Move]:
        reads = [move for found in self.founds() if not found.stated for move in found.ref.needs()]
        writes = [found.ref.move for found in self.founds() if found.ref.move.is_goal]
        return [*reads, *writes, *self.setups]


def arguments_of(sample: Sample, values: Iterable[tuple[Path, Json]]) -> JsonObject:
    """The sample's arguments with other values, as the operation takes them."""
    arguments = sample.arguments
    for path, value in values:
        arguments = replaced(arguments, path, value)
    packed: JsonObject = pack(arguments, sample.packed)
    return packed


def closure(goals: Iterable[Move]) -> list[Move]:
    """These moves and all that they need, each after its needs. A read that feeds nothing is not among them."""
    done: dict[Move, None] = {}
    entered: set[Move] = set()

    def visit(move: Move) -> None:
        if move not in entered:
            entered.add(move)
            for need in move.needs():
                visit(need)
            done[move] = None

    for goal in goals:
        visit(goal)
    return list(done)


class Walk:
    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.moves: dict[tuple[Action, str], Move] = {}
        """Every call so far, by operation and arguments."""
        self.refs: dict[tuple[Move, Item], Ref] = {}
        self.questions: list[Question] = []
        self.fresh: set[str] = set()
        self.altered: set[tuple[str, str, str]] = set()
        """Table, key and value, for each value that a write took from a record or gave to it."""
        self.altered_names: set[str] = set()
        self.patterns: set[str] = set()

    def fork(self) -> Walk:
        """A walk to try something in. To roll back is to drop it."""
        twin = Walk(self.episode.fork())
        twin.__dict__ |= {name: copy.copy(value) for name, value in vars(self).items() if name != "episode"}
        return twin

    @property
    def goals(self) -> list[Move]:
        return [move for move in self.moves.values() if move.is_goal]

    def asked(self) -> list[Move]:
        return [move for question in self.questions for move in question.found.ref.needs()]

    def needed(self) -> list[Move]:
        return closure([*self.goals, *self.asked()])

    def sightings(self, ref: Ref) -> list[Ref]:
        return [other for other in self.refs.values() if other.first is ref.first]

    def require_steady_values(self) -> None:
        """A value that one part of the request reads and another changes could be taken before or after."""
        goals = self.goals
        readers: list[tuple[Move | None, Found]] = [(goal, found) for goal in goals for found in goal.founds()]
        for reader, found in [*readers, *((None, question.found) for question in self.questions)]:
            ref = found.ref
            if found.is_id or found.stated:
                continue
            place, tables = ref.place, ref.move.action.operation.reads
            for goal in (each for each in goals if each is not reader and each is not ref.move):
                if place is not None:
                    changed = (*place, last_name(found.field), folded(found.value)) in goal.altered
                else:
                    changed = not ref.move.is_goal and any(table in tables for table, _ in goal.places)
                if changed:
                    raise Stuck("a value is read by one step and changed by another")

    def note_changes(self, move: Move) -> None:
        self.fresh |= move.fresh
        for change in move.answer.changes:
            before, after = (set(row_facts(row)) for row in (change.before, change.after))
            if change.before is not None:
                self.altered |= {(change.table, change.key, value) for _, value in before ^ after}
                self.altered_names |= {name for name, _ in before - after} if change.after is not None else set()

    def found(self, ref: Ref, place: Path) -> Found:
        """A field of an item, credited to the first sighting that shows it."""
        value = ref.item.fields[place]
        is_id = place == ref.item.id_field
        for earlier in self.sightings(ref):
            own = earlier.item.id_field if is_id else place
            if own is not None and own in earlier.item.fields and earlier.item.fields[own] == value:
                ref, place = earlier, own
                break
        first, text = ref.first, folded(value)
        given = [each.value for each in ref.move.values.values() if isinstance(each, Stated) and ref.move.is_goal]
        facts = [fact.value for fact in first.facts if fact.relation == "is"]
        if first.named if is_id else value in given or value in facts:
            return Found(ref, place, value, stated=True)
        if ref.item.envelope or (first.named and ref.item.is_listed and len(ref.item.siblings) > 1):
            raise Stuck("a value cannot be described")
        if not is_id and ref.place is not None and (*ref.place, text) in self.altered:
            raise Stuck("a value is quoted after it was changed")
        return Found(ref, place, value)


def row_facts(row: JsonObject | None) -> Iterator[tuple[str, str]]:
    """The name and value of each scalar in a record."""
    for path, value in leaves(row or {}):
        yield last_name(path), folded(value)
