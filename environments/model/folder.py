"""The files of a farm, and reading them.

    farm.json  graph.json  report.json  lookups.json  traces.jsonl.gz  overrides.txt  export.json.gz
    environments/NAME/  tools.json  rules.txt  model.json  replay.jsonl  records.sqlite  first-records.sqlite

A farm is data. Nothing in it is ever run as code.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from toolfarm.common.values import JsonObject
from toolfarm.errors import FarmError

FORMAT = 2
MANIFEST = "farm.json"
GRAPH = "graph.json"
LOOKUPS = "lookups.json"
REPORT = "report.json"
TRACES = "traces.jsonl.gz"
OVERRIDES = "overrides.txt"
ENVIRONMENTS = "environments"
TOOLS = "tools.json"
RECORDS = "records.sqlite"
FIRST_RECORDS = "first-records.sqlite"
EXPORT = "export.json.gz"

REBUILD = "Build the farm again."


def read_manifest(folder: Path) -> JsonObject:
    """The manifest of a farm whose format this version understands."""
    path = folder / MANIFEST
    if not path.is_file():
        cause = f"{folder} is not a farm: it has no {MANIFEST}." if folder.exists() else f"{folder} does not exist."
        raise FarmError(cause, "Make a farm with `toolfarm build FILE... --out FARM`, and give that folder.")
    manifest: JsonObject = _parse(path, _read(path))
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if type(version) is not int:
        raise FarmError(f"{path} is not a farm's manifest: it has no format number.", REBUILD)
    if version > FORMAT:
        raise FarmError(
            f"{folder} is a farm of format {version}, which is newer than this toolfarm reads ({FORMAT}).",
            "Upgrade toolfarm, or build the recordings into another folder with this version.",
        )
    return manifest


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="surrogatepass")
    except (OSError, ValueError) as error:
        raise FarmError(f"{path} cannot be read ({getattr(error, 'strerror', error)}).", REBUILD) from error


def _parse(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise FarmError(f"{path} is damaged ({error}).", REBUILD) from error


class FarmFolder:
    """Reads the files of a farm for as long as it is the farm that was opened."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path = path
        self._fingerprint = fingerprint
        self._stamp = self._manifest_stamp()

    def read(self, path: Path) -> str:
        self.require_unchanged()
        return _read(path)

    def document(self, path: Path) -> JsonObject:
        document: JsonObject = _parse(path, self.read(path))
        return document

    def _manifest_stamp(self) -> tuple[int, int] | None:
        try:
            status = (self.path / MANIFEST).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def require_unchanged(self) -> None:
        """Files are read on first use, so a rebuild could otherwise mix two farms' rules and records."""
        if (stamp := self._manifest_stamp()) != self._stamp:
            if stamp is None or read_manifest(self.path).get("fingerprint") != self._fingerprint:
                raise FarmError(
                    f"{self.path} was rebuilt or removed after it was opened.", "Open it again, or restart the server."
                )
            self._stamp = stamp
