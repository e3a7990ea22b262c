"""Messages of Amazon Bedrock's Converse API."""

from __future__ import annotations

import json

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.reader import objects


def matches(message: JsonObject) -> bool:
    return "role" in message and any("toolUse" in b or "toolResult" in b for b in objects(message.get("content")))


def add(conversation: Conversation, message: JsonObject) -> None:
    conversation.said(message["role"], message["content"])
    conversation.next_batch()
    for block in objects(message["content"]):
        if isinstance(use := block.get("toolUse"), dict):
            conversation.call(use.get("toolUseId"), use.get("name"), use.get("input"))
        elif isinstance(result := block.get("toolResult"), dict):
            blocks = [
                {"type": "text", "text": part["text"] if "text" in part else json.dumps(part.get("json", part))}
                for part in objects(result.get("content"))
            ]
            conversation.result(result.get("toolUseId"), blocks, is_error=result.get("status") == "error")
