"""Turn the work for one record into work "for each record that...", and do it for the others."""

from __future__ import annotations

import contextlib
import random
from dataclasses import replace

from toolfarm.synth.tasks.values import last_name, text_of
from toolfarm.synth.tasks.walks.fitting import echoes
from toolfarm.synth.tasks.walks.growth import Growth
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.plausibility import require_plausible
from toolfarm.synth.tasks.walks.referring import holds, sayable_facts, unlisted_rivals
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import (
    Chosen,
    Computed,
    Fact,
    Found,
    Move,
    Ref,
    Stated,
    Stuck,
    Text,
    Value,
    Walk,
    closure,
)

_MOST_MEMBERS = 5
_MOST_WRITES = 5


def reach(walk: Walk) -> int:
    """The most writes that a "for each" could add to the walk."""
    most = 0
    for ref, _, members in _options(walk):
        with contextlib.suppress(Stuck):
            most = max(most, len(members) * len(_body(walk, ref)))
    return most


def for_each(samples: Samples, walk: Walk, draw: random.Random) -> Walk:
    """A fork of the walk in which one of its records stands for all that share a fact with it."""
    if not (options := _options(walk)):
        raise Stuck("no records have a fact in common")
    ref, facts, members = draw.choices(options, [len(members) ** 2 for _, _, members in options])[0]
    body = _body(walk, ref)
    growth = Growth(samples, walk.fork(), draw)
    for item in members:
        copier = _Copier(growth, ref, item)
        for goal in body:
            copy = copier.move(goal)
            require_plausible(copy, [each for each in walk.goals if each not in body])
            copy.repeats = goal
    walk = growth.walk
    walk.facts[ref], walk.loops[ref] = facts, body
    walk.spent |= {item.entity for item in (ref.item, *members) if item.entity}
    walk.spent |= {each.item.entity for each in walk.refs.values() if each.item.entity and _is_made_by(each, body)}
    walk.patterns.add("for each")
    return walk


def _options(walk: Walk) -> list[tuple[Ref, list[Fact], list[Item]]]:
    taken = {ref.first for body in walk.loops.values() for goal in body for ref in goal.lineage()}
    used = [ref.first for goal in walk.goals if goal.repeats is None for ref in goal.lineage()]
    asked = [ref.first for question in walk.questions for ref in question.found.ref.lineage()]
    return [
        (ref, facts, members)
        for ref in dict.fromkeys(used)
        if ref.rivals and ref.item.id_field and not (ref.named or ref.new or ref in taken or ref in asked)
        if ref.item.head != "method" and not ref.scope  # A way to pay, or an offer, is no work of its own.
        for facts, members in _groups(ref, walk)
    ]


def _is_made_by(ref: Ref, body: list[Move]) -> bool:
    return ref.new and (ref.move in body or ref.move.repeats in body)


def _groups(ref: Ref, walk: Walk) -> list[tuple[list[Fact], list[Item]]]:
    """Each way to describe a few records that this one is among, with the others."""
    mentioned = {each.item.entity for goal in walk.goals for each in goal.lineage()}
    required = [fact for fact in ref.searched_by if fact.field != ref.item.label_field or fact.relation != "is"]
    if len(required) < len(ref.searched_by) or (walk.records and ref.place):
        return []
    plain = [fact for fact in sayable_facts(ref.item, walk) if fact.field != ref.item.label_field][:8]
    groups: list[tuple[list[Fact], list[Item]]] = []
    for extra in [[], *([fact] for fact in plain if fact not in required)]:
        facts = [*required, *extra]
        members = [rival for rival in ref.rivals if all(holds(fact, rival) for fact in facts)]
        is_new = all(members != others for _, others in groups) and not mentioned & {each.entity for each in members}
        is_described = bool(facts or ref.owner or ref.anchors) and not unlisted_rivals(ref, facts)
        if 0 < len(members) < _MOST_MEMBERS and is_new and is_described:
            groups.append((facts, members))
    return groups


