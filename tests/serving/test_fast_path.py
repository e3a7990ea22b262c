"""The fast path against the SDK: the same requests, to two servers of one farm, must get the same answers."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serving.wire import ENVELOPE, LEGACY, MODERN, ORDER, tool_call

from toolfarm.environments.episode.episode import Episode
from toolfarm.server import Limits, Settings
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.http.app import FarmApp

ABSENT = object()
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.text(max_size=3), v, max_size=2), max_leaves=5
)
versions = st.sampled_from([MODERN, MODERN, LEGACY, "2025-06-18", "2025-03-26"])
calls = st.one_of(
    st.tuples(st.sampled_from(["get_order", "cancel_order"]), st.sampled_from([ORDER, {"order_id": "O502"}, {}])),
    st.tuples(st.just("shout"), st.fixed_dictionaries({"text": values})),
    st.tuples(st.sampled_from(["list_products", "unknown"]), st.dictionaries(st.text(max_size=3), values, max_size=2)),
)
META = ("json", "params", "_meta")
body_places = [
    *[("json", key) for key in ("jsonrpc", "id", "method", "params", "result")],
    *[("json", "params", key) for key in ("name", "arguments", "_meta", "task", "requestState")],
    *[(*META, key) for key in (*ENVELOPE, "progressToken", "io.modelcontextprotocol/clientInfo", "other")],
]
header_values = {
    "accept": ["application/json", "text/event-stream", "*/*", "application/*", "application/json;q=0", "text/html"],
    "content-type": ["application/json; charset=utf-8", "text/plain", "application/jsonl", "APPLICATION/JSON"],
    "mcp-protocol-version": [MODERN, LEGACY, "2030-01-01", ""],
    "mcp-method": ["tools/list", "tools/call"],
    "mcp-name": ["shout", "=?base64?c2hvdXQ=?="],
    "mcp-session-id": ["stale"],
}
edits = st.one_of(
    st.tuples(st.sampled_from(body_places), st.just(ABSENT) | st.sampled_from([{}, "x", 7, MODERN, None]) | values),
    *[
        st.tuples(st.just(("headers", name)), st.sampled_from([ABSENT, *texts]))
        for name, texts in header_values.items()
    ],
)


@pytest.fixture(scope="module")
def both(farm):
    """`both(request)` sends it to each server, and gives the answer that they agree on."""
    registries = [Registry(farm, [], Settings(limits=Limits(max_depth=3))) for _ in range(2)]
    apps = [FarmApp(registries[0]), FarmApp(registries[1], direct=False)]
    clients = [httpx.AsyncClient(transport=httpx.ASGITransport(app.asgi), base_url="http://localhost") for app in apps]
    by_sdk, handle = [], apps[0]._sdk.handle_request
    apps[0]._sdk.handle_request = lambda *request: by_sdk.append(request) or handle(*request)

    async def hold():
        async with apps[0].running(), apps[1].running():
            await asyncio.Future()

    def send(request, repeated=()):
        by_sdk.clear()
        answers = []
        for client in clients:
            client.headers.clear()
            headers = [*request["headers"].items(), *repeated]
            response = runner.run(client.post("/mcp", content=json.dumps(request["json"]), headers=headers))
            kind = response.headers.get("content-type")
            is_json = kind == "application/json" and response.content
            answers.append((response.status_code, kind, response.json() if is_json else response.text))
        assert answers[0] == answers[1]
        assert registries[0].get("standing").episode.call_count == registries[1].get("standing").episode.call_count
        return SimpleNamespace(status=answers[0][0], reply=answers[0][2], direct=not by_sdk)

    with asyncio.Runner() as runner, contextlib.closing(registries[0]), contextlib.closing(registries[1]):
        holding = runner.get_loop().create_task(hold())
        runner.run(asyncio.sleep(0.01))
        yield send
        holding.cancel()


def well_formed(call, version):
    request = json.loads(json.dumps(tool_call(*call, version)))
    request["headers"]["content-type"] = "application/json"
    return request


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_a_well_formed_call_takes_the_fast_path(both, version):
    answer = both(well_formed(("get_order", ORDER), version))
    assert answer.direct
    assert "O501" in answer.reply["result"]["content"][0]["text"]


def test_a_repeated_header_is_left_to_the_sdk(both):
    answer = both(well_formed(("get_order", ORDER), MODERN), [("mcp-name", "get_order")])
    assert (answer.direct, answer.status) == (False, 400)


@settings(max_examples=300)
@given(calls, versions, st.lists(edits, max_size=2))
def test_any_request_gets_the_answer_that_the_sdk_gives(both, call, version, changes):
    request = well_formed(call, version)
    for (*parents, key), new in changes:
        place = request
        for parent in parents:
            place = place.setdefault(parent, {}) if isinstance(place, dict) else None
        if isinstance(place, dict):
            place.pop(key, None) if new is ABSENT else place.update({key: json.loads(json.dumps(new))})
    both(request)


finite = values.filter(lambda value: "NaN" not in (text := json.dumps(value)) and "Infinity" not in text)
blocks = st.one_of(
    st.fixed_dictionaries(
        {"type": st.just("text"), "text": st.text(max_size=8)},
        optional={"annotations": st.sampled_from([None, {"priority": 0.5}]), "extra": finite},
    ),
    st.just({"type": "image", "data": "AAAA", "mimeType": "image/png"}),
    st.just({"type": "unheard of"}),
)
results = st.fixed_dictionaries(
    {"content": st.lists(blocks, max_size=2), "_meta": st.sampled_from([{}, {"own": None}, {"own": [1]}])},
    optional={
        "isError": st.none() | st.booleans(),
        "structuredContent": finite | st.just({"a": None}),
        "extra": finite,
    },
)


@settings(max_examples=120)
@given(results, versions)
def test_any_result_is_sent_as_the_sdk_sends_it(both, result, version):
    result = {**result, "_meta": {**result["_meta"], "toolfarm/source": "replay"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Episode, "call", lambda *_: SimpleNamespace(result=result, source="replay", refused=False))
        assert both(well_formed(("list_products", {}), version)).direct
