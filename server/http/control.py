"""The control API. No handler waits while it works on an episode, so episodes need no locks."""

from __future__ import annotations

import contextlib
from asyncio import to_thread
from importlib.metadata import version
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.routing import Match

from toolfarm.common.values import Json, JsonObject, to_json
from toolfarm.errors import ToolfarmError
from toolfarm.server.addresses import standing_id
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.session import Session
from toolfarm.server.refusals import RefusalError, control_error

_SQLITE_TYPE = "application/vnd.sqlite3"


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewEpisode(_Body):
    environments: Annotated[list[str], Field(min_length=1)] | None = None
    task: str | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    faults: Any = Field(default=None, description='true, a rate from 0 to 1, or {"rate": 0.2, "tools": ["NAME"]}')
    max_calls: Annotated[int, Field(ge=1, lt=2**63)] | None = None


class FinalAnswer(_Body):
    answer: str | None = None


class Problem(BaseModel):
    error: str
    hint: str


class EnvironmentEntry(BaseModel):
    name: str
    kind: Literal["operation", "query", "stateless"]
    tools: list[str]
    episode: str | None
    mcp_url: str | None


class TaskEntry(BaseModel):
    id: str
    instruction: str
    environments: list[str]


class Created(BaseModel):
    id: str
    mcp_url: str
    instruction: str | None = None
    context: str | None = None


class Summary(Created):
    environments: list[str]
    task: str | None
    seed: int
    calls: int
    doubtful_calls: int
    capped: bool
    idle_seconds: float


class NextTurn(BaseModel):
    instruction: str | None


class Verdict(BaseModel):
    passed: bool
    reward: float
    checks: list[JsonObject]
    doubtful_calls: int


