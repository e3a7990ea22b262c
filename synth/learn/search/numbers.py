"""Numbers and times that are worked out from others."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import Json, is_number
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import TRUE, Node, call, lit
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.regression import Floats, Sum, longer_sums, simple_sums
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.subsets import narrowed
from toolfarm.synth.learn.search.terms import MISTAKE, NEAR, Fit, Term, spread

_EXAMPLES = 60
_READINGS: tuple[tuple[str, ...], ...] = (
    ("number",), ("arithmetic",), ("len",), ("bytes",), ("words", "len"), ("lines", "len"), ("abs",), ("round",),
    ("int",), ("ceil",), ("size",), ("max",), ("min",),
)  # fmt: skip


class Feature(NamedTuple):
    node: Node
    cost: float
    column: Floats


def _column(values: list[Json], examples: list[int]) -> Floats:
    return np.array(
        [values[at] if is_number(values[at]) and abs(values[at]) < 1e18 else math.nan for at in examples], float
    )


def _rounded(problem: Problem, node: Node, cost: float) -> Fit:
    """The expression, rounded as the wanted values are."""
    wanted = [value for value in problem.wanted if is_number(value)]
    places = next((n for n in range(7) if all(round(value, n) == value for value in wanted)), None)
    values = problem.scope.evaluate(node, problem.live)
    options = [problem.judge(node, cost, values)]
    if places is not None and any(is_number(value) and round(value, places) != value for value in values):
        options = [problem.judge(call("round", node, lit(places)), cost)]
        options += [problem.judge(call(name, node), cost + 1) for name in ("int", "ceil") if not places]
    return min(options, key=lambda fit: fit.loss)


def converted(problem: Problem) -> Iterator[Fit]:
    wanted = problem.of_kind(int, float)
    probes = spread(list(wanted), 4)
    found: list[Fit] = []
    for term in problem.scope.terms:
        for steps in _READINGS if term.cost < 6 and not term.table and dict not in term.kinds else ():
            values, node = [term.values[at] for at in probes], term.node
            for step in steps:
                values, node = list(map(total(step), values)), call(step, node)
            near = sum(is_number(value) and abs(value - wanted[at]) < 0.006 for at, value in zip(probes, values))
            if near > 0.7 * len(probes) and len(found) < 6:
                found.append(_rounded(problem, node, term.cost + len(steps) + 3 * (len(set(wanted.values())) < 3)))
    problem.scope.search.work += 10 * len(problem.scope.terms)
    yield from sorted(found, key=lambda fit: fit.loss)[:1]


def _plain_features(problem: Problem, examples: list[int]) -> list[Feature]:
    features = []
    for term in problem.terms:
        cost = 0.5 if term is problem.old else term.cost + 2 * (priors.is_id(term.name) and term.name != problem.name)
        if term.is_number:
            features.append(Feature(term.node, cost, _column(term.values, examples)))
        if str in term.kinds and cost < 5 and any(is_number(total("number")(term.values[at])) for at in examples[:5]):
            values = list(map(total("number"), term.values))
            features.append(Feature(call("number", term.node), cost + 0.5, _column(values, examples)))
    return features


def _loop_sums(scope: Scope, sources: list[Term], examples: list[int]) -> Iterator[Feature]:
    """Totals over a list of what can be looked up for each item."""
    for source in sources if not scope.level else ():
        inner = scope.loop(source)
        own = sorted((t for t in inner.terms if t.is_number and inner.is_local(t)), key=lambda term: term.cost)[:40]
        everything = list(range(inner.size))
        parts = [Feature(term.node, term.cost, _column(term.values, everything)) for term in own]
        parts += [_product(few, other) for few in parts[:3] if few.cost <= NEAR for other in parts if other is not few]
        covered = np.bincount(inner.origin, minlength=scope.size) > 0 if inner.size else np.zeros(scope.size, bool)
        covered |= np.array([value == [] for value in source.values])
        for part in parts:
            totals = np.bincount(inner.origin, np.nan_to_num(part.column), minlength=scope.size)
            node = call("sum", ("each", inner.variable, source.node, TRUE, part.node))
            yield Feature(node, 2 + 0.5 * part.cost, np.where(covered, totals, math.nan)[examples])


def _aggregates(scope: Scope, examples: list[int]) -> Iterator[Feature]:
    """Counts and totals over whole tables, and over the rows that the call is about."""
    search = scope.search
    own = [name for name, table in search.dataset.tables.items() if table.key and name not in search.hidden]
    sources = [(term.node, term.cost, term.values) for term in scope.terms if list in term.kinds and term.cost <= 4][:6]
    for name in [name for name in own if search.penalty(name) < 4][:24]:
        sources.append((("rows", "db", name), 2 + search.penalty(name), scope.evaluate(("rows", "db", name), examples)))
    for name in [name for name in own if not search.penalty(name)][:4]:
        sources += [(node, 3.9, scope.evaluate(node, examples)) for node in islice(narrowed(scope, name), 8)]
    for source, cost, values in sources:
        rows = (
            [row for at in examples[:8] for row in (values[at] or ())[:30] if type(row) is dict]
            if list in map(type, values)
            else []
        )
        nodes = [(call("len", source), 1.0)]
        for name in list(dict.fromkeys(name for row in rows for name in row))[:25] if cost < 4 else ():
            held = [row[name] for row in rows if type(row.get(name)) in (str, bool, int, float)]
            column, distinct = call("pluck", source, lit(name)), list(dict.fromkeys(held))
            nodes += [(call("sum", column), 2)] * (bool(held) and all(map(is_number, held)) and not priors.is_id(name))
            nodes += [(call("len", call("unique", column)), 3)] * bool(held)
            for value in distinct if len(distinct) <= 5 else ():
                nodes.append((call("len", call("select", source, lit(name), lit(value))), 4))
        for node, extra in nodes if not search.exhausted else ():
            search.work += len(rows) * len(examples) // 40
            yield Feature(node, cost + extra, _column(scope.evaluate(node, examples), examples))


def _product(first: Feature, second: Feature) -> Feature:
    return Feature(
        call("*", second.node, first.node), 0.7 * (first.cost + second.cost) + 1, first.column * second.column
    )


def _products(scope: Scope, features: list[Feature], examples: list[int], wanted: Floats) -> Iterator[Feature]:
    varied = [one for one in features if len(np.unique(one.column[~np.isnan(one.column)])) > 1]
    factors = [one for one in varied if one.cost <= 4.5][:12]
    ratios = factors[:6] if (wanted != np.round(wanted)).any() else []
    for term in scope.terms:
        values = Counter(value for at in examples if type(value := term.values[at]) in (str, bool))
        if term.cost <= NEAR and 1 < len(values) <= 3 and len(factors) < 18:
            for value in list(values)[: 3 if len(values) > 2 else 2]:
                node = ("if", call("==", term.node, lit(value)), lit(1), lit(0))
                factors.append(
                    Feature(node, term.cost + 3, np.array([term.values[at] == value for at in examples], float))
                )
                yield factors[-1]
    yield from (_product(factor, other) for factor in factors for other in varied[:50] if other is not factor)
    for divisor in ratios:
        with np.errstate(divide="ignore", invalid="ignore"):
            for other in varied[:20]:
                column = np.where(divisor.column != 0, other.column / divisor.column, math.nan)
                yield Feature(call("/", other.node, divisor.node), other.cost + divisor.cost + 1, column)


def _usable(features: list[Feature]) -> list[Feature]:
    kept: dict[bytes, Feature] = {}
    for one in sorted(features, key=lambda one: one.cost):
        if np.isnan(one.column).mean() < 0.45:
            kept.setdefault(np.round(one.column, 6).tobytes(), one)
    return list(kept.values())


def _node(found: Sum, features: list[Feature]) -> Node:
    def literal(number: float) -> Node:
        return lit(int(number) if number == int(number) else number)

    node: Node | None = None
    for at, weight in sorted(found.weights.items(), key=lambda one: one[1] < 0):
        part = features[at].node if abs(weight) == 1 else call("*", literal(abs(weight)), features[at].node)
        if node is None:
            node = part if weight > 0 else call("-", lit(0), part)
        else:
            node = call("+" if weight > 0 else "-", node, part)
    assert node is not None
    return call("+" if found.constant > 0 else "-", node, literal(abs(found.constant))) if found.constant else node


def _solved(scope: Scope, features: list[Feature], wanted: Floats, longer: bool) -> tuple[Node, float, Sum, int] | None:
    features = _usable(features)
    if not features:
        return None
    matrix, costs = np.array([one.column for one in features]), np.array([one.cost for one in features])
    scope.search.work += len(features) * (120 if longer else 40)
    sums = [*simple_sums(matrix, costs, wanted), *(longer_sums(matrix, costs, wanted) if longer else ())]
    rated = [(one, one.right(matrix, wanted)) for one in sums if one.weights]
    if not rated:
        return None
    best, right = min(rated, key=lambda one: one[0].cost(costs) - MISTAKE * one[1])
    return _node(best, features), best.cost(costs), best, right


def computed(problem: Problem) -> Iterator[Fit]:
    scope, numbers = problem.scope, problem.of_kind(int, float)
    examples = spread([at for at in numbers if abs(numbers[at]) < 1e15], _EXAMPLES)
    if not examples:
        return
    wanted = _column(problem.wanted, examples)
    features = _plain_features(problem, examples)
    for stage in range(4):
        if stage == 1:
            features += _loop_sums(scope, scope.near(list)[:4] or scope.held_lists(), examples)
        elif stage == 2:
            features += _products(scope, _usable(features), examples, wanted)
        elif stage == 3:
            if scope.level or scope.search.op.writes:
                return
            features = _plain_features(problem, examples) + list(_aggregates(scope, examples))
        found = (
            None
            if scope.search.exhausted
            else _solved(scope, features, wanted, longer=stage >= 2 and (not problem.depth or len(examples) > 15))
        )
        if found is not None and found[3] >= max(0.25 * len(examples), min(len(examples), 2 + bool(problem.depth))):
            node, cost, best, _ = found
            fit = _rounded(problem, call("abs", node) if best.absolute else node, cost)
            if best.absolute and fit.errors < 0.2 * len(problem.live):
                scope.remember(node, problem.name)
            yield fit


def times(problem: Problem) -> Iterator[Fit]:
    """A time that is another in a new spelling, or lies at some distance from it."""
    moments = {at: found for at, value in problem.of_kind(str, int, float).items() if (found := read_time(value))}
    if len(moments) < 0.7 * len(problem.live):
        return
    spelling = Counter(found[1] for found in moments.values()).most_common(1)[0][0]
    examples = spread(list(moments), _EXAMPLES)
    features = []
    for term in problem.terms:
        if term.cost < 7 and any(read_time(term.values[at]) for at in examples[:6]):
            values = [seconds(value) if read_time(value) else None for value in term.values]
            features.append(Feature(call("seconds", term.node), term.cost + 0.5, _column(values, examples)))
    spans = [
        Feature(call("-", late.node, early.node), late.cost + early.cost, late.column - early.column)
        for late in features[:8]
        for early in features[:8]
        if late is not early
    ]
    for one in _plain_features(problem, examples):
        for unit in (1, 60, 3600, 86400, 604800) if one.cost <= 4 else ():
            spans.append(Feature(call("*", one.node, lit(unit)), one.cost + 2, one.column * unit))
    wanted = np.array([seconds(problem.wanted[at]) for at in examples])
    solved = _solved(problem.scope, features + spans, wanted, longer=False) if features else None
    if solved is not None:
        yield problem.judge(call("time", solved[0], lit(spelling)), solved[1] + 1)
