"""Messages made of `parts`: Gemini's, in its REST or Python spelling, and those of OpenTelemetry's GenAI convention."""

from __future__ import annotations

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import first, objects


def matches(message: JsonObject) -> bool:
    return bool(objects(message.get("parts")))


def add(conversation: Conversation, message: JsonObject) -> None:
    parts = objects(message["parts"])
    words = [{"text": first(part, "text", "content")} for part in parts if part.get("type") in (None, "text")]
    conversation.said(message.get("role") or "user", words)
    conversation.next_batch()
    for part in parts:
        if isinstance(call := first(part, "functionCall", "function_call"), dict):
            conversation.call(call.get("id"), call.get("name"), call.get("args"))
        elif isinstance(reply := first(part, "functionResponse", "function_response"), dict):
            output, is_error = function_output(reply.get("response"))
            conversation.result(reply.get("id"), output, is_error=is_error, name=reply.get("name"))
        elif part.get("type") == "tool_call":
            conversation.call(part.get("id"), part.get("name"), part.get("arguments"))
        elif part.get("type") == "tool_call_response":
            conversation.result(part.get("id"), first(part, "response", "result"))


def function_output(response: Json) -> tuple[Json, bool]:
    """The output and whether it is an error. Gemini takes only objects, so clients wrap the rest in one."""
    if isinstance(response, dict) and len(response) == 1 and response.keys() & {"output", "result", "error"}:
        return next(iter(response.values())), "error" in response
    return response, False
