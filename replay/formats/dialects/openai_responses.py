"""Items of OpenAI's Responses API, with the `mcp_call` items of its hosted MCP tool."""

from __future__ import annotations

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import NO_RESULT, Conversation
from toolfarm.replay.formats.reader import dig, first
from toolfarm.replay.formats.results import message_content
from toolfarm.replay.formats.tools import namespace_service

_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_TYPES = ("function_call", "custom_tool_call", *_OUTPUTS, "mcp_call", "mcp_list_tools", "tool_search_output")
# Neither a message nor a call to a tool that could be served.
_OTHER_TYPES = ("reasoning", "web_search_call", "file_search_call", "mcp_approval_request", "mcp_approval_response")


def matches(item: JsonObject) -> bool:
    return item.get("type") in _TYPES + _OTHER_TYPES


def add(conversation: Conversation, item: JsonObject) -> None:
    kind, name = item["type"], item.get("name")
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("arguments") if kind == "function_call" else {"input": item.get("input")}
        conversation.call(item.get("call_id"), name, arguments, service=namespace_service(item.get("namespace")))
    elif kind in _OUTPUTS:
        conversation.result(item.get("call_id"), message_content(item.get("output")))
    elif kind in ("mcp_list_tools", "tool_search_output"):
        conversation.define(item.get("tools"), str(item.get("server_label") or ""))
    elif kind == "mcp_call":
        error = item.get("error")
        output = (first(error, "content", "message") if isinstance(error, dict) else error) or item.get("output")
        if output is None or dig(error, "type") == "http_error":
            conversation.place.skip(NO_RESULT)
            return
        conversation.next_batch()
        output = message_content(output)
        conversation.finished(name, item.get("arguments"), output, is_error=error, service=item.get("server_label"))
