"""A scope: some examples, and the terms that a rule could use on them."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.run import Run
from toolfarm.environments.rules.syntax import ARGS, Node, operator_of, tables_read, var, variables
from toolfarm.environments.store.state import State
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.search.enumerator import Enumerator
from toolfarm.synth.learn.search.pool import Search, TermPool
from toolfarm.synth.learn.search.predicates import Predicates
from toolfarm.synth.learn.search.terms import ASIDE, NEAR, Fit, Term

UNSEEN = "\0"
"""Starts the stand-in for a made-up value that no result has shown."""
_LOOP_EXAMPLES = 150


class Scope(TermPool):
    def __init__(self, search: Search, events: list[Event], runs: list[Run]) -> None:
        super().__init__(search, events, runs)
        self.parent: Scope | None = None
        self.origin: list[int] = []
        """In a loop, the parent's example that each example belongs to."""
        self.variable = ""
        self.level = 0
        self.predicates: Predicates | None = None
        self.solved: dict[tuple[bytes, str, int, object], Fit] = {}
        self.enumerator = Enumerator(self)
        self._loops: dict[bytes, Scope] = {}
        self._inherited = 0

    @classmethod
    def of(cls, search: Search, events: list[Event], states: Sequence[State], arguments: Sequence[Json]) -> Scope:
        scope = cls(search, events, [Run(state, {"args": args}) for state, args in zip(states, arguments)])
        scope.enumerator.offer_tables()
        scope.learn(ARGS, 0, limit=260 if search.thorough else 110)
        return scope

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

    def questions(self) -> Predicates:
        """The predicates about every term so far."""
        self.predicates = self.predicates or Predicates(self)
        self.predicates.catch_up()
        return self.predicates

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
