"""Put a walk's calls in order and make them afresh, in the episode that the task will have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import FAULT, Episode
from toolfarm.environments.model.model import Answer
from toolfarm.environments.tasks.grading import Diff
from toolfarm.environments.tasks.task import Step
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.values import at, folded, leaves, text_of, unpack
from toolfarm.synth.tasks.walks.samples import fresh_values
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Stuck, Text, Value, Walk, arguments_of, closure, row_facts

Turns: TypeAlias = list[list[Move]]
Chooser: TypeAlias = Callable[[Sequence[Move], Sequence[Move]], Move]
"""Given the calls so far and those that could come next, picks one."""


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
    """The writes as the request names them: those about one record together, as are those of one "for each"."""
    waiting = prerequisites([goal for goal in walk.goals if goal.repeats is None])
    for earlier, later in combinations(waiting, 2):
        waiting[later] += [earlier] * bool(earlier.places & later.places)
    goals: list[Move] = []
    while waiting:
        ready = [goal for goal, earlier in waiting.items() if not any(each in waiting for each in earlier)]
        latest = _about(walk, goals[-1]) if goals else set()
        goals.append(max(ready, key=lambda goal: len(latest & _about(walk, goal)) / len(_about(walk, goal) | {None})))
        del waiting[goals[-1]]
    for body in walk.loops.values():
        end = goals.index(body[-1])
        goals = [goal for goal in goals[:end] if goal not in body] + body + goals[end + 1 :]
    return goals


def _about(walk: Walk, goal: Move) -> set[Ref]:
    """The records that a write makes, or else those that it names."""
    made = {ref for ref in walk.refs.values() if ref.new and ref.move is goal}
    return made or {found.ref.first for found in goal.founds()}


def schedule(walk: Walk, turns: Turns, choose: Chooser | None = None) -> Turns:
    """Each turn's writes with the calls that they need. A read comes just before its use, unless `choose` decides."""
    done: list[Move] = []
    scheduled = []
    for number, asked in enumerate(turns, 1):
        goals = []
        for goal in asked:
            ending = next((body for body in walk.loops.values() if body[-1] is goal), [])
            goals += [goal, *(each for each in walk.goals if each.repeats in ending)]
        needed = closure([*goals, *(walk.asked() if number == len(turns) else ())])
        moves = [each for move in needed if move not in done for each in (walk.decoy_reads.get(move), move) if each]
        moves = _interleave(done, moves, choose) if choose else moves
        scheduled.append(moves)
        done += moves
    return scheduled


def _interleave(done: list[Move], moves: list[Move], choose: Chooser) -> list[Move]:
    after: dict[Move, list[Move]] = {}
    for position, move in enumerate(moves):
        sources = [*move.needs(), *(found.ref.move for found in move.founds())]
        tables = move.action.operation.reads
        records = {found.ref.place for found in move.founds()} | move.places
        after[move] = [
            each
            for each in moves[:position]
            if each in sources
            or (each.sample.is_setup and move.sample.is_setup and each.action.operation.writes & tables)
            or (move.is_goal and (each.places & records or _shows(each, move)))
        ]
    order: list[Move] = []
    while after:
        ready = [move for move, earlier in after.items() if not any(each in after for each in earlier)]
        order.append(choose([*done, *order], ready))
        del after[order[-1]]
    return order


def _shows(read: Move, write: Move) -> bool:
    """Whether a read shows a value that a write goes on to replace."""
    lost = {value for c in write.answer.changes for _, value in {*row_facts(c.before)} - {*row_facts(c.after)}}
    keys = {folded(change.key) for change in write.answer.changes}
    return not read.is_goal and bool(lost & read.view.index.keys()) and bool(keys & read.view.index.keys())


@dataclass
class Execution:
    """What came of making the calls."""

    episode: Episode
    steps: list[Step] = field(default_factory=list)
    answers: dict[Move, Answer] = field(default_factory=dict)
    diffs: list[Diff] = field(default_factory=list)
    """At the end of each turn."""
    fresh: dict[str, None] = field(default_factory=dict)
    """The ids and times that were made up."""
    given: set[str] = field(default_factory=set)
    """The other values that the writes were given."""

    def run(self, turns: Turns) -> Execution:
        for turn, moves in enumerate(turns):
            for move in moves:
                self._make(move, turn)
            self.diffs.append(self.episode.diff())
        return self

    def require_shown(self, found: Found) -> None:
        answer = self.answers.get(found.ref.move)
        if answer is None or found.stated or answer.value == found.ref.move.answer.value:
            return
        if not any(folded(value) == folded(found.value) for _, value in leaves(answer.value)):
            raise Stuck("a result lacks a needed value")

    def _make(self, move: Move, turn: int) -> None:
        own = arguments_of(move.sample, [(path, self._value(value)) for path, value in move.values.items()])
        tool, arguments = move.action.served_name(self.episode), move.action.operation.wrap(own)
        answer = self.episode.call(tool, arguments)
        if answer.result["_meta"].get(FAULT):
            self.steps.append(Step(tool=tool, arguments=arguments, turn=turn, expect="refusal"))
            answer = self.episode.call(tool, arguments)
        if not trusted(answer):
            raise Stuck("the farm is unsure of an answer")
        if (answer.refused, bool(answer.changes)) != (move.answer.refused, bool(move.answer.changes)):
            raise Stuck("a step depends on one that was pruned or moved")
        self.answers[move] = answer
        expected = {"expect": "refusal"} if answer.refused else {}
        step = {"tool": tool, "arguments": arguments, "write": bool(answer.changes), "turn": turn}
        self.steps.append(Step.model_validate(step | expected))
        if move.action.operation.writes:
            inner = unpack(own)[0]
            self.given |= {folded(value) for _, value in leaves(inner)} - self.fresh.keys()
            self.fresh |= dict.fromkeys(sorted(fresh_values(answer, inner)))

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
