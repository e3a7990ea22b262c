"""Harbor's Agent Trajectory Interchange Format."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import Reader, dig, first, objects
from toolfarm.replay.trace import Trace


class Atif(Reader):
    name = "Harbor ATIF"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        # Harbor leaves the version out when it is asked to drop defaults.
        return isinstance(record.get("steps"), list) and (
            "ATIF" in str(record.get("schema_version")) or "agent" in record
        )

    def read(self, record: JsonObject) -> Iterator[Trace]:
        conversation = Conversation(self.place, first(record, "trajectory_id", "session_id"))
        conversation.define(dig(record, "agent", "tool_definitions"))
        for step in objects(record["steps"]):
            if step.get("is_copied_context"):
                continue
            conversation.said(step.get("source"), step.get("message"))
            conversation.next_batch()
            calls = objects(step.get("tool_calls"))
            for call in calls:
                conversation.call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
            results = objects(dig(step, "observation", "results"))
            for result in results:
                # An observation without an id may be the environment's own, or one screen for several calls.
                if result.get("source_call_id") or len(results) == len(calls):
                    failed = dig(result, "extra", "is_error")
                    conversation.result(result.get("source_call_id"), result.get("content"), is_error=failed)
        yield from conversation.traces()
        for inner in objects(record.get("subagent_trajectories")):
            yield from self.read(inner)
