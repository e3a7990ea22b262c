"""Which tools a farm lists, and with which definitions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types.methods import validate_server_result
from traces.story import SCHEMA, TOOL

import toolfarm
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.schemas import valid_definition
from toolfarm.replay.trace import Call, Lookup, Trace, text_result


def call(tool, text, failed=False, **arguments):
    return Call(tool, arguments, text_result(text, is_error=failed), "s")


def resolved(*traces, given=None):
    notes = []
    return {tool["name"]: tool for tool in resolve_tools(traces, given, notes).get("s", ())}, " ".join(notes)


def test_the_last_definition_wins_and_a_given_one_over_that():
    newer = {"name": "get_order", "description": "Newer.", "inputSchema": {"type": "object"}}
    traces = [Trace("a", [], {"s": [{**TOOL, "title": "Old"}]}), Trace("b", [], {"s": [newer]})]
    assert resolved(*traces) == ({"get_order": newer}, "")
    assert resolved(*traces, given={"s": [TOOL]})[0] == {"get_order": TOOL}
    described = Trace("c", [], {"s": [{"name": "get_order", "description": "Newest."}]})
    assert resolved(*traces, described)[0] == {"get_order": {**newer, "description": "Newest."}}


@pytest.mark.parametrize(
    "text",
    [
        "Error: Tool 'track' not found.",
        "Unknown tool: track",
        "Unknown action track",
        "Error: track is not a valid tool, try one of [get_order].",
        "<tool_use_error>Error: No such tool available: mcp__s__track</tool_use_error>",
        "unsupported call: track",
        "Unknown tool name: 'track'. Available tools: 'get_order'",
        "Function track is not found in the tools_dict.",
        '{"error": "Tool \\"track\\" does not exist"}',
    ],
)
def test_a_tool_that_was_made_up_is_left_out_and_named(text):
    trace = Trace("e", [call("track", text), call("get_order", "ok")], lookups=[Lookup("prompts/list", {}, {}, "s", 2)])
    tools, notes = resolved(trace)
    assert list(tools) == [each.tool for each in trace.calls] == ["get_order"] and "track" in notes
    assert trace.lookups[0].after == 1


def test_any_error_shows_it_where_the_log_lists_the_tools():
    calls = [call("track", "Werkzeug unbekannt", True, id=key) for key in (1, 2)]
    assert list(resolved(Trace("e", calls, {"s": [TOOL]}))[0]) == ["get_order"]
    assert list(resolved(Trace("e", calls))[0]) == ["track"]


@pytest.mark.parametrize(
    "calls",
    [
        [call("track", "Unknown tool: track", True), call("track", "in Oslo")],
        [call("track", "Unknown tool: hammer", True, name="hammer")],
        [call("track", f"No parcel {key}", True, id=key) for key in (1, 2)],
    ],
)
def test_a_real_tool_that_refuses_stays(calls):
    assert "track" in resolved(Trace("e", calls, {"s": [TOOL]}))[0]


@pytest.mark.parametrize(
    ("odd", "mended"),
    [
        ({}, {"type": "object"}),
        (
            {"type": "OBJECT", "properties": {"order_id": {"type": "STRING", "enum": None}}, "required": ["order_id"]},
            SCHEMA,
        ),
        ({"type": "dict", "properties": {"order_id": {"type": "str", "required": True}}}, SCHEMA),
        ({"type": ["object", "null"], "properties": [], "required": None}, {"type": "object"}),
        (
            {"properties": {"a": "int", "b": True}},
            {"type": "object", "properties": {"a": {"type": "integer"}, "b": {}}},
        ),
    ],
)
def test_an_odd_schema_is_mended_and_named(odd, mended):
    tools, notes = resolved(Trace("e", [], {"s": [TOOL, {"name": "odd", "inputSchema": odd}]}))
    assert tools == {"get_order": TOOL, "odd": {"name": "odd", "inputSchema": mended}}
    assert "odd" in notes and "get_order" not in notes


KEYS = "type properties required items $schema anyOf title description annotations readOnlyHint icons src _meta"
ANYTHING = st.recursive(
    st.sampled_from([None, True, 3, "OBJECT", "array", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), ANYTHING), ANYTHING)
def test_whatever_a_definition_holds_the_sdk_accepts_it_once_mended(fields, schema):
    tool = valid_definition({**fields, "name": "t", "inputSchema": schema})
    validate_server_result("tools/list", "2025-11-25", {"tools": [tool]})
    assert valid_definition(tool) == tool


def test_an_output_schema_stays_only_if_the_recorded_successes_keep_to_it():
    tool = {**TOOL, "outputSchema": {"type": "object", "required": ["id"]}}

    def kept(**result):
        calls = [call("get_order", "No", True), Call("get_order", {}, {**text_result("{}"), **result}, "s")]
        tools, notes = resolved(Trace("e", calls, {"s": [tool]}))
        assert ("outputSchema" in tools["get_order"]) != ("outputSchema of get_order" in notes)
        return "outputSchema" in tools["get_order"]

    assert [kept(structuredContent={"id": 1}), kept(structuredContent={}), kept()] == [True, False, False]


def test_a_build_from_nothing_but_made_up_tools_says_so(tmp_path):
    with pytest.raises(toolfarm.ToolfarmError, match=r"no recorded call.*track"):
        toolfarm.build([Trace("e", [call("track", "Unknown tool: track")])], tmp_path / "farm")
