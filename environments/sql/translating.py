"""From a statement in the service's dialect to one for SQLite that gives the same rows."""

from __future__ import annotations

import contextlib
import functools
import re
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from toolfarm.common.values import Json
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.inference import infer, type_of
from toolfarm.environments.sql.introspection import system_table
from toolfarm.environments.sql.lexing import literal, quoted, tokens
from toolfarm.environments.sql.parsing import Tree, conjuncts, constant, is_aggregate, parse, position, sources
from toolfarm.environments.sql.resolving import Field, Resolver
from toolfarm.environments.sql.schema import Column, Schema, Table
from toolfarm.environments.sql.types import NUMBERS, TIMES, WHOLE, coerce

_PARTS = (exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.Quarter)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)


@dataclass(frozen=True)
class Translation:
    sql: str
    tables: list[Table]
    """Those that it may name, with each view after what it selects from."""
    fields: list[Field] | None = None
    """The result's columns, where SQLite's own names and values will not do."""
    upserts: bool = False
    is_ordered: bool = True
    """Whether the real database's order of rows can be told without knowing its query plan."""
    omitted: list[str] = field(default_factory=list)
    """The columns that an INSERT gives no value."""


@functools.lru_cache(maxsize=4096)
def translate(text: str, schema: Schema) -> Translation:
    if schema.dialect == "sqlite":
        return _as_written(text, schema)
    tree, resolver = parse(text, schema.dialect).copy(), Resolver(schema, text)
    try:
        fields = resolver.statement(tree)
        is_ordered = _settle_order(tree, resolver.tables, schema.dialect)
        omitted = _omitted(tree, schema)
        conflict = any(tree.args.get(name) for name in ("conflict", "ignore", "alternative"))
        sql = _generate(tree, schema)
    except (RecursionError, AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise Unsupported("the statement is nested too deeply, or has a form that cannot be translated") from None
    return Translation(sql, list(resolver.tables.values()), fields, conflict, is_ordered, omitted)


@functools.lru_cache(maxsize=4096)
def translate_expression(text: str, dialect: str) -> str:
    """A default or a check."""
    if dialect == "sqlite":
        return text
    tree = exp.Paren(this=parse(text, dialect).copy())
    for node in reversed(list(tree.walk())):
        node.meta["type"] = infer(node, dialect)
    return _generate(tree, Schema(dialect, "", {}))


def _as_written(text: str, schema: Schema) -> Translation:
    """SQLite's own statements run unchanged, but for the name of its catalogue, which here holds more."""
    tables: dict[str, Table] = {}

    def gather(query: str, unseen: list[Table]) -> None:
        for table in unseen:
            if table.name.lower() in query.lower():
                gather(table.view, [other for other in unseen if other is not table and other.name not in tables])
                tables[table.name] = table

    gather(text, list(schema.tables.values()))
    omitted: list[str] = []
    if re.match(r"(?i)insert|replace", text) and any(one.assumed for each in tables.values() for one in each.columns):
        with contextlib.suppress(SqlError, Unsupported):
            omitted = _omitted(parse(text, "sqlite"), schema)
    for token in reversed(tokens(text)):
        if token[0].lower() in ("sqlite_master", "sqlite_schema") and (master := system_table("sqlite", "", "master")):
            text, tables[master.name] = text[: token.start()] + quoted(master.name) + text[token.end() :], master
    return Translation(text, list(tables.values()), omitted=omitted)


def _omitted(tree: Tree, schema: Schema) -> list[str]:
    table = schema.find(tree.this.this.name) if isinstance(tree, exp.Insert) and tree.this.expressions else None
    given = {name.name.lower() for name in tree.this.expressions} if table else set()
    return [name for name in table.names if name.lower() not in given] if table else []


def default_of(column: Column, table: Table, dialect: str) -> str | None:
    """As an expression for SQLite."""
    if column.serial and dialect != "sqlite":
        return f"tf_next({literal(table.name)})"
    try:
        return column.default and translate_expression(column.default, dialect)
    except (SqlError, Unsupported):
        return "tf_untranslated()"


def _settle_order(tree: Tree, tables: dict[str, Table], dialect: str) -> bool:
    """Break ties as a scan of the driving table would, since SQLite may choose an index. Says if that is certain."""
    if not isinstance(tree, exp.Select):
        return not isinstance(tree, exp.SetOperation) or bool(tree.args.get("order") or not tree.args.get("distinct"))
    has_order, found = bool(tree.args.get("order")), sources(tree)
    plain = [(one, tables[one.meta["table"]]) for one in found if "table" in one.meta]
    if not found or len(plain) < len(found) or any(table.view for _, table in plain):
        return has_order or not found
    folds = is_aggregate(tree) or bool(tree.args.get("distinct"))
    if folds and not (dialect == "mysql" and tree.args.get("group")):
        return has_order
    joined = {
        (side.meta.get("source"), side.meta.get("name"))
        for join in tree.args.get("joins") or ()
        for condition in conjuncts(join.args.get("on"))
        for side in condition.iter_expressions()
        if not join.side
    }
    many = [(one, table) for one, table in plain if not any((one.alias_or_name, name) in joined for name in table.key)]
    driver, table = (many or plain)[0]
    for name in (table.key if dialect == "mysql" else ()) or ("_rowid_",):
        column = exp.column(name, driver.alias_or_name)
        tree.order_by(exp.Ordered(this=exp.Min(this=column) if folds else column, nulls_first=True), copy=False)
    return has_order or (len(found) == 1 and not folds)


def _generate(tree: Tree, schema: Schema) -> str:
    _adapt_write(tree, schema)
    for node in reversed(list(tree.walk())):
        if node is not tree and (replacement := _rewritten(node, schema)) is not None:
            replacement.meta["type"] = type_of(node)
            node.replace(replacement)
    try:
        return str(tree.sql("sqlite", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE))
    except SqlglotError as error:
        raise Unsupported(f"it cannot be translated ({str(error).splitlines()[0].rstrip('.')})") from None


def _adapt_write(tree: Tree, schema: Schema) -> None:
    if isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Values):
        table = schema.tables[tree.this.find(exp.Table).meta["table"]]
        names = [name.name for name in tree.this.expressions] or table.names
        for row in tree.expression.expressions:
            for name, cell in zip(names, list(row.expressions)):
                column = table.column(name)
                is_null = isinstance(cell, exp.Null) and schema.dialect == "mysql"
                if column and ((isinstance(cell, exp.Var) and cell.name == "DEFAULT") or (is_null and column.serial)):
                    cell.replace(exp.Var(this=default_of(column, table, schema.dialect) or "NULL"))
    if conflict := tree.args.get("conflict"):
        conflict.set("conflict_keys", [key.find(exp.Column) for key in conflict.args.get("conflict_keys") or ()])
        if conflict.args.get("duplicate"):
            conflict.set("duplicate", False)
            conflict.set("action", exp.Var(this="DO UPDATE"))
    for assignment in tree.expressions if isinstance(tree, exp.Update) else ():
        assignment.this.set("table", None)
    if isinstance(tree, exp.Delete) and (using := tree.args.get("using")):
        others = exp.select("1").from_(
            exp.Var(this=", ".join(_generate(exp.From(this=one), schema)[5:] for one in using))
        )
        others.set("where", tree.args.get("where"))
        tree.set("using", None)
        tree.set("where", exp.Where(this=exp.Exists(this=others)))
    for column in tree.args["returning"].find_all(exp.Column) if tree.args.get("returning") else ():
        column.set("table", None)


