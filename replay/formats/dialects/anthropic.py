"""Anthropic Messages, with the `mcp_tool_use` blocks of its MCP connector."""

from __future__ import annotations

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import objects
from toolfarm.replay.formats.results import message_content

_USES = ("tool_use", "mcp_tool_use")
_RESULTS = ("tool_result", "mcp_tool_result")


def matches(message: JsonObject) -> bool:
    return "role" in message and any(block.get("type") in _USES + _RESULTS for block in objects(message.get("content")))


def add(conversation: Conversation, message: JsonObject) -> None:
    conversation.said(message["role"], message["content"])
    conversation.next_batch()
    for block in objects(message["content"]):
        if block.get("type") in _USES:
            conversation.call(block.get("id"), block.get("name"), block.get("input"), service=block.get("server_name"))
        elif block.get("type") in _RESULTS:
            output = message_content(block.get("content"))
            conversation.result(block.get("tool_use_id"), output, is_error=block.get("is_error"))
