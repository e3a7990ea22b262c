"""Whether a statement's outcome rests on rows or cells that the recordings never showed."""

from __future__ import annotations

import weakref

from sqlglot import exp

from toolfarm.common.values import Json, key_text
from toolfarm.environments.sql.database import UNSURE, Database, key_of, unsure_columns
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.parsing import conjuncts, parse, pinned, sources
from toolfarm.environments.sql.sandbox import Activity
from toolfarm.environments.sql.schema import Table
from toolfarm.environments.store.state import Base, Key, Row, State

_UNSURE_KEYS: weakref.WeakKeyDictionary[Base, dict[str, list[Key]]] = weakref.WeakKeyDictionary()


def is_doubtful(text: str, activity: Activity) -> bool:
    """Call this before the statement's changes are stored."""
    database = activity.database
    for name in {table for table, _ in activity.reads} & database.schema.tables.keys():
        table = database.schema.tables[name]
        read = {column for other, column in activity.reads if other == name}
        if table.assumed and "*" in text.replace("(*)", ""):
            return True
        unsure = [row for row in _unsure_rows(database, name) if read.intersection(unsure_columns(table, row))]
        if table.view or (database.is_complete(name) and not unsure):
            continue
        wanted = _pinned(text, table, database.dialect)
        if any(_may_match(table, row, wanted) for row in unsure):
            return True
        if not database.is_complete(name) and not _is_found(database, table, wanted):
            return True
    return False


def note_reads(text: str, activity: Activity) -> None:
    """Make the same reads of a state that notes them, so that doubt about earlier writes reaches this statement."""
    database = activity.database
    state = database.call.after
    for name in (
        {table for table, _ in activity.reads} & database.schema.tables.keys() if type(state) is not State else ()
    ):
        table, stored = database.schema.tables[name], database.stored_name(name)
        wanted = _pinned(text, table, database.dialect)
        if table.key and wanted.keys() >= {*table.key}:
            state.get(stored, key_of(table, wanted))
        elif wanted:
            state.having(stored, *next(iter(wanted.items())))
        else:
            state.rows(stored)


def _unsure_rows(database: Database, table: str) -> list[Row]:
    state, stored = database.call.after, database.stored_name(table)
    initial = _UNSURE_KEYS.setdefault(state.base, {})
    if stored not in initial:
        initial[stored] = [key for key, row in state.base.rows(stored).items() if UNSURE in row]
    rows = (state.get(stored, key) for key in {*initial[stored], *state.layer(stored).changed})
    return [row for row in rows if row is not None and UNSURE in row]


def _pinned(text: str, table: Table, dialect: str) -> dict[str, Json]:
    """The values that the WHERE clause demands of every row of the table that the statement uses."""
    try:
        tree = parse(text, dialect)
    except (SqlError, Unsupported):
        return {}
    uses = [one for one in tree.find_all(exp.Table) if one.name.lower() == table.name.lower()]
    if len(uses) != 1 or not any(one is uses[0] for one in sources(tree)):
        return {}
    pairs = filter(None, map(pinned, conjuncts(tree.args.get("where"))))
    own = [(table.column(one.name), value) for one, value in pairs if one.table in ("", uses[0].alias_or_name)]
    return {column.name: value for column, value in own if column}


def _may_match(table: Table, row: Row, wanted: dict[str, Json]) -> bool:
    unsure = unsure_columns(table, row)
    return all(name in unsure or _plain(row.get(name)) == _plain(value) for name, value in wanted.items())


def _plain(value: Json) -> str:
    return key_text(int(value) if type(value) is bool else value).lower()


def _is_found(database: Database, table: Table, wanted: dict[str, Json]) -> bool:
    """Whether the statement names one row by a unique key, and that row is known or was deleted in the episode."""
    state, stored = database.call.after, database.stored_name(table.name)
    for columns in table.unique_sets():
        if wanted.keys() >= {*columns}:
            key = {name: wanted[name] for name in columns}
            if any(_may_match(table, row, key) for row in state.having(stored, columns[0], key[columns[0]])):
                return True
            if columns == table.key and key_of(table, key) in state.layer(stored).gone:
                return True
    return False
