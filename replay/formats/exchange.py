"""Following the JSON-RPC messages between an MCP client and a server, live or from a log."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.damage import TRANSPORT_ERROR
from toolfarm.replay.formats.conversation import as_arguments
from toolfarm.replay.formats.reader import dig, objects
from toolfarm.replay.formats.results import as_call_result
from toolfarm.replay.trace import LOOKUP_METHODS, LOOKUP_PARAMS, Call, Lookup, text_result
from toolfarm.replay.unknown_tools import says_no_such_tool

_FOLLOWED = ("initialize", "server/discover", "tools/list", "tools/call", "tasks/get", "tasks/result", *LOOKUP_METHODS)
_PROTOCOL_META = "io.modelcontextprotocol/"
_ENVELOPE = ("resultType", "ttlMs", "cacheScope", "_meta")
_INVALID_PARAMS = -32602
_CLIENT_TIMEOUT = -32001
_ABOUT_THE_CLIENT = (
    *(-32700, -32600, -32601),  # JSON-RPC: not JSON, not a request, no such method.
    *(-32020, -32021, -32022, -32042),  # MCP: wrong headers, a missing capability, the version, "sign in first".
    *(401, 429, 503),  # Bridges pass an HTTP status on as the code.
)
_LOST_TASK = re.compile(r"\btask\b.{0,80}(?:not found|expired|cancell?ed)|unknown task", re.IGNORECASE)


@dataclass(slots=True)
class Request:
    method: str
    params: JsonObject
    number: int
    """Its place among the requests, or in a log its line."""
    batch: int | None = None
    cancelled: bool = False
    shares_id: bool = False
    """Another call with its id was still open, so the answer may be that one's."""


class Server:
    """What a server has said about itself. It outlasts a connection."""

    def __init__(self) -> None:
        self.name = ""
        self.instructions = ""
        self.tools: dict[str, JsonObject] = {}

    def note(self, method: str, result: JsonObject) -> None:
        name = dig(result, "serverInfo", "name") or dig(result, "_meta", _PROTOCOL_META + "serverInfo", "name")
        if isinstance(name, str):
            self.name = name
        if method in ("initialize", "server/discover") and isinstance(result.get("instructions"), str):
            self.instructions = result["instructions"]
        if method == "tools/list":
            # Pages add up, and a tool that is later withdrawn may still have been called.
            self.tools |= {
                tool["name"]: tool for tool in objects(result.get("tools")) if isinstance(tool.get("name"), str)
            }


def carries_answer(status: Json, message: Json) -> bool:
    """Whether a message that came with this HTTP status can be a tool's. An expired login or an outage is not."""
    return (
        not isinstance(status, int) or status < 300 or (status, dig(message, "error", "code")) == (400, _INVALID_PARAMS)
    )


