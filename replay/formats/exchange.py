"""Following the JSON-RPC messages between an MCP client and a server, live or from a log."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.formats.conversation import as_arguments
from toolfarm.replay.formats.reader import dig, objects
from toolfarm.replay.formats.results import as_call_result
from toolfarm.replay.trace import Call, result_text, text_result

_FOLLOWED = ("initialize", "server/discover", "tools/list", "tools/call", "tasks/result")
_PROTOCOL_META = "io.modelcontextprotocol/"
_UNKNOWN_METHOD = -32601
_CLIENT_TIMEOUT = -32001


@dataclass(slots=True)
class Request:
    method: str
    params: JsonObject
    number: int
    """Its place among the requests, or in a log its line."""
    batch: int | None = None
    cancelled: bool = False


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


class Exchange:
    """One connection's requests that await their responses."""

    def __init__(self, server: Server, beside: Collection[Exchange] = ()) -> None:
        """`beside` are the client's other connections, whose open calls are parallel to this one's."""
        self.server = server
        self._beside = beside
        self._waiting: dict[str, Request] = {}
        self._tasks: dict[str, Request] = {}
        self.abandoned: list[Request] = []
        """Calls that will never get a result that can be kept."""

    def request(self, message: JsonObject, number: int) -> None:
        method, params = message.get("method"), message.get("params")
        if method == "notifications/cancelled" and (cancelled := self._waiting.get(repr(dig(params, "requestId")))):
            # It may still be answered, but it no longer makes later calls parallel.
            cancelled.cancelled = True
        if method not in _FOLLOWED or "id" not in message:
            return
        request = Request(method, params if isinstance(params, dict) else {}, number)
        if (earlier := self._waiting.pop(repr(message["id"]), None)) and earlier.method == "tools/call":
            self.abandoned.append(earlier)
        others = [other for exchange in (*self._beside, self) for other in exchange._calls() if not other.cancelled]
        if method == "tools/call" and others:
            request.batch = others[-1].batch = others[-1].number if others[-1].batch is None else others[-1].batch
        self._waiting[repr(message["id"])] = request

    def awaits(self, id: Json) -> bool:
        return repr(id) in self._waiting

    def response(self, message: JsonObject) -> tuple[Request, Call] | None:
        """The call that this message finishes, if it does."""
        request = None if "method" in message else self._waiting.pop(repr(message.get("id")), None)
        if request is None:
            return None
        result = message.get("result")
        if isinstance(result, dict):
            self.server.note(request.method, result)
        if request.method == "tasks/result":
            request = self._tasks.pop(str(request.params.get("taskId")), request)
        if request.method != "tools/call" or dig(result, "resultType") == "input_required":
            return None
        if task := dig(result, "task", "taskId"):
            self._tasks[str(task)] = request
            return None
        call = self._call(request, message)
        if call is None:
            self.abandoned.append(request)
        return (request, call) if call else None

    def unfinished(self) -> list[Request]:
        return [*self.abandoned, *self._tasks.values(), *self._calls()]

    def _calls(self) -> list[Request]:
        return [request for request in self._waiting.values() if request.method == "tools/call"]

    def _call(self, request: Request, message: JsonObject) -> Call | None:
        name, arguments = request.params.get("name"), as_arguments(request.params.get("arguments"))
        code = dig(message, "error", "code")
        if message.get("error") is not None:
            # Many servers refuse by throwing, which reaches the client as a protocol error.
            result: JsonObject | None = text_result(
                str(dig(message, "error", "message") or message["error"]), is_error=True
            )
        else:
            result = as_call_result(_without_envelope(message.get("result")))
        if not (isinstance(name, str) and name) or arguments is None or result is None or code == _UNKNOWN_METHOD:
            return None
        if result.get("isError") and name not in self.server.tools and _is_unknown(name, result):
            return None
        return Call(name, arguments, result, batch=request.batch, damaged=code == _CLIENT_TIMEOUT)


def _is_unknown(name: str, result: JsonObject) -> bool:
    """A refusal of a tool that does not exist, which must not become one."""
    text = result_text(result).lower().replace("'", "").replace('"', "")
    return "unknown tool" in text or f"tool {name.lower()} not found" in text


def _without_envelope(result: Json) -> Json:
    if not isinstance(result, dict):
        return None
    kept = {key: value for key, value in result.items() if key not in ("resultType", "_meta")}
    meta = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    own = {key: value for key, value in meta.items() if not key.startswith(_PROTOCOL_META)}
    return {**kept, "_meta": own} if own else kept
