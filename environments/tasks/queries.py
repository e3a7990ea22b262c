"""Assertions that are SQL queries over the episode's database, as `Episode.database` gives it.

A query runs on a copy in memory, and can only read it. Since a task allows no change that it did not ask for, a query
also says which changes it asks for: a record's change counts if the query would fail without it.
"""

from __future__ import annotations

import contextlib
import math
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.sql.declared import declared_tables
from toolfarm.environments.store.export import Export
from toolfarm.environments.store.state import Row, State
from toolfarm.environments.tasks.leeway import moves_only_a_timestamp
from toolfarm.environments.tasks.patterns import show
from toolfarm.environments.tasks.task import QueryAssertion
from toolfarm.errors import SuiteError

MAX_STEPS = 20_000_000
"""Of SQLite's virtual machine, for one run of a query."""
MAX_SECONDS = 2.0
"""Of CPU, for steps that are each slow."""
MAX_ROWS = 1000
MAX_VALUE_BYTES = 1 << 20
_STEPS_PER_LOOK = 1000
_MOST_STRAYS = 25
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_BARRED_FUNCTIONS = {"load_extension", "fts3_tokenizer", "random", "randomblob"}

Allowed = set[tuple[str, str, str | None]]
"""The table, key and field of changes that were asked for. None stands for every field."""


class Edit(Protocol):
    @property
    def table(self) -> str: ...
    @property
    def key(self) -> str: ...
    @property
    def before(self) -> Row | None: ...
    @property
    def after(self) -> Row | None: ...


class _QueryError(Exception):
    """The query cannot be run on these rows."""


def check_query(
    assertion: QueryAssertion, episode: Episode, edits: Sequence[Edit], later: Sequence[Edit]
) -> tuple[JsonObject, Allowed]:
    """The check at the end of a turn, given the turn's `edits` and those made since, and the changes that it allows."""
    states = _without(later, {name: episode.state(name) for name in episode.environments})
    with contextlib.closing(_Query(assertion, states)) as query:
        try:
            rows = query.run()
        except _QueryError as error:
            return _check(assertion, False, None, f"the query cannot be run ({error})"), _named(assertion, edits)
        passed = _meets(assertion, rows)
        allowed = _named(assertion, edits) | set(query.asked_for(edits, passed=passed))
        with query.export.undone((edit.table, edit.key, edit.before) for edit in edits):
            already = passed and query.holds()
    wanted = "be true" if assertion.rows is None else f"give {show(assertion.rows)}"
    message = (
        "the query holds" if passed else f"the query should {wanted}, but gives {show(rows) if rows else 'no row'}"
    )
    return _check(assertion, passed, rows, message) | {"earns": not already}, allowed


