"""The records that are in some state. A call that names none may mean those: whatever is selected, or finished."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolfarm.environments.rules.syntax import Node, call, lit
from toolfarm.environments.values import ABSENT
from toolfarm.synth.learn.search.terms import spread
from toolfarm.synth.learn.study import Table

if TYPE_CHECKING:
    from toolfarm.synth.learn.search.scope import Scope

_ROWS = 60
_STATES = 4


def subsets(scope: Scope, table: Table) -> Iterator[Node]:
    """The records with each value of a field that has few, and that calls change."""
    initial = scope.search.study.rows.get(table.name, {})
    if not 1 < len(initial) <= _ROWS or table.is_view or table.is_tree or _is_addressed(scope, table):
        return
    changes: Counter[str] = Counter()
    for run in spread(scope.runs, 60):
        for key, row in run.db.layer(table.name).changed.items():
            if row is not None and key in initial:
                changes.update(name for name in table.fields if row.get(name, ABSENT) != initial[key].get(name, ABSENT))
    rows = [row for run in spread(scope.runs, 60) for row in run.db.rows(table.name).values()] if changes else []
    for name, _ in changes.most_common(2):
        states = Counter(row[name] for row in rows if type(row.get(name)) in (str, bool))
        for state in states if 1 < len(states) <= _STATES else ():
            yield call("select", ("rows", "db", table.name), lit(name), lit(state))


def _is_addressed(scope: Scope, table: Table) -> bool:
    """Whether the calls name the table's records or what they belong to, and only a flag could set one apart."""
    owners, events = scope.search.study.owners, spread(scope.events, 12)
    named = sum(
        any(owner == table.name for value in event.args.values() for owner, _ in owners.get(str(value).lower(), ()))
        for event in events
    )
    rows = scope.search.study.rows[table.name].values()
    has_pointer = any(sum(row.get(name) is True for row in rows) == 1 for name in table.fields)
    return 2 * named > len(events) and not has_pointer
