"""Inspect AI's logs, in JSON or sample by sample as an .eval archive holds them."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import Reader, dig, objects
from toolfarm.replay.trace import Call, Trace

_ATTACHMENT = "attachment://"
# Errors that Inspect raises in place of running the tool, or of waiting for it.
_OWN_ERRORS = ("parsing", "approval", "timeout", "limit", "output_limit")


class Inspect(Reader):
    name = "Inspect AI log"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(record.get("eval"), dict) or {"epoch", "target", "messages"} <= record.keys()

    def read(self, record: JsonObject) -> Iterator[Trace]:
        for sample in objects(record.get("samples")) if "eval" in record else [record]:
            yield from self._sample(sample)

    def _sample(self, sample: JsonObject) -> list[Trace]:
        attachments = sample.get("attachments") or {}
        conversation = Conversation(self.place, f"sample-{sample.get('id')}-epoch-{sample.get('epoch')}")
        # Events also hold the calls of sub-agents, and those that compaction took out of the messages.
        events = objects(sample.get("events"))
        has_events = any(map(_is_call, events))
        for event in events:
            if event.get("event") == "model":
                conversation.define(_resolved(event.get("tools"), attachments))
                conversation.next_batch()
            elif _is_call(event) and not event.get("pending"):
                name, arguments, result = _resolved(
                    [event.get(key) for key in ("function", "arguments", "result")], attachments
                )
                error = _resolved(event.get("error"), attachments)
                _mark(conversation.finished(name, arguments, dig(error, "message") or result, is_error=error), event)
        for message in objects(_resolved(sample.get("messages"), attachments)):
            conversation.said(message.get("role"), message.get("content"))
            if has_events:
                continue
            conversation.next_batch()
            for call in objects(message.get("tool_calls")):
                conversation.call(call.get("id"), call.get("function"), call.get("arguments"))
            if message.get("role") == "tool":
                output = dig(message, "error", "message") or message.get("content")
                _mark(conversation.result(message.get("tool_call_id"), output, is_error=message.get("error")), message)
        return conversation.traces()


def _is_call(event: JsonObject) -> bool:
    return "function" in event and "arguments" in event


def _mark(call: Call | None, record: JsonObject) -> None:
    if call:
        unresolved = any(str(block.get("text")).startswith(_ATTACHMENT) for block in call.result["content"])
        call.damaged = bool(record.get("truncated")) or dig(record, "error", "type") in _OWN_ERRORS or unresolved


def _resolved(value: Json, attachments: JsonObject) -> Json:
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    return {key: _resolved(item, attachments) for key, item in value.items()} if isinstance(value, dict) else value
