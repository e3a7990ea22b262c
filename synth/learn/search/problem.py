"""A problem for the search, and the measure by which answers to it are compared."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from toolfarm.common.values import ABSENT, Json, Path
from toolfarm.environments.rules.syntax import Node
from toolfarm.synth.learn.dataset import UNKNOWN, Projection
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import Fit, Ids, Mask, Term


@dataclass(eq=False)
class Problem:
    scope: Scope
    wanted: list[Json]
    """For each example its value, or UNKNOWN."""
    solver: Callable[[Problem], Fit]
    name: str = ""
    old: Term | None = None
    """What the value was before the call."""
    projections: Mapping[Path, Projection] = field(default_factory=dict)
    """Where below this value there are records."""
    depth: int = 0
    """How many conditions it lies under."""
    is_piece: bool = False
    """It is a part of a text or list that is not to be split again."""

    @cached_property
    def live(self) -> list[int]:
        return [at for at, value in enumerate(self.wanted) if value is not UNKNOWN]

    @cached_property
    def mask(self) -> Mask:
        return np.array([value is not UNKNOWN for value in self.wanted], dtype=bool)

    @cached_property
    def ids(self) -> Ids:
        return np.where(self.mask, self.scope.search.interner.many(self.wanted), -1).astype(np.int32)

    @property
    def terms(self) -> list[Term]:
        """The scope's terms, after the old value if there is one."""
        return self.scope.terms if self.old is None else [self.old, *self.scope.terms]

    def of_kind(self, *kinds: type) -> dict[int, Json]:
        return {at: self.wanted[at] for at in self.live if type(self.wanted[at]) in kinds}

    def solve(self) -> Fit:
        return self.solver(self)

    def only(self, mask: Mask) -> Problem:
        """The same problem, as one branch of a condition."""
        wanted = [value if keep else UNKNOWN for value, keep in zip(self.wanted, mask.tolist())]
        return dataclasses.replace(self, wanted=wanted, depth=self.depth + 1)

    def part(
        self,
        wanted: Mapping[int, Json],
        name: str | None = None,
        *,
        scope: Scope | None = None,
        old: Term | None = None,
        step: str | None = None,
        is_piece: bool = False,
    ) -> Problem:
        """The problem of a part of this value. `step` leads to that part in a result."""
        scope = scope or self.scope
        values = [wanted.get(at, UNKNOWN) for at in range(scope.size)]
        projections = {
            path[1:]: projection for path, projection in self.projections.items() if path and path[0] == step
        }
        name = self.name if name is None else name
        return Problem(scope, values, self.solver, name, old, projections, min(self.depth, 1), is_piece)

    def judge(self, node: Node, cost: float, values: list[Json] | None = None) -> Fit:
        values = self.scope.evaluate(node, self.live) if values is None else values
        self.scope.search.work += len(self.live)
        return self.fit(node, cost, self.scope.search.interner.many(values) == self.ids)

    def fit(self, node: Node, cost: float, hits: Mask) -> Fit:
        hits = hits & self.mask
        return Fit(node, cost, hits, float(len(self.live) - hits.sum()))

    def assembled(self, node: Node, cost: float, examples: Iterable[int], parts: list[tuple[Problem, Fit]]) -> Fit:
        """A value made of parts is right on those of `examples` where no part is wrong."""
        hits = np.zeros(self.scope.size, dtype=bool)
        hits[list(examples)] = True
        covered = float(hits.sum())
        for problem, fit in parts:
            wrong = np.flatnonzero(problem.mask & ~fit.hits)
            hits[wrong if problem.scope is self.scope else np.array(problem.scope.origin, dtype=int)[wrong]] = False
        shares = [fit.errors / max(1, len(problem.live)) for problem, fit in parts]
        whole = len(self.live) - float(hits.sum())
        partly = len(self.live) - covered * (1 - sum(shares) / max(1, len(shares)))
        doubts = sum(fit.errors - (problem.mask & ~fit.hits).sum() > 0.01 for problem, fit in parts)
        errors = (whole + min(whole, partly)) / 2 + min(1, doubts) * 0.1
        return Fit(node, cost + sum(fit.cost for _, fit in parts), hits, errors)


def present(value: Json) -> bool:
    return value is not ABSENT and value is not None and value is not UNKNOWN
