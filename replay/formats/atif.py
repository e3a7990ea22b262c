"""Harbor's Agent Trajectory Interchange Format."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import parse_json
from toolfarm.replay.formats.claude_code import tool_output
from toolfarm.replay.formats.codex import without_timing
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import Reader, dig, first, objects
from toolfarm.replay.trace import Trace

_FAILED = "[error] tool reported failure"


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
        agent = dig(record, "agent", "name")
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
                    # Earlier adapters made a step of each call, and put the result's details there.
                    extra = result.get("extra") or (step.get("extra") if len(results) == 1 else None)
                    output, failed = _output(agent, result.get("content"), extra if isinstance(extra, dict) else {})
                    conversation.result(result.get("source_call_id"), output, is_error=failed)
        yield from conversation.traces()
        for inner in objects(record.get("subagent_trajectories")):
            yield from self.read(inner)


def _output(agent: Json, content: Json, extra: JsonObject) -> tuple[Json, bool]:
    """A tool's output without what Harbor's adapter for the agent did to it, and whether it is an error."""
    failed = any(extra.get(key) for key in ("is_error", "tool_result_is_error", "error"))
    original = dig(first(extra, "tool_result_metadata", "metadata"), "raw_tool_result")
    if isinstance(original, dict):
        return tool_output(original), failed or bool(original.get("is_error"))
    if not isinstance(content, str):
        return content, failed
    if content.endswith(_FAILED):
        content, failed = content.removesuffix(_FAILED).rstrip("\n"), True
    if agent == "claude-code" or "tool_result_is_error" in extra:
        # Each content block is written as JSON, with an empty line after it.
        with contextlib.suppress(ValueError):
            blocks = list(map(parse_json, content.split("\n\n")))
            content = blocks if all(dig(block, "type") in ("text", "image") for block in blocks) else content
        return tool_output({"content": content}), failed
    return without_timing(content) if agent == "codex" else content, failed
