"""Recovering the tables that every episode starts with: their columns, types and keys."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.sql.definitions import with_constraint
from toolfarm.environments.sql.introspection import DESCRIPTIONS
from toolfarm.environments.sql.parsing import Tree, conjuncts, constant, pinned, sources
from toolfarm.environments.sql.schema import Column, Constraint, Schema, Table
from toolfarm.environments.sql.types import WHOLE, kind_of
from toolfarm.synth.sql.cells import guess_type, with_scale
from toolfarm.synth.sql.descriptions import described_tables, listed_tables
from toolfarm.synth.sql.recordings import Recorded

_CATALOGUE = re.compile(r"(?i)information_schema|\bpg_[a-z]|sqlite_(master|schema|sequence)|^\W*(show|desc|pragma)")
_DATABASE = re.compile(
    r"Tables_in_(\w+)|Table '(\w+)\.\w+' doesn't|fails \(`(\w+)`|(?:table_catalog|\"database)\W+(\w+)"
)


@dataclass
class Structure:
    schema: Schema
    is_listed: bool = False
    """Some result listed all the tables."""
    companions: set[str] = field(default_factory=set)
    """The tools that take no SQL, and list or describe tables."""


def is_catalogue(one: Recorded) -> bool:
    return _CATALOGUE.search(one.text) is not None


def unaltered(episodes: Sequence[Sequence[Recorded]]) -> Iterator[tuple[Recorded, set[str]]]:
    """Each call that succeeded, with the tables that its episode has made, altered or dropped up to and with it."""
    for episode in episodes:
        altered: set[str] = set()
        for one in (one for one in episode if not one.refused):
            for tree in one.trees:
                if isinstance(tree, exp.Alter | exp.Drop) or (isinstance(tree, exp.Create) and tree.kind != "INDEX"):
                    named = [tree.find(exp.Table)] if isinstance(tree, exp.Create) else tree.find_all(exp.Table)
                    altered = altered | {table.name for table in named if table}
            yield one, altered


def recover_structure(episodes: Sequence[Sequence[Recorded]], dialect: str, given: dict[str, Table]) -> Structure:
    """`given` holds the definitions from an export, which take the place of what the recordings suggest."""
    said = (_DATABASE.search(str(one.call.result)) for episode in episodes for one in episode)
    database = next((found[found.lastindex or 0] for found in said if found), "")
    schema = Schema(dialect, database, dict(given))
    structure, calls = Structure(schema), list(unaltered(episodes))
    for one, altered in calls:
        named = (table.name for tree in one.trees for table in _tables_in(tree)) if not is_catalogue(one) else ()
        for name in named:
            if name not in altered and not schema.find(name):
                schema.tables[name] = Table(name, assumed=True)
    asking = [(one, altered) for one, altered in calls if not one.text or is_catalogue(one)]
    for one, altered in asking:
        _take_listing(one, altered, structure)
    for one, altered in asking:
        for table in described_tables(_named_rows(one, dialect), _subject(one, schema, altered), schema):
            structure.companions |= set() if one.text else {one.call.tool}
            old = schema.tables.get(table.name)
            if table.name not in {*altered, *given} and (old is None or _detail(table) > _detail(old)):
                schema.tables[table.name] = table
    cells = _gather_columns(calls, schema)
    are_text = any(one.is_text for one, _ in calls)
    for name, table in schema.tables.items():
        schema.tables[name] = _completed(table, cells[name], schema, are_text)
    return structure


def _tables_in(tree: Tree) -> list[Tree]:
    common = {one.alias for one in tree.find_all(exp.CTE)}
    return [one for one in tree.find_all(exp.Table) if isinstance(one.this, exp.Identifier) and one.name not in common]


def _detail(table: Table) -> tuple[bool, int, int]:
    known = sum(2 * (not one.assumed) + one.required + ("(" in one.type) for one in table.columns)
    return bool(table.ddl), len(table.columns), known + len(table.constraints)


def _take_listing(one: Recorded, altered: set[str], structure: Structure) -> None:
    tables = structure.schema.tables
    names = listed_tables(one.document, tables.keys() - altered)
    is_narrowed = any(value in tables for value in _given_texts(one)) or re.search(r"(?i)\b(like|limit)\b", one.text)
    if not names or is_narrowed or re.search(r"(?i)columns|constraint|index", one.text):
        return
    structure.companions |= set() if one.text else {one.call.tool}
    structure.is_listed = True
    ordered = {name: tables.get(name, Table(name, assumed=True)) for name in names if name not in altered}
    ordered = {name: table for name, table in ordered.items() if not name.startswith("sqlite_")} | tables
    tables.clear()
    tables.update(ordered)


def _given_texts(one: Recorded) -> list[str]:
    if not one.text:
        return [value for value in one.call.arguments.values() if type(value) is str]
    pairs = filter(None, (pinned(part) for tree in one.trees for part in conjuncts(tree.args.get("where"))))
    last = re.search(r"(?i)^\W*(?:show(?! tables)|desc|pragma).*?(\w+)\W*$", one.text, re.DOTALL)
    return [last[1]] if last else [str(value) for column, value in pairs if column.name.lower().endswith("name")]


def _subject(one: Recorded, schema: Schema, altered: set[str]) -> str:
    """The table that a call asks about."""
    given = [value.rpartition(".")[2] for value in _given_texts(one)]
    hinted = [str(value) for name, value in one.call.arguments.items() if "table" in name.lower() and not one.text]
    known = [table.name for name in given if (table := schema.find(name))] + [name for name in given if name in altered]
    return next(iter(known or hinted or (given if one.text else ())), "")


def _named_rows(one: Recorded, dialect: str) -> Json:
    """The document, or the rows of a statement's result as objects."""
    if not one.rows:
        return one.document
    selected = one.trees[0].named_selects if one.trees and isinstance(one.trees[0], exp.Select) else None
    names = one.names or selected or list(DESCRIPTIONS.get(dialect, ()))
    return [dict(zip(names, row)) for row in one.rows]


