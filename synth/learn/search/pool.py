"""The terms that are known on some examples, and the account of the work that went into them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.functions import FUNCTIONS, total
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import Node, walk
from toolfarm.synth.learn.dataset import Answers, Dataset, Event, Op
from toolfarm.synth.learn.search.terms import NEAR, Ids, Interner, Term

WORK = 150_000
"""The unit of the budget, in values computed."""


@dataclass(eq=False)
class Search:
    """What the scopes of one attempt at one operation share."""

    dataset: Dataset
    op: Op
    thorough: bool = False
    """Whether to look far. Most operations need no more than a glance."""
    hidden: set[str] = field(default_factory=set)
    """Tables that may not be used."""
    interner: Interner = field(default_factory=Interner)
    work: int = 0
    allowance: int = 0
    mints: dict[str, tuple[Node, str]] = field(default_factory=dict)
    """For each variable that holds a new id or time: how it is made, and the loop that it belongs to."""
    found: list[Node] = field(default_factory=list)
    """Expressions that explained something, and so may explain more."""

    answers: Answers = field(default_factory=dict)
    recalls: bool = True
    """Whether to start from what the last round solved."""

    def __post_init__(self) -> None:
        self.allow()
        self.dataset.searches.append(self)

    def allow(self, share: float = 1, *, firm: bool = False) -> None:
        """Allow a new problem its work, or less if much has been done already and the share is not `firm`.

        Once that is used up, only plain terms are tried.
        """
        most = WORK * (4 if self.thorough else 1)
        ceiling = math.inf if firm else max(4 * most, self.work + most // 8)
        self.allowance = int(min(self.work + share * most, ceiling, self.dataset.work_limit / 6))

    @property
    def exhausted(self) -> bool:
        return self.work > self.allowance

    @property
    def max_cost(self) -> float:
        return 10 if self.thorough else 7

    def penalty(self, table: str) -> float:
        """What it costs extra to use a table."""
        used = self.dataset.tables[table]
        return 4 * (used.service != self.op.operation.service) + 2 * used.is_log + used.is_view


class TermPool:
    def __init__(self, search: Search, events: list[Event], runs: list[Run]) -> None:
        self.search, self.events, self.runs = search, events, runs
        self.size = len(runs)
        self.terms: list[Term] = []
        self._known: dict[bytes, Term] = {}
        self._columns: dict[int, tuple[Node, Term]] = {}
        """Terms by the identity of their node, which is kept here so that no other node can come to have it."""
        self._matrix: Ids = np.zeros((0, self.size), np.int32)

    def evaluate(self, node: Node, examples: Iterable[int] | None = None) -> list[Json]:
        """The value on each example. It is absent on those not asked for."""
        if examples is None:
            return self._column(node, range(self.size))
        chosen, values = list(examples), [ABSENT] * self.size
        for at, value in zip(chosen, self._column(node, chosen)):
            values[at] = value
        return values

    def _column(self, node: Node, examples: Sequence[int]) -> list[Json]:
        """Operators are applied to whole columns, so that the values of terms are never worked out again."""
        if id(node) in self._columns:
            return list(map(self._columns[id(node)][1].values.__getitem__, examples))
        if node[0] == "lit":
            return [node[1]] * len(examples)
        self.search.work += len(examples)
        if node[0] == "call" and node[1] in FUNCTIONS and node[2][0] != "rows":
            return list(map(total(node[1]), *(self._column(part, examples) for part in node[2:])))
        if node[0] == "if":
            return [
                then if test else other for test, then, other in zip(*(self._column(n, examples) for n in node[1:]))
            ]
        compiled, values = expression(node), []
        size = sum(1 for _ in walk(node)) // 4
        for at in examples:
            run = self.runs[at]
            run.work = 0
            try:
                values.append(compiled(run))
            except Unanswerable:
                values.append(ABSENT)
            self.search.work += size + run.work
        return values

    def add(self, term: Term) -> Term:
        """The term as the pool keeps it: the cheapest that has these values."""
        # An argument may equal a whole record, but only the record can be changed or removed.
        is_twin = bool(term.table) and not self._known.get(term.ids.tobytes(), term).table and term.cost > NEAR
        known = self._known.setdefault(term.ids.tobytes() + b"row" * is_twin, term)
        self._columns[id(term.node)] = term.node, term
        if known is term:
            self.terms.append(term)
        elif term.cost < known.cost:
            known.node, known.cost, known.sources = term.node, term.cost, term.sources
            vars(known).pop("variables", None)
            known.name, known.table = term.name, term.table or known.table
        return known

    def term(self, node: Node, cost: float, values: list[Json] | None = None, name: str = "", table: str = "") -> Term:
        """A term that the pool does not keep."""
        values = self.evaluate(node) if values is None else values
        self.search.work += self.size
        return Term(node, cost, values, self.search.interner.many(values), name, table)

    @property
    def matrix(self) -> Ids:
        if len(self._matrix) < len(self.terms):
            self._matrix = np.vstack([self._matrix, *(term.ids for term in self.terms[len(self._matrix) :])])
        return self._matrix

    def near(self, kind: type) -> list[Term]:
        return [term for term in self.terms if kind in term.kinds and term.cost <= NEAR]
