"""Conversations with a model, in any dialect: one a record, one message a record, or a log of API requests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay import limits
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import Conversation, Conversations
from toolfarm.replay.formats.dialects import DIALECTS, add_message, dialect_of
from toolfarm.replay.formats.reader import Place, Reader, dig, first, objects, session_of
from toolfarm.replay.formats.results import text_of
from toolfarm.replay.trace import Trace

_HISTORIES = ("messages", "contents", "conversations", "input", "items", "trajectory")
_REQUESTS = ("request", "responses_create_params", "body", "kwargs", "params")
_RECENT = 16
"""Conversations that a later record may continue. A log of requests, which interleaves them, is allowed more."""


@dataclass(slots=True)
class Chat:
    """What one record says of a conversation."""

    messages: list[Json]
    reply: list[Json]
    """The model's answer to those messages, if the record has it."""
    tools: list[Json]
    system: Json = None
    id: Json = None
    response_id: Json = None
    previous_id: Json = None
    is_request: bool = False
    """The record is of one request to a model, and so may not be the conversation's last."""
    line: int = 0


def _history(value: Json) -> list[Json]:
    value = unpacked(value)
    return value if isinstance(value, list) and any(map(dialect_of, value[:8])) else []


def find_chat(record: JsonObject) -> Chat | None:
    fields = {name.lower(): value for name, value in record.items()}
    request = next((inner for name in _REQUESTS if isinstance(inner := unpacked(fields.get(name)), dict)), fields)
    response = unpacked(fields.get("response", fields))
    response = dig(response, "body") or response
    reply = _history(dig(response, "output"))
    reply = reply or [choice.get("message") for choice in objects(dig(response, "choices"))[:1]]
    reply = reply or [candidate.get("content") for candidate in objects(dig(response, "candidates"))[:1]]
    if not reply and response is not fields and dialect_of(response):
        reply = [response]
    # A data set may call its column anything.
    columns = [*map(request.get, _HISTORIES), *(value for name, value in fields.items() if name != "output")]
    messages = next(filter(None, map(_history, columns)), [])
    if not messages and not reply:
        return None
    prompt = first(request, "input", "prompt")
    if isinstance(prompt, str) and not _history(prompt) and not any(dig(item, "role") == "user" for item in messages):
        messages = [{"role": "user", "content": prompt}, *messages]
    settings = {**(request["config"] if isinstance(request.get("config"), dict) else {}), **request}
    system = first(settings, "system", "instructions", "systemInstruction", "systeminstruction", "system_instruction")
    return Chat(
        messages,
        reply,
        [first(settings, "tools", "functions") or dig(settings, "toolConfig", "tools") or dig(response, "tools")],
        dig(system, "parts") or system,
        session_of(fields) or first(fields, "id", "task_id", "custom_id", "task"),
        dig(response, "id"),
        request.get("previous_response_id") or dig(response, "previous_response_id"),
        request is not fields or bool(reply) or "model" in fields,
    )


def add_chat(conversation: Conversation, chat: Chat) -> None:
    conversation.instruct(chat.system)
    for definitions in chat.tools:
        conversation.define(definitions)
    for message in chat.messages + chat.reply:
        _add(conversation, message)


def _add(conversation: Conversation, message: Json) -> None:
    if dialect := add_message(conversation, message):
        conversation.place.found(dialect.name)


class Chats(Reader):
    name = ", ".join(dialect.name for dialect in DIALECTS)
    names_itself = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._recent: list[Chat] = []

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return not dialect_of(record) and find_chat(record) is not None

    def read(self, record: JsonObject) -> Iterator[Trace]:
        chat = find_chat(record)
        assert chat
        chat.line = self.place.line
        # A log of API requests tells each conversation many times, a little longer each time.
        for place, earlier in enumerate(self._recent):
            if chat.previous_id and chat.previous_id == earlier.response_id:
                chat.messages = earlier.messages + earlier.reply + chat.messages
                chat.tools, chat.system = earlier.tools + chat.tools, chat.system or earlier.system
            elif not continues(chat, earlier):
                continue
            del self._recent[place]
            break
        self._recent.append(chat)
        if len(self._recent) > (limits.MAX_CONVERSATIONS if chat.is_request else _RECENT):
            yield from self._traces(self._recent.pop(0))

    def finish(self) -> Iterator[Trace]:
        while self._recent:
            yield from self._traces(self._recent.pop(0))

    def _traces(self, chat: Chat) -> list[Trace]:
        self.place.line = chat.line
        conversation = Conversation(self.place, chat.id)
        add_chat(conversation, chat)
        return conversation.traces()


def continues(chat: Chat, earlier: Chat) -> bool:
    return 0 < len(earlier.messages) < len(chat.messages) and all(map(_alike, chat.messages, earlier.messages))


def _alike(one: Json, other: Json) -> bool:
    """Clients move marks such as `cache_control` from request to request, and wrap a text in a block to carry one."""
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        shared = one.keys() & other.keys()
        return bool(shared) and all(_alike(one[key], other[key]) for key in shared)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    return {type(one), type(other)} == {str, list} and text_of(one) == text_of(other)


class LooseMessages(Reader):
    name = ""
    names_itself = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._open = Conversations(place)

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return dialect_of(record) is not None

    def read(self, record: JsonObject) -> Iterator[Trace]:
        session = session_of(record)
        if session is None and record.get("role") == "system" and len(self._open[None]):
            # With nothing else to part them, a new prompt starts a new conversation.
            yield from self._open.close()
        _add(self._open[session], record)
        yield from self._open.overflow()

    def end_of_list(self) -> Iterator[Trace]:
        return self._open.close()
