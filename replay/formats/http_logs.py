"""HTTP archives and vcrpy cassettes, of MCP traffic or of requests to a model. Only the bodies are kept."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay import limits
from toolfarm.replay.files.archives import GZIP
from toolfarm.replay.files.events import EventSplitter
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.exchange import carries_answer
from toolfarm.replay.formats.jsonrpc import Wire
from toolfarm.replay.formats.messages import Chats
from toolfarm.replay.formats.reader import Place, Reader, dig, first, objects
from toolfarm.replay.trace import Trace

_UNREADABLE = "a body that is neither text nor gzip; record with decode_compressed_response=True"


class RoundTrip(NamedTuple):
    url: Json
    session: Json
    """The request's Mcp-Session-Id."""
    sent: list[JsonObject]
    status: Json
    received: list[JsonObject]


class Har(Reader):
    name = "HAR"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(dig(record, "log", "entries"), list)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        entries = sorted(objects(record["log"]["entries"]), key=lambda entry: str(entry.get("startedDateTime")))
        return _read(self.place, map(self._round_trip, entries))

    def _round_trip(self, entry: JsonObject) -> RoundTrip:
        headers = {str(each.get("name")): each.get("value") for each in objects(dig(entry, "request", "headers"))}
        sent, received = (
            _messages(_decoded(body.get("text")) if dig(body, "encoding") == "base64" else dig(body, "text"))
            for body in (dig(entry, "request", "postData"), dig(entry, "response", "content"))
        )
        return RoundTrip(
            dig(entry, "request", "url"), _session(headers), sent, dig(entry, "response", "status"), received
        )


class Vcr(Reader):
    name = "vcrpy cassette"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return any(dig(each, "request", "uri") for each in objects(record.get("interactions"))[:1])

    def read(self, record: JsonObject) -> Iterator[Trace]:
        return _read(self.place, map(self._round_trip, objects(record["interactions"])))

    def _round_trip(self, interaction: JsonObject) -> RoundTrip:
        request, response = interaction.get("request") or {}, interaction.get("response") or {}
        status = dig(response, "status", "code") or response.get("status_code")
        session = _session(request.get("headers") or {})
        return RoundTrip(request.get("uri"), session, self._body(request), status, self._body(response))

    def _body(self, message: JsonObject) -> list[JsonObject]:
        # `parsed_body` is pydantic-ai's own, and `content` is how vcrpy saved httpx's responses before version 6.
        body = first(message, "parsed_body", "body", "content")
        body = body["string"] if isinstance(body, dict) and body.keys() == {"string"} else body
        if isinstance(body, dict) and body.keys() == {"base64"} and (body := _decoded(body["base64"])) is None:
            self.place.skip(_UNREADABLE)
        return _messages(json.dumps(body) if isinstance(body, dict | list) else body)


def _read(place: Place, trips: Iterable[RoundTrip]) -> Iterator[Trace]:
    wire, chats = Wire(place), Chats(place)
    # The older SSE transport answers on one long GET, which comes in the log before the requests.
    streamed: dict[str, list[JsonObject]] = {}
    for trip in trips:
        url = urlsplit(str(trip.url))
        host = url.netloc.rpartition("@")[2]
        server, session = host + url.path.rstrip("/"), str(trip.session or parse_qs(url.query))
        answers = [message for message in trip.received if carries_answer(trip.status, message)]
        if not trip.sent:
            for message in (message for message in answers if "jsonrpc" in message):
                if wire.awaits(message, server, session):
                    yield from wire.message(message, server, session)
                else:
                    streamed.setdefault(host, []).append(message)
        elif "jsonrpc" not in trip.sent[0]:
            # A stream of the Responses API ends with an event that holds the whole response.
            whole = answers[0] if len(answers) == 1 else dig(answers[-1], "response") if answers else None
            if chats.matches(exchange := {"request": trip.sent[0], "response": whole or {}}):
                yield from chats.read(exchange)
        elif answers or carries_answer(trip.status, None):
            # An id that comes again does not make this request's own response doubtful.
            wire.abandon(server, session, [message.get("id") for message in trip.sent if "method" in message])
            for message in trip.sent + (answers or _replies(trip.sent, streamed.get(host, []))):
                yield from wire.message(message, server, session)
    for reply in (reply for stream in streamed.values() for reply in stream):
        if "result" in reply:
            place.skip("an MCP response whose request is missing or not JSON")
    yield from wire.close()
    yield from chats.finish()


def _session(headers: JsonObject) -> Json:
    value = next((value for name, value in headers.items() if str(name).lower() == "mcp-session-id"), None)
    return value[0] if isinstance(value, list) and value else value


def _replies(requests: list[JsonObject], stream: list[JsonObject]) -> list[JsonObject]:
    replies = []
    for request in requests:
        if "method" in request and "id" in request:
            fitting = (reply for reply in stream if reply.get("id") == request["id"] and "method" not in reply)
            if reply := next(fitting, None):
                stream.remove(reply)
                replies.append(reply)
    return replies


def _decoded(encoded: Json) -> str | None:
    """The text in a base64 body, which may be gzipped."""
    try:
        data = base64.b64decode(str(encoded))
        if data.startswith(GZIP):
            data = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(data, limits.max_record())
        return data.decode()
    except (ValueError, zlib.error):
        return None


def _messages(text: Json) -> list[JsonObject]:
    """The JSON objects in a body, which may be one, a batch or a stream of events."""
    if not isinstance(text, str):
        return []
    is_json = text.lstrip()[:1] in ("{", "[")
    pieces = [text] if is_json else [event.decode() for event in EventSplitter().feed(text.encode() + b"\n\n")]
    return [item for value in map(unpacked, pieces) for item in objects(value if isinstance(value, list) else [value])]
