"""One request that has been read whole, handed to an ASGI application, and its response written as HTTP/1.1."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from http.client import responses
from urllib.parse import unquote

import httptools
from starlette.types import ASGIApp, Message, Scope

from toolfarm.common.values import to_json
from toolfarm.server.http.asgi import respond
from toolfarm.server.logs import log

_CRASH = to_json({"error": "toolfarm failed while answering.", "hint": "The server's log has the details."})
_BAD_TARGET = to_json({"error": "The request's path is not valid.", "hint": "Percent-encode it."})


def status_line(status: int) -> bytes:
    return f"HTTP/1.1 {status} {responses.get(status, '')}\r\n".encode()


class Head:
    """A request's headers, and what follows from them. Requests that are alike share one, so do not change it."""

    __slots__ = ("expects_continue", "fields", "headers", "is_plain", "length", "size")

    def __init__(self, received: Iterable[tuple[bytes, bytes]]) -> None:
        self.fields = [(name.lower(), value.rstrip(b" \t")) for name, value in received]
        self.headers = dict(self.fields)
        self.size = sum(len(name) + len(value) + 4 for name, value in self.fields)
        self.length = int(self.headers.get(b"content-length", 0))
        self.expects_continue = self.headers.get(b"expect", b"").lower() == b"100-continue"
        self.is_plain = len(self.headers) == len(self.fields)
        """Whether no header is repeated."""


class Request:
    __slots__ = ("body", "head", "keep_alive", "method", "target", "version")

    def __init__(self, method: bytes, target: bytes, version: str, head: Head, keep_alive: bool) -> None:
        self.method = method
        self.target = target
        self.version = version
        self.head = head
        self.keep_alive = keep_alive and version == "1.1"
        self.body = bytearray()


class Exchange:
    def __init__(
        self, request: Request, transport: asyncio.Transport, ended: asyncio.Event, date_header: bytes
    ) -> None:
        self.request = request
        self.is_streaming = False
        """Whether a response of unknown length, such as a stream of events, has begun."""
        self._transport = transport
        self._ended = ended
        self._date_header = date_header
        self._unread = True
        self._head: bytes | None = None
        """None until the response starts, and empty once it is written."""
        self._finish: Callable[[bool], None] | None = None

    async def run(self, application: ASGIApp, finish: Callable[[bool], None]) -> None:
        """`finish` is told when the response is complete, and whether the connection may be used again."""
        self._finish = finish
        try:
            if scope := self._scope():
                await application(scope, self._receive, self._send)
            else:
                await respond(self._send, 400, _BAD_TARGET)
        except Exception:
            log(logging.ERROR, "request crashed", trace=True)
            if self._head is None:
                await respond(self._send, 500, _CRASH)
        finally:
            self._complete(keep_alive=False)

    def _scope(self) -> Scope | None:
        request = self.request
        try:
            url = httptools.parse_url(request.target)
            path = (url.path or b"/").decode("ascii")
        except (httptools.HttpParserInvalidURLError, ValueError):
            return None
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": request.version,
            "method": request.method.decode(),
            "scheme": "http",
            "root_path": "",
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": url.query or b"",
            "headers": list(request.head.fields),
            "server": (self._transport.get_extra_info("sockname") or ("", 0))[:2],
        }

    async def _receive(self) -> Message:
        if self._unread:
            self._unread = False
            return {"type": "http.request", "body": bytes(self.request.body)}
        if self._finish:
            await self._ended.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start(message["status"], list(message.get("headers", ())))
        elif self._finish:
            body, is_last = message.get("body", b""), not message.get("more_body")
            if self.request.method == b"HEAD":
                body = b""
            elif self.is_streaming and self.request.version == "1.1":
                body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + (b"0\r\n\r\n" if is_last else b"")
            self._write(body)
            if is_last:
                self._complete(self.request.keep_alive)

    def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        lines = [b"%b: %b" % (name, value) for name, value in headers]
        if any(b"\n" in line or b"\r" in line for line in lines):
            raise ValueError("a header of the response holds a line break")
        self.is_streaming = status not in (204, 304) and all(name.lower() != b"content-length" for name, _ in headers)
        if self.is_streaming and self.request.version == "1.1":
            lines.append(b"transfer-encoding: chunked")
        if not self.request.keep_alive:
            lines.append(b"connection: close")
        self._head = status_line(status) + self._date_header + b"".join(line + b"\r\n" for line in lines) + b"\r\n"
        if self.is_streaming:
            self._write(b"")

    def _write(self, body: bytes) -> None:
        data, self._head = (self._head or b"") + body, b""
        if data and not self._transport.is_closing():
            self._transport.write(data)

    def _complete(self, keep_alive: bool) -> None:
        if finish := self._finish:
            self._finish = None
            finish(keep_alive)
