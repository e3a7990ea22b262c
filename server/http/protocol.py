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

from toolfarm.common.values import JsonObject
from toolfarm.errors import ToolfarmError
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.session import Session
from toolfarm.server.refusals import rpc_error

addressed: ContextVar[Session] = ContextVar("addressed")
"""The episode of the HTTP request being served, for the one SDK hook that is given no request."""


def mcp_server(registry: Registry, find: Callable[[ServerRequestContext[Any]], Session]) -> Server[Any]:
    """A server of whichever episode `find` names for a request."""

    async def list_tools(ctx: ServerRequestContext[Any], _: types.PaginatedRequestParams) -> JsonObject:
        tools = list(find(ctx).episode.tools.values())
        # One URL never changes its tools, but another's may differ.
        return {"tools": tools, "resultType": "complete", "ttlMs": 60_000, "cacheScope": "private"}

    async def call_tool(ctx: ServerRequestContext[Any], params: types.CallToolRequestParams) -> JsonObject:
        return {**registry.call(find(ctx), params.name, params.arguments or {}), "resultType": "complete"}

    async def per_episode(ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        try:
            result = await call_next(ctx)
            if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
                instructions = find(ctx).episode.instructions
                return {**result, "instructions": instructions} if instructions else result
        except ToolfarmError as error:
            raise MCPError(**rpc_error(error)) from None
        return result

    def input_schema(name: str) -> JsonObject | None:
        schema: JsonObject | None = addressed.get().episode.tools.get(name, {}).get("inputSchema")
        return schema

    server: Server[Any] = Server("toolfarm", version=version("toolfarm"), get_tool_input_schema=input_schema)
    server.add_request_handler("tools/list", types.PaginatedRequestParams, list_tools)
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.middleware[:] = [per_episode]
    return server
