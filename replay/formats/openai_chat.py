"""OpenAI Chat Completions messages."""

from __future__ import annotations

from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import first, objects
from toolfarm.replay.trace import JsonObject


def add_message(conversation: Conversation, message: JsonObject) -> None:
    role = message.get("role")
    if role in ("tool", "function"):
        conversation.result(
            first(message, "tool_call_id", "id"),
            message.get("content"),
            is_error=first(message, "is_error", "isError", "error"),
            name=message.get("name"),
        )
        return
    if role in ("system", "developer"):
        conversation.instruct(message.get("content"))
    elif role == "user":
        conversation.user(message.get("content"))
    conversation.next_batch()
    for call in objects(unpacked(message.get("tool_calls"))) or objects([message.get("function_call")]):
        if isinstance(custom := call.get("custom"), dict):
            conversation.call(call.get("id"), custom.get("name"), {"input": custom.get("input")})
            continue
        function = call["function"] if isinstance(call.get("function"), dict) else call
        conversation.call(
            call.get("id"), function.get("name"), first(function, "arguments", "args"), by_user=role == "user"
        )
