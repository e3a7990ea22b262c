"""The type and the name that each database gives to an expression."""

from __future__ import annotations

import re

from sqlglot import exp

from toolfarm.environments.sql.lexing import tokens
from toolfarm.environments.sql.parsing import Tree, constant
from toolfarm.environments.sql.types import NUMBERS, QUOTIENT, TIMES, WHOLE, Type, parse_type

_INTEGER, _BIGINT, _FLOAT, _TEXT = Type("integer"), Type("bigint"), Type("float"), Type("text")
_SAME_AS_FIRST = (
    *(exp.Alias, exp.Paren, exp.Neg, exp.Abs, exp.Min, exp.Max, exp.Nullif, exp.Window, exp.Filter, exp.Ordered),
    *(exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.AnyValue, exp.DateAdd, exp.DateSub, exp.IgnoreNulls),
)
_COUNTS = (exp.Count, exp.CountIf, exp.RowNumber, exp.Rank, exp.DenseRank, exp.DateDiff, exp.TimestampDiff)
_PARTS = (exp.Length, exp.Year, exp.Month, exp.Day, exp.Hour, exp.Quarter, exp.StrPosition, exp.IntDiv, exp.Ntile)
_DATES = (exp.CurrentDate, exp.Date, exp.TsOrDsToDate)
_CLAUSE_WORDS = ("from", "where", "group", "order", "limit", "union", "having", "into")
_POSTGRES_TYPES = {"integer": "int4", "bigint": "int8", "decimal": "numeric", "float": "float8", "boolean": "bool"}


def type_of(node: Tree) -> Type:
    known: Type = node.meta.get("type", Type()) if isinstance(node, exp.Expr) else Type()
    return known


def widest(types: list[Type]) -> Type:
    """The type that holds values of all these."""
    numbers = [one for one in types if one.kind in NUMBERS]
    if not numbers:
        return next((one for one in types if one.kind), Type())
    kind = max((one.kind for one in numbers), key=NUMBERS.index)
    scales = [one.scale for one in numbers if one.kind == "decimal"]
    if kind != "decimal" or None in scales:
        return Type(kind)
    scale = max(scale or 0 for scale in scales)
    digits = min(38, scale + max(_digits(one) - (one.scale or 0) for one in numbers))
    return Type(kind, QUOTIENT if QUOTIENT in scales else scale, digits)


def _digits(known: Type) -> int:
    return known.length or (10 if known.kind == "integer" else 19)


def infer(node: Tree, dialect: str) -> Type:
    """The type of a node whose children have theirs."""
    first = type_of(node.this)
    if isinstance(node, exp.Literal):
        is_whole = node.is_string or "." not in node.this
        return (
            _TEXT
            if node.is_string
            else _INTEGER
            if is_whole
            else Type("decimal", len(node.this.split(".")[1]), len(node.this) - 1)
        )
    if isinstance(node, exp.Cast):
        return parse_type(node.to.sql(dialect), dialect)
    if isinstance(node, _SAME_AS_FIRST):
        return first
    if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Boolean | exp.LogicalAnd | exp.LogicalOr):
        return _INTEGER if dialect == "mysql" else Type("boolean")
    if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod):
        return _arithmetic(node, first, type_of(node.expression), dialect)
    if isinstance(node, exp.Distinct):
        return type_of(node.expressions[0]) if node.expressions else Type()
    if isinstance(node, exp.Sum) and first.kind in WHOLE:
        return (
            Type("decimal", 0)
            if dialect == "mysql" or (dialect, first.kind) == ("postgres", "bigint")
            else Type("bigint", length=38)
        )
    if isinstance(node, exp.Sum | exp.Avg):
        return first._replace(length=38) if isinstance(node, exp.Sum) else _quotient(first, dialect)
    first = first._replace(keeps_whole=False)
    if isinstance(node, exp.Round | exp.Ceil | exp.Floor):
        digits = constant(node.args.get("decimals"))
        scale = max(0, min(digits, 30)) if type(digits) is int else 0
        if dialect == "postgres" and first.kind in WHOLE and type(digits) is int:
            return Type("decimal", scale)
        kept = scale if dialect == "postgres" else min(scale, first.scale or 0)
        return first._replace(scale=kept) if first.kind == "decimal" else first
    if isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
        return widest([first, *map(type_of, node.expressions)])._replace(keeps_whole=dialect == "postgres")
    if isinstance(node, exp.If):
        return widest([type_of(node.args["true"]), type_of(node.args.get("false"))])
    if isinstance(node, exp.Case):
        return widest([*map(type_of, node.args["ifs"]), type_of(node.args.get("default"))])
    if isinstance(node, exp.Extract) and dialect == "postgres":
        return Type("decimal", 0)
    if isinstance(node, (*_COUNTS, *_PARTS, exp.Extract)):
        return _INTEGER if dialect == "postgres" and isinstance(node, _PARTS) else _BIGINT
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        return Type("timestamptz" if dialect == "postgres" and first.kind != "timestamp" else "timestamp")
    if isinstance(node, exp.CurrentTimestamp) or (isinstance(node, exp.Anonymous) and node.name.lower() == "now"):
        return Type("timestamp" if dialect == "mysql" else "timestamptz")
    return Type("date") if isinstance(node, _DATES) else Type()


