"""Coding agents' logs, cassettes and archives, and results that a client wrapped."""

import gzip
import io
import json

import pytest
import yaml
from mcp_types import CallToolResult, EmbeddedResource, ResourceLink, TextContent, TextResourceContents
from traces import story
from traces.story import CALLS, REQUEST, TURNS, lines, read, result, told

from toolfarm.errors import TraceError
from toolfarm.replay.files.archives import zipfile, zstd
from toolfarm.replay.formats.results import as_result


def only(path):
    (trace,), report = read(path)
    assert not report.warnings()
    return trace


def rollout(kind, **payload):
    return {"timestamp": "2026-12-01T10:00:00Z", "type": kind, "payload": payload}


def completed(**item):
    return rollout("event_msg", type="item_completed", item=item)


def paginated():
    """The first call is made from a script, and the others by the model."""
    log = [rollout("session_meta", id="t", history_mode="paginated"), rollout("world_state", full=True)]
    log.append(completed(type="UserMessage", content=[{"type": "text", "text": REQUEST}]))
    for id, (tool, arguments, text, failed) in enumerate(CALLS):
        status, content = "failed" if failed else "completed", result(text)["content"]
        item = completed(
            type="McpToolCall",
            id=f"c{id}",
            server="shop",
            tool=tool,
            arguments=arguments,
            status=status,
            result={"content": content},
        )
        sent = rollout(
            "response_item",
            type="function_call",
            call_id=f"c{id}",
            name=f"mcp__shop__{tool}",
            arguments=json.dumps(arguments),
        )
        shown = rollout(
            "response_item", type="function_call_output", call_id=f"c{id}", output="Wall time: 1 seconds\nOutput:\ncut"
        )
        log += [[item], [sent, item, shown], [sent, shown, item]][id]
    return log


@pytest.mark.parametrize("pack", [bytes, zstd.compress], ids=["plain", "zstd"])
def test_a_paginated_codex_rollout_gives_the_servers_own_results(save, pack):
    trace = only(save(pack(lines(paginated()).encode())))
    assert (told(trace), trace.user_messages) == (CALLS, [REQUEST])
    assert {(call.service, call.batch) for call in trace.calls} == {("shop", None)}


def test_codex_exec_events_keep_structured_content_and_mark_a_declined_call(save):
    call = {"type": "mcp_tool_call", "server": "shop", "tool": "t", "arguments": {}}
    done = {**call, "id": "1", "status": "completed", "result": {"content": [], "structured_content": {"n": 1}}}
    declined = {**call, "id": "2", "status": "failed", "result": None, "error": {"message": "declined"}}
    log = [{"type": "thread.started", "thread_id": "t"}, {"type": "item.started", "item": {**call, "id": "1"}}]
    (trace,), _ = read(save(lines([*log, *({"type": "item.completed", "item": item} for item in (done, declined))])))
    assert (trace.id, [call.damaged for call in trace.calls]) == ("t", [False, True])
    assert trace.calls[0].result == {"content": [], "structuredContent": {"n": 1}, "isError": False}


@pytest.mark.parametrize("field", ["mcpMeta", "tool_use_result"])
@pytest.mark.parametrize("shown", ['{"id":7}', "<persisted-output>Too large</persisted-output>"])
def test_claude_code_keeps_structured_content_beside_the_message(save, field, shown):
    use = {"type": "tool_use", "id": "u", "name": "mcp__shop__get", "input": {}}
    got = {"type": "tool_result", "tool_use_id": "u", "content": shown}
    log = [
        {"type": "assistant", "message": {"content": [use]}},
        {"type": "user", "message": {"content": [got]}, field: {"structuredContent": {"id": 7}}},
    ]
    assert only(save(lines(log))).calls[0].result == result('{"id":7}') | {"structuredContent": {"id": 7}}


TWO_BLOCKS = [{"type": "text", "text": "a\n\nb"}, {"type": "text", "text": "c"}]
RAW = {"raw_tool_result": {"type": "tool_result", "content": " kept \n"}}


