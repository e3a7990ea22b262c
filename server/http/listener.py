"""The HTTP server: it accepts connections, closes idle ones, and lets requests under way finish when it stops.

It stands in for a general ASGI server, which costs a call more than most tools do and offers no public way around that.
"""

from __future__ import annotations

import asyncio
import socket
from email.utils import formatdate

from starlette.types import ASGIApp

from toolfarm.server.http.app import FarmApp
from toolfarm.server.http.connection import Connection
from toolfarm.server.http.exchange import Exchange, Head, Request
from toolfarm.server.refusals import RefusalError

DRAIN_SECONDS = 10
# An agent may think for minutes between calls, and a client that reuses a connection just as the server closes it
# cannot tell whether its call was made.
KEEP_ALIVE_SECONDS = 600.0
BACKLOG = 4096
_TICK_SECONDS = 0.1


class HttpServer:
    def __init__(self, app: FarmApp, application: ASGIApp | None = None) -> None:
        """`application` takes the place of `app.asgi`, to put other routes in front of it."""
        self.connections: set[Connection] = set()
        self.date_header = b""
        self.heads: dict[tuple[tuple[bytes, bytes], ...], Head] = {}
        self.max_body = app.registry.settings.limits.max_body
        self.stopping = False
        self.answer_at_once = app.answer_at_once
        self._registry = app.registry
        self._application = application or app.asgi
        self._running: dict[asyncio.Task[None], tuple[Connection, Exchange]] = {}

    def stop(self) -> None:
        """May be called from any thread, or from a signal handler."""
        self.stopping = True

    async def serve(self, listener: socket.socket) -> None:
        """Serve until `stop`."""
        loop = asyncio.get_running_loop()
        accepting = await loop.create_server(lambda: Connection(self), sock=listener, backlog=BACKLOG)
        try:
            looked = loop.time()
            while not self.stopping:
                self.date_header = f"date: {formatdate(usegmt=True)}\r\n".encode()
                if (passed := loop.time() - looked) > KEEP_ALIVE_SECONDS / 60:
                    looked += passed
                    self._close_idle(passed)
                await asyncio.sleep(_TICK_SECONDS)
            accepting.close()
            await self._drain(loop.time() + DRAIN_SECONDS)
        finally:
            accepting.close()
            for connection in list(self.connections):
                connection.transport.abort()
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, asyncio.sleep(0), return_exceptions=True)

    def run_application(self, connection: Connection, request: Request) -> None:
        request.keep_alive &= not self.stopping
        exchange = Exchange(request, connection.transport, connection.ended, self.date_header)
        task = asyncio.get_running_loop().create_task(exchange.run(self._application, connection.finish))
        self._running[task] = connection, exchange
        task.add_done_callback(self._running.pop)

    def note_refusal(self, error: RefusalError) -> None:
        self._registry.note_refusal(error)

    def _close_idle(self, passed: float) -> None:
        served = {connection for connection, _ in self._running.values()}
        for connection in self.connections - served:
            connection.idle_seconds += passed
            if connection.idle_seconds > KEEP_ALIVE_SECONDS:
                connection.transport.abort()

    async def _drain(self, deadline: float) -> None:
        while self.connections and asyncio.get_running_loop().time() < deadline:
            for connection in list(self.connections):
                connection.close_if_idle()
            for connection, exchange in self._running.values():
                if exchange.is_streaming:  # A stream of events never ends by itself.
                    connection.transport.close()
            await asyncio.sleep(_TICK_SECONDS / 10)
