"""Refusals that an operation may share with its siblings, though no recording shows it giving them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toolfarm.environments.model.branches import ending_of, is_ending, noted
from toolfarm.environments.model.limits import Loan
from toolfarm.environments.model.model import Model, attempt
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.run import Run
from toolfarm.environments.rules.syntax import walk
from toolfarm.synth.learn.trust.playing import Played
from toolfarm.synth.learn.trust.subjects import readers_of

_LENDERS = 3
_TRIED = 25


def lend(model: Model, calls: Mapping[str, Sequence[Played]]) -> None:
    """Add the loans to each operation's limits. Siblings are the operations that read one of its tables."""
    readers, order = readers_of(model.operations), {name: position for position, name in enumerate(model.operations)}
    for operation in model.operations.values():
        assert operation.limits is not None
        names = {name for table in operation.tables for name in readers.get(table, ())} - {operation.name}
        siblings = [model.operations[name] for name in sorted(names, key=order.__getitem__)]
        operation.limits.loans = _loans(operation, siblings, calls)


def _loans(operation: Operation, siblings: Sequence[Operation], calls: Mapping[str, Sequence[Played]]) -> list[Loan]:
    """A sibling's refusal is borrowed if the sibling's rule, given this operation's successes, always gets past it."""
    successes = [one for one in calls[operation.name] if not one.refused and one.is_judged]
    if not successes:
        return []
    successes = successes[:: max(1, len(successes) // _TRIED)]
    names = {name for one in successes for name in one.args}
    ranked = []
    for lender in siblings:
        refused = [one for one in calls[lender.name] if one.refused and one.right]
        if refused and lender.service == operation.service:
            theirs = {name for one in refused for name in one.args}
            ranked.append((len(theirs - names) - 2 * len(theirs & names), lender, refused))
    loans: list[Loan] = []
    for _, lender, refused in sorted(ranked, key=lambda one: one[0])[: 2 * _LENDERS]:
        order = [node[1] for node in walk(noted(lender.rule)) if node[0] == "noted" and is_ending(node[1])]
        earliest = len(order)
        for one in successes:
            run = Run(one.before, {"args": {**lender.defaults, **one.args}}, lender.name)
            if attempt(lender, run).kind == "refuse":
                earliest = min(earliest, order.index(ending_of(run)))
        shown = {ending_of(one.run) for one in refused}
        if len({loan.operation for loan in loans}) < _LENDERS:
            loans += [Loan(lender.name, ending) for ending in order[:earliest] if ending in shown]
    return loans
