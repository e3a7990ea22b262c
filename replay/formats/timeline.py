"""Assembling episodes from a tracing system's spans, which come in any order."""

from __future__ import annotations

import datetime
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolfarm.common.values import Json
from toolfarm.replay import limits
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import NO_RESULT, Conversation
from toolfarm.replay.formats.dialects import langchain
from toolfarm.replay.formats.messages import Chat, add_chat, find_chat
from toolfarm.replay.formats.reader import Place, Reader
from toolfarm.replay.report import FileReport
from toolfarm.replay.trace import Trace

_NOT_CAPTURED = "a tool span without its output; turn on content capture in the instrumentation"


@dataclass(slots=True)
class ToolSpan:
    id: Json
    parent: Json
    start: Json
    end: Json
    name: Json
    input: Json
    output: Json
    error: Json = None
    """The error's message, or True."""
    line: int = 0


@dataclass(slots=True)
class Timeline:
    session: Json = None
    spans: dict[str, ToolSpan] = field(default_factory=dict)
    chat: Chat | None = None
    """The longest conversation that was sent to a model, which has the prompt and the user's words."""
    tools: dict[str, Json] = field(default_factory=dict)

    def add(self, span: ToolSpan) -> None:
        self.spans[str(span.id or len(self.spans))] = span

    def define(self, definitions: Json) -> None:
        if definitions:
            self.tools[str(definitions)] = definitions

    def describe(self, name: str, description: str) -> None:
        self.define([{"name": name, "description": description}])

    def prompted(self, request: Json) -> None:
        """Takes what a model was sent: a request, a list of messages, or one message."""
        request = unpacked(request)
        if not isinstance(request, dict) or "role" in request:
            request = {"messages": request if isinstance(request, list) else [request]}
        if chat := find_chat(request):
            self.define(chat.tools[0])
            if self.chat is None or len(chat.messages) > len(self.chat.messages):
                self.chat = chat


class SpanReader(Reader):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._timelines: dict[str, Timeline] = {}

    def timeline(self, trace_id: Json, session: Json = None) -> Timeline:
        timeline = self._timelines.setdefault(str(trace_id or ""), Timeline())
        timeline.session = timeline.session or session
        return timeline

    def overflow(self) -> Iterator[Trace]:
        if len(self._timelines) > 2 * limits.MAX_OPEN:
            yield from self._close(limits.MAX_OPEN)

    def finish(self) -> Iterator[Trace]:
        return self._close(len(self._timelines))

    def _close(self, count: int) -> Iterator[Trace]:
        # Each turn of a conversation is often a trace of its own.
        sessions: dict[str, list[Timeline]] = {}
        for key in list(itertools.islice(self._timelines, count)):
            timeline = self._timelines.pop(key)
            sessions.setdefault(str(timeline.session or key), []).append(timeline)
        for name, timelines in sessions.items():
            yield from self._episode(name, timelines)

    def _episode(self, name: str, timelines: list[Timeline]) -> list[Trace]:
        spans = {key: span for timeline in timelines for key, span in timeline.spans.items()}
        chats = [timeline.chat for timeline in timelines if timeline.chat]
        # Calls that spans do not hold may still be in the conversation. What else it lacks is of no concern.
        told = Conversation(Place(FileReport(""), ""), name)
        if chats:
            add_chat(told, max(chats, key=lambda chat: len(chat.messages)))
        for timeline in timelines:
            for definitions in timeline.tools.values():
                told.define(definitions)
        if len(told) and not any(span.output is not None for span in spans.values()):
            return told.traces()
        conversation, busy_until = told.without_calls(self.place), 0.0
        for span in sorted(spans.values(), key=lambda span: _seconds(span.start)):
            outer = spans.get(str(span.parent))
            # An agent framework and its MCP client each make a span for the same call.
            if outer and outer is not span and outer.name == span.name and outer.output is not None:
                continue
            if _seconds(span.start) >= busy_until:
                conversation.next_batch()
            busy_until = max(busy_until, _seconds(span.end))
            # OpenInference drops the name of a call's only argument, if that is a string.
            if isinstance(span.input, str) and span.input and (argument := told.lone_argument(span.name, span.input)):
                span.input = {argument: span.input}
            self._add(conversation, span)
        return conversation.traces()

    def _add(self, conversation: Conversation, span: ToolSpan) -> None:
        output, failed = span.output, bool(span.error)
        if output is None and not isinstance(span.error, str):
            self.place.skip(_NOT_CAPTURED if span.end else NO_RESULT, span.line)
            return
        message = unpacked(output) if "tool_call_id" in str(output) else None
        if isinstance(message, dict) and langchain.matches(message):
            output, failed = langchain.fields(message)["content"], langchain.fields(message).get("status") == "error"
        if output is None:
            output = span.error.partition("Traceback (most recent call last)")[0].strip()
        conversation.finished(span.name, _arguments(span.input), output, is_error=failed)


def _arguments(given: Json) -> Json:
    value = unpacked(given)
    if isinstance(value, dict):
        # Tracers wrap the arguments in `input`, or log a Python function's `args` and `kwargs`.
        if value.keys() == {"input"} and isinstance(inner := unpacked(value["input"]), dict):
            return inner
        return value["kwargs"] if value.keys() == {"args", "kwargs"} and not value["args"] else value
    is_broken = isinstance(value, str) and value.lstrip().startswith("{")
    return value if value in (None, "") or is_broken else {"input": value}


def _seconds(time: Json) -> float:
    """From an ISO time, or a number in whatever unit the file uses throughout."""
    try:
        return float(time or 0)
    except (ValueError, TypeError, OverflowError):
        pass
    try:
        moment = datetime.datetime.fromisoformat(time)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    except (ValueError, TypeError, OverflowError):
        return 0.0