def _body(walk: Walk, ref: Ref) -> list[Move]:
    body: list[Move] = []
    for goal in walk.goals:
        if any(each.first is ref for each in goal.lineage()) or any(move in body for move in closure([goal])):
            body.append(goal)
    looped = [goal for other in walk.loops.values() for goal in other]
    # Words that were written for one record, such as its new title, do not suit the others.
    if any(_is_personal(goal, ref) for goal in body):
        raise Stuck("the work for one record cannot be repeated")
    if len(body) > _MOST_WRITES or any(goal.answer.refused or goal.repeats or goal in looped for goal in body):
        raise Stuck("the work for one record cannot be repeated")
    return body


def _is_personal(goal: Move, ref: Ref) -> bool:
    label = last_name(ref.item.label_field or ())
    is_renamed = any(last_name(path) == label and isinstance(value, Stated) for path, value in goal.values.items())
    return (is_renamed and ref.place in goal.places) or any(echo.word for echo in echoes(goal.sample))


class _Copier:
    """Makes calls again with another record in one's place, and all that follows from that."""

    def __init__(self, growth: Growth, original: Ref, item: Item) -> None:
        self.growth = growth
        source = next((move for move in original.lookups if item in move.view.items), original.move)
        row = growth.samples.catalog.locate(item.identity, item.fields.values()) if original.row else None
        self.refs = {original: replace(original, move=source, item=item, each=True, row=row, facts=[])}
        self.moves: dict[Move, Move] = {}

    def move(self, move: Move) -> Move:
        if move not in self.moves:
            values = {path: self._value(value) for path, value in move.values.items()}
            is_same = all(values[path].value == value.value for path, value in move.values.items())
            self.moves[move] = move if is_same else self.growth.call(move.sample, values)
        if self.moves[move] is move and move.is_goal and not self._is_outside(move):
            raise Stuck("a write is repeated")
        return self.moves[move]

    def _is_outside(self, move: Move) -> bool:
        first = next(iter(self.refs))
        return not any(ref.first is first for each in closure([move]) for ref in each.lineage())

    def _value(self, value: Value) -> Value:
        if isinstance(value, Found):
            return self._found(value)
        if isinstance(value, Text):
            return Text(tuple(part if isinstance(part, str) else self._found(part) for part in value.parts))
        if isinstance(value, Computed):
            return replace(value, base=self._found(value.base))
        if isinstance(value, Chosen):
            against = self._found(value.against) if isinstance(value.against, Found) else value.against
            return replace(value, tested=self._found(value.tested), against=against)
        return value

    def _found(self, found: Found) -> Found:
        ref = self._ref(found.ref)
        if ref is found.ref:
            return found
        value, was = ref.item.fields.get(found.field), found.ref.item.fields.get(found.field)
        if value in (None, "") or isinstance(value, str) != isinstance(was, str):
            raise Stuck("a result lacks a needed value")
        if type(found.value) is not type(was):
            value = text_of(value) if isinstance(found.value, str) else int(value) if value.isdigit() else value
        return Found(ref, found.field, value)

    def _ref(self, ref: Ref) -> Ref:
        if ref not in self.refs:
            owner = ref.owner and self._ref(ref.owner)
            move = owner.move if owner and ref.owner and ref.owner.move is ref.move else self.move(ref.move)
            is_same = move is ref.move and owner is ref.owner
            self.refs[ref] = ref if is_same else self._counterpart(ref, move, owner)
        return self.refs[ref]

    def _counterpart(self, ref: Ref, move: Move, owner: Ref | None) -> Ref:
        """The one item of another result that the same words point to."""
        if ref.named or ref.lookups:
            raise Stuck("the work for one record cannot be repeated")
        items = owner.item.children if owner else move.view.items
        items = [item for item in items if (item.slot, len(item.path)) == (ref.item.slot, len(ref.item.path))]
        same = ref.same and self._ref(ref.same)
        if same is not None:
            items = [item for item in items if item.entity == same.item.entity]
        items = [item for item in items if all(holds(fact, item) for fact in ref.facts)]
        if len(items) != 1:
            raise Stuck("the work for one record cannot be repeated")
        anchors = [(path, self._found(found)) for path, found in ref.anchors]
        [item] = items
        row = self.growth.samples.catalog.locate(item.identity, item.fields.values()) if ref.row else None
        return replace(ref, move=move, item=item, owner=owner, same=same, anchors=anchors, row=row)
