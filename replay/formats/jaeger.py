"""OpenTelemetry spans as Jaeger's page downloads them and its query API returns them."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.otel import Spans
from toolfarm.replay.formats.reader import objects
from toolfarm.replay.trace import Trace


def _spans(record: JsonObject) -> list[JsonObject]:
    traces = objects(record.get("data")) or [record]
    return [span for trace in traces for span in objects(trace.get("spans")) or [trace] if "spanID" in span]


class Jaeger(Spans):
    name = "Jaeger trace"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return any("traceID" in span for span in _spans(record))

    def read(self, record: JsonObject) -> Iterator[Trace]:
        for span in _spans(record):
            tags = {str(tag.get("key")): tag.get("value") for tag in objects(span.get("tags"))}
            parents = [
                each.get("spanID") for each in objects(span.get("references")) if each.get("refType") == "CHILD_OF"
            ]
            start = float(span.get("startTime") or 0)
            self.add_span(
                {
                    "trace_id": span.get("traceID"),
                    "span_id": span["spanID"],
                    "parent_id": parents[0] if parents else span.get("parentSpanID"),
                    "name": span.get("operationName"),
                    "start_time": start,
                    "end_time": start + float(span.get("duration") or 0),
                    "status_code": "ERROR" if tags.get("error") in (True, "true") else tags.get("otel.status_code"),
                    "status_message": tags.get("otel.status_description"),
                    "attributes": tags,
                }
            )
        return self.overflow()
