"""Clients of each revision of MCP can use whatever was recorded: odd definitions, output schemas and batches."""

import json
import subprocess

import pytest
from mcp import Client
from serving.wire import ORDER, TOOLFARM, value
from traces.story import rpc

import toolfarm
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.server import running

PLAIN = {"type": "object"}
COUNT = {"type": "object", "properties": {"result": {"type": "integer"}}, "required": ["result"]}
TOOLS = {
    "empty": ({"inputSchema": {}, "execution": {"taskSupport": "required"}}, text_result("ok")),
    "listing": ({"outputSchema": {"type": "array"}}, {"content": [], "structuredContent": [1]}),
    "logged": ({"outputSchema": COUNT}, text_result("7")),
    "prose": ({"outputSchema": COUNT}, text_result("Seven")),
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    tools = [{"name": name, "inputSchema": PLAIN, **definition} for name, (definition, _) in TOOLS.items()]
    calls = [Call(name, {}, result, "s") for name, (_, result) in TOOLS.items()]
    farm = toolfarm.build([Trace("e", calls, {"s": tools})], tmp_path_factory.mktemp("odd") / "farm")
    with running(farm) as server, server.client() as client:
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_every_tool_is_listed_and_keeps_to_what_it_advertises(odd, mode):
    async with Client(odd.episode().mcp_url, mode=mode) as mcp:
        tools = {tool.name: tool for tool in (await mcp.list_tools()).tools}
        results = {name: await mcp.call_tool(name, {}) for name in TOOLS}
    assert not any(result.is_error for result in results.values()) and tools["empty"].execution is None
    assert {name for name, tool in tools.items() if tool.output_schema} == {"logged", *["listing"] * (mode == "auto")}
    assert results["logged"].structured_content == {"result": 7}
    listing = results["listing"]
    assert (listing.structured_content if mode == "auto" else json.loads(listing.content[0].text)) == [1]


def test_a_farm_that_was_stored_with_an_odd_schema_is_served_with_a_valid_one(tmp_path):
    farm = toolfarm.build([Trace("e", [Call("t", {}, text_result("ok"), "s")])], tmp_path / "farm")
    (stored,) = farm.path.glob("environments/*/tools.json")
    stored.write_text(stored.read_text().replace('"object"', '"OBJECT"'))
    assert toolfarm.Farm.open(farm.path).episode().tools["t"]["inputSchema"]["type"] == "object"


def test_an_answer_that_breaks_the_output_schema_is_a_miss_that_writes_nothing(tmp_path):
    def added(number, text):
        note = {"id": f"N{number}", "text": text}
        result = text_result(json.dumps(note)) | {"structuredContent": note}
        return [Call("add_note", {"text": text}, result, "s"), Call("get_note", {"id": note["id"]}, result, "s")]

    schema = {"type": "object", "properties": {"text": {"maxLength": 9}}}
    tools = {"s": [{"name": "add_note", "inputSchema": PLAIN, "outputSchema": schema}]}
    traces = [Trace(word, added(1, word) + added(2, word[::-1]), tools) for word in ("tea", "tax", "jam", "oak")]
    episode = toolfarm.build(traces, tmp_path / "farm").episode()
    assert (episode.call("add_note", {"text": "far too long"}).source, episode.diff()) == ("miss", [])
    assert episode.call("add_note", {"text": "short"}).result["structuredContent"] == {"id": "N1", "text": "short"}


HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
READY = {"jsonrpc": "2.0", "method": "notifications/initialized"}
BATCH = [
    READY,
    rpc(1, method="tools/call", params={"name": "cancel_order", "arguments": ORDER}),
    rpc("two", method="tools/call", params={"name": "get_order", "arguments": ORDER}),
    rpc(3, method="no/such"),
    rpc(4, method="tools/call", params=7),
    rpc(5, method="initialize", params=HELLO),
    "nonsense",
]


def check_replies(replies):
    assert [reply["id"] for reply in replies] == [1, "two", 3, 4, 5, None]
    assert value(replies[1]["result"])["status"] == "cancelled"
    assert [reply["error"]["code"] for reply in replies[2:]] == [-32601, -32600, -32600, -32600]


def test_a_batch_is_answered_in_order_over_http_in_the_revision_that_has_batches(client, http):
    url, accept = client.episode().mcp_url, {"accept": "application/json, text/event-stream"}
    assert http.post(url, json=BATCH, headers=accept | {"mcp-protocol-version": "2025-06-18"}).status_code == 400
    assert http.post(url, json=BATCH, headers={"accept": "text/html"}).status_code == 406
    assert http.post(url, json=[], headers=accept).status_code == 400
    assert http.post(url, json=[READY], headers=accept).status_code == 202
    check_replies(http.post(url, json=BATCH, headers=accept).json())


def test_a_batch_is_answered_in_order_over_stdio(farm):
    sent = "".join(json.dumps(line) + "\n" for line in (rpc(0, method="initialize", params=HELLO), [READY], BATCH))
    done = subprocess.run([*TOOLFARM, "stdio", farm.path], input=sent, capture_output=True, text=True, timeout=120)
    hello, replies = map(json.loads, done.stdout.splitlines())
    assert hello["result"]["protocolVersion"] == "2025-03-26"
    check_replies(replies)
