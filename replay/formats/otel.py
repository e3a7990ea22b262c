"""OpenTelemetry spans, as OTLP JSON or one a record."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.formats import conventions
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.formats.timeline import SpanReader, ToolSpan
from toolfarm.replay.trace import Trace

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_TRACE_IDS = ("traceId", "trace_id", "context.trace_id")


class Spans(SpanReader):
    name = "OpenTelemetry spans"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        if isinstance(_resources(record), list):
            return True
        traced = first(record, *_TRACE_IDS) or dig(record, "context", "trace_id")
        return bool(traced) and any(key.partition(".")[0] == "attributes" for key in record)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        resources = _resources(record)
        for resource in objects(resources):
            for scope in objects(first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")):
                for span in objects(scope.get("spans")):
                    self.add_span(span)
        if resources is None:
            self.add_span(record)
        return self.overflow()

    def add_span(self, span: JsonObject) -> None:
        attributes = conventions.attributes_of(span)
        timeline = self.timeline(first(span, *_TRACE_IDS) or dig(span, "context", "trace_id"))
        conventions.note_session(timeline, attributes)
        start = first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")
        if str(span.get("span_kind")).upper() != "TOOL" and not conventions.is_tool(span.get("name"), attributes):
            conventions.add_prompt(timeline, attributes, start)
            return
        status = span["status"] if isinstance(span.get("status"), dict) else span
        failed = first(status, "code", "status_code") in (2, "STATUS_CODE_ERROR", "ERROR") or "error.type" in attributes
        tool = ToolSpan(
            id=first(span, "spanId", "span_id", "context.span_id") or dig(span, "context", "span_id"),
            parent=first(span, "parentSpanId", "parent_span_id", "parent_id"),
            start=start,
            end=first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time"),
            name=span.get("name"),
            input=None,
            output=None,
            error=failed and (first(status, "message", "description", "status_message") or True),
            line=self.place.line,
        )
        conventions.add_tool(timeline, tool, attributes)


def _resources(record: JsonObject) -> Json:
    # Jaeger's version 3 API wraps OTLP in `result`.
    return first(record["result"] if isinstance(record.get("result"), dict) else record, *_RESOURCES)