class _Query:
    def __init__(self, assertion: QueryAssertion, states: dict[str, State]) -> None:
        self._assertion = assertion
        text = assertion.query.lower()
        self.export = Export(states, declared_tables, lambda name: name.lower() in text)
        self._read: set[tuple[str | None, str | None]] = set()
        """The tables and columns that it reads."""
        # Their first use changes the schema, which the query would not be allowed to do.
        self.export.connection.execute("SELECT 1 FROM json_each('0'), json_tree('0')").fetchall()

    def close(self) -> None:
        self.export.close()

    def run(self) -> list[list[Json]]:
        connection, looks, deadline = self.export.connection, 0, time.thread_time() + MAX_SECONDS

        def is_spent() -> bool:
            return looks * _STEPS_PER_LOOK > MAX_STEPS or time.thread_time() > deadline

        def look() -> bool:
            nonlocal looks
            looks += 1
            return is_spent()

        longest = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(look, _STEPS_PER_LOOK)
        try:
            with contextlib.closing(connection.execute(self._assertion.query)) as cursor:
                rows, size = [], 0
                for row in cursor:
                    rows.append(list(map(_as_json, row)))
                    size += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
                    if len(rows) > MAX_ROWS or size > MAX_VALUE_BYTES:
                        raise _QueryError(f"it gives more than {MAX_ROWS:,} rows or {MAX_VALUE_BYTES:,} bytes")
                return rows
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT:
                raise _QueryError(error) from None
            if is_spent():
                raise _QueryError(f"it takes more than {MAX_STEPS:,} steps or {MAX_SECONDS:g} s") from None
            # sqlite3 swallows what is raised in a handler, such as the server's time limit. That is no verdict.
            raise SuiteError("Grading was interrupted.", "Grade again, with a larger --max-call-seconds.") from None
        finally:
            connection.set_progress_handler(None, 0)
            connection.set_authorizer(None)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)

    def holds(self) -> bool:
        try:
            return _meets(self._assertion, self.run())
        except _QueryError:
            return False

    def asked_for(self, edits: Sequence[Edit], *, passed: bool) -> Iterator[tuple[str, str, str | None]]:
        """A query that fails allows all changes to what it reads, so that one mistake does not count twice."""
        strays = 0
        for edit in edits:
            table = self.export.tables.get(edit.table)
            if table is None or all(name != table.name for name, _ in self._read):
                continue
            if passed:
                with self.export.undone([(edit.table, edit.key, edit.before)]):
                    is_stray = self.holds()
                strays += is_stray
                if strays > _MOST_STRAYS:
                    return
                if is_stray:
                    continue
            if edit.before is None or edit.after is None:
                yield edit.table, edit.key, None
                continue
            for field, value in (edit.before | edit.after).items():
                is_stamp = moves_only_a_timestamp({field: edit.before.get(field)}, {field: value})
                if (table.name, table.columns.get(field)) in self._read or (is_stamp and field in edit.after):
                    yield edit.table, edit.key, field

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            self._read.add((first, second))
        is_barred = action == sqlite3.SQLITE_FUNCTION and second in _BARRED_FUNCTIONS
        return sqlite3.SQLITE_OK if action in _READING and not is_barred else sqlite3.SQLITE_DENY


def _without(edits: Iterable[Edit], states: dict[str, State]) -> dict[str, State]:
    states = {name: state.fork() for name, state in states.items()}
    for edit in edits:
        for state in states.values():
            if edit.table in state.layers and edit.before is None:
                state.delete(edit.table, edit.key)
            elif edit.table in state.layers and edit.before is not None:
                state.put(edit.table, edit.key, edit.before)
    return states


def _named(assertion: QueryAssertion, edits: Sequence[Edit]) -> Allowed:
    """What `may_change` allows."""
    allowed: Allowed = set()
    for edit in edits:
        fields = {*(edit.before or ()), *(edit.after or ())}
        if edit.table in assertion.may_change:
            allowed.add((edit.table, edit.key, None))
        allowed |= {(edit.table, edit.key, one) for one in fields if f"{edit.table}.{one}" in assertion.may_change}
    return allowed


def _meets(assertion: QueryAssertion, rows: list[list[Json]]) -> bool:
    if assertion.rows is None:
        return bool(rows and rows[0][0])
    return sorted(map(_comparable, rows)) == sorted(map(_comparable, assertion.rows))


def _comparable(row: list[Json]) -> list[str]:
    """True is 1, as in SQLite, and the noise of floating-point sums is forgiven."""
    numbers = (round(cell, 7) if isinstance(cell, float) else cell for cell in row)
    return [repr(int(cell) if isinstance(cell, int | float) and cell % 1 == 0 else cell) for cell in numbers]


def _as_json(cell: Json) -> Json:
    if isinstance(cell, bytes):
        return cell.hex()
    return str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell


def _check(assertion: QueryAssertion, passed: bool, rows: Json, message: str) -> JsonObject:
    expected = True if assertion.rows is None else assertion.rows
    message = f"{assertion.about or show(assertion.query)}: {message}"
    return {"kind": "sql", "passed": passed, "earns": True, "expected": expected, "actual": rows, "message": message}
