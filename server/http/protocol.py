"""The one MCP server behind every URL and behind stdio. The SDK speaks the protocol, in both of its eras."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolfarm.common.values import JsonObject, to_json
from toolfarm.environments.farm.lookups import NO_RESOURCE
from toolfarm.errors import ToolfarmError
from toolfarm.replay.trace import LOOKUP_PARAMS
from toolfarm.server.episodes.arguments import check_arguments
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.session import Session
from toolfarm.server.refusals import rpc_error

addressed: ContextVar[Session] = ContextVar("addressed")
"""The episode of the HTTP request being served, for the one SDK hook that is given no request."""

_LOOKUPS: dict[str, type[types.RequestParams]] = {
    **dict.fromkeys(("resources/list", "resources/templates/list", "prompts/list"), types.PaginatedRequestParams),
    "resources/read": types.ReadResourceRequestParams,
    "prompts/get": types.GetPromptRequestParams,
    "completion/complete": types.CompleteRequestParams,
}


def _tool_for(revision: str, tool: JsonObject) -> JsonObject:
    """Before 2026-07-28, structured output could only be an object."""
    if (
        revision in MODERN_PROTOCOL_VERSIONS
        or "outputSchema" not in tool
        or tool["outputSchema"].get("type") == "object"
    ):
        return tool
    return {name: value for name, value in tool.items() if name != "outputSchema"}


def result_for(revision: str, result: JsonObject) -> JsonObject:
    """A CallToolResult as the SDK takes it for this revision. What may not be structured there is left as text."""
    shaped = {**result, "resultType": "complete"}
    if revision not in MODERN_PROTOCOL_VERSIONS and not isinstance(result.get("structuredContent"), dict | None):
        text = to_json(shaped.pop("structuredContent")).decode()
        shaped["content"] = result["content"] or [{"type": "text", "text": text}]
    return shaped


def mcp_server(registry: Registry, find: Callable[[ServerRequestContext[Any]], Session]) -> Server[Any]:
    """A server of whichever episode `find` names for a request."""
    lookups = registry.farm.lookups

    async def list_tools(ctx: ServerRequestContext[Any], _: types.PaginatedRequestParams) -> JsonObject:
        tools = [_tool_for(ctx.protocol_version, tool) for tool in find(ctx).episode.tools.values()]
        # One URL never changes its tools, but another's may differ.
        return {"tools": tools, "resultType": "complete", "ttlMs": 60_000, "cacheScope": "private"}

    async def call_tool(ctx: ServerRequestContext[Any], params: types.CallToolRequestParams) -> JsonObject:
        return result_for(ctx.protocol_version, registry.call(find(ctx), params.name, params.arguments or {}))

    async def look_up(ctx: ServerRequestContext[Any], _: object) -> JsonObject:
        params = {name: value for name, value in (ctx.params or {}).items() if name in LOOKUP_PARAMS}
        check_arguments(params, registry.settings.limits.max_depth)
        result = lookups.answer(find(ctx).episode, ctx.method, params)
        if error := result.get("error"):
            code = error.get("code", types.INVALID_PARAMS)
            if code == NO_RESOURCE and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
                code = types.INVALID_PARAMS  # 2026-07-28 retired the other.
            raise MCPError(code, error["message"], error.get("data"))
        # The next call may change what a resource holds.
        return {**result, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}

    async def per_episode(ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        try:
            result = await call_next(ctx)
            if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
                episode = find(ctx).episode
                offered = {"tools", *lookups.capabilities(episode)}
                own = {name: each for name, each in result["capabilities"].items() if name in offered}
                told = {"instructions": episode.instructions} if episode.instructions else {}
                return {**result, "capabilities": own, **told}
        except ToolfarmError as error:
            raise MCPError(**rpc_error(error)) from None
        return result

    def input_schema(name: str) -> JsonObject | None:
        schema: JsonObject | None = addressed.get().episode.tools.get(name, {}).get("inputSchema")
        return schema

    server: Server[Any] = Server("toolfarm", version=version("toolfarm"), get_tool_input_schema=input_schema)
    server.add_request_handler("tools/list", types.PaginatedRequestParams, list_tools)
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    for method, params_type in _LOOKUPS.items():
        server.add_request_handler(method, params_type, look_up)
    server.middleware[:] = [per_episode]
    return server
