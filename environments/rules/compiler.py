"""Compile a rule's tree into closures, once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, key_text
from toolfarm.environments.rules import nodes
from toolfarm.environments.rules.functions import DOES_NOT_APPLY, FUNCTIONS, LENIENT, select, total
from toolfarm.environments.rules.run import RUN_FUNCTIONS, Run, Unanswerable
from toolfarm.environments.rules.syntax import ARGS, SPREAD, TRUE, Block, Helper, Node, rewrite, variables, walk
from toolfarm.environments.store.state import State


class Returned(NamedTuple):
    kind: str
    layout: Any
    """Its number among the operation's layouts, or its name until `attempt` has looked that up."""
    value: Json


class _Ended(Exception):
    """A helper answered or refused, which ends the whole call."""


Expression: TypeAlias = Callable[[Run], Json]
Statement: TypeAlias = Callable[[Run], Returned | None]


def expression(node: Node) -> Expression:
    return _EXPRESSIONS[node[0]](*node[1:])


def _state(run: Run, when: str) -> State:
    return run.db if when == "db" else run.after


def _is_indirect(value: Node) -> bool:
    """Whether it may come from a record, and not straight from the caller."""
    return any(node[0] in ("row", "rows") or (node[0] == "var" and node != ARGS) for node in walk(value))


def _row(when: str, table: str, *key: Node) -> Expression:
    parts = [expression(part) for part in key]
    key_of = parts[0] if len(parts) == 1 else lambda run: KEY_SEPARATOR.join([key_text(part(run)) for part in parts])
    is_indirect = any(map(_is_indirect, key))

    def row(run: Run) -> Json:
        wanted, state = key_text(key_of(run)), _state(run, when)
        found = state.get(table, wanted)
        if found is not None:
            return found
        spec = state.base.specs[table]
        if wanted and wanted not in state.layer(table).gone:
            if wanted in spec.unseen and is_indirect:
                run.doubt = run.blind = True
            elif wanted in spec.unseen:
                raise Unanswerable(f"other records refer to {wanted!r}, but no recording shows it")
            run.partial |= not spec.complete
        return ABSENT

    return row


def _rows(when: str, table: str) -> Expression:
    def rows(run: Run) -> Json:
        run.partial |= not run.db.base.specs[table].complete
        return list(_state(run, when).rows(table).values())

    return rows


def _narrowed(source: Node, path: str, value: Node) -> Expression:
    """A table's rows, narrowed through an index to those whose field may equal the value, if there is one."""
    _, when, table = source
    wanted, everything = expression(value), expression(source)

    def rows(run: Run) -> Json:
        sought = wanted(run)
        if type(sought) not in (str, int) or sought == "":
            return everything(run)
        run.partial |= not run.db.base.specs[table].complete
        return _state(run, when).having(table, path, sought)

    return rows


def _equality(condition: Node, name: str) -> tuple[str, Node] | None:
    """A field and a value that every item must have, when that value is given."""
    for clause in condition[1:] if condition[0] == "and" else [condition]:
        test = clause[2] if clause[0] == "or" and len(clause) == 3 else clause
        if test[0] != "call" or test[1] not in ("==", "alike") or name in variables(test[3]):
            continue
        if test is not clause and clause[1] != ("call", "not", ("call", "exists", test[3])):
            continue
        path, node = [], test[2]
        while node[:2] == ("call", "get") and node[3][0] == "lit" and type(node[3][1]) is str:
            path.append(node[3][1])
            node = node[2]
        if path and node == ("var", name):
            return ".".join(reversed(path)), test[3]
    return None


def _each(name: str, source: Node, condition: Node, body: Node) -> Expression:
    equality = _equality(condition, name) if source[0] == "rows" else None
    items_of = _narrowed(source, *equality) if equality else expression(source)
    slots: list[str] = []
    writes = any(part[0] in ("put", "delete") for part in walk([condition, body]))

    def hoisted(node: Node) -> Node | None:
        """What scans a table or a list, and is the same for every item, is worked out once."""
        if writes:
            return node
        if node[0] in ("once", "each"):
            return node if node[0] == "once" or name in variables(node) else kept(node)
        parts = list(walk(node))
        scans = any(part[0] in ("rows", "each") for part in parts)
        mints = any(part[:2] in (("call", "fresh"), ("call", "now")) for part in parts)
        return kept(node) if scans and not mints and node[0] == "call" and name not in variables(node) else None

    def kept(node: Node) -> Node:
        slots.append(f"{id(slots)}/{len(slots)}")
        return ("once", slots[-1], node)

    keep = None if condition == TRUE else expression(rewrite(condition, hoisted))
    make = expression(rewrite(body, hoisted))

    def each(run: Run) -> Json:
        items = items_of(run)
        if type(items) is not list:
            return ABSENT
        run.spend(len(items))
        names, made = run.names, []
        outer = names.get(name, ABSENT)
        for item in items:
            names[name] = item
            if (keep is None or keep(run)) and (value := make(run)) is not ABSENT:
                made.append(value)
        names[name] = outer
        for slot in slots:
            names.pop(slot, None)
        return made

    return each


