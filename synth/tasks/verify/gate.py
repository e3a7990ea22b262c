"""The gate: a task is kept only if its reference passes, and every way of falling short of it fails."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolfarm.common.values import Json
from toolfarm.environments.episode.episode import FAULT
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.grading import same_outcome
from toolfarm.environments.tasks.patterns import show
from toolfarm.environments.tasks.spelling import mentions
from toolfarm.environments.tasks.task import AnswerAssertion, Step, Task
from toolfarm.errors import ToolfarmError
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.values import leaves, pack, replaced, unpack
from toolfarm.synth.tasks.verify.orders import other_orders, send

_STRAYS = 3
"""How many stray writes that take effect each task has to notice."""
_STRAYS_TRIED = 12


@dataclass(frozen=True, slots=True)
class Flaw:
    """Why a task was turned away."""

    reason: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


class Register:
    """The tasks of a suite so far, and those that it must not share."""

    def __init__(self, exclude: Iterable[Task] = ()) -> None:
        self._seen: dict[str, Flaw] = {}
        for task in exclude:
            self._seen |= dict.fromkeys(_marks(task), Flaw("it is in the excluded suite", task.id))

    def enter(self, task: Task) -> Flaw | None:
        """Add a task, unless it is there already."""
        marks = _marks(task)
        flaw = next((self._seen[mark] for mark in marks if mark in self._seen), None)
        if flaw is None:
            self._seen |= dict.fromkeys(marks, Flaw("it duplicates another task", task.id))
        return flaw


class Gate:
    """Checks tasks against one farm. Stray writes are drawn from `traces`, by default the farm's own."""

    def __init__(self, farm: Farm, traces: Sequence[Trace] | None = None) -> None:
        self.farm = farm
        self._traces = traces

    def flaw(self, task: Task) -> Flaw | None:
        """The first thing that is wrong with a task."""
        try:
            return next(self._flaws(task), None)
        except ToolfarmError as error:
            return Flaw("it does not fit the farm", error.cause)

    def _flaws(self, task: Task) -> Iterator[Flaw]:
        if not task.reference:
            yield Flaw("it has no reference", "add the calls of one solution")
        attempt = Attempt.start(self.farm, task)
        request = " ".join(task.instructions).casefold()
        for name in attempt.episode.routes:
            if "_" in name and name.casefold() in request:
                yield Flaw("the request names a tool", name)
        effective: list[Step] = []
        yield from _reference_flaws(attempt, effective)
        if all(check["passed"] for check in Attempt.start(self.farm, task).grade()["checks"]):
            yield Flaw("an idle agent passes")
        if any(isinstance(each, AnswerAssertion) for each in task.assertions) and attempt.grade(request)["passed"]:
            yield Flaw("the request gives the answer away")
        for trap in task.traps:
            if play(Attempt.start(self.farm, task), trap.steps).grade(trap.answer)["passed"]:
                yield Flaw("one of its traps passes", trap.name)
        for other in other_orders(self.farm, task, effective):
            for check in (check for check in other.grade(task.answer)["checks"] if not check["passed"]):
                yield Flaw("it fails with its writes in another order", check["message"])
        yield from self._leniencies(task, effective)

    def _leniencies(self, task: Task, steps: list[Step]) -> Iterator[Flaw]:
        """Vary the steps that changed something. Reads are left out, since no verdict depends on them."""
        attempt, before = Attempt.start(self.farm, task, faults=False), []
        for step in steps:
            before.append(attempt.fork())
            play(attempt, [step])
        solved = attempt.episode.diff()

        def passes(start: Attempt, variant: Sequence[Step], *, even_if_alike: bool = False) -> bool:
            trial = play(start.fork(), variant)
            differs = even_if_alike or not same_outcome(trial.episode.diff(), solved)
            return differs and bool(trial.grade(task.answer)["passed"])

        for index, step in enumerate(steps):
            if step.write:
                if passes(before[index], steps[index + 1 :], even_if_alike=True):
                    yield Flaw("it passes without one of its writes", step.tool)
                for name, wrong in _with_a_wrong_value(step, task):
                    # A call that changes nothing is the same as leaving the write out, which has been tried.
                    trial = before[index].fork()
                    if send(trial, wrong).changes and passes(trial, steps[index + 1 :]):
                        yield Flaw("it passes with a wrong value", f"`{name}` of {step.tool}")
        for record in task.records:
            if "mimics" in record:
                misled = [_swapped(step, str(record["mimics"]), record["key"]) for step in steps]
                if not steps or passes(before[0], misled, even_if_alike=True):
                    yield Flaw("it passes with a decoy in place of the record", record["key"])
        noticed = 0
        for stray in self._strays(attempt, steps):
            trial = play(attempt.fork(), [stray.model_copy(update={"turn": len(task.turns)})])
            if not same_outcome(trial.episode.diff(), solved):
                if trial.grade(task.answer)["passed"]:
                    yield Flaw("it passes with a stray write", stray.tool)
                if (noticed := noticed + 1) == _STRAYS:
                    break

    def _strays(self, attempt: Attempt, steps: list[Step]) -> Iterator[Step]:
        """The reference's last write over again, and then recorded calls of each tool that can write."""
        yield from [step for step in steps if step.write][-1:]
        routes = attempt.episode.routes.items()
        pools = [(name, calls) for name, route in routes if (calls := self._recorded.get((route.service, route.tool)))]
        for number in range(attempt.task.seed, attempt.task.seed + _STRAYS_TRIED) if pools else ():
            name, calls = pools[number % len(pools)]
            yield Step(tool=name, arguments=calls[number % len(calls)].arguments)

    @cached_property
    def _recorded(self) -> dict[tuple[str, str], list[Call]]:
        writers = {
            (operation.service, operation.tool)
            for environment in self.farm.environments.values()
            for operation in environment.model.operations.values()
            if any(not environment.model.tables[table].incidental for table in operation.writes)
        }
        calls = defaultdict(list)
        for trace in self.farm.traces() if self._traces is None else self._traces:
            for call in trace.calls:
                if (call.service, call.tool) in writers:
                    calls[call.service, call.tool].append(call)
        return calls


