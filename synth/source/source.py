"""What the text of a farm says, and the way between that and a model."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.printer import with_distinct_helpers
from toolfarm.environments.rules.syntax import (
    Block,
    Helper,
    Node,
    operator_of,
    rewrite,
    tables_read,
    tables_written,
    walk,
)
from toolfarm.environments.store.state import Key, Row, TableSpec

Name: TypeAlias = tuple[str, str]
"""`table`, `layout`, `rule` or `helper`, and which one."""
CALLING = ("name", "service", "tool", "selector", "carrier", "carrier_is_text", "defaults", "shows")
"""The fields of an operation that the text does not state."""


@dataclass
class Source:
    operations: dict[str, Operation]
    """How each is called. Their own rules and layouts are not used."""
    tables: dict[str, TableSpec]
    rows: dict[str, dict[Key, Row]]
    layouts: dict[str, JsonObject]
    rules: dict[str, Block]
    """A return names its layout, or has 0 for the layout named `answer` or `refuse`, as the return is."""
    places: dict[Name, str] = field(default_factory=dict)
    """The file and line of each definition, if it was read from text."""

    def model(self) -> Model:
        return Model(dict(self.tables), {name: self._operation(name) for name in self.operations})

    def _operation(self, name: str) -> Operation:
        rule, operation = self.rules.get(name, []), self.operations[name]
        names = list(dict.fromkeys(layout_of(node) for node in results_of(rule)))

        def numbered(node: Node) -> Node | None:
            return (*node[:2], names.index(layout_of(node)), node[3]) if _is_result(node) else None

        def named(node: Node) -> Node | None:
            return (*node[:2], layout_of(node), node[3]) if _is_result(node) else None

        # A helper is shared by operations whose layouts have other numbers, so it keeps to names.
        return Operation(
            **{part: getattr(operation, part) for part in CALLING if part != "shows"},
            layouts=[{"name": layout, **self.layouts[layout]} for layout in names],
            shows=[table for table in operation.shows if table in self.tables],
            rule=[rewrite(statement, numbered) for statement in _with_returns(rule, named)],
        )

    def tables_of(self, name: str) -> set[str]:
        """What an operation's rule reads or writes. SQL reaches any table that the operation's recordings show."""
        rule = self.rules.get(name, [])
        shown = self.operations[name].shows if uses_sql(rule) else []
        return {*tables_read(rule), *tables_written(rule), *shown} & self.tables.keys()

    def differences(self, other: Source) -> set[Name]:
        """The tables and rules that are not the same in both. A rule includes its helpers and its layouts."""
        tables = {name for name in {*self.tables, *other.tables} if self.tables.get(name) != other.tables.get(name)}
        rules = {name for name in self.operations if self._whole_rule(name) != other._whole_rule(name)}
        return {("table", name) for name in tables} | {("rule", name) for name in rules}

    def _whole_rule(self, name: str) -> str:
        """As text, in which True is not 1, and the order of an object's fields counts."""
        rule = self.rules.get(name, [])
        return json.dumps([rule, [self.layouts[layout_of(node)] for node in results_of(rule)]], default=repr)

    def changed_rows(self, other: Source) -> dict[str, list[Key]]:
        """By table, the keys of the rows that differ. A table whose rows are only in another order has none."""
        changed = {}
        for table in self.tables:
            ours, theirs = self.rows.get(table, {}), other.rows.get(table, {})
            if repr(ours) != repr(theirs):
                changed[table] = [key for key in {**ours, **theirs} if repr(ours.get(key)) != repr(theirs.get(key))]
        return changed


def _is_result(node: Node) -> bool:
    return node[:2] in (("return", "answer"), ("return", "refuse"))


def uses_sql(rule: Block) -> bool:
    return any(operator_of(node).startswith("sql") for node in walk(rule))


def results_of(rule: Block) -> Iterator[Node]:
    """Each `return answer` and `return refuse` of a rule and its helpers."""
    return filter(_is_result, walk(rule))


def layout_of(result: Node) -> str:
    return str(result[2] or result[1])


def _with_returns(rule: Block, change: Callable[[Node], Node | None]) -> Block:
    """A copy in which returns are changed, inside its helpers too."""
    copies: dict[Helper, Helper] = {}

    def replace(node: Node) -> Node | None:
        if node[0] == "use":
            helper = node[1]
            if helper not in copies:
                copies[helper] = Helper(helper.name, helper.parameters, [rewrite(one, replace) for one in helper.body])
            return ("use", copies[helper], *(rewrite(argument, replace) for argument in node[2:]))
        changed = change(node)
        return changed and (*changed[:3], rewrite(changed[3], replace))

    return [rewrite(statement, replace) for statement in rule]


