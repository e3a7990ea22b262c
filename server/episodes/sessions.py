"""Where a worker's episodes are: all of them in SQLite, and those in use in memory too."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping

from toolfarm.common.values import JsonObject
from toolfarm.errors import ToolfarmError
from toolfarm.server import addresses
from toolfarm.server.episodes.cache import Cache, release_memory
from toolfarm.server.episodes.database import Database, Stored
from toolfarm.server.episodes.session import Loading, Play, Session
from toolfarm.server.episodes.statedir import StateDir
from toolfarm.server.episodes.storedlog import StoredLog

Outcome = JsonObject | ToolfarmError
"""A call's result once it is committed, or why it could not be."""

_IDLE_SECONDS = 60.0
"""After this long without use, an episode leaves memory."""
_EXPIRED_AT_ONCE = 128


class Sessions:
    """Each method commits the staged calls before it looks at anything, so none of them shows an unsaved change."""

    def __init__(
        self,
        folder: StateDir,
        standing_paths: Mapping[str, str],
        load: Callable[[Session], Loading],
        max_bytes: float,
        clock: Callable[[], float],
    ) -> None:
        self.cache = Cache(max_bytes)
        self.waiting: list[tuple[Session, JsonObject, Callable[[Outcome], object]]] = []
        """For each staged step: its session, its result, and whom to tell."""
        self._databases = folder.databases
        self._standing_paths = standing_paths
        self._load = load
        self._clock = clock
        # Stored times outlive the process, but setting the machine's clock must not expire anything.
        self._epoch = time.time() - clock()
        self._started = self.now()

    def __len__(self) -> int:
        return sum(database.count for database in self._databases.values())

    def now(self) -> float:
        return self._clock() + self._epoch

    def use(self, session: Session) -> Session:
        session.used = self._clock() + self._epoch
        self.cache.touch(session)
        return session

    def commit(self) -> None:
        """Write all staged steps. A session whose steps cannot be written goes back to what the database has."""
        if not self.waiting:
            return
        waiting, self.waiting = self.waiting, []
        failures: dict[Database, ToolfarmError] = {}
        for database in self._databases.values():
            try:
                database.commit()
            except ToolfarmError as error:
                failures[database] = error
        for session, result, tell in waiting:
            failure = failures.get(session.log.database)
            if failure:
                self._go_back(session)
            tell(failure or result)
        if self.cache.is_full():
            self._make_room()

    def undo(self, session: Session, end: tuple[int, int, int]) -> None:
        """Forget what happened to a session since its log ended here. Its rows are loaded again when next needed."""
        log = session.log
        log.length, log.calls, log.doubtful_calls = end
        log.database.staged[:] = [step for step in log.database.staged if step[0] != log.branch or step[1] < log.length]
        session.unload()

    def with_id(self, id: str) -> Session | None:
        self.commit()
        return self.cache.by_id.get(id) or self._find(f"/episodes/{id}", lambda database: database.with_id(id))

    def with_path(self, path: str) -> Session | None:
        self.commit()
        return self.cache.by_path.get(path) or self._find(path, lambda database: database.with_path(path))

    def used_last(self, limit: int) -> list[Session]:
        self.commit()
        found = set(self.cache.latest(limit))
        for database in self._databases.values():
            found.update(filter(None, (self._session(database, stored) for stored in database.used_last(limit))))
        return sorted(found, key=lambda session: -session.used)[:limit]

    def add(self, id: str, path: str | None, origin: JsonObject, play: Play, parent: Session | None = None) -> Session:
        """Save a new episode. A standing one has no path of its own."""
        self.commit()
        database = self._databases[addresses.number_of(f"/episodes/{id}") or 0]
        stored = Stored(database.new_branch(), id, path, origin, self.now())
        log = StoredLog(database, stored.branch)
        if parent:
            database.add(stored, parent.log.branch, parent.log.length)
            log = StoredLog(database, stored.branch, parent.log.end)
            log.weight = parent.log.weight
        else:
            database.add(stored)
        session = Session(id, path or self._standing_paths[id], origin, log, stored.used, self._load)
        session.hold(play)
        self.cache.by_id[id] = self.use(session)
        self._make_room()
        return session

    def amend(self, session: Session, origin: JsonObject) -> None:
        if origin != session.origin:
            self.commit()
            session.log.database.amend(session.log.branch, origin)
            session.origin = origin

    def reset(self, session: Session, play: Play) -> None:
        self.commit()
        database = session.log.database
        session.log = StoredLog(database, database.reset(session.log.branch))
        session.hold(play)
        self.use(session)

    def delete(self, database: Database, sessions: list[Session]) -> None:
        self.commit()
        database.delete([session.log.branch for session in sessions])
        for session in sessions:
            self._forget(session)

    def tidy(self, idle_timeout: float) -> Iterator[list[Session]]:
        """Drop idle episodes from memory, delete expired ones, and free their steps, a little at a time.

        Each pause gives the episodes that have just expired.
        """
        held = len(self.cache)
        while self._drop(self.cache.surplus(self.now() - _IDLE_SECONDS)):
            yield []
        if len(self.cache) < held:
            release_memory()
        oldest = self.now() - idle_timeout
        for database in self._databases.values():
            # The time that the server was down does not count.
            while self._started < oldest and (rows := database.unused_since(oldest, _EXPIRED_AT_ONCE)):
                sessions = list(filter(None, (self._session(database, stored) for stored in rows)))
                self._note_use([session for session in sessions if session.used >= oldest])
                expired = [session for session in sessions if session.used < oldest]
                self.delete(database, expired)
                yield expired
            while self._sweep(database):
                yield []

    def close(self) -> None:
        """Note when each episode was used last."""
        self._note_use(list(self.cache))

    def _go_back(self, session: Session) -> None:
        try:
            self.undo(session, session.log.database.end_of(session.log.branch))
        except ToolfarmError:
            self._forget(session)  # The database cannot even be read. A later request will look it up afresh.

    def _forget(self, session: Session) -> None:
        session.deleted = True
        self.cache.drop(session)
        self.cache.by_id.pop(session.id, None)

    def _sweep(self, database: Database) -> bool:
        self.commit()
        return database.sweep()

    def _make_room(self) -> None:
        try:
            while self.cache.is_full() and self._drop(self.cache.surplus(0)):
                pass
        except ToolfarmError:
            pass  # The disk is full, so the episodes cannot grow either.

    def _drop(self, sessions: list[Session]) -> bool:
        self._note_use(sessions)
        for session in sessions:
            self.cache.drop(session)
        return bool(sessions)

    def _note_use(self, sessions: list[Session]) -> None:
        self.commit()
        for database in self._databases.values():
            if times := [(one.used, one.log.branch) for one in sessions if one.log.database is database]:
                database.note_use(times)

    def _find(self, address: str, query: Callable[[Database], list[Stored]]) -> Session | None:
        database = self._databases.get(addresses.number_of(address) or 0)
        if database is None or not (found := query(database)):
            return None
        self._make_room()
        return self._session(database, found[0])

    def _session(self, database: Database, stored: Stored) -> Session | None:
        """None for a standing episode that this server does not offer."""
        session = self.cache.by_id.get(stored.id)
        if session is None and (path := stored.path or self._standing_paths.get(stored.id)):
            log = StoredLog(database, stored.branch, database.end_of(stored.branch))
            session = Session(stored.id, path, stored.origin, log, stored.used, self._load)
            self.cache.by_id[stored.id] = session
        return session
