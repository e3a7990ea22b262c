"""Transfer: whether a suite's references behave on the real servers as they do on the farm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolfarm.environments.episode.episode import FAULT
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Answer
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.audit.behaviour import Mismatch, mismatches
from toolfarm.evaluation.audit.schemas import Member
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.compare import Compared
from toolfarm.synth.learn.judge.values import tokens_in


@dataclass(frozen=True, slots=True)
class Rehearsal:
    """A task's reference as the farm answered it, without the calls that met an injected fault."""

    task: Task
    trace: Trace
    answers: list[Answer]
    passed: bool

    @property
    def minted(self) -> set[str]:
        return {str(value) for answer in self.answers for value in answer.minted}

    def shown(self, values: set[str]) -> set[str]:
        """Those of the values that a replayed answer holds."""
        return values & set[str]().union(*(tokens_in(it.result) for it in self.answers if it.source == "replay"))

    def obstacle(self, served: Mapping[Member, Member]) -> str | None:
        """Why it cannot be tried on servers that have these tools."""
        if self.task.records:
            return "has records of its own, which the real server lacks"
        if any((call.service, call.tool) not in served for call in self.trace.calls):
            return "uses a tool that no reference server offers"
        return None


@dataclass(frozen=True, slots=True)
class Transfer:
    tasks: int
    tried: int
    transferred: int
    share: float | None
    """Of those tried."""
    skipped: dict[str, list[str]]
    """Tasks' ids by the reason."""
    differences: list[Mismatch]
    """The first of each task that did not transfer. What the farm said is `expected`."""


def rehearse(farm: Farm, task: Task) -> Rehearsal:
    attempt, calls, answers = Attempt.start(farm, task), [], []
    for step in task.reference:
        while attempt.turn < step.turn:
            attempt.end_turn()
        answer = attempt.episode.call(step.tool, step.arguments)
        if not answer.result["_meta"].get(FAULT):
            route = attempt.episode.routes[step.tool]
            calls.append(Call(route.tool, step.arguments, answer.result, route.service))
            answers.append(answer)
    return Rehearsal(task, Trace(task.id, calls), answers, attempt.grade(task.answer)["passed"])


def tally(tried: Mapping[str, Sequence[Compared]], obstacles: Mapping[str, str]) -> Transfer:
    differences = [first for task, episode in tried.items() if (first := next(mismatches(task, episode), None))]
    skipped: dict[str, list[str]] = {}
    for task, reason in obstacles.items():
        skipped.setdefault(reason, []).append(task)
    same = len(tried) - len(differences)
    return Transfer(
        len(tried) + len(obstacles), len(tried), same, same / len(tried) if tried else None, skipped, differences
    )
