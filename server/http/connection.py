"""One HTTP/1.1 connection: llhttp parses its requests, which are answered one at a time and in order.

A request is read whole before anything is done about it. It then goes to the fast path, which costs no task, or else to
the ASGI application.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Protocol, cast

import httptools

from toolfarm.common.values import to_json
from toolfarm.server.http.asgi import Headers
from toolfarm.server.http.exchange import Head, Request, status_line
from toolfarm.server.refusals import RefusalError, control_error

MAX_HEAD_BYTES = 1 << 16
"""Of a request's line and headers together."""
_LINGER_SECONDS = 10
_HEADS_KEPT, _LARGEST_KEPT = 1024, 1024
_JSON_REPLY = b"%b%b%bcontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_OK = status_line(200)


class Host(Protocol):
    """What a connection needs of its server."""

    connections: set[Connection]
    date_header: bytes
    heads: dict[tuple[tuple[bytes, bytes], ...], Head]
    max_body: int
    stopping: bool

    @property
    def answer_at_once(self) -> Callable[[str, Headers, bytes, Callable[[bytes], None]], bool]: ...
    def run_application(self, connection: Connection, request: Request) -> None: ...
    def note_refusal(self, error: RefusalError) -> None: ...


class _StopParsing(Exception):
    pass


class Connection(asyncio.Protocol):
    def __init__(self, host: Host) -> None:
        self.host = host
        self.idle_seconds = 0.0
        """The server counts it up, and any traffic puts it back."""
        self.ended = asyncio.Event()
        """Set once the client has sent all that it will."""
        self._parser = httptools.HttpRequestParser(self)
        self._waiting: deque[Request | RefusalError] = deque()
        self._busy = self._blocked = self._paused = False
        self._deaf = False
        """Whether the rest of the input is thrown away."""
        self._owes_continue = False
        self._target = b""
        self._fields: list[tuple[bytes, bytes]] = []
        self._request: Request | None = None
        self._unparsed = 0
        """Bytes received since the parser last finished a head, a piece of a body or a request."""
        self._head_again = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.host.connections.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self.host.connections.discard(self)
        self._waiting.clear()
        self.ended.set()
        del self._parser  # It refers to this connection.

    def eof_received(self) -> bool:
        """A client that has stopped sending may still be waiting for its answer."""
        self.ended.set()
        return self._busy or bool(self._waiting)

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        asyncio.get_running_loop().call_soon(self._advance)

    def data_received(self, data: bytes) -> None:
        self.idle_seconds = 0.0
        self._unparsed += len(data)
        while data and not self._deaf:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                # The offer of another protocol, such as HTTP/2, is declined by answering in this one. The parser has
                # stopped before the body, so a new one is given the request without the offer.
                data, self._head_again = self._head_again + data[upgrade.args[0] :], b""
                self._parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError as error:
                if not self._deaf:
                    self._last(RefusalError(400, f"This is not valid HTTP/1.1: {error}.", "Use an http:// URL."))
        if self._unparsed > MAX_HEAD_BYTES and not self._deaf:
            self._last(_head_too_large())
        self._advance()

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields.append((name, value))

    def on_headers_complete(self) -> None:
        parser, target, fields = self._parser, self._target, tuple(self._fields)
        head, self._unparsed = self.host.heads.get(fields) or self._new_head(fields), 0
        method, version = parser.get_method(), parser.get_http_version()
        if len(target) + head.size > MAX_HEAD_BYTES:
            raise self._last(_head_too_large())
        if parser.should_upgrade():
            if method == b"CONNECT":
                raise self._last(RefusalError(400, "This server is not a proxy.", "Connect to it directly."))
            lines = [b"%b: %b\r\n" % field for field in head.fields if field[0] != b"upgrade"]
            self._head_again = b"%b %b HTTP/%b\r\n%b\r\n" % (method, target, version.encode(), b"".join(lines))
            return
        request = self._request = Request(method, target, version, head, parser.should_keep_alive())
        if head.length > self.host.max_body:
            raise self._last(request)  # The application refuses it, in the form that its path calls for.
        self._owes_continue = head.expects_continue

    def on_body(self, part: bytes) -> None:
        self._unparsed = 0
        if request := self._request:
            request.body += part
            if len(request.body) > self.host.max_body:
                raise self._last(request)

    def on_message_complete(self) -> None:
        if self._request:
            self._waiting.append(self._request)
        self._request, self._target, self._unparsed, self._owes_continue = None, b"", 0, False
        self._fields.clear()

    def close_if_idle(self) -> None:
        if not (self._busy or self._waiting or self._target):
            self.transport.close()

    def finish(self, keep_alive: bool) -> None:
        """The answer to the current request is written."""
        self._busy, self.idle_seconds = False, 0.0
        if not keep_alive:
            self._close()
        elif self._waiting or self._paused or self._owes_continue or self.host.stopping or self.ended.is_set():
            # Not at once, so that a client that sends many requests ahead takes turns with the others.
            asyncio.get_running_loop().call_soon(self._advance)

    def _new_head(self, fields: tuple[tuple[bytes, bytes], ...]) -> Head:
        """Clients send the same few sets of headers over and over, so what was made of one is kept."""
        head, heads = Head(fields), self.host.heads
        if len(heads) >= _HEADS_KEPT:
            heads.clear()
        if head.size <= _LARGEST_KEPT:
            heads[fields] = head
        return head

    def _last(self, request: Request | RefusalError) -> _StopParsing:
        """Answer this and then close, without reading any more."""
        if isinstance(request, Request):
            request.keep_alive = False
        self._waiting.append(request)
        self._deaf, self._owes_continue, self._target = True, False, b""
        return _StopParsing()

    def _advance(self) -> None:
        if self.transport.is_closing():
            return
        if not (self._busy or self._blocked):
            if self._waiting:
                self._busy = True
                self._answer(self._waiting.popleft())
            elif self._owes_continue:
                self._owes_continue = False
                self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            elif self.ended.is_set() or (self.host.stopping and not self._target):
                self.transport.close()
        # Requests must not pile up behind one that is slow, or for a client that does not read its answers.
        if self._paused != bool(self._waiting) and not self.transport.is_closing():
            self._paused = not self._paused
            (self.transport.pause_reading if self._paused else self.transport.resume_reading)()

    def _answer(self, request: Request | RefusalError) -> None:
        if isinstance(request, RefusalError):
            self.host.note_refusal(request)
            self._write(status_line(request.status), to_json(control_error(request)), b"connection: close\r\n")
            self.finish(keep_alive=False)
        elif not (
            request.method == b"POST"
            and request.keep_alive
            and request.head.is_plain
            and self.host.answer_at_once(
                request.target.decode("latin-1"), request.head.headers, bytes(request.body), self._reply
            )
        ):
            self.host.run_application(self, request)

    def _reply(self, body: bytes) -> None:
        self._write(_OK, body)
        self.finish(keep_alive=True)

    def _write(self, status: bytes, body: bytes, headers: bytes = b"") -> None:
        if not self.transport.is_closing():
            self.transport.write(_JSON_REPLY % (status, self.host.date_header, headers, len(body), body))

    def _close(self) -> None:
        self._waiting.clear()
        if not self._deaf or self.ended.is_set() or self.transport.is_closing():
            self.transport.close()
            return
        # Closing while the client still sends would reset the connection, and lose the answer that says why.
        self.transport.write_eof()
        loop = asyncio.get_running_loop()
        loop.call_soon(self._advance)
        loop.call_later(_LINGER_SECONDS, self.transport.close)


def _head_too_large() -> RefusalError:
    return RefusalError(
        431, f"The request's line and headers are larger than {MAX_HEAD_BYTES} bytes.", "Send fewer or shorter ones."
    )
