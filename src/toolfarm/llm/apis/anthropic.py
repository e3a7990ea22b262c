"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolfarm.common.values import JsonObject
from toolfarm.llm.messages import Reply, function_tool, tool_call

_FINISHED = (None, "end_turn", "tool_use", "stop_sequence")
_CACHED = {"cache_control": {"type": "ephemeral"}}


async def send(
    client: Any, model: str, messages: Sequence[JsonObject], tools: Sequence[JsonObject], options: JsonObject
) -> Any:
    turns: list[JsonObject] = []
    request: JsonObject = {"model": model, "max_tokens": 8192, "messages": turns}
    for message in messages:
        if message["role"] == "system":
            request["system"] = message["content"]
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        # The results of parallel calls must come back in one message, and an empty message is refused.
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _blocks(message)
        elif blocks := _blocks(message):
            turns.append({"role": role, "content": blocks})
    if tools:
        functions = [function_tool(tool)["function"] for tool in tools]
        request["tools"] = [{"input_schema": each.pop("parameters"), **each} for each in functions]
        # Trials share their tools, and each request of a tool loop repeats the one before it. A lone prompt is not
        # marked, since writing to the cache costs more than plain input.
        for marked in (request["tools"], *(turn["content"] for turn in turns[-1:])):
            marked[-1] = marked[-1] | _CACHED
    return await client.messages.with_raw_response.create(**request, extra_body=options)


def read(body: JsonObject) -> Reply:
    blocks, usage, reason = body["content"], body.get("usage") or {}, body.get("stop_reason")
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    # Thinking blocks are signed, so they go back exactly as they came.
    message: JsonObject = {"role": "assistant", "content": text, "_blocks": blocks}
    if uses := [block for block in blocks if block["type"] == "tool_use"]:
        message["tool_calls"] = [tool_call(use["id"], use["name"], use["input"]) for use in uses]
    prompt = sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_creation_", "cache_read_"))
    return Reply(message, prompt, usage.get("output_tokens") or 0, stop=None if reason in _FINISHED else reason)


def _blocks(message: JsonObject) -> list[JsonObject]:
    if message["role"] == "tool":
        outcome = {"content": message["content"], "is_error": bool(message.get("_is_error"))}
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], **outcome}]
    blocks = message.get("_blocks") or [{"type": "text", "text": message["content"]}]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]
