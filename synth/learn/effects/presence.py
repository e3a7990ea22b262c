"""Conditions for guards that few refusals show: missing arguments, and ids that no result has shown."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.environments.rules.syntax import ARGS, Node, call, get, join, lit, negate, operator_of, walk
from toolfarm.synth.learn.dataset import Dataset, Table
from toolfarm.synth.learn.search.predicates import Predicates
from toolfarm.synth.learn.search.terms import Mask


def offer_presence(known: Predicates, usual: Mask) -> None:
    """`usual` marks the calls that had the operation's main outcome."""
    scope = known.scope
    calls = [event.args for event, is_usual in zip(scope.events, usual) if is_usual]
    needed = [name for name in calls[0] if all(args.get(name) for args in calls)] if calls else []
    offers: list[tuple[Node, float]] = []
    if len(needed) > 1:
        offers.append((join("and", [get(ARGS, name) for name in needed]), 3.6))
    if calls and not needed and all(any(args.values()) for args in calls):
        offers.append((call("any", call("values", ARGS)), 3))
    for term in scope.terms:
        if term.node[0] == "row" and len(term.node) == 4 and term.node[3][:3] == ("call", "get", ARGS):
            table = scope.search.dataset.tables[term.table]
            offers += [(node, 4) for node in _in_sequence(scope.search.dataset, table, term.node)]
    for node, cost in offers:
        known.add(node, cost, scope.evaluate(node))


def _in_sequence(dataset: Dataset, table: Table, row: Node) -> Iterator[Node]:
    """Whether the record is known, or its id is a gap in a numbered table that was only partly seen."""
    keys, key = dataset.rows[table.name], row[3]
    if len(keys) < 10 or not all(one.isdecimal() and len(one) < 16 for one in keys):
        return
    highest, lengths = max(map(int, keys)), {*map(len, keys)}
    if not len(keys) < highest < 10 * len(keys):
        return
    pattern = rf"^\d{{{min(lengths)}}}$" if len(lengths) == 1 else r"^[1-9]\d*$"
    tests = [call("find", call("text", key), lit(pattern)), call("<=", call("number", key), lit(highest))]
    for op in dataset.ops:
        removed = [node[2] for one in op.outcomes for node in walk(one.effects) if node[:2] == ("delete", table.name)]
        named = [node[3] for node in removed if node[0] == "row" and operator_of(node[3]) == "get"]
        if op.log and named and named[0][2] == ARGS:
            tests.append(negate(call("select", ("rows", "db", op.log.name), named[0][3], key)))
    yield ("or", call("exists", row), join("and", tests))
