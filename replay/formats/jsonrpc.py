"""Logs of MCP's own messages: bare, inside a logger's record, or after a prefix as in Claude Desktop's logs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolfarm.common.values import Json, JsonObject, to_json
from toolfarm.replay.damage import CUT_MARK
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import NO_CALL, NO_RESULT
from toolfarm.replay.formats.exchange import Exchange, Request, Server
from toolfarm.replay.formats.reader import Place, Reader, dig, first, objects
from toolfarm.replay.formats.tools import service_name
from toolfarm.replay.trace import Call, Lookup, Trace, text_result

_SERVER_PREFIX = re.compile(r"\[([^\]]+)\] (?:\[\w+\] )?Message from (?:client|server)")
_ID = re.compile(r'"id": ?(\d{1,18})')
_CUT = "a message that the logger cut short; `toolfarm record` keeps them whole"


class Wire:
    """The connections of one episode. A server that starts afresh after it was called begins the next."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._servers: dict[str, Server] = {}
        self._exchanges: dict[tuple[str, str], Exchange] = {}
        self._lines: dict[int, int] = {}
        self._calls: list[tuple[Request, str, Call]] = []
        self._lookups: list[tuple[Request, str, Lookup]] = []
        self._called: set[str] = set()
        self._cut: set[int] = set()
        self.labels: dict[str, str] = {}
        """Names for the servers that never give their own."""

    def message(self, message: JsonObject, server: str = "", session: str = "") -> Iterator[Trace]:
        if message.get("method") == "initialize" and server in self._called:
            yield from self.close()
        known = self._servers.setdefault(server, Server())
        exchange = self._exchanges.setdefault((server, session), Exchange(known))
        result, is_cut = message.get("result"), CUT_MARK.search(to_json(message).decode()) is not None
        if "method" in message and message["method"] != "notifications/tasks":
            number = len(self._lines)
            self._lines[number] = self._place.line
            exchange.request(message, number)
            if is_cut:
                self._cut.add(number)
        elif is_cut and dig(result, "tools"):
            # What is left can be valid JSON, with one tool's name and another's schema.
            self._place.skip(_CUT)
        elif result == {} or (isinstance(result, dict) and result.keys() & {"roots", "action", "model"}):
            # The client's answer to a request of the server's, whose ids are a series of their own.
            return
        elif "method" not in message and not exchange.awaits(message.get("id")):
            if isinstance(dig(result, "content"), list):
                self._place.skip(NO_CALL)
        elif finished := exchange.response(message):
            request, answer = finished
            if isinstance(answer, Call):
                answer.damaged |= request.number in self._cut
                self._calls.append((request, server, answer))
                self._called.add(server)
            elif is_cut:
                self._place.skip(_CUT)
            else:
                self._lookups.append((request, server, answer))

    def awaits(self, message: JsonObject, server: str, session: str) -> bool:
        exchange = self._exchanges.get((server, session))
        return exchange is not None and exchange.awaits(message.get("id"))

    def abandon(self, server: str, session: str, ids: list[Json]) -> None:
        """The requests with these ids that are open on this connection will get no response."""
        if exchange := self._exchanges.get((server, session)):
            exchange.abandon(map(repr, ids))

    def close(self) -> Iterator[Trace]:
        for exchange in self._exchanges.values():
            for request in exchange.unfinished():
                self._place.skip(NO_RESULT, self._lines[request.number])
        names = {key: self.labels.get(key) or service_name(server.name) for key, server in self._servers.items()}
        sizes = Counter(call.batch for _, _, call in self._calls)
        calls = []
        for _, server, call in sorted(self._calls, key=lambda entry: entry[0].number):
            call.service, call.batch = names[server], call.batch if sizes[call.batch] > 1 else None
            calls.append(call)
        lookups = [
            replace(lookup, service=names[server], after=sum(sent.number < request.number for sent, *_ in self._calls))
            for request, server, lookup in self._lookups
        ]
        tools = {names[key]: list(server.tools.values()) for key, server in self._servers.items() if server.tools}
        told = {names[key]: server.instructions for key, server in self._servers.items() if server.instructions}
        self._exchanges, self._lines, self._calls, self._called, self._cut = {}, {}, [], set(), set()
        self._lookups = []
        if calls or tools or lookups:
            yield Trace(self._place.name(), calls, tools, told, lookups=lookups)


def _is_message(value: Json) -> bool:
    return (
        isinstance(value, dict)
        and ("jsonrpc" in value or ("id" in value and value.keys() <= {"id", "method", "params", "result", "error"}))
        and bool(value.keys() & {"method", "result", "error"})
    )


def _messages(record: JsonObject) -> list[JsonObject]:
    if _is_message(record):
        return [record]
    inner = (unpacked(value) if isinstance(value, str) and "jsonrpc" in value else value for value in record.values())
    return sorted((value for value in inner if _is_message(value)), key=lambda message: "method" not in message)


class JsonRpc(Reader):
    name = "MCP JSON-RPC log"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._wire = Wire(place)

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return bool(_messages(record))

    def read(self, record: JsonObject) -> Iterator[Trace]:
        named = _SERVER_PREFIX.search(self.place.prefix)
        server = named[1] if named else first(record, "server", "service")
        server = server if isinstance(server, str) else ""
        self._wire.labels[server] = service_name(server)
        for message in _messages(record):
            yield from self._wire.message(message, server, str(first(record, "session", "session_id", "sessionId")))

    def salvage(self, text: str) -> Iterable[Trace] | None:
        if not (_SERVER_PREFIX.search(self.place.prefix) and CUT_MARK.search(text)):
            return None
        start, opening = text.partition('"content":')[0], '"text":"'
        if '"result"' in start and len(start) < 60 and (found := _ID.search(start) or _ID.search(text[-80:])):
            # That the call was made and answered is worth keeping, even without the answer.
            remains = text_result((text.partition(opening)[2] or text).rstrip())
            return self.read({"jsonrpc": "2.0", "id": int(found[1]), "result": remains})
        self.place.skip(_CUT)
        return ()

    def finish(self) -> Iterator[Trace]:
        return self._wire.close()


class Cassette(Reader):
    name = "mcp-recorder cassette"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return any(map(_messages, objects(record.get("interactions"))[:8]))

    def read(self, record: JsonObject) -> Iterator[Trace]:
        wire = Wire(self.place)
        for interaction in objects(record["interactions"]):
            for message in _messages(interaction):
                yield from wire.message(message)
        yield from wire.close()
