"""Layer 1: whether a server starts, and whether its list of tools is well formed."""

from __future__ import annotations

import asyncio
import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jsonschema_rs
from mcp import Client, StdioServerParameters, stdio_client

from toolfarm.common.values import Json
from toolfarm.errors import ServerError
from toolfarm.evaluation.audit.targets import Launcher
from toolfarm.replay.live import list_tools

STARTS = 3
_START_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Surface:
    launch: float
    """The share of starts that listed a tool."""
    compliance: float
    """The share of listed tools that are well formed."""
    problems: list[str]


def inspect_surface(launchers: Iterable[Launcher]) -> Surface:
    starts, tools, problems = list[bool](), list[bool](), list[str]()
    for launcher in launchers:
        if launcher.reset:
            # The reset may be what creates the server's data. If it fails, the later layers say so.
            with contextlib.suppress(ServerError), launcher.server():
                pass
        listed: list[Json] = []
        for _ in range(STARTS):
            listing, problem = _launch(launcher)
            starts.append(bool(listing))
            problems += [problem] if problem else []
            listed = listed or listing
        names = Counter(str(tool.get("name")) for tool in listed if isinstance(tool, dict))
        flaws = [_flaw(tool, names) for tool in listed]
        tools += [flaw is None for flaw in flaws]
        problems += filter(None, flaws)
    return Surface(sum(starts) / len(starts), sum(tools) / max(1, len(tools)), list(dict.fromkeys(problems)))


def _launch(launcher: Launcher) -> tuple[list[Json], str | None]:
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        try:
            listing = asyncio.run(_listing(launcher, log))
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            log.seek(0)
            said = "".join(f" Its last words: {line:.300}" for line in log.read().strip().splitlines()[-1:])
            return [], f"A start failed ({str(cause) or type(cause).__name__:.200}).{said}"
    return listing, None if listing else "A start listed no tool."


async def _listing(launcher: Launcher, log: Any) -> list[Json]:
    """The tools as they were sent. The SDK would refuse a whole list for one flaw, so it is shown an empty one."""
    pages: list[Json] = []

    async def take(message: Any, send: Any) -> Any:
        result = await send(message)
        if message.method != "tools/list":
            return result
        # A server that ends its list with an empty cursor answers that cursor with the first page again.
        if result["tools"] not in pages:
            pages.append(result["tools"])
        return {**result, "tools": []}

    program, *arguments = launcher.command
    is_url = not arguments and program.startswith(("http://", "https://"))
    parameters = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    async with (
        asyncio.timeout(max(launcher.timeout, _START_SECONDS)),
        Client(program if is_url else stdio_client(parameters, log), middleware=[take]) as client,
    ):
        await list_tools(client)
    return [tool for page in pages for tool in page]


def _flaw(tool: Json, names: Counter[str]) -> str | None:
    if not isinstance(tool, dict) or not isinstance(name := tool.get("name"), str) or not name:
        return f"A tool has no name: {tool!s:.100}"
    if names[name] > 1:
        return f"{name} is listed {names[name]} times."
    if not isinstance(tool.get("description") or "", str):
        return f"{name}: its description is not text."
    if not isinstance(tool.get("inputSchema"), dict) or tool["inputSchema"].get("type") != "object":
        return f"{name}: its inputSchema is not a schema of type object."
    for part in ("inputSchema", "outputSchema"):
        try:
            jsonschema_rs.validator_for(tool.get(part) or {}, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            return f"{name}: its {part} is not valid JSON Schema ({str(error).splitlines()[0]:.150})."
    return None