def _call(name: str, *arguments: Json) -> Tree:
    return exp.Anonymous(this=name, expressions=[exp.convert(argument, copy=False) for argument in arguments])


def _cast(node: Tree, kind: str, scale: int | None = None) -> Tree:
    return _call("tf_cast", node, kind, scale, type_of(node).kind, type_of(node).scale)


def _rewritten(node: Tree, schema: Schema) -> Tree:
    """What takes a node's place, if anything does. Its children have been rewritten."""
    dialect, known = schema.dialect, type_of(node)
    if isinstance(node, exp.Table) and "table" in node.meta:
        node.set("alias", node.args.get("alias") or (node.db and exp.TableAlias(this=node.this)) or None)
        for name, value in (("this", exp.to_identifier(node.meta["table"])), ("db", None), ("catalog", None)):
            node.set(name, value)
    elif isinstance(node, exp.Column):
        node.set("db", None)
    elif isinstance(node, exp.Cast):
        return _cast(node.this, known.kind, known.scale) if known.kind else node.this
    elif isinstance(node, exp.EQ) and isinstance(node.expression, exp.Any) and (listed := node.find(exp.Array)):
        return exp.In(this=node.this, expressions=listed.expressions)
    elif isinstance(node, _COMPARISONS):
        _align(node, dialect)
    elif isinstance(node, exp.Round):
        return _call("tf_round", node.this, node.args.get("decimals") or 0)
    elif isinstance(node, exp.Div) and dialect == "postgres":
        divisor = _call("tf_divisor", node.expression)
        dividend = node.this if known.kind in WHOLE else exp.Mul(this=node.this, expression=exp.Literal.number("1.0"))
        return exp.Div(this=dividend, expression=divisor, typed=True, safe=True)
    elif isinstance(node, exp.DPipe | exp.Concat):
        for part in list(node.iter_expressions()):
            if type_of(part).kind in ("decimal", "boolean"):
                part.replace(_cast(part.copy(), "text"))
            elif isinstance(part, exp.Binary | exp.Predicate):  # In SQLite, || binds tighter than anything.
                part.replace(exp.Paren(this=part.copy()))
    elif isinstance(node, exp.Left | exp.Right):
        return _call(f"tf_{node.key}", node.this, node.expression)
    elif isinstance(node, exp.Pad):
        return _call("tf_pad", node.this, node.expression, node.args.get("fill_pattern") or " ", node.args["is_left"])
    elif isinstance(node, exp.GroupConcat) and isinstance(node.this, exp.Order):
        return _ordered_concat(node)
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "values":
        return exp.column(node.expressions[0].name, "excluded")
    elif isinstance(node, exp.CurrentSchema | exp.CurrentDatabase):
        is_schema = isinstance(node, exp.CurrentSchema) and dialect != "mysql"
        return exp.convert(("public" if dialect == "postgres" else "main") if is_schema else schema.database)
    elif isinstance(node, exp.Lock):
        node.pop()
    else:
        return _rewritten_time(node)
    return None


