"""What is explored, and which of its tools may be called."""

from __future__ import annotations

import copy
import dataclasses
import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Protocol

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.schemas import ArgumentCheck
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.replay.live import BACKOFF, MAX_WAIT, AccessError
from toolfarm.replay.trace import Call, result_text
from toolfarm.synth import slots
from toolfarm.synth.learn import priors
from toolfarm.synth.prepare.outages import is_outage

_ENOUGH = 0.2
"""With a smaller share of the tools, a farm would say nothing of the service, however exact its answers."""
_UNAUTHORIZED = re.compile(r"\b401\W{1,3}unauthori[sz]ed|\b(?:http|status|status code|error)\W{1,4}401\b(?! not)", re.I)
_RETRY_AFTER = re.compile(r"(?:retry.after|(?:retry|try again) in)\W{0,4}(\d+)(?!\d| ?m)", re.IGNORECASE)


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
    open_world: bool = False
    """Tools that are marked as reaching beyond the server may be called."""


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


def choose_tools(
    definitions: Sequence[JsonObject], permissions: Permissions, unwanted: Collection[str] = ()
) -> tuple[list[Tool], dict[str, str]]:
    """The tools that may be called, and for each of the others the reason why not. The `unwanted` are in neither.

    A name is never enough to take a tool for read-only, since a `get_next_job` may well claim the job.
    """
    names = [definition["name"] for definition in definitions]
    for pattern in [*permissions.read_only, *permissions.only, *permissions.skip]:
        if not any(_matches(name, [pattern]) for name in names):
            raise NotFoundError(f"The server has no tool {pattern!r}.", f"Its tools are: {', '.join(names)}.")
    tools, left_out, barred = [], {}, 0
    for name, definition in zip(names, definitions):
        if name in unwanted:
            continue
        hints = definition.get("annotations") or {}
        harmless = hints.get("readOnlyHint") is True or _matches(name, permissions.read_only)
        if _matches(name, permissions.skip):
            left_out[name] = "named by --skip"
        elif permissions.only and not _matches(name, permissions.only):
            left_out[name] = "not named by --only"
        elif hints.get("openWorldHint") is True and not _may_reach_out(name, permissions):
            left_out[name] = "may reach beyond the server; --allow-open-world permits it"
            barred += 1
        elif not (harmless or permissions.writes):
            flags = "--read-only" if unwanted else "--allow-writes or --read-only"
            left_out[name] = f"not marked read-only; {flags} permits it"
            barred += 1
        else:
            tools.append(Tool(definition, writes=not harmless and _leaning(definition) != "read"))
    reasons = "\n".join(by_reason(left_out))
    if not tools:
        cause = "None of the server's tools may be called." if names else "The server lists no tools."
        raise ServerError(cause, reasons or "Check its command.")
    if len(tools) < _ENOUGH * (len(tools) + barred) and not permissions.only:
        raise ServerError(
            f"Only {len(tools)} of {len(tools) + barred} tools may be called, which is too few to learn the service.",
            f"{reasons}\nTo go on with {', '.join(tool.name for tool in tools)} alone, use --only.",
        )
    return tools, left_out


def by_reason(left_out: dict[str, str]) -> list[str]:
    """A line for each reason."""
    tools = defaultdict(list)
    for tool, reason in left_out.items():
        tools[reason].append(tool)
    return [f"Not called ({reason}): {', '.join(names)}" for reason, names in tools.items()]


def _may_reach_out(name: str, permissions: Permissions) -> bool:
    return permissions.open_world or name in permissions.only


def unmarked(tools: Sequence[Tool], permissions: Permissions) -> list[str]:
    """The tools with no `openWorldHint`, which MCP then takes to be true."""
    silent = [tool for tool in tools if (tool.definition.get("annotations") or {}).get("openWorldHint") is None]
    return [tool.name for tool in silent if not _may_reach_out(tool.name, permissions)]


def answered(service: Service, call: Call, *, is_read: bool = True) -> Call:
    """The call with its result. A server may pass on its backend's rate limit, outage or 401 as a tool's error.

    Those are no answers. A read is sent again after a wait, but a write may have taken effect.
    """
    for pause in (*BACKOFF[: len(BACKOFF) * is_read], None):
        call = dataclasses.replace(call, result=service.call(call.tool, copy.deepcopy(call.arguments)))
        text = " ".join(result_text(call.result).split())
        if call.result.get("isError") and _UNAUTHORIZED.search(text) and "401" not in str(call.arguments):
            raise AccessError(f"The service refused the server's credentials: {text:.200}", "Renew them.")
        if not is_outage(call):
            return call
        asked = _RETRY_AFTER.search(text)
        if pause is None or (wait := float(asked[1]) if asked else pause) > MAX_WAIT:
            break
        time.sleep(wait)
    raise ServerError(f"The service is unavailable to {call.tool}: {text:.200}", "Try later, or lower --rate.")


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