def _once(slot: str, node: Node) -> Expression:
    value = expression(node)
    return lambda run: run.names[slot] if slot in run.names else run.names.setdefault(slot, value(run))


def _noted(name: str, node: Node) -> Expression:
    value = expression(node)

    def noted(run: Run) -> Json:
        run.path[name] = None
        return value(run)

    return noted


def _dict(*parts: Node) -> Expression:
    pairs = [(None if key == SPREAD else expression(key), expression(v)) for key, v in zip(parts[::2], parts[1::2])]

    def make(run: Run) -> Json:
        made: dict[str, Json] = {}
        for key_of, value_of in pairs:
            value = value_of(run)
            if key_of is None:
                if type(value) is dict:
                    made.update(value)
            elif (key := key_of(run)) is not ABSENT:
                if value is ABSENT:
                    made.pop(key_text(key), None)
                else:
                    made[key_text(key)] = value
        return made

    return make


def _list(*items: Node) -> Expression:
    parts = [expression(item) for item in items]
    return lambda run: [value for part in parts if (value := part(run)) is not ABSENT]


def _if(condition: Node, then: Node, otherwise: Node) -> Expression:
    test, first, second = expression(condition), expression(then), expression(otherwise)
    return lambda run: first(run) if test(run) else second(run)


def _connective(stop_at: bool) -> Callable[..., Expression]:
    def build(*operands: Node) -> Expression:
        parts = [expression(node) for node in operands]

        def decide(run: Run) -> Json:
            for part in parts:
                if bool(part(run)) is stop_at:
                    return stop_at
            return not stop_at

        return decide

    return build


def _text(node: Node) -> str | None:
    return node[1] if node[0] == "lit" and type(node[1]) is str else None


def _call(name: str, *arguments: Node) -> Expression:
    if name in RUN_FUNCTIONS:
        return _run_call(RUN_FUNCTIONS[name], arguments)
    if name == "get" and (field := _text(arguments[1])) is not None:
        return _field(arguments[0], field)
    parts = [expression(argument) for argument in arguments]
    if name == "select" and arguments[0][0] == "rows" and (path := _text(arguments[1])) is not None:
        rows, wanted = _narrowed(arguments[0], path, arguments[2]), parts[2]
        return lambda run: ABSENT if (value := wanted(run)) is ABSENT else select(rows(run), path, value)
    if name == "resolve" and arguments[0][0] == "rows" and len(arguments) > 2 and all(map(_text, arguments[2:])):
        return _resolved(arguments[0], parts[1], [path[1] for path in arguments[2:]])
    if len(parts) == 2:
        return _binary(name, *parts)
    function = total(name)
    if len(parts) == 1:
        only = parts[0]
        return lambda run: function(only(run))
    return lambda run: function(*[part(run) for part in parts])


def _field(source: Node, field: str) -> Expression:
    if source[0] == "var":
        name = source[1]
        return lambda run: value.get(field, ABSENT) if type(value := run.names.get(name)) is dict else ABSENT
    container = expression(source)
    return lambda run: value.get(field, ABSENT) if type(value := container(run)) is dict else ABSENT


def _resolved(source: Node, wanted: Expression, paths: list[str]) -> Expression:
    """`resolve` over a table, through its indexes."""
    _, when, table = source
    everything, scan = expression(source), total("resolve")

    def resolve(run: Run) -> Json:
        sought = wanted(run)
        if type(sought) is not str or sought.startswith(("#", "@")):
            return scan(everything(run), sought, *paths)
        run.partial |= not run.db.base.specs[table].complete
        for path in paths:
            if found := _state(run, when).having(table, path, sought):
                return found[0]
        return ABSENT

    return resolve


def _binary(name: str, left: Expression, right: Expression) -> Expression:
    """What `total` does, without its cost, for the commonest kind of call."""
    function, strict = FUNCTIONS[name], name not in LENIENT

    def apply(run: Run) -> Json:
        first, second = left(run), right(run)
        if strict and (first is ABSENT or second is ABSENT):
            return ABSENT
        try:
            return function(first, second)
        except DOES_NOT_APPLY:
            return ABSENT

    return apply


def _run_call(function: Callable[..., Json], arguments: tuple[Node, ...]) -> Expression:
    varying = max((at + 1 for at, argument in enumerate(arguments) if argument[0] != "lit"), default=0)
    parts, fixed = list(map(expression, arguments[:varying])), [literal[1] for literal in arguments[varying:]]

    def apply(run: Run) -> Json:
        try:
            return function(run, *[part(run) for part in parts], *fixed)
        except DOES_NOT_APPLY:
            return ABSENT

    return apply


