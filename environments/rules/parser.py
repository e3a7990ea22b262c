"""Read rules from text. Python's parser finds the structure; only the forms of the rule language are accepted."""

from __future__ import annotations

import ast
import difflib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from toolfarm.environments.rules import nodes
from toolfarm.environments.rules.signatures import SIGNATURES, Signature
from toolfarm.environments.rules.syntax import NOTHING, SPREAD, Block, Helper, Node, call, get, join, lit, var
from toolfarm.environments.rules.texts import compiled_pattern
from toolfarm.errors import RuleError

_SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Eq: "==", ast.NotEq: "!=",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "in", ast.NotIn: "in",
}  # fmt: skip
_RESERVED = ("answer", "refuse", "miss", "put", "delete", "doubt", "keep")
_SEE = "The forms that a rule may use are in docs/rules.md."


@dataclass(frozen=True)
class ParsedRule:
    operation: str
    statements: Block
    line: int
    source: str = ""


def parse_rules(text: str, source: str, tables: Collection[str]) -> list[ParsedRule]:
    """The rules in a text, each holding the helpers that it uses. `source` names the text in errors."""
    return parse_files({source: text}, tables)


def parse_files(
    texts: Mapping[str, str], tables: Collection[str], layouts: Collection[str] | None = None
) -> list[ParsedRule]:
    """The rules in several texts, by file name, which share their helpers. Given `layouts`, those go by name."""
    source = ""
    try:
        helpers, rules = _Helpers(tables, layouts), []
        for source, text in texts.items():
            for node in ast.parse(text).body:
                reader = _Reader(source, helpers)
                match node:
                    case ast.FunctionDef(decorator_list=[ast.Name("helper")]):
                        helpers.declare(reader, node)
                    case _:
                        rules.append((reader, node))
        for name in helpers.declared:
            helpers.get(name)
        return [reader.rule(node) for reader, node in rules]
    except SyntaxError as error:
        raise RuleError(f"{source}:{error.lineno or 1}:{error.offset or 1}: {error.msg}.", _SEE) from None
    except (ValueError, RecursionError, MemoryError):
        raise RuleError(f"{source}: it is nested too deeply, or is not text.", _SEE) from None


class _Helpers:
    """Helpers may stand in any order, so each is read when it is first used."""

    def __init__(self, tables: Collection[str], layouts: Collection[str] | None) -> None:
        self.tables, self.layouts = tables, layouts
        self.declared: dict[str, tuple[_Reader, ast.FunctionDef]] = {}
        self.reading: list[str] = []
        self._read: dict[str, Helper] = {}

    def declare(self, reader: _Reader, node: ast.FunctionDef) -> None:
        if node.name in self.declared:
            other, first = self.declared[node.name]
            reader.fail(node, f"the helper {node.name} is also at {other.source}:{first.lineno}", "Rename one.")
        if node.name in _RESERVED:
            reader.fail(node, f"`{node.name}` is a word of the rule language", "Give the helper another name.")
        self.declared[node.name] = reader, node

    def get(self, name: str) -> Helper:
        if name not in self._read:
            reader, node = self.declared[name]
            self.reading.append(name)
            self._read[name] = reader.helper(node)
            self.reading.pop()
        return self._read[name]


