"""Codex rollouts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.dialects import openai_responses
from toolfarm.replay.formats.reader import Place, Reader, dig
from toolfarm.replay.formats.results import as_call_result
from toolfarm.replay.trace import Trace, text_result

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_TIMING = re.compile(r"Wall time: [\d.]+ seconds\nOutput:\n")


class Codex(Reader):
    name = "Codex rollout"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._conversation = Conversation(place)
        self._sent: set[str] = set()
        self._answered: set[str] = set()

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return record.get("type") in _LINES and isinstance(record.get("payload"), dict)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        item = record["payload"]
        kind, call_id = str(item.get("type")), str(item.get("call_id"))
        if record["type"] == "session_meta":
            yield from self.finish()
            self._conversation = Conversation(self.place, item.get("id"))
        elif record["type"] == "event_msg" and kind == "user_message":
            self._conversation.user(item.get("message"))
        elif record["type"] == "event_msg" and kind == "mcp_tool_call_end":
            self._mcp_call(item, call_id)
        elif record["type"] == "response_item" and openai_responses.matches(item):
            if not kind.endswith("_output"):
                self._sent.add(call_id)
            elif call_id in self._answered:
                self._answered.remove(call_id)
                return
            elif isinstance(item.get("output"), str) and (timing := _TIMING.match(item["output"])):
                item = {**item, "output": item["output"][timing.end() :]}
            openai_responses.add(self._conversation, item)

    def _mcp_call(self, event: JsonObject, call_id: str) -> None:
        """The event has the server's whole result, where the item that repeats it has what the model was shown."""
        server, tool = dig(event, "invocation", "server"), dig(event, "invocation", "tool")
        if call_id not in self._sent:
            self._conversation.call(event.get("call_id"), tool, dig(event, "invocation", "arguments"))
        elif not self._conversation.awaited:
            return
        result = as_call_result(dig(event, "result", "Ok"))
        failure = text_result(str(dig(event, "result", "Err")), is_error=True)
        self._answered.add(call_id)
        if call := self._conversation.answer(event.get("call_id"), result or failure):
            call.service, call.tool, call.damaged = str(server or call.service), str(tool or call.tool), result is None

    def finish(self) -> list[Trace]:
        self._sent, self._answered = set(), set()
        return self._conversation.traces()
