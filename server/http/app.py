"""The ASGI application: one gate for every request, then the fast path, the SDK or the control API."""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Callable
from typing import cast

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from toolfarm.common.values import to_json
from toolfarm.errors import ToolfarmError
from toolfarm.server.addresses import is_mcp_path, owner_of
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.session import Session
from toolfarm.server.http.access import Access, hostname
from toolfarm.server.http.asgi import JSON_TYPE, Headers, read_body, replaying, respond
from toolfarm.server.http.batches import serve_http
from toolfarm.server.http.control import control_api
from toolfarm.server.http.fast_path import FastPath
from toolfarm.server.http.protocol import addressed, mcp_server
from toolfarm.server.http.relay import RELAYED, Relay
from toolfarm.server.refusals import control_error, rpc_error
from toolfarm.server.settings import http_url

_CHALLENGE = (b"www-authenticate", b'Basic realm="toolfarm"')
_NEEDS_ROWS = re.compile(r"/episodes/([^/]+)/(?!reset$)")
_BATCH_SECONDS = 0.01
"""Calls that arrive together share a commit, but the first waits no longer than this for more to join it."""


async def _load(session: Session) -> None:
    """Bring a long episode into memory without holding up the others."""
    for _ in session.load():
        await asyncio.sleep(0)


class FarmApp:
    """Serves the registry's episodes inside `async with app.running()`.

    `api` is the FastAPI application behind the Host, Origin and token checks. Pages are added to it.
    """

    def __init__(self, registry: Registry, relay: Relay | None = None, *, direct: bool = True) -> None:
        self.registry = registry
        self._relay = relay
        self._settings = settings = registry.settings
        self._batch_began = 0.0
        self._access = Access(settings)
        server = mcp_server(registry, lambda context: cast(Request, context.request).scope["toolfarm.session"])
        self._fast_path = FastPath(registry, server.server_info_stamp) if direct else None
        self._sdk = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=settings.limits.max_body
        )
        self.api = control_api()
        self.api.state.registry, self.api.state.relay, self.api.state.base_url = registry, relay, self._base_url
        self.asgi: ASGIApp = self._gate
        if settings.allow_origins:
            origins = [origin.rstrip("/").lower() for origin in settings.allow_origins]
            self.asgi = CORSMiddleware(self._gate, origins, allow_methods=["*"], allow_headers=["*"])

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tidying = asyncio.create_task(self._tidy())
        try:
            async with self._sdk.run():
                yield
        finally:
            tidying.cancel()
            if self._relay:
                await self._relay.close()

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(min(10.0, self._settings.limits.idle_timeout / 4))
            # A little at a time, so that calls go on while a large run's episodes expire together.
            for _ in self.registry.tidy():
                await asyncio.sleep(0)

    def answer_at_once(self, path: str, headers: Headers, body: bytes, reply: Callable[[bytes], None]) -> bool:
        """Give a POST for an episode in memory to the fast path. False, with nothing done, leaves it to `asgi`."""
        sessions = self.registry.sessions
        if sessions.waiting and time.perf_counter() - self._batch_began > _BATCH_SECONDS:
            sessions.commit()
        session = sessions.cache.by_path.get(path)
        # A page's request may need CORS headers in its reply.
        if session is None or not session.is_loaded or self._fast_path is None or b"origin" in headers:
            return False
        try:
            self._access.check_place(headers.get(b"host", b""), None)
        except ToolfarmError:
            return False
        if not sessions.waiting:
            self._batch_began = time.perf_counter()
            # The loop comes to this after the other connections that have something to read.
            asyncio.get_running_loop().call_soon(sessions.commit)
        return self._fast_path.answer(session, headers, body, reply)

    async def _gate(self, scope: Scope, receive: Receive, send: Send) -> None:
        path: str = scope["path"]
        headers: Headers = dict(scope["headers"])
        is_mcp = is_mcp_path(path)
        try:
            # Probes come by whatever address the platform chose, and learn nothing.
            if path != "/healthz":
                self._access.check_place(headers.get(b"host", b""), headers.get(b"origin"))
                if not is_mcp:
                    self._access.check_token(headers.get(b"authorization", b""))
            body = await read_body(headers, receive, self._settings.limits.max_body)
            if self._relay and await self._handed_on(self._relay, scope, headers, body, send):
                return
            session = self.registry.at(path) if is_mcp else None
            if session:
                await _load(session)
            elif found := _NEEDS_ROWS.match(path):
                await _load(self.registry.get(found[1]))
            plain = scope["method"] == "POST" and len(headers) == len(scope["headers"])
            replies: list[bytes] = []
            if session and plain and self._fast_path and self._fast_path.answer(session, headers, body, replies.append):
                self.registry.sessions.commit()
                await respond(send, 200, replies[0])
                return
        except ToolfarmError as error:
            status = self.registry.note_refusal(error)
            problem = {"jsonrpc": "2.0", "id": None, "error": rpc_error(error)} if is_mcp else control_error(error)
            await respond(send, status, to_json(problem), [JSON_TYPE, _CHALLENGE] if status == 401 else [JSON_TYPE])
            return
        if session is None:
            # `curl -d` calls its body a form. The Origin check, not the type, is what keeps other sites' forms out.
            scope["headers"] = [*(pair for pair in scope["headers"] if pair[0] != b"content-type"), JSON_TYPE]
            await self.api(scope, replaying(body, receive), send)
            return
        scope["toolfarm.session"] = session
        addressed.set(session)
        await serve_http(self._sdk.handle_request, scope, body, receive, send)

    async def _handed_on(self, relay: Relay, scope: Scope, headers: Headers, body: bytes, send: Send) -> bool:
        if RELAYED in headers:
            return False
        if scope["path"] == "/episodes" and scope["method"] == "POST":
            return relay.worker == 0 and await relay.place(scope, headers, body, send)
        owner = owner_of(scope["path"], len(relay.urls))
        if owner is None or owner == relay.worker:
            return False
        await relay.hand_on(owner, scope, headers, body, send)
        return True

    def _base_url(self, scope: Scope) -> str:
        """Where the client that sent this request can reach this worker."""
        port = scope["server"][1]
        if self._settings.public_url:
            return self._settings.public_url.replace("{port}", str(port)).rstrip("/")
        headers: Headers = dict(scope["headers"])
        host = headers[b"host"].decode("latin-1")
        return http_url(hostname(host), port) if RELAYED in headers else f"http://{host}"