def reply(value: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """A JSON response that skips FastAPI's re-encoding, which would cost more than the work itself."""
    return Response(to_json(value), status, headers, "application/json")


def registry_of(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


# Handlers look their episode up themselves: a FastAPI dependency would cost more than a fork does.
router = APIRouter(responses={status: {"model": Problem} for status in ("4XX", "5XX")})


def mcp_url(request: Request, path: str) -> str:
    return f"{request.app.state.base_url(request.scope)}{quote(path)}"


def _created(request: Request, session: Session) -> JsonObject:
    found: JsonObject = {"id": session.id, "mcp_url": mcp_url(request, session.path)}
    if task := registry_of(request).tasks.get(session.origin["task"]):
        found |= {"instruction": task.instruction, "context": task.context}
    return found


def _summary(request: Request, session: Session) -> JsonObject:
    return _created(request, session) | registry_of(request).summary(session)


@router.post("/episodes", status_code=201, response_model=Created)
async def create_episode(request: Request, wanted: NewEpisode | None = None) -> Response:
    """Start an episode of every environment, of those named, or of a task."""
    return reply(_created(request, registry_of(request).create(**vars(wanted or NewEpisode()))), 201)


@router.post("/episodes/{id}/reset", response_model=Created)
async def reset_episode(id: str, request: Request) -> Response:
    """Go back to the initial state, with the same URL and seed."""
    session = registry_of(request).get(id)
    registry_of(request).reset(session)
    return reply(_created(request, session))


@router.post("/episodes/{id}/fork", status_code=201, response_model=Created)
async def fork_episode(id: str, request: Request) -> Response:
    """Copy the episode as it is now."""
    registry = registry_of(request)
    return reply(_created(request, registry.fork(registry.get(id))), 201)


@router.post("/episodes/{id}/turn", response_model=NextTurn)
async def end_turn(id: str, request: Request) -> Response:
    """End the turn, and get the next instruction if there is one."""
    registry = registry_of(request)
    return reply({"instruction": registry.end_turn(registry.get(id))})


@router.post("/episodes/{id}/grade", response_model=Verdict)
async def grade_episode(id: str, request: Request, final: FinalAnswer | None = None) -> Response:
    """Check the episode against its task. It stays usable."""
    registry = registry_of(request)
    return reply(registry.grade(registry.get(id), final.answer if final else None))


@router.get("/episodes/{id}/diff", response_model=list[JsonObject])
async def read_diff(id: str, request: Request) -> Response:
    """The changes to records since the initial state."""
    registry = registry_of(request)
    return reply(registry.diff(registry.get(id)))


@router.get("/episodes/{id}/database", response_class=Response, responses={200: {"content": {_SQLITE_TYPE: {}}}})
async def read_database(id: str, request: Request, environment: str | None = None) -> Response:
    """A SQLite file with the tables of one environment, or of them all, as the episode now has them."""
    # Large tables take seconds, so a thread works on a fork while calls go on.
    content = await to_thread(registry_of(request).get(id).episode.fork().database, environment)
    name = quote(f"{environment or id}.sqlite")
    return Response(content, 200, {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}, _SQLITE_TYPE)


@router.get("/episodes/{id}/calls", response_model=list[JsonObject])
async def read_calls(id: str, request: Request) -> Response:
    """The call log."""
    return reply(registry_of(request).get(id).episode.calls)


@router.get("/episodes/{id}", response_model=Summary)
async def read_episode(id: str, request: Request) -> Response:
    return reply(_summary(request, registry_of(request).get(id)))


@router.delete("/episodes/{id}", status_code=204)
async def delete_episode(id: str, request: Request) -> Response:
    """Delete the episode. A standing one starts afresh."""
    registry_of(request).delete(id)
    return Response(status_code=204)


@router.get("/episodes", response_model=list[Summary])
async def list_episodes(request: Request, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
    """The episodes that were used last. Being listed does not keep one from expiring."""
    found = []
    for session in registry_of(request).sessions.used_last(limit):
        with contextlib.suppress(RefusalError):  # Its task has left the suite.
            found.append(_summary(request, session))
    if relay := request.app.state.relay:
        found = sorted(found + await relay.others(request.scope), key=lambda entry: entry["idle_seconds"])
    return reply(found[:limit])


@router.get("/environments", response_model=list[EnvironmentEntry])
async def list_environments(request: Request) -> Response:
    """Each environment, with its standing episode."""
    registry = registry_of(request)
    standing = registry.settings.standing
    return reply(
        [
            {
                "name": name,
                "kind": environment.kind,
                "tools": list(registry.farm.episode([name]).routes),
                "episode": standing_id(name) if standing else None,
                "mcp_url": mcp_url(request, registry.standing_path(name)) if standing else None,
            }
            for name, environment in registry.farm.environments.items()
        ]
    )


@router.get("/tasks", response_model=list[TaskEntry])
async def list_tasks(request: Request) -> Response:
    tasks = registry_of(request).tasks.values()
    return reply([{"id": t.id, "instruction": t.instruction, "environments": list(t.environments)} for t in tasks])


@router.get("/farm", response_model=JsonObject)
async def read_identity(request: Request) -> Response:
    """Which farm and which tasks are served, so that a run can tell whether it may be resumed."""
    farm, tasks = registry_of(request).farm, registry_of(request).tasks.values()

    def identity() -> JsonObject:
        forecast = farm.report().get("forecast") or {}
        shares = {name: forecast.get(name) for name in ("calls", "episodes")} if forecast else None
        return {"fingerprint": farm.fingerprint, "forecast": shares, "tasks": [task.outline() for task in tasks]}

    return reply(await to_thread(identity))


@router.get("/healthz", response_model=dict[str, str])
async def check_health() -> Response:
    """200 once the server is ready. It needs no token."""
    return reply({"status": "ok"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def read_metrics(request: Request) -> Response:
    """This worker's Prometheus metrics."""
    registry = registry_of(request)
    return Response(registry.metrics.exposition(len(registry)), media_type=CONTENT_TYPE_LATEST)


async def _refused(request: Request, error: ToolfarmError) -> Response:
    status = registry_of(request).note_refusal(error)
    return reply(control_error(error), status)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    place = "" if first["type"] == "json_invalid" else ".".join(map(str, first["loc"][1:]))
    refusal = RefusalError(422, f"{place or 'The body'}: {first['msg']}.", "GET /openapi.json describes each request.")
    return await _refused(request, refusal)


async def _unrouted(request: Request, error: HTTPException) -> Response:
    headers = dict(error.headers or {})
    if error.status_code == 405:
        # Starlette names only the methods of the first route with this path.
        routes = [route for route in request.app.routes if route.matches(request.scope)[0] is Match.PARTIAL]
        headers["Allow"] = ", ".join(sorted({method for route in routes for method in getattr(route, "methods", ())}))
    hint = "GET /environments gives the MCP URLs, and GET /openapi.json lists the routes."
    return reply({"error": f"{error.detail}.", "hint": hint}, error.status_code, headers)


def control_api() -> FastAPI:
    """The routes. They expect `registry`, `relay` and `base_url` in the application's state."""
    return FastAPI(
        title="toolfarm",
        version=version("toolfarm"),
        routes=router.routes,
        # The stock documentation pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={RequestValidationError: _invalid, HTTPException: _unrouted, ToolfarmError: _refused},
    )
