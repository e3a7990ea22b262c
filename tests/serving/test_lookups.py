"""A real server's resources and prompts are recorded, and its farm serves them."""

import asyncio
import json

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.shared.exceptions import MCPError
from mcp_types import Completion, PromptReference
from traces.story import lines, rpc
from traces.test_record import serving

import toolfarm
from toolfarm.replay.record.http import recording_app
from toolfarm.replay.record.recorder import Recorder
from toolfarm.replay.trace import Call, Lookup, Trace, text_result
from toolfarm.server import running

SOURCE, SECRET = "toolfarm/source", "tr0ub4dor-and-3"


def notebook():
    server, notes = MCPServer("notebook", log_level="CRITICAL"), []

    @server.tool()
    def add_note(text: str) -> dict[str, str]:
        notes.append({"id": f"N{len(notes) + 1}", "text": text})
        return notes[-1]

    server.tool("get_note")(lambda id: next(note for note in notes if note["id"] == id))
    server.resource("notes://all", name="all")(lambda: json.dumps(notes))
    server.resource("notes://settings", name="settings")(lambda: f"password: {SECRET}")
    server.resource("notes://logo", name="logo", mime_type="image/png")(lambda: b"\x89PNG")
    server.resource("notes://help/{topic}", name="help")(lambda topic: f"All about {topic}")
    server.prompt("review")(lambda topic: f"Review my notes on {topic}.")

    @server.completion()
    async def complete(ref, argument, context):
        return Completion(values=["tea", "taxes"])

    return server


async def tour(mcp, note):
    """Everything that a client can ask, without the fields that are about the protocol or the source."""
    answers = [await mcp.list_resources(), await mcp.list_resource_templates(), await mcp.list_prompts()]
    answers += [await mcp.read_resource(f"notes://{path}") for path in ("all", "logo", "help/tags")]
    answers.append(await mcp.get_prompt("review", {"topic": "tea"}))
    answers.append(await mcp.complete(PromptReference(name="review"), {"name": "topic", "value": "t"}))
    await mcp.call_tool("add_note", {"text": note})
    await mcp.call_tool("get_note", {"id": "N1"})
    answers += [await mcp.read_resource(f"notes://{path}") for path in ("all", "logo")]
    return [each.model_dump(exclude={"meta", "ttl_ms", "cache_scope", "result_type"}) for each in answers]


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    folder, real = tmp_path_factory.mktemp("twin"), {}

    async def record(url, mode, note):
        async with Client(url, mode=mode) as mcp:
            real[note] = await tour(mcp, note)
            await mcp.read_resource("notes://settings")
            with pytest.raises(MCPError) as refused:
                await mcp.read_resource("notes://none")
            real["refusal"] = refused.value.message

    for mode, note in ("auto", "Buy tea"), ("legacy", "Pay taxes"):
        with (
            serving(notebook().streamable_http_app()) as url,
            serving(recording_app(url, Recorder(folder / "t.jsonl"))) as proxy,
        ):
            asyncio.run(record(proxy, mode, note))
    farm = toolfarm.build(folder / "t.jsonl", folder / "farm", continuity="reset")
    with running(farm) as server, server.client() as client:
        yield farm, client, real


@pytest.mark.parametrize(("mode", "note", "code"), [("auto", "Pay taxes", -32602), ("legacy", "Buy tea", -32002)])
async def test_a_client_gets_what_the_real_server_gave_in_that_state(twin, mode, note, code):
    _, client, real = twin
    async with Client(client.episode().mcp_url, mode=mode) as mcp:
        assert mcp.server_capabilities.resources and mcp.server_capabilities.prompts
        assert not mcp.server_capabilities.resources.subscribe
        assert await tour(mcp, note) == real[note]
        assert (await mcp.read_resource("notes://all")).meta[SOURCE] == "replay"
        with pytest.raises(MCPError) as refused:
            await mcp.read_resource("notes://none")
        assert refused.value.message == real["refusal"]
        with pytest.raises(MCPError) as missed:
            await mcp.read_resource("notes://other")
        assert missed.value.code == code


