"""The HTTP server: requests are answered in order and alike, however their bytes arrive."""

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
from toolfarm.server.http import listener
from toolfarm.server.http.app import FarmApp
from toolfarm.server.http.connection import MAX_HEAD_BYTES

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
FRAMINGS = {
    "plain": lambda body: f"Content-Length: {len(body)}\r\n\r\n{body}",
    "chunked": lambda body: f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n",
    "from a page": lambda body: f"Origin: http://localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}",
    "offering HTTP/2": lambda body: f"{H2C}Content-Length: {len(body)}\r\n\r\n{body}",
    "chunked, offering HTTP/2": lambda body: H2C + FRAMINGS["chunked"](body),
    "with a trailer": lambda body: FRAMINGS["chunked"](body)[:-2] + "Origin: http://elsewhere.test\r\n\r\n",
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
                connection.sendall(raw(urlsplit(single.mcp_url).path, tool, "from a page", host))
                assert read_reply(stream) == reply
        assert mixed.calls() == single.calls()


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_call_skips_asgi_unless_a_page_sent_it(start, monkeypatch, framing):
    seen, gate = [], FarmApp._gate

    async def watched(app, scope, *rest):
        seen.append(scope["path"])
        await gate(app, scope, *rest)

    monkeypatch.setattr(FarmApp, "_gate", watched)
    url = start()[0].episode().mcp_url
    with connect(url) as connection, connection.makefile("rb") as stream:
        connection.sendall(raw(urlsplit(url).path, "get_order", framing))
        assert "result" in read_reply(stream)[2]
    assert (seen == ["/episodes"]) == (framing != "from a page")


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


@contextlib.contextmanager
def sent(url, data):
    with connect(url) as connection, connection.makefile("rb") as stream:
        connection.sendall(data)
        yield connection, stream


def test_the_control_api_reads_the_body_of_a_client_that_offers_http2(server):
    body = '{"task": "cancel"}'
    head = f"POST /episodes HTTP/1.1\r\nHost: localhost\r\n{H2C}Content-Length: {len(body)}\r\n\r\n"
    with sent(server.url, head.encode()) as (connection, stream):
        connection.sendall(body.encode())
        assert read_reply(stream)[2]["instruction"] == "Cancel O501."


START = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"POST /episodes HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (START + b"Big: " + b"x" * MAX_HEAD_BYTES + b"\r\n\r\n", 431),
        (START + b"Endless: " + b"x" * 2_000_000, 431),
        (START + b"a: b\r\n" * 20_000 + b"\r\n", 431),
        (b"GET /" + b"x" * 2_000_000, 431),
        (CHUNKED + b"2\r\n{}\r\n0\r\nTrailer: " + b"x" * 2_000_000, 431),
        (START + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"\x16\x03\x01 TLS", 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (b"POST /episodes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000\r\n\r\n" + b" " * 3_000_000, 413),
    ],
    ids=lambda part: str(part)[-20:],
)
def test_a_request_that_cannot_be_read_gets_its_reason_after_the_answers_before_it(server, data, status):
    with sent(server.url, START + b"\r\n" + data) as (_, stream):
        assert read_reply(stream)[2] == {"status": "ok"}
        line, _, problem = read_reply(stream)
        assert (int(line.split()[1]), sorted(problem), stream.read()) == (status, ["error", "hint"], b"")


@pytest.mark.parametrize("data", [b"GET /healthz HTTP/1.0\r\n\r\n", START + b"Connection: close\r\n\r\n" + START])
def test_a_client_that_wants_one_answer_gets_it_and_the_end_of_the_connection(server, data):
    with sent(server.url, data) as (_, stream):
        assert (read_reply(stream)[2], stream.read()) == ({"status": "ok"}, b"")


def test_a_client_that_has_stopped_sending_still_gets_its_answers(client):
    with sent(client.url, raw(urlsplit(client.episode().mcp_url).path, "get_order") * 3) as (connection, stream):
        connection.shutdown(socket.SHUT_WR)
        assert ["result" in read_reply(stream)[2] for _ in range(3)] == [True] * 3
        assert stream.read() == b""


def test_the_answer_to_head_has_no_body(server):
    with sent(server.url, START.replace(b"GET", b"HEAD") + b"\r\n" + START + b"\r\n") as (_, stream):
        assert stream.readline().startswith(b"HTTP/1.1 ")
        http.client.parse_headers(stream)
        assert read_reply(stream)[2] == {"status": "ok"}


def test_a_connection_that_stays_silent_is_closed(start, monkeypatch):
    monkeypatch.setattr(listener, "KEEP_ALIVE_SECONDS", 0.05)
    with sent(start()[0].url, START) as (_, stream), contextlib.suppress(ConnectionResetError):
        assert stream.read() == b""


def test_a_crash_in_a_route_is_a_500_and_the_server_goes_on(start, monkeypatch):
    monkeypatch.setattr(FarmApp, "_base_url", lambda *_: 1 / 0)
    web = start()[1]
    assert (web.post("/episodes").status_code, web.get("/healthz").status_code) == (500, 200)
