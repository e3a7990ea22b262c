"""HTTP archives of MCP traffic, or of requests to a model's API. Headers, cookies and query strings are not kept."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from urllib.parse import parse_qs, urlsplit

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.events import EventSplitter
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.jsonrpc import Wire
from toolfarm.replay.formats.messages import Chats
from toolfarm.replay.formats.reader import Reader, dig, objects
from toolfarm.replay.trace import Trace


class Har(Reader):
    name = "HAR"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(dig(record, "log", "entries"), list)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        wire, chats = Wire(self.place), Chats(self.place)
        entries = sorted(objects(record["log"]["entries"]), key=lambda entry: str(entry.get("startedDateTime")))
        # The older SSE transport answers on one long GET, which comes in the archive before the requests.
        streamed: dict[str, list[JsonObject]] = {}
        for entry in entries:
            url = urlsplit(str(dig(entry, "request", "url")))
            host = url.netloc.rpartition("@")[2]
            sent, received = _bodies(dig(entry, "request", "postData")), _bodies(dig(entry, "response", "content"))
            if not sent:
                streamed.setdefault(host, []).extend(message for message in received if "jsonrpc" in message)
            elif "jsonrpc" not in sent[0]:
                exchange = {"request": sent[0], "response": received[0] if len(received) == 1 else {}}
                if chats.matches(exchange):
                    yield from chats.read(exchange)
            elif dig(entry, "response", "status") not in (401, 403, 404, 429):
                headers = {
                    str(field.get("name")).lower(): field.get("value")
                    for field in objects(dig(entry, "request", "headers"))
                }
                session = str(headers.get("mcp-session-id") or parse_qs(url.query))
                for message in sent + (received or _replies(sent, streamed.get(host, []))):
                    yield from wire.message(message, host + url.path.rstrip("/"), session)
        for reply in (reply for stream in streamed.values() for reply in stream):
            if "result" in reply:
                self.place.skip("an MCP response whose request is missing or not JSON")
        yield from wire.close()
        yield from chats.finish()


def _replies(requests: list[JsonObject], stream: list[JsonObject]) -> list[JsonObject]:
    replies = []
    for request in requests:
        if "method" in request and "id" in request:
            fitting = (reply for reply in stream if reply.get("id") == request["id"] and "method" not in reply)
            if reply := next(fitting, None):
                stream.remove(reply)
                replies.append(reply)
    return replies


def _bodies(body: Json) -> list[JsonObject]:
    """The JSON objects in a body, which may be one, a batch or a stream of events."""
    text = dig(body, "text")
    if not isinstance(text, str):
        return []
    if body.get("encoding") == "base64":
        try:
            text = base64.b64decode(text).decode(errors="replace")
        except ValueError:
            return []
    is_json = text.lstrip()[:1] in ("{", "[")
    pieces = [text] if is_json else [event.decode() for event in EventSplitter().feed(text.encode() + b"\n\n")]
    return [item for value in map(unpacked, pieces) for item in objects(value if isinstance(value, list) else [value])]