class Exchange:
    """The requests that await their responses and that share a series of ids: a connection's, or one POST's."""

    def __init__(self, server: Server, beside: Collection[Exchange] = (), tasks: dict[str, Request] | None = None):
        """`beside` are the client's other open exchanges, and `tasks` the calls that it polls for, by task id."""
        self.server = server
        self._beside = beside
        self._waiting: dict[str, Request] = {}
        self._tasks = {} if tasks is None else tasks
        self._abandoned: list[Request] = []

    def request(self, message: JsonObject, number: int) -> None:
        method, params = message.get("method"), message.get("params")
        if method == "notifications/cancelled":
            for exchange in (*self._beside, self):
                # It may still be answered, but it no longer makes later calls parallel.
                if cancelled := exchange._waiting.get(repr(dig(params, "requestId"))):
                    cancelled.cancelled = True
        if method == "initialize":
            self.abandon(self._waiting)
        if method not in _FOLLOWED or "id" not in message:
            return
        request = Request(method, params if isinstance(params, dict) else {}, number)
        if (earlier := self._waiting.pop(repr(message["id"]), None)) and earlier.method == "tools/call":
            self._abandoned.append(earlier)
            request.shares_id = not earlier.cancelled and earlier.params != request.params
        others = [other for exchange in (*self._beside, self) for other in exchange._calls() if not other.cancelled]
        if method == "tools/call" and others:
            request.batch = others[-1].batch = others[-1].number if others[-1].batch is None else others[-1].batch
        self._waiting[repr(message["id"])] = request

    def awaits(self, id: Json) -> bool:
        return repr(id) in self._waiting

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def response(self, message: JsonObject) -> tuple[Request, Call | Lookup] | None:
        """The call or lookup that this message from the server finishes, if it does."""
        if message.get("method") == "notifications/tasks":
            return self._task_status(message.get("params"))
        request = None if "method" in message else self._waiting.pop(repr(message.get("id")), None)
        if request is None:
            return None
        result = message.get("result")
        if isinstance(result, dict):
            self.server.note(request.method, result)
        if dig(result, "resultType") == "input_required":
            return None  # The client sends the request again with the input.
        if request.method == "tasks/get":
            return self._task_status(result)
        if request.method == "tasks/result":
            return self._task_result(str(request.params.get("taskId")), message)
        if request.method in LOOKUP_METHODS:
            lookup = _lookup(request, message)
            return (request, lookup) if lookup else None
        if request.method != "tools/call":
            return None
        # A handle is the whole result since 2026-07-28, and its `task` before.
        handle = result if dig(result, "resultType") == "task" else dig(result, "task")
        if task := dig(handle, "taskId"):
            self._tasks[str(task)] = request
            return self._task_status(handle)
        return self._finish(request, message)

    def abandon(self, ids: Iterable[str]) -> None:
        """No response will come to the requests whose ids have these reprs."""
        requests = [self._waiting.pop(id) for id in list(ids) if id in self._waiting]
        self._abandoned += [request for request in requests if request.method == "tools/call"]

    def unfinished(self) -> list[Request]:
        """The calls that have no result to keep."""
        return [*self._abandoned, *self._tasks.values(), *self._calls()]

    def _calls(self) -> list[Request]:
        return [request for request in self._waiting.values() if request.method == "tools/call"]

    def _task_status(self, task: Json) -> tuple[Request, Call] | None:
        """Since 2026-07-28 the status of a finished task holds its result or error."""
        outcome = {"completed": "result", "failed": "error"}.get(str(dig(task, "status")))
        if outcome is None or dig(task, outcome) is None or str(task.get("taskId")) not in self._tasks:
            return None
        return self._finish(self._tasks.pop(str(task["taskId"])), {outcome: task[outcome]})

    def _task_result(self, task: str, message: JsonObject) -> tuple[Request, Call] | None:
        error = message.get("error")
        if task not in self._tasks or _is_about_client(error) or _LOST_TASK.search(str(dig(error, "message"))):
            return None
        return self._finish(self._tasks.pop(task), message)

    def _finish(self, request: Request, message: JsonObject) -> tuple[Request, Call] | None:
        name, arguments = request.params.get("name"), as_arguments(request.params.get("arguments"))
        error, result = message.get("error"), None
        if error is None:
            result = as_call_result(_without_envelope(message.get("result")))
        elif not _is_about_client(error):
            # Many servers refuse by throwing, which reaches the client as a protocol error.
            result = text_result(str(dig(error, "message") or error), is_error=True)
        if (
            not (isinstance(name, str) and name)
            or arguments is None
            or result is None
            or (result.get("isError") and name not in self.server.tools and says_no_such_tool(name, result))
        ):
            self._abandoned.append(request)
            return None
        damaged = request.shares_id or dig(error, "code") == _CLIENT_TIMEOUT
        return request, Call(name, arguments, result, batch=request.batch, damaged=damaged)


def _is_about_client(error: Json) -> bool:
    """Whether an error is about the client or the way to the server, so that it says nothing of the tool."""
    return dig(error, "code") in _ABOUT_THE_CLIENT or TRANSPORT_ERROR.match(str(dig(error, "message"))) is not None


def _lookup(request: Request, message: JsonObject) -> Lookup | None:
    params = {name: request.params[name] for name in LOOKUP_PARAMS if request.params.get(name) is not None}
    result, error = _without_envelope(message.get("result")), message.get("error")
    if dig(result, LOOKUP_METHODS[request.method]) is not None:
        return Lookup(request.method, params, result)
    is_refusal = isinstance(dig(error, "code"), int) and isinstance(dig(error, "message"), str)
    if not is_refusal or _is_about_client(error) or dig(error, "code") == _CLIENT_TIMEOUT:
        return None
    return Lookup(request.method, params, {"error": error}) if params.keys() & {"uri", "name"} else None


def _without_envelope(result: Json) -> Json:
    if not isinstance(result, dict):
        return None
    kept = {key: value for key, value in result.items() if key not in _ENVELOPE}
    meta = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    own = {key: value for key, value in meta.items() if not key.startswith(_PROTOCOL_META)}
    return {**kept, "_meta": own} if own else kept
