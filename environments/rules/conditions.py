"""Reading the condition of the `where` operator: SQL's WHERE clause, and the spellings of OData and SCIM."""

from __future__ import annotations

import re
from typing import NamedTuple, TypeAlias

from sqlglot import exp

from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import literal, quoted
from toolfarm.environments.sql.parsing import Tree, parse

_TEXT = r"""'(?:[^']|'')*'|"[^"]*\""""
_VALUE = rf"""{_TEXT}|[^\s'"(),]+(?:,[^\s'"(),]+)*"""
_SIGN = r"!=|<>|<=|>=|==|=|<|>|\b(?:not\s+)?(?:i?like|in|between)\b|\bis(?:\s+not)?\b"
_SIGN += r"|\b(?:contains|eq|ne|[gl][te]|co|[se]w)\b"
_COMPARISON = re.compile(
    rf"{_TEXT}|(?P<name>[\w.`]+)\s*(?:(?P<between>\b(?:not\s+)?between)\s+(?P<low>{_VALUE})\s+and\s+|(?P<sign>{_SIGN})\s*)"
    rf"(?P<value>{_VALUE}|\((?:{_TEXT}|[^()'\"])*\))",
    re.IGNORECASE,
)
_PRESENT = re.compile(rf"{_TEXT}|(?:{_SIGN})\s*pr\b|(?<=\s)pr(?=\s*(?:$|\)|and\b|or\b))", re.IGNORECASE)
"""SCIM's test for a value, as in `title pr`, and the texts in which those letters mean something else."""
_SPELLED = {"eq": "=", "==": "=", "is": "=", "ne": "!=", "<>": "!=", "is not": "!=", "co": "contains", "ilike": "like"}
_SPELLED |= {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "not ilike": "not like"}


class Comparison(NamedTuple):
    name: str
    sign: str
    written: str
    """The value, in its quotes if it had any."""


class Combination(NamedTuple):
    word: str
    """`and`, `or` or `not`."""
    parts: tuple[Condition, ...]


Condition: TypeAlias = Comparison | Combination


def read_condition(text: str) -> Condition:
    """Raises ValueError for a text that is no condition.

    Services take values without quotes, such as `status = open` or a time, which are not SQL. So each comparison is
    first written as a call with quoted arguments, and sqlglot then reads how they are combined.
    """
    try:
        text = _PRESENT.sub(lambda found: "ne null" if found[0].lower() == "pr" else found[0], text)
        return _read(parse(_COMPARISON.sub(_as_call, text), "sqlite"))
    except (SqlError, Unsupported, RecursionError):
        raise ValueError("not a condition") from None


def _as_call(found: re.Match[str]) -> str:
    def test(sign: str, value: str) -> str:
        return f"test({quoted(found['name'].replace('`', ''))}, {literal(sign)}, {literal(value)})"

    if found["name"] is None:
        return found[0]
    sign = " ".join((found["sign"] or found["between"]).lower().split())
    if found["between"]:
        return f"{sign.removesuffix('between')}({test('>=', found['low'])} AND {test('<=', found['value'])})"
    if sign in ("in", "not in"):
        items = re.findall(rf"{_TEXT}|[^\s,][^,]*", found["value"].removeprefix("(").removesuffix(")"))
        return f"{sign[:-2]}({' OR '.join(test('=', item.strip()) for item in items or ['()'])})"
    return test(_SPELLED.get(sign, sign), found["value"])


def _read(node: Tree) -> Condition:
    if isinstance(node, exp.Paren):
        return _read(node.this)
    if isinstance(node, exp.And | exp.Or | exp.Not):
        return Combination(node.key, tuple(map(_read, [node.this] if isinstance(node, exp.Not) else node.flatten())))
    if isinstance(node, exp.Anonymous) and node.name == "test" and len(node.expressions) == 3:
        return Comparison(*(part.name for part in node.expressions))
    raise ValueError("not a condition")
