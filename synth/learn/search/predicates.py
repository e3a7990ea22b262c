"""The yes-or-no questions that can be asked in a scope, with their answers on each example."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import ABSENT, Json, is_number
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import Node, call, lit, negate, operator_of, tables_read, walk
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.search.pool import TermPool
from toolfarm.synth.learn.search.terms import ASIDE, NEAR, Mask, Term, spread

_BASE = 2.0
_CHOICES = re.compile(r"""(?<![\w.\-])(?:['"`]?[\w.\-]*\w['"`]?(?:, | ?\| ?))+['"`]?[\w.\-]*\w['"`]?""")
_QUANTITIES = 70


class Predicates:
    def __init__(self, scope: TermPool, discount: Callable[[Node], float] | None = None) -> None:
        self.scope, self.discount = scope, discount
        self.nodes: list[Node] = []
        self.costs: list[float] = []
        self.rows: list[Mask] = []
        self.quantities: list[tuple[Term, NDArray[np.float64], str]] = []
        """The terms that can be ordered, their values as numbers, and what they measure."""
        self._positions: dict[bytes, int] = {}
        self._items: list[Term] = []
        self._containers: list[Term] = []
        self._done = 0

    def catch_up(self) -> None:
        """Ask about the terms that were added since the last time."""
        while self._done < len(self.scope.terms):
            self._ask(self.scope.terms[self._done], self._done)
            self._done += 1

    def add(self, node: Node, cost: float, answers: Mask | list[Json]) -> None:
        row = np.array(list(map(bool, answers)), dtype=bool) if isinstance(answers, list) else answers
        self.scope.search.work += len(row) // (2 if isinstance(answers, list) else 20)
        if len(row) and row[0]:
            row, node = ~row, negate(node)
        if not row.any():
            return
        at = self._positions.setdefault(row.tobytes(), len(self.nodes))
        if at == len(self.nodes):
            self.nodes.append(node)
            self.costs.append(cost)
            self.rows.append(row)
        elif cost < self.costs[at] + 3 * bool(self.discount) and self._is_better(node, cost, at):
            self.nodes[at], self.costs[at] = node, cost

    def _is_better(self, node: Node, cost: float, at: int) -> bool:
        return not self.discount or cost - self.discount(node) < self.costs[at] - self.discount(self.nodes[at])

    def _test(self, cost: float, function: str, *operands: Term | Json) -> None:
        node = call(function, *(one.node if isinstance(one, Term) else lit(one) for one in operands))
        columns = [one.values if isinstance(one, Term) else [one] * self.scope.size for one in operands]
        cost += _BASE + sum(one.cost for one in operands if isinstance(one, Term))
        self.add(node, cost, list(map(total(function), *columns)))

    def _ask(self, term: Term, position: int) -> None:
        mints = self.scope.search.mints
        if term.name == "_tally":
            return
        if any(operator_of(mints[name][0]) in ("fresh", "now") for name in term.variables & mints.keys()):
            return
        # A long expression is absent whenever one of its parts is, and the part is the better reason.
        cost = _BASE + term.cost + min(3, sum(1 for _ in walk(term.node)) // 14) - (term.node[0] == "row")
        if type(ABSENT) in term.kinds or type(None) in term.kinds:
            given = [value is not ABSENT and value is not None for value in term.values]
            self.add(call("exists", term.node), cost - 1, given)
        self.add(term.node, cost - (0.5 if bool in term.kinds or term.is_container else 0), term.values)
        if term.is_key or float in term.kinds or bool in term.kinds:
            self._constants(term)
            self._order(term)
        self._equalities(term, position)
        if term.is_key and term.cost <= NEAR + 2:
            for other in self._containers:
                self._membership(term, other)
            self._items.append(term)
        if str in term.kinds and term.cost < 5 and any("\n" in str(value) for value in spread(term.values, 10)):
            for part in self.scope.near(str):
                self._test(0, "contains", term, part)
        if term.is_container:
            for other in self._items:
                self._membership(other, term)
            for other in self._containers if list in term.kinds else ():
                if list in other.kinds and min(term.cost, other.cost) <= NEAR:
                    self._inclusion(*sorted((term, other), key=lambda one: one.cost))
            self._containers.append(term)
        if term.cost <= NEAR:
            self._forms(term)

    def _constants(self, term: Term) -> None:
        numbers, first, times = np.unique(term.ids, return_index=True, return_counts=True)
        is_label = len(numbers) <= 3 + self.scope.size // 12
        if term.cost > NEAR + 2 and (not is_label or ASIDE in term.sources or float in term.kinds):
            return
        for at in sorted(range(len(numbers)), key=lambda at: (-times[at], first[at]))[: 8 if is_label else 2]:
            value = term.values[first[at]]
            if type(value) in (str, int, float, bool) and times[at] > 1 and len(str(value)) < 80:
                is_data = (not is_label) + (type(value) is str and bool(re.search(r"\d\d|@", value)))
                cost = _BASE + term.cost + 1.1 + 3 * is_data - priors.related(term.name, "status_state")
                self.add(call("==", term.node, lit(value)), cost, term.ids == numbers[at])

    def _equalities(self, term: Term, position: int) -> None:
        if bool in term.kinds or term.cost > 10 or term.name in ("length", "_step"):
            return
        equal = self.scope.matrix[:position] == term.ids
        times = (equal & (term.ids != 0)).sum(axis=1)
        self.scope.search.work += position // 4
        for at in np.flatnonzero(times > 1).tolist():
            other = self.scope.terms[at]
            cost = term.cost + other.cost + 2 * (not priors.related(term.name, other.name))
            if cost < 14 and other.name not in ("length", "_step"):
                self.add(call("==", other.node, term.node), _BASE + 0.75 * cost, equal[at])

    def _order(self, term: Term) -> None:
        given = [value for value in spread(term.values, 20) if value is not ABSENT and value is not None]
        is_time = str in term.kinds and bool(given) and sum(bool(read_time(one)) for one in given) > 0.7 * len(given)
        if not (is_time or term.is_number) or (len(self.quantities) > _QUANTITIES and term.cost > NEAR + 2):
            return
        measure = "time" if is_time else "step" if term.name == "_step" else "number"
        read: Callable[[Json], float] = _moment if is_time else _amount
        column, node = np.array(list(map(read, term.values))), term.node
        if measure == "step":
            column, node = np.nan_to_num(column), call("default", node, lit(0))
        for other, against, what in self.quantities:
            cost = _BASE + 0.75 * (term.cost + other.cost) + (not priors.related(term.name, other.name))
            if what == measure and cost < 15 and "length" not in (term.name, other.name):
                left = call("default", other.node, lit(0)) if measure == "step" else other.node
                if measure == "step":
                    cost = 2.8 if all(map(priors.is_session, tables_read([node, left]))) else cost - 3
                self.add(call("<", left, node), cost, against < column - 1e-9)
                self.add(call("<", node, left), cost, column < against - 1e-9)
        self.quantities.append((term, column, measure))
        if measure == "number":
            self.add(call("<", node, lit(0)), _BASE + term.cost + 1, column < 0)
            self.add(call(">", node, lit(0)), _BASE + term.cost + 1, column > 0)

    def _membership(self, item: Term, container: Term) -> None:
        is_held = not container.table and container.cost and not item.probes.isdisjoint(container.members)
        if is_held and id(container) not in item.sources and ASIDE not in container.sources:
            self._test(-1, "in", item, container)

    def _inclusion(self, part: Term, whole: Term) -> None:
        pairs = [(a, b) for a, b in spread(list(zip(part.values, whole.values)), 20) if type(a) is type(b) is list]
        if any(a and a[0] in b for a, b in pairs):
            self._test(0, "remove", part, whole)
            self._test(0.2, "without", part, whole)

    def _forms(self, term: Term) -> None:
        """Whether an argument is well formed."""
        if len(term.kinds - {type(ABSENT), type(None)}) > 1:
            for kind in ("text", "object", "list", "number"):
                self._where_given(term, call("!=", call("kind", term.node), lit(kind)), 1.5)
        texts = [value for value in term.values if type(value) is str]
        if not texts:
            return
        tests = [call("strip", term.node), call("exists", call("number", term.node))]
        if any("@" in text for text in texts):
            tests.append(call("is_email", term.node))
        if any(text[:1] in ("{", "[") for text in texts):
            tests.append(call("exists", call("parsed", term.node)))
        if any(re.search(r"[=<>]| (eq|like) ", text) for text in spread(texts, 20)):
            tests += [call("is_condition", term.node, lit(quoted)) for quoted in (False, True)]
        if any(map(read_time, spread(texts, 20))):
            tests += [call("exists", call("seconds", term.node)), call("is_iso", term.node)]
        shapes = Counter(map(total("shape"), texts))
        common = [shape for shape, times in shapes.most_common(2) if times > 0.25 * len(texts)]
        for test in tests:
            self._where_given(term, negate(test), 1)
        for shape in common:
            self._where_given(term, call("!=", call("shape", term.node), lit(shape)), 3)
        starts = Counter(found[0] for text in texts if (found := re.match(r"\W|[A-Za-z]+(?=[_:\-])", text)))
        for start, _ in starts.most_common(4):
            self._test(3, "starts", term, start)

    def _where_given(self, term: Term, test: Node, cost: float) -> None:
        node = ("and", call("exists", term.node), test) if term.kinds & {type(ABSENT), type(None)} else test
        answers = zip(term.values, self.scope.evaluate(test))
        self.add(
            node,
            _BASE + term.cost + cost,
            [value is not ABSENT and value is not None and yes for value, yes in answers],
        )

    def add_bounds(self, odd: Mask, usual: Mask, max_cost: float = NEAR) -> None:
        """Ask whether a value lies outside what the usual examples have, where some of the odd ones do."""
        refusals = [self.scope.events[at] for at in np.flatnonzero(odd)[:2].tolist()]
        said = [re.findall(r"\d+(?:\.\d+)?", str(one.value)[:400]) for one in refusals if one.outcome.refused]
        named = [float(number) for number in said[0] if number in said[-1]] if said else []
        for term, column, measure in self.quantities:
            within = column[usual & ~np.isnan(column)]
            if measure == "step" or len(within) < 3 or term.cost > 8:
                continue
            above, below = column[odd & (column > within.max())], column[odd & (column < within.min())]
            tests: list[tuple[Node, Mask]] = []
            if len(above):
                high = _roundest(float(within.max()), float(above.min()), named)
                tests.append((call(">", _measured(term, measure), lit(high)), column > high))
            if len(below):
                low = -_roundest(-float(within.min()), -float(below.max()), [-one for one in named])
                tests.append((call("<", _measured(term, measure), lit(low)), column < low))
            for node, row in tests:
                self.add(node, _BASE + term.cost + 3, row)
            if len(tests) == 2:
                self.add(("or", tests[1][0], tests[0][0]), _BASE + term.cost + 3.5, tests[0][1] | tests[1][1])
        for term in self.scope.terms:
            if term.cost <= max_cost and not term.table and (str in term.kinds or list in term.kinds):
                self._allowed(term, odd, usual)

    def _named_choices(self, odd: Mask, seen: Counter[str]) -> list[str] | None:
        """The list that a refusal itself gives of what it would have accepted, if it has all that was."""
        events = [self.scope.events[at] for at in np.flatnonzero(odd)[:1].tolist()]
        for listed in (run for one in events if one.outcome.refused for run in _CHOICES.findall(str(one.value)[:2000])):
            choices = [choice.strip("'\"`") for choice in re.split(r", | ?\| ?", listed)]
            if seen and seen.keys() <= {*choices}:
                return choices
        return None

    def _allowed(self, term: Term, odd: Mask, usual: Mask) -> None:
        is_list = list in term.kinds
        chosen = [term.values[at] for at in np.flatnonzero(usual).tolist()]
        items = [item for value in chosen if type(value) is list for item in value] if is_list else chosen
        seen = Counter(item for item in items if type(item) is str)
        listed = self.scope.search.op.properties.get(term.name, {}).get("enum") if term.cost == 1 else None
        listed = listed or (self._named_choices(odd, seen) if term.cost <= NEAR else None)
        if type(listed) is list and all(item in listed for item in seen):
            allowed, cost = listed, 0.0
        elif 0 < len(seen) <= 14 and sum(times == 1 for times in seen.values()) <= 0.12 * seen.total():
            allowed, cost = sorted(seen), 2 + sum(3 if re.search(r"\d\d|@|\S \S+ \S+ ", text) else 0.6 for text in seen)
        else:
            return
        if is_list:
            self._test(cost, "without", term, allowed)
        elif any(term.values[at] not in allowed for at in np.flatnonzero(odd).tolist()):
            self._where_given(term, negate(call("in", term.node, lit(allowed))), cost)


def _amount(value: Json) -> float:
    return float(value) if is_number(value) and abs(value) < 1e18 else math.nan


def _moment(value: Json) -> float:
    return seconds(value) if type(value) is str and read_time(value) else math.nan


def _measured(term: Term, measure: str) -> Node:
    return call("seconds", term.node) if measure == "time" else term.node


def _roundest(low: float, high: float, named: list[float]) -> float:
    """From `low` up to, but not, `high`: a number that the refusal names, or else the one with the fewest digits."""
    for number in named:
        if low <= number < high:
            return int(number) if number == int(number) else number
    for power in range(12, -3, -1):
        for unit in (10.0**power, 10.0**power / 2):
            rounded = round(math.ceil(low / unit - 1e-9) * unit, 4)
            if low <= rounded < high:
                return int(rounded) if rounded == int(rounded) else rounded
    return low
