"""Reading column and constraint definitions from DDL."""

from __future__ import annotations

import dataclasses
import re

from sqlglot import exp

from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.introspection import standard_type
from toolfarm.environments.sql.lexing import tokens
from toolfarm.environments.sql.parsing import Tree
from toolfarm.environments.sql.schema import Column, Constraint, Schema, Table

_AFTER_TYPE = {
    *("constraint", "primary", "not", "null", "unique", "check", "default", "collate", "references", "generated"),
    *("auto_increment", "autoincrement", "comment", "on", "as", "first", "after"),
}
_SERIAL = (exp.AutoIncrementColumnConstraint, exp.GeneratedAsIdentityColumnConstraint)
_SUFFIXES = {"unique": "key", "check": "check", "foreign": "fkey", "index": "idx"}


def read_table(create: Tree, text: str, schema: Schema) -> Table:
    """The table of a CREATE TABLE statement that lists its columns."""
    table = Table(create.this.this.name, ddl=text)
    for part in sorted(create.this.expressions, key=lambda one: not isinstance(one, exp.ColumnDef | exp.Identifier)):
        table = with_part(table, part, text, schema)
    return table


def with_part(table: Table, part: Tree, text: str, schema: Schema) -> Table:
    """The table with one more column or constraint."""
    if isinstance(part, exp.Constraint):
        return with_constraint(table, _constraint(part.expressions[0], part.name, (), table, schema), schema)
    if not isinstance(part, exp.ColumnDef | exp.Identifier):
        return with_constraint(table, _constraint(part, "", (), table, schema), schema)
    if table.column(part.name):
        raise SqlError("column_exists", column=part.name, table=table.name)
    declared = _declared_type(part, text)
    column = Column(part.name, standard_type(declared, schema.dialect), serial="serial" in declared.lower())
    column = dataclasses.replace(column, required=column.serial)
    clauses = [one for one in part.args.get("constraints") or () if one.args.get("kind")]
    for kind in (one.kind for one in clauses):
        if isinstance(kind, exp.NotNullColumnConstraint):
            column = dataclasses.replace(column, required=not kind.args.get("allow_null"))
        elif isinstance(kind, exp.DefaultColumnConstraint):
            column = with_default(column, default_text(kind.this, schema.dialect))
        elif isinstance(kind, exp.ComputedColumnConstraint) or kind.args.get("expression"):
            raise Unsupported("generated columns are not supported")
        elif isinstance(kind, _SERIAL):
            column = dataclasses.replace(column, serial=True, required=column.required or schema.dialect != "sqlite")
    table = dataclasses.replace(table, columns=(*table.columns, column))
    for one in clauses:
        table = with_constraint(table, _constraint(one.kind, one.name, (column.name,), table, schema), schema)
    return table


def with_default(column: Column, default: str | None) -> Column:
    is_serial = column.serial or (default or "").lower().startswith("nextval(")
    return dataclasses.replace(column, default=None if default == "NULL" else default, serial=is_serial, assumed=False)


def default_text(node: Tree, dialect: str) -> str:
    """Without the casts and the schema that pg_dump adds, and that PostgreSQL's descriptions spell their own way."""
    if isinstance(node, exp.Cast) and node.this.is_string:
        return str(node.this.sql(dialect))
    sequence = re.match(r"(?i)nextval\((?:cast\()?'(?:public\.)?([^']*)'", text := str(node.sql(dialect)))
    return f"nextval('{sequence[1]}'{'::regclass' * (dialect == 'postgres')})" if sequence else text


def _declared_type(definition: Tree, text: str) -> str:
    """As it was written, since sqlglot gives several types one name."""
    name = definition.this if isinstance(definition, exp.ColumnDef) else definition
    rest, depth, end = text[name.meta["end"] + 1 :], 0, 0
    for token in tokens(rest):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth < 0 or (not depth and (token[0] in ",;" or token[0].lower() in _AFTER_TYPE)):
            break
        end = token.end()
    return re.sub(r"(?i)\s+character set.*", "", rest[:end].strip())


def _constraint(node: Tree, name: str, own: tuple[str, ...], table: Table, schema: Schema) -> Constraint | None:
    if isinstance(node, exp.PrimaryKeyColumnConstraint | exp.PrimaryKey):
        return Constraint("primary", own or column_names(node.expressions, table), name)
    if isinstance(node, exp.UniqueColumnConstraint):
        return Constraint("unique", own or column_names(node.this.expressions, table), name or node.name)
    if isinstance(node, exp.IndexColumnConstraint):
        return Constraint("index", column_names(node.expressions, table), node.name)
    if isinstance(node, exp.CheckColumnConstraint | exp.Check):
        return check_of(node.this, table, schema.dialect, name)
    if not isinstance(node, exp.Reference | exp.ForeignKey):
        return None
    reference: Tree = node if isinstance(node, exp.Reference) else node.args["reference"]
    target = reference.find(exp.Table).name
    parent = table if target == table.name else schema.find(target)
    listed = tuple(one.name for one in reference.this.expressions) or (parent.key if parent else ()) or ("id",)
    action = re.search(r"on delete (cascade|set null)", node.sql().lower())
    columns = own or column_names(node.expressions, table)
    if own and schema.dialect == "mysql":
        return None  # MySQL reads REFERENCES after a column and ignores it.
    return Constraint(
        "foreign", columns, name, "", parent.name if parent else target, listed, action[1] if action else ""
    )


def check_of(condition: Tree, table: Table, dialect: str, name: str = "") -> Constraint:
    if condition.find(exp.Query):
        raise Unsupported("a check may not hold a query")
    columns = column_names(list(condition.find_all(exp.Column)), table)
    return Constraint("check", tuple(dict.fromkeys(columns)), name, condition.unnest().sql(dialect))


def column_names(nodes: list[Tree], table: Table) -> tuple[str, ...]:
    names = [(node.find(exp.Identifier) or node).name for node in nodes]
    if missing := [name for name in names if not table.column(name)]:
        raise SqlError("no_column", column=missing[0], clause="field list", assumed=True)
    return tuple(column.name for name in names if (column := table.column(name)))


def with_constraint(table: Table, constraint: Constraint | None, schema: Schema) -> Table:
    """One without a name gets the name that the database would give it."""
    if constraint is None:
        return table
    name = constraint.name or _default_name(constraint, table, schema.dialect)
    columns = table.columns
    if constraint.kind == "primary" and schema.dialect != "sqlite":
        columns = tuple(dataclasses.replace(c, required=c.required or c.name in constraint.columns) for c in columns)
    constraints = (*table.constraints, dataclasses.replace(constraint, name=name))
    return dataclasses.replace(table, columns=columns, constraints=constraints)


def _default_name(constraint: Constraint, table: Table, dialect: str) -> str:
    kind, columns = constraint.kind, constraint.columns
    if dialect == "postgres":
        named = () if kind == "primary" or (kind == "check" and len(columns) > 1) else columns
        return "_".join([table.name, *named, _SUFFIXES.get(kind, "pkey")])
    if dialect == "mysql" and kind in ("check", "foreign"):
        number = 1 + sum(one.kind == kind and not one.assumed for one in table.constraints)
        return f"{table.name}_{'chk' if kind == 'check' else 'ibfk'}_{number}"
    return "" if dialect != "mysql" else "PRIMARY" if kind == "primary" else "".join(columns[:1])
