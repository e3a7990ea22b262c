"""An edit: one statement of a write, which makes or changes a record, while its fields are being learned."""

from __future__ import annotations

from dataclasses import dataclass, field

from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.rules.syntax import SPREAD, Block, Node, call, get, join, lit, negate, rewrite
from toolfarm.synth.learn.dataset import Table
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import Fit


@dataclass(eq=False)
class Edit:
    scope: Scope
    table: Table
    parts: dict[str, Problem]
    base: Node | None = None
    """The record that it changes, unless it makes one."""
    loop: Node | None = None
    condition: Node | None = None
    fits: dict[str, Fit] = field(default_factory=dict)
    stamp: str = ""
    """A field that changes only if another does."""

    def statements(self, is_first: bool) -> Block:
        """Unless it `is_first` to write its table, it starts from what the call has made of the record so far."""
        fits = {name: self.fits[name] for name in self.parts}
        if self.base is not None:
            fits = {name: fit for name, fit in fits.items() if fit.node != get(self.base, name)}
        fields = [part for name, fit in fits.items() for part in (lit(name), fit.node)]
        unsure = [name for name, part in self.parts.items() if self.fits[name].errors > max(1.5, 0.15 * len(part.live))]
        fields += [lit(UNSURE), lit(unsure)] * bool(unsure)
        conditions = [self.condition] if self.condition else []
        if not fields or (self.base is None and not all(name in fits for name in self.table.key)):
            return []
        if self.base is None:
            row: Node = ("dict", *fields)
            key = [fits[name].node for name in self.table.key]
            if not any(node[0] == "var" and node[1] in self.scope.search.mints for node in key):
                conditions.append(negate(call("exists", ("row", "after", self.table.name, *key))))
        else:
            row = ("dict", SPREAD, self.base, *fields)
            if self.stamp:
                rest = [part for name, fit in fits.items() if name != self.stamp for part in (lit(name), fit.node)]
                conditions.append(call("!=", ("dict", SPREAD, self.base, *rest), self.base))
            latest = ("row", "after", self.table.name, *self._key(self.base))
            if self.loop is not None and self.base[0] == "row":
                row = rewrite(row, lambda node: latest if node == self.base else None)
            elif not is_first:
                row = ("dict", SPREAD, latest, *fields)
                # A record that this very call has made is as it should be.
                conditions += [call("exists", self.base)] * (self.base[0] == "row")
        block: Block = [("put", self.table.name, row)]
        block = [("when", join("and", conditions), block, [])] if conditions else block
        return block if self.loop is None else [("for", self.scope.variable, self.loop, block)]

    def _key(self, row: Node) -> list[Node]:
        return list(row[3:]) if row[0] == "row" else [get(row, name) for name in self.table.key]