def _ordered_concat(node: Tree) -> Tree:
    """Older SQLite has no ORDER BY inside an aggregate, so the values are gathered with their keys and sorted."""
    order, value = node.this, node.this.this
    is_distinct = isinstance(value, exp.Distinct)
    keys = [key.this for key in order.expressions]
    pairs = _call("json_group_array", _call("json_array", value.expressions[0] if is_distinct else value, *keys))
    falling = "".join("1" if key.args.get("desc") else "0" for key in order.expressions)
    return _call("tf_sorted_join", pairs, node.args.get("separator") or ",", falling, is_distinct)


def _rewritten_time(node: Tree) -> Tree:
    known = type_of(node)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "now":
        return exp.CurrentTimestamp()
    if isinstance(node, exp.Extract):
        return _call("tf_part", node.expression, node.name)
    if isinstance(node, _PARTS):
        return _call("tf_part", node.this, node.key)
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        return _call("tf_truncate", node.this, node.text("unit"))
    if isinstance(node, exp.TimeToStr):
        return _call("tf_format", node.this, node.args["format"])
    if isinstance(node, exp.DateDiff):
        return _call("tf_between", node.this, node.expression, node.text("unit") or "day")
    if isinstance(node, exp.TsOrDsToTimestamp):
        return node.this
    if isinstance(node, exp.DateAdd | exp.DateSub):
        amount, unit = node.expression, node.text("unit") or "day"
    elif isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
        amount, unit = node.expression.this, node.expression.text("unit")
    elif isinstance(node, exp.Add | exp.Sub) and type_of(node.this).kind in TIMES:
        if type_of(node.expression).kind == type_of(node.this).kind == "date":
            return _call("tf_between", node.this, node.expression, "day")
        if type_of(node.expression).kind not in WHOLE:
            raise Unsupported("intervals are supported only where they are added to a time or taken from it")
        amount, unit = node.expression, "day"
    else:
        return None
    sign = -1 if isinstance(node, exp.Sub | exp.DateSub) else 1
    shifted = _call("tf_shift", node.this, exp.Mul(this=exp.Paren(this=amount), expression=exp.convert(sign)), unit)
    return _cast(shifted, "date") if known.kind == "date" else shifted


def _align(comparison: Tree, dialect: str) -> None:
    """Write the sides of a comparison in one form, since SQLite compares dates and times as text."""
    sides = list(comparison.iter_expressions())
    types = [type_of(side) for side in sides if type_of(side).kind in (*NUMBERS, *TIMES, "boolean")]
    wanted = next((one for one in types if one.kind in TIMES[1:]), types[0] if types else None)
    for side in sides if wanted else ():
        assert wanted is not None
        if side.is_string:
            try:
                side.replace(exp.convert(coerce(constant(side), wanted._replace(scale=None))))
            except ValueError:
                if dialect != "mysql":
                    name = "numeric" if wanted.kind == "decimal" else wanted.kind
                    raise SqlError("bad_value", type=name, value=side.name, position=position(side)) from None
        elif type_of(side).kind == "date" != wanted.kind:
            side.replace(_cast(side.copy(), "timestamp"))
