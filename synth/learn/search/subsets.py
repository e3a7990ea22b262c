"""The records that are in some state. A call that names none may mean those: whatever is selected, or finished."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import product

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, is_number
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import Node, call, get, lit, negate, var
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Table
from toolfarm.synth.learn.search.pool import TermPool
from toolfarm.synth.learn.search.terms import spread

_ROWS = 60
_STATES = 4


def subsets(scope: TermPool, table: Table) -> Iterator[Node]:
    """The records with each value of a field that has few, and that calls change."""
    initial = scope.search.dataset.rows.get(table.name, {})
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


def _is_addressed(scope: TermPool, table: Table) -> bool:
    """Whether the calls name the table's records or what they belong to, and only a flag could set one apart."""
    owners, events = scope.search.dataset.owners, spread(scope.events, 12)
    named = sum(
        any(owner == table.name for value in event.args.values() for owner, _ in owners.get(str(value).lower(), ()))
        for event in events
    )
    rows = scope.search.dataset.rows[table.name].values()
    has_pointer = any(sum(row.get(name) is True for row in rows) == 1 for name in table.fields)
    return 2 * named > len(events) and not has_pointer


def narrowed(scope: TermPool, table: str) -> Iterator[Node]:
    """The records that one argument may pick out, for results that count or total them without showing them."""
    rows, item = spread(list(scope.runs[0].db.rows(table).values()), 40), var("item")
    for term, name in product(scope.near(str) + scope.near(int), dict.fromkeys(name for row in rows for name in row)):
        held = [row[name] for row in rows if type(row.get(name)) in (str, int, float)]
        given = [value for value in spread(term.values, 12) if type(value) in (str, int, float)]
        if not held or not given or term.cost > 1:
            continue
        signs = ["=="] * any(value in held for value in given)
        if (is_number(held[0]) and is_number(given[0])) or (read_time(held[0]) and read_time(given[0])):
            is_within = sum(len({total("<")(value, one) for one in held}) > 1 for value in given) > 0.3 * len(given)
            signs += [">=", "<=", ">", "<"] * (is_within and not priors.is_id(name))
        for sign in signs:
            test = call(sign, get(item, name), term.node)
            test = ("or", negate(call("exists", term.node)), test) if ABSENT in term.values else test
            yield ("each", "item", ("rows", "db", table), test, item)
