"""The records that a write changes or removes: which expression finds them, and what becomes of each field."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.rules.syntax import ARGS, Block, Node, call, get, lit, var
from toolfarm.environments.store.state import Row
from toolfarm.synth.learn.dataset import UNKNOWN, Table
from toolfarm.synth.learn.effects.edits import Edit
from toolfarm.synth.learn.search.problem import Problem, present
from toolfarm.synth.learn.search.queries import Choice, find_query
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.solver import solve
from toolfarm.synth.learn.search.terms import ASIDE, Term
from toolfarm.synth.learn.state.tracking import History


class Target(NamedTuple):
    """A way to some of a table's records: a term, in the call's scope or in that of a loop over a list."""

    scope: Scope
    term: Term
    loop: Node | None
    keys: dict[int, tuple[int, str]]
    """For each example of that scope, the call's example and the record's key."""

    @property
    def cost(self) -> float:
        return self.term.cost + 1.5 * (self.loop is not None) + 2 * (list in self.term.kinds)


def target_of(scope: Scope, term: Term, loop: Node | None, table: Table, examples: set[int]) -> Target:
    origin = scope.origin or range(scope.size)
    rows = {at: row for at, row in enumerate(term.values) if type(row) is dict and origin[at] in examples}
    return Target(scope, term, loop, {at: (origin[at], table.spec.key_of(row)) for at, row in rows.items()})


def targets(scope: Scope, table: Table, examples: set[int]) -> Iterator[Target]:
    for term in list(scope.terms):
        if term.table == table.name and dict in term.kinds:
            yield target_of(scope, term, None, table, examples)
    yield from _in_loops(scope, [term for term in scope.near(list) if not term.table][:4], table, examples)


def _in_loops(scope: Scope, sources: list[Term], table: Table, examples: set[int]) -> Iterator[Target]:
    for source in sources:
        inner = scope.loop(source)
        for term in inner.terms:
            if term.table == table.name and dict in term.kinds and inner.is_local(term):
                yield target_of(inner, term, source.node, table, examples)


def each_of(scope: Scope, source: Node, table: Table, examples: set[int]) -> Target:
    """The records of a list."""
    lists = scope.evaluate(source, sorted(examples))
    inner = scope.inside(
        [(at, row) for at in sorted(examples) for row in (lists[at] or [])[:20]], table.name, table.name
    )
    return target_of(inner, inner.term(var(inner.variable), 1), source, table, examples)


def updates(scope: Scope, examples: list[int], history: History) -> Iterator[Edit]:
    changed: dict[str, dict[tuple[int, str], set[str]]] = defaultdict(dict)
    for at in examples:
        event = scope.events[at]
        for (name, key), fields in event.changed.items():
            if (name, key) not in event.born and event.state.get(name, key) is not None and fields - {UNSURE}:
                changed[name][at, key] = fields - {UNSURE}

    def rank(name: str) -> tuple[int, int]:
        return -sum(
            projection.outcome.op is scope.search.op for projection in history.dataset.tables[name].projections
        ), -len(changed[name])

    for name in sorted(changed.keys() & history.dataset.tables.keys(), key=lambda name: (rank(name), name)):
        table, left = history.dataset.tables[name], dict(changed[name])
        if table.is_view and table.service != scope.search.op.operation.service:
            # Another service's answers that change meanwhile, as a clock's do, are not this call's doing.
            continue
        least = max(min(3, 0.04 * len(examples)), 0.08 * len(left))
        options = list(targets(scope, table, set(examples)))
        for attempt in range(3):
            if len(left) < least:
                break

            def worth(target: Target, left: dict[tuple[int, str], set[str]] = left) -> float:
                return 4 * len(left.keys() & target.keys.values()) - target.cost

            if not attempt and max(map(worth, options), default=0) < 2.4 * len(left) - 5:
                options += _sought(scope, table, set(examples), list(left))
            elif not attempt and options:
                options += _wholes(scope, max(options, key=worth), table, set(examples), list(left))
            best = max(
                (one for one in options if not attempt or ASIDE not in one.term.sources), key=worth, default=None
            )
            covered = sorted(left.keys() & best.keys.values()) if best else []
            if best is None or len(covered) < max(least, 0.25 * len(left)):
                break
            touched = {field for one in covered for field in left.pop(one)}
            order = history.field_order(table, [(scope.events[at], (name, key)) for at, key in covered])
            yield _update(best, table, [field for field in order if field in touched], history)


def named_update(scope: Scope, examples: list[int]) -> Block:
    """An update that takes a record's id, the name of a field and a value sets that field, even if no read shows it."""
    given = [term for term in scope.terms if term.node[:3] == ("call", "get", ARGS)]
    given = [term for term in given if sum(present(term.values[at]) for at in examples) > 0.5 * len(examples)]
    verb = scope.search.op.verb
    if len(given) != 3 or verb not in ("update", "set", "modify", "edit", "change"):
        return []
    for row, (key, name, value) in product(scope.terms, permutations(given)):
        if row.node == ("row", "db", row.table, key.node):
            table = scope.search.dataset.tables[row.table]
            fields = [field for field in table.fields if field not in table.key]
            if sum(name.values[at] in fields for at in examples) > 0.9 * len(examples):
                entry = ("dict", lit("key"), name.node, lit("value"), value.node)
                put = ("put", table.name, call("assign", row.node, ("list", entry)))
                return [("when", call("exists", row.node), [put], [])]
    return []


