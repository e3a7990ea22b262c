"""JSON-RPC batches, which MCP allowed in revision 2025-03-26 only and which the SDK does not take.

A batch's messages are handed to the SDK one at a time and in order, and its replies are sent as one list.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable

from pydantic_core import from_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolfarm.common.values import Json, to_json
from toolfarm.server.http.asgi import replaying, respond

MAX_MESSAGES = 1000
_REVISIONS = (None, b"2024-11-05", b"2025-03-26")
"""Clients of those send no version header, as a rule."""


def _refusal(id: Json, message: str) -> bytes:
    return to_json({"jsonrpc": "2.0", "id": id, "error": {"code": -32600, "message": message}})


def _messages(text: bytes | str) -> list[Json]:
    """Empty unless the text is a batch."""
    try:
        messages: list[Json] = from_json(text, allow_inf_nan=False) if text.lstrip()[:1] in ("[", b"[") else []
    except ValueError:
        return []
    return messages


def _problem(message: Json) -> bytes | None:
    """The error for a message that the SDK might leave unanswered, or that may not be part of a batch."""
    if (
        not isinstance(message, dict)
        or message.get("jsonrpc") != "2.0"
        or not message.keys() & {"method", "result", "error"}
    ):
        return _refusal(None, "A batch holds JSON-RPC messages only.")
    if "method" in message and not (isinstance(message["method"], str) and type(message.get("id", 0)) in (int, str)):
        return _refusal(None, "A request needs a method, and an id that is a string or an integer.")
    if message.get("method") == "initialize":
        return _refusal(message.get("id"), "initialize cannot be part of a batch.")
    return None


_TOO_LONG = _refusal(None, f"A batch holds at most {MAX_MESSAGES} messages.")


async def serve_http(sdk: ASGIApp, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
    """Give a request to the SDK, or each message of it if it is a batch."""
    allowed = scope["method"] == "POST" and dict(scope["headers"]).get(b"mcp-protocol-version") in _REVISIONS
    messages = _messages(body) if allowed else []
    if not messages:
        await sdk(scope, replaying(body, receive), send)
        return
    if len(messages) > MAX_MESSAGES:
        await respond(send, 400, _TOO_LONG)
        return
    replies = []
    for message in messages:
        status, reply = (400, problem) if (problem := _problem(message)) else await _ask(sdk, scope, to_json(message))
        if status > 400:
            # It is about the headers, so the first message met it and none was carried out.
            await respond(send, status, reply)
            return
        replies += [reply] if reply else []
    await (respond(send, 200, b"[%b]" % b",".join(replies)) if replies else respond(send, 202, b""))


async def _ask(sdk: ASGIApp, scope: Scope, body: bytes) -> tuple[int, bytes]:
    sent: list[Message] = []

    async def keep(message: Message) -> None:
        sent.append(message)

    async def never() -> Message:
        return await asyncio.Future[Message]()

    headers = [(name, b"%d" % len(body) if name == b"content-length" else value) for name, value in scope["headers"]]
    await sdk({**scope, "headers": headers}, replaying(body, never), keep)
    return sent[0]["status"], b"".join(message.get("body", b"") for message in sent[1:])


class StdioBatches:
    """Stands for both standard input and standard output, with the methods of theirs that the SDK uses."""

    def __init__(self, lines: AsyncIterable[str], write: Callable[[str], Awaitable[object]]) -> None:
        self._lines = lines
        self._write_unlocked = write
        self._lock = asyncio.Lock()
        self._awaited: tuple[Json, asyncio.Future[str]] | None = None

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._lines:
            if not (messages := _messages(line)):
                yield line
                continue
            if len(messages) > MAX_MESSAGES:
                await self._write(_TOO_LONG.decode() + "\n")
                continue
            replies = []
            for message in messages:
                if problem := _problem(message):
                    replies.append(problem.decode())
                    continue
                if "method" in message and "id" in message:
                    self._awaited = message["id"], asyncio.Future()
                yield to_json(message).decode()
                if self._awaited:
                    replies.append(await self._awaited[1])
                    self._awaited = None
            if replies:
                await self._write(f"[{','.join(replies)}]\n")

    async def write(self, line: str) -> None:
        # The SDK answers with a null id what it could not parse.
        if self._awaited and not self._awaited[1].done() and from_json(line).get("id", ()) in (self._awaited[0], None):
            self._awaited[1].set_result(line.rstrip())
        else:
            await self._write(line)

    async def _write(self, line: str) -> None:
        async with self._lock:
            await self._write_unlocked(line)

    async def flush(self) -> None:
        """Each line was flushed as it was written."""
