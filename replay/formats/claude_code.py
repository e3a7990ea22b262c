"""Claude Code's transcripts, and the `stream-json` output of it and its SDK."""

from __future__ import annotations

import json
from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.damage import is_damaged
from toolfarm.replay.formats.conversation import Conversations
from toolfarm.replay.formats.reader import Place, Reader, dig, first, objects
from toolfarm.replay.formats.results import message_content, text_of
from toolfarm.replay.trace import Call, Trace, text_result

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_EVENTS = ("user", "assistant", "system", "result", "stream_event", "rate_limit_event")
_REMINDER = "<system-reminder>"


class ClaudeCode(Reader):
    name = "Claude Code transcript"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._open = Conversations(place)

    @staticmethod
    def matches(record: JsonObject) -> bool:
        kind = record.get("type")
        if "role" in record or not isinstance(kind, str):
            return False
        if kind in ("user", "assistant") and isinstance(record.get("message"), dict):
            return True
        return (
            kind in _BOOKKEEPING
            or ("content" not in record and kind in _EVENTS and "session_id" in record)
            or ("sessionId" in record and not kind.startswith(("function_call", "mcp_")))
        )

    def read(self, record: JsonObject) -> Iterator[Trace]:
        content = dig(record, "message", "content")
        if record["type"] not in ("user", "assistant") or content is None:
            return
        conversation = self._open[first(record, "sessionId", "session_id")]
        # A resumed session repeats its earlier lines.
        if not conversation.is_new(record.get("uuid")):
            return
        if record["type"] == "user" and not first(
            record, "isMeta", "isSidechain", "isCompactSummary", "parent_tool_use_id"
        ):
            conversation.user(text if not (text := text_of(content)).startswith(("<", "[Request interrupted")) else "")
        conversation.next_batch()
        for block in objects(content):
            if block.get("type") == "tool_use":
                # Each block of a message gets a line of its own, and results may come between them.
                conversation.call(
                    block.get("id"), block.get("name"), block.get("input"), batch=record["message"].get("id")
                )
            elif block.get("type") == "tool_result":
                call = conversation.result(block.get("tool_use_id"), tool_output(block), is_error=block.get("is_error"))
                if call and sum(each.get("type") == "tool_result" for each in objects(content)) == 1:
                    _add_structured(call, first(record, "mcpMeta", "tool_use_result"))
        yield from self._open.overflow()

    def finish(self) -> Iterator[Trace]:
        return self._open.close()


def _add_structured(call: Call, meta: Json) -> None:
    """Claude Code keeps a result's structured content beside the message, and shows the model its JSON as the text."""
    structured = dig(meta, "structuredContent")
    if structured is None:
        return
    if is_damaged(call.result) and not call.result["isError"]:
        call.result = text_result(json.dumps(structured, ensure_ascii=False, separators=(",", ":")))
    call.result["structuredContent"] = structured


def tool_output(block: JsonObject) -> Json:
    """The content of a `tool_result` block, without the notes that Claude Code adds to its end."""
    content = message_content(block.get("content"))
    if isinstance(content, list):
        return [block for block in content if not str(dig(block, "text")).lstrip().startswith(_REMINDER)]
    if isinstance(content, str) and content.rstrip().endswith("</system-reminder>"):
        return content.partition("\n" + _REMINDER)[0].removesuffix("\n")
    return content
