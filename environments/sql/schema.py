"""A database's definitions. Each table or view is one row of the episode's schema table, so DDL shows in a diff."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.sql.types import Type, parse_type

DIALECTS = ("sqlite", "postgres", "mysql", "duckdb")
ROW_NUMBER = "_row"
"""The field that identifies the rows of a table without a primary key."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str = ""
    required: bool = False
    default: str | None = None
    """An expression in the database's dialect."""
    serial: bool = False
    """It takes the next number of a sequence that never goes back."""
    assumed: bool = False
    """Nothing showed what it holds when an INSERT leaves it out."""


@dataclass(frozen=True)
class Constraint:
    kind: str
    """`primary`, `unique`, `check`, `foreign` or `index`."""
    columns: tuple[str, ...] = ()
    name: str = ""
    check: str = ""
    target: str = ""
    target_columns: tuple[str, ...] = ()
    on_delete: str = ""
    assumed: bool = False
    """All recorded rows meet it, but nothing showed that it is enforced. A write that breaks it is a guess."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    view: str = ""
    """The query, if it is a view."""
    ddl: str = ""
    """The statement that made it, if that is known."""
    assumed: bool = False
    """It may have more columns than these."""
    shown: JsonObject = field(default_factory=dict, compare=False)
    """The parts of its recorded descriptions that do not follow from the rest."""

    @functools.cached_property
    def key(self) -> tuple[str, ...]:
        return next((one.columns for one in self.constraints if one.kind == "primary"), ())

    @functools.cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> Column | None:
        """In any case."""
        return next((column for column in self.columns if column.name.lower() == name.lower()), None)

    def unique_sets(self) -> list[tuple[str, ...]]:
        """The sets of columns that are known to identify a row."""
        unique = [one.columns for one in self.constraints if one.kind == "unique" and not one.assumed]
        return [self.key] * bool(self.key) + unique

    def to_row(self) -> JsonObject:
        parts = {"columns": list(map(_stored, self.columns)), "constraints": list(map(_stored, self.constraints))}
        return _stored(self) | parts

    @classmethod
    def from_row(cls, row: JsonObject) -> Table:
        columns = tuple(Column(**_fields(Column, one)) for one in row.get("columns", ()))
        constraints = tuple(Constraint(**_fields(Constraint, one)) for one in row.get("constraints", ()))
        return dataclasses.replace(cls(**_fields(cls, row)), columns=columns, constraints=constraints)


def _stored(part: Column | Constraint | Table) -> JsonObject:
    values = {one.name: getattr(part, one.name) for one in dataclasses.fields(part)}
    return {name: list(value) if type(value) is tuple else value for name, value in values.items() if value}


def _fields(kind: type[Column | Constraint | Table], stored: JsonObject) -> JsonObject:
    names = {one.name for one in dataclasses.fields(kind)}
    return {name: tuple(value) if type(value) is list else value for name, value in stored.items() if name in names}


@dataclass(frozen=True, eq=False)
class Schema:
    """Equal definitions give the same object, so it can key the caches of translated statements."""

    dialect: str
    database: str
    tables: dict[str, Table]

    def find(self, name: str) -> Table | None:
        if name in self.tables or self.dialect in ("postgres", "mysql"):
            return self.tables.get(name)
        return next((table for known, table in self.tables.items() if known.lower() == name.lower()), None)

    def type_of(self, column: Column) -> Type:
        return parse_type(column.type, self.dialect)

    def row_alias(self, table: Table) -> str | None:
        """The column that is SQLite's own row id, and so takes the highest number plus one."""
        column = table.column(table.key[0]) if self.dialect == "sqlite" and len(table.key) == 1 else None
        return column.name if column and column.type.upper() == "INTEGER" else None

    @functools.cached_property
    def outline(self) -> Schema:
        """Without what has no bearing on a translation, so that more schemas share one."""
        keys = {name: tuple(c for c in one.constraints if c.kind == "primary") for name, one in self.tables.items()}
        bare = (dataclasses.replace(one, constraints=keys[name], shown={}) for name, one in self.tables.items())
        return _read(self.dialect, self.database, json.dumps([one.to_row() for one in bare]))


class _Same:
    """Rows as a key that is quick to compare. They are never changed in place, and it keeps their ids in use."""

    def __init__(self, rows: Iterable[Json]) -> None:
        self.rows = list(rows)
        self._ids = tuple(map(id, self.rows))

    def __hash__(self) -> int:
        return hash(self._ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._ids == other._ids


def schema_of(dialect: str, database: str, rows: Iterable[Json]) -> Schema:
    return _read_same(dialect, database, _Same(rows))


@functools.lru_cache(maxsize=128)
def _read_same(dialect: str, database: str, same: _Same) -> Schema:
    return _read(dialect, database, json.dumps(same.rows))


@functools.lru_cache(maxsize=128)
def _read(dialect: str, database: str, rows: str) -> Schema:
    return Schema(dialect, database, {row["name"]: Table.from_row(row) for row in json.loads(rows)})
