"""Every format gives the same episode."""

import base64
import csv
import io
import json

import pytest
from anthropic.types import Message
from anthropic.types.beta import BetaMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseItem
from pydantic import TypeAdapter
from traces import story
from traces.story import CALLS, PROMPT, REQUEST, SAMPLES, SCHEMA, TOOL, TURNS, lines, read, told

from toolfarm.replay.trace import result_text

FUNCTION = {"name": "get_order", "description": "Get an order.", "parameters": SCHEMA}
REPLY = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


def as_the_sdk_dumps(model, value):
    adapter = TypeAdapter(model)
    return adapter.dump_python(adapter.validate_python(value), mode="json")


def openai_chat():
    messages = [
        as_the_sdk_dumps(ChatCompletionMessage, message) if message["role"] == "assistant" else message
        for message in story.chat()
    ]
    return {"messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}


def openai_mcp_calls():
    items = [{"type": "mcp_list_tools", "tools": [{"name": "get_order", "input_schema": SCHEMA}]}]
    for tool, arguments, text, failed in CALLS:
        error = {"type": "mcp_tool_execution_error", "content": [{"type": "text", "text": text}]}
        outcome = {"error": error} if failed else {"output": text}
        items.append({"type": "mcp_call", "name": tool, "arguments": json.dumps(arguments), **outcome})
    output = [as_the_sdk_dumps(ResponseItem, {"id": "i", "server_label": "shop", **item}) for item in items]
    return {"object": "response", "instructions": PROMPT, "output": output}


def anthropic():
    messages = [{"role": "user", "content": REQUEST}]
    for turn in TURNS:
        uses = [{"type": "tool_use", "id": id, "name": tool, "input": arguments} for id, tool, arguments, *_ in turn]
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": text}], "is_error": failed}
            for id, *_, text, failed in reversed(turn)
        ]
        messages += [as_the_sdk_dumps(Message, {**REPLY, "content": uses}), {"role": "user", "content": results}]
    return {"system": PROMPT, "messages": messages, "tools": [{"name": "get_order", "input_schema": SCHEMA}]}


def anthropic_connector():
    blocks = []
    for turn in TURNS:
        for id, tool, arguments, *_ in turn:
            blocks.append({"type": "mcp_tool_use", "id": id, "name": tool, "input": arguments, "server_name": "shop"})
        for id, *_, text, failed in turn:
            blocks.append({"type": "mcp_tool_result", "tool_use_id": id, "content": text, "is_error": failed})
    return as_the_sdk_dumps(BetaMessage, {**REPLY, "content": blocks})


def api_requests():
    messages = story.chat()
    return lines({"request": {"messages": messages[:end]}} for end in (2, 5, 7))


def claude_desktop():
    return "a line of the server's stderr\n".join(
        f"2026-03-21T03:16:35.468Z [shop] [info] Message from {'client' if 'method' in message else 'server'}: "
        f"{json.dumps(message)} {{ metadata: undefined }}\n"
        for message in story.wire()
    )


def claude_code():
    records = [("user", "u", REQUEST)]
    for number, turn in enumerate(TURNS):
        for id, tool, arguments, text, failed in turn:
            use = {"type": "tool_use", "id": id, "name": f"mcp__shop__{tool}", "input": arguments}
            text += "\n\n<system-reminder>Mind the list.</system-reminder>"
            answer = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": failed}
            records += [("assistant", f"m{number}", [use]), ("user", None, [answer])]
    return 2 * lines(
        {"type": role, "sessionId": "s", "uuid": f"u{n}", "message": {"id": id, "role": role, "content": content}}
        for n, (role, id, content) in enumerate(records)
    )


def codex():
    records = [("session_meta", {"id": "s"}), ("event_msg", {"type": "user_message", "message": REQUEST})]
    for turn in TURNS:
        for id, tool, arguments, *_ in turn:
            call = {"call_id": id, "name": f"mcp__shop__{tool}", "arguments": json.dumps(arguments)}
            records.append(("response_item", {"type": "function_call", **call}))
        for id, tool, arguments, text, failed in turn:
            invocation = {"server": "shop", "tool": tool, "arguments": arguments}
            end = {"call_id": id, "invocation": invocation, "result": {"Ok": story.result(text, failed)}}
            records.append(("event_msg", {"type": "mcp_tool_call_end", **end}))
            records.append(("response_item", {"type": "function_call_output", "call_id": id, "output": text[:5]}))
    return lines({"type": kind, "payload": payload} for kind, payload in records)


