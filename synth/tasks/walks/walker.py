"""ToolSpace's state-aware random walk: draw a successor by the graph, execute it, and roll back if it fails."""

from __future__ import annotations

import contextlib
import copy
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import Path, folded
from toolfarm.synth.tasks.walks.growth import Editor, Growth
from toolfarm.synth.tasks.walks.plausibility import FINAL, require_plausible
from toolfarm.synth.tasks.walks.questions import ask_about
from toolfarm.synth.tasks.walks.samples import Sample, Samples
from toolfarm.synth.tasks.walks.successors import Successor, Successors, is_record, note_path
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Stated, Text, Value, Walk

_PATIENCE = 14
_LAST_TRIES = 6
"""The patience that is left once every way to go on has been tried."""
_REPEATS = 2
"""How often one operation may be asked for."""
_TRIES = 2
"""How often to try one operation on one record before taking it that nothing is left to do."""
_NOTE = 0.12
"""The weight of citing a record in a note, against a way of carrying it that the recordings show."""
_BYSTANDER = 0.2
"""The weight of going on from a record that the first write does not concern."""


@dataclass(frozen=True, slots=True)
class Shape:
    """What one walk aims for."""

    steps: int
    most_steps: int
    environments: int
    cross: float
    writes: int | None = None
    """After this many, the walk ends, however short it is."""

    def admit(self, walk: Walk) -> Walk:
        needed = walk.needed()
        if len(needed) > self.most_steps or len(_environments(needed)) > self.environments:
            raise Stuck("the walk outgrew its limits")
        walk.require_steady_values()
        return walk


