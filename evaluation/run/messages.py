"""Tool calls and their results as OpenAI chat messages, the form in which transcripts are kept."""

from __future__ import annotations

import json

from toolfarm.common.values import JsonObject
from toolfarm.replay.trace import text_result


def opening(context: str | None, instruction: str) -> list[JsonObject]:
    system = [{"role": "system", "content": context}] if context else []
    return [*system, {"role": "user", "content": instruction}]


def shown(result: JsonObject) -> str:
    """What an agent reads of a result. Its source stays out, since a real service would not give one."""
    text = "\n".join(filter(None, map(_block_text, result.get("content", ()))))
    return json.dumps(result["structuredContent"]) if not text and "structuredContent" in result else text


def _block_text(block: JsonObject) -> str:
    """A text model cannot be shown an image or a sound, but is told that there is one."""
    if isinstance(block.get("text"), str):
        return str(block["text"])
    resource = block["resource"] if isinstance(block.get("resource"), dict) else block
    facts = [str(resource[name]) for name in ("uri", "name", "mimeType", "description") if resource.get(name)]
    label = f"[{block.get('type')}{': ' * bool(facts)}{', '.join(facts)}]"
    return f"{label}\n{resource['text']}" if resource.get("text") else label


def tool_message(call_id: str, result: JsonObject) -> JsonObject:
    message: JsonObject = {"role": "tool", "tool_call_id": call_id, "content": shown(result)}
    return message | {"_is_error": True} if result.get("isError") else message


def malformed(arguments: str) -> JsonObject:
    """The result of a call whose arguments cannot be read."""
    return text_result(f"The arguments must be one JSON object, and these are not: {arguments[:300]!a}", is_error=True)


def exchange(number: int, tool: str, arguments: JsonObject, result: JsonObject) -> list[JsonObject]:
    """The two messages of a call that no model wrote."""
    function = {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False)}
    # Some chat templates insist on ids of nine letters and digits.
    call = {"id": f"call{number:05}", "type": "function", "function": function}
    return [{"role": "assistant", "content": "", "tool_calls": [call]}, tool_message(f"call{number:05}", result)]