def _use(helper: Helper, *arguments: Node) -> Expression:
    parameters, parts = helper.parameters, list(map(expression, arguments))
    body = _helper(helper, frozenset(name for name, value in zip(parameters, arguments) if not _is_indirect(value)))

    def use(run: Run) -> Json:
        run.spend(10)
        outer = run.names
        names = {"args": outer.get("args", ABSENT)}
        for name, part in zip(parameters, parts):
            names[name] = part(run)
        run.names = names
        try:
            returned = body(run)
        finally:
            run.names = outer
        if returned is None:
            return ABSENT
        if returned.kind != "give":
            raise _Ended(returned)
        return returned.value

    return use


@functools.lru_cache(maxsize=4096)
def _helper(helper: Helper, direct: frozenset[str]) -> Statement:
    """`direct` names the parameters whose values come straight from the caller."""
    direct -= {"args", *(node[1] for node in walk(helper.body) if node[0] in ("let", "for", "each"))}

    def marked(node: Node) -> Node | None:
        return ("given", node[1]) if node[0] == "var" and node[1] in direct else None

    return _block([rewrite(statement, marked) for statement in helper.body])


_EXPRESSIONS: dict[str, Callable[..., Expression]] = {
    nodes.Literal.tag: lambda value: lambda run: value,
    nodes.Variable.tag: lambda name: lambda run: run.names.get(name, ABSENT),
    "given": lambda name: lambda run: run.names[name],
    nodes.Use.tag: _use,
    nodes.Lookup.tag: _row,
    nodes.Scan.tag: _rows,
    nodes.Object.tag: _dict,
    nodes.Items.tag: _list,
    nodes.Each.tag: _each,
    "once": _once,
    "noted": _noted,
    nodes.Choice.tag: _if,
    nodes.And.tag: _connective(stop_at=False),
    nodes.Or.tag: _connective(stop_at=True),
    nodes.Apply.tag: _call,
}


def block(statements: Block) -> Statement:
    body = _block(statements)

    def run_rule(run: Run) -> Returned | None:
        try:
            return body(run)
        except _Ended as ended:
            returned: Returned = ended.args[0]
            return returned

    return run_rule


def _block(statements: Block) -> Statement:
    steps = [_STATEMENTS[statement[0]](*statement[1:]) for statement in statements]

    def run_block(run: Run) -> Returned | None:
        for step in steps:
            returned = step(run)
            if returned is not None:
                return returned
        return None

    return run_block


def _let(name: str, node: Node) -> Statement:
    value = expression(node)
    return lambda run: run.names.__setitem__(name, value(run))


def _for(name: str, source: Node, statements: Block) -> Statement:
    items_of, body = expression(source), _block(statements)

    def loop(run: Run) -> Returned | None:
        items = items_of(run)
        for item in items if type(items) is list else ():
            run.spend(100)
            run.names[name] = item
            returned = body(run)
            if returned is not None:
                return returned
        return None

    return loop


def _when(condition: Node, then: Block, otherwise: Block) -> Statement:
    test, first, second = expression(condition), _block(then), _block(otherwise)
    if then and then[-1][:2] == ("return", "refuse"):
        # A reason to refuse cannot be trusted once a record that it may rest on has turned out to be unknown.
        return lambda run: first(run) if test(run) and not run.blind else second(run)
    return lambda run: first(run) if test(run) else second(run)


def _write(removes: bool) -> Callable[[str, Node], Statement]:
    def build(table: str, node: Node) -> Statement:
        row_of = expression(node)

        def write(run: Run) -> None:
            row, spec = row_of(run), run.db.base.specs[table]
            if type(row) is not dict or (spec.key and not any(name in row for name in spec.key)):
                return
            key = spec.key_of(row)
            old = run.after.get(table, key)
            if removes and old is not None:
                run.writable(table, key).delete(table, key)
            elif not removes and row != old:
                run.writable(table, key).put(table, key, row)

        return write

    return build


def _do(node: Node) -> Statement:
    value = expression(node)

    def do(run: Run) -> None:
        value(run)

    return do


def _return(kind: str, layout: int | str, node: Node) -> Statement:
    value = expression(node)
    return lambda run: Returned(kind, layout, value(run))


_STATEMENTS: dict[str, Callable[..., Statement]] = {
    nodes.Let.tag: _let,
    nodes.For.tag: _for,
    nodes.When.tag: _when,
    nodes.Put.tag: _write(removes=False),
    nodes.Delete.tag: _write(removes=True),
    nodes.Return.tag: _return,
    nodes.Give.tag: lambda node: _return("give", 0, node),
    nodes.Do.tag: _do,
    nodes.Keep.tag: lambda: Run.keep,
    nodes.Doubt.tag: lambda: lambda run: setattr(run, "doubt", True),
}
