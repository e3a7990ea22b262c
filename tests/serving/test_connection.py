"""Calls that are answered inside the HTTP parser, however their bytes arrive."""

import contextlib
import http.client
import json
import socket
import threading
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serving.wire import MODERN, ORDER, tool_call

from toolfarm.server import running
from toolfarm.server.http.app import FarmApp

FRAMINGS = {
    "plain": lambda body: f"Content-Length: {len(body)}\r\n\r\n{body}",
    "chunked": lambda body: f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n",
    "from a page": lambda body: f"Origin: http://localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}",
    "large": lambda body: f"Content-Length: 70000\r\n\r\n{body:70000}",
}


def raw(path, tool, framing="plain", host="localhost"):
    call = tool_call(tool, ORDER, MODERN)
    headers = call["headers"] | {"content-type": "application/json", "host": host}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}{FRAMINGS[framing](json.dumps(call['json']))}".encode()


def read_reply(stream):
    status = stream.readline()
    headers = http.client.parse_headers(stream)
    return status, sorted(headers.keys()), json.loads(stream.read(int(headers["content-length"])))


def connect(url):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["get_order", "cancel_order", "unknown"]),
            st.sampled_from(["plain", "plain", *FRAMINGS]),
            st.sampled_from(["localhost"] * 4 + ["elsewhere.test"]),
        ),
        min_size=1,
        max_size=5,
    ),
    st.lists(st.integers(0, 2000), max_size=4),
)
def test_pipelined_and_split_requests_get_the_replies_that_asgi_gives_one_by_one(client, calls, cuts):
    with client.episode() as mixed, client.episode() as single:
        with connect(client.url) as connection, connection.makefile("rb") as stream:
            data = b"".join(raw(urlsplit(mixed.mcp_url).path, *call) for call in calls)
            for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None]):
                connection.sendall(data[start:end])
            replies = [read_reply(stream) for _ in calls]
            for (tool, _, host), reply in zip(calls, replies):
                connection.sendall(raw(urlsplit(single.mcp_url).path, tool, "chunked", host))
                assert read_reply(stream) == reply
        assert mixed.calls() == single.calls()


@pytest.mark.parametrize("framing", FRAMINGS)
def test_only_a_small_plain_call_skips_asgi(start, monkeypatch, framing):
    seen, gate = [], FarmApp._gate

    async def watched(app, scope, *rest):
        seen.append(scope["path"])
        await gate(app, scope, *rest)

    monkeypatch.setattr(FarmApp, "_gate", watched)
    url = start()[0].episode().mcp_url
    with connect(url) as connection, connection.makefile("rb") as stream:
        connection.sendall(raw(urlsplit(url).path, "get_order", framing))
        assert "result" in read_reply(stream)[2]
    assert (seen == ["/episodes"]) == (framing == "plain")


def test_a_call_that_is_half_sent_when_the_server_stops_is_still_answered(farm):
    def finish_once_stopping():
        with contextlib.suppress(ConnectionResetError):
            idle.recv(1)
        slow.sendall(data[-5:])

    with contextlib.ExitStack() as stack:
        with running(farm) as server, server.client() as client:
            data = raw(urlsplit(client.episode().mcp_url).path, "get_order")
            slow, idle = (stack.enter_context(connect(server.url)) for _ in range(2))
            stream = stack.enter_context(slow.makefile("rb"))
            # In one packet, so the first one's reply shows that the second has begun.
            slow.sendall(data + data[:-5])
            first = read_reply(stream)
            threading.Thread(target=finish_once_stopping).start()
        assert read_reply(stream)[2] == first[2]
