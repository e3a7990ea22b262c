"""What a span's attributes say, under OpenTelemetry's GenAI and MCP conventions and those of agent frameworks."""

from __future__ import annotations

import re

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.dialects.gemini import function_output
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.formats.timeline import Timeline, ToolSpan

_ADK = "gcp.vertex.agent."
_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    _ADK + "tool_call_args",
    "tool_arguments",
    "ai.toolCall.args",
)
_RESULTS = ("gen_ai.tool.call.result", "output.value", "tool_response", "ai.toolCall.result")
_SESSIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_TITLE = re.compile(r"(?:execute_tool|running tool:|tools/call) +")


def note_session(timeline: Timeline, attributes: JsonObject) -> None:
    timeline.session = timeline.session or first(attributes, *_SESSIONS)
    if connection := attributes.get("mcp.session.id"):
        timeline.connections.add(str(connection))


def is_tool(title: Json, attributes: JsonObject) -> bool:
    operations = {attributes.get("gen_ai.operation.name"), attributes.get("mcp.method.name")} - {None}
    if kind := attributes.get("openinference.span.kind"):
        return str(kind).upper() == "TOOL" or bool(operations & {"execute_tool", "tools/call"})
    if operations:
        return bool(operations & {"execute_tool", "tools/call"})
    return bool(first(attributes, "gen_ai.tool.name", "ai.toolCall.name") or _TITLE.match(str(title)))


def add_tool(timeline: Timeline, span: ToolSpan, attributes: JsonObject) -> None:
    """Adds a span whose `name` is still its title. Its attributes overrule what a tracing system made of them."""
    span.name = first(attributes, *_NAMES) or (span.name and _TITLE.sub("", span.name, 1))
    if str(span.name).startswith("(merged"):
        # ADK's summary of a parallel batch, whose calls have spans of their own.
        return
    arguments, output = first(attributes, *_ARGUMENTS), first(attributes, *_RESULTS)
    response = attributes.get(_ADK + "tool_response") if output is None else None
    if unpacked(response) == {} == unpacked(arguments):
        # What ADK writes when it is told to capture no content.
        span.output = None
    elif response is not None or (output is not None and _ADK + "event_id" in attributes):
        span.output, refused = function_output(unpacked(output if response is None else response))
        span.error = span.error or refused
    elif output is not None:
        span.output = output
    span.input = span.input if arguments is None else arguments
    span.error = span.error or "error.type" in attributes
    if isinstance(description := first(attributes, "gen_ai.tool.description", "tool.description"), str):
        timeline.describe(span.name, description)
    timeline.add(span)


def add_prompt(timeline: Timeline, attributes: JsonObject, start: Json = None) -> None:
    timeline.define(attributes.get("gen_ai.tool.definitions"))
    timeline.define([unpacked(tool.get("tool.json_schema")) for tool in _listed(attributes, "llm.tools")])
    timeline.prompted(attributes.get(_ADK + "llm_request"), start)
    system = unpacked(attributes.get("gen_ai.system_instructions"))
    system = system if isinstance(system, str) else [{"text": part.get("content")} for part in objects(system)]
    timeline.prompted({"messages": attributes.get("gen_ai.input.messages"), "system": system}, start)
    timeline.prompted(list(map(_chat_message, _listed(attributes, "llm.input_messages"))), start)


def _chat_message(fields: JsonObject) -> JsonObject:
    calls = [
        {key: call.get(f"tool_call.function.{key}") for key in ("name", "arguments")} | {"id": call.get("tool_call.id")}
        for call in _listed(fields, "message.tool_calls")
    ]
    return {key: fields.get(f"message.{key}") for key in ("role", "content", "tool_call_id")} | {"tool_calls": calls}


def _listed(attributes: JsonObject, name: str) -> list[JsonObject]:
    """The items of a list that OpenInference flattens into `NAME.0.field`."""
    items: dict[int, JsonObject] = {}
    for key, value in attributes.items():
        if key.startswith(name + "."):
            place, _, rest = key[len(name) + 1 :].partition(".")
            if place.isdecimal():
                items.setdefault(int(place), {})[rest] = value
    return [items[place] for place in sorted(items)] or [_flat(item) for item in objects(attributes.get(name))]


def attributes_of(span: JsonObject) -> JsonObject:
    """By their dotted names, whether the span has them as pairs, as an object or as columns."""
    given = unpacked(span.get("attributes"))
    columns = {key.removeprefix("attributes."): value for key, value in span.items() if key.startswith("attributes.")}
    return columns | (_flat(given) if isinstance(given, dict) else _pairs(given))


def _flat(attributes: JsonObject, prefix: str = "") -> JsonObject:
    """Phoenix nests attributes at their dots. A value that is itself an object is kept whole as well."""
    flat = {}
    for key, value in attributes.items():
        flat[prefix + key] = value
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
    return flat


def _pairs(pairs: Json) -> JsonObject:
    return {str(pair.get("key")): _any_value(pair.get("value")) for pair in objects(pairs)}


def _any_value(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    for key, inner in value.items():
        kind = key.replace("_", "").lower()
        if kind == "kvlistvalue":
            return _pairs(dig(inner, "values"))
        if kind == "arrayvalue":
            return [_any_value(item) for item in dig(inner, "values") or ()]
        # OTLP writes 64-bit integers as strings.
        return int(inner) if kind == "intvalue" else inner
    return None
