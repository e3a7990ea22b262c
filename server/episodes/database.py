"""Episodes in a SQLite file. Every change is one transaction, so a crash leaves none half made.

An episode's past is a *branch*: a numbered run of steps, one for each call or end of a turn. A fork's branch starts
where its parent's stood, and shares the steps before that. Steps are only ever appended, so the calls of many episodes
fill the same few pages and one commit serves them all.
"""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from toolfarm.common.values import JsonObject, to_json
from toolfarm.errors import ServerError
from toolfarm.server.refusals import RefusalError

FORMAT = 2
_SCHEMA = f"""
BEGIN;
CREATE TABLE farm (fingerprint TEXT NOT NULL);
CREATE TABLE episodes (
    branch INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    path TEXT UNIQUE,     -- of its MCP URL; NULL for a standing episode
    origin TEXT NOT NULL, -- JSON: environments, task, seed, faults and limit of calls
    used REAL NOT NULL    -- seconds since 1970; it lags while the episode is in memory
);
CREATE INDEX episodes_by_use ON episodes (used);
CREATE TABLE steps (
    branch INTEGER NOT NULL,
    position INTEGER NOT NULL,
    calls INTEGER NOT NULL,   -- so far, like the next
    doubtful_calls INTEGER NOT NULL,
    changes TEXT,             -- JSON: the changed rows by table and key, or the end of a turn
    call TEXT                 -- JSON: the entry in the call log
);
CREATE UNIQUE INDEX steps_by_branch ON steps (branch, position);
CREATE TABLE forks (branch INTEGER PRIMARY KEY, parent INTEGER NOT NULL, start INTEGER NOT NULL);
CREATE INDEX forks_by_parent ON forks (parent, start);
CREATE TABLE garbage (branch INTEGER PRIMARY KEY); -- branches that no episode has any more
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ADD_STEP = "INSERT INTO steps VALUES (?, ?, ?, ?, ?, CAST(? AS TEXT))"
_EPISODES = "SELECT branch, id, path, origin, used FROM episodes"
_SWEPT_AT_ONCE = 256

Step: TypeAlias = tuple[int, int, int, int, str | None, bytes | None]
"""A row of `steps`."""


class Stored(NamedTuple):
    """A row of `episodes`."""

    branch: int
    id: str
    path: str | None
    origin: JsonObject
    used: float


class Span(NamedTuple):
    """The steps of one branch from `start` up to `stop`."""

    branch: int
    start: int
    stop: int


class Database:
    """One process has the file to itself. With no path it is a temporary one, which SQLite itself deletes."""

    def __init__(self, path: Path | None, fingerprint: str, *, sync: bool = False) -> None:
        self.name = str(path or "the temporary database")
        self.staged: list[Step] = []
        """Steps that the next `commit` writes."""
        if path:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # It holds the keys of MCP URLs.
        self._db = sqlite3.connect(path or "", timeout=1, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(fingerprint, durable=path is not None, sync=sync)
        except BaseException as error:
            self._db.close()
            if isinstance(error, sqlite3.Error):
                hint = "Close any program that has it open, restore it from a copy, or give --state-dir another folder."
                raise ServerError(f"Cannot keep episodes in {self.name}: {error}.", hint) from None
            raise

    def _prepare(self, fingerprint: str, *, durable: bool, sync: bool) -> None:
        # With an exclusive lock the write-ahead log needs no shared memory, and so works on a network file system too.
        self._db.executescript(f"""
            PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA journal_mode = {"WAL" if durable else "MEMORY"};
            PRAGMA synchronous = {"FULL" if sync else "NORMAL"};
            PRAGMA fullfsync = {int(sync)};
            PRAGMA secure_delete = OFF;
            PRAGMA cache_size = -8000;
        """)
        [(found,)] = self._db.execute("PRAGMA user_version")
        if found == 0:
            self._db.executescript(_SCHEMA)
        elif found != FORMAT:
            raise ServerError(
                f"The episodes in {self.name} have format {found}, and this toolfarm reads {FORMAT}.",
                "Upgrade toolfarm, or give --state-dir an empty folder.",
            )
        [(self.count,)] = self._db.execute("SELECT count(*) FROM episodes")
        if self._db.execute("SELECT fingerprint FROM farm").fetchone() != (fingerprint,):
            if self.count:
                raise another_farm(self.name)
            with self._transaction():
                self._db.execute("DELETE FROM farm")
                self._db.execute("INSERT INTO farm VALUES (?)", [fingerprint])
        highest = "SELECT max(branch) FROM episodes UNION ALL SELECT max(branch) FROM garbage"
        self._last_branch: int = max(branch or 0 for (branch,) in self._db.execute(highest))

    def close(self) -> None:
        self._db.close()

    def new_branch(self) -> int:
        self._last_branch += 1
        return self._last_branch

    def commit(self) -> None:
        """Write the staged steps. If this raises, they are dropped."""
        if len(self.staged) == 1:  # One statement is a transaction by itself, and a cheaper one.
            try:
                self._db.execute(_ADD_STEP, self.staged.pop())
            except sqlite3.Error as error:
                raise _unsaved(error) from None
        elif self.staged:
            with self._transaction():
                pass

    def sync(self) -> None:
        """Make all that was committed outlast a loss of power."""
        try:
            self._db.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
        except sqlite3.Error as error:
            raise _unsaved(error) from None

    def add(self, episode: Stored, parent: int = 0, start: int = 0) -> None:
        """A new episode. A fork begins with the first `start` steps of the branch `parent`."""
        with self._transaction():
            row = episode._replace(origin=to_json(episode.origin))  # type: ignore[arg-type]
            self._db.execute("INSERT INTO episodes VALUES (?, ?, ?, CAST(? AS TEXT), ?)", row)
            if start:
                # A parent with no step of its own is passed over, which keeps the chain short.
                above, began = self._fork_point(parent)
                link = episode.branch, above if began == start else parent, start
                self._db.execute("INSERT INTO forks VALUES (?, ?, ?)", link)
        self.count += 1

    def amend(self, branch: int, origin: JsonObject) -> None:
        with self._transaction():
            self._db.execute("UPDATE episodes SET origin = CAST(? AS TEXT) WHERE branch = ?", [to_json(origin), branch])

    def reset(self, branch: int) -> int:
        """Give the episode with this branch a new and empty one."""
        new = self.new_branch()
        with self._transaction():
            self._db.execute("UPDATE episodes SET branch = ? WHERE branch = ?", [new, branch])
            self._db.execute("INSERT INTO garbage VALUES (?)", [branch])
        return new

    def delete(self, branches: list[int]) -> None:
        """Delete the episodes with these branches. Their steps wait for `sweep`."""
        with self._transaction():
            self._db.executemany("DELETE FROM episodes WHERE branch = ?", zip(branches))
            self._db.executemany("INSERT INTO garbage VALUES (?)", zip(branches))
        self.count -= len(branches)

    def note_use(self, times: Iterable[tuple[float, int]]) -> None:
        """When the episode of each branch was used last."""
        with self._transaction():
            self._db.executemany("UPDATE episodes SET used = ? WHERE branch = ?", times)

    def sweep(self) -> bool:
        """Delete some of the steps that no episode needs. True if there may be more."""
        branches, room = self._read("SELECT branch FROM garbage LIMIT ?", _SWEPT_AT_ONCE), _SWEPT_AT_ONCE
        if not branches:
            return False
        with self._transaction():
            for (branch,) in branches:
                [(needed,)] = self._db.execute("SELECT max(start) FROM forks WHERE parent = ?", [branch])
                unneeded = "SELECT rowid FROM steps WHERE branch = ? AND position >= ? LIMIT ?"
                deleting = f"DELETE FROM steps WHERE rowid IN ({unneeded})"
                room -= self._db.execute(deleting, [branch, needed or 0, room]).rowcount
                if not room:
                    break
                self._db.execute("DELETE FROM garbage WHERE branch = ?", [branch])
                if needed is None and (parent := self._fork_point(branch)[0]):
                    self._db.execute("DELETE FROM forks WHERE branch = ?", [branch])
                    if not self._read("SELECT 1 FROM episodes WHERE branch = ?", parent):
                        self._db.execute("INSERT OR IGNORE INTO garbage VALUES (?)", [parent])
        return True

    def with_id(self, id: str) -> list[Stored]:
        return self._episodes("WHERE id = ?", id)

    def with_path(self, path: str) -> list[Stored]:
        return self._episodes("WHERE path = ?", path)

    def used_last(self, limit: int) -> list[Stored]:
        return self._episodes("ORDER BY used DESC LIMIT ?", limit)

    def unused_since(self, moment: float, limit: int) -> list[Stored]:
        """Standing episodes are left out, since they never expire."""
        return self._episodes("WHERE used < ? AND +path IS NOT NULL LIMIT ?", moment, limit)

    def end_of(self, branch: int) -> tuple[int, int, int]:
        """How many steps, calls and doubtful calls a branch has, with those that it shares."""
        last = "SELECT position + 1, calls, doubtful_calls FROM steps WHERE branch = ?"
        found = self._read(f"{last} ORDER BY position DESC LIMIT 1", branch)
        if not found and (point := self._fork_point(branch))[1]:
            found = self._read(f"{last} AND position = ? - 1", *point) or [(point[1], 0, 0)]
        length, calls, doubtful_calls = found[0] if found else (0, 0, 0)
        return length, calls, doubtful_calls

    def spans(self, branch: int, length: int) -> Iterator[Span]:
        """Where the first `length` steps of a branch are, the latest first."""
        while length:
            parent, start = self._fork_point(branch)
            if start < length:
                yield Span(branch, start, length)
            branch, length = parent, min(start, length)

    def changes(self, span: Span) -> Generator[str | None, None, None]:
        """The `changes` of each step, in order. Close the iterator before anything is written."""
        return self._column("changes", span, "ASC")

    def calls(self, span: Span) -> Generator[str | None, None, None]:
        """The `call` of each step, the latest first."""
        return self._column("call", span, "DESC")

    def _column(self, name: str, span: Span, order: str) -> Generator[str | None, None, None]:
        query = (
            f"SELECT {name} FROM steps WHERE branch = ? AND position >= ? AND position < ? ORDER BY position {order}"
        )
        count = 0
        try:
            with contextlib.closing(self._db.execute(query, span)) as cursor:
                for (text,) in cursor:
                    count += 1
                    yield text
        except sqlite3.Error as error:
            raise self.damaged(error) from None
        if count != span.stop - span.start:
            raise self.damaged("steps are missing")

    def damaged(self, reason: object) -> RefusalError:
        return RefusalError(
            410, f"The episode cannot be read from {self.name}: {reason}.", "Reset it, or delete it and start another."
        )

    def _fork_point(self, branch: int) -> tuple[int, int]:
        """The parent, and how many of its steps the branch shares. Both are 0 if it has none."""
        [(parent, start)] = self._read("SELECT parent, start FROM forks WHERE branch = ?", branch) or [(0, 0)]
        return parent, start

    def _episodes(self, clause: str, *values: object) -> list[Stored]:
        rows = self._read(f"{_EPISODES} {clause}", *values)
        return [Stored(branch, id, path, json.loads(origin), used) for branch, id, path, origin, used in rows]

    def _read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self.damaged(error) from None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        """It takes in the staged steps too."""
        try:
            self._db.execute("BEGIN")
            self._db.executemany(_ADD_STEP, self.staged)
            yield
            self._db.execute("COMMIT")
        except sqlite3.Error as error:
            raise _unsaved(error) from None
        finally:
            self.staged.clear()
            if self._db.in_transaction:
                self._db.rollback()


def another_farm(place: object) -> ServerError:
    return ServerError(
        f"The episodes in {place} were made with another farm, or this one before it changed.",
        "Serve them with that, or give --state-dir an empty folder.",
    )


def _unsaved(error: sqlite3.Error) -> RefusalError:
    return RefusalError(
        507,
        f"The episode cannot be saved ({error}), so nothing was done.",
        "Make room in the server's --state-dir, or without one in its temporary folder, and try again.",
    )
