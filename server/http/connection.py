"""uvicorn's HTTP connection, with a way for the fast path to answer from inside the parser.

ASGI costs a call a task, a scope and two writes, which together are more than most tools cost. A small keep-alive POST
is therefore held back until its body is in. If the fast path declines it, uvicorn gets it just as it would have.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from toolfarm.server.http.asgi import Headers

_LARGEST_HELD = 1 << 16
_REPLY = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class Connection(HttpToolsProtocol):
    def __init__(self, answer: Callable[[str, Headers, bytes], bytes | None], max_body: int, **settings: Any) -> None:
        super().__init__(**settings)
        self._answer = answer
        self._largest = min(max_body, _LARGEST_HELD)
        self._held: Headers | None = None
        self._body = b""

    def on_headers_complete(self) -> None:
        headers, parser = dict(self.headers), self.parser
        if (
            parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade())
            and len(headers) == len(self.headers)
            and 0 < int(headers.get(b"content-length", 0)) <= self._largest
            # Replies must leave in order, and must not pile up for a client that does not read them.
            and (self.cycle is None or self.cycle.response_complete)
            and not (self.flow.write_paused or self.transport.is_closing())
        ):
            self._held = headers
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._held is None:
            super().on_body(body)
        else:
            self._body += body

    def on_message_complete(self) -> None:
        if self._held is not None:
            if reply := self._answer(self.url.decode("latin-1"), self._held, self._body):
                self._held, self._body = None, b""
                date = b"".join([b"%b: %b\r\n" % header for header in self.server_state.default_headers])
                self.transport.write(_REPLY % (date, len(reply), reply))
                self.on_response_complete()
                return
            self._release()
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._held is not None:
            self._release()
        super().shutdown()

    def _release(self) -> None:
        body, self._held, self._body = self._body, None, b""
        super().on_headers_complete()
        super().on_body(body)
