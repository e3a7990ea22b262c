"""One environment of a farm. Its files are read on first use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.folder import (
    ENVIRONMENTS,
    FIRST_RECORDS,
    RECORDS,
    TOOLS,
    FarmFolder,
)
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.schemas import ArgumentCheck
from toolfarm.environments.store.state import Base, Elapsed, Key, Row
from toolfarm.environments.store.storage import read_table
from toolfarm.errors import FarmError, RuleError
from toolfarm.replay.schemas import OutputCheck, valid_definition

_FILE_NAME = re.compile(r"\w[\w.-]*")


def join_instructions(by_service: Mapping[str, str]) -> str:
    """One text for a client. Services are named only where their instructions differ."""
    services_by_text: dict[str, list[str]] = {}
    for service, text in by_service.items():
        if text:
            services_by_text.setdefault(text, []).append(service)
    if len(services_by_text) == 1:
        return next(iter(services_by_text))
    return "\n\n".join(f"# {', '.join(services)}\n\n{text}" for text, services in services_by_text.items())


class Environment:
    """A cluster of tools, with the rules and records that answer them."""

    def __init__(self, folder: FarmFolder, entry: JsonObject) -> None:
        self._folder = folder
        self._files: list[str] = entry["files"]
        self.name: str = entry["name"]
        self.kind: str = entry["kind"]
        """`operation`, `query` or `stateless`."""
        self.members: list[tuple[str, str]] = [(service, tool) for service, tool in entry["tools"]]
        """The service and recorded name of each tool."""
        self.record_counts: dict[str, int] = entry["records"]
        self._first_counts: dict[str, int] | None = entry.get("first_records")
        self._elapsed = Elapsed(**entry.get("elapsed", {}))
        if not all(map(_FILE_NAME.fullmatch, [self.name, *self._files])):
            raise ValueError(f"{self.name!r} names a file outside its folder")

    def __repr__(self) -> str:
        return f"<Environment {self.name}: {self.kind}, {len(self.members)} tools>"

    @property
    def path(self) -> Path:
        return self._folder.path / ENVIRONMENTS / self.name

    @cached_property
    def services(self) -> list[str]:
        return list(dict.fromkeys(service for service, _ in self.members))

    @cached_property
    def tools(self) -> list[JsonObject]:
        """The MCP definitions under their recorded names, in the order of `members`."""
        # The first release stored definitions as they were given.
        return [valid_definition(entry["definition"]) for entry in self._surface["tools"]]

    @property
    def instructions_by_service(self) -> dict[str, str]:
        return dict(self._surface["instructions"])

    @cached_property
    def instructions(self) -> str:
        return join_instructions(self.instructions_by_service)

    @cached_property
    def model(self) -> Model:
        files = {name: self._folder.read(self.path / name) for name in self._files}
        try:
            return Model.from_files(files)
        except (FarmError, RuleError) as error:
            raise type(error)(f"{self.path}: {error.cause}", error.hint) from None

    @cached_property
    def base(self) -> Base:
        """The initial records, which every episode shares."""
        return Base(self.model.tables, self._load_table, self._elapsed)

    def first_rows(self, table: str) -> dict[Key, Row]:
        """The records that the recordings start from. They are the initial ones, unless the farm starts at the end."""
        if self._first_counts is None:
            return self.base.rows(table)
        self._folder.require_unchanged()
        return read_table(self.path / FIRST_RECORDS, table) if self._first_counts.get(table) else {}

    @cached_property
    def checks(self) -> dict[tuple[str, str], ArgumentCheck]:
        return {
            member: ArgumentCheck(entry["definition"].get("inputSchema"), entry.get("breaches", {}))
            for member, entry in zip(self.members, self._surface["tools"])
        }

    @cached_property
    def output_checks(self) -> dict[tuple[str, str], OutputCheck]:
        """For the tools that advertise an `outputSchema`."""
        schemas = {member: tool.get("outputSchema") for member, tool in zip(self.members, self.tools)}
        return {member: OutputCheck(schema) for member, schema in schemas.items() if schema is not None}

    def recorded_faults(self, service: str, tool: str) -> list[JsonObject]:
        """The results with which this tool, or else its service, failed just before the same call succeeded."""
        faults = {member: entry.get("faults", []) for member, entry in zip(self.members, self._surface["tools"])}
        own: list[JsonObject] = faults[service, tool]
        return own or [result for member, results in faults.items() if member[0] == service for result in results]

    @cached_property
    def _surface(self) -> JsonObject:
        return self._folder.document(self.path / TOOLS)

    def _load_table(self, table: str) -> dict[Key, Row]:
        if not self.record_counts.get(table):
            return {}
        self._folder.require_unchanged()
        return read_table(self.path / RECORDS, table)
