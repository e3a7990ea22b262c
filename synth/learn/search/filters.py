"""Find the condition that a list's items had to meet: a clause for each argument, and constant ones."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, Json, is_number, key_text
from toolfarm.environments.rules.filters import mentions, search_terms
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import Node, call, get, join, lit, negate, var
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.schema.candidates import is_map
from toolfarm.synth.learn.search.problem import present
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import MISTAKE, NEAR, Mask, Term, spread

_SEARCHES = "query_search_keyword_text_term_q_contains_pattern"


class Column(NamedTuple):
    node: Node
    path: str
    values: list[Json]
    cost: float = 1


class Clause(NamedTuple):
    node: Node
    cost: float
    holds: Mask


def columns_of(item: Node, items: list[Json]) -> list[Column]:
    """The fields of the items, one level deep. Bare items are their own only column."""
    sample = [one for one in spread(items, 150) if type(one) is dict]
    if not sample:
        return [Column(item, "", items)]
    columns = []
    for name, _ in Counter(name for one in sample for name in one if name != "_unsure").most_common(60):
        values = [one.get(name, ABSENT) if type(one) is dict else ABSENT for one in items]
        columns.append(Column(get(item, name), name, values))
        inner = [one[name] for one in sample if type(one.get(name)) is dict]
        for part in (
            list(dict.fromkeys(part for one in inner for part in one))[:10] if inner and not is_map(inner) else ()
        ):
            nested = [value.get(part, ABSENT) if type(value) is dict else ABSENT for value in values]
            columns.append(Column(get(get(item, name), part), f"{name}.{part}", nested, 1.3))
    return columns


class Filter:
    """Items beside their examples. The first `count` were chosen, and the rest were not."""

    def __init__(self, scope: Scope, variable: str, pairs: list[tuple[int, Json]], count: int) -> None:
        self.scope, self.item = scope, var(variable)
        self.examples = np.array([at for at, _ in pairs], dtype=int)
        self.items = [item for _, item in pairs]
        self.chosen = np.arange(len(pairs)) < count
        self.count = count
        self.columns = columns_of(self.item, self.items)
        self.whole = Column(self.item, "", self.items, 2)
        self._add_named_columns()

    def beside(self, term: Term) -> list[Json]:
        return list(map(term.values.__getitem__, self.examples.tolist()))

    def _add_named_columns(self) -> None:
        """An argument may name the field to look in."""
        holders = [self.whole, *(one for one in self.columns if dict in map(type, one.values[:50]))]
        for term in self.scope.near(str):
            names = self.beside(term)
            for column in [one for one in self.columns if one.path and "/" in str(one.values[0])[:200]]:
                inside = list(map(total("relative"), column.values, names))
                if ABSENT not in inside[: self.count]:
                    self.columns.append(Column(call("relative", column.node, term.node), "", inside, 1))
            for holder in holders:
                probes = spread(range(self.count), 12)
                if 2 * sum(total("field")(holder.values[at], names[at]) is not ABSENT for at in probes) > len(probes):
                    values = list(map(total("field"), holder.values, names))
                    self.columns.append(Column(call("field", holder.node, term.node), "", values, 1.5))

    def learn(self) -> list[Clause]:
        terms = [term for term in self.scope.terms if term.cost and not term.table]
        far = [term for term in terms if NEAR < term.cost < 7.5 and (term.is_key or list in term.kinds)]
        terms = [term for term in terms if term.cost <= NEAR][:40] + sorted(far, key=lambda term: term.cost)[:60]
        tests = [(term, found) for term in terms if (found := self._tests(term))]
        fixed = list(self._fixed_clauses())
        clauses: list[Clause] = []
        left = ~self.chosen
        while left.any() and len(clauses) < 10:
            offers = fixed + [clause for term, found in tests for clause in self._clauses(term, found, left)]
            weights = left / np.maximum(1, np.bincount(self.examples, left))[self.examples]
            worths = [
                MISTAKE * (weights[~one.holds].sum() - 2 * len(np.unique(self.examples[self.chosen & ~one.holds])))
                - one.cost
                for one in offers
            ]
            if not offers or max(worths) <= 0:
                break
            clauses.append(offers[int(np.argmax(np.round(worths, 6)))])
            left = left & clauses[-1].holds
        return clauses

    def _tests(self, term: Term) -> list[Clause]:
        """The tests against this term that some chosen items pass."""
        wanted = self.beside(term)
        uncovered = np.array([present(value) and value != "" and value != [] for value in wanted]) & self.chosen
        found: dict[str, Clause] = {}
        for _ in range(3 if term.cost <= NEAR else 1):
            probes, size = spread(np.flatnonzero(uncovered).tolist(), 16), len(found)
            for node, cost, test, values, share in self._candidates(term, wanted, probes) if probes else ():
                passed = sum(bool(test(values[at], wanted[at])) for at in probes)
                self.scope.search.work += len(probes) // 2
                if passed > share * len(probes) and repr(node) not in found:
                    holds = np.array(list(map(bool, map(test, values, wanted))), dtype=bool)
                    self.scope.search.work += len(values) // 2
                    found[repr(node)] = Clause(node, cost + term.cost, holds)
            for clause in found.values():
                uncovered &= ~clause.holds
            if len(found) == size:
                break
        return list(found.values())

    def _candidates(
        self, term: Term, wanted: list[Json], probes: list[int]
    ) -> Iterator[tuple[Node, float, Callable[[Json, Json], Json], list[Json], float]]:
        """Tests with their cost, their function, the column that they read and the share of probes to exceed."""
        given, is_near = wanted[probes[0]], term.cost <= NEAR
        is_search = priors.related(term.name, _SEARCHES)

        def test(column: Column, name: str, cost: float, share: float = 0, *more: Json) -> Json:
            apply = total(name)
            cost += column.cost + (not priors.related(term.name, column.path) and not is_search)
            node = call(name, column.node, term.node, *map(lit, more))
            return node, cost, (lambda a, b: apply(a, b, *more)) if more else apply, column.values, share

        for column in self.columns:
            held = [column.values[at] for at in probes if present(column.values[at])]
            if not held:
                continue
            is_list = type(held[0]) is list
            if type(given) is list:
                yield test(column, "overlaps" if is_list else "in", 1, 0 if is_near else 0.2)
                yield from [test(column, "includes", 0.9, 0.8)] * is_list
            elif not is_near:
                yield test(column, "holds" if is_list else "==", 1, 0.3)
            elif type(given) is not dict:
                yield from self._scalar_tests(column, term, wanted, probes, held[0], test, is_search)
        if is_near and type(given) is dict:
            yield test(self.whole, "fits", 0, 0.8)
        if is_near and type(given) is str and self.columns[0].path:
            yield from (test(self.whole, "where", fold / 2, 0.7, fold) for fold in (False, True))
            if any(type(text := wanted[at]) is str and len(search_terms(text)) + (":" in text) > 1 for at in probes):
                yield test(
                    self.whole,
                    "search",
                    3 if any(":" in str(wanted[at]) for at in probes) else 14,
                    0.7,
                    self._meanings(wanted),
                )

    def _scalar_tests(
        self, column: Column, term: Term, wanted: list[Json], probes: list[int], held: Json, test: Json, is_search: bool
    ) -> Iterator[Json]:
        given = wanted[probes[0]]
        texts = [wanted[at] for at in probes if type(wanted[at]) is str]
        if any(present(column.values[at]) and mentions(column.values[at], wanted[at]) for at in probes):
            is_plain = type(held) is not list and type(held) is not dict
            share = 0 if type(given) is str else 0.5
            yield test(column, "==" if is_plain else "holds", 1 + is_search, share)
            yield from [test(column, "alike", 1.1 + is_search, share)] * is_plain
            if texts:
                yield test(column, "mentions", 1.5 - is_search)
                yield test(column, "contains", 1.8 - is_search, 0.5 * is_plain)
            if texts and type(held) is str:
                yield from (test(column, name, 1.6, 0.8) for name in ("starts", "ends"))
                yield from (test(column, name, 1.7, 0.8) for name in ("child_of", "below") if "/" in held)
        if any(" " in text for text in texts):
            yield from (test(column, "mentions_words", 2.5, 0.4, every) for every in (True, False))
        if any("*" in text or "%" in text for text in texts) and type(held) is str:
            yield from (test(column, name, 1.5, 0.6) for name in ("wildcard", "glob"))
        if any("," in text for text in texts):
            yield test(column, "listed_in", 2, 0.6)
        if (is_number(given) and (is_number(held) or priors.related(term.name, column.path))) or (
            read_time(given) and read_time(held)
        ):
            if not priors.is_bookkeeping(term.name):
                yield from (test(column, sign, 2 + len(sign) % 2 / 5, 0.85) for sign in (">=", "<=", ">", "<"))
            if type(given) is str and len(given) == 10 and len(str(held)) > 10:
                yield test(column, "by_day", 2.3, 0.85)

    def _meanings(self, queries: list[Json]) -> dict[str, Json]:
        """For a search box: the fields that each prefix looks in, and what each other term stands for."""
        uses: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for at, query in enumerate(queries):
            for prefix, text in search_terms(query) if type(query) is str else ():
                uses[prefix.lower()].append((at, text))
        meanings: dict[str, Json] = {}
        columns = [column for column in self.columns if column.path]
        for prefix, used in uses.items():
            left = [(at, text) for at, text in used if at < self.count]
            others = spread([(at, text) for at, text in used if at >= self.count], 200)
            noise = {one.path: sum(mentions(one.values[at], text) for at, text in others) for one in columns}
            meanings[prefix], needed = [], len(left)
            is_switch = bool(prefix) and len({text for _, text in used}) < 3 and prefix in ("is", "has")
            while left and len(meanings[prefix]) < 6 and not is_switch:
                found = {one.path: sum(mentions(one.values[at], text) for at, text in left) for one in columns}
                best = max(
                    columns, key=lambda one: found[one.path] / (1 + noise[one.path]) + 0.1 * (one.path == prefix)
                )
                if found[best.path] < (0.5 * needed if prefix and not meanings[prefix] else 1):
                    break
                meanings[prefix].append(best.path)
                left = [(at, text) for at, text in left if not mentions(best.values[at], text)]
            for text in dict.fromkeys(text for _, text in left if prefix and not meanings[prefix]):
                rows = np.zeros(len(queries), dtype=bool)
                rows[[at for at, other in used if other == text]] = True
                flags = [
                    one
                    for one in columns
                    if len({repr(one.values[at]) for at in np.flatnonzero(rows & self.chosen)}) == 1
                ]
                first = int(np.flatnonzero(rows)[0])
                flags = [one for one in flags if type(one.values[first]) is bool]
                flag = max(
                    flags,
                    key=lambda one: sum(one.values[at] != one.values[first] for at in np.flatnonzero(rows)),
                    default=None,
                )
                meanings[f"{prefix}:{text}".lower()] = {flag.path: flag.values[first]} if flag else {}
        return meanings

    def _clauses(self, term: Term, tests: list[Clause], left: Mask) -> Iterator[Clause]:
        wanted = self.beside(term)
        is_blank = any(value in ("", []) for value in term.values)
        unused = np.array([not value if is_blank else not present(value) for value in wanted], dtype=bool)
        is_optional = bool((unused & self.chosen).any()) and term.cost <= NEAR
        skip = Clause(negate(term.node if is_blank else call("exists", term.node)), 0, unused)
        needed = self.chosen & ~unused if is_optional else self.chosen
        single = max(
            tests, key=lambda one: 5 * (one.holds & needed).sum() - 0.01 * (one.holds & left).sum() - 0.001 * one.cost
        )
        several: list[Clause] = []
        passed = np.zeros(len(wanted), dtype=bool)
        while (needed & ~passed).any() and len(several) < 6:
            todo, still = needed & ~passed, left & ~passed & ~unused
            best = max(
                tests, key=lambda one: (one.holds & todo).sum() / (1 + (one.holds & still).sum()) - 0.01 * one.cost
            )
            if not (best.holds & todo).any():
                break
            several.append(best)
            passed = passed | best.holds
        for one in list(several):
            others = [other.holds for other in several if other is not one]
            if others and not (one.holds & needed & ~np.logical_or.reduce(others)).any():
                several = [other for other in several if other is not one]
        for parts in ([single], several):
            parts = [skip] * is_optional + parts + self._exemptions(term, wanted, parts, needed)
            if len(parts) > is_optional:
                holds = np.logical_or.reduce([one.holds for one in parts])
                yield Clause(join("or", [one.node for one in parts]), sum(one.cost for one in parts), holds)

    def _exemptions(self, term: Term, wanted: list[Json], parts: list[Clause], needed: Mask) -> list[Clause]:
        """A value such as "all" may switch a filter off."""
        missed = np.flatnonzero(needed & ~np.logical_or.reduce([~needed, *(one.holds for one in parts)])).tolist()
        words = {key_text(wanted[at]) for at in missed}
        if (
            len(words) != 1
            or term.cost > NEAR
            or len(set(self.examples[missed])) < 2
            or type(wanted[missed[0]]) is not str
        ):
            return []
        word = wanted[missed[0]]
        return [Clause(call("==", term.node, lit(word)), 3, np.array([value == word for value in wanted], dtype=bool))]

    def _fixed_clauses(self) -> Iterator[Clause]:
        """Tests that need no argument, or that one value of an argument switches on."""
        tests = [test for column in self.columns for test in self._constant_tests(column)]
        amounts = [one for one in self.columns if all(map(is_number, one.values)) and not priors.is_id(one.path)][:6]
        for first, second in permutations(amounts, 2):
            for sign in ("<=", "<"):
                holds = np.array(list(map(total(sign), first.values, second.values)), dtype=bool)
                tests += [Clause(call(sign, first.node, second.node), 5 + len(sign) % 2 / 5, holds)] * (not holds.all())
        yield from (test for test in tests if test.holds[self.chosen].mean() > 0.97)
        for term in self.scope.terms:
            ids = term.ids[self.examples]
            numbers, firsts = np.unique(ids, return_index=True)
            if term.cost != 1 or term.is_container or not 1 < len(numbers) <= 8:
                continue
            for number, first in zip(numbers, firsts):
                group, value = ids == number, term.values[self.examples[first]]
                other = call("exists", term.node) if value is ABSENT else call("!=", term.node, lit(value))
                if type(value) is bool or (value is ABSENT and bool in term.kinds):
                    group = np.array([bool(one) == bool(value) for one in self.beside(term)], dtype=bool)
                    other = negate(term.node) if value else term.node
                for test in tests if (group & self.chosen).any() else ():
                    if test.holds[group & self.chosen].all() and not test.holds[group].all():
                        yield Clause(("or", other, test.node), test.cost + 4, test.holds | ~group)

    def _constant_tests(self, column: Column) -> Iterator[Clause]:
        if any(type(value) is dict for value in column.values[:20]):
            return
        truth = np.array(list(map(bool, column.values)), dtype=bool)
        if truth.any() and not truth.all():
            yield Clause(column.node, 3, truth)
            yield Clause(negate(column.node), 3, ~truth)
        texts = [
            leaf for value in column.values for leaf in (value if type(value) is list else [value]) if type(leaf) is str
        ]
        words = list(dict.fromkeys(texts))
        is_list = any(type(value) is list for value in column.values)
        for word in words if 1 < len(words) + is_list <= 8 and len(texts) > 2 * len(words) else ():
            node = call("in", lit(word), column.node) if is_list else call("==", column.node, lit(word))
            holds = np.array([word in v if type(v) is list else v == word for v in column.values], dtype=bool)
            yield Clause(node, 3.5, holds)
            yield Clause(negate(node), 5, ~holds)
