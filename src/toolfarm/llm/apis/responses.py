"""OpenAI's Responses API. Nothing is stored at OpenAI: each request brings back the earlier, encrypted reasoning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from toolfarm.common.values import JsonObject
from toolfarm.llm.messages import Reply, function_tool, portable, tool_call

LACKING = frozenset(["seed", "stop", "n", "frequency_penalty", "presence_penalty", "logit_bias", "response_format"])
"""Options of Chat Completions that have no like here."""


async def send(
    client: Any, model: str, messages: Sequence[JsonObject], tools: Sequence[JsonObject], options: JsonObject
) -> Any:
    # Strict mode, the default here, would make every optional argument a required one.
    offered = [{"type": "function", "strict": False, **function_tool(tool)["function"]} for tool in tools]
    request: JsonObject = {"tools": offered} if tools else {}
    # The older models that do not reason refuse this.
    if not (model.startswith(("gpt-3", "gpt-4", "ft:gpt-4")) or "chat" in model):
        request["include"] = ["reasoning.encrypted_content"]
    return await client.responses.with_raw_response.create(
        model=model,
        input=[item for message in messages for item in _items(message)],
        store=False,
        extra_body=_renamed(options),
        **request,
    )


def read(body: JsonObject) -> Reply:
    items, usage = body["output"], body.get("usage") or {}
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    message: JsonObject = {"role": "assistant", "content": text, "_items": items}
    if calls := [item for item in items if item["type"] == "function_call"]:
        message["tool_calls"] = [tool_call(call["call_id"], call["name"], call["arguments"]) for call in calls]
    stop = "refusal" if any(part["type"] == "refusal" for part in parts) else None
    if body.get("status") not in (None, "completed"):
        stop = (body.get("incomplete_details") or {}).get("reason") or "error"
    return Reply(message, usage.get("input_tokens") or 0, usage.get("output_tokens") or 0, stop=stop)


def _items(message: JsonObject) -> Iterator[JsonObject]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
    elif "_items" in message:
        # Reasoning that came as an id alone cannot be looked up, since it was not stored, and other ids lead to it.
        items = message["_items"]
        kept = [it for it in items if it["type"] != "reasoning" or it.get("encrypted_content") or it.get("content")]
        yield from items if kept == items else ({key: it[key] for key in it if key != "id"} for it in kept)
    else:
        if message["content"]:
            yield {"role": message["role"], "content": message["content"]}
        for call in portable(message).get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _renamed(options: JsonObject) -> JsonObject:
    """Options may go by their names in Chat Completions."""
    limits = ("max_tokens", "max_completion_tokens")
    renamed = {"max_output_tokens" if name in limits else name: value for name, value in options.items()}
    for name, group, field in (("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")):
        if name in renamed:
            renamed[group] = {**renamed.get(group, {}), field: renamed.pop(name)}
    return renamed