def _wholes(
    scope: Scope, best: Target, table: Table, examples: set[int], changed: list[tuple[int, str]]
) -> Iterator[Target]:
    """Where the first of some records accounts for most changes, all of them may account for the rest."""
    node = best.term.node
    if best.loop is None and node[:2] == ("call", "get") and node[3] == lit(0) and {*changed} - {*best.keys.values()}:
        yield each_of(scope, node[2], table, examples)


def _sought(scope: Scope, table: Table, examples: set[int], changed: list[tuple[int, str]]) -> Iterator[Target]:
    """Records that no term holds: those of a list, the one whose key can be worked out, or those of a query."""
    yield from _in_loops(scope, scope.held_lists(), table, examples)
    for term in [term for term in scope.terms if term.table == table.name and list in term.kinds and term.cost < 6][:3]:
        yield each_of(scope, term.node, table, examples)
    keys: dict[int, list[str]] = defaultdict(list)
    for at, key in changed:
        keys[at].append(key)
    rows = {at: scope.runs[at].db.rows(table.name) for at in keys}
    yield from _holders(scope, table, examples, [(at, rows[at][key]) for at, key in changed if key in rows[at]])
    blank = Problem(scope, [[] if at in keys else UNKNOWN for at in range(scope.size)], solve)
    if sum(len(some) == 1 for some in keys.values()) > 0.8 * len(keys):
        fits = [
            blank.part({at: rows[at][some[0]].get(name, ABSENT) for at, some in keys.items()}, name).solve()
            for name in table.key
        ]
        node = ("row", "db", table.name, *(fit.node for fit in fits))
        yield target_of(scope, scope.learn(node, 3, name=table.name, table=table.name), None, table, examples)
    choices = {
        at: Choice(list(rows[at].values()), [p for p, key in enumerate(rows[at]) if key in keys[at]]) for at in keys
    }
    query = find_query(blank, ("rows", "db", table.name), choices, table.name)
    if query.hits.sum() > 0.7 * len(keys) and query.cost < 12 and len(keys) >= 0.1 * len(examples):
        yield each_of(scope, query.node, table, examples)


def _holders(scope: Scope, table: Table, examples: set[int], changed: list[tuple[int, Row]]) -> Iterator[Target]:
    """The records with a list that holds an argument, as the groups of a member who leaves do."""
    for term, name in product(scope.near(str), table.fields):
        held = sum(type(row.get(name)) is list and term.values[at] in row[name] for at, row in changed)
        if term.cost == 1 and held > 0.9 * len(changed):
            test = call("in", term.node, get(var("item"), name))
            yield each_of(scope, ("each", "item", ("rows", "db", table.name), test, var("item")), table, examples)


def _update(target: Target, table: Table, fields: list[str], history: History) -> Edit:
    scope, row = target.scope, target.term
    if row.cost > 2:
        scope.learn(row.node, 2, row.values, table.name, table.name)
    repeats = Counter(target.keys.values())
    parts = {}
    for name in fields:
        wanted: list[Json] = [UNKNOWN] * scope.size
        unsure = {}
        for at, (origin, key) in target.keys.items():
            event, place = scope.events[at], (table.name, key)
            if repeats[origin, key] == 1:
                wanted[at] = history.after(event, place, name)
                if not history.knows(event, place, name) or UNSURE in row.values[at]:
                    unsure[at] = wanted[at]
        if sum(value is not UNKNOWN for value in wanted) - len(unsure) >= 4:
            wanted = [UNKNOWN if at in unsure else value for at, value in enumerate(wanted)]
        before = [value.get(name, ABSENT) if type(value) is dict else ABSENT for value in row.values]
        parts[name] = Problem(scope, wanted, solve, name, scope.learn(get(row.node, name), 2.2, before, name))
    return Edit(scope, table, parts, row.node, target.loop, stamp=_stamp(parts))


def _stamp(parts: dict[str, Problem]) -> str:
    """The time that stays as it is when a call changes nothing else. Such calls are then no examples of it."""

    def kept(part: Problem) -> set[int]:
        return {at for at in part.live if part.old is not None and part.wanted[at] == part.old.values[at]}

    for name, part in parts.items():
        others = [kept(other) for other in parts.values() if other is not part]
        idle = set.intersection(*others) & {*part.live} if others else set()
        busy = [at for at in part.live if at not in idle]
        if len(idle) > 1 and idle <= kept(part) and busy and all(read_time(part.wanted[at]) for at in busy):
            parts[name] = part.part({at: part.wanted[at] for at in busy}, old=part.old)
            return name
    return ""
