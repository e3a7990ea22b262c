"""The recorder between real MCP clients and servers."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import pytest
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from traces import story, vault
from traces.story import TOOLFARM, read, told

from toolfarm.errors import TraceError
from toolfarm.replay.record.http import recording_app
from toolfarm.replay.record.recorder import Recorder

eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
API_KEY = "vk-5d20c1a7f9e3"
# Answers each call with its own arguments, in a layout that a JSON library would not give back.
ECHO = """
import json, sys
for line in sys.stdin:
    if not line.startswith("{"):
        print("not  JSON:", line, end="", flush=True)
        continue
    request = json.loads(line)
    result = {"content": [{"type": "text", "text": json.dumps(request["params"]["arguments"])}], "isError": False}
    print('{ "jsonrpc":"2.0",  "id":%d, "result":%s }' % (request["id"], json.dumps(result)), flush=True)
sys.exit(7)
"""


def request(id, **arguments):
    return json.dumps(story.rpc(id, method="tools/call", params={"name": "echo", "arguments": arguments})) + "\n"


def record(recorder, **arguments):
    exchange = recorder.connect()
    recorder.from_client(exchange, request(1, **arguments).encode())
    recorder.from_server(exchange, json.dumps(story.rpc(1, result=story.result("ok"))).encode())


@contextlib.contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def started(*arguments):
    command = [*TOOLFARM, "record", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def use_vault(client):
    await client.list_tools()
    login = await client.call_tool("login", {"user": "ada", "password": vault.PASSWORD})
    assert login.structured_content["access_token"] == vault.ACCESS_TOKEN
    assert (await client.call_tool("login", {"user": "ada", "password": "guess"})).is_error
    await client.call_tool("add_note", {"text": "Malmö"})


def check_vault(path):
    (trace,), report = read(path)
    assert [(call.tool, call.result["isError"]) for call in trace.calls[:3]] == [
        ("login", False),
        ("login", True),
        ("add_note", False),
    ]
    assert trace.calls[2].result["structuredContent"] == {"id": "N1", "text": "Malmö"}
    assert {call.service for call in trace.calls} == {"note-vault"} and not report.warnings()
    assert trace.instructions == {"note-vault": "Log in first."}
    assert trace.tools["note-vault"][0]["inputSchema"]["required"] == ["user", "password"]
    assert not any(secret in path.read_text() for secret in (vault.PASSWORD, vault.ACCESS_TOKEN, API_KEY))
    return trace


@eras
async def test_a_stdio_server_is_recorded_with_its_definitions_and_without_its_secrets(tmp_path, mode):
    arguments = [*TOOLFARM[1:], "record", "--out", str(tmp_path / "t.jsonl"), "--", sys.executable, vault.__file__]
    async with Client(StdioServerParameters(command=TOOLFARM[0], args=arguments, env=dict(os.environ)), mode=mode) as c:
        await use_vault(c)
    assert len(check_vault(tmp_path / "t.jsonl").calls) == 3


@eras
@pytest.mark.parametrize("streamed", [True, False])
async def test_an_http_server_is_recorded_and_gets_headers_that_are_never_stored(tmp_path, mode, streamed):
    real = vault.make_server().streamable_http_app(json_response=not streamed)
    with serving(real) as url, serving(recording_app(url, Recorder(tmp_path / "t.jsonl"))) as proxy:
        async with (
            httpx2.AsyncClient(headers={"X-Vault-Key": API_KEY}, trust_env=False) as http,
            Client(streamable_http_client(proxy, http_client=http), mode=mode) as client,
        ):
            await use_vault(client)
            assert (await client.call_tool("whoami")).content[0].text == f"You are {API_KEY}"
            if streamed:
                # The call cannot end until its progress has come through the proxy.
                async def release(*_):
                    releases.append(asyncio.create_task(client.call_tool("release")))

                releases = []
                await asyncio.wait_for(client.call_tool("wait", progress_callback=release), 60)
                await asyncio.gather(*releases)
    trace = check_vault(tmp_path / "t.jsonl")
    assert told(trace)[3][2].startswith("You are redacted_")
    assert {call.tool for call in trace.calls[4:]} == ({"wait", "release"} if streamed else set())
    assert all(call.batch is not None for call in trace.calls[4:])


async def test_record_url_prints_where_to_connect_and_ends_cleanly_on_an_interrupt(tmp_path):
    with (
        serving(vault.make_server().streamable_http_app()) as url,
        started("--out", tmp_path / "t.jsonl", "--url", url, "--port", 0) as process,
    ):
        async with Client(process.stdout.readline().split()[-1]) as client:
            await use_vault(client)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    check_vault(tmp_path / "t.jsonl")


@pytest.mark.peers
def test_inspector_is_recorded_through_a_client_configuration(save, tmp_path):
    arguments = [*TOOLFARM[1:], "record", "--out", "~/t.jsonl", "--", sys.executable, vault.__file__]
    save({"mcpServers": {"vault": {"command": TOOLFARM[0], "args": arguments}}}, "mcp.json")
    inspector = ["mcp-inspector", "--cli", "--config", "mcp.json", "--server", "vault", "--method", "tools/call"]
    call = ["--tool-name", "add_note", "--tool-arg", "text=hello"]
    subprocess.run([*inspector, *call], check=True, timeout=300, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)})
    (trace,), _ = read(tmp_path / "t.jsonl")
    assert trace.calls[0].result["structuredContent"] == {"id": "N1", "text": "hello"}


def test_the_proxy_refuses_foreign_pages_and_says_when_the_server_is_down(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        app = recording_app(f"http://127.0.0.1:{unused.getsockname()[1]}/mcp", Recorder(tmp_path / "t.jsonl"))
        with serving(app) as proxy, httpx.Client(trust_env=False) as http:
            assert http.post(proxy, content=request(1), headers={"Origin": "https://page.test"}).status_code == 403
            down = http.post(proxy, content=request(1))
    assert down.status_code == 502 and "Check --url" in down.json()["error"]["message"]


def test_traffic_and_the_exit_status_pass_unchanged(run, tmp_path):
    sent = request(1, password=vault.PASSWORD) + "hello\n" + request(2, text="x" * 300_000, said=API_KEY)
    direct = subprocess.run([sys.executable, "-c", ECHO], input=sent, capture_output=True, text=True)
    done = run(
        "record",
        "--out",
        "t.jsonl",
        "--",
        sys.executable,
        "-c",
        ECHO,
        input=sent,
        env=os.environ | {"SHOP_API_KEY": API_KEY},
    )
    assert API_KEY not in (tmp_path / "t.jsonl").read_text()
    assert (done.stdout, done.returncode) == (direct.stdout, 7)
    assert "recorded 2 calls" in done.stderr and read(tmp_path / "t.jsonl")[1].calls == 2


@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz"])
def test_a_killed_recorder_has_saved_every_call_that_the_client_saw(tmp_path, name):
    with started("--out", tmp_path / name, "--", sys.executable, "-c", ECHO) as process:
        process.stdin.write("".join(request(n, n=n) for n in range(200)))
        process.stdin.flush()
        seen = [process.stdout.readline() for _ in range(20)]
        process.kill()
        seen += process.stdout.readlines()
    record(Recorder(tmp_path / name), n="later")
    killed, later = read(tmp_path / name)[0]
    assert [call.arguments["n"] for call in killed.calls][: len(seen)] == list(range(len(seen)))
    assert later.calls[0].arguments == {"n": "later"}


def test_a_line_that_was_torn_at_any_byte_keeps_its_finished_calls(tmp_path):
    path, sizes = tmp_path / "t.jsonl", []
    recorder = Recorder(path, episode="e")
    for n in range(2):
        record(recorder, city="Malmö", n=n)
        sizes.append(path.stat().st_size)
    whole = path.read_bytes()
    for size in range(sizes[0] - 3, sizes[1]):
        path.write_bytes(whole[:size])
        record(Recorder(path, episode="e" if size % 2 else "other"), n="next")
        found = [call.arguments["n"] for trace in read(path)[0] for call in trace.calls]
        assert found == ([0, 1, "next"] if size >= sizes[1] - 3 else [0, "next"]), size


def test_several_recorders_share_one_episode_in_the_order_that_calls_finish(tmp_path):
    path = tmp_path / "t.jsonl"
    recorders = [Recorder(path, service=name, episode="e") for name in ("shop", "desk")]
    for n in range(4):
        record(recorders[n % 2], n=n)
    with ThreadPoolExecutor(3) as pool:
        everyone = [*recorders, Recorder(path, episode="apart")]
        list(pool.map(lambda recorder: [record(recorder, n=n) for n in range(4, 14)], everyone))
    apart, shared = sorted(read(path)[0], key=lambda trace: trace.id)
    assert [call.service for call in shared.calls[:4]] == ["shop", "desk", "shop", "desk"]
    assert sorted(call.arguments["n"] for call in shared.calls) == sorted([*range(14), *range(4, 14)])
    assert len(apart.calls) == 10


def test_a_client_may_name_each_calls_episode(tmp_path):
    recorder = Recorder(tmp_path / "t.jsonl")
    exchange = recorder.connect()
    for n, episode in enumerate("aba"):
        params = {"name": "echo", "arguments": {"n": n}, "_meta": {"toolfarm/episode": episode}}
        recorder.from_client(exchange, json.dumps(story.rpc(n, method="tools/call", params=params)).encode())
        recorder.from_server(exchange, json.dumps(story.rpc(n, result=story.result("ok"))).encode())
    found = {trace.id: [call.arguments["n"] for call in trace.calls] for trace in read(tmp_path / "t.jsonl")[0]}
    assert found == {"a": [0, 2], "b": [1]}


def test_a_secret_that_is_recognised_late_is_taken_out_of_what_was_recorded_before(tmp_path):
    path = tmp_path / "t.jsonl"
    for episode in "first", "second":
        recorder = Recorder(path, episode=episode)
        record(recorder, text=f"remember {vault.PASSWORD}")
    record(recorder, password=vault.PASSWORD)
    assert vault.PASSWORD not in path.read_text() and read(path)[1].calls == 3


def test_a_secret_that_one_recorder_recognised_is_replaced_by_the_others(tmp_path):
    path = tmp_path / "t.jsonl"
    first, second = Recorder(path, episode="e"), Recorder(path, episode="e")
    record(second, n=0)
    record(first, access_token=vault.ACCESS_TOKEN)
    record(second, link=f"https://shop.test/{vault.ACCESS_TOKEN}/orders")
    _, named, unnamed = read(path)[0][0].calls
    assert unnamed.arguments["link"] == f"https://shop.test/{named.arguments['access_token']}/orders"


def test_a_file_that_is_not_a_trace_file_is_left_alone(save):
    path = save("my notes\n")
    with pytest.raises(TraceError, match="not a trace file"):
        Recorder(path)
    assert path.read_text() == "my notes\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "either a server's command or its URL"), (("--", "no-such-server"), "cannot be started")],
)
def test_a_wrong_command_line_is_explained(run, arguments, cause):
    done = run("record", "--out", "t.jsonl", *arguments, input="")
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
