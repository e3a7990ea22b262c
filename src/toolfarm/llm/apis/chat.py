"""OpenAI's Chat Completions API, which vLLM, llama.cpp, Ollama, Gemini and most hosts also speak."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolfarm.common.values import JsonObject
from toolfarm.llm.messages import Reply, function_tool, portable, tool_call

# Servers have many words for a normal ending, so it is the others that are listed.
_UNFINISHED = ("length", "model_length", "content_filter", "function_call_filter", "error", "abort")
_THOUGHTS = ("reasoning", "reasoning_content", "reasoning_details")


async def send(
    client: Any, model: str, messages: Sequence[JsonObject], tools: Sequence[JsonObject], options: JsonObject
) -> Any:
    offered = {"tools": [function_tool(tool) for tool in tools]} if tools else {}
    return await client.chat.completions.with_raw_response.create(
        model=model, messages=list(map(portable, messages)), extra_body=options, **offered
    )


def read(body: JsonObject) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    sent, reason = choice["message"], choice.get("finish_reason") or ""
    content = sent.get("content") or sent.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    # Reasoning models want their own thoughts back during a tool loop.
    message: JsonObject = {"role": "assistant", "content": content}
    message |= {key: sent[key] for key in _THOUGHTS if sent.get(key)}
    for number, call in enumerate(sent.get("tool_calls") or ()):
        function = call.get("function") or {}
        made = tool_call(call.get("id") or f"call_{number}", function.get("name"), function.get("arguments"))
        message.setdefault("tool_calls", []).append({key: call[key] for key in call if key != "index"} | made)
    stop = reason if reason.startswith(_UNFINISHED) else "refusal" if sent.get("refusal") else None
    return Reply(message, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, stop=stop)
