"""Several workers as one farm. Each holds its own episodes, and hands on a request for another's."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Sequence

import httpx
from starlette.types import Scope, Send

from toolfarm.common.values import JsonObject
from toolfarm.server.http.asgi import Headers, respond
from toolfarm.server.refusals import RefusalError

RELAYED = b"x-toolfarm-relayed"
_PER_HOP = {b"connection", b"content-length", b"transfer-encoding", b"expect", b"date", b"server", b"keep-alive"}


class Relay:
    """`urls` may change while it is in use, and holds None for a worker that is down."""

    def __init__(self, worker: int, urls: Sequence[str | None], *, same_host: bool = True) -> None:
        self.worker = worker
        self.urls = urls
        # A worker on another machine goes by its own address. This one has already checked the client's.
        self._dropped = _PER_HOP if same_host else _PER_HOP | {b"host", b"origin"}
        self._turns = itertools.cycle(range(len(urls)))
        # httpx's pool takes time in the square of the requests that wait in it, so they wait here.
        self._slots = [asyncio.Semaphore(4) for _ in urls]
        self._http = httpx.AsyncClient(trust_env=False, timeout=httpx.Timeout(60, connect=5))

    async def hand_on(self, owner: int, scope: Scope, headers: Headers, body: bytes, send: Send) -> None:
        await self._answer_with(await self._send(owner, scope, headers, body), send)

    async def place(self, scope: Scope, headers: Headers, body: bytes, send: Send) -> bool:
        """Give a new episode to the next worker that is up and has room. False if that is this one."""
        while (owner := next(self._turns)) != self.worker:
            try:
                response = await self._send(owner, scope, headers, body)
            except RefusalError:
                continue
            if response.status_code != 429:
                await self._answer_with(response, send)
                return True
        return False

    async def others(self, scope: Scope) -> list[JsonObject]:
        """The lists with which the other workers that are up answer this GET, joined."""
        headers = dict(scope["headers"])
        others = [] if RELAYED in headers else [other for other in range(len(self.urls)) if other != self.worker]
        answers = await asyncio.gather(*(self._send(o, scope, headers, b"") for o in others), return_exceptions=True)
        return [item for a in answers if isinstance(a, httpx.Response) and a.is_success for item in a.json()]

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(self, owner: int, scope: Scope, headers: Headers, body: bytes) -> httpx.Response:
        target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        sent = [(name, value) for name, value in headers.items() if name not in self._dropped] + [(RELAYED, b"1")]
        async with self._slots[owner]:
            if base := self.urls[owner]:
                try:
                    url = httpx.URL(base).copy_with(raw_path=target)
                except httpx.InvalidURL:
                    raise RefusalError(404, "There is nothing at this path.") from None
                with contextlib.suppress(httpx.TransportError):
                    return await self._http.request(scope["method"], url, headers=sent, content=body)
        raise RefusalError(
            503,
            f"Worker {owner}, which holds this episode, does not answer.",
            "Try again shortly. With --state-dir, its episodes come back when it does.",
        )

    @staticmethod
    async def _answer_with(response: httpx.Response, send: Send) -> None:
        headers = [(name, value) for name, value in response.headers.raw if name.lower() not in _PER_HOP]
        await respond(send, response.status_code, response.content, headers)
