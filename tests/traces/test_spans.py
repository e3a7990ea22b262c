"""Tracing systems: how spans name their tool, and which belong to one episode."""

import json

import pytest
from traces import story
from traces.story import CALLS, SCHEMA, TOOL, lines, read, result, told

ADK = "gcp.vertex.agent."


def span(trace, tool, start=0, id=None, parent=None, output="ok", **attributes):
    attributes = {name.replace("_", "."): value for name, value in attributes.items()}
    attributes |= {"mcp.method.name": "tools/call", "gen_ai.tool.call.result": output and json.dumps(result(output))}
    times = {"start_time": start, "end_time": start + 1}
    return {
        "trace_id": trace,
        "span_id": id or tool,
        "parent_id": parent,
        "name": f"tools/call {tool}",
        "attributes": attributes,
        **times,
    }


def episodes(path):
    traces, report = read(path)
    assert not report.warnings()
    return {trace.id: "".join(call.tool for call in trace.calls) for trace in traces}


def test_traces_that_share_an_mcp_session_are_one_episode_in_order_of_time(save):
    spans = [
        span("t1", "c", 6, mcp_session_id="s1"),
        span("t2", "d", 8, mcp_session_id="s2"),
        span("t3", "a", 2, mcp_session_id="s1"),
        span("t3", "b", 4, mcp_session_id="s2"),
        span("t4", "e", 9, mcp_session_id="s2"),
        span("t5", "x", 1, mcp_session_id="s3"),
    ]
    assert episodes(save(lines(spans))) == {"s1": "abcde", "s3": "x"}


def test_a_conversations_own_id_counts_for_more_than_the_mcp_session(save):
    spans = [span("t1", "a", mcp_session_id="s"), span("t1", "b", 2, session_id="one")]
    assert episodes(save(lines([*spans, span("t2", "c", mcp_session_id="s", session_id="two")]))) == {
        "one": "ab",
        "two": "c",
    }


@pytest.mark.parametrize("outer", ["ok", None])
def test_a_client_and_a_server_span_are_one_call(save, outer):
    assert episodes(save(lines([span("t", "a", id="1", output=outer), span("t", "a", id="2", parent="1")]))) == {
        "t": "a"
    }


@pytest.mark.parametrize("wrap", [lambda trace: {"data": [trace], "errors": None}, lambda trace: trace])
def test_a_jaeger_export_has_tags_for_attributes(save, wrap):
    spans = []
    for number, (tool, arguments, text, failed) in enumerate(CALLS):
        tags = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": json.dumps(arguments)}
        tags |= {"error": True, "otel.status_description": text} if failed else {"gen_ai.tool.call.result": text}
        spans.append(
            {"traceID": "t", "spanID": str(number), "operationName": f"execute_tool {tool}", "references": []}
            | {"startTime": 1770000000000000 + 100 * number**3, "duration": 500}
            | {"tags": [{"key": key, "value": value} for key, value in tags.items()]}
        )
    (trace,), _ = read(save(wrap({"traceID": "t", "spans": spans[::-1], "processes": {}})))
    assert told(trace) == CALLS and [call.batch for call in trace.calls] == [0, 0, None]


def observation(number, kind, name, input=None, output=None, **more):
    times = {"startTime": f"2026-12-01T10:0{number}:00Z", "endTime": f"2026-12-01T10:0{number}:01Z"}
    return {
        "id": f"o{number}",
        "traceId": "t",
        "type": kind,
        "name": name,
        "input": input,
        "output": output,
        **times,
        **more,
    }


def test_a_page_of_langfuse_observations_or_traces_is_split_by_session(save):
    page = [
        observation(n, "TOOL", name, "{}", "ok", traceId=f"t{n}", sessionId=s)
        for n, name, s in [(3, "b", "s"), (2, "x", "z"), (1, "a", "s")]
    ]
    traces = [{"sessionId": each["sessionId"], "observations": [{**each, "sessionId": None}]} for each in page]
    assert episodes(save({"data": page})) == episodes(save({"data": traces})) == {"s": "ab", "z": "x"}


