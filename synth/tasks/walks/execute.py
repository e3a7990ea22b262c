"""Put a walk's calls in order and make them afresh, in the episode that the task will have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import FAULT, Episode
from toolfarm.environments.model.model import Answer
from toolfarm.environments.tasks.task import Step
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import at, folded, leaves, text_of
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Text, Value, Walk, arguments_of, closure


def replaced_states(earlier: Move, later: Move) -> list[tuple[str, str, JsonObject]]:
    """Table, key and fields, for each state such as a status that one write sets and the other replaces."""
    states = []
    for old in earlier.answer.changes:
        for new in later.answer.changes:
            if (old.table, old.key) == (new.table, new.key) and old.after and new.after:
                fields = {
                    name: value
                    for name, value in old.after.items()
                    if isinstance(value, str) and not any(map(str.isdigit, value)) and value != new.after.get(name)
                    if old.before is not None and value != old.before.get(name)
                }
                states += [(old.table, old.key, fields)] * bool(fields)
    return states


def prerequisites(goals: Sequence[Move]) -> dict[Move, list[Move]]:
    """For each write, the earlier ones that the request puts before it."""
    before: dict[Move, list[Move]] = {}
    for position, goal in enumerate(goals):
        needs = closure([goal])
        before[goal] = [each for each in goals[:position] if each in needs or replaced_states(each, goal)]
    return before


def asked_order(walk: Walk) -> list[Move]:
    """The writes as the request names them: those about one record together."""
    waiting = prerequisites(walk.goals)
    for earlier, later in combinations(waiting, 2):
        waiting[later] += [earlier] * bool(earlier.places & later.places)
    goals: list[Move] = []
    while waiting:
        ready = [goal for goal, earlier in waiting.items() if not any(each in waiting for each in earlier)]
        latest = _about(walk, goals[-1]) if goals else set()
        goals.append(max(ready, key=lambda goal: len(latest & _about(walk, goal)) / len(_about(walk, goal) | {None})))
        del waiting[goals[-1]]
    return goals


def _about(walk: Walk, goal: Move) -> set[Ref]:
    """The records that a write makes, or else those that it names."""
    made = {ref for ref in walk.refs.values() if ref.new and ref.move is goal}
    return made or {found.ref.first for found in goal.founds()}


def schedule(walk: Walk) -> list[Move]:
    """The writes and the questions with the calls that they need. A read comes just before its use."""
    return closure([*asked_order(walk), *walk.asked()])


@dataclass
class Execution:
    """What came of making the calls."""

    episode: Episode
    steps: list[Step] = field(default_factory=list)
    answers: dict[Move, Answer] = field(default_factory=dict)
    arguments: dict[Move, JsonObject] = field(default_factory=dict)

    def run(self, moves: list[Move]) -> Execution:
        for move in moves:
            self._make(move)
        return self

    def require_shown(self, found: Found) -> None:
        answer = self.answers.get(found.ref.move)
        if answer is None or found.stated or answer.value == found.ref.move.answer.value:
            return
        if not any(folded(value) == folded(found.value) for _, value in leaves(answer.value)):
            raise Stuck("a result lacks a needed value")

    def _make(self, move: Move) -> None:
        own = arguments_of(move.sample, [(path, self._value(value)) for path, value in move.values.items()])
        tool, arguments = move.action.served_name(self.episode), move.action.operation.wrap(own)
        answer = self.episode.call(tool, arguments)
        if answer.result["_meta"].get(FAULT):
            self.steps.append(Step(tool=tool, arguments=arguments, expect="refusal"))
            answer = self.episode.call(tool, arguments)
        if not trusted(answer):
            raise Stuck("the farm is unsure of an answer")
        if answer.refused or bool(answer.changes) != bool(move.answer.changes):
            raise Stuck("a step depends on one that was pruned or moved")
        self.answers[move], self.arguments[move] = answer, own
        self.steps.append(Step(tool=tool, arguments=arguments, write=bool(answer.changes)))

    def _value(self, value: Value) -> Json:
        if isinstance(value, Text):
            parts = [p if isinstance(p, str) else replace(p, value=self._value(p)) for p in value.parts]
            return Text(tuple(parts)).value
        if isinstance(value, Found) and value.ref.move.is_goal and value.ref.move in self.answers:
            try:
                now = at(self.answers[value.ref.move].value, (*value.ref.item.path, *value.field))
            except (LookupError, TypeError):
                return value.value
            return text_of(now) if isinstance(value.value, str) else int(now) if str(now).isdigit() else now
        for found in value.founds:
            self.require_shown(found)
        return value.value
