"""Resolving the names in a PostgreSQL, MySQL or DuckDB statement, and typing its expressions.

SQLite would report a wrong name in its own words and without a position, and knows neither the names nor the types
that the real database gives to a result's columns. Each expression's type is left in its `meta`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.inference import infer, result_name, widest
from toolfarm.environments.sql.introspection import system_table
from toolfarm.environments.sql.parsing import Tree, is_aggregate, parse, position, sources
from toolfarm.environments.sql.schema import Schema, Table
from toolfarm.environments.sql.types import Type

_OWN_SCHEMAS = ("", "public", "main")
_CLAUSES = {"where": "where clause", "group": "group statement", "having": "having clause", "order": "order clause"}


class Field(NamedTuple):
    name: str
    type: Type


@dataclass
class Source:
    alias: str
    fields: list[Field]
    table: Table | None = None
    merged: set[str] = field(default_factory=set)
    """The columns that USING has made one with an earlier source's."""


class Resolver:
    def __init__(self, schema: Schema, text: str) -> None:
        self.schema, self.dialect, self.text = schema, schema.dialect, text
        self.tables: dict[str, Table] = {}
        """All that the statement names, through views too."""
        self._common: dict[str, list[Field]] = {}
        self._scopes: list[list[Source]] = []

    def statement(self, node: Tree) -> list[Field]:
        """The columns of its result."""
        for common in node.args["with_"].expressions if node.args.get("with_") else ():
            if isinstance(common.this, exp.SetOperation):  # A recursive one has the columns of its first part.
                self._common[common.alias.lower()] = _renamed(self.statement(common.this.this), common)
            self._common[common.alias.lower()] = _renamed(self.statement(common.this), common)
        if isinstance(node, exp.Subquery | exp.Paren):
            return self.statement(node.this)
        if isinstance(node, exp.SetOperation):
            pairs = zip(self.statement(node.this), self.statement(node.expression))
            return [Field(first.name, widest([first.type, second.type])) for first, second in pairs]
        if isinstance(node, exp.Values):
            types = [[self._type(cell, "field list") for cell in row.expressions] for row in node.expressions]
            return [Field(f"column{number}", known) for number, known in enumerate(types[0], 1)]
        if not isinstance(node, exp.Select | exp.Insert | exp.Update | exp.Delete):
            raise Unsupported(f"{node.key.upper()} is not supported")
        self._scopes.append([])
        fields = self._select(node) if isinstance(node, exp.Select) else self._write(node)
        self._scopes.pop()
        return fields

    def _select(self, node: Tree) -> list[Field]:
        self._open(node)
        if self.dialect == "duckdb":  # It binds these first, so a wrong name is reported where they have it.
            aliases = [Field(item.alias, Type()) for item in node.expressions if item.alias]
            for clause in filter(node.args.get, ("where", "group")):
                self._type(node.args[clause], _CLAUSES[clause], aliases)
        fields = self._project(node.expressions)
        for clause, label in _CLAUSES.items():
            hidden = ("where", "having") if self.dialect == "postgres" else ("where",) * (self.dialect == "mysql")
            if part := node.args.get(clause):
                self._type(part, label, [] if clause in hidden else fields)
        if self.dialect != "mysql" and is_aggregate(node):
            self._check_grouping(node)
        return fields

    def _write(self, node: Tree) -> list[Field]:
        if isinstance(node, exp.Insert):
            listed = isinstance(node.this, exp.Schema)
            target = self._source(node.this.this if listed else node.this)
            for name in node.this.expressions if listed else ():
                self._require_target(target, name, "insert")
            if node.expression:
                self.statement(node.expression)
            self._scopes[-1].append(target)
        else:
            self._open(node)
            if node.args.get("where"):
                self._type(node.args["where"], "where clause")
            for assignment in node.expressions:
                if self.dialect != "postgres":
                    self._require_target(self._scopes[-1][0], assignment.this, "update")
                self._type(assignment.expression, "field list")
                self._require_target(self._scopes[-1][0], assignment.this, "update")
        return self._project(node.args["returning"].expressions) if node.args.get("returning") else []

    def _require_target(self, target: Source, name: Tree, verb: str) -> None:
        if isinstance(name, exp.Column | exp.Identifier) and not self._matches(target.fields, name.name):
            raise SqlError(
                "no_target_column",
                column=name.name,
                table=target.table.name if target.table else target.alias,
                clause="field list",
                verb=verb,
                position=position(name),
                choices=[(target.alias, one.name) for one in target.fields],
                assumed=bool(target.table and target.table.assumed),
            )

    def _open(self, node: Tree) -> None:
        for one in sources(node):
            source = self._source(one)
            join = one.parent if isinstance(one.parent, exp.Join) else None
            earlier = {known.name.lower() for other in self._scopes[-1] for known in other.fields}
            if join is not None:
                source.merged = earlier if join.method else {name.name.lower() for name in join.args.get("using") or ()}
            self._scopes[-1].append(source)
            if join is not None and join.args.get("on"):
                self._type(join.args["on"], "on clause")

    def _source(self, node: Tree) -> Source:
        if isinstance(node, exp.Subquery | exp.Values):
            return Source(node.alias, _renamed(self.statement(node), node))
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            raise Unsupported("only tables and subqueries may follow FROM")
        if not node.db and node.name.lower() in self._common:
            return Source(node.alias_or_name, self._common[node.name.lower()])
        is_own = node.db in (*_OWN_SCHEMAS, self.schema.database)
        table = (is_own and self.schema.find(node.name)) or system_table(self.dialect, node.db, node.name)
        if table is None:
            written = ".".join(part.name for part in node.parts)
            choices = [("", name) for name in self.schema.tables]
            raise SqlError(
                "no_table",
                table=node.name,
                written=written,
                position=position(node),
                choices=choices,
                is_target=isinstance(node.parent, exp.Insert | exp.Schema),
            )
        node.meta["table"] = table.name
        fields = [Field(column.name, self.schema.type_of(column)) for column in table.columns]
        if table.view:
            inner = Resolver(Schema(self.dialect, self.schema.database, _without(self.schema, table)), table.view)
            fields = inner.statement(parse(table.view, self.dialect).copy())
            self.tables |= inner.tables
        self.tables[table.name] = table
        return Source(node.alias_or_name, fields, table)

    def _project(self, items: list[Tree]) -> list[Field]:
        fields: list[Field] = []
        for number, item in enumerate(items):
            if not isinstance(item, exp.Star) and not (isinstance(item, exp.Column) and item.is_star):
                known = self._type(item, "field list", fields if self.dialect == "duckdb" else [])
                fields.append(Field(result_name(item, number, self.dialect, self.text), known))
                continue
            alias = item.text("table").lower()
            chosen = [source for source in self._scopes[-1] if alias in ("", source.alias.lower())]
            if not chosen or any(any(star.args.values()) for star in item.find_all(exp.Star)):
                raise Unsupported(f"{item.sql(self.dialect)} is not supported here")
            fields += [one for each in chosen for one in each.fields if alias or one.name.lower() not in each.merged]
        return fields

    def _type(self, node: Tree, clause: str, aliases: list[Field] | None = None) -> Type:
        if isinstance(node, exp.Query):
            known = self.statement(node)[0].type
        elif isinstance(node, exp.Column) and not node.is_star:
            known = self._column(node, clause, aliases or [])
        else:
            for child in node.iter_expressions():
                self._type(child, clause, aliases)
            known = infer(node, self.dialect)
        node.meta["type"] = known
        return known

    def _matches(self, fields: list[Field], name: str) -> list[Field]:
        exact = self.dialect == "postgres"
        return [one for one in fields if one.name == name or (not exact and one.name.lower() == name.lower())]

    def _column(self, node: Tree, clause: str, aliases: list[Field]) -> Type:
        qualifier = node.table.lower()
        named = [] if qualifier else self._matches(aliases, node.name)
        if named and clause == "order clause":
            return named[0].type
        seen = [source for scope in reversed(self._scopes) for source in scope]
        for scope in reversed(self._scopes):
            found = [
                (source, one)
                for source in scope
                if qualifier == source.alias.lower() or not (qualifier or node.name.lower() in source.merged)
                for one in self._matches(source.fields, node.name)
            ]
            if len(found) > 1 and not named:
                uses = " or ".join(f'"{source.alias}.{one.name}"' for source, one in found[:2])
                raise SqlError("ambiguous", column=node.name, clause=clause, uses=uses, position=position(node))
            if found:
                node.meta["source"], node.meta["name"] = found[0][0].alias, found[0][1].name
                return found[0][1].type
        if named or (not qualifier and node.name.lower() in ("current_user", "current_schema", "default")):
            return named[0].type if named else Type()
        meant = [source.table for source in seen if qualifier in ("", source.alias.lower())]
        if any(table is not None and table.name not in self.schema.tables for table in meant):
            raise Unsupported(f"the column {node.name} of a system table is not supported")
        raise SqlError(
            "no_column" if meant or not qualifier else "no_alias",
            column=node.name,
            qualifier=node.table,
            clause=clause,
            position=position(node),
            choices=[(source.alias, one.name) for source in seen for one in source.fields],
            assumed=any(table is not None and table.assumed for table in meant),
        )

    def _check_grouping(self, select: Tree) -> None:
        """Every column that is shown must be grouped by, be inside an aggregate, or follow from a grouped key."""
        group = select.args.get("group")
        if group and any(group.args.get(name) for name in ("all", "rollup", "cube", "grouping_sets")):
            return
        keys = [_meant(key, select) for key in group.expressions] if group else []
        grouped = {(one.meta.get("source"), one.meta.get("name")) for key in keys for one in key.find_all(exp.Column)}
        whole = {
            source.alias
            for source in self._scopes[-1]
            if self.dialect == "postgres" and source.table and (source.table.key or source.table.assumed)
            if all((source.alias, name) in grouped for name in source.table.key)
        }
        own = {source.alias for source in self._scopes[-1]} - whole
        for item in select.expressions:
            for column in item.find_all(exp.Column):
                source, outer = column.meta.get("source"), column.find_ancestor(exp.Select, exp.AggFunc, exp.Filter)
                if outer is select and source in own and (source, column.meta["name"]) not in grouped:
                    raise SqlError("grouping", qualifier=source, column=column.name, position=position(column))


def _meant(key: Tree, select: Tree) -> Tree:
    """The shown expression that a GROUP BY key stands for, if it is a number or an alias."""
    for number, item in enumerate(select.expressions, 1):
        is_alias = isinstance(key, exp.Column) and "source" not in key.meta and key.name.lower() == item.alias.lower()
        if is_alias or (key.is_int and key.name == str(number)):
            return item
    return key


def _renamed(fields: list[Field], node: Tree) -> list[Field]:
    names = node.alias_column_names
    return [Field(names[at], one.type) if at < len(names) else one for at, one in enumerate(fields)]


def _without(schema: Schema, view: Table) -> dict[str, Table]:
    """A view's own query cannot name the view, which ends any cycle."""
    return {name: table for name, table in schema.tables.items() if table is not view}