class Walker:
    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.draw = random.Random(0)
        self.uses = Counter[Action]()
        """How often the suite has each operation so far. Much use damps its weight."""
        self.successors = Successors(samples)
        self._tries = Counter[tuple[Action, Ref]]()
        """How often this walk has tried each operation on each record. Trying again seldom helps."""
        self._is_spent = False

    def afresh(self, draw: random.Random) -> Walker:
        """A walker with no past. It shares this one's indexes, which are slow to make."""
        twin = copy.copy(self)
        twin.draw, twin.uses = draw, Counter()
        return twin

    def start(self, seed: int) -> Walk:
        return Walk(self.samples.catalog.farm.episode(seed=seed))

    def walk(self, seed: int, shape: Shape) -> Walk:
        """A connected set of writes with the reads that they need. It may fall short of the length aimed for."""
        self._tries = Counter()
        walk, failures, reason = self.start(seed), 0, "the farm has no write that it is sure of"
        steps, self._is_spent = 0, False
        while self.samples.writes and steps < shape.steps:
            if failures >= (_LAST_TRIES if self._is_spent else _PATIENCE):
                break
            try:
                longer = shape.admit(self._extend(walk, shape))
            except Stuck as stuck:
                failures, reason = failures + 1, str(stuck)
            else:
                walk, failures, steps = longer, 0, len(longer.needed())
                self._is_spent = False
                steps = shape.steps if shape.writes and len(walk.goals) >= shape.writes else steps
        if not walk.goals:
            raise Stuck(reason)
        return walk

    def question(self, seed: int, shape: Shape) -> Walk:
        """A walk that only reads."""
        if not self.samples.reads:
            raise Stuck("the farm has no read that it is sure of")
        actions = list(self.samples.reads)
        action = self.draw.choices(actions, [1 / (1 + self.uses[each]) for each in actions])[0]
        sample = max(self.draw.choices(self.samples.reads[action], k=4), key=lambda each: len(list(each.lineage())))
        growth = Growth(self.samples, self.start(seed), self.draw, faithful=self.draw.random() < 0.3)
        ask_about(growth.walk, self._item_of(growth, growth.make(sample)), self.draw)
        if growth.walk.goals:
            raise Stuck("a result has nothing to ask about")
        return shape.admit(growth.walk)

    def _look(self, walk: Walk) -> tuple[Walk, Ref]:
        """A fork of the walk that has read something more about one of its subjects, and the thing that it found."""
        made = Counter(move.action for move in walk.needed())
        near = _near_the_start(walk)
        subjects = [ref for ref in self.subjects(walk) if not ref.new and near(ref)]
        options = [(ref, *each) for ref in subjects for each in self.successors.reads(walk, ref)]
        if not options:
            raise Stuck("nothing more can be read about these records")
        chances = [self._weight([], action) / (1 + made[action]) ** 2 for _, action, _ in options]
        ref, _, successors = self.draw.choices(options, chances)[0]
        successor, growth = self.draw.choice(successors), Growth(self.samples, walk.fork(), self.draw)
        growth.join(successor.source, successor.item, ref)
        found = self._item_of(growth, growth.make(successor.sample))
        if len(growth.walk.goals) > len(walk.goals) or ref not in (each.first for each in found.lineage()):
            raise Stuck("a step has nothing to do with the others")
        return growth.walk, found

    def ask(self, walk: Walk, shape: Shape) -> Walk:
        """A fork of the walk that also wants to know something about one of its subjects."""
        walk, ref = self._look(walk)
        ask_about(walk, ref, self.draw)
        return shape.admit(walk)

    def _extend(self, walk: Walk, shape: Shape) -> Walk:
        """A fork of the walk with one more write, about something that the walk is already concerned with."""
        sample, successor, prepare, quote = self._successor(walk, shape)
        growth = Growth(self.samples, walk.fork(), self.draw, faithful=successor is None and self.draw.random() < 0.4)
        prepare(growth)
        move = growth.make(sample, quote)
        about = {ref.first for found in _ties(move) for ref in found.ref.lineage()}
        if successor is not None and successor.first not in about:
            raise Stuck("a step has nothing to do with the others")
        goals = growth.walk.goals
        for position in range(len(walk.goals), len(goals)):
            require_plausible(goals[position], goals[:position])
            is_used = any(ref.new and ref.move is goals[position] for ref in move.lineage())
            if successor and not is_used and successor.first not in (ref.first for ref in goals[position].lineage()):
                raise Stuck("a step has nothing to do with the others")
        for goal in growth.walk.goals[len(walk.goals) :]:
            for item in goal.view.items:
                if is_record(item) and (folded(item.identity) in goal.fresh or item.parent is None):
                    with contextlib.suppress(Stuck):
                        growth.ref(goal, item)
        return growth.walk

    def subjects(self, walk: Walk) -> list[Ref]:
        """The records that the request is about, and so the ones that may lead to more work."""
        changed = {place for goal in walk.goals for place in goal.places}
        quoted = {found.ref.first for goal in walk.goals for found in goal.founds() if not found.is_id}
        used = [ref for goal in walk.goals for ref in goal.lineage()]
        firsts = dict.fromkeys(each.first for each in (*used, *(ref for ref in walk.refs.values() if ref.new)))
        records = [ref for ref in firsts if is_record(ref.item)]
        gone = {(c.table, c.key) for goal in walk.goals for c in goal.answer.changes if c.after is None}
        return [
            ref
            for ref in records
            if ref.place not in gone
            and (ref.new or ref in quoted or ref.place in changed or self.successors.is_a_party(ref))
        ]

    def _item_of(self, growth: Growth, move: Move) -> Ref:
        items = [item for item in move.view.items if item.fields and not item.envelope and not item.is_listed]
        items += [item for item in move.view.items if item.is_listed and not item.is_scalar]
        if not items:
            raise Stuck("a result has nothing to ask about")
        return growth.ref(move, self.draw.choice([item for item in items if is_record(item)] * 3 + items))

    def _successor(
        self, walk: Walk, shape: Shape
    ) -> tuple[Sample, Ref | None, Callable[[Growth], None], Editor | None]:
        if not walk.goals:
            actions = list(self.samples.writes)
            action = self.draw.choices(actions, [self._weight([], each) for each in actions])[0]
            return self.draw.choice(self.samples.writes[action]), None, lambda _: None, None
        needed, asked = walk.needed(), Counter(goal.action for goal in walk.goals)
        visited, crossing = _environments(needed), self.draw.random() < shape.cross
        options: list[tuple[Ref, Action, list[Successor]]] = []
        for ref in self.subjects(walk):
            own = [(ref, action, successors) for action, successors in self.successors.writes(walk, ref)]
            home = ref.move.action.environment
            is_carried = ref.named or ref.new or any(action.environment != home for _, action, _ in own)
            if not is_carried and ref.item.label_field is not None:
                own += [(ref, action, []) for action in self.successors.notes if action.environment != home]
            options += own
        is_early = shape.steps - len(needed) > 6
        allowed = {
            action: self._weight(needed, action) / 4 ** (asked[action] + (is_early and action.words[0] in FINAL))
            for action in dict.fromkeys(action for _, action, _ in options)
            if asked[action] < _REPEATS and len({*visited, action.environment}) <= shape.environments
        }
        options = [each for each in options if each[1] in allowed]
        self._is_spent |= all(self._tries[action, ref] >= _TRIES for ref, action, _ in options)
        fitting = [each for each in options if (each[0].move.action.environment != each[1].environment) == crossing]
        if not (options := fitting if fitting and self.draw.random() < 0.8 else options):
            raise Stuck("nothing more can be done for these records")
        near = _near_the_start(walk)
        chances = [
            allowed[action]
            * (1 if successors else _NOTE)
            * (1 if near(ref) else _BYSTANDER)
            / (1 + self._tries[action, ref]) ** 2
            for ref, action, successors in options
        ]
        ref, action, successors = self.draw.choices(options, chances)[0]
        self._tries[action, ref] += 1
        if not successors:
            return self.draw.choice(self.successors.notes[action]), ref, lambda _: None, _quoting(ref)
        made = {goal.sample for goal in walk.goals}
        successor = self.draw.choice(
            [each for each in successors if made.intersection(each.sample.causes)] or successors
        )
        return successor.sample, ref, lambda growth: growth.join(successor.source, successor.item, ref), None

    def _weight(self, earlier: list[Move], action: Action) -> float:
        followed = max((self.samples.catalog.weight(move.action, action) for move in earlier), default=0.0)
        usual = self.uses.total() / max(1, len(self.uses))
        return (1 + followed) / (1 + self.uses[action] / (1 + usual))


