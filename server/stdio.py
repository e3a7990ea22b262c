"""One episode over standard input and output."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import cast

import anyio
from mcp.server.stdio import stdio_server

from toolfarm.common.values import Json
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.http.batches import StdioBatches
from toolfarm.server.http.protocol import mcp_server
from toolfarm.server.settings import Limits, Settings


def serve_stdio(
    farm: Farm,
    environments: Sequence[str] | None = None,
    task: Task | None = None,
    *,
    seed: int | None = None,
    faults: Json = None,
) -> None:
    """Serve a new episode until standard input closes."""
    # Nobody could reset this episode if it ran out of calls.
    registry = Registry(farm, [task] if task else [], Settings(limits=Limits(max_calls=sys.maxsize)))

    async def run() -> None:
        session = registry.create(environments=environments, task=task.id if task else None, seed=seed, faults=faults)
        server = mcp_server(registry, lambda _: session)
        lines = anyio.wrap_file(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        output = anyio.wrap_file(open(1, "w", 1, encoding="utf-8", newline="\n", closefd=False))  # noqa: SIM115
        streams = cast("anyio.AsyncFile[str]", StdioBatches(lines, output.write))
        async with stdio_server(streams, streams) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    try:
        anyio.run(run)
    finally:
        registry.close()
