"""A hypothesis: tables, initial rows and rules for some operations. Making one from others copies no record."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from toolfarm.common.words import free_name
from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.syntax import Helper, Node, rewrite, tables_read, tables_written
from toolfarm.environments.store.state import Key, Row


@dataclass(frozen=True)
class Hypothesis:
    model: Model
    rows: dict[str, dict[Key, Row]]
    close: Mapping[str, str] = field(default_factory=dict)
    """The decisions behind it that could have gone the other way, each with the field that it is about, if any."""
    memorised: frozenset[tuple[int, int]] = frozenset()
    """The episode and position of each call that it gets right only by storing that call's own answer."""
    notes: list[str] = field(default_factory=list)

    def tables_of(self, operation: str) -> set[str]:
        own = self.model.operations.get(operation)
        return tables_read(own.rule) | tables_written(own.rule) | {*own.shows} if own else set()

    def part(self, operations: Collection[str]) -> Hypothesis:
        """These operations, and the tables that they use."""
        kept = {name: one for name, one in self.model.operations.items() if name in operations}
        needed = {table for name in kept for table in self.tables_of(name)}
        tables = {name: spec for name, spec in self.model.tables.items() if name in needed}
        return dataclasses.replace(self, model=Model(tables, kept), rows={name: self.rows[name] for name in tables})


def combine(parts: Iterable[Hypothesis]) -> Hypothesis:
    """One hypothesis from several about different operations. A table whose name is taken gets a number."""
    tables, operations, rows = {}, {}, {}  # type: ignore[var-annotated]
    memorised: set[tuple[int, int]] = set()
    for part in parts:
        taken = {*tables, *part.model.tables}
        names = {}
        for name in part.model.tables:
            if name in tables:
                names[name] = free_name(name, taken)
                taken.add(names[name])
        own = _renamed(part, names) if names else part
        tables |= own.model.tables
        operations |= own.model.operations
        rows |= own.rows
        memorised |= own.memorised
    return Hypothesis(Model(tables, operations), rows, memorised=frozenset(memorised))


def _renamed(hypothesis: Hypothesis, names: Mapping[str, str]) -> Hypothesis:
    def new(name: str) -> str:
        return names.get(name, name)

    def replace(node: Node) -> Node | None:
        if node[0] == "use":
            helper = Helper(node[1].name, node[1].parameters, [rewrite(one, replace) for one in node[1].body])
            return ("use", helper, *(rewrite(one, replace) for one in node[2:]))
        if node[:2] == ("call", "added") and node[2][0] == "lit":
            return ("call", "added", ("lit", new(node[2][1])), *node[3:])
        at = {"row": 2, "rows": 2, "put": 1, "delete": 1}.get(node[0])
        return None if at is None else (*node[:at], new(node[at]), *(rewrite(one, replace) for one in node[at + 1 :]))

    tables = {
        new(name): dataclasses.replace(
            spec, name=new(name), references={path: new(target) for path, target in spec.references.items()}
        )
        for name, spec in hypothesis.model.tables.items()
    }
    operations = {
        name: dataclasses.replace(one, rule=[rewrite(step, replace) for step in one.rule], shows=[*map(new, one.shows)])
        for name, one in hypothesis.model.operations.items()
    }
    rows = {new(name): found for name, found in hypothesis.rows.items()}
    return dataclasses.replace(hypothesis, model=Model(tables, operations), rows=rows)
