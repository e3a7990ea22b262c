"""CREATE, ALTER, DROP and TRUNCATE, as changes to the rows of the schema table and of the tables themselves."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from typing import TypeAlias

from sqlglot import exp

from toolfarm.environments.sql.database import Database, Result, key_of
from toolfarm.environments.sql.definitions import (
    column_names,
    default_text,
    read_table,
    with_constraint,
    with_default,
    with_part,
)
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.introspection import standard_type
from toolfarm.environments.sql.lexing import tokens
from toolfarm.environments.sql.parsing import Tree, parse
from toolfarm.environments.sql.sandbox import MAX_CHANGED_ROWS
from toolfarm.environments.sql.schema import ROW_NUMBER, Column, Constraint, Table
from toolfarm.environments.sql.types import coerce
from toolfarm.environments.store.state import Row

MAX_TABLES = 1000
MAX_COLUMNS = 500

Query: TypeAlias = Callable[[str], Result]


def define(text: str, database: Database, query: Query) -> Result:
    """`query` runs a SELECT. The caller undoes any changes if this raises."""
    tree = parse(text, database.dialect)
    definer = _Definer(text, database, query)
    kind = "" if isinstance(tree, exp.Command) else str(tree.args.get("kind") or "table").lower()
    action = {
        ("create", "table"): definer.create,
        ("create", "view"): definer.create,
        ("create", "index"): definer.create_index,
        ("alter", "table"): definer.alter,
        ("drop", "table"): definer.drop,
        ("drop", "view"): definer.drop,
        ("drop", "index"): definer.drop_index,
        ("truncatetable", "table"): definer.truncate,
    }.get((tree.key, kind))
    if action is None:
        raise Unsupported("only tables, views and indexes can be defined, and only in their common forms")
    action(tree)
    first = tree.find(exp.Table)
    return Result(table=first.name if first else "")


class _Definer:
    def __init__(self, text: str, database: Database, query: Query) -> None:
        self.text, self.database, self.query, self.dialect = text, database, query, database.dialect

    def existing(self, name: str, kind: str = "no_table") -> Table:
        table = self.database.schema.find(name)
        if table is None:
            raise SqlError(kind, table=name, choices=[("", known) for known in self.database.schema.tables])
        return table

    def store(self, table: Table, rows: list[Row] | None = None) -> None:
        """With `rows`, they replace all that the table has."""
        if len(table.columns) > MAX_COLUMNS or len(self.database.schema.tables) >= MAX_TABLES:
            raise Unsupported(f"a database may have {MAX_TABLES:,} tables of {MAX_COLUMNS} columns each")
        if re.search(r"^sqlite_|[\x00-\x1f]", table.name.lower()) or table.column("_rowid_"):
            raise Unsupported("that name is reserved")
        if self.dialect == "sqlite":  # It enforces foreign keys only on request.
            is_off = not self.database.settings.get("foreign_keys")
            kept = tuple(one for one in table.constraints if not (is_off and one.target and not one.assumed))
            table = dataclasses.replace(table, constraints=kept)
        self.database.define(table.name, table)
        if rows is not None:
            self.clear(table.name)
            for row in rows:
                numbered = row if table.key else {ROW_NUMBER: self.database.next_row_number(table.name)} | row
                self.database.put(table.name, key_of(table, numbered), numbered)

    def clear(self, name: str) -> None:
        keys = list(self.database.rows(name))
        if len(keys) > MAX_CHANGED_ROWS:
            raise Unsupported(f"it changes more than {MAX_CHANGED_ROWS:,} rows")
        for key in keys:
            self.database.delete(name, key)

    def create(self, tree: Tree) -> None:
        name, is_view = tree.this.find(exp.Table).name, tree.args["kind"].lower() == "view"
        if old := self.database.schema.find(name):
            if tree.args.get("exists"):
                return
            if not tree.args.get("replace"):
                raise SqlError("table_exists", table=name)
            self.clear(old.name)
            self.database.define(old.name, None)
        self.database.call.doubt |= not self.database.settings.get("listed")
        if tree.expression is None and isinstance(tree.this, exp.Schema):
            table = read_table(tree, self.text, self.database.schema)
            for link in table.constraints if self.dialect != "sqlite" else ():
                if link.target not in ("", name):
                    self.existing(link.target)
            self.store(table, [])
            self.database.set_sequence(name, 1)
            return
        start = next((token.end() for token in tokens(self.text) if token[0].lower() == "as"), None)
        if start is None or isinstance(tree.this, exp.Schema):
            raise Unsupported("this form of CREATE is not supported")
        select = self.text[start:].strip()
        found = self.query(f"SELECT * FROM ({select}) AS viewed LIMIT 0" if is_view else select)
        types = [
            standard_type(f"{one.kind}(18,{one.scale})" if (one.scale or 0) > 0 else one.kind, self.dialect)
            for one in found.types
        ]
        table = Table(name, tuple(map(Column, found.columns, types)), view=select if is_view else "", ddl=self.text)
        self.store(table, [dict(zip(found.columns, row)) for row in found.rows])

    def create_index(self, tree: Tree) -> None:
        index, table = tree.this, self.existing(tree.this.args["table"].name)
        if index.name and self.index_named(index.name):
            if tree.args.get("exists"):
                return
            raise SqlError("index_exists", constraint=index.name)
        parts = index.args["params"].args
        is_plain = not parts.get("where") and all(isinstance(one.this, exp.Column) for one in parts["columns"])
        if tree.args.get("unique") and not is_plain:
            raise Unsupported("a unique index must be on whole columns")
        columns = column_names(parts["columns"], table) if is_plain else ()
        made = Constraint("unique" if tree.args.get("unique") else "index", columns, index.name)
        self.store(self.verified(table, with_constraint(table, made, self.database.schema)))

    def index_named(self, name: str) -> Table | None:
        tables = self.database.schema.tables.values()
        return next((table for table in tables if any(one.name == name for one in table.constraints)), None)

    def drop_index(self, tree: Tree) -> None:
        name = tree.args["tables"][0].name
        if table := self.index_named(name):
            self.store(_without(table, lambda one: one.name == name))
        elif not tree.args.get("exists"):
            raise Unsupported(f"no recording shows an index named {name}")

    def verified(self, old: Table, new: Table) -> Table:
        """The new definition, if the rows meet the constraints that it adds."""
        rows, name = self.database.rows(old.name).values(), _name(old.name, self.dialect)
        for one in (one for one in new.constraints if one not in old.constraints and rows):
            keys = [key for row in rows if None not in (key := tuple(map(row.get, one.columns)))]
            is_broken = one.kind in ("primary", "unique") and len(set(keys)) < len(keys)
            if one.kind == "check" and all(map(old.column, one.columns)):
                is_broken = bool(self.query(f"SELECT 1 FROM {name} WHERE NOT ({one.check}) LIMIT 1").rows)
            if is_broken:
                raise Unsupported("the table's rows do not meet the new constraint")
            self.database.call.doubt |= one.kind == "foreign" or not self.database.is_complete(old.name)
        return new

    def drop(self, tree: Tree) -> None:
        names = [one.name for one in tree.args["tables"]]
        for name in names:
            if tree.args.get("exists") and not self.database.schema.find(name):
                continue
            table = self.existing(name, "no_table_to_drop")
            for child in list(self.database.schema.tables.values()):
                links = [one for one in child.constraints if one.target == table.name and child.name not in names]
                self.database.call.doubt |= any(one.assumed for one in links)
                if (known := [one for one in links if not one.assumed]) and not tree.args.get("cascade"):
                    raise SqlError("depended_on", table=table.name, child=child.name, constraint=known[0].name)
                if links:
                    self.store(_without(child, links.__contains__))
            self.clear(table.name)
            self.database.define(table.name, None)

    def truncate(self, tree: Tree) -> None:
        for table in (self.existing(one.name) for one in tree.expressions):
            tables = self.database.schema.tables.values()
            self.database.call.doubt |= any(one.target == table.name for each in tables for one in each.constraints)
            self.clear(table.name)
            if self.dialect == "mysql" or tree.args.get("identity") == "RESTART":
                self.database.set_sequence(table.name, 1)

    def alter(self, tree: Tree) -> None:
        table = self.existing(tree.this.name)
        for action in tree.args["actions"]:
            table = self.altered(dataclasses.replace(table, shown={}, ddl=""), action)

    def altered(self, table: Table, action: Tree) -> Table:
        schema, rows = self.database.schema, list(self.database.rows(table.name).values())
        kept: list[Row] | None = None
        if isinstance(action, exp.ColumnDef):
            if action.args.get("exists") and table.column(action.name):
                return table
            new = self.verified(table, with_part(table, action, self.text, schema))
            column = new.columns[-1]
            value = self.query(f"SELECT {column.default}").rows[0][0] if column.default else None
            if rows and (column.serial or (column.required and value is None)):
                raise Unsupported("the new column needs a value for the rows that are there")
            if value is not None:
                kept = [row | {column.name: coerce(value, schema.type_of(column))} for row in rows]
        elif isinstance(action, exp.AddConstraint):
            new = self.verified(table, with_part(table, action.expressions[0], self.text, schema))
            kept = rows if new.key != table.key else None
        elif isinstance(action, exp.AlterRename):
            new, kept = dataclasses.replace(table, name=action.this.name), rows
            self.rename(table, new)
        elif isinstance(action, exp.Drop) and action.args["kind"] != "COLUMN":
            new = _without(table, lambda one: one.name == action.args["tables"][0].name)
            kept = rows if new.key != table.key else None
        else:
            new, kept = self.altered_column(table, action, rows)
        self.store(new, kept)
        return new

    def rename(self, old: Table, new: Table) -> None:
        if self.database.schema.find(new.name):
            raise SqlError("table_exists", table=new.name)
        self.database.call.doubt |= not self.database.is_complete(old.name)
        self.clear(old.name)
        self.database.define(old.name, None)
        self.database.set_sequence(new.name, self.database.sequence(old.name)["value"])
        for child in list(self.database.schema.tables.values()):
            links = [
                dataclasses.replace(one, target=new.name) if one.target == old.name else one
                for one in child.constraints
            ]
            if links != list(child.constraints):
                self.store(dataclasses.replace(child, constraints=tuple(links)))

    def altered_column(self, table: Table, action: Tree, rows: list[Row]) -> tuple[Table, list[Row] | None]:
        if not isinstance(action, exp.Drop | exp.RenameColumn | exp.AlterColumn) or action.args.get("dtype"):
            raise Unsupported("this form of ALTER TABLE is not supported")
        name = (action.args["tables"][0] if isinstance(action, exp.Drop) else action.this).name
        old = table.column(name)
        if old is None and action.args.get("exists"):
            return table, None
        if old is None:
            raise SqlError("no_target_column", column=name, table=table.name, clause=table.name, assumed=True)
        if isinstance(action, exp.AlterColumn):
            if "allow_null" in action.args:
                new = dataclasses.replace(old, required=not action.args["allow_null"])
            else:
                new = with_default(
                    old, default_text(action.args["default"], self.dialect) if action.args.get("default") else None
                )
            if new.required and any(row.get(old.name) is None for row in rows):
                raise Unsupported("the table's rows do not meet the new constraint")
            return dataclasses.replace(table, columns=tuple(new if one is old else one for one in table.columns)), None
        tables = self.database.schema.tables.values()
        if any(
            one.target == table.name and old.name in one.target_columns for each in tables for one in each.constraints
        ):
            raise Unsupported(f"a foreign key may refer to {old.name}")
        to = action.args["to"].name if isinstance(action, exp.RenameColumn) else None
        if to and table.column(to):
            raise SqlError("column_exists", column=to, table=table.name)
        names = {one: to if one == old.name else one for one in table.names if to or one != old.name}
        columns = tuple(
            dataclasses.replace(one, name=names[one.name] or "") for one in table.columns if one.name in names
        )
        constraints = tuple(
            dataclasses.replace(
                one,
                columns=tuple(names[column] or "" for column in one.columns),
                check=re.sub(rf"(?<!')\b{re.escape(old.name)}\b", lambda _: to or "", one.check),
            )
            for one in table.constraints
            if to or old.name not in one.columns
        )
        renamed = [
            {names.get(field) or field: value for field, value in row.items() if to or field != old.name}
            for row in rows
        ]
        return dataclasses.replace(table, columns=columns, constraints=constraints), renamed


def _without(table: Table, unwanted: Callable[[Constraint], bool]) -> Table:
    return dataclasses.replace(table, constraints=tuple(one for one in table.constraints if not unwanted(one)))


def _name(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)