async def test_what_was_not_recorded_is_a_guess_or_a_miss(twin):
    async with Client(twin[1].episode().mcp_url) as mcp:
        await mcp.call_tool("add_note", {"text": "Something new"})
        assert [(await mcp.read_resource(f"notes://{path}")).meta[SOURCE] for path in ("all", "logo")] == [
            "guess",
            "replay",
        ]
        prompt = await mcp.get_prompt("review", {"topic": r"C:\1"})
        assert (prompt.messages[0].content.text, prompt.meta[SOURCE]) == (r"Review my notes on C:\1.", "guess")
        for request in mcp.read_resource("notes://help/links"), mcp.get_prompt("review", {"mood": "kind"}):
            with pytest.raises(MCPError, match="not recorded") as missed:
                await request
            assert missed.value.data == {SOURCE: "miss"}


@pytest.mark.parametrize(("start", "count"), [("first", 0), ("end", 3)])
def test_in_one_long_log_a_resource_is_as_it_was_where_the_farm_starts(tmp_path, start, count):
    def counted(number, after):
        return Lookup(
            "resources/read", {"uri": "n://"}, {"contents": [{"uri": "n://", "text": str(number)}]}, "s", after
        )

    def session(number):
        note = text_result(json.dumps({"id": f"N{number + 1}", "text": f"Note {number}"}))
        calls = [
            Call("add_note", {"text": f"Note {number}"}, note, "s"),
            Call("get_note", {"id": f"N{number + 1}"}, note, "s"),
        ]
        return Trace(str(number), calls, lookups=[counted(number, 0), counted(number + 1, 1)])

    farm = toolfarm.build(list(map(session, range(3))), tmp_path / "farm", continuity="continuous", start=start)
    answer = farm.lookups.answer(farm.episode(), "resources/read", {"uri": "n://"})
    assert (answer["contents"][0]["text"], answer["_meta"][SOURCE]) == (str(count), "replay")


def test_a_secret_in_a_resource_reaches_no_file(twin):
    farm = twin[0]
    for path in farm.path / "lookups.json", farm.path.parent / "t.jsonl":
        assert "password: redacted_" in path.read_text() and SECRET not in path.read_text()


def test_a_logs_pages_are_joined_even_across_an_empty_cursor(tmp_path):
    first, second = {"uri": "a://1", "name": "one"}, {"uri": "a://2", "name": "two"}
    log = [
        *(rpc(1, method="resources/list"), rpc(1, result={"resources": [first], "nextCursor": ""})),
        *(rpc(2, method="resources/list", params={"cursor": ""}), rpc(2, result={"resources": [second]})),
        *(rpc(3, method="tools/call", params={"name": "t"}), rpc(3, result=text_result("ok"))),
    ]
    (tmp_path / "log").write_text(lines(log))
    farm = toolfarm.build(tmp_path / "log", tmp_path / "farm")
    assert farm.lookups.answer(farm.episode(), "resources/list", {})["resources"] == [first, second]


def test_an_episode_has_the_prompts_of_its_own_services_and_a_rebuild_keeps_them(tmp_path):
    def greeting(service):
        message = {"role": "user", "content": {"type": "text", "text": service}}
        return Lookup("prompts/get", {"name": "greet"}, {"messages": [message]}, service)

    traces = [
        Trace(name, [Call(f"ping_{name}", {}, text_result(name), name)], lookups=[greeting(name)]) for name in "ab"
    ]
    first = toolfarm.build([*traces, Trace("c", [], lookups=[greeting("c")])], tmp_path / "farm")
    farm = toolfarm.build(first.traces(), tmp_path / "farm")

    def names(episode):
        return [prompt["name"] for prompt in farm.lookups.answer(episode, "prompts/list", {})["prompts"]]

    assert names(farm.episode()) == ["a__greet", "b__greet", "c__greet"]
    assert names(farm.episode([farm.episode().routes["ping_b"].environment])) == ["greet"]
    assert (
        farm.lookups.answer(farm.episode(), "prompts/get", {"name": "b__greet"})["messages"][0]["content"]["text"]
        == "b"
    )