class _Reader:
    """Reads one rule or helper."""

    def __init__(self, source: str, helpers: _Helpers) -> None:
        self.source, self.helpers, self.tables = source, helpers, helpers.tables
        self.names = {"args"}
        self.is_helper = False

    def fail(self, node: ast.expr | ast.stmt, cause: str, hint: str = _SEE) -> NoReturn:
        raise RuleError(f"{self.source}:{node.lineno}:{node.col_offset + 1}: {cause}.", hint)

    def known(self, node: ast.expr, what: str, name: str, choices: Collection[str]) -> str:
        if name not in choices:
            near = difflib.get_close_matches(name, list(choices), 3, 0.3)
            self.fail(
                node, f"there is no {what} named {name!r}", f"Did you mean {' or '.join(near)}?" if near else _SEE
            )
        return name

    def rule(self, node: ast.stmt) -> ParsedRule:
        if not isinstance(node, ast.FunctionDef):
            self.fail(node, "a rule starts with `def TOOL(args):`")
        match node.decorator_list:
            case []:
                name = node.name
            case [ast.Call(ast.Name("operation"), [ast.Constant(str() as name)])]:
                pass
            case _:
                self.fail(node, 'the only decorators are @helper and @operation("NAME")')
        if len(node.args.args) > 1:
            self.fail(node, "a rule takes only `args`", "If rules share this, put @helper on the line above.")
        return ParsedRule(name, self.block(node.body), node.lineno, self.source)

    def helper(self, node: ast.FunctionDef) -> Helper:
        given = node.args
        if given.posonlyargs or given.vararg or given.kwonlyargs or given.kwarg or given.defaults:
            self.fail(node, "a helper's parameters are plain names", "Pass `absent` for one that does not apply.")
        parameters = tuple(one.arg for one in given.args)
        self.names.update(parameters)
        self.is_helper = True
        return Helper(node.name, parameters, self.block(node.body))

    def use(self, node: ast.expr, name: str, arguments: Sequence[ast.expr]) -> Node:
        reading = self.helpers.reading
        if name in reading:
            circle = " uses ".join([*reading[reading.index(name) :], name])
            self.fail(node, f"helpers cannot recurse, but {circle}", "Write a second helper for the inner level.")
        helper = self.helpers.get(name)
        if len(arguments) != len(helper.parameters):
            self.fail(
                node,
                f"{name} has the wrong number of arguments",
                f"Call it as {name}({', '.join(helper.parameters)}).",
            )
        return nodes.Use(helper, tuple(map(self.expression, arguments)))

    def block(self, body: list[ast.stmt]) -> Block:
        return [self.statement(node) for node in body if not isinstance(node, ast.Pass)]

    def statement(self, node: ast.stmt) -> Node:
        match node:
            case ast.Assign([ast.Name(name)], value):
                read = self.expression(value)
                self.names.add(name)
                return nodes.Let(name, read)
            case ast.For(ast.Name(name), source, body, []):
                self.names.add(name)
                return nodes.For(name, self.expression(source), self.block(body))
            case ast.If(test, body, otherwise):
                return nodes.When(self.expression(test), self.block(body), self.block(otherwise))
            case ast.Expr(ast.Call(ast.Name("doubt" | "keep" as kind), [], [])):
                return nodes.Doubt() if kind == "doubt" else nodes.Keep()
            case ast.Expr(ast.Call(ast.Name(name), arguments, []) as used) if name in self.helpers.declared:
                return nodes.Do(self.use(used, name, arguments))
            case ast.Expr(ast.Call(ast.Name("put" | "delete" as kind), [ast.Attribute(ast.Name("db"), table), row])):
                write = nodes.Put if kind == "put" else nodes.Delete
                return write(self.known(row, "table", table, self.tables), self.expression(row))
            case ast.Return(ast.Call(ast.Name("answer" | "refuse" | "miss" as kind), [value], keywords)):
                match keywords:
                    case []:
                        return nodes.Return(kind, 0, self.expression(value))
                    case [ast.keyword("layout", ast.Constant(int() | str() as layout) as given)]:
                        if self.helpers.layouts is not None:
                            self.known(given, "layout", str(layout), self.helpers.layouts)
                        return nodes.Return(
                            kind,
                            0 if layout == kind and self.helpers.layouts else layout,
                            self.expression(value),
                        )
            case ast.Return(value) if self.is_helper:
                return nodes.Give(NOTHING if value is None else self.expression(value))
            case ast.Return(ast.Call(ast.Name(name), arguments, []) as used) if name in self.helpers.declared:
                return nodes.Return("answer", 0, self.use(used, name, arguments))
            case ast.Return():
                self.fail(
                    node,
                    "a rule returns answer(...), refuse(...), miss(...) or a helper's call",
                    "Only a helper, with @helper on the line above its `def`, returns a plain value.",
                )
        self.fail(node, "a statement is `NAME = ...`, if, for, put, delete, doubt, keep, a helper's call or a return")

    def expression(self, node: ast.expr) -> Node:
        read = self.expression
        match node:
            case ast.Constant(None | bool() | int() | float() | str() as constant) if constant != math.inf:
                return lit(constant)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as amount)):
                return lit(-amount)
            case ast.UnaryOp(ast.USub(), operand):
                return call("-", lit(0), read(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return call("not", read(operand))
            case ast.Name(name):
                return NOTHING if name == "absent" else var(self.known(node, "variable", name, self.names))
            case ast.Attribute(ast.Name("db" | "after" as when), table):
                return nodes.Scan(when, self.known(node, "table", table, self.tables))
            case ast.Attribute(container, name):
                return get(read(container), name)
            case ast.Subscript(container, key):
                inside = read(container)
                if isinstance(inside, nodes.Scan):
                    fields = key.elts if isinstance(key, ast.Tuple) else [key]
                    return nodes.Lookup(inside.when, inside.table, tuple(map(read, fields)))
                return call("get", inside, read(key))
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return call(_SIGNS[type(sign)], read(left), read(right))
            case ast.Compare(left, [test], [right]) if type(test) in _SIGNS:
                compared = call(_SIGNS[type(test)], read(left), read(right))
                return call("not", compared) if isinstance(test, ast.NotIn) else compared
            case ast.BoolOp(word, parts):
                return (nodes.And if isinstance(word, ast.And) else nodes.Or)(tuple(map(read, parts)))
            case ast.IfExp(condition, then, otherwise):
                return nodes.Choice(read(condition), read(then), read(otherwise))
            case ast.List(items):
                return _folded(nodes.Items(tuple(map(read, items))))
            case ast.Dict(keys, values):
                pairs = [(SPREAD if name is None else read(name), read(value)) for name, value in zip(keys, values)]
                return _folded(nodes.Object(tuple(part for pair in pairs for part in pair)))
            case ast.ListComp(body, [ast.comprehension(ast.Name(name), source, conditions, 0)]):
                self.names.add(name)
                return nodes.Each(name, read(source), join("and", list(map(read, conditions))), read(body))
            case ast.Call(ast.Name(name), arguments, []) if name in self.helpers.declared:
                return self.use(node, name, arguments)
            case ast.Call(ast.Name(name), arguments, []):
                self.known(node, "function", name, [*SIGNATURES, *self.helpers.declared])
                self.check_arguments(node, SIGNATURES[name], arguments)
                return call(name, *map(read, arguments))
        self.fail(node, f"`{ast.unparse(node)[:60]}` is not an expression of the rule language", _instead(node))

    def check_arguments(self, node: ast.expr, signature: Signature, arguments: Sequence[ast.expr]) -> None:
        kinds = signature.kinds(len(arguments))
        if kinds is None:
            self.fail(node, f"{signature.name} has the wrong number of arguments", f"Call it as {signature}.")
        for kind, argument in zip(kinds, arguments):
            if kind == "table" and isinstance(argument, ast.Constant):
                self.known(argument, "table", str(argument.value), self.tables)
            elif kind == "pattern" and isinstance(argument, ast.Constant):
                try:
                    compiled_pattern(str(argument.value))
                except ValueError as error:
                    self.fail(argument, f"this is no RE2 pattern ({error})", "RE2 has no lookaround or backreferences.")


def _instead(node: ast.expr) -> str:
    """What to write in place of a form that only Python has."""
    match node:
        case ast.JoinedStr():
            return 'Write text("Issue ", x.id) in place of an f-string.'
        case ast.Call(ast.Attribute(_, "get")):
            return "Write x[key], or default(x[key], other)."
        case ast.Call(ast.Attribute()):
            return (
                "There are no methods. Write a function's call, such as lower(x), starts(x, start) or items + [item]."
            )
        case ast.Call():
            return "Give arguments by position."
        case ast.Slice():
            return "Write slice(x, start, stop)."
        case ast.Tuple() | ast.Set() | ast.GeneratorExp() | ast.SetComp():
            return "Write a list, in square brackets."
        case ast.DictComp():
            return 'Write object([{"key": ..., "value": ...} for x in items]).'
        case ast.ListComp():
            return "A comprehension has one `for` and one name. Nest two in flatten(...)."
        case ast.Compare(_, [ast.Is() | ast.IsNot()]):
            return "Write exists(x), or x == None."
        case ast.Compare():
            return "Join single comparisons with `and`."
        case ast.BinOp(_, ast.FloorDiv()):
            return "Write int(a / b)."
        case ast.Starred():
            return "Join lists with +."
    return _SEE


def _folded(node: Node) -> Node:
    """A list or object of literals, as one literal."""
    if any(part[0] != "lit" or part == NOTHING for part in node[1:]):
        return node
    values = [part[1] for part in node[1:]]
    if node[0] == "list":
        return lit(values)
    return lit(dict(zip(values[::2], values[1::2]))) if all(type(key) is str for key in values[::2]) else node
