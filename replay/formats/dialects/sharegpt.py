"""ShareGPT turns, with calls as `function_call` turns or in Hermes-style `<tool_call>` tags."""

from __future__ import annotations

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import dig, first


def matches(turn: JsonObject) -> bool:
    return (isinstance(turn.get("from"), str) and "value" in turn) or turn.get("role") in (
        "function_call",
        "observation",
    )


def add(conversation: Conversation, turn: JsonObject) -> None:
    speaker, text = first(turn, "from", "role"), first(turn, "value", "content")
    if speaker in ("observation", "tool", "function_response"):
        if replies := _tagged(text, "tool_response"):
            for reply in replies:
                value = unpacked(reply)
                named = isinstance(value, dict) and value.keys() == {"name", "content"}
                conversation.result(
                    None, value["content"] if named else reply, name=dig(value, "name") if named else None
                )
            return
        # One turn answers a whole batch with a list.
        outputs = unpacked(text)
        for output in outputs if isinstance(outputs, list) and len(outputs) == conversation.awaited > 1 else [text]:
            conversation.result(None, output)
        return
    conversation.said(speaker, text)
    conversation.next_batch()
    calls = unpacked(text) if speaker == "function_call" else _tagged(text, "tool_call") if speaker == "gpt" else []
    for call in map(unpacked, calls if isinstance(calls, list) else [calls]):
        conversation.call(None, dig(call, "name"), dig(call, "arguments"))


def _tagged(text: Json, tag: str) -> list[str]:
    pieces = text.split(f"<{tag}>")[1:] if isinstance(text, str) else []
    return [piece.partition(f"</{tag}>")[0].strip() for piece in pieces]
