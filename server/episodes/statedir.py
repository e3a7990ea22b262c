"""`--state-dir`: which databases a worker opens.

    state.json           the format
    worker-N.lock        held while worker N runs
    episodes-N.sqlite    the episodes whose ids start with N

After a restart with fewer workers, each takes on the files whose number leaves its own as the remainder.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from toolfarm.errors import ServerError
from toolfarm.server.episodes.database import FORMAT, Database, another_farm

_DATABASE = re.compile(r"episodes-([0-9]{1,4})\.sqlite")


class StateDir:
    """With no path, it has one temporary database."""

    def __init__(
        self, path: Path | None, fingerprint: str, worker: int = 0, workers: int = 1, *, sync: bool = False
    ) -> None:
        self.path = path
        self.databases: dict[int, Database] = {}
        self._fingerprint = fingerprint
        self._sync = sync
        with contextlib.ExitStack() as self._opened, self.explained():
            if path:
                path.mkdir(parents=True, exist_ok=True, mode=0o700)
                # The workers of a server that was just killed need a moment to notice.
                self._opened.enter_context(FileLock(path / f"worker-{worker}.lock", timeout=1, thread_local=False))
                self._check_manifest(path)
                for found in filter(None, (_DATABASE.fullmatch(file.name) for file in path.iterdir())):
                    if int(found[1]) % workers == worker:
                        self.database(int(found[1]))
            self.database(worker)
            self._opened = self._opened.pop_all()

    def database(self, number: int) -> Database:
        """The one for ids with this number. It is made if need be."""
        if number not in self.databases:
            file = self.path and self.path / f"episodes-{number}.sqlite"
            self.databases[number] = Database(file, self._fingerprint, sync=self._sync)
            self._opened.callback(self.databases[number].close)
        return self.databases[number]

    def close(self) -> None:
        self._opened.close()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise ServerError(
                f"Another server is using {self.path}.", "Stop it, or choose another --state-dir."
            ) from None
        except OSError as error:
            raise ServerError(
                f"Cannot keep episodes in {self.path}: {error.strerror}.",
                "Give --state-dir a folder that can be written.",
            ) from None

    def _check_manifest(self, folder: Path) -> None:
        """One that is damaged is no loss: each database, and each journal of format 1, names its format and farm."""
        manifest, wanted = folder / "state.json", {"format": FORMAT, "farm": self._fingerprint}
        with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            if (found := json.loads(manifest.read_bytes())) == wanted:
                return
            if found["format"] > FORMAT:
                raise ServerError(
                    f"The episodes in {folder} have format {found['format']}, and this toolfarm reads {FORMAT}.",
                    "Upgrade toolfarm, or give --state-dir an empty folder.",
                )
            if found["farm"] != self._fingerprint and any(folder.glob("*.journal")):
                raise another_farm(folder)
        manifest.write_text(json.dumps(wanted))