def har(body=lambda reply: {"text": json.dumps(reply)}):
    request = {
        "method": "POST",
        "url": "https://shop.test/mcp?key=hush",
        "headers": [{"name": "Cookie", "value": "hush"}],
    }
    entries = [
        {
            "startedDateTime": f"2026-01-01T00:00:0{second}Z",
            "request": {**request, "postData": {"mimeType": "application/json", "text": json.dumps(sent)}},
            "response": {"status": 200, "content": body(reply)},
        }
        for second, (sent, reply) in enumerate(story.exchanges())
    ]
    return {"log": {"version": "1.2", "entries": entries[::-1]}}


def har_of_events():
    event = "event: message\r\ndata: {}\r\n\r\n".format
    return har(
        lambda reply: {"encoding": "base64", "text": base64.b64encode(event(json.dumps(reply)).encode()).decode()}
    )


def inspect():
    events = []
    for turn in TURNS:
        events.append({"event": "model", "tools": [FUNCTION]})
        for id, tool, arguments, text, failed in turn:
            outcome = {"error": {"type": "unknown", "message": text}} if failed else {"result": f"attachment://{id}"}
            events.append({"event": "tool", "function": tool, "arguments": arguments, **outcome})
    attachments = {id: text for turn in TURNS for id, *_, text, _ in turn}
    return {"eval": {}, "samples": [{"messages": story.chat()[:2], "events": events, "attachments": attachments}]}


def langfuse():
    observations = [
        {"id": str(n), "traceId": "t", "type": "TOOL", "name": tool, "input": json.dumps(arguments)}
        | {"startTime": f"2026-01-01T00:00:0{start}Z", "endTime": f"2026-01-01T00:00:0{start + 2}Z"}
        | ({"level": "ERROR", "statusMessage": text} if failed else {"output": text})
        for n, (start, (tool, arguments, text, failed)) in enumerate(zip((0, 1, 4), CALLS))
    ]
    return {"trace": {"id": "t"}, "observations": observations[::-1]}


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def call_rows(separator=","):
    rows = [["e1", "shop", tool, json.dumps(arguments), text, failed] for tool, arguments, text, failed in CALLS]
    return table([["Episode", "Service", "Tool name", "Arguments", "Result", "Is error"], *rows], separator)


def sample(name):
    return lambda: (SAMPLES / name).read_bytes()


# How to write it, the name that `import` reports, and what the format carries beside calls.
FORMATS = {
    "native": (story.native, "toolfarm traces", "service"),
    "openai-chat": (openai_chat, "OpenAI chat messages", "batch tools prompt user"),
    "loose-messages": (lambda: lines(story.chat()), "OpenAI chat messages", "batch prompt user"),
    "api-requests": (api_requests, "OpenAI chat messages", "batch prompt user"),
    "chat-in-csv": (
        lambda: table([["task", "dialogue"], ["t1", json.dumps(story.chat())]]),
        "OpenAI chat messages",
        "batch prompt user",
    ),
    "mcp-calls": (openai_mcp_calls, "OpenAI Responses items", "service tools prompt"),
    "anthropic": (anthropic, "Anthropic Messages", "batch tools prompt user"),
    "anthropic-connector": (anthropic_connector, "Anthropic Messages", "service batch"),
    "gemini-python": (sample("gemini-python.json"), "Gemini contents", "batch tools prompt user"),
    "gemini-rest": (sample("gemini-rest.json"), "Gemini contents", "batch tools prompt user"),
    "langchain-dict": (sample("langchain-dict.json"), "LangChain messages", "batch prompt user"),
    "langchain-dumpd": (sample("langchain-dumpd.json"), "LangChain messages", "batch prompt user"),
    "tau-bench": (lambda: [{"task_id": 1, "traj": story.chat()}], "tau-bench results", "batch prompt user"),
    "tau2": (
        lambda: {"info": {"environment_info": {"domain_name": "shop"}}, "simulations": [{"messages": story.chat()}]},
        "tau2 results",
        "service batch prompt user",
    ),
    "json-rpc": (lambda: lines(story.wire()), "MCP JSON-RPC log", "service batch tools prompt"),
    "json-rpc-wrapped": (
        lambda: lines({"level": "debug", "message": json.dumps(message)} for message in story.wire()),
        "MCP JSON-RPC log",
        "service batch tools prompt",
    ),
    "claude-desktop": (claude_desktop, "MCP JSON-RPC log", "service batch tools prompt"),
    "cassette": (
        lambda: {"interactions": [{"request": sent, "response": reply} for sent, reply in story.exchanges()]},
        "mcp-recorder cassette",
        "service tools prompt",
    ),
    "har": (har, "HAR", "service tools prompt"),
    "har-of-events": (har_of_events, "HAR", "service tools prompt"),
    "claude-code": (claude_code, "Claude Code transcript", "service batch user"),
    "codex": (codex, "Codex rollout", "service batch user"),
    "inspect": (inspect, "Inspect AI log", "batch tools prompt user"),
    "atif": (sample("atif.json"), "Harbor ATIF", "batch tools prompt user"),
    "langfuse": (langfuse, "Langfuse trace", "batch"),
    "langsmith": (sample("langsmith.jsonl"), "LangSmith runs", "tools prompt user"),
    "genai-otlp": (sample("genai-otlp.json"), "OpenTelemetry spans", "tools prompt user"),
    "genai-console": (sample("genai-console.jsonl"), "OpenTelemetry spans", "tools prompt user"),
    "openinference-otlp": (sample("openinference-otlp.json"), "OpenTelemetry spans", "tools prompt user"),
    "openinference-console": (sample("openinference-console.jsonl"), "OpenTelemetry spans", "tools prompt user"),
    "call-rows": (call_rows, "one call a row", "service"),
}


