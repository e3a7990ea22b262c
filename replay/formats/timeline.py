"""Assembling episodes from a tracing system's spans, which come in any order."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import Json
from toolfarm.replay import limits
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import NO_RESULT, Conversation
from toolfarm.replay.formats.messages import Chat, add_chat, continues, find_chat
from toolfarm.replay.formats.reader import Place, Reader
from toolfarm.replay.formats.results import tool_message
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
    untyped: list[ToolSpan] = field(default_factory=list)
    """Spans that are a tool's only if the conversation shows a tool of that name, or their output is a tool's."""
    chats: list[tuple[float, Chat]] = field(default_factory=list)
    """The conversations that were sent to a model, and when, without those that a longer one goes on from."""
    connections: set[str] = field(default_factory=set)
    """The MCP sessions that the trace used."""
    tools: dict[str, Json] = field(default_factory=dict)

    def add(self, span: ToolSpan) -> None:
        self.spans[str(span.id or len(self.spans))] = span

    def define(self, definitions: Json) -> None:
        if definitions:
            self.tools[str(definitions)] = definitions

    def describe(self, name: str, description: str) -> None:
        self.define([{"name": name, "description": description}])

    def prompted(self, request: Json, start: Json = None) -> None:
        """Takes what a model was sent: a request, a list of messages, or one message."""
        request = unpacked(request)
        if not isinstance(request, dict) or "role" in request:
            request = {"messages": request if isinstance(request, list) else [request]}
        if chat := find_chat(request):
            self.define(chat.tools[0])
            if not any(continues(longer, chat) for _, longer in self.chats):
                self.chats = [(time, other) for time, other in self.chats if not continues(chat, other)]
                self.chats = [*self.chats[-limits.MAX_CONVERSATIONS :], (_seconds(start), chat)]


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
        closed = {key: self._timelines.pop(key) for key in list(itertools.islice(self._timelines, count))}
        for name, timelines in _sessions(closed).items():
            yield from self._episode(name, timelines)

    def _episode(self, name: str, timelines: list[Timeline]) -> list[Trace]:
        told = _conversation(name, timelines)
        spans = {key: span for timeline in timelines for key, span in timeline.spans.items()}
        if not any(span.output is not None for span in spans.values()):
            untyped = [span for timeline in timelines for span in timeline.untyped]
            tools = [span for span in untyped if tool_message(span.output) or told.has_called(span.name)]
            # Calls that the spans do not hold may still be in the conversation.
            if len(told) > len(tools):
                return told.traces()
            spans |= {str(span.id): span for span in tools}
        conversation, busy_until = told.without_calls(self.place), 0.0
        for span in sorted(_one_for_each_call(spans), key=lambda span: _seconds(span.start)):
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
        if output is None:
            output = span.error.partition("Traceback (most recent call last)")[0].strip()
        conversation.finished(span.name, _arguments(span.input), output, is_error=failed)


def _sessions(timelines: dict[str, Timeline]) -> dict[str, list[Timeline]]:
    """Traces by episode. Each turn of a conversation, and each call in an MCP session, is often a trace of its own."""
    sessions: dict[str, list[Timeline]] = {}
    owners: dict[str, str] = {}
    for timeline in timelines.values():
        owners |= dict.fromkeys(timeline.connections, str(timeline.session)) if timeline.session else {}
    named = set(owners.values())
    for key, timeline in timelines.items():
        linked = sorted({owners.get(each, each) for each in timeline.connections}, key=lambda n: (n not in named, n))
        name = str(timeline.session or (linked[0] if linked else key))
        sessions.setdefault(name, []).append(timeline)
        # A trace that used two servers shows that their sessions are one episode.
        if joined := set(linked) - named - {name}:
            sessions[name] += [each for other in sorted(joined) for each in sessions.pop(other, ())]
            owners = {each: name if owner in joined else owner for each, owner in owners.items()}
            owners |= dict.fromkeys(joined, name)
    return sessions


def _conversation(name: str, timelines: list[Timeline]) -> Conversation:
    """All that the models were sent. Agents may each have a history of their own, or only the latest part of one."""
    # What the conversation lacks is of no concern, so it gets a report of its own.
    told = Conversation(Place(FileReport(""), ""), name)
    for _, chat in sorted((each for timeline in timelines for each in timeline.chats), key=lambda each: each[0]):
        add_chat(part := Conversation(told.place), chat)
        told.absorb(part)
    for timeline in timelines:
        for definitions in timeline.tools.values():
            told.define(definitions)
    return told


def _one_for_each_call(spans: dict[str, ToolSpan]) -> list[ToolSpan]:
    """An agent framework, its MCP client and the server may each make a span for one call."""
    left_out = set()
    for key, span in spans.items():
        outer = spans.get(str(span.parent))
        if outer and outer is not span and outer.name == span.name:
            left_out.add(str(span.parent) if outer.output is None else key)
    return [span for key, span in spans.items() if key not in left_out]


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
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        return float(time or 0)
    return seconds(time) if read_time(time) else 0.0
