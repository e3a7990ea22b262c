import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from desk import NAMES, Desk, record, said, tool
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.errors import ServerError
from toolfarm.replay import live
from toolfarm.replay.trace import text_result
from toolfarm.synth.explore import pages
from toolfarm.synth.explore.fill import fill
from toolfarm.synth.explore.service import Permissions, Tool, choose_tools, unmarked

TOKEN = "a-long-invented-token"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toolfarm.build(record(desk=Desk()), tmp_path_factory.mktemp("desk") / "farm", start="end")


@pytest.fixture
def farm(built, tmp_path):
    return toolfarm.Farm.open(shutil.copytree(built.path, tmp_path / "farm"))


@pytest.fixture
def desk():
    """As the farm's sessions left it."""
    desk = Desk()
    record(desk=desk)
    desk.calls.clear()
    return desk


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(live.time, "sleep", waits.append)
    return waits


@pytest.fixture
def gate(desk):
    """The desk over HTTP. It wants a token, and turns calls away with the statuses in `refusals`, one each."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            method, params = message["method"], message.get("params", {})
            if self.headers["authorization"] != f"Bearer {TOKEN}":
                return self.reply(401)
            if method == "tools/call" and server.refusals and (status := server.refusals.pop(0)):
                return self.reply(status, headers={"retry-after": "7"} if status == 429 else {})
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "desk", "version": "1"}}
            answers = {
                "initialize": lambda: {"protocolVersion": "2025-06-18", **about},
                "tools/list": lambda: {"tools": desk.tools},
                "tools/call": lambda: desk.call(params["name"], params["arguments"]),
            }
            part = {"result": answers[method]()} if method in answers else {"error": {"code": -32601, "message": "No"}}
            if "id" not in message:
                return self.reply(202)
            self.reply(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **part}).encode())

        def reply(self, status, body=b"", headers=None):
            self.send_response(status)
            for name, value in {
                "content-type": "application/json",
                "content-length": len(body),
                **(headers or {}),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.refusals, server.url = [], f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def command(*words):
    return CliRunner().invoke(make_app("explore"), ["explore", *map(str, words)], catch_exceptions=False)


def test_the_farm_gets_the_remaining_pages_and_the_records_that_they_refer_to(farm, desk):
    assert farm.episode().call("get_ticket", {"id": 101}).source in ("guess", "miss")
    filled = fill(desk, farm)
    assert filled.stopped == "done" and {name for name, _ in desk.calls} == {"list_tickets", "get_ticket", "get_person"}
    assert len(desk.calls) == len({json.dumps(call) for call in desk.calls})
    episode = filled.rebuilt.farm.episode()
    assert [said(episode, "get_person", login=name.lower())["name"] for name in NAMES] == NAMES
    assert said(episode, "close_ticket", id=101) == desk.close_ticket(101)


def test_the_misses_of_a_run_come_first_and_the_budget_holds(farm, desk, tmp_path):
    attempts = [[("close_ticket", {"id": 102}), ("get_person", {"login": "ben"})]]
    filled = fill(desk, farm, attempts=attempts, budget=1, out=tmp_path / "read.jsonl")
    assert (filled.stopped, desk.calls) == ("budget", [("get_person", {"login": "ben"})])
    assert [len(trace.calls) for trace in toolfarm.read_traces(tmp_path / "read.jsonl")] == [1]


def test_a_backend_s_rate_limit_is_waited_out_and_never_recorded(farm, desk, waits):
    limits, call = [text_result("429 Too Many Requests. Retry after 3 seconds.", is_error=True)], desk.call
    desk.call = lambda *sent: limits.pop() if limits else call(*sent)
    traces = fill(desk, farm, budget=1).rebuilt.farm.traces()
    assert 3 in waits and [call.result["isError"] for call in traces[-1].calls] == [False]


def test_over_http_it_sends_the_headers_keeps_the_rate_and_obeys_retry_after(farm, gate, waits, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", TOKEN)
    gate.refusals = [429, 503, 0, 0, 401]
    with pytest.raises(ServerError, match="HTTP 401"):
        command("--fill", farm.path, "--header", "Authorization: Bearer ${DESK_TOKEN}", "--rate", 0.01, "--", gate.url)
    assert {7, live.BACKOFF[1]} <= {*waits} and any(90 < wait <= 100 for wait in waits)
    assert [call.result["isError"] for call in toolfarm.Farm.open(farm.path).traces()[-1].calls] == [False, False]


def test_without_credentials_it_says_so_and_leaves_the_farm(farm, gate):
    with pytest.raises(ServerError, match="HTTP 401"):
        command("--fill", farm.path, "--", gate.url)
    assert toolfarm.Farm.open(farm.path).fingerprint == farm.fingerprint


@pytest.mark.parametrize(
    ("properties", "sent", "value", "following"),
    [
        ({"page": "integer", "per_page": "integer"}, {}, [1, 2], {"page": 2}),
        ({"offset": "integer", "limit": "integer"}, {"offset": 5}, {"total": 9, "items": [1, 2]}, {"offset": 7}),
        (
            {"cursor": "string"},
            {"cursor": "a"},
            {"items": [], "cursor": "a", "meta": {}, "next_cursor": "b"},
            {"cursor": "b"},
        ),
        ({"after": "string"}, {}, {"nodes": [1], "pageInfo": {"endCursor": "z"}}, {"after": "z"}),
        ({"pageToken": "string"}, {}, {"items": [1], "nextPageToken": None}, None),
        ({"created_after": "string"}, {}, {"items": [1], "next": "b"}, None),
        ({"page": "integer"}, {"page": 3}, [], None),
    ],
)
def test_the_next_page(properties, sent, value, following):
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in properties.items()}}
    assert pages.next_page(Tool({"name": "list", "inputSchema": schema}, False), sent, value) == following


def test_it_stops_when_it_may_call_almost_nothing_and_one_flag_permits_open_world_tools():
    reaching = {"annotations": {"readOnlyHint": True, "openWorldHint": True}}
    tools = [tool("ping", True), *(tool(f"get_{number}", True) | reaching for number in range(20))]
    with pytest.raises(ServerError, match="Only 1 of 21 tools") as stopped:
        choose_tools(tools, Permissions())
    assert "--allow-open-world" in stopped.value.hint
    assert len(choose_tools(tools, Permissions(open_world=True))[0]) == 21
    assert len(choose_tools(tools, Permissions(only=["ping"]))[0]) == 1


def test_a_tool_with_no_open_world_hint_is_called_with_a_warning():
    tools, _ = choose_tools(
        [tool("ping", True), tool("get", True) | {"annotations": {"readOnlyHint": True}}], Permissions()
    )
    assert (len(tools), unmarked(tools, Permissions())) == (2, ["get"])
    assert unmarked(tools, Permissions(open_world=True)) == []
