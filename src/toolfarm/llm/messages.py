"""Conversations and tools in the one form that every provider's is made from: that of OpenAI's Chat Completions.

A message's keys that start with "_" hold what only one API needs, such as signed reasoning.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject

_PROVIDER_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_COMBINATORS = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True, slots=True)
class Reply:
    """An assistant message, and what it cost."""

    message: JsonObject
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    """Of the request that succeeded, without any waits and retries before it."""
    stop: str | None = None
    """The provider's reason, such as `max_tokens`, if the model did not finish. The message then has no calls."""

    @property
    def text(self) -> str:
        return self.message.get("content") or ""


def tool_call(call_id: str, name: str | None, arguments: Json) -> JsonObject:
    text = arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
    return {"id": call_id, "type": "function", "function": {"name": name or "unnamed", "arguments": text}}


def call_arguments(call: JsonObject) -> JsonObject | None:
    """A tool call's arguments, or None if the model did not write a JSON object."""
    try:
        arguments = json.loads(call["function"]["arguments"].strip() or "{}")
        # Python reads NaN and lone surrogates, which no other JSON reader takes.
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def portable(message: JsonObject) -> JsonObject:
    """A message that any chat template takes. Servers parse earlier calls, and would refuse a malformed one."""
    plain = {key: value for key, value in message.items() if not key.startswith("_")}
    if calls := plain.get("tool_calls"):
        plain["tool_calls"] = [
            call if call_arguments(call) else call | {"function": call["function"] | {"arguments": "{}"}}
            for call in calls
        ]
    return plain


def function_tool(tool: JsonObject) -> JsonObject:
    """An MCP tool definition as OpenAI and chat templates take it."""
    schema, description = tool.get("inputSchema") or {}, tool.get("description") or ""
    # OpenAI and Anthropic refuse these at a schema's root, so the model is told of them in words.
    if rules := {key: schema[key] for key in (*_COMBINATORS, "not", "enum") if key in schema}:
        description = f"{description}\n\nThe arguments must also fit this JSON Schema: {json.dumps(rules)}".lstrip()
        schema = {key: part for key, part in schema.items() if key not in rules} | _merged(schema, schema, ())
    parameters = {"type": "object", "properties": {}, **schema}
    return {
        "type": "function",
        "function": {"name": tool["name"], "description": description, "parameters": parameters},
    }


def provider_names(names: Sequence[str]) -> dict[str, str]:
    """Each tool's name by the name that a model knows it by. MCP allows dots and lengths that providers refuse."""
    served: dict[str, str] = {}
    for name in names:
        alias, number = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64], 1
        while not _PROVIDER_NAME.fullmatch(name) and (alias in served or alias in names):
            number += 1
            alias = f"{alias[:58]}_{number}"
        served[alias] = name
    return served


def _merged(schema: Json, root: JsonObject, followed: tuple[str, ...]) -> JsonObject:
    """The properties of all of a schema's branches, and those that it requires whichever branch is taken."""
    if not isinstance(schema, dict):
        return {"properties": {}, "required": []}
    branches = {key: [_merged(each, root, followed) for each in schema.get(key) or ()] for key in _COMBINATORS}
    if (target := schema.get("$ref")) and target not in followed:
        section, _, name = target.removeprefix("#/").partition("/")
        branches["allOf"].append(_merged(root.get(section, {}).get(name), root, (*followed, target)))
    options: dict[str, list[Json]] = {}
    for branch in (each for group in branches.values() for each in group):
        for name, part in branch["properties"].items():
            options.setdefault(name, []).extend([part] * (part not in options.get(name, ())))
    properties = {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in options.items()}
    required = [*schema.get("required", ()), *(name for each in branches["allOf"] for name in each["required"])]
    for first, *others in filter(None, (branches["anyOf"], branches["oneOf"])):
        required += [name for name in first["required"] if all(name in each["required"] for each in others)]
    return {"properties": properties | schema.get("properties", {}), "required": list(dict.fromkeys(required))}
