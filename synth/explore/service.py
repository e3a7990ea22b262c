"""What is explored, and which of its tools may be called."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Protocol

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.schemas import ArgumentCheck
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.synth.explore import slots
from toolfarm.synth.learn import priors


class Service(Protocol):
    """A running server. `toolfarm.replay.live.LiveServer` is one."""

    name: str
    instructions: str
    tools: list[JsonObject]

    def call(self, tool: str, arguments: JsonObject) -> JsonObject:
        """The CallToolResult. Raises ServerError if no answer comes."""

    def reset(self) -> None:
        """Put the data back, as far as that can be done, and be ready for calls again."""


@dataclass(frozen=True)
class Permissions:
    """Tools are given by name or by glob."""

    writes: bool = False
    read_only: Collection[str] = ()
    """Tools that change nothing, although the server does not say so."""
    only: Collection[str] = ()
    skip: Collection[str] = ()


@dataclass(eq=False)
class Tool:
    definition: JsonObject
    writes: bool
    """Whether it is taken to write. This orders the calls, and has no say in what is permitted."""

    @cached_property
    def name(self) -> str:
        return str(self.definition["name"])

    @cached_property
    def description(self) -> str:
        return str(self.definition.get("description") or "")

    @cached_property
    def removes(self) -> bool:
        return priors.verb(self.name) in priors.REMOVES

    @cached_property
    def sounds_like_write(self) -> bool:
        return _leaning(self.definition) == "write"

    @cached_property
    def arguments(self) -> slots.Slot:
        return slots.parse(self.definition.get("inputSchema"))

    @cached_property
    def check(self) -> ArgumentCheck:
        return ArgumentCheck(self.definition.get("inputSchema"), {})


def choose_tools(definitions: Sequence[JsonObject], permissions: Permissions) -> tuple[list[Tool], dict[str, str]]:
    """The tools that may be called, and for each of the others the reason why not.

    A name is never enough to take a tool for read-only, since a `get_next_job` may well claim the job.
    """
    names = [definition["name"] for definition in definitions]
    for pattern in [*permissions.read_only, *permissions.only, *permissions.skip]:
        if not any(_matches(name, [pattern]) for name in names):
            raise NotFoundError(f"The server has no tool {pattern!r}.", f"Its tools are: {', '.join(names)}.")
    tools, left_out = [], {}
    for name, definition in zip(names, definitions):
        hints = definition.get("annotations") or {}
        harmless = hints.get("readOnlyHint") is True or _matches(name, permissions.read_only)
        if _matches(name, permissions.skip):
            left_out[name] = "named by --skip"
        elif permissions.only and not _matches(name, permissions.only):
            left_out[name] = "not named by --only"
        elif hints.get("openWorldHint") is True and name not in permissions.only:
            left_out[name] = "may reach beyond the server; --only with the exact name permits it"
        elif not (harmless or permissions.writes):
            left_out[name] = "not marked read-only; --allow-writes or --read-only permits it"
        else:
            tools.append(Tool(definition, writes=not harmless and _leaning(definition) != "read"))
    if not tools:
        raise ServerError(
            "None of the server's tools may be called." if names else "The server lists no tools.",
            "\n".join(f"{name}: {reason}" for name, reason in left_out.items()) or "Check its command.",
        )
    return tools, left_out


def _leaning(definition: JsonObject) -> str:
    """`read`, `write` or nothing, by its annotations, its name, or the first word of its description."""
    if isinstance(stated := (definition.get("annotations") or {}).get("readOnlyHint"), bool):
        return "read" if stated else "write"
    opening = "".join(str(definition.get("description") or "").split()[:1])
    if verb := priors.verb(definition["name"]) or priors.verb(opening):
        return "read" if verb in priors.READS else "write"
    return "read" if opening.lower().startswith(("return", "extract")) else ""


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
