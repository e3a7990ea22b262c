"""Langfuse traces as its page downloads them or its API returns them, and its exports of observations."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats import conventions
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.formats.results import tool_message
from toolfarm.replay.formats.timeline import SpanReader, Timeline, ToolSpan
from toolfarm.replay.formats.tools import as_tools
from toolfarm.replay.trace import Trace

_TYPES = ("TOOL", "GENERATION", "SPAN", "EVENT", "AGENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_SESSION = ("sessionId", "session_id")


def _observations(record: JsonObject) -> list[tuple[JsonObject, Json]]:
    """Each observation with its session, from a trace, a page of traces or of observations, or one observation."""
    found = []
    for outer in objects(record.get("data")) or [record]:
        session = dig(outer, "trace", "sessionId") or first(outer, *_SESSION) or first(record, *_SESSION)
        for item in objects(outer.get("observations") or dig(outer, "trace", "observations") or [outer]):
            if "type" in item and first(item, "traceId", "trace_id"):
                found.append((item, first(item, *_SESSION) or session))
    return found


class Langfuse(SpanReader):
    name = "Langfuse trace"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return any(item["type"] in _TYPES for item, _ in _observations(record))

    def read(self, record: JsonObject) -> Iterator[Trace]:
        for item, session in _observations(record):
            timeline, attributes = self.timeline(first(item, "traceId", "trace_id"), session), _attributes(item)
            conventions.note_session(timeline, attributes)
            if item["type"] == "GENERATION":
                _generation(timeline, item)
                conventions.add_prompt(timeline, attributes, first(item, "startTime", "start_time"))
            elif item["type"] == "TOOL" or (
                item["type"] == "SPAN" and conventions.is_tool(item.get("name"), attributes)
            ):
                conventions.add_tool(timeline, self._span(item), attributes)
            elif item["type"] == "SPAN":
                # Before Langfuse had the type TOOL, LangChain's tools were plain spans.
                answer = tool_message(item.get("output"))
                if item.get("level") == "ERROR" or (answer and answer.get("name") == item.get("name")):
                    timeline.untyped.append(self._span(item))
            elif item["type"] not in _TYPES:
                self.place.skip("an observation of a type that toolfarm does not know")
        return self.overflow()

    def _span(self, item: JsonObject) -> ToolSpan:
        return ToolSpan(
            item.get("id"),
            first(item, "parentObservationId", "parent_observation_id"),
            first(item, "startTime", "start_time"),
            first(item, "endTime", "end_time"),
            item.get("name"),
            item.get("input"),
            item.get("output"),
            item.get("level") == "ERROR" and (first(item, "statusMessage", "status_message") or True),
            self.place.line,
        )


def _attributes(item: JsonObject) -> JsonObject:
    """Those of the OpenTelemetry span that the observation was made from."""
    metadata = unpacked(item.get("metadata"))
    return conventions.attributes_of(metadata) if isinstance(metadata, dict) else {}


def _generation(timeline: Timeline, item: JsonObject) -> None:
    request = unpacked(item.get("input"))
    if isinstance(request, list):
        # The LangChain handler lists each tool's definition as a last message.
        listed = [each for each in objects(request) if each.get("role") == "tool" and "tool_call_id" not in each]
        listed = [each for each in listed if isinstance(each.get("content"), dict) and _is_definition(each["content"])]
        timeline.define([each["content"] for each in listed])
        request = [message for message in request if message not in listed]
    timeline.prompted(request, first(item, "startTime", "start_time"))
    timeline.define(dig(unpacked(item.get("output")), "tools"))


def _is_definition(content: JsonObject) -> bool:
    return any("inputSchema" in tool or "function" in content for tool in as_tools([content]))
