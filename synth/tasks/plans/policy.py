"""The conditions that a policy puts on a write. They are expressions of the plan language about `record`."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from toolfarm.environments.model.model import Answer
from toolfarm.environments.store.state import Row
from toolfarm.errors import PlanError
from toolfarm.synth.tasks.plans.forms import Forms
from toolfarm.synth.tasks.plans.language import Plan, parse_plans
from toolfarm.synth.tasks.profile.profile import Condition
from toolfarm.synth.tasks.profile.records import stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck

_OBEYED = 0.9
"""The share of recorded calls that have to meet a condition. Agents' recordings hold some mistakes."""
_MOST_ROWS = 500


class Test:
    """One condition, ready to be applied."""

    def __init__(self, world: World, operation: str, condition: Condition) -> None:
        self.world, self.table = world, stored(world.profile.writes[operation].table or "")
        if not self.table:
            raise PlanError(f"{operation} is about no record, so it can have no condition.", "Remove its `only_if`.")
        text = f'def condition():\n    record = None\n    ask("")\n    ({condition.holds})'
        self._plan: Plan = parse_plans(text, f"the condition on {operation}", world.records.specs, ())[0]

    def allows(self, row: Row) -> bool:
        forms, statement = Forms(self._plan, self.world, self.world.records), self._plan.solution[-1]
        forms.names["record"] = forms.adopt(self.table, row)
        return isinstance(statement, ast.Expr) and bool(forms.value(statement.value))

    def targets(self, answer: Answer) -> Iterator[Row]:
        return (change.before for change in answer.changes if change.table == self.table and change.before)


@dataclass(frozen=True, slots=True)
class Evidence:
    """How a condition stands with the recordings and the initial records."""

    calls: int
    obeyed: int
    forbidden: int
    """Initial records for which it does not hold."""

    @property
    def objection(self) -> str | None:
        if self.obeyed < _OBEYED * self.calls:
            return f"only {self.obeyed} of the {self.calls} recorded calls meet it"
        return None if self.forbidden else "it holds for every record, so no task could test it"


def evidence_for(world: World, operation: str, condition: Condition) -> Evidence:
    test = Test(world, operation, condition)
    answers = [call.answer for episode in world.recorded for call in episode if call.action.name == operation]
    rows = [row for answer in answers for row in test.targets(answer)]
    initial = list(world.records.rows(test.table).values())[:_MOST_ROWS]
    return Evidence(len(rows), sum(map(test.allows, rows)), sum(not test.allows(row) for row in initial))


def check_conditions(world: World) -> None:
    """Raise PlanError if the recordings contradict a condition of the profile."""
    for operation, write in world.profile.writes.items():
        for condition in write.only_if:
            try:
                objection = evidence_for(world, operation, condition).objection
            except Stuck as stuck:
                objection = str(stuck)
            if objection:
                cause = f"The condition `{condition.holds}` on {operation} cannot be used: {objection}."
                raise PlanError(cause, "Mend or remove it in profile.json.")


def require_allowed(world: World, answers: Iterable[Answer]) -> None:
    for answer in answers:
        for condition in write.only_if if (write := world.profile.writes.get(answer.operation)) else ():
            test = Test(world, answer.operation, condition)
            if not all(map(test.allows, test.targets(answer))):
                raise Stuck("a write is against the policy", condition.says)