def _gather_columns(calls: list[tuple[Recorded, set[str]]], schema: Schema) -> dict[str, dict[str, list[Json]]]:
    """For each table, the columns that statements name or show, with some of their cells."""
    cells: dict[str, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    written: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for one, altered in calls:
        for tree in () if is_catalogue(one) else one.trees:
            owners = {node: table for node, table in _owners(tree, schema) if table not in altered}
            for (_, name), table in owners.items():
                cells[table].setdefault(name, [])
            for node, value in _literals(tree):
                if table := owners.get((id(node), node.name), ""):
                    written[table, node.name].append(value)
            if not isinstance(tree, exp.Select) or not one.rows:
                continue
            found = [schema.find(source.name) for source in sources(tree)]
            only = found[0] if len(found) == 1 and found[0] and found[0].name not in altered else None
            if only and len(tree.selects) == 1 and tree.is_star and (names := one.names or only.names):
                if only.assumed and one.names:
                    schema.tables[only.name] = Table(only.name, tuple(Column(name, assumed=True) for name in names))
                for name, column in zip(names, zip(*one.rows)):
                    cells[only.name][name] += column
            elif len(tree.selects) == len(one.rows[0]):
                for item, column in zip((item.unalias() for item in tree.selects), zip(*one.rows)):
                    if table := owners.get((id(item), item.name), ""):
                        cells[table][item.name] += column
    for (table, name), values in written.items():
        if all(cell is None for cell in cells[table][name]):
            cells[table][name] = values
    return cells


def _literals(tree: Tree) -> Iterator[tuple[Tree, Json]]:
    """Columns with the values that a statement sets them to, or compares them with."""
    yield from filter(None, map(pinned, tree.find_all(exp.EQ)))
    if isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Values):
        for row in tree.expression.expressions:
            pairs = zip(tree.this.expressions, map(constant, row.expressions))
            yield from ((name, value) for name, value in pairs if value is not ABSENT)


def _owners(tree: Tree, schema: Schema) -> Iterator[tuple[tuple[int, str], str]]:
    """The table of each column's node, where only one is possible."""
    if isinstance(tree, exp.Insert) and (target := schema.find(tree.this.find(exp.Table).name)):
        yield from (((id(name), name.name), target.name) for name in tree.this.expressions)
    for node in tree.find_all(exp.Column):
        scope = node.find_ancestor(exp.Select, exp.Update, exp.Delete)
        found = [one for one in sources(scope) if node.table in ("", one.alias_or_name)] if scope else []
        aliases = (
            {item.alias for item in scope.selects if item.unalias() is not node}
            if isinstance(scope, exp.Select)
            else ()
        )
        is_own = (
            len(found) == 1
            and not node.is_star
            and (node.table or node.name not in aliases or node.find_ancestor(exp.Alias))
        )
        if is_own and isinstance(found[0], exp.Table) and (table := schema.find(found[0].name)):
            yield (id(node), node.name), table.name


def _completed(table: Table, cells: dict[str, list[Json]], schema: Schema, are_text: bool) -> Table:
    """With types for the columns that have none, and with its first id as the key if none was described."""
    more = [name for name in cells if table.assumed and name.lower() != "rowid"]
    columns = [
        *table.columns,
        *{name.lower(): Column(name, assumed=True) for name in more if not table.column(name)}.values(),
    ]
    for at, column in enumerate(columns):
        seen = cells.get(column.name, [])
        is_untyped = column.assumed and not column.type
        declared = guess_type(column.name, seen, schema.dialect, are_text=are_text) if is_untyped else column.type
        columns[at] = dataclasses.replace(
            column, type=declared if schema.dialect == "sqlite" else with_scale(declared, seen)
        )
    table = dataclasses.replace(table, columns=tuple(columns))
    serial = next((one for one in columns if one.serial), None)
    own = [
        one
        for one in columns
        if one.name.lower().endswith("id") and table.name.lower().startswith(one.name.lower()[:-2].rstrip("_y"))
    ]
    own = [one for one in own if len(table.name) - len(one.name) < 3 or one.name.lower() == "id"]
    key = serial or next(iter(own), None)
    if not table.key and not table.ddl and key is not None:
        table = with_constraint(table, Constraint("primary", (key.name,)), schema)
    numbered = table.column(table.key[0]) if len(table.key) == 1 else None
    if numbered is None or kind_of(numbered.type) not in WHOLE or numbered.default or numbered.serial:
        return table
    # A key of whole numbers is taken to count up. An identity column is described as having no default.
    counted = dataclasses.replace(numbered, serial=schema.dialect != "sqlite", assumed=False)
    return dataclasses.replace(table, columns=tuple(counted if one is numbered else one for one in table.columns))
