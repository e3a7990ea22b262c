"""Write a rule's tree as text that `parser` reads back."""

from __future__ import annotations

import json
import keyword
import math
from collections.abc import Mapping

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules import nodes
from toolfarm.environments.rules.nodes import typed
from toolfarm.environments.rules.syntax import SPREAD, TRUE, Block, Helper, Node, helpers_used, rewrite, walk

_WIDTH = 110
_INDENT = "    "
_IF, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _ATOM = range(8)
_INFIX = {
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), _COMPARE),
    "+": _SUM,
    "-": _SUM,
    "*": _PRODUCT,
    "/": _PRODUCT,
    "%": _PRODUCT,
}


def _is_name(name: Json) -> bool:
    return type(name) is str and name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _literal(value: Json) -> str:
    if type(value) is dict:
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(_literal, value)) + "]"
    if type(value) is str:
        return json.dumps(value, ensure_ascii=False) if value.replace("\n", "").isprintable() else repr(value)
    if type(value) is float and not math.isfinite(value):
        return "None"
    return "absent" if value is ABSENT else repr(value)


def _bracket(opening: str, parts: list[str], closing: str, separator: str = ",") -> str:
    flat = opening + (separator + " ").join(parts) + closing
    if len(flat) <= _WIDTH - 30 and "\n" not in flat:
        return flat
    lines = [""]
    for part in parts:
        fits = len(lines[-1]) + len(part) < _WIDTH - 30 and part[:1] == '"' and opening != "{"
        lines[-1:] = [f"{lines[-1]} {part}{separator}".lstrip()] if fits else [lines[-1], part + separator]
    body = "\n".join(filter(None, lines)).replace("\n", "\n" + _INDENT)
    return f"{opening}\n{_INDENT}{body}\n{closing}"


def show(node: Node, level: int = _IF) -> str:
    """An expression, in brackets if it binds more loosely than `level`."""
    text, binding = _show(node)
    return f"({text})" if binding < level else text


def _show(node: Node) -> tuple[str, int]:
    match typed(node):
        case nodes.Literal(value):
            return _literal(value), _ATOM
        case nodes.Variable(name):
            return name, _ATOM
        case nodes.Scan(when, table):
            return f"{when}.{table}", _ATOM
        case nodes.Lookup(when, table, key):
            return f"{when}.{table}[{', '.join(map(show, key)) or '()'}]", _ATOM
        case nodes.Items(items):
            return _bracket("[", [show(item) for item in items], "]"), _ATOM
        case nodes.Object(parts):
            pairs = zip(parts[::2], parts[1::2])
            fields = [f"**{show(v, _ATOM)}" if key == SPREAD else f"{show(key, _OR)}: {show(v)}" for key, v in pairs]
            return _bracket("{", fields, "}"), _ATOM
        case nodes.Each(name, source, condition, body):
            clauses = [show(body), f"for {name} in {show(source, _OR)}"]
            return _bracket("[", clauses + [f"if {show(condition, _OR)}"] * (condition != TRUE), "]", ""), _ATOM
        case nodes.Choice(condition, then, otherwise):
            return f"{show(then, _OR)} if {show(condition, _OR)} else {show(otherwise)}", _IF
        case nodes.And(parts):
            return " and ".join(show(part, _NOT) for part in parts), _AND
        case nodes.Or(parts):
            return " or ".join(show(part, _NOT) for part in parts), _OR
        case nodes.Use(helper, arguments):
            return _bracket(f"{helper.name}(", [show(argument) for argument in arguments], ")"), _ATOM
        case nodes.Apply(operator, arguments):
            return _show_call(operator, arguments)
    raise ValueError(f"{node[0]} is no expression")


