"""Parsing with sqlglot, and reading the simple facts of a tree."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import tokens, verb

Tree: TypeAlias = Any
"""A node of sqlglot's. Its arguments are not typed there either."""

# sqlglot warns of what it cannot parse or write. Here that becomes the call's answer.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@functools.lru_cache(maxsize=4096)
def parse(text: str, dialect: str) -> Tree:
    """One statement or expression. Callers share the tree, so copy it before changing it."""
    replaces = re.match(r"(?i)replace(?=\s+into\b)", text)
    try:
        tree = sqlglot.parse_one(f"INSERT {text[7:]}" if replaces else text, read=dialect)
    except ParseError as error:
        raise _syntax_error(text, error) from None
    except SqlglotError:
        raise SqlError("syntax", near=text[-20:], position=max(0, len(text) - 20)) from None
    except (RecursionError, AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise Unsupported("the statement is nested too deeply, or cannot be parsed") from None
    if replaces:
        tree.set("alternative", "REPLACE")
    if dialect == "postgres":
        for name in tree.find_all(exp.Identifier):
            name.set("this", name.this if name.quoted else name.this.lower())
    return tree


def _syntax_error(text: str, error: ParseError) -> SqlError:
    place = error.errors[0] if error.errors and verb(text) else {"line": 1, "col": 1}
    end = sum(map(len, text.splitlines(keepends=True)[: (place["line"] or 1) - 1])) + (place["col"] or 1)
    near = next((token for token in tokens(text) if token.end() >= end), None)
    return SqlError("syntax", near=near[0] if near else "", position=near.start() if near else len(text))


def position(node: Tree) -> int | None:
    """Where a name or a literal starts in its statement."""
    return min((part.meta["start"] for part in node.walk() if "start" in part.meta), default=None)


def constant(node: Tree) -> Json:
    """The value of a literal, or ABSENT for any other expression."""
    if isinstance(node, exp.Paren | exp.Cast):
        return constant(node.this)
    if isinstance(node, exp.Neg):
        return -inner if type(inner := constant(node.this)) in (int, float) else ABSENT
    if isinstance(node, exp.Literal):
        return node.this if node.is_string else int(node.this) if node.this.isdigit() else float(node.this)
    return None if isinstance(node, exp.Null) else node.this if isinstance(node, exp.Boolean) else ABSENT


def conjuncts(node: Tree) -> Iterator[Tree]:
    """The conditions that must all hold."""
    if isinstance(node, exp.Where | exp.Paren):
        yield from conjuncts(node.this)
    elif isinstance(node, exp.And):
        for part in node.flatten():
            yield from conjuncts(part)
    elif node is not None:
        yield node


def pinned(condition: Tree) -> tuple[Tree, Json] | None:
    """The column and the value of `column = literal`."""
    if isinstance(condition, exp.EQ):
        for column, other in ((condition.this, condition.expression), (condition.expression, condition.this)):
            if isinstance(column, exp.Column) and constant(other) not in (ABSENT, None):
                return column, constant(other)
    return None


def sources(node: Tree) -> list[Tree]:
    """The tables and subqueries of a SELECT, UPDATE or DELETE, with its target first."""
    first = [node.this] if isinstance(node, exp.Update | exp.Delete) else []
    first += [node.args["from_"].this] if node.args.get("from_") else []
    first += node.args.get("using") or []
    joins = [join for holder in (*first, node) for join in holder.args.get("joins") or ()]
    return first + [join.this for join in joins]


def is_aggregate(select: Tree) -> bool:
    """Whether a SELECT folds rows together."""
    calls = (call for part in select.expressions for call in part.find_all(exp.AggFunc))
    return bool(select.args.get("group")) or any(call.find_ancestor(exp.Select, exp.Window) is select for call in calls)