@pytest.mark.parametrize(("write", "name", "carried"), FORMATS.values(), ids=FORMATS)
def test_a_format_is_told_by_content_and_gives_all_that_it_carries(save, write, name, carried):
    (trace,), report = read(save(write()))
    assert told(trace) == CALLS
    assert report.files[0].formats == [name]
    assert all("no JSON" in warning for warning in report.warnings())
    assert {call.service for call in trace.calls} == {"shop" if "service" in carried else ""}
    if "batch" in carried:
        first, second, third = (call.batch for call in trace.calls)
        assert first is not None and first == second and third is None
    if "tools" in carried:
        (tools,) = trace.tools.values()
        assert tools[0]["name"] == TOOL["name"] and tools[0]["inputSchema"]["required"] == ["order_id"]
        assert tools[0]["inputSchema"]["properties"]["order_id"]["type"] == "string"
    assert list(trace.instructions.values()) == [PROMPT] * ("prompt" in carried)
    assert trace.user_messages == [REQUEST] * ("user" in carried)


def test_formats_may_be_mixed_in_one_file(save):
    traces, _ = read(save(lines([story.native(), anthropic(), *story.wire(), openai_chat(), har()])))
    assert [told(trace) for trace in traces] == [CALLS] * 5


@pytest.mark.parametrize("separator", ",;\t|")
def test_csv_may_have_any_separator_and_a_title(save, separator):
    (trace,), report = read(save("Export of 3 March\r\n\r\n" + call_rows(separator)))
    assert told(trace) == CALLS and not report.skipped


def test_responses_items_and_sharegpt_turns_pair_calls_with_results(save):
    items, turns = [], []
    for tool, arguments, text, _ in CALLS:
        items.append({"type": "function_call", "call_id": "c", "name": tool, "arguments": json.dumps(arguments)})
        items.append({"type": "function_call_output", "call_id": "c", "output": text})
        turns.append({"from": "function_call", "value": json.dumps({"name": tool, "arguments": arguments})})
        turns.append({"from": "observation", "value": text})
    traces, _ = read(save(lines([{"input": items}, {"conversations": turns}])))
    assert [told(trace) for trace in traces] == [[(*call[:3], False) for call in CALLS]] * 2


@pytest.mark.parametrize(
    "respelled",
    [
        {"id": lambda _: "same"},
        {"id": lambda _: None},
        {"id": lambda id: int(id[1:]) - 1},
        {"arguments": dict},
        {"arguments": repr},
        {"output": lambda text: json.dumps({"content": [{"type": "text", "text": text}]})},
        {"output": lambda text: repr({"content": [{"type": "text", "text": text}], "isError": False})},
        {"output": lambda text: [{"type": "text", "text": text}]},
    ],
)
def test_ids_arguments_and_outputs_may_be_spelled_in_other_ways(save, respelled):
    (trace,), report = read(save({"messages": story.chat(**respelled)}))
    assert told(trace) == CALLS and not report.skipped


def test_a_log_of_requests_gives_a_conversation_once_though_the_cache_mark_moves(save):
    def request(end):
        *before, last = anthropic()["messages"][:end]
        blocks = [{"type": "text", "text": last["content"]}] if end == 1 else last["content"]
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
        return {"model": "m", "messages": [*before, last | {"content": blocks}]}

    traces, report = read(save(lines(map(request, (1, 3, 5)))))
    assert [told(trace) for trace in traces] == [CALLS] and not report.skipped