def _show_call(name: str, arguments: tuple[Node, ...]) -> tuple[str, int]:
    if name == "get" and arguments[0][0] != "rows" and not (arguments[0][0] == "lit" and arguments[1][0] == "lit"):
        container, key = show(arguments[0], _ATOM), arguments[1]
        return (f"{container}.{key[1]}" if key[0] == "lit" and _is_name(key[1]) else f"{container}[{show(key)}]"), _ATOM
    if name == "not":
        inner = arguments[0]
        if inner[:2] == ("call", "in"):
            return f"{show(inner[2], _SUM)} not in {show(inner[3], _SUM)}", _COMPARE
        return f"not {show(inner, _NOT)}", _NOT
    if name in _INFIX:
        level = _INFIX[name]
        return f"{show(arguments[0], max(level, _SUM))} {name} {show(arguments[1], level + 1)}", level
    return _bracket(f"{name}(", [show(argument) for argument in arguments], ")"), _ATOM


def _statement(node: Node) -> str:
    match typed(node):
        case nodes.Let(name, value):
            return f"{name} = {show(value)}"
        case nodes.For(name, source, body):
            return f"for {name} in {show(source)}:\n{_block(body)}"
        case nodes.When(condition, then, [("when", *_) as chained]):
            return f"if {show(condition)}:\n{_block(then)}\nel{_statement(chained)}"
        case nodes.When(condition, then, otherwise):
            return f"if {show(condition)}:\n{_block(then)}" + (f"\nelse:\n{_block(otherwise)}" if otherwise else "")
        case nodes.Return(kind, layout, value):
            return f"return {kind}({show(value)}{f', layout={_literal(layout)}' if layout else ''})"
        case nodes.Give(value):
            return f"return {show(value)}"
        case nodes.Do(use):
            return show(use)
        case nodes.Put(table, row) | nodes.Delete(table, row):
            return f"{node[0]}(db.{table}, {show(row)})"
        case nodes.Doubt() | nodes.Keep():
            return f"{node[0]}()"
    raise ValueError(f"{node[0]} is no statement")


def _block(statements: Block) -> str:
    return _INDENT + ("\n".join(map(_statement, statements)) or "pass").replace("\n", "\n" + _INDENT)


def show_definition(operation: str, statements: Block) -> str:
    """One rule, without its helpers."""
    if _is_name(operation):
        return f"def {operation}(args):\n{_block(statements)}\n"
    return f"@operation({_literal(operation)})\ndef rule(args):\n{_block(statements)}\n"


def show_helper(helper: Helper) -> str:
    return f"@helper\ndef {helper.name}({', '.join(helper.parameters)}):\n{_block(helper.body)}\n"


def show_rule(operation: str, statements: Block) -> str:
    """One rule, and then the helpers that it uses."""
    return show_rules({operation: statements})


def show_rules(rules: Mapping[str, Block]) -> str:
    """Rules by operation, and then the helpers that they use, each once."""
    rules = with_distinct_helpers(rules)
    helpers = helpers_used([statement for rule in rules.values() for statement in rule])
    return "\n\n".join([*map(show_definition, rules, rules.values()), *map(show_helper, helpers)])


def with_distinct_helpers(rules: Mapping[str, Block]) -> Mapping[str, Block]:
    """Rules from several texts may use one name for two helpers, or for an operator too. Later ones get a number."""
    statements = [statement for rule in rules.values() for statement in rule]
    helpers = helpers_used(statements)
    if not helpers:
        return rules
    taken = {node[1] for node in walk(statements) if node[0] == "call"}
    renamed: dict[Helper, Helper] = {}

    def replace(node: Node) -> Node | None:
        if node[0] != "use":
            return None
        helper = node[1]
        if helper not in renamed:
            name, number = helper.name, 1
            while name in taken:
                number += 1
                name = f"{helper.name}_{number}"
            taken.add(name)
            renamed[helper] = Helper(name, helper.parameters, [rewrite(one, replace) for one in helper.body])
        return nodes.Use(renamed[helper], tuple(rewrite(argument, replace) for argument in node[2:]))

    return {name: [rewrite(statement, replace) for statement in rule] for name, rule in rules.items()}
