"""One call's view of an episode's database, which is all ordinary rows of the episode's state.

Beside the tables themselves there are two more: the schema table, and a hidden table of notes, which holds the
`settings` of the service and the next number of each sequence.
"""

from __future__ import annotations

import datetime
from dataclasses import dataclass, field
from typing import Protocol

from toolfarm.common.values import KEY_SEPARATOR, Json, JsonObject, key_text
from toolfarm.environments.sql.failures import Unsupported
from toolfarm.environments.sql.schema import DIALECTS, ROW_NUMBER, Constraint, Schema, Table, schema_of
from toolfarm.environments.sql.types import Type
from toolfarm.environments.store.state import Key, Row, State

SETTINGS = "settings"
UNSURE = "_unsure"
"""As in the rule language: a field that lists a row's inferred fields, or is true for all."""


class Call(Protocol):
    """What the engine needs of the call that it serves."""

    after: State
    doubt: bool
    salt: str

    def writable(self, table: str, key: Key) -> State: ...
    def mint(self, value: Json) -> Json: ...
    def noise(self, size: int, position: int) -> bytes: ...


class Trial:
    """A call whose writes are thrown away."""

    def __init__(self, call: Call) -> None:
        self.after, self.doubt, self.salt, self._call = call.after.fork(), False, call.salt, call

    def writable(self, table: str, key: Key) -> State:
        return self.after

    def mint(self, value: Json) -> Json:
        return value

    def noise(self, size: int, position: int) -> bytes:
        return self._call.noise(size, position)


@dataclass
class Result:
    columns: list[str] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    rows: list[list[Json]] = field(default_factory=list)
    """Stored values."""
    count: int = 0
    """The rows that a write matched, or that a read returned."""
    changed: int = 0
    """The rows that a write left different."""
    last_id: int = 0
    table: str = ""


def listing(columns: list[str], rows: list[list[Json]]) -> Result:
    return Result(columns, [Type()] * len(columns), rows, len(rows))


def notes_table(schema_table: str) -> str:
    return f"__{schema_table}"


def stored_name(table: str, schema_table: str, settings: JsonObject) -> str:
    """The name of the state's table. It has a prefix where the farm has other tables of these names."""
    name: str = settings.get("prefix", "") + table
    return f"table{name}" if name.startswith("__") or name == schema_table else name


def sequence_key(table: str) -> Key:
    return f"next {table}"


def key_of(table: Table, row: Row) -> Key:
    return KEY_SEPARATOR.join(key_text(row.get(name)) for name in table.key or (ROW_NUMBER,))


def unsure_columns(table: Table, row: Row) -> list[str]:
    return table.names if row.get(UNSURE) is True else row.get(UNSURE, [])


class Database:
    def __init__(self, call: Call, schema_table: str) -> None:
        self.call, self.schema_table, self._notes = call, schema_table, notes_table(schema_table)
        is_known = self._notes in call.after.base.specs
        self.settings: JsonObject = (is_known and call.after.get(self._notes, SETTINGS)) or {}
        self.dialect: str = self.settings.get("dialect", "")
        if self.dialect not in DIALECTS:
            raise Unsupported(f"{schema_table!r} is not the schema table of a database")
        self.schema = self._read_schema()
        self.broken: list[tuple[str, Constraint]] = []
        """The assumed constraints that this call's writes do not meet, with their tables."""
        self._now = ""

    def _read_schema(self) -> Schema:
        try:
            rows = self.call.after.rows(self.schema_table).values()
            return schema_of(self.dialect, self.settings.get("database", ""), rows)
        except (TypeError, KeyError, AttributeError):
            raise Unsupported(f"a row of {self.schema_table} is not a table's definition") from None

    def stored_name(self, table: str) -> str:
        return stored_name(table, self.schema_table, self.settings)

    def rows(self, table: str) -> dict[Key, Row]:
        return self.call.after.rows(self.stored_name(table))

    def get(self, table: str, key: Key) -> Row | None:
        return self.call.after.get(self.stored_name(table), key)

    def is_complete(self, table: str) -> bool:
        spec = self.call.after.base.specs.get(self.stored_name(table))
        return spec is None or spec.complete

    def put(self, table: str, key: Key, row: Row) -> None:
        self._write(self.stored_name(table), key, row)

    def delete(self, table: str, key: Key) -> None:
        self._write(self.stored_name(table), key, None)

    def define(self, name: str, table: Table | None) -> None:
        """Store a table's definition, or with None remove it."""
        self._write(self.schema_table, name, table.to_row() if table else None)
        self.schema = self._read_schema()

    def sequence(self, table: str) -> JsonObject:
        """Its next `value`, and whether that is only `assumed`."""
        return self.call.after.get(self._notes, sequence_key(table)) or {"value": 1}

    def set_sequence(self, table: str, value: int) -> None:
        if value != (old := self.sequence(table))["value"]:
            self._write(self._notes, sequence_key(table), {"name": sequence_key(table), **old, "value": value})

    def next_row_number(self, table: str) -> int:
        """For a new row of a table without a primary key."""
        state, stored = self.call.after, self.stored_name(table)
        note = state.get(self._notes, f"rows {table}") or {"value": len(state.base.rows(stored))}
        number: int = note["value"] + 1
        self._write(self._notes, f"rows {table}", {"name": f"rows {table}", "value": number})
        return number

    def last_id(self) -> Json:
        return (self.call.after.get(self._notes, "last id") or {"value": 0})["value"]

    def set_last_id(self, value: Json) -> None:
        self._write(self._notes, "last id", {"name": "last id", "value": value})

    def now(self) -> str:
        """The clock starts where the recordings' did, and moves a second with each change."""
        if not self._now:
            fraction = (
                0 if self.dialect in ("sqlite", "mysql") else int.from_bytes(self.call.noise(2, -1)) * 10 + 100_001
            )
            time = datetime.datetime(1970, 1, 1) + datetime.timedelta(
                seconds=self.settings.get("clock", 0) + self.call.after.ticks, microseconds=fraction
            )
            self._now = self.call.mint(time.isoformat(" "))
        return self._now

    def _write(self, table: str, key: Key, row: Row | None) -> None:
        state = self.call.writable(table, key)
        if row is None:
            state.delete(table, key)
        else:
            state.put(table, key, row)
