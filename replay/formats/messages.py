"""Conversations."""

from __future__ import annotations

from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.openai_chat import add_message
from toolfarm.replay.formats.reader import Reader, objects
from toolfarm.replay.trace import JsonObject, Trace


class Messages(Reader):
    name = "OpenAI chat messages"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(record.get("messages"), list)

    def read(self, record: JsonObject) -> list[Trace]:
        conversation = Conversation(self.place, record.get("id"))
        conversation.define(record.get("tools"))
        for message in objects(record["messages"]):
            add_message(conversation, message)
        return conversation.traces()