@pytest.mark.parametrize(
    ("agent", "content", "extra", "right"),
    [
        ("claude-code", "\n\n".join(map(json.dumps, TWO_BLOCKS)), None, {"content": TWO_BLOCKS, "isError": False}),
        ("claude-code", "No\n\n[error] tool reported failure", {"tool_result_is_error": True}, result("No", True)),
        ("claude-code", 'kept\n\n[metadata] {"a": 1}', {"tool_result_metadata": RAW}, result(" kept \n")),
        ("claude-code", '{"id": 7}', {"tool_result_is_error": False}, result('{"id": 7}')),
        ("codex", "Wall time: 0.2 seconds\nOutput:\nok", None, result("ok")),
        ("opencode", "No", {"error": "No"}, result("No", True)),
    ],
)
def test_what_harbors_adapters_add_to_a_result_is_taken_off(save, agent, content, extra, right):
    step = {
        "source": "agent",
        "tool_calls": [{"tool_call_id": "1", "function_name": "t", "arguments": {}}],
        "observation": {"results": [{"source_call_id": "1", "content": content, "extra": extra}]},
    }
    assert only(save({"agent": {"name": agent}, "steps": [step]})).calls[0].result == right


TRICKY = 'It\'s "no" a=b, <c> isError=False\n'
REFUSAL = CallToolResult(content=[TextContent(text=TRICKY)], is_error=True)
WIRE = result(TRICKY, True)
WRAPPED = {
    "str": str(REFUSAL),
    "repr": repr(REFUSAL),
    "first SDK": f"meta=None content=[TextContent(type='text', text={TRICKY!r}, annotations=None)] isError=True",
    "FastMCP": f"CallToolResult(content={REFUSAL.content!r}, data=R(at=dt.date(1, 1, 2), o=<O at 0x1>), is_error=True)",
    "repr in a repr": str(CallToolResult(content=[TextContent(text=str(REFUSAL))])),
    "repr in JSON": json.dumps(result(str(REFUSAL))),
    "JSON in blocks": [{"type": "text", "text": json.dumps(result(json.dumps(WIRE)))}],
    "repeated as structure": result(str(REFUSAL)) | {"structuredContent": {"result": str(REFUSAL)}},
    "JSON as content": json.dumps({"content": json.dumps(WIRE)}),
    "encoded twice": json.dumps(json.dumps(WIRE)),
    "JSON-RPC": json.dumps(story.rpc(1, result=WIRE)),
    "ToolMessage": f"content={TRICKY!r} name='t' tool_call_id='c1' status='error'",
}


@pytest.mark.parametrize("output", WRAPPED.values(), ids=WRAPPED)
def test_a_wrapped_result_is_unwrapped_with_its_error_flag(output):
    assert as_result(output) == WIRE


def test_langchains_pair_of_content_and_artifact_is_one_result():
    pair = ([{"type": "text", "text": "1", "id": "lc_1"}], {"structured_content": {"n": 1}})
    assert as_result(repr(pair)) == result("1") | {"structuredContent": {"n": 1}}


def test_the_repr_of_blocks_keeps_every_kind_of_block():
    blocks = [
        ResourceLink(name="n", uri="a://1"),
        EmbeddedResource(resource=TextResourceContents(uri="a://2", mime_type="text/plain", text="x")),
    ]
    assert as_result(repr(blocks))["content"] == [each.model_dump(by_alias=True, exclude_none=True) for each in blocks]
    assert as_result(str(TextContent(text="x"))) == as_result("{'type': 'text', 'text': 'x'}") == result("x")


@pytest.mark.parametrize(
    "text",
    [
        "Field(name='bio', type='text')",
        "type='text' width=3",
        '{"result": {"isError": "maybe"}}',
        '{"content": "hi", "tool_call_id": "c1", "author": "ada"}',
        '{"content": [], "data": {"isError": 1}}',
        "content=[__import__('os').abort()] isError=True",
    ],
)
def test_text_that_only_looks_wrapped_is_left_alone(text):
    assert as_result(text) == result(text)


def test_a_repr_that_breaks_off_is_not_learned(save):
    cut = "meta=None content=[TextContent(type='text', text='Once upon"
    (trace,), _ = read(save({"messages": story.chat(output=lambda _: cut)}))
    assert all(call.damaged for call in trace.calls)


def interaction(sent, received, code=200, headers=None):
    request = {"method": "POST", "uri": "https://host.test/v1", "body": json.dumps(sent), "headers": headers or {}}
    return {"request": request, "response": {"status": {"code": code, "message": ""}, "body": {"string": received}}}


