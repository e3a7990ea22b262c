"""Evaluate a plan's statements, and note each fact about a record that they use."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, is_number, key_text
from toolfarm.environments.rules.functions import total
from toolfarm.environments.store.state import Row
from toolfarm.synth.tasks.plans.language import SIGNS, Plan, called_operation, fail
from toolfarm.synth.tasks.profile.records import Records, members
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, text_of

_MOST_STEPS = 2_000_000
_DEEPEST = 20
UNSEEN = "a record that it needs was never recorded"


class Fact(NamedTuple):
    """A value in a record, which an agent has to be shown."""

    table: str
    key: str
    path: str
    value: str


class Origin(NamedTuple):
    """The record that an object is, or is a part of."""

    table: str
    key: str
    path: str
    held: Json
    """The object itself, which keeps its `id` from being reused."""


class _Leave(Exception):
    def __init__(self, statement: ast.stmt, value: Json = ABSENT) -> None:
        self.statement, self.value = statement, value


def written(value: Json) -> str:
    """A value as it goes into a text."""
    if value is ABSENT or value is None:
        raise Stuck("a text quotes a value that is not there")
    return text_of(value)


class Interpreter:
    """The rule language's expressions, with texts, loops and helpers. A subclass supplies the forms that act."""

    def __init__(self, plan: Plan, records: Records) -> None:
        self.plan, self.records = plan, records
        self.names: dict[str, Json] = {"absent": ABSENT}
        self.origins: dict[int, Origin] = {}
        self.facts: list[Fact] = []
        self.scanned: set[str] = set()
        self._steps = self._depth = 0

    def form(self, name: str, node: ast.Call) -> Json:
        raise NotImplementedError

    def operation(self, caller: str, name: str, arguments: dict[str, Json]) -> Json:
        raise NotImplementedError

    def spelled(self, value: Json) -> str:
        raise NotImplementedError

    def run(self, statements: list[ast.stmt]) -> Json:
        """Run a function's statements, and give what it returns."""
        try:
            self._block(statements)
        except _Leave as leave:
            return leave.value
        return ABSENT

    def adopt(self, table: str, row: Row) -> Row:
        self.origins[id(row)] = Origin(table, self.records.specs[table].key_of(row), "", row)
        return row

    def note(self, table: str, row: Row, path: str, value: Json) -> None:
        self._note(Origin(table, self.records.specs[table].key_of(row), path, value))

    def field(self, container: Json, name: Json) -> Json:
        value = total("get")(container, name)
        if (origin := self.origins.get(id(container))) is not None:
            is_member = type(container) is list or (type(value) is dict and key_text(name) in value.values())
            path = origin.path if is_member else f"{origin.path}.{name}".lstrip(".")
            self._note(Origin(origin.table, origin.key, path, value))
        return value

    def _note(self, found: Origin) -> None:
        value = found.held
        if type(value) is dict:
            self.origins[id(value)] = found
            parts = [part for key, part in value.items() if type(part) is dict and key in map(key_text, part.values())]
        else:
            parts = members(value) or [""]
        for part in parts:
            if type(part) in (dict, list):
                self._note(found._replace(held=part))
            else:
                self.facts.append(Fact(found.table, found.key, found.path, folded(part)))

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([target], value):
                    self._bind(target, self.value(value))
                case ast.AugAssign(ast.Name(name), sign, value):
                    self.names[name] = total(SIGNS[type(sign)])(self.names.get(name, ABSENT), self.value(value))
                case ast.Expr(value):
                    self.value(value)
                case ast.If(test, body, otherwise):
                    self._block(body if self.value(test) else otherwise)
                case ast.For(target, source, body):
                    self._loop(target, source, body)
                case ast.Return(value):
                    raise _Leave(statement, ABSENT if value is None else self.value(value))
                case ast.Continue() | ast.Break():
                    raise _Leave(statement)
                case ast.Assign():
                    fail(statement, "assign to one name at a time")

    def _loop(self, target: ast.expr, source: ast.expr, body: list[ast.stmt]) -> None:
        guard = body[0].test if len(body) == 1 and isinstance(body[0], ast.If) and not body[0].orelse else None
        for _ in self._items(target, source, guard):
            try:
                self._block(body)
            except _Leave as leave:
                if isinstance(leave.statement, ast.Break):
                    break
                if isinstance(leave.statement, ast.Return):
                    raise

    def _items(self, target: ast.expr, source: ast.expr, guard: ast.expr | None) -> Iterator[None]:
        """Bind each item in turn. A scan's first test is its scope: no agent need see the rows that fail it."""
        items = self.value(source)
        first = guard.values[0] if isinstance(guard, ast.BoolOp) and isinstance(guard.op, ast.And) else guard
        for item in list(items.values()) if type(items) is dict else members(items):
            self._bind(target, item)
            if first is not None and _table(source) is not None:
                before = len(self.facts)
                is_in_scope = self.value(first)
                del self.facts[before:]
                if not is_in_scope:
                    continue
            yield

    def _bind(self, target: ast.expr, value: Json) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List) and type(value) is list and len(value) == len(target.elts):
            for part, each in zip(target.elts, value):
                self._bind(part, each)
        else:
            raise Stuck("a list has the wrong length", f"line {target.lineno}")

    def value(self, node: ast.expr) -> Json:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            fail(node, f"the plan takes more than {_MOST_STEPS:,} steps")
        if isinstance(node, ast.Name):
            return self.names.get(node.id, ABSENT)
        if isinstance(node, ast.Constant):
            return node.value
        if (table := _table(node)) is not None:
            self.scanned.add(table)
            return [self.adopt(table, row) for row in self.records.rows(table).values()]
        match node:
            case ast.Attribute(container, name):
                return self.field(self.value(container), name)
            case ast.Subscript(container, key):
                return self._subscript(container, key)
            case ast.Compare(left, tests, rights):
                values = [self.value(left), *map(self.value, rights)]
                outcomes = (total(SIGNS[type(test)])(*values[at : at + 2]) for at, test in enumerate(tests))
                return all(bool(holds) != isinstance(test, ast.NotIn) for holds, test in zip(outcomes, tests))
            case ast.BoolOp(word, parts):
                return (all if isinstance(word, ast.And) else any)(self.value(part) for part in parts)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, sign, right):
                return total(SIGNS[type(sign)])(self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return not self.value(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return total("-")(0, self.value(operand))
            case ast.IfExp(test, then, otherwise):
                return self.value(then if self.value(test) else otherwise)
            case ast.List(items) | ast.Tuple(items):
                return [value for item in items if (value := self.value(item)) is not ABSENT]
            case ast.Dict(keys, parts):
                made: dict[str, Json] = {}
                for code, value in zip(keys, map(self.value, parts)):
                    made |= (value or {}) if code is None else {key_text(self.value(code)): value}
                return {name: value for name, value in made.items() if value is not ABSENT}
            case ast.ListComp(body, clauses):
                outer = dict(self.names)
                values = [value for _ in self._combinations(clauses) if (value := self.value(body)) is not ABSENT]
                self.names = outer
                return values
            case ast.JoinedStr():
                return self.text(node)[0]
        fail(node, f"`{ast.unparse(node)[:60]}` is not an expression of the plan language")

    def text(self, node: ast.expr) -> tuple[str, list[Json]]:
        """A text, and the values that were put into it."""
        text, quoted = "", []
        for part in node.values if isinstance(node, ast.JoinedStr) else [node]:
            if not isinstance(part, ast.FormattedValue):
                text += written(self.value(part))
                continue
            value = self.value(part.value)
            quoted += members(value)
            spec = self.value(part.format_spec) if part.format_spec else ""
            text += self.spelled(_formatted(value, spec) if spec else value)
        return text, quoted

    def _combinations(self, clauses: list[ast.comprehension]) -> Iterator[None]:
        if not clauses:
            yield
            return
        first = clauses[0]
        for _ in self._items(first.target, first.iter, first.ifs[0] if first.ifs else None):
            if all(self.value(test) for test in first.ifs):
                yield from self._combinations(clauses[1:])

    def _subscript(self, container: ast.expr, key: ast.expr) -> Json:
        if isinstance(key, ast.Slice):
            bounds = [None if bound is None else self.value(bound) for bound in (key.lower, key.upper)]
            return total("slice")(self.value(container), *bounds)
        if (table := _table(container)) is None:
            return self.field(self.value(container), self.value(key))
        parts = key.elts if isinstance(key, ast.Tuple) else [key]
        wanted = KEY_SEPARATOR.join(key_text(self.value(part)) for part in parts)
        if (row := self.records.get(table, wanted)) is None and wanted in self.records.specs[table].unseen:
            raise Stuck(UNSEEN, f"{table} {wanted}")
        return ABSENT if row is None else self.adopt(table, row)

    def _call(self, node: ast.Call) -> Json:
        if (called := called_operation(node.func)) is not None:
            return self.operation(*called, self.keywords(node))
        assert isinstance(node.func, ast.Name)
        if (helper := self.plan.helpers.get(node.func.id)) is None:
            return self.form(node.func.id, node)
        if len(node.args) != len(helper.args.args) or self._depth > _DEEPEST:
            fail(node, f"{helper.name} has the wrong number of arguments, or calls itself too often")
        given = {each.arg: self.value(argument) for each, argument in zip(helper.args.args, node.args)}
        outer, self.names = self.names, {"absent": ABSENT, "today": self.names["today"], **given}
        self._depth += 1
        value = self.run(helper.body)
        self.names, self._depth = outer, self._depth - 1
        return value

    def keywords(self, node: ast.Call) -> dict[str, Json]:
        given: dict[str, Json] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            given |= {keyword.arg: value} if keyword.arg else value or {}
        return {name: value for name, value in given.items() if value is not ABSENT}

    def operator(self, name: str, arguments: list[Json]) -> Json:
        """One of the rule language's. One that takes a list of records and a path reads that field of each."""
        if len(arguments) > 1 and type(arguments[0]) is list and type(arguments[1]) is str:
            for item in arguments[0]:
                if type(item) is dict and arguments[1].partition(".")[0] in item:
                    self.at(item, arguments[1])
        return total(name)(*arguments)

    def at(self, item: Json, path: str) -> Json:
        origin = self.origins.get(id(item))
        if origin is not None and not origin.path:
            return self.records.follow(origin.table, item, path, self.note)
        for name in path.split("."):
            item = [self.field(each, name) for each in item] if type(item) is list else self.field(item, name)
        return item


def _formatted(value: Json, spec: str) -> Json:
    return f"{value:,}" if spec == "," and is_number(value) else total("spell")(value, spec)


def _table(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name) and node.value.id == "db":
        return node.attr if isinstance(node, ast.Attribute) else str(getattr(node.slice, "value", ""))
    return None