def verify(farm: Farm, tasks: Iterable[Task]) -> Iterator[tuple[Task, Flaw | None]]:
    """Each task with its first flaw, or with None if it passes the gate."""
    gate, register = Gate(farm), Register()
    for task in tasks:
        yield task, gate.flaw(task) or register.enter(task)


def play(attempt: Attempt, steps: Iterable[Step]) -> Attempt:
    """Send steps to an attempt, ending turns as they call for."""
    for step in steps:
        send(attempt, step)
    return attempt


def _reference_flaws(attempt: Attempt, effective: list[Step]) -> Iterator[Flaw]:
    """Play the reference, and collect the steps that changed any state, logins included."""
    task, episode = attempt.task, attempt.episode
    since_write: list[tuple[str, Json]] = []
    for number, step in enumerate(task.reference, 1):
        route = episode.routes.get(step.tool)
        ticks = episode.state(route.environment).ticks if route else 0
        answer = send(attempt, step)
        where = f"step {number}, {step.tool}"
        if not trusted(answer) and not answer.result["_meta"].get(FAULT):
            yield Flaw("the farm is unsure of an answer", f"{where}, is a {answer.source}")
        if answer.refused and step.expect is None:
            yield Flaw("the service refused a step", f"{where}: {show(result_text(answer.result))}")
        if step.expect is not None and not answer.refused:
            yield Flaw("a step that should be refused is not", where)
        if step.write != bool(answer.changes):
            yield Flaw("a `write` flag is wrong", f"{where}, should have {show(not step.write)}")
        if (step.tool, step.arguments) in since_write:
            yield Flaw("a step is repeated for nothing", where)
        since_write = [] if step.write else since_write + [(step.tool, step.arguments)] * (step.expect is None)
        if route and episode.state(route.environment).ticks != ticks:
            effective.append(step)
    for check in attempt.grade(task.answer)["checks"]:
        if not check["passed"]:
            yield Flaw("the reference fails", check["message"])


def _with_a_wrong_value(step: Step, task: Task) -> Iterator[tuple[str, Step]]:
    """A sentence that the request does not give has no wrong value, if an assertion takes any text."""
    arguments, packed = unpack(step.arguments)
    takes_any_text = any('{"$contains":[]}' in each.model_dump_json() for each in task.assertions)
    for path, value in leaves(arguments):
        is_free = takes_any_text and " " in str(value) and not mentions(" ".join(task.instructions), value)
        if value is not None and not is_free:
            wrong = not value if isinstance(value, bool) else "something else" if isinstance(value, str) else value + 1
            changed = pack(replaced(arguments, path, wrong), packed)
            yield ".".join(map(str, path)), step.model_copy(update={"arguments": changed})


def _swapped(step: Step, old: str, new: str) -> Step:
    arguments = step.arguments
    for path, value in leaves(step.arguments):
        if type(value) in (str, int) and old in str(value):
            text = re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", lambda _: new, str(value))
            arguments = replaced(arguments, path, int(text) if type(value) is int and text.isdigit() else text)
    return step.model_copy(update={"arguments": arguments})


def _marks(task: Task) -> list[str]:
    """Two tasks are one if they make the same calls, or if they want the same outcome."""
    calls = json.dumps([(step.tool, step.arguments) for step in task.reference], sort_keys=True)
    wanted = [each for each in task.assertions if each.kind not in ("kept", "reached")]
    texts = (json.dumps(each.model_dump(exclude={"turn"}), sort_keys=True) for each in wanted)
    outcome = sorted(re.sub(r'"\$new": "[^"]*"', "", text) for text in texts)
    return [*([calls] if task.reference else []), "\n".join(outcome)]