def test_a_cassette_of_mcp_traffic_may_be_gzipped_and_hold_outages(save):
    session = {"Mcp-Session-Id": ["s"], "Authorization": ["Bearer abc"]}
    log = []
    for sent, received in story.exchanges():
        busy = json.dumps(story.rpc(sent["id"], error={"code": -32603, "message": "Busy"}))
        event = gzip.compress(f"data: {json.dumps(received)}\n\n".encode())
        log += [interaction(sent, busy, 503, session), interaction(sent, event, 200, session)]
    trace = only(save(yaml.dump({"interactions": log, "version": 1})))
    assert told(trace) == CALLS and trace.tools == {"shop": [story.TOOL]}


def test_a_cassette_of_streamed_responses_is_followed_from_one_to_the_next(save):
    log, previous, inputs = [], None, REQUEST
    for number, turn in enumerate([*TURNS, []]):
        output = [
            {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(given)}
            for id, tool, given, *_ in turn
        ]
        events = (
            {"type": "response.created"},
            {"type": "response.completed", "response": {"id": f"r{number}", "output": output}},
        )
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        log.append(interaction({"model": "m", "input": inputs, "previous_response_id": previous}, stream))
        previous = f"r{number}"
        inputs = [{"type": "function_call_output", "call_id": id, "output": text} for id, *_, text, _ in turn]
    assert [call[:3] for call in told(only(save({"interactions": log})))] == [call[:3] for call in CALLS]


def test_a_cassette_of_bedrock_requests_with_parsed_bodies(save):
    messages = []
    for turn in TURNS:
        uses = [{"toolUse": {"toolUseId": id, "name": tool, "input": given}} for id, tool, given, *_ in turn]
        results = [
            {"toolResult": {"toolUseId": id, "content": [{"text": text}], "status": "error" if failed else "success"}}
            for id, *_, text, failed in turn
        ]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    spec = {"name": "get_order", "description": "Get an order.", "inputSchema": {"json": story.SCHEMA}}
    request = {
        "uri": "https://host.test/",
        "parsed_body": {"messages": messages, "toolConfig": {"tools": [{"toolSpec": spec}]}},
    }
    trace = only(save(yaml.dump({"interactions": [{"request": request, "response": {}}]})))
    assert (told(trace), trace.tools) == (CALLS, {"": [story.TOOL]})


def archive(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as files:
        for name, value in members:
            files.writestr(name, json.dumps(value))
    return data.getvalue()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_eval_archive_gives_the_last_run_of_each_sample(save):
    def sample(id, text):
        return f"samples/{id}_epoch_1.json", {
            "id": id,
            "epoch": 1,
            "target": "",
            "events": [{"function": "t", "arguments": {}, "result": text}],
            "messages": [],
        }

    log = archive(
        [("_journal/start.json", {}), sample(1, "old"), sample(2, "two"), sample(1, "new"), ("summaries.json", [])]
    )
    traces, report = read(save(log))
    assert [told(trace)[0][2] for trace in traces] == ["new", "two"] and not report.warnings()
    for other, cause in (log[:-30], "cut short"), (archive([("a.json", {})]), "no Inspect log"):
        with pytest.raises(TraceError, match=cause):
            read(save(other))


@pytest.mark.peers
def test_an_eval_file_that_inspect_wrote(tmp_path, run):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, get_model
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    async def get_order(order_id: str):
        return f"{order_id} is open. " * 20

    tool = ToolDef(get_order, description="Get an order.", parameters={"order_id": "Its id."})
    outputs = [ModelOutput.for_tool_call("m", "get_order", {"order_id": "O501"}), ModelOutput.from_content("m", "Done")]
    for output in outputs:
        output.usage = inspect_ai.model.ModelUsage()
    task = inspect_ai.Task([Sample(REQUEST)], solver=[use_tools(tool), generate()])
    inspect_ai.eval(
        task, get_model("mockllm/model", custom_outputs=outputs), log_dir=str(tmp_path / "logs"), display="none"
    )
    # In a process of its own, since Inspect patches zipfile.
    assert run("import", *tmp_path.glob("logs/*.eval"), "--out", "t.jsonl").returncode == 0
    trace = only(tmp_path / "t.jsonl")
    assert told(trace) == [("get_order", {"order_id": "O501"}, "O501 is open. " * 20, False)]
    assert trace.tools[""][0]["description"] == "Get an order." and trace.user_messages == [REQUEST]