@pytest.mark.parametrize(
    ("kind", "name", "input", "output", "attributes"),
    [
        (
            "TOOL",
            "execute_tool get",
            "{}",
            "{}",
            {ADK + "tool_call_args": '{"id": 7}', ADK + "tool_response": '{"result": "ok"}'},
        ),
        ("TOOL", "running tool: get", {"id": 7}, "ok", {}),
        (
            "SPAN",
            "running tool",
            None,
            None,
            {"gen_ai.tool.name": "get", "tool_arguments": '{"id": 7}', "tool_response": "ok"},
        ),
        ("SPAN", "ai.toolCall", {"id": 7}, "ok", {"ai.toolCall.name": "get"}),
    ],
)
@pytest.mark.parametrize("stored", [dict, json.dumps])
def test_a_langfuse_span_is_named_after_its_tool(save, kind, name, input, output, attributes, stored):
    item = observation(1, kind, name, input, output, metadata=stored({"attributes": attributes}))
    assert told(read(save(item))[0][0]) == [("get", {"id": 7}, "ok", False)]


def test_spans_of_an_adk_that_captures_no_content_are_not_taken_for_empty_answers(save):
    blank = {"attributes": {ADK + "tool_call_args": "{}", ADK + "tool_response": "{}"}}
    page = [observation(1, "TOOL", "a", "{}", "{}", metadata=blank), observation(2, "TOOL", "b", "{}", "{}")]
    (trace,), report = read(save({"data": page}))
    assert told(trace) == [("b", {}, "{}", False)] and "content capture" in report.warnings()[0]


def langgraph_messages():
    messages = story.chat()
    for message in messages:
        if "tool_calls" in message:
            message["additional_kwargs"] = {"tool_calls": message.pop("tool_calls")}
    return messages


@pytest.mark.parametrize("windows", [[(0, 2), (0, 5), (0, 7)], [(0, 5), (2, 7)], [(0, 5), (5, 7)]], ids=str)
def test_langgraphs_calls_are_found_in_what_the_model_was_sent(save, windows):
    function = {"name": "get_order", "description": "Get an order.", "parameters": SCHEMA}
    listed = {"role": "tool", "content": {"type": "function", "function": function}}
    generations = [
        observation(number, "GENERATION", "ChatModel", json.dumps([*langgraph_messages()[start:end], listed]))
        for number, (start, end) in enumerate(windows)
    ]
    (trace,), _ = read(save({"trace": {"id": "t"}, "observations": generations[::-1]}))
    assert (told(trace), trace.tools) == (CALLS, {"": [TOOL]})


def test_a_conversation_that_a_span_holds_in_two_dialects_counts_once(save):
    parts = [{"type": "tool_call", "name": "t", "arguments": {}}, {"type": "tool_call_response", "response": "ok"}]
    sent = [
        {"role": "assistant", "tool_calls": [{"id": "c", "name": "t"}]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    attributes = {"gen_ai.input.messages": json.dumps([{"role": "assistant", "parts": parts}] * 2)}
    (trace,), _ = read(save(observation(1, "GENERATION", "chat", sent * 2, metadata={"attributes": attributes})))
    assert told(trace) == [("t", {}, "ok", False)] * 2


def test_langgraphs_plain_spans_are_tools_where_they_answer_with_a_tool_message(save):
    spans = [observation(0, "SPAN", "tools", {"messages": []}, {"messages": []}, level="ERROR")]
    for number, (tool, arguments, text, failed) in enumerate(CALLS, 1):
        message = {
            "type": "tool",
            "name": tool,
            "tool_call_id": "c",
            "content": text,
            "status": "error" if failed else "success",
        }
        spans.append(observation(number, "SPAN", tool, str(arguments), message))
    assert told(read(save({"observations": spans}))[0][0]) == CALLS
