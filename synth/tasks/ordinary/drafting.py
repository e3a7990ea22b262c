"""From a walk to a task: its request, its context, its reference and its assertions."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.grading import edits_between
from toolfarm.environments.tasks.spelling import mentions
from toolfarm.environments.tasks.task import AnswerAssertion, RecordAssertion, Task
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.ordinary.request import Writer
from toolfarm.synth.tasks.profile.customs import require_customary
from toolfarm.synth.tasks.profile.records import stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, is_prose, leaves, text_of, tokens
from toolfarm.synth.tasks.verify.assertions import Patterns, for_another_route
from toolfarm.synth.tasks.verify.gate import play
from toolfarm.synth.tasks.walks.execute import Execution, prerequisites, replaced_states, schedule
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import Found, Move, Walk
from toolfarm.synth.tasks.words import MOST_WORDS, PEOPLE, label

_TIMES = re.compile(r"\d{4}-\d\d-\d\d|\b\d\d:\d\d\b")


class Drafter:
    def __init__(self, world: World, samples: Samples) -> None:
        self.world = world
        self._writer = Writer(samples)

    def draft(self, walk: Walk, draw: random.Random, faults: Json = None) -> Task:
        """A task that has yet to pass the gate, and to be given its id."""
        self._require_fitting_texts(walk)
        request = self._writer.write(walk, draw)
        if leaked := [each for each in walk.questions if mentions(request, each.found.value)]:
            walk = walk.fork()
            walk.questions = [each for each in walk.questions if each not in leaked]
            if not walk.questions and not walk.goals:
                raise Stuck("the request gives the answer away")
            return self.draft(walk, draw, faults)
        if len(request.split()) > MOST_WORDS:
            raise Stuck("the request is too long")
        calls, seed = schedule(walk), walk.episode.seed
        environments = list(dict.fromkeys(move.action.environment for move in calls))
        done = Execution(self.world.farm.episode(environments, seed=seed, faults=faults)).run(calls)
        require_customary(self.world.records, self.world.profile, done.answers.values())
        context = self.world.context(environments)
        _require_origins(done, f"{request} {context}")
        for question in walk.questions:
            _require_lasting(done, question.found, is_total=bool(question.total_of))
            if not question.total_of:
                done.require_shown(question.found)
        answers = [
            AnswerAssertion(kind="answer", contains=each.found.value, about=_about(each.found.field, each.total_of))
            for each in walk.questions
        ]
        made = [(move.action, done.arguments[move], answer) for move, answer in done.answers.items()]
        patterns = Patterns(self.world.records.specs, made)
        changes = [*map(patterns.assertion, edits_between([], done.episode.diff())), *_passed_through(done, patterns)]
        if not changes and not answers:
            raise Stuck("two writes cancel out")
        task = Task(
            id="draft",
            instruction=request,
            environments=environments,
            seed=seed,
            context=context or None,
            assertions=[*map(RecordAssertion.model_validate, changes), *answers],
            answer="; ".join(f"{each.about}: {text_of(each.contains)}" for each in answers) or None,
            reference=done.steps,
            faults=faults,
            patterns=sorted({*walk.patterns, *["faults"] * bool(faults), *["question"] * bool(answers)}),
        )
        return self._for_any_route(task, calls, patterns.given) if walk.goals else task

    def _for_any_route(self, task: Task, calls: list[Move], given: set[str]) -> Task:
        """Make the writes in the most different order, with other new ids, and stop grading what that changes."""
        farm, other = self.world.farm, task.model_copy(update={"seed": task.seed + 1, "faults": None})
        for rearrange in (_backwards, _forwards):
            try:
                steps = Execution(farm.episode(task.environments, seed=other.seed)).run(rearrange(calls)).steps
            except Stuck:
                continue  # An order that the service refuses is no valid route.
            return for_another_route(task, play(Attempt.start(farm, other), steps), given)
        raise Stuck("the farm is unsure of an answer")

    def _require_fitting_texts(self, walk: Walk) -> None:
        """A recorded message may name only the people, days and times that the rest of the task has too."""
        values = [value for goal in walk.goals for value in goal.values.values()]
        ours = [text_of(value.value) for value in values if not is_prose(value.value)]
        ours += [text_of(v) for goal in walk.goals for ref in goal.lineage() for v in ref.item.fields.values()]
        known = " ".join(ours).casefold()
        for value in (value for value in values if is_prose(value.value) and not isinstance(value, Found)):
            named = [word for word in re.findall(r"\b[A-Z][a-z]+\b", value.value) if word in self._first_names]
            if any(word.casefold() not in known for word in [*named, *_TIMES.findall(value.value)]):
                raise Stuck("a message names someone or a time that the task does not")

    @cached_property
    def _first_names(self) -> set[str]:
        records, tables = self.world.records, self.world.profile.tables
        people = [kind for kind, table in tables.items() if table.noun in PEOPLE and table.title]
        rows = ((kind, row) for kind in people for row in records.of_type(kind).values())
        return {text_of(records.follow(stored(kind), row, tables[kind].title[0])).split(" ")[0] for kind, row in rows}


def _passed_through(done: Execution, patterns: Patterns) -> Iterator[JsonObject]:
    """The states, such as a status, that one write has to set although a later one replaces them."""
    for earlier, later in combinations([move for move in done.answers if move.is_goal], 2):
        for table, key, fields in replaced_states(earlier, later):
            is_old = any((change.table, change.key) == (table, key) for change in done.answers[earlier].changes)
            known = {"key": key} if is_old and folded(key) not in patterns.names else {}
            yield {"kind": "reached", "table": table, "fields": fields, **known}


def _require_lasting(done: Execution, found: Found, *, is_total: bool) -> None:
    """An answer that the task's own writes outdate would fail an agent that looks it up after them."""
    move, path = found.ref.move, (*found.ref.item.path, *(() if is_total else found.field))
    if move in done.answers and not move.is_goal and done.episode.diff():
        again = move.action.call(done.episode.fork(), done.arguments[move])
        then, now = (
            {at: value for at, value in leaves(each.value) if at[: len(path)] == path}
            for each in (done.answers[move], again)
        )
        if then != now:
            raise Stuck("a write changes the answer")


def _about(field: tuple[str | int, ...], total_of: Sequence[object]) -> str:
    return "total " * bool(total_of) + label(field or ("id",))


def _forwards(moves: list[Move]) -> list[Move]:
    return [move for move in moves if move.action.operation.writes]


def _backwards(moves: list[Move]) -> list[Move]:
    order = [move for move in moves if move.sample.is_setup]
    waiting = prerequisites([move for move in moves if move.is_goal])
    while waiting:
        order.append(next(goal for goal in reversed(waiting) if not any(each in waiting for each in waiting[goal])))
        del waiting[order[-1]]
    return order


def _require_origins(done: Execution, told: str) -> None:
    """Every word of every argument is in what the agent was told, in the tool's definition or in an earlier result."""
    known = told.casefold()
    for move, answer in done.answers.items():
        made_up = any(each.ref.move.is_goal for each in move.founds())
        for value in move.values.values():
            if value.value is None or isinstance(value.value, bool):
                continue
            if not (made_up and value.founds) and any(
                word not in known and word not in move.action.vocabulary for word in tokens(value.value)
            ):
                raise Stuck("an argument has no origin")
        known += " " + (result_text(answer.result) or json.dumps(answer.value, default=str)).casefold()
