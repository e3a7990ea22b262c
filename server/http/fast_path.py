"""The fast path: answers a well-formed `tools/call` without the SDK's per-request machinery.

It takes only requests that the SDK would certainly pass to the tool, and leaves every other one, and so every
protocol error, to the SDK. A differential test holds the two to the same answers.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import orjson
from mcp.shared.inbound import x_mcp_header_map
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    DEFAULT_NEGOTIATED_VERSION,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
    CallToolRequestParams,
)
from mcp_types.methods import serialize_server_result, validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from pydantic_core import from_json

from toolfarm.common.values import Json, JsonObject, to_json
from toolfarm.errors import ToolfarmError
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.session import Session
from toolfarm.server.episodes.sessions import Outcome
from toolfarm.server.http.asgi import Headers
from toolfarm.server.http.protocol import result_for
from toolfarm.server.refusals import rpc_error

_VERSIONS: dict[bytes | None, str] = {
    None: DEFAULT_NEGOTIATED_VERSION,
    **{version.encode(): version for version in (*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS)},
}
_REQUEST_KEYS = frozenset({"jsonrpc", "id", "method", "params"})
_PARAMS_KEYS = frozenset({"name", "arguments", "_meta"})
_RESULT_KEYS = frozenset({"content", "isError", "structuredContent", "_meta"})
_INVALID_RESULT = {"code": -32603, "message": "Handler returned an invalid result"}


@lru_cache(maxsize=64)
def _speaks_json(content_type: bytes, accept: bytes) -> bool:
    accepted = {part.partition(b";")[0].strip() for part in accept.split(b",")}
    return content_type.partition(b";")[0] == b"application/json" and bool(accepted & {b"application/json", b"*/*"})


@lru_cache(maxsize=256)
def _valid_envelope(version: str, meta_text: bytes) -> bool:
    """A client sends the same `_meta` with every call, so the SDK's verdict on it is worth keeping."""
    params = {"name": "", "_meta": orjson.loads(meta_text)}
    try:
        validate_client_request("tools/call", version, params)
        CallToolRequestParams.model_validate(params, by_name=False)
    except ValidationError:
        return False
    if version not in MODERN_PROTOCOL_VERSIONS:
        return PROTOCOL_VERSION_META_KEY not in params["_meta"]
    return params["_meta"].get(PROTOCOL_VERSION_META_KEY) == version and CLIENT_CAPABILITIES_META_KEY in params["_meta"]


def _valid_meta(version: str, meta: Json) -> bool:
    if type(meta) is not dict:
        return False
    if type(meta.get("progressToken")) in (int, str):
        meta["progressToken"] = 0
    text = to_json(meta)
    return len(text) < 4096 and _valid_envelope(version, text)


def _is_plain(result: JsonObject) -> bool:
    """Whether the SDK would send this result as it is, whatever the protocol version."""
    if not result.keys() <= _RESULT_KEYS or type(content := result.get("content")) is not list:
        return False
    for block in content:
        if (
            type(block) is not dict
            or len(block) != 2
            or block.get("type") != "text"
            or type(block.get("text")) is not str
        ):
            return False
    return (
        type(result.get("isError", False)) is bool
        and type(result.get("structuredContent", result)) is dict
        and len(result["_meta"]) == 1
    )


class FastPath:
    def __init__(self, registry: Registry, server_info: JsonObject) -> None:
        self._registry = registry
        self._server_info = server_info
        self._mirrored: dict[object, bool] = {}

    def answer(self, session: Session, headers: Headers, body: bytes, reply: Callable[[bytes], object]) -> bool:
        """Take on a POST whose headers are all different. False, with nothing done, if the SDK must see it.

        `reply` is given the answer at once if the call is refused, and otherwise when the registry next commits.
        """
        version = _VERSIONS.get(headers.get(b"mcp-protocol-version"))
        if version is None or not _speaks_json(headers.get(b"content-type", b""), headers.get(b"accept", b"")):
            return False
        try:
            request = from_json(body, allow_inf_nan=False)
        except ValueError:
            return False
        if not (
            type(request) is dict
            and request.get("method") == "tools/call"
            and request.keys() == _REQUEST_KEYS
            and request["jsonrpc"] == "2.0"
            and type(request["id"]) in (int, str)
            and type(params := request["params"]) is dict
            and params.keys() <= _PARAMS_KEYS
            and type(name := params.get("name")) is str
            and type(arguments := params.get("arguments", {})) is dict
            and name in session.episode.routes
        ):
            return False
        modern = version in MODERN_PROTOCOL_VERSIONS
        if (modern or "_meta" in params) and not _valid_meta(version, params.get("_meta")):
            return False
        if modern and not self._headers_agree(session, name, headers):
            return False
        tell = partial(self._tell, reply, request["id"], version, modern)
        try:
            self._registry.stage(session, name, arguments, tell)
        except ToolfarmError as error:
            tell(error)
        return True

    def _tell(self, reply: Callable[[bytes], object], id: Json, version: str, modern: bool, outcome: Outcome) -> None:
        message = {"jsonrpc": "2.0", "id": id}
        if isinstance(outcome, ToolfarmError):
            self._registry.note_refusal(outcome)
            message["error"] = rpc_error(outcome)
        else:
            try:
                message["result"] = self._shaped(outcome, version, modern)
            except ValidationError:
                message["error"] = _INVALID_RESULT
        reply(to_json(message))

    def _headers_agree(self, session: Session, name: str, headers: Headers) -> bool:
        if headers.get(b"mcp-method") != b"tools/call" or headers.get(b"mcp-name") != name.encode():
            return False
        route = session.episode.routes[name]
        mirrored = self._mirrored.get(route)
        if mirrored is None:
            # Arguments that are mirrored in headers must be compared with them, which is left to the SDK.
            schema = session.episode.tools[name].get("inputSchema")
            mirrored = self._mirrored[route] = bool(x_mcp_header_map(schema))
        return not mirrored and name.isascii() and not name.startswith("=?")

    def _shaped(self, result: JsonObject, version: str, modern: bool) -> JsonObject:
        if not _is_plain(result):
            result = serialize_server_result("tools/call", version, result_for(version, result))
        if not modern:
            return result
        return {
            **result,
            "resultType": "complete",
            "_meta": {SERVER_INFO_META_KEY: self._server_info, **result["_meta"]},
        }
