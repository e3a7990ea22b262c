"""Extend a walk with one recorded call and the reads that it depends on, made anew for other records."""

from __future__ import annotations

import itertools
import random
import re
from collections.abc import Callable
from typing import TypeAlias

from toolfarm.common.values import Json
from toolfarm.environments.model.model import Answer
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.recorded import fresh_values
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import Path, at, folded, is_code, leaves, names_an_id, text_of, unpack
from toolfarm.synth.tasks.walks.fitting import fit
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.referring import point_to
from toolfarm.synth.tasks.walks.samples import Link, Origin, Sample, Samples
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Stated, Text, Value, Walk, arguments_of, row_facts

Editor: TypeAlias = Callable[[Walk, Sample, dict[Path, Value]], None]
"""Changes a write's arguments just before it is made."""

_DEEPEST = 12
"""Calls that wait on one another, or that were given up, in one attempt."""
_MADE_UP = re.compile(r"[\w-]*(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{12,}[\w-]*")


class Growth:
    """One attempt. It works on a walk that the caller has forked, and raises Stuck to have it dropped."""

    def __init__(self, samples: Samples, walk: Walk, draw: random.Random, *, faithful: bool = False) -> None:
        self.samples, self.walk, self.draw = samples, walk, draw
        self.faithful = faithful
        """Pick the very records that the recording picked."""
        self.bound: dict[str, Ref] = {}
        """What stands in for each of the recording's entities."""
        self.picks: dict[tuple[Sample, Item], Ref] = {}
        self._moves: dict[Sample, Move] = {}
        self._begun: set[Sample] = set()
        self._swaps: dict[str, Found] = {}

    def join(self, sample: Sample, item: Item, ref: Ref) -> None:
        """Let a record of the walk play an item of the recording, and its owners the item's owners."""
        ours = {each.item.head: each for each in reversed(list(ref.lineage())) if each.item.id_field is not None}
        theirs = [(item, ref), *((each, ours.get(each.head)) for _, each in sample.lineage() if each.head != item.head)]
        for recorded, stand_in in theirs:
            if stand_in is not None and recorded.entity is not None and recorded.entity not in self.bound:
                self._bind(recorded, stand_in)

    def make(self, sample: Sample, edit: Editor | None = None) -> Move:
        if sample not in self._moves:
            if sample in self._begun or len(self._begun) - len(self._moves) > _DEEPEST:
                raise Stuck("the walk outgrew its limits")
            self._begun.add(sample)
            origins = sorted(sample.origins.items(), key=lambda pair: not isinstance(pair[1], Link))
            made = {path: self._value(origin, at(sample.arguments, path)) for path, origin in origins}
            values = _without_coincidences({path: made[path] for path in sample.origins}, sample)
            if sample.write:
                fit(sample, values, self._stand_in)
                self._require_known_ids(values)
            for cause in sample.causes:
                if not any(_tells_of(goal, cause, sample, values) for goal in self.walk.goals):
                    self.make(cause)
            if edit is not None:
                edit(self.walk, sample, values)
            self._moves[sample] = self.call(sample, values)
        return self._moves[sample]

    def ref(self, move: Move, item: Item) -> Ref:
        if (ref := self.walk.refs.get((move, item))) is None:
            parent = item.parent if item.parent is not None and not item.parent.envelope else None
            ref = Ref(move, item, owner=self.ref(move, parent) if parent else None)
            if ref.owner is not None and ref.owner.item is not parent:
                raise Stuck("no facts pick out the record")
            point_to(ref, self.walk, self.samples.catalog, self._reopen)
            self.walk.refs[move, item] = ref
        return ref

    def _stand_in(self, recorded: Item) -> dict[Path, Json]:
        picked = (ref for (_, item), ref in self.picks.items() if item is recorded)
        ref = next(picked, None) or self.bound.get(recorded.entity or "")
        if ref is None:
            return {}
        row = ref.first.row
        fields = dict(leaves(row[0].rows[row[1]])) if row else {}
        for each in (*self.walk.sightings(ref), ref):
            fields |= each.item.fields
        return fields

    def _require_known_ids(self, values: dict[Path, Value]) -> None:
        """A text must not cite an id that was made up in a recording, which means nothing here."""
        for value in values.values():
            parts = value.parts if isinstance(value, Text) else [value.value] if isinstance(value, Stated) else []
            for code in (code for part in parts if isinstance(part, str) for code in _MADE_UP.findall(part)):
                if not self.samples.catalog.knows(code):
                    raise Stuck("a step's values do not fit its records")

    def _bind(self, recorded: Item, ref: Ref) -> None:
        if recorded.entity is not None and ref.item.id_field is not None:
            self.bound[recorded.entity] = ref
            self._swaps[folded(recorded.identity)] = self.walk.found(ref, ref.item.id_field)

    def _value(self, origin: Origin, recorded: Json) -> Value:
        if origin is None:
            swap = self._swaps.get(folded(recorded)) if len(text_of(recorded)) >= 3 else None
            return _as_type(swap, recorded) if swap else Stated(recorded)
        if isinstance(origin, list):
            return Text(tuple(part if isinstance(part, str) else self._follow(part) for part in origin))
        try:
            return _as_type(self._follow(origin), recorded)
        except Stuck:
            if (origin.pinned or self.faithful) and folded(recorded) not in origin.sample.fresh:
                return Stated(recorded)
            raise

    def _follow(self, link: Link) -> Found:
        is_id = link.field == link.item.id_field
        ref = self._sighting(link.item, lambda item: item.id_field is not None if is_id else link.field in item.fields)
        ref = ref or self._pick(link.sample, link.item, link.pinned)
        place = ref.item.id_field if is_id else link.field
        if place is None or ref.item.fields.get(place) in (None, ""):
            raise Stuck("a result lacks a needed value")
        found = self._swaps[folded(link.item.fields[link.field])] = self.walk.found(ref, place)
        return found

    def _sighting(self, recorded: Item, shows: Callable[[Item], bool]) -> Ref | None:
        bound = self.bound.get(recorded.entity or "")
        sightings = self.walk.sightings(bound) if bound and not recorded.is_scalar else [bound] if bound else []
        return next((ref for ref in sightings if shows(ref.item)), None)

    def _pick(self, sample: Sample, recorded: Item, pinned: bool) -> Ref:
        if (sample, recorded) in self.picks:
            return self.picks[sample, recorded]
        if recorded.parent is None:
            move = self.make(sample)
            options = [move.view.root]
        else:
            parent = self._sighting(recorded.parent, lambda item: any(c.slot == recorded.slot for c in item.children))
            parent = parent or self._pick(sample, recorded.parent, pinned)
            move, options = parent.move, [child for child in parent.item.children if child.slot == recorded.slot]
        ref = self.ref(move, self._choose(sample, recorded, move, options, pinned))
        self.picks[sample, recorded] = ref
        if not (ref.item.is_scalar and ref.item.is_listed):
            self._bind(recorded, ref)
        return ref

    def _choose(self, sample: Sample, recorded: Item, move: Move, options: list[Item], pinned: bool) -> Item:
        bound = self.bound.get(recorded.entity or "")
        if bound is not None and recorded.is_listed:
            options = [item for item in options if folded(item.identity) == folded(bound.item.identity)]
        elif recorded.is_listed:
            taken = [ref.item for ref in self.picks.values()]
            barred = {*self.walk.fresh - move.fresh, *(item.entity for item in taken)} - {None}
            options = [item for item in options if item.entity not in barred and item not in taken]
            recorded_too = [item for item in options if (item.entity, item.entity or item.fields) == _mark(recorded)]
            options = recorded_too if pinned or (self.faithful and recorded_too) else options
        if not options:
            raise Stuck("a result lacks a needed value")
        return self.draw.choice(options)

    def _reopen(self, move: Move, path: Path, member: Item) -> Move:
        listed = move.values[path]
        assert isinstance(listed, Found)
        value = self.walk.found(self.ref(listed.ref.move, member), ())
        try:
            return self.call(move.sample, move.values | {path: value})
        except Stuck:
            raise Stuck("a candidate record was never recorded") from None

    def call(self, sample: Sample, values: dict[Path, Value]) -> Move:
        """Make a recorded call with these values. A read that the walk has made already is not made again."""
        walk, action = self.walk, sample.action
        key = action, repr(sorted((str(path), value.value) for path, value in values.items()))
        if key in walk.moves:
            if sample.write:
                raise Stuck("a write is repeated")
            return walk.moves[key]
        answer = self._answer(sample, values)
        if not trusted(answer):
            raise Stuck("the farm is unsure of an answer")
        if answer.refused or bool(answer.changes) != sample.write:
            raise Stuck("the service refused a step" if answer.refused else "a step had no effect, or an odd one")
        inner = unpack(arguments_of(sample, ((path, value.value) for path, value in values.items())))[0]
        move = Move(sample, values, answer, self.samples.view(action, inner, answer), fresh_values(answer, inner))
        move.setups = [each for each in walk.moves.values() if self._prepares(each.sample, sample)]
        if answer.changes:
            _require_earlier_writes_to_last(walk, move)
            walk.note_changes(move)
        walk.moves[key] = move
        return move

    def _answer(self, sample: Sample, values: dict[Path, Value]) -> Answer:
        """Try the call; if it fails, try again after a login or the like, or with the sum that the refusal asks for."""
        selected = list(sample.action.operation.selector.values())
        for setup in sample.setups:
            # A task's context says to unlock each operation, so its reference does, even where the farm is lax.
            if any(value in selected for value in setup.arguments.values()):
                self.make(setup)
        answer = self._try(sample, values)
        for setup in sample.setups:
            done = any(move.action is setup.action and self._prepares(move.sample, sample) for move in self._made())
            if (answer.refused or not trusted(answer)) and not done and self._prepares(setup, sample):
                trial = self.walk.episode.fork()
                setup.action.call(trial, arguments_of(setup, ()))
                arguments = arguments_of(sample, ((path, value.value) for path, value in values.items()))
                if sample.action.call(trial, arguments).result != answer.result:
                    self.make(setup)
                    answer = self._try(sample, values)
        if answer.refused and sample.write:
            amounts = [path for path, value in values.items() if isinstance(value, Stated) and len(path) > 2]
            amounts = [path for path in amounts if type(values[path].value) in (int, float)][-1:]
            numbers = [int(number) for number in re.findall(r"\b\d{1,9}\b", result_text(answer.result))][:2]
            for path, (due, given) in itertools.product(amounts, itertools.permutations(numbers, 2)):
                amount: Json = values[path].value
                mended = {path: Stated(amount + due - given)}
                if mended[path].value > 0 and not (retry := self._try(sample, values | mended)).refused:
                    values |= mended
                    return retry
        return answer

    def _try(self, sample: Sample, values: dict[Path, Value]) -> Answer:
        arguments = arguments_of(sample, ((path, value.value) for path, value in values.items()))
        episode = self.walk.episode.fork() if sample.action.operation.writes else self.walk.episode
        answer = sample.action.call(episode, arguments)
        if trusted(answer) and not answer.refused:
            self.walk.episode = episode
        return answer

    def _made(self) -> list[Move]:
        return list(self.walk.moves.values())

    def _prepares(self, setup: Sample, sample: Sample) -> bool:
        if not setup.is_setup or sample.is_setup or not setup.action.operation.writes & sample.action.operation.reads:
            return False
        unlocked = {folded(value) for _, value in leaves(setup.arguments)} & self.samples.catalog.selectors
        return not unlocked or any(folded(value) in unlocked for value in sample.action.operation.selector.values())


