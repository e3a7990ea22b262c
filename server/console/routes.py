"""What the console reads and does beyond the control API.

A route for one episode starts with `/episodes/{id}`, so that it reaches the worker that holds the episode. Work on the
farm's files runs in a thread, so that an open console does not hold up the agents' calls.
"""

from __future__ import annotations

from asyncio import to_thread
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from toolfarm.common.values import JsonObject
from toolfarm.environments.tasks.suite import find_task
from toolfarm.errors import NotFoundError
from toolfarm.server.console.assets import asset
from toolfarm.server.console.views import FarmViews
from toolfarm.server.episodes.misses import ranked
from toolfarm.server.http.control import mcp_url, registry_of, reply
from toolfarm.server.settings import Runs

router = APIRouter(include_in_schema=False)


class ToolCall(BaseModel):
    tool: str
    arguments: JsonObject = {}


def _views(request: Request) -> FarmViews:
    state = request.app.state
    if not hasattr(state, "views"):
        state.views = FarmViews(registry_of(request).farm)
    views: FarmViews = state.views
    return views


def _runs(request: Request) -> Runs:
    runs = registry_of(request).settings.runs
    if runs is None:
        raise NotFoundError("This server shows no runs.", "Start it with --runs and the folder that holds them.")
    return runs


@router.get("/")
async def page() -> Response:
    return asset("index.html")


@router.get("/console/static/{name:path}")
async def static_file(name: str) -> Response:
    return asset(name)


@router.get("/console/farm")
async def read_farm(request: Request) -> Response:
    registry = registry_of(request)
    settings = registry.settings
    offers = {"tasks": len(registry.tasks), "runs": settings.runs is not None, "token": bool(settings.token)}
    return reply(await to_thread(_views(request).overview) | offers)


@router.get("/console/graph")
async def read_graph(request: Request) -> Response:
    return reply(await to_thread(_views(request).graph))


@router.get("/console/edge")
async def read_edge(request: Request, source: str, target: str) -> Response:
    return reply(await to_thread(_views(request).edge, source, target))


@router.get("/console/environment")
async def read_environment(request: Request, name: str) -> Response:
    registry = registry_of(request)
    url = mcp_url(request, registry.standing_path(name)) if registry.settings.standing else None
    return reply(await to_thread(_views(request).environment, name, url))


@router.get("/console/table")
async def read_table(
    request: Request, environment: str, name: str, search: str = "", offset: Annotated[int, Query(ge=0)] = 0
) -> Response:
    return reply(await to_thread(_views(request).table, environment, name, search, offset))


@router.get("/console/misses")
async def read_misses(request: Request) -> Response:
    relay = request.app.state.relay
    others = await relay.others(request.scope) if relay else []
    return reply(ranked(registry_of(request).misses.to_json() + others))


@router.get("/console/tasks")
async def list_tasks(request: Request) -> Response:
    parts = {"id", "instruction", "environments", "patterns"}
    return reply(
        [
            task.model_dump(include=parts) | {"steps": len(task.reference), "turns": len(task.instructions)}
            for task in registry_of(request).tasks.values()
        ]
    )


@router.get("/console/task")
async def read_task(request: Request, id: str) -> Response:
    return reply(find_task(registry_of(request).tasks.values(), id).model_dump())


@router.get("/console/runs")
async def list_runs(request: Request) -> Response:
    return reply(await to_thread(_runs(request).summaries))


@router.get("/console/run")
async def read_run(request: Request, name: str) -> Response:
    return reply(await to_thread(_runs(request).run, name))


@router.get("/console/trial")
async def read_trial(request: Request, run: str, task: str, trial: int) -> Response:
    return reply(await to_thread(_runs(request).trial, run, task, trial))


@router.get("/episodes/{id}/console/tools")
async def list_tools(id: str, request: Request) -> Response:
    routes = registry_of(request).get(id).episode.routes
    return reply([{"name": name, **route._asdict()} for name, route in routes.items()])


@router.get("/episodes/{id}/console/tool")
async def read_tool(id: str, request: Request, name: str) -> Response:
    episode = registry_of(request).get(id).episode
    if name not in episode.routes:
        raise NotFoundError(f"This episode has no tool {name!r}.", "Choose one from the list.")
    route = episode.routes[name]
    home = registry_of(request).farm.environment(route.environment)
    examples = await to_thread(_views(request).examples, *route)
    return reply({"definition": home.tools[home.members.index(route[1:])], "examples": examples})


@router.get("/episodes/{id}/console/progress")
async def read_progress(id: str, request: Request) -> Response:
    """All that changes as an episode goes on, from one moment."""
    session = registry_of(request).get(id)
    attempt, episode = session.attempt, session.episode
    return reply(
        {
            "calls": episode.calls,
            "diff": episode.diff(),
            "instructions": attempt.task.instructions[: attempt.turn + 1] if attempt else [],
            "turns": len(attempt.task.instructions) if attempt else 0,
        }
    )


@router.post("/episodes/{id}/console/call")
async def call_tool(id: str, request: Request, call: ToolCall) -> Response:
    """The call's entry in the log, with the changes that it made."""
    registry = registry_of(request)
    session = registry.get(id)
    known = sum(1 for _ in session.episode.changes())
    result = registry.call(session, call.tool, call.arguments)
    changes = [change._asdict() for change in islice(session.episode.changes(), known, None)]
    return reply(session.episode.calls[-1] | {"result": result, "changes": changes})
