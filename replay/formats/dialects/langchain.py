"""LangChain messages, in each of the forms that it dumps them in."""

from __future__ import annotations

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.dialects.openai_chat import add_calls

_ROLES = {"human": "user", "system": "system", "ai": "assistant", "tool": "tool"}


def fields(message: JsonObject) -> JsonObject:
    inner = message.get("kwargs") if "lc" in message else message.get("data")
    return inner if isinstance(inner, dict) else message


def matches(message: JsonObject) -> bool:
    return str(fields(message).get("type")) in _ROLES and "content" in fields(message)


def add(conversation: Conversation, message: JsonObject) -> None:
    message = fields(message)
    if message["type"] == "tool":
        failed = message.get("status") == "error"
        conversation.result(message.get("tool_call_id"), message["content"], is_error=failed, name=message.get("name"))
        return
    conversation.said(_ROLES[message["type"]], message["content"])
    conversation.next_batch()
    add_calls(conversation, message)
