"""Moving the episodes of a format 1 state folder into SQLite.

Format 1 kept a journal for each episode, `STEM.DIGEST.journal`: a header, then each call as `[tool, arguments]` and
each end of a turn as `"turn"`. A line is JSON after its CRC-32 and a space. STEM is the episode's id, and DIGEST that
of the path of its MCP URL. A standing episode has `standing` and the digest of its id.

A journal holds no rows, so its calls are made once more, without a time limit. It is deleted only when its episode has
reached the disk. One that cannot be moved stays where it is, and is tried again at the next start.
"""

from __future__ import annotations

import hashlib
import json
import logging
import zlib
from pathlib import Path
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.errors import FarmError
from toolfarm.server import addresses
from toolfarm.server.episodes.database import Database, Stored
from toolfarm.server.episodes.loader import Loader, task_changed
from toolfarm.server.episodes.session import episode_of
from toolfarm.server.episodes.statedir import StateDir
from toolfarm.server.episodes.storedlog import StoredLog
from toolfarm.server.logs import log
from toolfarm.server.refusals import RefusalError

_MOVED_AT_ONCE = 500


class Journal(NamedTuple):
    file: Path
    id: str
    key_digest: str


class Leftovers:
    """The journals that could not be moved, and why."""

    def __init__(self) -> None:
        self._by_id: dict[str, tuple[Journal, RefusalError]] = {}

    def add(self, journal: Journal, problem: RefusalError) -> None:
        log(logging.ERROR, "journal not migrated", episode=journal.id, cause=problem.cause)
        self._by_id[journal.id] = journal, problem

    def refuse(self, address: str) -> None:
        """Raise if this id or MCP path is that of one of them."""
        key_digest = _digest(address) if self._by_id else ""
        for journal, problem in self._by_id.values():
            if address == journal.id or key_digest == journal.key_digest:
                raise RefusalError(*problem.args)

    def delete(self, id: str) -> bool:
        if found := self._by_id.pop(id, None):
            found[0].file.unlink(missing_ok=True)
        return found is not None


def migrate(folder: StateDir, loader: Loader, worker: int, workers: int) -> Leftovers:
    """Move the journals that belong to this worker."""
    standing = {_digest(id): id for id in map(addresses.standing_id, [None, *loader.farm.environments])}
    journals, leftovers = [], Leftovers()
    for file in sorted(folder.path.glob("*.*.journal")) if folder.path else ():
        stem, key_digest = file.name.split(".")[:2]
        id = standing.get(key_digest, "") if addresses.is_standing(stem) else stem
        if addresses.owner_of(f"/episodes/{id}", workers) == worker:
            journals.append(Journal(file, id, key_digest))
    for done in range(0, len(journals), _MOVED_AT_ONCE):
        log(logging.INFO, "migrating journals", done=done, total=len(journals))
        moved = []
        for journal in journals[done : done + _MOVED_AT_ONCE]:
            database = folder.database(addresses.number_of(f"/episodes/{journal.id}") or 0)
            try:
                if not database.with_id(journal.id):  # else an earlier migration was stopped before deleting it
                    _move(journal, database, loader)
                moved.append(journal)
            except RefusalError as problem:
                if problem.status != 410:
                    raise
                database.staged.clear()
                leftovers.add(journal, problem)
        for database in folder.databases.values():
            database.sync()
        for journal in moved:
            journal.file.unlink()
    return leftovers


def _move(journal: Journal, database: Database, loader: Loader) -> None:
    header, *events = _read(journal)
    if header["id"] != journal.id:
        raise _damaged(journal, "it is another episode's")
    if header["farm"] != loader.farm.fingerprint:
        raise _damaged(journal, "it was made with another farm")
    if (name := header["task"]) is not None:
        task = loader.tasks.get(name)
        if task is None or header["task_digest"] != _digest(task.model_dump_json(exclude_defaults=True)):
            raise task_changed(name)
    origin = {part: header[part] for part in ("environments", "task", "seed", "faults")}
    origin["task_digest"] = loader.task_digest(name)
    branch = database.new_branch()
    _replay(journal, events, origin, StoredLog(database, branch), loader)
    database.add(Stored(branch, journal.id, header["path"] or None, origin, journal.file.stat().st_mtime))


def _replay(journal: Journal, events: list[Json], origin: JsonObject, steps: StoredLog, loader: Loader) -> None:
    play = loader.start(origin)
    episode = episode_of(play)
    episode.log = steps
    for number, event in enumerate(events, 1):
        try:
            if event != "turn":
                episode.take(*event)
            elif isinstance(play, Attempt):
                play.end_turn()
                steps.add_turn()
        except FarmError:
            raise
        except Exception as error:
            if number < len(events):
                raise _damaged(journal, f"a call that was answered before now fails ({error!r})") from None
            # A call was written down before it was made, and struck out if it failed. A kill came between the two.
            log(logging.WARNING, "last call of a journal fails, and is left out", trace=True, episode=journal.id)


def _read(journal: Journal) -> list[Json]:
    """A last line that is cut short was never answered, and is dropped."""
    try:
        *lines, _ = journal.file.read_bytes().split(b"\n")
    except OSError as error:
        raise _damaged(journal, str(error.strerror)) from None
    for number, line in enumerate(lines, 1):
        if line[:9] != b"%08x " % zlib.crc32(line[9:]):
            raise _damaged(journal, f"line {number} fails its checksum")
    if not lines:
        raise _damaged(journal, "it has no header")
    return [json.loads(line[9:]) for line in lines]


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]


def _damaged(journal: Journal, reason: str) -> RefusalError:
    return RefusalError(
        410,
        f"The episode cannot be restored from its journal, {journal.file.name.split('.')[0]}.*: {reason}.",
        "Put that right and restart the server, or delete the episode. No other is affected.",
    )
