"""The SQLite connection on which statements run, and all that limits them.

An environment has one connection in memory, which holds its initial rows. A statement runs in a transaction that first
lays the episode's own changes over them and is always rolled back: what it changed is copied to the episode's state.
So an episode costs no connection, and nothing of one episode is there when another's statement runs.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from toolfarm.common.values import Json
from toolfarm.environments.sql.database import Database
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.functions import AGGREGATES, FUNCTIONS, aggregate, collate_as_english
from toolfarm.environments.sql.introspection import system_rows
from toolfarm.environments.sql.lexing import literal, quoted
from toolfarm.environments.sql.schema import ROW_NUMBER, Schema, Table
from toolfarm.environments.sql.translating import default_of, translate
from toolfarm.environments.sql.types import WHOLE
from toolfarm.environments.store.state import Base, Key, Row

MAX_STEPS = 20_000_000
"""Instructions of SQLite's virtual machine, for one statement."""
MAX_CPU_SECONDS = 2
"""For a statement whose instructions are slow ones."""
MAX_VALUE_BYTES = 1 << 18
MAX_RESULT_ROWS = 10_000
MAX_RESULT_BYTES = 1 << 22
MAX_CHANGED_ROWS = 10_000

_STRIDE = 1000
_LIMITS = {
    sqlite3.SQLITE_LIMIT_ATTACHED: 0,
    sqlite3.SQLITE_LIMIT_LENGTH: MAX_VALUE_BYTES,
    sqlite3.SQLITE_LIMIT_COLUMN: 500,
    sqlite3.SQLITE_LIMIT_VDBE_OP: 100_000,
    sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 1000,
}
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_CLOSED_FUNCTIONS = ("load_extension", "fts3_tokenizer", "tf_changed", "changes", "total_changes", "sqlite_log")
_TIME_FUNCTIONS = ("date", "time", "datetime", "julianday", "strftime", "unixepoch")
_AFFINITIES = dict.fromkeys((*WHOLE, "boolean"), "INT") | {"decimal": "REAL", "float": "REAL", "": "BLOB"}


@dataclass
class Activity:
    """What one statement did."""

    database: Database
    tables: dict[str, Table] = field(default_factory=dict)
    reads: set[tuple[str, str]] = field(default_factory=set)
    """Tables and columns. The column is empty where only the rows were counted."""
    assigned: set[str] = field(default_factory=set)
    target: str = ""
    log: list[tuple[str, int | None, int | None]] = field(default_factory=list)
    """For each changed row, its table and its row id before and after."""
    keys: dict[tuple[str, int], Key] = field(default_factory=dict)
    """The keys of the rows that are not where the initial rows have them."""
    sequences: dict[str, int] = field(default_factory=dict)
    raised: BaseException | None = None
    """What a function or a limit raised, since SQLite passes on only that something did."""
    steps: int = 0
    deadline: float = 0.0


