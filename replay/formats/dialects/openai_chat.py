"""OpenAI Chat Completions messages, which tau-bench, tau2 and most training sets also use."""

from __future__ import annotations

from toolfarm.common.values import JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import dig, first, objects


def matches(message: JsonObject) -> bool:
    return isinstance(message.get("role"), str)


def add(conversation: Conversation, message: JsonObject) -> None:
    role = message["role"].lower()
    if role in ("tool", "function"):
        conversation.result(
            first(message, "tool_call_id", "toolCallId"),
            message.get("content"),
            is_error=first(message, "is_error", "isError", "error") or message.get("status") == "error",
            name=first(message, "name", "tool_name"),
            other_id=message.get("id"),
        )
        return
    conversation.said(role, message.get("content"))
    conversation.next_batch()
    add_calls(conversation, message, by_user=role == "user")


def add_calls(conversation: Conversation, message: JsonObject, *, by_user: bool = False) -> None:
    # LangChain keeps the provider's own spelling of the calls apart, and older versions have only that.
    places = message, message.get("additional_kwargs")
    spellings = (dig(place, key) for place in places for key in ("tool_calls", "toolCalls", "function_call"))
    calls = unpacked(next(filter(None, spellings), None))
    for call in objects(calls if isinstance(calls, list) else [calls]):
        if isinstance(custom := call.get("custom"), dict):
            conversation.call(call.get("id"), custom.get("name"), {"input": custom.get("input")})
            continue
        function = call["function"] if isinstance(call.get("function"), dict) else call
        name, arguments = first(function, "name", "function"), first(function, "arguments", "args")
        conversation.call(call.get("id"), name, arguments, by_user=by_user)
