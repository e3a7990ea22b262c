"""Find the order in which a query's items are listed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import TypeAlias

import numpy as np

from toolfarm.common.values import ABSENT, Json, dig
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import NOTHING, Node, call, lit
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.search.filters import columns_of
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.terms import MISTAKE, Term, spread

Step: TypeAlias = tuple[Json, ...]
"""An operator that reorders a list, and its other operands: constants or terms."""


class Orders:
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
        if score < len(examples) - 1:
            chained = self.chained(examples)
            for steps in (chained, [("reverse",), *chained]):
                if (rating := self.score(steps, examples)) > score + 0.5 * len(steps):
                    best, score = steps, rating
        return best, score

    def chained(self, examples: list[int]) -> list[Step]:
        """Sort by the key that neighbours never contradict and that decides the most, then likewise among its ties."""
        pairs = spread([pair for at in examples for pair in pairwise(self.wanted[at])], 250)
        steps: list[Step] = []
        while len(pairs) > 2 and len(steps) < 4:
            keys: list[tuple[str, Json]] = [
                (path, f"{how} {way}".strip()) for path, how in self.keys for way in ("", "desc")
            ]
            ranked = [(path, _ranks(pairs, path)) for path, how in self.keys if not how]
            keys += [(path, ranks[:count]) for path, ranks in ranked for count in range(1, len(ranks))]
            self.scope.search.work += len(keys) * len(pairs) // 2
            best, most, ties = None, 2.0, pairs
            for path, how in keys:
                tied = [(a, b) for a, b in pairs if _level(a, path, how) == _level(b, path, how)]
                unequal = ((a, b) for a, b in pairs if _level(a, path, how) != _level(b, path, how))
                wrong = (total("sort")([b, a], path, how) != [a, b] for a, b in unequal)
                is_sound = next(islice(filter(None, wrong), (len(pairs) - len(tied)) // 30, None), None) is None
                if is_sound and (merit := len(pairs) - len(tied) - 2 * len(how) * (type(how) is list)) > most:
                    best, most, ties = ("sort", path, how), merit, tied
            if best is None:
                break
            steps, pairs = [best, *steps], ties
        return steps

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


def _level(item: Json, path: str, how: Json) -> Json:
    """The values that a ranking leaves out are all ties."""
    value = dig(item, path)
    return ABSENT if type(how) is list and value not in how else value


def _ranks(pairs: list[tuple[Json, Json]], path: str) -> list[str]:
    """An order of a field's few values, such as urgent before high before low."""
    values = [(dig(first, path), dig(second, path)) for first, second in pairs]
    counts = Counter((a, b) for a, b in values if type(a) is type(b) is str and a != b)
    labels = list(dict.fromkeys(label for pair in counts for label in pair))
    if not 2 < len(labels) <= 8:
        return []

    def lead(label: str) -> float:
        ahead, behind = (sum(times for pair, times in counts.items() if pair[side] == label) for side in (0, 1))
        return ahead / (ahead + behind)

    one_way = [pair for pair, times in counts.items() if times > 3 * counts[pair[::-1]]]
    return merge_orders(one_way, sorted(labels, key=lead, reverse=True))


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
