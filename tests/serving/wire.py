"""What the serving tests share: raw MCP requests and a server in its own process."""

import contextlib
import json
import subprocess
import sys

import httpx

MODERN, LEGACY = "2026-07-28", "2025-11-25"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
TOOLFARM = [sys.executable, "-m", "toolfarm"]
ORDER = {"order_id": "O501"}
"""A pending order."""


def value(result):
    return json.loads(result["content"][0]["text"])


def status(episode):
    return value(episode.call("get_order", ORDER))["status"]


def tool_call(tool, arguments, version=LEGACY):
    """The `json` and `headers` of a `tools/call` request."""
    params = {"name": tool, "arguments": arguments}
    headers = {"accept": "application/json, text/event-stream", "mcp-protocol-version": version}
    if version == MODERN:
        params["_meta"] = ENVELOPE
        headers |= {"mcp-method": "tools/call", "mcp-name": tool}
    return {"json": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, "headers": headers}


@contextlib.contextmanager
def serve_process(*arguments, **popen):
    """`toolfarm serve`, once it is ready. The process has the server's `url`."""
    command = [*TOOLFARM, "serve", "--port", "0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            lines = []
            while lines[-1:] != ["}\n"]:
                lines.append(process.stdout.readline())
                assert lines[-1], "the server ended before it was ready"
            process.url = json.loads("".join(lines))["url"]
            yield process
        finally:
            process.kill()


def web(url="", **options):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60, **options)