def source_of_farm(farm: Farm) -> Source:
    environments = farm.environments.values()
    tables = {name: spec for one in environments for name, spec in one.model.tables.items()}
    operations = {name: operation for one in environments for name, operation in one.model.operations.items()}
    rows = {name: one.first_rows(name) for one in environments for name in one.model.tables}
    return source_of(Model(tables, operations), rows)


def source_of(model: Model, rows: Mapping[str, dict[Key, Row]]) -> Source:
    """Operations that write their results alike come to share a layout, and each layout gets a name."""
    names = _layout_names(model)
    rules = {}
    for operation in model.operations.values():

        def named(node: Node, operation: Operation = operation) -> Node | None:
            if not _is_result(node):
                return None
            layout = _layout(operation, node[2])
            if layout is None:
                return ("return", "miss", 0, ("lit", "no recording shows how it writes such a result"))
            name = names[_identity(node[1], layout)]
            return (*node[:2], 0 if name == node[1] else name, node[3])

        rules[operation.name] = _with_returns(operation.rule, named)
    layouts = {name: json.loads(text) for (_, text), name in names.items()}
    own = {table: rows.get(table, {}) for table in model.tables}
    return Source(dict(model.operations), dict(model.tables), own, layouts, dict(with_distinct_helpers(rules)))


def _layout(operation: Operation, chosen: int | str) -> JsonObject | None:
    found = (layout for number, layout in enumerate(operation.layouts) if chosen in (number, layout.get("name")))
    return next(found, None)


def _identity(kind: str, layout: JsonObject) -> tuple[str, str]:
    """The name that it has or else the kind of return, and its options."""
    return layout.get("name", kind), json.dumps({name: value for name, value in layout.items() if name != "name"})


def _layout_names(model: Model) -> dict[tuple[str, str], str]:
    """The commonest layouts of answers and of refusals take those two words, so that most returns name none."""
    uses: Counter[tuple[str, str]] = Counter()
    fallbacks: dict[tuple[str, str], str] = {}
    for operation in model.operations.values():
        used = [(node[1], _layout(operation, node[2])) for node in results_of(operation.rule)]
        unused = [layout for layout in operation.layouts if all(layout is not other for _, other in used)]
        for kind, layout in [*used, *(("refuse" if layout["error"] else "answer", layout) for layout in unused)]:
            if layout is not None:
                identity = _identity(kind, layout)
                uses[identity] += 1 + 1000 * ("name" in layout)
                stem = operation.name if layout["format"] in ("prose", "parts", "csv") else layout["format"]
                fallbacks.setdefault(identity, layout.get("name", stem + "_error" * (kind == "refuse")))
    names: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for identity, _ in uses.most_common():
        name, number = identity[0] if identity[0] not in taken else fallbacks[identity], 1
        while name in taken:
            number += 1
            name = f"{fallbacks[identity]}_{number}"
        taken.add(name)
        names[identity] = name
    return names


def with_rules_of(source: Source, other: Source, operations: set[str]) -> Source:
    """A copy with the other's rules for these operations, and the layouts and tables that they need and it lacks."""
    layouts, tables, rows, rules = dict(source.layouts), dict(source.tables), dict(source.rows), dict(source.rules)

    def renamed(node: Node) -> Node | None:
        if not _is_result(node):
            return None
        stem = name = layout_of(node)
        number = 1
        while layouts.setdefault(name, other.layouts[stem]) != other.layouts[stem]:
            number += 1
            name = f"{stem}_{number}"
        return (*node[:2], 0 if name == node[1] else name, node[3])

    for name in sorted(operations):
        rules[name] = _with_returns(other.rules.get(name, []), renamed)
        for table in sorted(other.tables_of(name) - tables.keys()):
            tables[table], rows[table] = other.tables[table], other.rows.get(table, {})
    calling = source.operations | {name: other.operations[name] for name in operations - source.operations.keys()}
    return dataclasses.replace(
        source, operations=calling, tables=tables, rows=rows, layouts=layouts, rules=dict(with_distinct_helpers(rules))
    )
