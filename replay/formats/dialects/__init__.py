"""The ways that a message in a conversation can be spelled. They may be mixed, since each is told by its own fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.dialects import (
    anthropic,
    bedrock,
    gemini,
    langchain,
    openai_chat,
    openai_responses,
    sharegpt,
)


class Dialect(NamedTuple):
    name: str
    matches: Callable[[JsonObject], bool]
    add: Callable[[Conversation, JsonObject], None]


DIALECTS = (
    Dialect("OpenAI Responses items", openai_responses.matches, openai_responses.add),
    Dialect("Anthropic Messages", anthropic.matches, anthropic.add),
    Dialect("Bedrock Converse messages", bedrock.matches, bedrock.add),
    Dialect("Gemini contents", gemini.matches, gemini.add),
    Dialect("ShareGPT", sharegpt.matches, sharegpt.add),
    Dialect("LangChain messages", langchain.matches, langchain.add),
    Dialect("OpenAI chat messages", openai_chat.matches, openai_chat.add),
)


def dialect_of(message: Json) -> Dialect | None:
    return (
        next((dialect for dialect in DIALECTS if dialect.matches(message)), None) if isinstance(message, dict) else None
    )


def add_message(conversation: Conversation, message: Json) -> Dialect | None:
    """Adds a message in any dialect, and returns the dialect if the message made a call."""
    before = len(conversation)
    if dialect := dialect_of(message):
        dialect.add(conversation, message)
    return dialect if len(conversation) > before else None
