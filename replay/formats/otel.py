"""OpenTelemetry spans, with the attributes of the GenAI convention, OpenInference or Google's ADK."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.dialects.gemini import function_output
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.formats.timeline import SpanReader, Timeline, ToolSpan
from toolfarm.replay.trace import Trace

_TRACE_IDS = ("traceId", "trace_id", "context.trace_id")
_ADK = "gcp.vertex.agent."


class Spans(SpanReader):
    name = "OpenTelemetry spans"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        if isinstance(first(record, "resourceSpans", "resource_spans", "batches"), list):
            return True
        traced = first(record, *_TRACE_IDS) or dig(record, "context", "trace_id")
        return bool(traced) and any(key.partition(".")[0] == "attributes" for key in record)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        resources = first(record, "resourceSpans", "resource_spans", "batches")
        for resource in objects(resources):
            for scope in objects(first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")):
                for span in objects(scope.get("spans")):
                    self._span(span)
        if resources is None:
            self._span(record)
        return self.overflow()

    def _span(self, span: JsonObject) -> None:
        attributes = _attributes(span)
        timeline = self.timeline(
            first(span, *_TRACE_IDS) or dig(span, "context", "trace_id"),
            first(attributes, "gen_ai.conversation.id", "session.id"),
        )
        kind = attributes.get("openinference.span.kind") or span.get("span_kind")
        operation = first(attributes, "gen_ai.operation.name", "mcp.method.name")
        if str(kind).upper() == "TOOL" or operation in ("execute_tool", "tools/call"):
            self._tool(timeline, span, attributes)
        else:
            _prompt(timeline, attributes)

    def _tool(self, timeline: Timeline, span: JsonObject, attributes: JsonObject) -> None:
        name = first(attributes, "gen_ai.tool.name", "tool.name") or str(span.get("name")).removeprefix("execute_tool ")
        if name.startswith("(merged"):
            # ADK's summary of a parallel batch, whose calls have spans of their own.
            return
        status = span["status"] if isinstance(span.get("status"), dict) else span
        failed = first(status, "code", "status_code") in (2, "STATUS_CODE_ERROR", "ERROR") or "error.type" in attributes
        output = first(attributes, "gen_ai.tool.call.result", "output.value")
        if output is None:
            output, refused = function_output(unpacked(attributes.get(_ADK + "tool_response")))
            failed |= refused
        if isinstance(description := first(attributes, "gen_ai.tool.description", "tool.description"), str):
            timeline.describe(name, description)
        timeline.add(
            ToolSpan(
                first(span, "spanId", "span_id", "context.span_id") or dig(span, "context", "span_id"),
                first(span, "parentSpanId", "parent_span_id", "parent_id"),
                first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time"),
                first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time"),
                name,
                first(attributes, "gen_ai.tool.call.arguments", "input.value", _ADK + "tool_call_args"),
                output,
                failed and (first(status, "message", "description", "status_message") or True),
                self.place.line,
            )
        )


def _prompt(timeline: Timeline, attributes: JsonObject) -> None:
    timeline.define(attributes.get("gen_ai.tool.definitions"))
    timeline.define([unpacked(tool.get("tool.json_schema")) for tool in _listed(attributes, "llm.tools")])
    timeline.prompted(attributes.get(_ADK + "llm_request"))
    system = unpacked(attributes.get("gen_ai.system_instructions"))
    system = system if isinstance(system, str) else [{"text": part.get("content")} for part in objects(system)]
    timeline.prompted({"messages": attributes.get("gen_ai.input.messages"), "system": system})
    timeline.prompted(list(map(_chat_message, _listed(attributes, "llm.input_messages"))))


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


def _attributes(span: JsonObject) -> JsonObject:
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
