"""A load generator on raw sockets. An HTTP library would cost more than the server that it is measuring."""

import asyncio
import json
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httptools
import uvloop

MODERN, LEGACY = "2026-07-28", "2025-11-25"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "benchmark", "version": "1"},
}


def request(method, path, body=None, headers=()):
    data = b"" if body is None else json.dumps(body).encode()
    lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1:1", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(data)}", "", ""]).encode() + data


def tool_call(url, tool, arguments, version=MODERN):
    params = {"name": tool, "arguments": arguments}
    headers = ["Accept: application/json, text/event-stream", f"MCP-Protocol-Version: {version}"]
    if version == MODERN:
        params["_meta"] = ENVELOPE
        headers += ["Mcp-Method: tools/call", f"Mcp-Name: {tool}"]
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return request("POST", urlsplit(url).path, body, headers)


@dataclass
class Outcome:
    replies: list = field(default_factory=list)
    latencies: list = field(default_factory=list)
    seconds: float = 0.0
    cpu: float = 0.0
    """The server's, in the kernel and outside it."""

    @property
    def cpu_us(self):
        return self.cpu / len(self.replies) * 1e6

    def percentile_ms(self, share):
        return sorted(self.latencies)[int(share * len(self.latencies))] * 1e3


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpResponseParser(self)
        self.answered = None

    def connection_lost(self, _):
        if self.answered and not self.answered.done():
            self.answered.set_exception(ConnectionError("the server hung up"))

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, data):
        self.body += data

    def on_message_complete(self):
        self.answered.set_result((self.parser.get_status_code(), self.body))

    def send(self, data):
        self.body, self.answered = b"", asyncio.get_running_loop().create_future()
        self.transport.write(data)
        return self.answered


def drive(server, scripts, connections=1):
    """Send each script's requests in order, each after the answer to the last. Any failed request is an error."""
    outcome, waiting = Outcome(), iter(scripts)

    async def play(connection):
        for script in waiting:
            for data in script:
                sent = time.perf_counter()
                outcome.replies.append(await connection.send(data))
                outcome.latencies.append(time.perf_counter() - sent)

    async def run():
        loop = asyncio.get_running_loop()
        opened = [(await loop.create_connection(Connection, "127.0.0.1", server.port))[1] for _ in range(connections)]
        cpu, began = server.cpu(), time.perf_counter()
        await asyncio.gather(*map(play, opened))
        outcome.seconds, outcome.cpu = time.perf_counter() - began, server.cpu() - cpu
        for connection in opened:
            connection.transport.close()

    uvloop.run(run())
    for position, (status, body) in enumerate(outcome.replies):
        outcome.replies[position] = reply = json.loads(body) if body else None
        if status >= 300 or (isinstance(reply, dict) and "error" in reply):
            raise RuntimeError(f"HTTP {status}: {body[:300]}")
    return outcome


def new_episodes(server, count):
    return drive(server, [[request("POST", "/episodes", {})]] * count, connections=64).replies
