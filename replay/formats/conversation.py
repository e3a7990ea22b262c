"""Assembling one episode from calls and results that a log holds apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay import limits
from toolfarm.replay.canonical import encoded
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.reader import Place, dig
from toolfarm.replay.formats.results import as_result, text_of
from toolfarm.replay.formats.tools import as_tools, split_name
from toolfarm.replay.trace import Call, Trace, result_text

NO_RESULT = "a call without a result; record until the calls have finished"
NO_CALL = "a result without a call"
NO_NAME = "a call without a tool name"
BAD_ARGUMENTS = "a call whose arguments are not a JSON object"

_OTHER_ROLES = ("assistant", "model", "agent", "gpt", "tool", "function", "function_call")


def as_arguments(arguments: Json) -> JsonObject | None:
    """Arguments as an object, whether they were logged as one, as its text, or not at all."""
    if arguments is None or (isinstance(arguments, str) and arguments.strip() in ("", "null")):
        return {}
    value = unpacked(arguments)
    return value if isinstance(value, dict) else None


@dataclass(slots=True, eq=False)
class _Sent:
    id: str | None
    name: Json
    line: int
    batch: int | str
    call: Call | None
    """None for an unusable call, which still has to claim its result."""


class Conversation:
    def __init__(self, place: Place, given_id: Json = None, service: str = "") -> None:
        self.place = place
        self._given_id = given_id
        self.service = service
        self._sent: list[_Sent] = []
        self._waiting: list[_Sent] = []
        self._batch = 0
        self._seen: set[Json] = set()
        self._tools: dict[str, dict[str, JsonObject]] = {}
        self._instructions: dict[str, str] = {}
        self._user_messages: list[str] = []

    def __len__(self) -> int:
        """Calls so far, answered or not."""
        return len(self._sent)

    @property
    def awaited(self) -> int:
        return len(self._waiting)

    def is_new(self, record_id: Json) -> bool:
        """False for a record that the log has given before."""
        known = record_id in self._seen
        if record_id is not None:
            self._seen.add(record_id)
        return not known

    def find(self, id: Json) -> Call | None:
        """The latest call with this id, answered or not."""
        return next((sent.call for sent in reversed(self._sent) if sent.id == str(id)), None)

    def has_called(self, name: Json) -> bool:
        return any(sent.name == name for sent in self._sent)

    def absorb(self, other: Conversation) -> None:
        """Adds the answered calls and the messages of another telling, apart from those that this one has already."""

        def told(sent: _Sent) -> bytes:
            return encoded(sent.call and [sent.name, sent.call.arguments, result_text(sent.call.result)])

        known, said = Counter(map(told, self._sent)), Counter(self._user_messages)
        self.next_batch()
        for sent in other._sent:
            known[key := told(sent)] -= 1
            if known[key] < 0 and sent.call and sent.call.result:
                self._sent.append(replace(sent, batch=f"{self._batch}.{sent.batch}"))
        for text in other._user_messages:
            said[text] -= 1
            self._user_messages += [text] * (said[text] < 0)
        self._instructions = other._instructions | self._instructions
        for service, named in other._tools.items():
            self.define(list(named.values()), service)

    def without_calls(self, place: Place) -> Conversation:
        other = Conversation(place, self._given_id, self.service)
        other._tools, other._instructions, other._user_messages = self._tools, self._instructions, self._user_messages
        return other

    def lone_argument(self, name: Json, text: str) -> str | None:
        """The name of the argument that a tracer logged as nothing but this text, if a call or a schema shows it."""
        for sent in self._sent:
            if sent.name == name and sent.call and list(sent.call.arguments.values()) == [text]:
                return next(iter(sent.call.arguments))
        service, tool = split_name(str(name))
        schema = dig(self._tools, service or self.service, tool, "inputSchema")
        names = dig(schema, "required") or dig(schema, "properties") or ()
        return str(next(iter(names))) if len(names) == 1 and not isinstance(unpacked(text), dict) else None

    def said(self, role: Json, content: Json) -> None:
        role = str(role).strip().lower()
        if role in ("system", "developer"):
            self.instruct(content)
        elif role in ("user", "human"):
            self.user(content)
        elif role not in _OTHER_ROLES and text_of(content):
            self.place.skip("the text of a message whose role toolfarm does not know")

    def user(self, content: Json) -> None:
        if text := text_of(content):
            self._user_messages.append(text)

    def instruct(self, content: Json, service: str = "") -> None:
        if text := text_of(content):
            self._instructions.setdefault(service or self.service, text)

    def define(self, definitions: Json, service: str = "") -> None:
        for tool in as_tools(definitions):
            named, name = ("", tool["name"]) if service else split_name(tool["name"])
            known = self._tools.setdefault(service or named or self.service, {})
            known[name] = {**known.get(name, {}), **tool, "name": name}

    def next_batch(self) -> None:
        """Calls after this were not sent together with those before it. A result has the same effect."""
        self._batch += 1

    def call(
        self, id: Json, name: Json, arguments: Json, *, service: Json = "", by_user: bool = False, batch: Json = None
    ) -> Call | None:
        call, parsed = None, as_arguments(arguments)
        if not isinstance(name, str) or not name:
            self.place.skip(NO_NAME)
        elif parsed is None:
            self.place.skip(BAD_ARGUMENTS)
        else:
            named, tool = (service, name) if service and isinstance(service, str) else split_name(name)
            call = Call(tool, parsed, {}, named or self.service, by_user=by_user)
        sent = _Sent(
            None if id in (None, "") else str(id),
            name,
            self.place.line,
            batch if isinstance(batch, str) else self._batch,
            call,
        )
        self._sent.append(sent)
        self._waiting.append(sent)
        return call

    def result(
        self, id: Json, output: Json, *, is_error: Json = False, name: Json = None, other_id: Json = None
    ) -> Call | None:
        """Gives a call the output that a client logged for it. `other_id` may be the call's or the message's own."""
        if id is None and any(sent.id == str(other_id) for sent in self._waiting):
            id = other_id
        failed = bool(is_error) and str(is_error).lower() not in ("false", "0")
        return self.answer(id, as_result(output, failed), name=name)

    def answer(self, id: Json, result: JsonObject, *, name: Json = None) -> Call | None:
        """Gives a call its CallToolResult."""
        self.next_batch()
        sent = self._claim(None if id in (None, "") else str(id), name)
        if sent is None:
            self.place.skip(NO_CALL)
            return None
        self._waiting.remove(sent)
        if sent.call:
            sent.call.result = result
        return sent.call

    def finished(
        self, name: Json, arguments: Json, output: Json, *, is_error: Json = False, service: Json = ""
    ) -> Call | None:
        """Adds a call that the log holds together with its output."""
        call = self.call(None, name, arguments, service=service)
        self._waiting.pop()
        if call:
            call.result = as_result(output, bool(is_error))
        return call

    def _claim(self, id: str | None, name: Json) -> _Sent | None:
        # Ids repeat and go missing. A result answers the latest batch that could be meant, and in it the first call.
        fitting = [sent for sent in self._waiting if id is not None and sent.id == id]
        fitting = fitting or [sent for sent in self._waiting if id is None or sent.id is None]
        if not fitting:
            return None
        fitting = [sent for sent in fitting if sent.name == name] or fitting
        return next(sent for sent in fitting if sent.batch == fitting[-1].batch)

    def traces(self) -> list[Trace]:
        """The episode, unless it holds neither a call nor a definition."""
        for sent in self._waiting:
            if sent.call:
                self.place.skip(NO_RESULT, sent.line)
        done = [(sent.batch, sent.call) for sent in self._sent if sent.call and sent.call.result]
        if not done and not self._tools:
            return []
        parallel = [batch for batch, size in Counter(batch for batch, _ in done).items() if size > 1]
        numbers = {batch: number for number, batch in enumerate(parallel)}
        for batch, call in done:
            call.batch = numbers.get(batch)
        tools = {service: list(named.values()) for service, named in self._tools.items()}
        calls = [call for _, call in done]
        return [Trace(self.place.name(self._given_id), calls, tools, self._instructions, self._user_messages)]


class Conversations:
    """The episodes that are open in a log which interleaves them."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._open: dict[str, Conversation] = {}

    def __getitem__(self, session: Json) -> Conversation:
        if repr(session) not in self._open:
            self._open[repr(session)] = Conversation(self._place, session)
        return self._open[repr(session)]

    def overflow(self) -> Iterator[Trace]:
        if len(self._open) > limits.MAX_OPEN:
            yield from self._open.pop(next(iter(self._open))).traces()

    def close(self) -> Iterator[Trace]:
        while self._open:
            yield from self._open.pop(next(iter(self._open))).traces()
