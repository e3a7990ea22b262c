"""Recording a Streamable HTTP server through a local URL."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from urllib.parse import urlsplit

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from toolfarm.errors import ServerError
from toolfarm.replay.files.events import EventSplitter
from toolfarm.replay.formats.exchange import Exchange, carries_answer
from toolfarm.replay.record.recorder import Recorder, parse_messages
from toolfarm.replay.record.streams import Streams
from toolfarm.replay.redaction.credentials import is_secret

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# These describe one hop. Bodies are passed on decoded, so their encoding and length do too.
_HOP_HEADERS = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"host"),
    *(b"accept-encoding", b"content-length"),
}


def record_http(url: str, recorder: Recorder, *, port: int = 0, ready: Callable[[str], None] = print) -> None:
    """Serves a proxy for `url` on loopback until interrupted. `ready` gets the URL that a client should use."""
    app = recording_app(url, recorder)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ServerError(f"Port {port} cannot be used: {error.strerror}.", "Choose another with --port.") from None
    # An event stream stays open for as long as its client likes, so shutdown cannot wait for it.
    # uvicorn's other parser drops the body of a request that offers HTTP/2.
    config = uvicorn.Config(
        app, http="h11", log_level="critical", server_header=False, date_header=False, timeout_graceful_shutdown=1
    )
    with listener, contextlib.suppress(KeyboardInterrupt):
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        uvicorn.Server(config).run([listener])


def recording_app(url: str, recorder: Recorder) -> Starlette:
    """The proxy as an ASGI application, at `/mcp`."""
    try:
        target = httpx.URL(url)
    except httpx.InvalidURL:
        target = httpx.URL()
    if target.scheme not in ("http", "https") or not target.host:
        raise ServerError("--url is not an HTTP URL.", "Give the server's MCP endpoint, such as https://HOST/mcp.")
    proxy = _Proxy(target, recorder)
    routes = [
        Route(path, proxy.handle, methods=["GET", "POST", "DELETE", "OPTIONS"]) for path in ("/mcp", "/mcp/", "/")
    ]
    return Starlette(routes=routes, lifespan=proxy.lifespan)


class _Proxy:
    def __init__(self, target: httpx.URL, recorder: Recorder) -> None:
        self._target = target
        self._recorder = recorder
        self._sessions: dict[str, Streams] = {}
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=30),
            limits=httpx.Limits(max_connections=None),
            trust_env=target.host not in _LOOPBACK,
        )
        recorder.watch([target.password, *_credentials(target.params.multi_items())])

    @contextlib.asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with self._client:
            yield
        self._recorder.close()

    async def handle(self, request: Request) -> Response:
        # The real server can no longer see the Host that a page used, so DNS rebinding has to be stopped here.
        places = f"//{request.headers.get('host', '')}", request.headers.get("origin", "//localhost")
        if not all(map(_is_loopback, places)):
            return _failure(403, "toolfarm record serves only clients on this machine.")
        body, session = await request.body(), request.headers.get("mcp-session-id", "")
        streams = self._sessions.setdefault(session, Streams(self._recorder.server))
        exchange = streams.open(request.headers.get("last-event-id") if request.method == "GET" else None)
        self._recorder.watch(_credentials(request.headers.items()))
        self._recorder.from_client(exchange, body)
        try:
            reply = await self._send(request, body)
        except httpx.HTTPError as error:
            streams.close(exchange, resumable=False)
            return _failure(
                502, f"toolfarm record cannot reach {self._target.host}: {type(error).__name__}. Check --url."
            )
        if reply.status_code > 400 and exchange.is_waiting and request.method == "POST":
            self._recorder.refusals[reply.status_code] += 1
        if request.method == "DELETE" and session:
            self._sessions.pop(session, None)
        response = StreamingResponse(self._relay(reply, streams, exchange, session), reply.status_code)
        dropped = _HOP_HEADERS | {b"content-encoding"}
        response.raw_headers = [
            (name.lower(), value) for name, value in reply.headers.raw if name.lower() not in dropped
        ]
        return response

    async def _send(self, request: Request, body: bytes) -> httpx.Response:
        headers = [(name, value) for name, value in request.headers.raw if name not in _HOP_HEADERS]
        url = self._target.copy_merge_params(request.url.query) if request.url.query else self._target
        reply = await self._client.send(httpx.Request(request.method, url, headers=headers, content=body), stream=True)
        # Many servers redirect /mcp to /mcp/. A client that followed by itself would leave the recorder behind.
        moved = reply.next_request
        if (
            moved
            and reply.status_code in (307, 308)
            and (moved.url.scheme, moved.url.netloc) == (url.scheme, url.netloc)
        ):
            await reply.aclose()
            return await self._client.send(
                httpx.Request(request.method, moved.url, headers=headers, content=body), stream=True
            )
        return reply

    async def _relay(
        self, reply: httpx.Response, streams: Streams, exchange: Exchange, session: str
    ) -> AsyncIterator[bytes]:
        is_get = reply.request.method == "GET"

        async def record(data: bytes) -> None:
            for message in parse_messages(data):
                if carries_answer(reply.status_code, message):
                    addressee = streams.addressee(exchange, message) if is_get else exchange
                    await asyncio.to_thread(self._recorder.answered, addressee, message, session)

        try:
            if reply.headers.get("content-type", "").lower().startswith("text/event-stream"):
                events = EventSplitter()
                async for piece in reply.aiter_bytes():
                    for event in events.feed(piece):
                        await record(event)
                    for event_id in events.ids:
                        streams.note_event(exchange, event_id)
                    yield piece
            else:
                await record(await reply.aread())
                yield reply.content
        finally:
            streams.close(exchange, resumable=reply.is_success or is_get)
            await asyncio.shield(reply.aclose())


def _credentials(pairs: Iterable[tuple[str, str]]) -> list[str]:
    found = []
    for name, value in pairs:
        lower = name.lower()
        if lower == "cookie":
            found += [cookie.partition("=")[2] for cookie in value.split(";")]
        # Mcp-Param headers repeat a call's arguments.
        elif is_secret(name, "") or (lower.endswith(("token", "key", "secret")) and not lower.startswith("mcp-param")):
            found.append(value)
    return found


def _is_loopback(url: str) -> bool:
    try:
        return urlsplit(url).hostname in _LOOPBACK
    except ValueError:
        return False


def _failure(status: int, message: str) -> Response:
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": message}}, status)
