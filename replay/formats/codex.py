"""Codex rollouts in either history mode, and the output of `codex exec --json`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.dialects import openai_responses
from toolfarm.replay.formats.reader import Place, Reader, dig, first, objects
from toolfarm.replay.formats.results import as_call_result, as_result
from toolfarm.replay.trace import Trace, text_result

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_EXEC_EVENT = re.compile(r"(?:thread|turn|item)\.(?:started|updated|completed|failed)")
_TIMING = re.compile(r"Wall time: [\d.]+ seconds\nOutput:\n?")


def without_timing(output: Json) -> Json:
    """An MCP tool's output without the heading that Codex gives it."""
    if isinstance(output, list) and output and _TIMING.fullmatch(str(dig(output[0], "text"))):
        return output[1:]
    return output[timing.end() :] if isinstance(output, str) and (timing := _TIMING.match(output)) else output


class Codex(Reader):
    name = "Codex rollout"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._conversation = Conversation(place)
        self._reported: set[str] = set()
        """The calls whose result an event gave. It has the server's whole result, not just what the model was shown."""

    @staticmethod
    def matches(record: JsonObject) -> bool:
        if isinstance(record.get("payload"), dict):
            return record.get("type") in _LINES
        return _EXEC_EVENT.fullmatch(str(record.get("type"))) is not None

    def claims(self, record: JsonObject) -> bool:
        return {"timestamp", "type", "payload"} <= record.keys()

    def read(self, record: JsonObject) -> Iterator[Trace]:
        line, payload = record["type"], record.get("payload") or record
        kind = payload.get("type")
        if line in ("session_meta", "thread.started"):
            yield from self.finish()
            self._conversation = Conversation(self.place, first(payload, "id", "thread_id"))
        elif line == "response_item":
            self._response_item(payload)
        elif kind == "user_message":
            self._conversation.user(payload.get("message"))
        elif kind == "mcp_tool_call_end":
            outcome = {"result": dig(payload, "result", "Ok"), "error": dig(payload, "result", "Err")}
            self._mcp_call({**(payload.get("invocation") or {}), "id": payload.get("call_id"), **outcome})
        elif kind in ("item_completed", "item.completed"):
            self._completed(payload["item"])

    def _response_item(self, item: JsonObject) -> None:
        if not openai_responses.matches(item):
            return
        if not item["type"].endswith("_output"):
            self._reported.discard(str(item.get("call_id")))
        elif str(item.get("call_id")) in self._reported:
            return
        openai_responses.add(self._conversation, {**item, "output": without_timing(item.get("output"))})

    def _completed(self, item: JsonObject) -> None:
        kind = str(item.get("type")).replace("_", "").lower()
        if kind == "usermessage":
            self._conversation.user(item.get("content"))
        elif "server" in item and "tool" in item:
            self._mcp_call(item)
        elif kind == "dynamictoolcall":
            texts = [
                {"type": "text", "text": part["text"]} for part in objects(item.get("content_items")) if "text" in part
            ]
            result = as_result(texts or item.get("error"), item.get("success") is False)
            self._report({**item, "server": item.get("namespace")}, result, damaged=bool(item.get("error")))

    def _mcp_call(self, item: JsonObject) -> None:
        result = as_call_result(item.get("result"))
        if result is None:
            # The call was declined or timed out, or Codex put a protocol error in words of its own.
            error = dig(item, "error", "message") or item.get("error")
            self._report(item, text_result(str(error), is_error=True), damaged=True)
            return
        if (structured := result.pop("structured_content", None)) is not None:
            result["structuredContent"] = structured
        self._report(item, result | {"isError": bool(result.get("isError")) or item.get("status") == "failed"})

    def _report(self, item: JsonObject, result: JsonObject, *, damaged: bool = False) -> None:
        conversation, id = self._conversation, item.get("id")
        call = conversation.find(id)
        if call is None:
            # A call that a script made has no response item.
            conversation.next_batch()
            call = conversation.call(id, item.get("tool"), item.get("arguments"))
        if call is None or not call.result:
            conversation.answer(id, result)
        if call:
            call.service, call.tool = str(item.get("server") or call.service), str(item.get("tool") or call.tool)
            call.result, call.damaged = result, damaged
        self._reported.add(str(id))

    def finish(self) -> list[Trace]:
        self._reported = set()
        return self._conversation.traces()