class Sandbox:
    def __init__(self, database: Database) -> None:
        self.lock = threading.Lock()
        self._loaded: dict[str, tuple[Table, list[Key]]] = {}
        self._plain = sqlite3.connect(":memory:", check_same_thread=False)
        self._plain.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        self.connection = connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self.activity: Activity
        # Large sorts go to a temporary file, so that memory stays within SQLite's cache.
        connection.executescript("PRAGMA recursive_triggers = ON; PRAGMA temp_store = FILE")
        connection.execute(f"PRAGMA case_sensitive_like = {database.dialect in ('postgres', 'duckdb')}")
        connection.create_collation("english", collate_as_english)
        own: dict[str, Callable[..., Json]] = {
            "tf_changed": self._note_change,
            "tf_next": self._next,
            "current_timestamp": lambda: self._now(),
            "current_date": lambda: self._now()[:10],
            "current_time": lambda: self._now()[11:],
            "random": self._random,
            "last_insert_rowid": self._last_id,
        }
        own |= {name: functools.partial(self._time_function, name) for name in _TIME_FUNCTIONS}
        if database.dialect != "sqlite":
            own |= FUNCTIONS | dict.fromkeys(("last_insert_id", "lastval"), self._last_id)
            for name, function in AGGREGATES.items():
                connection.create_aggregate(name, 1, aggregate(function))
        for name, function in own.items():
            connection.create_function(name, -1, functools.partial(self._guarded, function))

    @contextlib.contextmanager
    def showing(self, database: Database, tables: Iterable[Table], *, unique: bool) -> Iterator[Activity]:
        """Have these tables as the episode has them. With `unique`, SQLite itself keeps their keys unique."""
        with self.lock:
            self.activity = activity = Activity(database, {table.name: table for table in tables})
            try:
                for table in activity.tables.values():
                    self._load_initial(table)
                self.connection.execute("BEGIN")
                for name, (table, _) in self._loaded.items():
                    if database.schema.tables.get(name) != table:
                        self.connection.execute(f"DROP TABLE {quoted(name)}")
                for table in activity.tables.values():
                    self._overlay(table)
                    if unique and database.dialect != "sqlite":
                        self._index(table, unique=True)
                activity.log.clear()
                yield activity
            finally:
                self.connection.rollback()
                del self.activity  # It holds the episode, and through that the very key of this sandbox.

    def run(self, sql: str) -> tuple[list[str], list[list[Json]]]:
        """The columns and rows of a statement that comes from the agent, within the limits."""
        activity, connection = self.activity, self.connection
        activity.deadline = activity.deadline or time.thread_time() + MAX_CPU_SECONDS
        before = {limit: connection.setlimit(limit, value) for limit, value in _LIMITS.items()}
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(lambda: self._guarded(self._count_steps), _STRIDE)
        try:
            with contextlib.closing(connection.execute(sql)) as cursor:
                return [column[0] for column in cursor.description or ()], _fetch(cursor)
        except sqlite3.Error as error:
            if activity.raised is None and str(error) == "string or blob too big":
                raise Unsupported(f"it makes a value or a row of more than {MAX_VALUE_BYTES:,} bytes") from None
            raise activity.raised or error from None
        finally:
            connection.set_authorizer(None)
            connection.set_progress_handler(None, 0)
            for limit, value in before.items():
                connection.setlimit(limit, value)

    def key_at(self, table: Table, row_id: int) -> Key:
        """The key in the episode's state of a row that was there before the statement."""
        if self.activity.database.schema.row_alias(table):
            return str(row_id)
        key = self.activity.keys.get((table.name, row_id))
        return self._loaded[table.name][1][row_id - 1] if key is None else key

    def _authorize(self, action: int, first: str | None, second: str | None, _: str | None, inside: str | None) -> int:
        activity = self.activity
        is_ours = inside is not None and inside.startswith("\x01") and action != sqlite3.SQLITE_SELECT
        if action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE) or (is_ours and action == sqlite3.SQLITE_READ):
            is_open = action != sqlite3.SQLITE_READ or first in activity.tables
        elif action == sqlite3.SQLITE_FUNCTION:
            is_open = second not in _CLOSED_FUNCTIONS or (is_ours and second == "tf_changed")
        elif action == sqlite3.SQLITE_READ:
            # A common table expression whose rows are only counted is reported like a table.
            is_other = first in self._loaded or str(first).lower().startswith(("sqlite_", "pragma_", "dbstat"))
            is_open = first in activity.tables or not is_other
            activity.reads.add((str(first), str(second)))
        else:
            is_open = action in _WRITES and first in activity.tables and first in activity.database.schema.tables
            activity.target = activity.target or str(first)
            activity.assigned |= {str(second)} if action == sqlite3.SQLITE_UPDATE else set()
        if not is_open:
            activity.raised = Unsupported(f"it uses {second or first}, and SQL here reaches only the episode's tables")
        return sqlite3.SQLITE_OK if is_open else sqlite3.SQLITE_DENY

    def _guarded(self, function: Callable[..., Json], *arguments: Json) -> Json:
        try:
            return function(*arguments)
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, sqlite3.Error) as error:
            self.activity.raised = Unsupported(f"a function does not take its arguments ({error})")
            raise
        except BaseException as error:
            self.activity.raised = error
            raise

    def _count_steps(self) -> None:
        self.activity.steps += _STRIDE
        if self.activity.steps > MAX_STEPS:
            raise Unsupported(f"it needs more than {MAX_STEPS:,} steps")
        if time.thread_time() > self.activity.deadline:
            raise Unsupported(f"it needs more than {MAX_CPU_SECONDS} seconds")

    def _note_change(self, table: str, before: int | None, after: int | None) -> None:
        if self.activity.deadline:
            self.activity.log.append((table, before, after))
            if len(self.activity.log) > MAX_CHANGED_ROWS:
                raise Unsupported(f"it changes more than {MAX_CHANGED_ROWS:,} rows")

    def _next(self, table: str) -> int:
        sequences, database = self.activity.sequences, self.activity.database
        number: int = sequences.get(table) or database.sequence(table)["value"]
        if database.schema.tables[table].key and database.get(table, str(number)) is not None:
            initial = database.call.after.base.rows(database.stored_name(table))
            number = next(free for free in itertools.count(number) if str(free) not in initial)  # Rows added by --grow.
        sequences[table] = number + 1
        return number

    def _last_id(self) -> Json:
        self.activity.database.call.doubt = True  # The service may not keep one connection for all its calls.
        return self.activity.database.last_id()

    def _now(self) -> str:
        database = self.activity.database
        database.call.doubt |= not self.activity.target
        return database.now()

    def _random(self) -> float:
        database = self.activity.database
        database.call.doubt, self.activity.steps = True, self.activity.steps + 1
        number = int.from_bytes(database.call.noise(8, self.activity.steps), signed=True)
        return number if database.dialect == "sqlite" else abs(number) / 2**63

    def _time_function(self, name: str, *arguments: Json) -> Json:
        """SQLite's own, on the episode's clock."""
        given = [*arguments, "now"] if len(arguments) == (name == "strftime") else arguments
        values = [self._now() if str(value).lower() == "now" else value for value in given]
        return self._plain.execute(f"SELECT {name}({', '.join('?' * len(values))})", values).fetchone()[0]

    def _load_initial(self, table: Table) -> None:
        database = self.activity.database
        base = database.call.after.base
        initial = base.rows(database.schema_table).get(table.name)
        if table.name in self._loaded or table.view or not initial or Table.from_row(initial) != table:
            return
        rows = base.rows(database.stored_name(table.name))
        with self.connection:
            self.connection.execute("BEGIN")
            self._create(table, enumerate(rows.values(), 1))
        self._loaded[table.name] = table, list(rows)

    def _overlay(self, table: Table) -> None:
        database, name = self.activity.database, quoted(table.name)
        state, stored = database.call.after, database.stored_name(table.name)
        if table.view:
            query = translate(table.view, database.schema.outline)
            names = "({})".format(", ".join(quoted(one.name) for one in query.fields)) if query.fields else ""
            self.connection.execute(f"CREATE VIEW {name} {names} AS {query.sql}")
        elif table.name not in database.schema.tables:
            self._create(table, enumerate(system_rows(table, database), 1))
        elif table.name not in self._loaded or self._loaded[table.name][0] != table:
            rows = database.rows(table.name)
            self.activity.keys.update(((table.name, row_id), key) for row_id, key in enumerate(rows, 1))
            self._create(table, enumerate(rows.values(), 1))
        elif stored in state.layers:
            layer, places, initial = state.layer(stored), state.base.positions(stored), state.base.rows(stored)
            alias = database.schema.row_alias(table)
            stale = [key for key in (*layer.gone, *layer.changed) if key in places]
            row_ids = [(initial[key][alias] if alias else places[key] + 1,) for key in stale]
            self.connection.executemany(f"DELETE FROM {name} WHERE _rowid_ = ?", row_ids)
            placed = {
                places[key] + 1 if key in places and key not in layer.gone else len(places) + number: key
                for number, key in enumerate(layer.changed, 1)
            }
            self.activity.keys.update(((table.name, row_id), key) for row_id, key in placed.items())
            self._insert(table, ((row_id, layer.changed[key]) for row_id, key in placed.items()))
        if database.dialect == "sqlite" and any(column.serial for column in table.columns):
            self.connection.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table.name])
            used = database.sequence(table.name)["value"] - 1
            self.connection.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table.name, used])

    def _create(self, table: Table, rows: Iterable[tuple[int, Row]]) -> None:
        """Constraints other than SQLite's own keys are checked afterwards, so that rows with unknown cells load."""
        database, name = self.activity.database, quoted(table.name)
        collation = database.settings.get("collation", "nocase" if database.dialect == "mysql" else "binary")
        columns = [_column(table, column.name, database.schema, collation) for column in table.columns]
        self.connection.execute(f"CREATE TABLE {name} ({', '.join(columns) or ROW_NUMBER})")
        self._index(table, unique=database.dialect == "sqlite")
        self._insert(table, rows)
        for event, ids in (
            ("INSERT", "NULL, NEW._rowid_"),
            ("UPDATE", "OLD._rowid_, NEW._rowid_"),
            ("DELETE", "OLD._rowid_, NULL"),
        ):
            self.connection.execute(
                f"CREATE TRIGGER {quoted(chr(1) + event + table.name)} AFTER {event} ON {name} "
                f"BEGIN SELECT tf_changed({literal(table.name)}, {ids}); END"
            )

    def _index(self, table: Table, *, unique: bool) -> None:
        schema = self.activity.database.schema
        indexed = [(columns, unique) for columns in table.unique_sets() if columns != (schema.row_alias(table),)]
        if unique == (schema.dialect == "sqlite"):
            indexed += [(one.columns, False) for one in table.constraints if one.kind == "index" and one.columns]
        for number, (columns, is_unique) in enumerate(indexed):
            name, listed = quoted(f"\x01{unique}{number} {table.name}"), ", ".join(map(quoted, columns))
            self.connection.execute(f"CREATE {'UNIQUE' * is_unique} INDEX {name} ON {quoted(table.name)} ({listed})")

    def _insert(self, table: Table, rows: Iterable[tuple[int, Row]]) -> None:
        has_alias = self.activity.database.schema.row_alias(table) is not None
        names = [*map(quoted, table.names), *["_rowid_"] * (not has_alias)]
        self.connection.executemany(
            f"INSERT OR REPLACE INTO {quoted(table.name)} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
            ([*(_cell(row.get(name)) for name in table.names), *[row_id] * (not has_alias)] for row_id, row in rows),
        )


