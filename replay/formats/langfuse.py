"""Langfuse traces as its page downloads them or its API returns them, and its exports of observations."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.formats.timeline import SpanReader, ToolSpan
from toolfarm.replay.trace import Trace

_TYPES = ("TOOL", "GENERATION", "SPAN", "EVENT", "AGENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def _observations(record: JsonObject) -> list[JsonObject]:
    given = first(record, "observations", "data") or dig(record, "trace", "observations") or [record]
    return [item for item in objects(given) if "type" in item and first(item, "traceId", "trace_id")]


class Langfuse(SpanReader):
    name = "Langfuse trace"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return any(item["type"] in _TYPES for item in _observations(record))

    def read(self, record: JsonObject) -> Iterator[Trace]:
        session = dig(record, "trace", "sessionId") or first(record, "sessionId", "session_id")
        for item in _observations(record):
            timeline = self.timeline(first(item, "traceId", "trace_id"), session)
            if item["type"] == "GENERATION":
                timeline.prompted(item.get("input"))
                timeline.define(dig(unpacked(item.get("output")), "tools"))
            elif item["type"] == "TOOL":
                timeline.add(
                    ToolSpan(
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
                )
            elif item["type"] not in _TYPES:
                self.place.skip("an observation of a type that toolfarm does not know")
        return self.overflow()
