"""The little of ASGI that the server speaks without a framework."""

from __future__ import annotations

from collections.abc import Iterable

from starlette.types import Message, Receive, Send

from toolfarm.server.refusals import RefusalError

Headers = dict[bytes, bytes]
JSON_TYPE = (b"content-type", b"application/json")


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    """The whole body. One that is too large is refused as soon as that is known, before it has all arrived."""
    body: bytes = b""
    if int(headers.get(b"content-length", 0)) <= limit:
        while len(body) <= limit:
            message = await receive()
            if message["type"] != "http.request":
                raise RefusalError(400, "The client left before its request was complete.")
            body += bytes(message.get("body", b""))
            if not message.get("more_body") and len(body) <= limit:
                return body
    raise RefusalError(
        413, f"The request is larger than {limit} bytes.", "Send less, or start the server with a larger --max-body."
    )


def replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` for an inner application, which gives once more a body that was already read."""
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return pending.pop() if pending else await receive()

    return again


async def respond(send: Send, status: int, body: bytes, headers: Iterable[tuple[bytes, bytes]] = (JSON_TYPE,)) -> None:
    length = [] if status == 204 else [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": [*headers, *length]})
    await send({"type": "http.response.body", "body": body})