def _without_coincidences(values: dict[Path, Value], sample: Sample) -> dict[Path, Value]:
    """State a plain value that merely happens to stand in some record. Nobody asks for "the same country as"."""

    def is_meant(path: Path, found: Found) -> bool:
        is_a_name = found.is_id and found.stated and not names_an_id(found.field)
        if (is_a_name and found.ref.move.action.service != sample.action.service) or path[-1] == "status":
            return False
        if not found.field and not found.is_id and found.ref.item.is_listed:
            return sample.action.words[0] in ("delete", "remove")
        group = [value for other, value in values.items() if other[:-1] == path[:-1]]
        copies = sum(isinstance(each, Found) and each.ref.first is found.ref.first for each in group)
        if found.is_id or folded(found.value) in found.ref.move.fresh or copies == len(group) or names_an_id(path):
            return True
        if any(isinstance(key, int) for key in path[:-1]):
            return False
        is_telling = is_code(found.value) or "@" in str(found.value) or found.field == found.ref.item.label_field
        return is_telling or (
            2 * copies > len(group) + sample.write and not (found.ref.owner and found.ref.item.is_listed)
        )

    return {
        path: Stated(value.value) if isinstance(value, Found) and not is_meant(path, value) else value
        for path, value in values.items()
    }


def _tells_of(goal: Move, cause: Sample, report: Sample, values: dict[Path, Value]) -> bool:
    """Whether a text that reported one write is as true of a write that the walk has made."""
    records = {found.ref.first for value in values.values() for found in value.founds}
    if goal.action is not cause.action or not any(found.ref.first in records for found in goal.founds()):
        return False
    texts = [part for origin in report.origins.values() if isinstance(origin, list) for part in origin]
    told = " ".join(part for part in texts if isinstance(part, str))
    ours = [value.value for value in goal.values.values()]
    return not any(text_of(v)[:10] in told for _, v in leaves(cause.arguments) if v not in ours and len(text_of(v)) > 3)


def _mark(item: Item) -> tuple[str | None, Json]:
    return item.entity, item.entity or item.fields


def _as_type(found: Found, recorded: Json) -> Found:
    """The same value, as text or as a number, whichever the parameter was given."""
    value = found.value
    if isinstance(recorded, str):
        value = text_of(value)
    elif isinstance(value, str) and value.isdigit():
        value = int(value)
    return Found(found.ref, found.field, value, found.stated)


def _require_earlier_writes_to_last(walk: Walk, move: Move) -> None:
    """A write that undoes another, or replaces what another was told to set, would leave that one unneeded."""
    for earlier in walk.goals:
        asked = {folded(value.value) for value in earlier.values.values()}
        for old, new in itertools.product(earlier.answer.changes, move.answer.changes):
            if (old.table, old.key) == (new.table, new.key):
                gave = set(row_facts(old.after)) - set(row_facts(old.before))
                lost = gave - set(row_facts(new.after))
                lasting = {value for _, value in gave - lost} - earlier.fresh
                if new.after == old.before or (lost and not lasting) or any(value in asked for _, value in lost):
                    raise Stuck("two writes cancel out")
