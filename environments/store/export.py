"""An episode's records as a plain SQLite database, for people and for queries. Nothing reads it back."""

from __future__ import annotations

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from toolfarm.common.values import Json
from toolfarm.environments.store.state import RESERVED, Key, Row, State, TableSpec
from toolfarm.environments.store.storage import KEY, MAX_COLUMNS, MORE, SqlNames, as_json

_DECLARED = {(int,): "INTEGER", (float,): "REAL", (float, int): "REAL", (str,): "TEXT"}


class Declared(NamedTuple):
    """A table that has a schema of its own, which then decides its columns in place of its rows."""

    fields: list[str]
    key: tuple[str, ...]


@dataclass(slots=True)
class Table:
    name: str
    spec: TableSpec
    columns: dict[str, str]
    """Column by field."""
    cells: dict[str, list[Any]]
    """By column."""
    primary: list[str]
    positions: dict[Key, int]
    """Where each record is in `cells`."""


class Export:
    """A database in memory, with a table for each record type of these environments whose SQL name is `wanted`.

    Where two environments have a table of one name, both become `ENVIRONMENT__TABLE`.
    """

    def __init__(
        self,
        states: Mapping[str, State],
        declared_in: Callable[[State], Mapping[str, Declared | None]],
        wanted: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self.tables: dict[str, Table] = {}
        """By their names in the episode."""
        self.connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=0)
        self.connection.execute("BEGIN")
        self.connection.execute("PRAGMA user_version = 1")  # Without a first page, a database of no tables is no file.
        declared = {environment: declared_in(state) for environment, state in states.items()}
        shown = {environment: _specs(state, declared[environment]) for environment, state in states.items()}
        uses, names = Counter(table for specs in shown.values() for table in specs), SqlNames()
        for environment, state in states.items():
            tables = {}
            for table, spec in shown[environment].items():
                name = names.claim(table if uses[table] == 1 else f"{environment}__{table}")
                if wanted(name):
                    tables[table] = _lay_out(name, spec, state, declared[environment].get(table))
            for one in tables.values():
                self.connection.execute(_definition(one, tables))
                self.connection.executemany(_insertion(one), zip(*one.cells.values()))
            self.tables |= tables
        self.connection.execute("COMMIT")

    def close(self) -> None:
        self.connection.close()

    @contextlib.contextmanager
    def undone(self, earlier: Iterable[tuple[str, Key, Row | None]]) -> Iterator[None]:
        """For a while, give some records the rows that they had before, or with None remove them."""
        self.connection.execute("BEGIN")
        try:
            for name, key, row in earlier:
                if table := self.tables.get(name):
                    self._replace(table, key, row)
            yield
        finally:
            self.connection.rollback()

    def _replace(self, table: Table, key: Key, row: Row | None) -> None:
        if (at := table.positions.get(key)) is not None:
            same = " AND ".join([f'"{column}" = ?' for column in table.primary]) or "1"
            now = [table.cells[column][at] for column in table.primary]
            self.connection.execute(f'DELETE FROM "{table.name}" WHERE {same}', now)
        if row is not None:
            cells = {column: _cell(row.get(field)) for field, column in table.columns.items()} | {KEY: _cell(key)}
            with contextlib.suppress(sqlite3.IntegrityError):  # Its key no longer fits the table.
                self.connection.execute(_insertion(table), [cells.get(column) for column in table.cells])


def _specs(state: State, declared: Mapping[str, Declared | None]) -> dict[str, TableSpec]:
    """With the tables that the episode's own SQL made, and without those that it dropped or toolfarm's notes."""
    names = (*state.base.specs, *declared, *state.layers)
    kept = (table for table in names if not table.startswith(RESERVED) and declared.get(table, True))
    return {table: state.base.specs.get(table) or TableSpec(table, ()) for table in kept}


def _insertion(table: Table) -> str:
    return f'INSERT INTO "{table.name}" VALUES ({", ".join("?" * len(table.cells))})'


def _lay_out(name: str, spec: TableSpec, state: State, declared: Declared | None) -> Table:
    rows, names = state.rows(spec.name), SqlNames(KEY, MORE)
    if declared:
        spec, fields = replace(spec, key=declared.key), declared.fields
    else:
        # A column stays when the last row that had it is gone, so that a query of it still runs.
        seen = (field for some in (state.base.rows(spec.name), rows) for row in some.values() for field in row)
        fields = list(dict.fromkeys([*spec.key, *seen]))
    columns = {field: names.claim(field) for field in fields[:MAX_COLUMNS]}
    cells = {column: [_cell(row.get(field)) for row in rows.values()] for field, column in columns.items()}
    if len(fields) > len(columns):
        cells[MORE] = [as_json({f: value for f, value in row.items() if f not in columns}) for row in rows.values()]
    primary = [columns[field] for field in spec.key if field in columns]
    keys = set(zip(*(cells[column] for column in primary)))
    if not cells or (len(rows) > (0 if primary else 1) and (len(keys) < len(rows) or any(None in key for key in keys))):
        cells[KEY], primary = list(map(_cell, rows)), [KEY]
    return Table(name, spec, columns, cells, primary, {key: at for at, key in enumerate(rows)})


def _cell(value: Json) -> Any:
    """Lists, objects and whatever else SQLite has no type for become JSON text."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if kind is bool or (kind is int and abs(value) < 2**63):
        return int(value)
    return value if value is None or kind is float else as_json(value)


def _definition(table: Table, tables: Mapping[str, Table]) -> str:
    parts = [f'"{column}" {_declared_type(cells)}'.rstrip() for column, cells in table.cells.items()]
    if table.primary:
        parts.append("PRIMARY KEY ({})".format(", ".join(f'"{column}"' for column in table.primary)))
    for field, target in table.spec.references.items():
        other = tables.get(target)
        if field in table.columns and other and len(other.primary) == 1:
            parts.append(f'FOREIGN KEY ("{table.columns[field]}") REFERENCES "{other.name}" ("{other.primary[0]}")')
    return 'CREATE TABLE "{}" (\n  {}\n)'.format(table.name, ",\n  ".join(parts))


def _declared_type(cells: list[Any]) -> str:
    """None for mixed values, so that SQLite converts none of them."""
    kinds = tuple(sorted({type(cell) for cell in cells if cell is not None}, key=str))
    if kinds == (float, int) and any(type(cell) is int and abs(cell) > 2**53 for cell in cells):
        return ""
    return _DECLARED.get(kinds, "")
