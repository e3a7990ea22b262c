"""Find a condition that tells two sets of examples apart."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolfarm.environments.rules.syntax import Node, join, negate
from toolfarm.synth.learn.search.predicates import Predicates
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import Mask

_BEAM = 4
_LONGEST = 3


class Condition(NamedTuple):
    node: Node
    cost: float
    holds: Mask
    length: int = 1


class PredicateMatrix:
    """Predicates and their negations as a matrix, so that one product counts what each says of a set of examples."""

    def __init__(self, known: Predicates, discount: Callable[[Node], float] | None = None) -> None:
        self.known, self.discount = known, discount
        self.count = len(known.rows)
        self.matrix = np.array(known.rows, dtype=np.float32).reshape(self.count, known.scope.size)
        self.costs = np.array(known.costs * 2, dtype=np.float64)

    def literal(self, at: int) -> Condition:
        node, row = self.known.nodes[at % self.count], self.known.rows[at % self.count]
        cost = float(self.costs[at]) - (self.discount(node) if self.discount else 0)
        return Condition(node, cost, row) if at < self.count else Condition(negate(node), cost, ~row)

    def counts(self, examples: Mask) -> NDArray[np.float64]:
        yes = (self.matrix @ examples.astype(np.float32)).astype(np.float64)
        self.known.scope.search.work += self.matrix.size // 2000
        return np.concatenate([yes, examples.sum() - yes])

    def conjunction(
        self, yes: Mask, no: Mask, gain: float, penalty: float, longest: int = _LONGEST
    ) -> tuple[float, Condition] | None:
        """The conjunction worth most: `gain` for each of `yes` that it takes, less `penalty` for each of `no`."""
        best: tuple[float, Condition] | None = None
        beam: list[list[Condition]] = [[]]
        for _ in range(longest if self.count else 0):
            promising: list[tuple[float, list[Condition]]] = []
            for parts in beam:
                within = np.logical_and.reduce([yes | no, *(part.holds for part in parts)])
                right, wrong = self.counts(yes & within), self.counts(no & within)
                spent = sum(part.cost for part in parts)
                worth = gain * right - penalty * wrong - self.costs - spent
                for at in np.argsort(-worth, kind="stable")[: 12 if self.discount else 1].tolist():
                    last = self.literal(at)
                    value = float(worth[at] + self.costs[at]) - last.cost
                    if right[at] and (best is None or value > best[0] + 1e-9):
                        best = value, _all_of([*parts, last])
                before = ((yes & within).sum() + 1e-9) / (within.sum() + 1e-9)
                promise = right * np.log2((right + 1e-9) / (right + wrong + 1e-9) / before) - 0.25 * self.costs
                promise[(wrong == 0) | (right == 0)] = -1e9
                for at in np.argsort(-promise, kind="stable")[:_BEAM].tolist():
                    ceiling = gain * right[at] - self.costs[at] - spent
                    if promise[at] > -3 and (best is None or ceiling - 2 > best[0]):
                        promising.append((float(promise[at]), [*parts, self.literal(at)]))
            beam = [parts for _, parts in sorted(promising, key=lambda one: -one[0])[:_BEAM]]
        return best


def _all_of(parts: list[Condition]) -> Condition:
    holds = np.logical_and.reduce([part.holds for part in parts])
    return Condition(join("and", [part.node for part in parts]), sum(part.cost for part in parts), holds, len(parts))


def separate(scope: Scope, yes: Mask, no: Mask) -> Condition | None:
    """A condition that holds for `yes` and not for `no`, if one is worth its length."""
    if not yes.any() or not no.any() or scope.search.exhausted:
        return None
    known = scope.questions()
    scope.search.work += 3000
    known.add_bounds(*((yes, no) if yes.sum() < no.sum() else (no, yes)))
    questions = PredicateMatrix(known)
    found = [_cover(questions, yes, no)]
    if (inverse := _cover(questions, no, yes)) is not None:
        found.append(Condition(negate(inverse.node), inverse.cost, ~inverse.holds, inverse.length))
    usable = [one for one in found if one is not None and _is_telling(one, yes, no)]
    return min(usable, key=lambda one: one.cost + 4 * ((yes & ~one.holds) | (no & one.holds)).sum(), default=None)


def _bits(count: int, chosen: int) -> float:
    return math.log2(math.comb(count, chosen))


def _is_telling(condition: Condition, yes: Mask, no: Mask) -> bool:
    """Whether the condition and its exceptions are a shorter description than a list of the examples."""
    count, fewer = int(yes.sum() + no.sum()), int(min(yes.sum(), no.sum()))
    wrong = int(((yes & ~condition.holds) | (no & condition.holds)).sum())
    saved = _bits(count, fewer) - _bits(count, wrong)
    return wrong <= 0.25 * fewer and saved + 3 > condition.cost + max(0, condition.cost - 6) + 2 * (
        condition.length - 1
    )


def _cover(questions: PredicateMatrix, yes: Mask, no: Mask) -> Condition | None:
    weight = float(np.clip(np.log2((yes.sum() + no.sum()) / yes.sum()) + 2, 3, 5))
    parts: list[Condition] = []
    while yes.any() and len(parts) < 4:
        best = questions.conjunction(yes, no, weight, weight * 1.5)
        if best is None or best[0] <= (0 if parts else -3):
            break
        parts.append(best[1])
        yes, no = yes & ~best[1].holds, no & ~best[1].holds
    if not parts:
        return None
    holds = np.logical_or.reduce([part.holds for part in parts])
    node = join("or", [part.node for part in parts])
    return Condition(node, sum(part.cost for part in parts), holds, sum(part.length for part in parts))
