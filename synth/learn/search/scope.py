"""A scope: some examples, and the terms that a rule could use on them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.functions import FUNCTIONS, total
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import ARGS, Node, operator_of, tables_read, var, variables, walk
from toolfarm.environments.store.state import State
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Answers, Dataset, Event, Op
from toolfarm.synth.learn.search.enumerator import Enumerator
from toolfarm.synth.learn.search.terms import ASIDE, NEAR, Ids, Interner, Term

if TYPE_CHECKING:
    from toolfarm.synth.learn.search.predicates import Predicates
    from toolfarm.synth.learn.search.problem import Fit

WORK = 150_000
"""The unit of the budget, in values computed."""
UNSEEN = "\0"
"""Starts the stand-in for a made-up value that no result has shown."""
_LOOP_EXAMPLES = 150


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


class Scope:
    def __init__(self, search: Search, events: list[Event], runs: list[Run]) -> None:
        self.search, self.events, self.runs = search, events, runs
        self.size = len(runs)
        self.terms: list[Term] = []
        self.parent: Scope | None = None
        self.origin: list[int] = []
        """In a loop, the parent's example that each example belongs to."""
        self.variable = ""
        self.level = 0
        self.predicates: Predicates | None = None
        self.solved: dict[tuple[bytes, str, int, object], Fit] = {}
        self.enumerator = Enumerator(self)
        self._known: dict[bytes, Term] = {}
        self._columns: dict[int, tuple[Node, Term]] = {}
        """Terms by the identity of their node, which is kept here so that no other node can come to have it."""
        self._matrix: Ids = np.zeros((0, self.size), np.int32)
        self._loops: dict[bytes, Scope] = {}
        self._inherited = 0

    @classmethod
    def of(cls, search: Search, events: list[Event], states: Sequence[State], arguments: Sequence[Json]) -> Scope:
        scope = cls(search, events, [Run(state, {"args": args}) for state, args in zip(states, arguments)])
        scope.enumerator.offer_tables()
        scope.learn(ARGS, 0, limit=260 if search.thorough else 110)
        return scope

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
        """The term as the scope keeps it: the cheapest that has these values."""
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
        """A term that the scope does not keep."""
        values = self.evaluate(node) if values is None else values
        self.search.work += self.size
        return Term(node, cost, values, self.search.interner.many(values), name, table)

    def learn(
        self,
        node: Node,
        cost: float,
        values: list[Json] | None = None,
        name: str = "",
        table: str = "",
        limit: int = 50,
    ) -> Term:
        """Add a term, and what can be made from it."""
        term = self.term(node, cost, values, name, table)
        self.enumerator.grow(term, limit)
        return term

    def remember(self, node: Node, name: str = "", table: str = "") -> None:
        """Make an expression that explained something cheap to use again."""
        if self.parent is not None and not variables(node) & self._own_variables():
            self.parent.remember(node, name, table)
            self._inherit()
        elif self.parent is not None or node not in self.search.found:
            self.learn(node, 2, name=name, table=table)
            self.search.found += [node] * (self.parent is None)

    def _own_variables(self) -> set[str]:
        return {self.variable, *(name for name, (_, loop) in self.search.mints.items() if loop == self.variable)}

    def mint(self, node: Node, values: list[Json], name: str, cost: float = 2) -> Node:
        """A variable for a value that the service made up."""
        stem = priors.identifier(f"new_{name or 'id'}")
        variable = stem if stem not in self.search.mints else f"{stem}_{len(self.search.mints) + 1}"
        self.search.mints[variable] = node, self.variable
        values = [f"{UNSEEN}{at}" if value is ABSENT else value for at, value in enumerate(values)]
        for run, value in zip(self.runs, values):
            run.names[variable] = value
        self.learn(var(variable), cost, values, name, limit=8)
        return var(variable)

    @property
    def matrix(self) -> Ids:
        if len(self._matrix) < len(self.terms):
            self._matrix = np.vstack([self._matrix, *(term.ids for term in self.terms[len(self._matrix) :])])
        return self._matrix

    def near(self, kind: type) -> list[Term]:
        return [term for term in self.terms if kind in term.kinds and term.cost <= NEAR]

    def held_lists(self) -> list[Term]:
        """The lists of objects inside the records that the call names."""
        fields = [term for term in self.terms if NEAR < term.cost < 4.5 and operator_of(term.node) == "get"]
        fields = [term for term in fields if not term.table and ASIDE not in term.sources and list in term.kinds]
        return [term for term in fields if any(type(one) is list and dict in map(type, one) for one in term.values)][:2]

    def loop(self, source: Term) -> Scope:
        """The scope inside a loop over a list. Where there are too many items, whole examples are left out."""
        inner = self._loops.get(source.ids.tobytes())
        if inner is None:
            lists = [(at, items) for at, items in enumerate(source.values) if type(items) is list and len(items) < 80]
            step = 1 + sum(len(items) for _, items in lists) // (2 * _LOOP_EXAMPLES)
            pairs = [(at, item) for at, items in lists[::step] for item in items]
            inner = self._loops[source.ids.tobytes()] = self.inside(pairs, source.name, source.table)
        inner._inherit()
        return inner

    def inside(self, pairs: Sequence[tuple[int, Json]], name: str = "", table: str = "") -> Scope:
        """A scope in which a new variable holds each of these items, each beside one of the examples."""
        variable = f"item{self.level + 1 if self.level else ''}"
        runs = [Run(self.runs[at].db, {**self.runs[at].names, variable: item}) for at, item in pairs]
        inner = Scope(self.search, [self.events[at] for at, _ in pairs], runs)
        inner.parent, inner.origin = self, [at for at, _ in pairs]
        inner.variable, inner.level = variable, self.level + 1
        inner._inherit()
        inner.learn(
            var(variable), 0.5, [item for _, item in pairs], name, table, limit=130 if self.search.thorough else 70
        )
        return inner

    def _inherit(self) -> None:
        assert self.parent is not None
        for run, at in zip(self.runs, self.origin):
            outer = self.parent.runs[at]
            run.after = outer.after if run.after is run.db else run.after
            if len(outer.names) >= len(run.names) - 1:
                run.names = {**outer.names, **run.names}
        for outer_term in self.parent.terms[self._inherited :]:
            if ASIDE in outer_term.sources and outer_term.cost > 5.5:
                continue
            values = list(map(outer_term.values.__getitem__, self.origin))
            ids = outer_term.ids[self.origin]
            if ids.any():
                term = Term(outer_term.node, outer_term.cost, values, ids, outer_term.name, outer_term.table)
                term.sources = outer_term.sources
                if self.add(term) is term:
                    self.enumerator.admit(term)
        self.search.work += (len(self.parent.terms) - self._inherited) * self.size // 8
        self._inherited = len(self.parent.terms)

    def can_use(self, node: Node) -> bool:
        """Whether an expression from another search means anything here."""
        search = self.search
        names = {"args", self.variable, *([self.parent.variable] if self.parent else [])}
        return variables(node) <= names and tables_read(node) <= search.dataset.tables.keys() - search.hidden

    def is_local(self, term: Term) -> bool:
        """Whether a term depends on this loop's item."""
        return self.variable in term.variables
