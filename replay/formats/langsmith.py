"""LangSmith runs, flat or with their children nested."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.reader import dig, first, objects, session_of
from toolfarm.replay.formats.timeline import SpanReader, ToolSpan
from toolfarm.replay.trace import Trace


class LangSmith(SpanReader):
    name = "LangSmith runs"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return any("run_type" in run for run in [record, *objects(record.get("runs"))[:1]])

    def read(self, record: JsonObject) -> Iterator[Trace]:
        for run in [record] if "run_type" in record else objects(record["runs"]):
            self._run(run, None)
        return self.overflow()

    def _run(self, run: JsonObject, trace_id: Json) -> None:
        trace_id = run.get("trace_id") or trace_id or first(run, "parent_run_id", "id")
        extra, inputs, outputs = (unpacked(run.get(key)) for key in ("extra", "inputs", "outputs"))
        # A run's own `session_id` is its project. A thread is named in the metadata.
        timeline = self.timeline(trace_id, session_of(dig(extra, "metadata") or {}))
        if run.get("run_type") in ("llm", "chat_model"):
            timeline.define(dig(extra, "invocation_params", "tools"))
            messages = dig(inputs, "messages")
            # LangChain's models take a batch of conversations.
            timeline.prompted(
                messages[0] if messages and isinstance(messages[0], list) else inputs, run.get("start_time")
            )
        elif run.get("run_type") == "tool":
            output = outputs["output"] if isinstance(outputs, dict) and outputs.keys() == {"output"} else outputs
            span = ToolSpan(
                run.get("id"),
                run.get("parent_run_id"),
                run.get("start_time"),
                run.get("end_time"),
                run.get("name"),
                inputs,
                output if outputs else None,
                run.get("error") or None,
                self.place.line,
            )
            timeline.add(span)
        for child in objects(run.get("child_runs")):
            self._run(child, trace_id)
