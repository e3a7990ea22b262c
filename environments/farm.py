"""A farm on disk, opened lazily: `Farm.open` reads the manifest alone, and an environment's files wait for first use.

    farm.json  graph.json  report.json  traces.jsonl.gz  overrides.txt
    environments/NAME/  tools.json  rules.txt  model.json  replay.jsonl  records.sqlite

A farm is data. Nothing in it is ever run as code.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from toolfarm.environments.episode import Episode
from toolfarm.environments.faults import Faults
from toolfarm.environments.memo import Memo
from toolfarm.environments.model import Model
from toolfarm.environments.schemas import ArgumentCheck
from toolfarm.environments.state import Base, Key, Row
from toolfarm.environments.storage import read_table
from toolfarm.environments.toolset import Toolset, did_you_mean, join_instructions
from toolfarm.errors import FarmError, NotFoundError, RuleError
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Json, JsonObject, Trace

FORMAT = 1
MANIFEST = "farm.json"
GRAPH = "graph.json"
REPORT = "report.json"
TRACES = "traces.jsonl.gz"
OVERRIDES = "overrides.txt"
ENVIRONMENTS = "environments"
TOOLS = "tools.json"
RECORDS = "records.sqlite"

_REBUILD = "Build the farm again."
_FILE_NAME = re.compile(r"\w[\w.-]*")


def read_manifest(folder: Path) -> JsonObject:
    """The manifest of a farm whose format this version understands."""
    path = folder / MANIFEST
    if not path.is_file():
        cause = f"{folder} is not a farm: it has no {MANIFEST}." if folder.exists() else f"{folder} does not exist."
        raise FarmError(cause, "Make a farm with `toolfarm build FILE... --out FARM`, and give that folder.")
    manifest: JsonObject = _parse(path, _read(path))
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if type(version) is not int:
        raise FarmError(f"{path} is not a farm's manifest: it has no format number.", _REBUILD)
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
        raise FarmError(f"{path} cannot be read ({getattr(error, 'strerror', error)}).", _REBUILD) from error


def _parse(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise FarmError(f"{path} is damaged ({error}).", _REBUILD) from error


class Environment:
    """A cluster of tools, with the rules and records that answer them."""

    def __init__(self, farm: Farm, entry: JsonObject) -> None:
        self._farm = farm
        self._files: list[str] = entry["files"]
        self.name: str = entry["name"]
        self.kind: str = entry["kind"]
        """`operation`, `query` or `stateless`."""
        self.members: list[tuple[str, str]] = [(service, tool) for service, tool in entry["tools"]]
        """The service and recorded name of each tool."""
        self.record_counts: dict[str, int] = entry["records"]
        if not all(map(_FILE_NAME.fullmatch, [self.name, *self._files])):
            raise ValueError(f"{self.name!r} names a file outside its folder")

    def __repr__(self) -> str:
        return f"<Environment {self.name}: {self.kind}, {len(self.members)} tools>"

    @property
    def path(self) -> Path:
        return self._farm.path / ENVIRONMENTS / self.name

    @cached_property
    def services(self) -> list[str]:
        return list(dict.fromkeys(service for service, _ in self.members))

    @cached_property
    def tools(self) -> list[JsonObject]:
        """The MCP definitions under their recorded names, in the order of `members`."""
        return [entry["definition"] for entry in self._surface["tools"]]

    @property
    def instructions_by_service(self) -> dict[str, str]:
        return dict(self._surface["instructions"])

    @cached_property
    def instructions(self) -> str:
        return join_instructions(self.instructions_by_service)

    @cached_property
    def model(self) -> Model:
        files = {name: self._farm._read(self.path / name) for name in self._files}
        try:
            return Model.from_files(files)
        except (FarmError, RuleError) as error:
            raise type(error)(f"{self.path}: {error.cause}", error.hint) from None

    @cached_property
    def base(self) -> Base:
        """The initial records, which every episode shares."""
        return Base(self.model.tables, self._load_table)

    @cached_property
    def checks(self) -> dict[tuple[str, str], ArgumentCheck]:
        return {
            member: ArgumentCheck(entry["definition"].get("inputSchema"), entry.get("breaches", {}))
            for member, entry in zip(self.members, self._surface["tools"])
        }

    def recorded_faults(self, service: str, tool: str) -> list[JsonObject]:
        """The results with which this tool, or else its service, failed just before the same call succeeded."""
        faults = {member: entry.get("faults", []) for member, entry in zip(self.members, self._surface["tools"])}
        own: list[JsonObject] = faults[service, tool]
        return own or [result for member, results in faults.items() if member[0] == service for result in results]

    @cached_property
    def _surface(self) -> JsonObject:
        return self._farm._document(self.path / TOOLS)

    def _load_table(self, table: str) -> dict[Key, Row]:
        if not self.record_counts.get(table):
            return {}
        self._farm._require_unchanged()
        return read_table(self.path / RECORDS, table)


class Farm:
    """The folder that `build` writes."""

    def __init__(self, path: Path, manifest: JsonObject) -> None:
        self.path = path
        self.fingerprint: str = manifest["fingerprint"]
        """A digest of the tools, rules and records. Farms that share it answer alike."""
        self.environments = {entry["name"]: Environment(self, entry) for entry in manifest["environments"]}
        self._redactor = Redactor.serving(manifest.get("redaction"))
        self._stamp = self._manifest_stamp()
        self._memo = Memo()
        self._toolset = lru_cache(maxsize=4096)(self._make_toolset)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Farm:
        manifest = read_manifest(Path(path))
        try:
            return cls(Path(path).absolute(), manifest)
        except (ValueError, LookupError, TypeError) as error:
            raise FarmError(f"{Path(path) / MANIFEST} is damaged ({error!r}).", _REBUILD) from error

    def __repr__(self) -> str:
        return f"<Farm {self.path}: {len(self.environments)} environments>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Farm.open, (self.path,)

    def environment(self, name: str) -> Environment:
        if name not in self.environments:
            raise NotFoundError(
                f"This farm has no environment {name!r}.",
                f"{did_you_mean(name, self.environments)}`toolfarm show FARM` lists them.",
            )
        return self.environments[name]

    def episode(
        self,
        environments: Iterable[str] | None = None,
        *,
        seed: int = 0,
        records: Sequence[JsonObject] = (),
        faults: Json = None,
    ) -> Episode:
        """A private copy of the named environments, or of them all.

        `records` are further initial rows, each `{"environment", "table", "key", "row"}`; they are in no diff.
        `faults` switches on seeded transient errors: `True`, a rate from 0 to 1, or `{"rate", "tools"}`.
        """
        names = [environments] if isinstance(environments, str) else environments
        toolset = self._toolset(None if names is None else tuple(dict.fromkeys(names)))
        return Episode(toolset, seed, records, Faults.parse(faults, toolset.routes))

    def graph(self) -> JsonObject:
        """The tool graph: `nodes` and `edges`."""
        return self._document(self.path / GRAPH)

    def report(self) -> JsonObject:
        """What the build read, assumed and learned."""
        return self._document(self.path / REPORT)

    def traces(self) -> list[Trace]:
        """The redacted recordings that the farm was built from."""
        from toolfarm.replay.reading import read_traces  # Serving needs none of the format readers.

        self._require_unchanged()
        return list(read_traces([self.path / TRACES]))

    def _make_toolset(self, names: tuple[str, ...] | None) -> Toolset:
        if names == ():
            raise NotFoundError("An episode needs at least one environment.", "Name one, or none to get them all.")
        chosen = [self.environment(name) for name in names or self.environments]
        return Toolset(chosen, self._redactor.arguments, self._memo)

    def _read(self, path: Path) -> str:
        self._require_unchanged()
        return _read(path)

    def _document(self, path: Path) -> JsonObject:
        document: JsonObject = _parse(path, self._read(path))
        return document

    def _manifest_stamp(self) -> tuple[int, int] | None:
        try:
            status = (self.path / MANIFEST).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def _require_unchanged(self) -> None:
        """Files are read on first use, so a rebuild could otherwise mix two farms' rules and records."""
        if (stamp := self._manifest_stamp()) != self._stamp:
            if stamp is None or read_manifest(self.path).get("fingerprint") != self.fingerprint:
                raise FarmError(
                    f"{self.path} was rebuilt or removed after it was opened.", "Open it again, or restart the server."
                )
            self._stamp = stamp
