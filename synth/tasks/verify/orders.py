"""Play a reference's writes in another order, as an agent is free to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Answer
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.patterns import changed_fields
from toolfarm.environments.tasks.task import Step, Task
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.recorded import translated
from toolfarm.synth.tasks.values import folded, is_date, leaves, text_of


@dataclass(eq=False)
class _Done:
    step: Step
    answer: Answer

    def made(self) -> list[str]:
        """The ids that it made up, in an order that is the same in any run."""
        given = {folded(value) for _, value in leaves(self.step.arguments)}
        keys = [change.key for change in self.answer.changes if change.before is None]
        return [text for text in map(text_of, [*self.answer.minted, *keys]) if folded(text) not in given]

    def replaced(self) -> set[tuple[str, str, tuple[str, ...]]]:
        """The fields that it set. A time and a list that only grows do not count, since order means nothing there."""
        return {
            (change.table, change.key, path)
            for change in self.answer.changes
            for path, before, after in changed_fields(change.before or {}, change.after or {})
            if after not in self.answer.minted
            if not (isinstance(after, list) and all(item in after for item in before or ()))
        }

    def needs(self, earlier: _Done) -> bool:
        quoted = set(re.findall(r"[\w:+.-]*\w", repr(self.step.arguments)))
        ours = {(change.table, change.key) for change in self.answer.changes}
        comes_and_goes = any(
            (change.table, change.key) in ours and (change.before is None or change.after is None)
            for change in earlier.answer.changes
        )
        is_quoted = any(text in quoted for text in earlier.made() if not is_date(text))
        return not earlier.step.write or is_quoted or comes_and_goes or bool(self.replaced() & earlier.replaced())


def send(attempt: Attempt, step: Step) -> Answer:
    """Make a step's call, ending turns as it calls for."""
    while attempt.turn < step.turn:
        attempt.end_turn()
    return attempt.episode.call(step.tool, step.arguments)


def other_orders(farm: Farm, task: Task, steps: Sequence[Step]) -> list[Attempt]:
    """Attempts that make the steps backwards, and from the middle on, as far as each turn's steps are independent.

    An order that the service refuses, or that the farm is unsure of, is no valid route and is left out.
    """
    first = Attempt.start(farm, task, faults=False)
    done = [_Done(step, send(first, step)) for step in steps]
    before = {
        each: [other for other in done[:at] if other.step.turn < each.step.turn or each.needs(other)]
        for at, each in enumerate(done)
    }
    orders: list[list[_Done]] = []
    for wish in (done[::-1], [*done[len(done) // 2 :], *done[: len(done) // 2]]):
        order: list[_Done] = []
        while len(order) < len(done):
            order.append(next(each for each in wish if each not in order and all(o in order for o in before[each])))
        orders += [order] * (order != done and order not in orders)
    return [attempt for order in orders if (attempt := _replayed(farm, task, order)) is not None]


def _replayed(farm: Farm, task: Task, order: list[_Done]) -> Attempt | None:
    attempt = Attempt.start(farm, task, faults=False)
    ours: dict[str, str] = {}
    for each in order:
        step = each.step.model_copy(update={"arguments": translated(each.step.arguments, ours)})
        now = _Done(step, send(attempt, step))
        if not trusted(now.answer) or now.answer.refused or bool(now.answer.changes) != step.write:
            return None
        later = [other for other in order if other is not each and each.step.write and other.needs(each)]
        ours |= {old: new for old, new in zip(each.made(), now.made()) if old != new and later}
    return attempt
