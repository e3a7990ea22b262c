"""The service beside an agent's container in an exported Harbor task: one episode of one task, at a fixed URL.

The verifier runs where the agent did, so no secret could be kept from the agent. Instead, asking for a turn's reward
closes that turn for good and shows no check: there is nothing to gain by asking early.
"""

from __future__ import annotations

import asyncio
import dataclasses
import signal
import socket
import sys

from fastapi import FastAPI
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.run.serving import guarded
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.http.app import FarmApp
from toolfarm.server.http.listener import HttpServer
from toolfarm.server.workers.worker import listen, load


class _Ending(BaseModel):
    turn: int = Field(ge=0)
    answer: str | None = None


async def serve(farm: Farm, task: Task, listener: socket.socket) -> None:
    """Serve `/mcp`, `/healthz` and `/finish` until the process is stopped."""
    registry = Registry(farm, [task], dataclasses.replace(guarded(), allow_hosts=("farm",)))
    app, hosted = FarmApp(registry), registry.create(task=task.id)
    rewards: list[dict[str, float]] = []
    verifier = FastAPI(openapi_url=None)

    @verifier.post("/finish")
    async def finish(ending: _Ending) -> dict[str, float]:
        turn = min(ending.turn, len(task.turns))
        while len(rewards) <= turn:
            verdict, last = registry.grade(hosted, ending.answer), len(rewards) == len(task.turns)
            passed = verdict["passed"] if last else verdict["turns"][len(rewards)]
            rewards.append({"reward": float(passed), "partial_reward": verdict["reward"] if last else float(passed)})
            registry.end_turn(hosted)
        return rewards[turn]

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/mcp":
            scope["path"] = hosted.path
        await (verifier if scope["path"] == "/finish" else app.asgi)(scope, receive, send)

    server = HttpServer(app, route)
    # As a container's first process, it would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: server.stop())
    async with app.running():
        await server.serve(listener)


def main(farm: str, suite: str, host: str, port: str) -> None:
    opened, (task,) = load(farm, suite)
    with listen(host, int(port)) as listener:
        print(listener.getsockname()[1], flush=True)
        asyncio.run(serve(opened, task, listener))


if __name__ == "__main__":
    main(*sys.argv[1:])
