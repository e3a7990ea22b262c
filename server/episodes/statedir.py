"""`--state-dir`: journals on disk, one file an episode.

So there is nothing to compact, a reset is a truncation, and damage stays with one episode. A line has reached the
operating system before its call is answered, which outlasts the process but not a loss of power.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import ServerError
from toolfarm.server.episodes.journal import Journal
from toolfarm.server.refusals import RefusalError

FORMAT = 1
_SUFFIX = ".journal"
_OPEN_FILES = 512
_FLAGS = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


def digest(key: str) -> str:
    """Stands for an episode's secret, or for a name from a recording, in a file's name."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]


def _unsaved(error: OSError) -> RefusalError:
    return RefusalError(
        507,
        f"The episode cannot be saved ({error.strerror}), so nothing was done.",
        "Make room in the server's --state-dir, check its permissions, and try again.",
    )


class StateDir:
    def __init__(self, path: Path, fingerprint: str, worker: int = 0) -> None:
        self.path = path
        self._open: dict[str, int] = {}
        self._lock = FileLock(path / f"worker-{worker}.lock", thread_local=False)
        try:
            path.mkdir(parents=True, exist_ok=True, mode=0o700)
            # The workers of a server that was just killed need a moment to notice.
            self._lock.acquire(timeout=1)
            try:
                self._check_manifest({"format": FORMAT, "farm": fingerprint})
            except BaseException:
                self._lock.release()
                raise
        except Timeout:
            raise ServerError(f"Another server is using {path}.", "Stop it, or choose another --state-dir.") from None
        except OSError as error:
            raise ServerError(
                f"Cannot keep episodes in {path}: {error.strerror}.", "Give --state-dir a folder that can be written."
            ) from None

    def journals(self) -> Iterator[JournalFile]:
        """What is on disk, found without reading any file."""
        for name in os.listdir(self.path):
            if name.endswith(_SUFFIX) and name.count(".") == 2:
                yield JournalFile(self, *name.split(".")[:2])

    def descriptor(self, name: str, flags: int = 0) -> int:
        found = self._open.get(name)
        if found is None:
            if len(self._open) >= _OPEN_FILES:
                self.release(next(iter(self._open)))
            found = self._open[name] = os.open(f"{self.path}/{name}", _FLAGS | flags, 0o600)
        return found

    def release(self, name: str) -> None:
        if name in self._open:
            os.close(self._open.pop(name))

    def close(self) -> None:
        for name in list(self._open):
            self.release(name)
        self._lock.release()

    def _check_manifest(self, wanted: JsonObject) -> None:
        manifest = self.path / "state.json"
        with contextlib.suppress(FileNotFoundError, ValueError):
            if (found := json.loads(manifest.read_bytes())) == wanted:
                return
            if isinstance(found, dict) and any(self.journals()):
                other = "farm, or this one before it changed" if found.get("format") == FORMAT else "toolfarm version"
                raise ServerError(
                    f"The episodes in {self.path} were made with another {other}.",
                    "Serve them with that, or give --state-dir an empty folder.",
                )
        # One that is damaged is no loss: each journal names its farm too.
        manifest.write_text(json.dumps(wanted))


class JournalFile(Journal):
    """`STEM.DIGEST.journal`: the episode's id, and the digest of the key in its MCP URL."""

    __slots__ = ("_folder", "name")

    def __init__(self, folder: StateDir, stem: str, key_digest: str) -> None:
        self._folder = folder
        self.name = f"{stem}.{key_digest}{_SUFFIX}"
        self.start = self.size = 0

    @property
    def stem(self) -> str:
        return self.name.split(".")[0]

    @property
    def key_digest(self) -> str:
        return self.name.split(".")[1]

    def begin(self, header: Json, parent: Journal | None = None) -> None:
        try:
            self._folder.descriptor(self.name, os.O_CREAT | os.O_TRUNC)
        except OSError as error:
            raise _unsaved(error) from None
        try:
            super().begin(header, parent)
        except RefusalError:
            self.delete()
            raise

    def truncate(self, size: int) -> None:
        try:
            os.ftruncate(self._folder.descriptor(self.name), size)
        except OSError as error:
            raise _unsaved(error) from None
        self.size = size

    def delete(self) -> None:
        self._folder.release(self.name)
        try:
            (self._folder.path / self.name).unlink(missing_ok=True)
        except OSError as error:
            raise _unsaved(error) from None

    def damaged(self, reason: str) -> RefusalError:
        return RefusalError(
            410,
            f"The episode cannot be restored from its journal, {self.stem}.*: {reason}.",
            "Put that right, or delete the episode. No other is affected.",
        )

    def _write(self, lines: bytes) -> None:
        try:
            descriptor = self._folder.descriptor(self.name)
            written = os.write(descriptor, lines)
            while written < len(lines):
                written += os.write(descriptor, lines[written:])
        except OSError as error:
            self.truncate(self.size)
            raise _unsaved(error) from None
        self.size += written

    def _content(self) -> bytes:
        try:
            with open(f"{self._folder.path}/{self.name}", "rb", buffering=0) as file:
                return file.read()
        except OSError as error:
            raise self.damaged(str(error.strerror)) from None