def _column(table: Table, name: str, schema: Schema, collation: str) -> str:
    column = table.columns[table.names.index(name)]
    kind, default = schema.type_of(column).kind, default_of(column, table, schema.dialect)
    if schema.row_alias(table) == name:
        return f"{quoted(name)} INTEGER PRIMARY KEY {'AUTOINCREMENT' * column.serial}"
    declared = quoted(column.type or "BLOB") if schema.dialect == "sqlite" else _AFFINITIES.get(kind, "TEXT")
    collated = f"COLLATE {quoted(collation)}" if kind == "text" else ""
    return f"{quoted(name)} {declared} {collated} {f'DEFAULT ({default})' if default else ''}"


def _cell(value: Json) -> Json:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def _fetch(cursor: sqlite3.Cursor) -> list[list[Json]]:
    rows, size = [], 0
    for row in cursor:
        rows.append(list(row))
        size += measure(row)
        if len(rows) > MAX_RESULT_ROWS or size > MAX_RESULT_BYTES:
            limit = f"{MAX_RESULT_ROWS:,} rows" if len(rows) > MAX_RESULT_ROWS else f"{MAX_RESULT_BYTES:,} bytes"
            raise Unsupported(f"its result has more than {limit}; ask for less")
    return rows


def measure(cells: Iterable[Json]) -> int:
    """About the bytes that these cells take. Those that JSON cannot hold are refused."""
    size = 0
    for cell in cells:
        if type(cell) is bytes or cell in (float("inf"), -float("inf")):
            raise Unsupported("binary and infinite values are not supported")
        size += len(cell) if type(cell) is str else 8
    return size


_SANDBOXES: weakref.WeakKeyDictionary[Base, dict[str, Sandbox]] = weakref.WeakKeyDictionary()


def sandbox_of(database: Database) -> Sandbox:
    known = _SANDBOXES.setdefault(database.call.after.base, {})
    return known.get(database.schema_table) or known.setdefault(database.schema_table, Sandbox(database))


def as_failure(error: sqlite3.Error | OverflowError | UnicodeError, dialect: str) -> Exception:
    """SQLite's error as the service's database would have it."""
    message = str(error)
    if dialect != "sqlite" or not isinstance(error, sqlite3.Error):
        return Unsupported(f"this engine cannot run it ({message})")
    kinds = {
        "no such table": "no_table",
        "no such column": "no_column",
        "has no column named": "no_target_column",
        "ambiguous column": "ambiguous",
        "UNIQUE constraint": "unique",
        "syntax error": "syntax",
    }
    return SqlError(next((kind for words, kind in kinds.items() if words in message), "other"), message=message)
