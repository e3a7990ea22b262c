"""A farm on disk, opened lazily: `Farm.open` reads the manifest alone."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.episode.faults import Faults
from toolfarm.environments.farm.lookups import Lookups
from toolfarm.environments.model.environment import Environment
from toolfarm.environments.model.folder import (
    GRAPH,
    LOOKUPS,
    MANIFEST,
    REBUILD,
    REPORT,
    TRACES,
    FarmFolder,
    read_manifest,
)
from toolfarm.environments.model.memo import Memo
from toolfarm.environments.model.toolset import Toolset, did_you_mean
from toolfarm.errors import FarmError, NotFoundError
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Trace


class Farm:
    """The folder that `build` writes."""

    def __init__(self, path: Path, manifest: JsonObject) -> None:
        self.path = path
        self.fingerprint: str = manifest["fingerprint"]
        """A digest of the tools, rules and records. Farms that share it answer alike."""
        self._folder = FarmFolder(path, self.fingerprint)
        self.environments = {entry["name"]: Environment(self._folder, entry) for entry in manifest["environments"]}
        services = {service for environment in self.environments.values() for service, _ in environment.members}
        self.lookups = Lookups(manifest.get("lookups", {}), services, partial(self._folder.document, path / LOOKUPS))
        """The recorded resources and prompts."""
        self._redactor = Redactor.serving(manifest.get("redaction"))
        self._memo = Memo()
        self._toolset = lru_cache(maxsize=4096)(self._make_toolset)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Farm:
        manifest = read_manifest(Path(path))
        try:
            return cls(Path(path).absolute(), manifest)
        except (ValueError, LookupError, TypeError) as error:
            raise FarmError(f"{Path(path) / MANIFEST} is damaged ({error!r}).", REBUILD) from error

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
        return self._folder.document(self.path / GRAPH)

    def report(self) -> JsonObject:
        """What the build read, assumed and learned."""
        return self._folder.document(self.path / REPORT)

    def traces(self) -> list[Trace]:
        """The redacted recordings that the farm was built from."""
        from toolfarm.replay.reading import read_traces  # Serving needs none of the format readers.

        self._folder.require_unchanged()
        return list(read_traces([self.path / TRACES]))

    def _make_toolset(self, names: tuple[str, ...] | None) -> Toolset:
        if names == ():
            raise NotFoundError("An episode needs at least one environment.", "Name one, or none to get them all.")
        chosen = [self.environment(name) for name in names or self.environments]
        return Toolset(chosen, self._redactor.arguments, self._memo)