def test_a_log_of_requests_may_interleave_many_conversations(save):
    def request(user, end):
        prompt, _, *rest = story.chat()
        return {"request": {"messages": [prompt, {"role": "user", "content": f"I am {user}."}, *rest][:end]}}

    traces, _ = read(save(lines(request(user, end) for end in (2, 5, 7) for user in range(40))))
    assert [told(trace) for trace in traces] == [CALLS] * 40


def test_fields_that_a_provider_adds_to_a_text_block_are_dropped(save):
    request = anthropic()
    request["messages"][2]["content"][0]["content"][0]["index"] = 0
    assert told(read(save(request))[0][0]) == CALLS


@pytest.mark.parametrize(
    ("write", "old", "new", "cause"),
    [
        (anthropic, '"user"', '"guest"', "whose role"),
        (langfuse, '"TOOL"', '"GADGET"', "observation of a type"),
        (har, '"postData"', '"lost"', "whose request is missing"),
        (call_rows, "False", "maybe", "neither true nor false"),
    ],
)
def test_a_part_that_is_not_understood_is_reported(save, write, old, new, cause):
    text = write() if write is call_rows else json.dumps(write())
    assert cause in read(save(text.replace(old, new, 1)))[1].warnings()[0]


def test_a_result_that_only_resembles_an_mcp_result_is_left_as_text(save):
    page = json.dumps({"title": "Notes", "content": [{"type": "text", "text": "hello"}]})
    (trace,), _ = read(save({"messages": story.chat(output=lambda _: page)}))
    assert result_text(trace.calls[0].result) == page


def test_a_protocol_error_is_a_refusal_but_an_unknown_tool_is_no_tool(save):
    def refused(id, tool, message):
        request = story.rpc(id, method="tools/call", params={"name": tool})
        return [request, story.rpc(id, error={"code": -32602, "message": message})]

    (trace,), _ = read(save(lines([*refused(1, "get_order", "no id"), *refused(2, "oops", "Unknown tool: oops")])))
    assert told(trace) == [("get_order", {}, "no id", True)]


def test_a_server_that_starts_afresh_begins_a_new_episode(save):
    traces, _ = read(save(lines(story.wire() * 2)))
    assert [told(trace) for trace in traces] == [CALLS, CALLS] and traces[0].id != traces[1].id


@pytest.mark.parametrize(
    ("text", "damaged"),
    [
        ("start …1200 tokens truncated… end", True),
        ("rows\n... [52 lines truncated] ...\nrows", True),
        ("rows\n[output truncated]", True),
        ("<persisted-output>Saved to a file</persisted-output>", True),
        ("<tool_use_error>InputValidationError</tool_use_error>", True),
        ("[Old tool result content cleared]", True),
        ("Error: result (91,000 characters) exceeds maximum allowed tokens.", True),
        (json.dumps([{"id": n} for n in range(99)])[:600], True),
        (json.dumps([{"id": n} for n in range(99)])[:605], True),
        (json.dumps([{"id": n} for n in range(99)])[:611], True),
        (json.dumps([{"id": n} for n in range(99)])[:601], True),
        (json.dumps({"rows": [{"id": n} for n in range(99)]})[:610], True),
        ('{"id": 7, "note": "the ke...', True),
        ('{"rows": [], "truncated": false}', False),
        ("Table orders was truncated.", False),
        ("[1] Working...", False),
        ("[FILE] a.txt\n" * 60, False),
        ('{"id": 1}\n' * 60 + "60 rows", False),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_results_that_a_client_cut_short_or_replaced_are_marked(save, text, damaged):
    (trace,), report = read(save({"messages": story.chat(output=lambda _: text)}))
    assert [call.damaged for call in trace.calls] == [damaged] * 3
    assert bool(report.warnings()) == damaged


CORPORA = {
    "tau-airline-gpt4o/gpt-4o-airline.json.gz": 1164,
    "tau2-runs/retail.json.gz": 873,
    "tau2-runs/airline.json.gz": 581,
    "tau2-runs/telecom.json.gz": 56,
    "formats/responses-automationbench.jsonl": 113,
    "formats/responses-enterpriseops.jsonl": 41,
    "formats/mcp-atlas.csv": 46,
    "formats/claude-desktop.log": 25,
    "formats/claude-code.jsonl": 21,
    "formats/codex-rollout.jsonl.gz": 102,
    "formats/inspect-log.json": 4,
    "formats/langfuse-1.json": 2,
    "formats/langfuse-2.json": 1,
    "formats/mcp-recorder.json": 4,
    "formats/otlp.json": 1,
    "formats/sharegpt.json.gz": 211,
}


@pytest.mark.parametrize(("name", "calls"), CORPORA.items())
def test_a_public_file_gives_all_its_calls(shared, name, calls):
    assert read(shared / "corpora" / name)[1].calls == calls