def _quotient(dividend: Type, dialect: str) -> Type:
    if dialect == "duckdb" or dividend.kind not in (*WHOLE, "decimal"):
        return _FLOAT
    return Type("decimal", QUOTIENT if dialect == "postgres" else (dividend.scale or 0) + 4)


def _arithmetic(node: Tree, left: Type, right: Type, dialect: str) -> Type:
    if left.kind in TIMES:
        if right.kind in TIMES:
            return _INTEGER if dialect == "postgres" else _BIGINT
        is_interval = isinstance(node.expression, exp.Interval) and dialect != "mysql"
        return Type("timestamp") if is_interval and left.kind == "date" else left
    both = widest([left, right])
    if isinstance(node, exp.Div) and not (dialect == "postgres" and both.kind in WHOLE):
        return _quotient(left if both.kind == "decimal" else both, dialect)
    if isinstance(node, exp.Mul) and both.scale not in (None, QUOTIENT):
        digits = min(_digits(left) + _digits(right), 18 if max(_digits(left), _digits(right)) <= 18 else 38)
        return Type("decimal", (left.scale or 0) + (right.scale or 0), digits)
    return both._replace(length=min(38, both.length + 1)) if both.length else both


def result_name(item: Tree, number: int, dialect: str, text: str) -> str:
    """The name of a result's column, given its expression, its place in the list, and the statement's text."""
    if isinstance(item, exp.Alias):
        return str(item.alias)
    if isinstance(item, exp.Column):
        return str(item.meta.get("name", item.name) if dialect == "duckdb" else item.name)
    if dialect == "postgres":
        return _postgres_name(item)
    if dialect == "duckdb":
        return _duckdb_name(item)
    written = _written_items(text)
    is_outermost = item.parent is not None and item.parent.parent_select is None and number < len(written)
    return str(item.name if item.is_string else written[number] if is_outermost else item.sql(dialect))


def _postgres_name(node: Tree) -> str:
    if isinstance(node, exp.Column | exp.Alias):
        return str(node.alias_or_name)
    if isinstance(node, exp.Paren | exp.Window | exp.Filter | exp.WithinGroup):
        return _postgres_name(node.this)
    if isinstance(node, exp.Subquery):
        query: Tree = node.unnest()
        return _postgres_name(query.selects[0])
    if isinstance(node, exp.Cast):
        inner, kind = _postgres_name(node.this), type_of(node).kind
        return _POSTGRES_TYPES.get(kind, kind) if inner == "?column?" else inner
    is_named = isinstance(node, exp.Func) and not isinstance(node, exp.Binary)
    word = re.match(r"\w+", node.sql("postgres")) if is_named else None
    return "now" if isinstance(node, exp.CurrentTimestamp) else word[0].lower() if word else "?column?"


def _duckdb_name(node: Tree) -> str:
    def bracketed(part: Tree) -> Tree:
        is_operation = isinstance(part, exp.Binary) and not isinstance(part.parent, exp.Paren)
        return exp.Paren(this=part.copy()) if is_operation else None

    root = exp.Tuple(expressions=[node.copy()])
    for part in reversed(list(root.walk())):
        if (replacement := bracketed(part)) is not None:
            part.replace(replacement)
    return (
        str(root.expressions[0].sql("duckdb", normalize_functions="lower"))
        .replace("count(*)", "count_star()")
        .replace("coalesce(", "COALESCE(")
    )


def _written_items(text: str) -> list[str]:
    """The text of each item of the outermost SELECT list."""
    items, depth, start = [], 0, None
    for token in tokens(text, "mysql"):
        word = token[0].lower()
        depth += (word == "(") - (word == ")")
        if depth or (start is None and word != "select"):
            continue
        if word in (",", *_CLAUSE_WORDS):
            items.append(text[start : token.start()].strip())
            if word != ",":
                return items
        start = token.end() if word in ("select", "distinct", ",") else start
    return [*items, text[start:].strip()]
