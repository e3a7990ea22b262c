"""Writes to a table whose keys are paths, which take the records below along and make the folders above."""

from __future__ import annotations

from toolfarm.environments.rules.paths import ancestors, below, parent
from toolfarm.environments.rules.syntax import SPREAD, Block, Node, call, get, join, lit, negate, var, walk
from toolfarm.synth.learn.dataset import Dataset, Table, texts_in
from toolfarm.synth.learn.schema.trees import usual_folder
from toolfarm.synth.learn.search.scope import Scope


def _below(table: Table, path: Node) -> Node:
    """The record at a path and all that are below it."""
    own = get(var("item"), table.key[0])
    inside = ("or", call("==", own, path), call("below", own, path))
    return ("each", "item", ("rows", "db", table.name), inside, var("item"))


def _carried(table: Table, source: Node, target: Node) -> Node:
    rest = call("slice", get(var("entry"), table.key[0]), call("len", source), lit(None))
    return ("put", table.name, ("dict", SPREAD, var("entry"), lit(table.key[0]), call("text", target, rest)))


def _inserted(statement: Node, table: Table) -> tuple[Node, Node] | None:
    """The path and the record that a statement makes, outside any loop."""
    put = statement[2][0] if statement[0] == "when" and len(statement[2]) == 1 else statement
    if put[:2] != ("put", table.name) or put[2][0] != "dict" or SPREAD in put[2]:
        return None
    fields = dict(zip((name[1] for name in put[2][1::2]), put[2][2::2]))
    return (fields[table.key[0]], put[2]) if table.key[0] in fields else None


def uphold(scope: Scope, examples: list[int], effects: Block) -> Block:
    """Extend to whole subtrees the statements that remove, move or copy one record."""
    for table in scope.search.dataset.tables.values():
        if table.is_tree:
            effects = _extended(scope, examples, table, effects)
    return effects


def _extended(scope: Scope, examples: list[int], table: Table, effects: Block) -> Block:
    removed = [one[2][3] for one in effects if one[:2] == ("delete", table.name) and one[2][0] == "row"]
    block: Block = []
    for statement in effects:
        if inserted := _inserted(statement, table):
            path, row = inserted
            copied = [node[3] for node in walk(row) if node[:3] == ("row", "db", table.name) and node[3] != path]
            if _needs_no_parent(scope, examples, table, path):
                block.append(_making_folders(scope.search.dataset, table, path))
            for source in (removed or [one for one in copied if one[:2] != ("call", "parent")])[:1]:
                statement = ("for", "entry", _below(table, source), [_carried(table, source, path)])
        elif statement[:2] == ("delete", table.name) and statement[2][0] == "row":
            statement = ("for", "entry", _below(table, statement[2][3]), [("delete", table.name, var("entry"))])
        block.append(statement)
    return block


def _needs_no_parent(scope: Scope, examples: list[int], table: Table, path: Node) -> bool:
    """Whether the write has succeeded below a folder that neither the world nor an earlier write can have had."""
    for event, own in zip(scope.events, scope.evaluate(path, examples)):
        if type(own) is str and parent(own) and event.state.get(table.name, parent(own)) is None:
            earlier = scope.search.dataset.traces[event.trace][: event.index]
            named = {text for one in earlier if not one.outcome.refused for text in texts_in(one.args)}
            if not any(text == parent(own) or below(text, parent(own)) for text in named) and not any(
                folder in named and event.state.get(table.name, folder) is None for folder in ancestors(own)
            ):
                return True
    return False


def _making_folders(dataset: Dataset, table: Table, path: Node) -> Node:
    rows, folder = dataset.rows[table.name], var("folder")
    fields = [lit(part) for field in usual_folder(rows, table).items() for part in field]
    tests = [negate(call("exists", ("row", "after", table.name, folder)))]
    tops = [own for own in rows if parent(own) not in rows]
    if len(tops) == 1 and ancestors(tops[0]):
        tests.append(call("below", folder, lit(tops[0])))
    put = ("put", table.name, ("dict", lit(table.key[0]), folder, *fields))
    return ("for", "folder", call("ancestors", path), [("when", join("and", tests), [put], [])])