def _near_the_start(walk: Walk) -> Callable[[Ref], bool]:
    """Tells the records that the first write concerns, and those found or made from them, from mere bystanders."""
    founds = [found for found in walk.goals[0].founds() if found.is_id] or walk.goals[0].founds()
    core = {ref.first for found in founds for ref in found.ref.lineage()}
    return cache(lambda ref: ref.new or any(each.first in core or each.first.new for each in ref.lineage()))


def _ties(move: Move) -> list[Found]:
    """What joins a write to other records. Reusing a stated value within one environment joins nothing."""
    return [
        found
        for value in move.values.values()
        for found in value.founds
        if found.is_id or not found.stated or found is not value or found.ref.move.action.service != move.action.service
    ]


def _environments(moves: list[Move]) -> set[str]:
    return {move.action.environment for move in moves}


def _quoting(ref: Ref) -> Editor:
    """Carry a record into another service the way that people do: by citing its id in a note."""

    def edit(walk: Walk, sample: Sample, values: dict[Path, Value]) -> None:
        path = note_path(sample)
        assert path is not None and ref.item.id_field is not None
        if isinstance(note := values[path], Stated):
            values[path] = Text((f"Re {ref.item.noun} ", walk.found(ref, ref.item.id_field), f": {note.value}"))

    return edit
