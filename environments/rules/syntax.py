"""Making, walking and rewriting the trees of rules. `nodes` has the kinds of node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.nodes import Block as Block
from toolfarm.environments.rules.nodes import Helper as Helper
from toolfarm.environments.rules.nodes import Node as Node

SPREAD: Node = ("spread",)
TRUE: Node = ("lit", True)
NOTHING: Node = ("lit", ABSENT)
ARGS: Node = ("var", "args")


def lit(value: Json) -> Node:
    return ("lit", value)


def var(name: str) -> Node:
    return ("var", name)


def call(function: str, *arguments: Node) -> Node:
    return ("call", function, *arguments)


def get(node: Node, name: str | int) -> Node:
    return ("call", "get", node, ("lit", name))


def operator_of(node: Node) -> str:
    """The name of the operator that a node applies, if it applies one."""
    return str(node[1]) if node[0] == "call" else ""


def negate(node: Node) -> Node:
    if node[0] == "call" and node[1] == "not":
        inner: Node = node[2]
        return inner
    if node[0] == "call" and node[1] in ("==", "!="):
        return ("call", "!=" if node[1] == "==" else "==", *node[2:])
    return ("call", "not", node)


def join(word: str, parts: list[Node]) -> Node:
    """The parts under one "and" or "or"."""
    return (word, *parts) if len(parts) > 1 else parts[0] if parts else lit(word == "and")


def walk(node: Node | Block, entered: set[Helper] | None = None) -> Iterator[Node]:
    """A node, or the statements of a block, and all that is below. Each helper's body comes once."""
    entered = set() if entered is None else entered
    if isinstance(node, tuple):
        yield node
        if node[0] == "lit":
            return
        if node[0] == "use" and node[1] not in entered:
            entered.add(node[1])
            yield from walk(node[1].body, entered)
    for part in node:
        if isinstance(part, tuple | list):
            yield from walk(part, entered)


def helpers_used(node: Node | Block) -> list[Helper]:
    return list(dict.fromkeys(part[1] for part in walk(node) if part[0] == "use"))


def rewrite(node: Node, replace: Callable[[Node], Node | None]) -> Node:
    """A copy in which each outermost node that `replace` answers for is replaced."""
    replaced = replace(node)
    if replaced is not None or node[0] == "lit":
        return replaced or node

    def inside(part: Any) -> Any:
        if isinstance(part, list):
            return [rewrite(statement, replace) for statement in part]
        return rewrite(part, replace) if isinstance(part, tuple) else part

    return tuple(map(inside, node))


def variables(node: Node | Block) -> set[str]:
    """The names that are used here and not bound by a loop here."""
    if isinstance(node, tuple):
        if node[0] in ("var", "lit"):
            return {node[1]} if node[0] == "var" else set()
        if node[0] in ("each", "for"):
            return variables(node[2]) | (variables(list(node[3:])) - {node[1]})
    return {name for part in node if isinstance(part, tuple | list) for name in variables(part)}


def arguments_used(node: Node | Block) -> set[str]:
    return {part[3][1] for part in walk(node) if part[:3] == ("call", "get", ARGS) and part[3][0] == "lit"}


def may_read_argument(rule: Block, path: Sequence[str]) -> bool:
    """By its name, or by taking an object around it whole."""
    parts, around = list(walk(rule)), ARGS
    for name in path:
        named = [part[3][1] for part in parts if part[:3] == ("call", "get", around) and part[3][0] == "lit"]
        if parts.count(around) > len(named) or name not in named:
            return parts.count(around) > len(named)
        around = get(around, name)
    return True


def tables_read(node: Node | Block) -> set[str]:
    schemas = databases(node, ("sql", "sql_read", "sql_tables", "sql_table"))
    return {part[2] for part in walk(node) if part[0] in ("row", "rows")} | schemas | {f"__{one}" for one in schemas}


def tables_written(node: Node | Block) -> set[str]:
    return {part[1] for part in walk(node) if part[0] in ("put", "delete")} | databases(node, ("sql",))


def databases(node: Node | Block, operators: tuple[str, ...]) -> set[str]:
    """The schema tables that these operators are given. Only a statement's text says which other tables it uses."""
    return {part[2][1] for part in walk(node) if operator_of(part) in operators and part[2][0] == "lit"}
