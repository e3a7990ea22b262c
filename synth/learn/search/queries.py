"""Queries: the filter, order and page by which some items of a list were chosen."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import TRUE, Node, call, join, lit, tables_read, var
from toolfarm.synth.learn.search.conditions import separate
from toolfarm.synth.learn.search.filters import Clause, Filter
from toolfarm.synth.learn.search.orders import Orders
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.terms import MISTAKE, Fit, spread

_REJECTED = 900


class Choice(NamedTuple):
    pool: list[Json]
    chosen: list[int]

    @property
    def items(self) -> list[Json]:
        return [self.pool[place] for place in self.chosen]


def mapped(variable: str, source: Node, body: Node, merge: bool = True) -> Node:
    if merge and source[0] == "each" and source[1] == variable and source[4] == var(variable):
        return (*source[:4], body)
    return source if body == var(variable) else ("each", variable, source, TRUE, body)


def find_query(problem: Problem, source: Node, choices: dict[int, Choice], table: str, first: bool = False) -> Fit:
    """With `first`, only the first item of the result is known."""
    scope = problem.scope
    variable = f"item{scope.level + 1 if scope.level else ''}"
    wanted = {at: choice.items for at, choice in choices.items()}

    def judged(node: Node, cost: float, values: list[Json] | None = None) -> Fit:
        values = scope.evaluate(node, choices) if values is None else values
        hits = np.zeros(scope.size, dtype=bool)
        hits[
            [at for at, items in wanted.items() if (values[at] and values[at][:1] if first else values[at]) == items]
        ] = True
        return problem.fit(node, cost, hits)

    def filtered(clauses: list[Clause]) -> Node:
        return (
            ("each", variable, source, join("and", [one.node for one in clauses]), var(variable)) if clauses else source
        )

    plain = judged(source, 0, [choices[at].pool if at in choices else ABSENT for at in range(scope.size)])
    if plain.hits.sum() == len(choices) or not any(wanted.values()):
        return plain
    chosen = spread([(at, item) for at, items in wanted.items() for item in spread(items, 12)], 250)
    cap = 0 if first else _cap(problem, wanted)
    # What a full result leaves out may have matched.
    others = {at: _others(choice) for at, choice in choices.items() if not cap or len(choice.chosen) < cap}
    share = max(4, _REJECTED // len(others))
    rejected = [(at, item) for at, items in others.items() for item in spread(items[at % 3 :] + items[: at % 3], share)]
    best, clauses = plain, []
    for _ in range(2):
        clauses = Filter(scope, variable, chosen + rejected, len(chosen)).learn() if rejected else []
        matches = scope.evaluate(filtered(clauses), choices)
        fit = _finished(problem, filtered(clauses), sum(one.cost for one in clauses), matches, wanted, first)
        best = min(best, judged(*fit), key=lambda one: one.loss)
        sampled = {(at, id(item)) for at, item in rejected}
        extra = [(at, item) for at in others if not best.hits[at] for item in (matches[at] or [])[:30]]
        extra = [(at, item) for at, item in extra if (at, id(item)) not in sampled and item not in wanted[at]]
        if not extra or scope.search.exhausted:
            break
        rejected = spread(rejected, _REJECTED // 2) + spread(extra, _REJECTED // 2)
    for clause in clauses[:0:-1] if best.errors or best.node[0] != "each" else ():
        rest = [one for one in clauses if one is not clause]
        matches = scope.evaluate(filtered(rest), choices)
        fit = _finished(problem, filtered(rest), sum(one.cost for one in rest), matches, wanted, first)
        if (simpler := judged(*fit)).loss <= best.loss:
            best, clauses = simpler, rest
    if best.node[0] == "call" and clauses and not problem.depth and best.hits.sum() > 0.6 * len(choices):
        scope.remember(filtered(clauses), f"matching_{table}", table)
    return best


def _cap(problem: Problem, wanted: dict[int, list[Json]]) -> int:
    """The most items that a search ever gives, if many different results stop there and no argument can say so."""
    lengths = Counter(map(len, {repr(items): items for items in wanted.values()}.values()))
    most, scope = max(lengths, default=0), problem.scope
    if most < 3 or scope.level or scope.search.op.writes or any(term.cost == 1 for term in scope.near(int)):
        return 0
    is_piled = lengths[most] >= max(5, 2 * lengths[most - 1], 2 * lengths[most - 2])
    return most if is_piled and lengths.total() - lengths[most] >= 5 else 0


def _others(choice: Choice) -> list[Json]:
    taken = set(choice.chosen)
    return [item for place, item in enumerate(choice.pool) if place not in taken]


def _finished(
    problem: Problem, node: Node, cost: float, matches: list[Json], wanted: dict[int, list[Json]], first: bool
) -> tuple[Node, float]:
    """Put an order and a page on the filtered list."""
    cap = 0 if first else _cap(problem, wanted)
    usable = {
        at: matches[at]
        for at, items in wanted.items()
        if type(matches[at]) is list and all(one in matches[at] for one in items[:3])
    }
    if all(
        items[: len(wanted[at])] == wanted[at] and (first or len(items) == len(wanted[at]))
        for at, items in usable.items()
    ):
        return call("slice", node, lit(0), lit(cap)) if cap else node, cost
    ordered, price = Orders(problem, usable, wanted).best(node)
    listed = problem.scope.evaluate(ordered, usable) if price else matches
    if first:
        return ordered, cost + price
    if cap:
        return call("slice", ordered, lit(0), lit(cap)), cost + price
    paged, more = _page(problem, ordered, {at: listed[at] for at in usable if type(listed[at]) is list}, wanted)
    return paged, cost + price + more


def _page(
    problem: Problem, node: Node, lists: dict[int, list[Json]], wanted: dict[int, list[Json]]
) -> tuple[Node, float]:
    scope = problem.scope
    short = [at for at, items in lists.items() if 0 < len(wanted[at]) < len(items)]
    tails = [at for at in short if lists[at][-len(wanted[at]) :] == wanted[at] != lists[at][: len(wanted[at])]]
    limits_given = [term for term in scope.near(int) if sum(term.values[at] == len(wanted[at]) for at in tails) > 1]
    if limits_given and len(tails) > 0.9 * len(short):
        # The last few, in their own order.
        backwards = [{at: items[::-1] for at, items in each.items()} for each in (lists, wanted)]
        node, price = _page(problem, call("reverse", node), *backwards)
        return call("reverse", node), price + 2
    starts = {at: items.index(wanted[at][0]) for at, items in lists.items() if wanted[at] and wanted[at][0] in items}
    starts = {at: start for at, start in starts.items() if lists[at][start : start + len(wanted[at])] == wanted[at]}
    cost = 0.0
    if sum(map(bool, starts.values())) > 1:
        start = problem.part(starts, "offset", is_piece=True).solve()
        if start.cost < 12 and start.errors < 0.3 * sum(map(bool, starts.values())):
            node, cost = call("slice", node, start.node, lit(None)), start.cost
    cut = {at: len(wanted[at]) for at, start in starts.items() if start + len(wanted[at]) < len(lists[at])}
    if not cut:
        return node, cost
    for last in scope.near(int) if not cost else ():
        # A last position, and not a count: it is included, and -1 is the end.
        if all(total("span")(lists[at], 0, last.values[at]) == wanted[at] for at in starts):
            return call("span", node, lit(0), last.node), last.cost
    limits = [problem.part(cut, "limit", is_piece=True).solve()]
    # An argument that limits may have been given too seldom for its default to be seen.
    limits += [
        limits[0]._replace(
            node=term.node, cost=1, hits=np.array([term.values[at] == cut.get(at) for at in range(scope.size)])
        )
        for term in scope.near(int)
    ]
    best: tuple[float, Node, float] = (MISTAKE * len(cut), node, cost)
    for limit in [limit for limit in limits if limit.cost < 9 and not tables_read(limit.node)]:
        values, needed = scope.evaluate(limit.node, starts), limit.hits.copy()
        needed[[at for at in range(scope.size) if at not in cut]] = False
        harmed = np.zeros(scope.size, dtype=bool)
        harmed[[at for at in starts if at not in cut and type(values[at]) is int and values[at] < len(wanted[at])]] = (
            True
        )
        bound, price = limit.node, limit.cost
        if harmed.sum() > 1 and (condition := separate(scope, needed, harmed)):
            bound, price = ("if", condition.node, bound, lit(None)), price + condition.cost
            needed, harmed = needed & condition.holds, harmed & condition.holds
        loss = price + MISTAKE * float(len(cut) - needed.sum() + harmed.sum())
        if loss < best[0]:
            best = loss, call("slice", node, lit(0), bound), cost + price
    return best[1:]
