"""From a walk to a task: its request, its context, its reference and its assertions."""

from __future__ import annotations

import json
import random
from collections.abc import Sequence
from functools import cache

from toolfarm.common.values import Json
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.patterns import mentions
from toolfarm.environments.tasks.task import AnswerAssertion, Assertion, RecordAssertion, Task
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.ordinary.assertions import loosened, record_assertions
from toolfarm.synth.tasks.ordinary.request import Writer
from toolfarm.synth.tasks.values import folded, leaves, text_of, tokens
from toolfarm.synth.tasks.verify.gate import play
from toolfarm.synth.tasks.walks.execute import Chooser, Execution, Turns, asked_order, prerequisites, schedule
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import Computed, Move, Stuck, Walk
from toolfarm.synth.tasks.wording.words import label

MOST_WORDS = 250
"""In one turn's instruction."""
_MOST_LOOSENED = 24


class TooLong(Stuck):
    """The request needs more turns."""


class Drafter:
    def __init__(self, samples: Samples) -> None:
        self.samples, self.catalog = samples, samples.catalog
        self._writer = Writer(samples)
        self._context = cache(self._make_context)

    def draft(
        self,
        walk: Walk,
        draw: random.Random,
        *,
        turns: Turns | None = None,
        choose: Chooser | None = None,
        distractors: Sequence[str] = (),
        faults: Json = None,
    ) -> Task:
        """A task that has yet to pass the gate, and to be given its id."""
        turns = turns or [asked_order(walk)]
        texts = self._writer.write(walk, turns, draw)
        request = " ".join(texts)
        if leaked := [each for each in walk.questions if mentions(request, each.found.value)]:
            walk = walk.fork()
            walk.questions = [each for each in walk.questions if each not in leaked]
            if not walk.questions and not walk.goals:
                raise Stuck("the request gives the answer away")
            return self.draft(walk, draw, turns=turns, choose=choose, distractors=distractors, faults=faults)
        if any(len(text.split()) > MOST_WORDS for text in texts):
            raise TooLong("the request is too long")
        calls = schedule(walk, turns, choose)
        environments = list(dict.fromkeys(move.action.environment for moves in calls for move in moves))
        served, seed = [*environments, *distractors], walk.episode.seed
        done = Execution(self.catalog.farm.episode(served, seed=seed, records=walk.records, faults=faults)).run(calls)
        if choose is not None:  # The reference has an order of its own, but agents follow the request's.
            fresh = self.catalog.farm.episode(served, seed=seed, records=walk.records)
            Execution(fresh).run([_forwards(moves) for moves in schedule(walk, turns)])
        context = self._context(tuple(served))
        _require_origins(done, " ".join([*texts, context]))
        for question in walk.questions:
            if not question.total_of:
                done.require_shown(question.found)
        answers = [
            AnswerAssertion(kind="answer", contains=each.found.value, about=_about(each.found.field, each.total_of))
            for each in walk.questions
        ]
        assertions: list[Assertion] = [*record_assertions(self.catalog, done, calls), *answers]
        if all(each.kind == "kept" for each in assertions):
            raise Stuck("two writes cancel out")
        marks = {"turns": len(turns) > 1, "faults": faults, "distractors": distractors, "question": answers}
        task = Task(
            id="draft",
            instruction=texts[0],
            turns=texts[1:],
            environments=environments,
            seed=seed,
            context=context or None,
            assertions=assertions,
            answer="; ".join(f"{each.about}: {text_of(each.contains)}" for each in answers) or None,
            reference=done.steps,
            records=walk.records,
            faults=faults,
            distractors=list(distractors),
            patterns=sorted({*walk.patterns, *(name for name, present in marks.items() if present)}),
        )
        return self._for_any_route(task, calls, done.given) if walk.goals else task

    def _for_any_route(self, task: Task, calls: Turns, given: set[str]) -> Task:
        """Make the writes in the most different order, with other new ids, and stop grading what that changes."""
        farm, other = self.catalog.farm, task.model_copy(update={"seed": task.seed + 1, "faults": None})
        for rearrange in (_backwards, _forwards):
            episode = farm.episode(task.served_environments, seed=other.seed, records=task.records)
            try:
                steps = Execution(episode).run([rearrange(moves) for moves in calls]).steps
                break
            except Stuck:
                continue  # An order that the service refuses is no valid route.
        else:
            raise Stuck("the farm is unsure of an answer")
        attempt = play(Attempt.start(farm, other), steps)
        for _ in range(_MOST_LOOSENED):
            failed = [check for check in attempt.grade(task.answer)["checks"] if not check["passed"]]
            if not failed:
                return task
            assertions = list(task.assertions)
            for check in failed:
                assertion = assertions[check["assertion"]] if "assertion" in check and "field" in check else None
                if not isinstance(assertion, RecordAssertion):
                    raise Stuck("the outcome depends on the order of the steps")
                assertions[check["assertion"]] = loosened(assertion, check["field"], given)
            task = attempt.task = task.model_copy(update={"assertions": assertions})
        raise Stuck("the outcome depends on the order of the steps")

    def _make_context(self, environments: tuple[str, ...]) -> str:
        """The recorded policy, and the operations behind each dispatcher, which no tool list shows."""
        episode = self.catalog.farm.episode(environments)
        hidden: dict[str, list[str]] = {}
        unlockers: dict[str, None] = {}
        for action, samples in (*self.samples.reads.items(), *self.samples.writes.items()):
            if action.environment in environments and action.operation.selector:
                names = dict.fromkeys(name for sample in samples for name in sample.arguments)
                line = f"- {action.own_name}({', '.join(names)})"
                hidden.setdefault(action.served_name(episode), []).append(line)
                for setup in samples[0].setups:
                    if any(folded(value) in self.catalog.selectors for _, value in leaves(setup.arguments)):
                        unlockers[setup.action.served_name(episode)] = None
        parts = [f"Operations behind {tool}:\n" + "\n".join(sorted(set(lines))) for tool, lines in hidden.items()]
        parts += [f"An operation has to be unlocked with {tool} before its first use." for tool in unlockers]
        return "\n\n".join(filter(None, [episode.instructions, *parts]))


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
            if value.value is None or isinstance(value.value, bool) or isinstance(value, Computed):
                continue
            if not (made_up and value.founds) and any(
                word not in known and word not in move.action.vocabulary for word in tokens(value.value)
            ):
                raise Stuck("an argument has no origin")
        known += " " + (result_text(answer.result) or json.dumps(answer.value, default=str)).casefold()
