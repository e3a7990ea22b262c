"""Queries: the filter, order and page by which some items of a list were chosen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import NOTHING, TRUE, Node, call, join, lit, tables_read, var
from toolfarm.environments.values import ABSENT, dig
from toolfarm.replay.trace import Json
from toolfarm.synth.learn.search.conditions import separate
from toolfarm.synth.learn.search.filters import Clause, Filter, columns_of
from toolfarm.synth.learn.search.problem import MISTAKE, Fit, Problem
from toolfarm.synth.learn.search.terms import Term, spread

_REJECTED = 900
Step: TypeAlias = tuple[Json, ...]
"""An operator that reorders a list, and its other operands: constants or terms."""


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
    others = {at: _others(choice) for at, choice in choices.items()}
    share = max(4, _REJECTED // len(choices))
    rejected = [(at, item) for at, items in others.items() for item in spread(items[at % 3 :] + items[: at % 3], share)]
    best, clauses = plain, []
    for _ in range(2):
        clauses = Filter(scope, variable, chosen + rejected, len(chosen)).learn() if rejected else []
        matches = scope.evaluate(filtered(clauses), choices)
        fit = _finished(problem, filtered(clauses), sum(one.cost for one in clauses), matches, wanted, first)
        best = min(best, judged(*fit), key=lambda one: one.loss)
        sampled = {(at, id(item)) for at, item in rejected}
        extra = [(at, item) for at in choices if not best.hits[at] for item in (matches[at] or [])[:30]]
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


def _others(choice: Choice) -> list[Json]:
    taken = set(choice.chosen)
    return [item for place, item in enumerate(choice.pool) if place not in taken]


def _finished(
    problem: Problem, node: Node, cost: float, matches: list[Json], wanted: dict[int, list[Json]], first: bool
) -> tuple[Node, float]:
    """Put an order and a page on the filtered list."""
    usable = {
        at: matches[at]
        for at, items in wanted.items()
        if type(matches[at]) is list and all(one in matches[at] for one in items[:3])
    }
    if all(
        items[: len(wanted[at])] == wanted[at] and (first or len(items) == len(wanted[at]))
        for at, items in usable.items()
    ):
        return node, cost
    ordered, price = _Orders(problem, usable, wanted).best(node)
    listed = problem.scope.evaluate(ordered, usable) if price else matches
    if first:
        return ordered, cost + price
    paged, more = _page(problem, ordered, {at: listed[at] for at in usable if type(listed[at]) is list}, wanted)
    return paged, cost + price + more


class _Orders:
    def __init__(self, problem: Problem, matches: dict[int, list[Json]], wanted: dict[int, list[Json]]) -> None:
        self.scope, self.wanted = problem.scope, wanted
        self.matches = {at: items for at, items in matches.items() if len(items) > 1 and wanted[at]}
        items = [item for at in spread(list(self.matches), 10) for item in self.matches[at][:10]]
        self.keys = [
            (column.path, how)
            for column in (columns_of(NOTHING, items) if items else ())
            if len({repr(value) for value in column.values}) > 1 and not {dict, list} & {*map(type, column.values)}
            for how in _manners(column.values)
        ]

    def score(self, steps: list[Step], examples: list[int]) -> float:
        """An example counts fully if the wanted items come first, and nearly so if they come together further on."""
        score = 0.0
        for at in examples:
            items, wanted = self.matches[at], self.wanted[at]
            for name, *operands in steps:
                items = total(name)(items, *(one.values[at] if isinstance(one, Term) else one for one in operands))
            self.scope.search.work += len(self.matches[at]) * len(steps)
            if type(items) is list and wanted[0] in items:
                start = items.index(wanted[0])
                if items[start : start + len(wanted)] == wanted:
                    score += 1 if not start else 0.8 if len(wanted) > 1 else 0
        return score

    def candidates(self) -> Iterator[list[Step]]:
        yield []
        yield [("reverse",)]
        for path, how in self.keys:
            yield [("sort", path, how)]
            yield [("sort", path, f"{how} desc".strip())]
            yield [("sort", path, how), ("reverse",)]
        named = [term for term in self.scope.near(str) if len(np.unique(term.ids)) <= 14]
        ways = [term for term in named if any("desc" in str(value).lower() for value in term.values)]
        paths = {path.lower().replace("_", "") for path, _ in self.keys}
        for term in named:
            if any(str(value).lstrip("-").lower().replace("_", "") in paths for value in term.values):
                yield from ([("sort", term, way)] for way in ("", "desc", *ways))
        for way in ways:
            yield from ([("sort", path, way)] for path, how in self.keys if not how)

    def among(self, examples: list[int]) -> tuple[list[Step], float]:
        probes = spread(examples, 8)
        if self.score([], examples) == len(examples):
            return [], len(examples)
        ranked = sorted(self.candidates(), key=lambda steps: -self.score(steps, probes))
        rated = [(steps, self.score(steps, examples)) for steps in ranked[:6]]
        best, score = max(rated, key=lambda one: one[1] - 0.3 * len(one[0]))
        sorts = [steps for steps in self.candidates() if len(steps) == 1 and steps[0][0] == "sort"]
        if score < 0.8 * len(examples) or (best and score < len(examples) - 1):
            # Ties may be broken by a second field.
            leaders = (
                [best] if score >= 0.3 * len(examples) and best else [one for one in sorts if self.leads(one, probes)]
            )
            pairs = [[*minor, *major] for major in leaders[:3] for minor in sorts]
            pair = max(pairs, key=lambda steps: self.score(steps, probes), default=best)
            if (paired := self.score(pair, examples)) > score + 1:
                return pair, paired
        return best, score

    def leads(self, steps: list[Step], examples: list[int]) -> bool:
        _, path, how = steps[0]
        return type(path) is type(how) is str and all(
            [dig(item, path) for item in total("sort")(self.wanted[at], path, how)]
            == [dig(item, path) for item in self.wanted[at]]
            for at in examples
        )

    def best(self, node: Node) -> tuple[Node, float]:
        examples = list(self.matches)
        steps, score = self.among(examples)
        best, cost = _ordered(node, steps), 2.0 * len(steps)
        for term in self.scope.terms if score < 0.8 * len(examples) else ():
            groups: dict[int, list[int]] = defaultdict(list)
            for at in examples:
                groups[int(term.ids[at])].append(at)
            if term.cost != 1 or not 1 < len(groups) <= 5 or term.is_number or self.scope.search.exhausted:
                continue
            found = [(term.values[group[0]], *self.among(group)) for _, group in sorted(groups.items())]
            if MISTAKE * (sum(one[2] for one in found) - score) > 6 * len(found):
                score, best, cost = sum(one[2] for one in found), _ordered(node, found[0][1]), 6.0 * len(found)
                for value, own, _ in found[1:]:
                    best = ("if", call("==", term.node, lit(value)), _ordered(node, own), best)
        return best, cost


def _manners(values: list[Json]) -> list[str]:
    texts = [value for value in values if type(value) is str]
    manners = [""] + ["nulls first"] * any(value is None or value is ABSENT for value in values)
    if sorted(texts) != sorted(texts, key=str.lower):
        manners.append("fold")
    if texts and all(map(str.isdecimal, texts)):
        manners.append("natural")
    if any("/" in text for text in texts):
        manners.append("time" if texts[0][:1].isdigit() else "path")
    return manners


def _ordered(node: Node, steps: list[Step]) -> Node:
    for name, *operands in steps:
        node = call(name, node, *(one.node if isinstance(one, Term) else lit(one) for one in operands))
    return node


def _page(
    problem: Problem, node: Node, lists: dict[int, list[Json]], wanted: dict[int, list[Json]]
) -> tuple[Node, float]:
    scope = problem.scope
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
