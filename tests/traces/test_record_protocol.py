"""Tasks, resumed streams, shared ids and errors about the client, through the recording proxy."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from traces.story import lines, read, result, rpc, told
from traces.test_record import serving

from toolfarm.replay.record.http import recording_app
from toolfarm.replay.record.recorder import Recorder

HANDLE = {"taskId": "t1", "status": "working"}


def call(id=1, tool="export"):
    return rpc(id, method="tools/call", params={"name": tool, "arguments": {}})


def about_task(method):
    return rpc(2, method=method, params={"taskId": "t1"})


def events(*pairs):
    text = "".join(f"id: {id}\ndata: {json.dumps(message) if message else ''}\n\n" for id, message in pairs)
    return Response(text, media_type="text/event-stream")


def refusal(code, message="No", status=200):
    return JSONResponse(rpc(1, error={"code": code, "message": message}), status)


@pytest.fixture(scope="module")
def origin():
    """A server that hands each request to its `answer`."""

    async def handle(request):
        return await app.answer(request)

    app = Starlette(routes=[Route("/mcp", handle, methods=["GET", "POST"])])
    with serving(app) as app.url:
        yield app


@pytest.fixture(params=[{}, {"mcp-session-id": "s"}], ids=["sessionless", "session"])
def recorded(request, origin, tmp_path):
    """Plays steps, each a request (or the event id from which a GET resumes) and its reply. Gives what was kept."""

    async def play(*steps):
        replies = (reply if isinstance(reply, Response) else JSONResponse(reply) for _, reply in steps)
        origin.answer = lambda _: asyncio.sleep(0, next(replies))
        app = recording_app(origin.url, Recorder(tmp_path / "t.jsonl"))
        options = {"transport": httpx.ASGITransport(app), "base_url": "http://127.0.0.1", "headers": request.param}
        async with app.router.lifespan_context(app), httpx.AsyncClient(**options) as http:
            for sent, _ in steps:
                await (
                    http.post("/mcp", json=sent)
                    if isinstance(sent, dict)
                    else http.get("/mcp", headers={"last-event-id": sent})
                )
        saved = (tmp_path / "t.jsonl").read_text()
        return (
            [(tool, text, failed) for tool, _, text, failed in told(read(tmp_path / "t.jsonl")[0][0])] if saved else []
        )

    return play


DONE = {**HANDLE, "status": "completed", "result": result("42 rows")}
TASKS = {
    "polled": [
        (call(), rpc(1, result={"resultType": "task", **HANDLE})),
        (about_task("tasks/get"), rpc(2, result=HANDLE)),
        *[(about_task("tasks/get"), rpc(2, result=DONE))] * 2,
    ],
    "fetched": [
        (call(), rpc(1, result={"task": HANDLE})),
        (about_task("tasks/get"), rpc(2, result={**HANDLE, "status": "completed"})),
        (about_task("tasks/result"), rpc(2, result=result("42 rows"))),
    ],
}


@pytest.mark.parametrize("steps", TASKS.values(), ids=TASKS)
async def test_a_task_is_kept_once_with_its_result(recorded, save, steps):
    assert await recorded(*steps) == [("export", "42 rows", False)]
    (trace,), report = read(save(lines(message for step in steps for message in step)))
    assert told(trace) == [("export", {}, "42 rows", False)] and not report.warnings()


async def test_a_task_may_end_in_a_notification_or_an_error_and_a_cancelled_one_is_not_kept(recorded):
    def started(tool):
        return call(1, tool), rpc(1, result={"resultType": "task", **HANDLE})

    failed = {**HANDLE, "status": "failed", "error": {"code": -32603, "message": "Disk full"}}
    assert await recorded(
        started("a"),
        (rpc(2, method="subscriptions/listen"), events(("e", {"method": "notifications/tasks", "params": DONE}))),
        started("b"),
        (about_task("tasks/get"), rpc(2, result=failed)),
        started("c"),
        (about_task("tasks/get"), rpc(2, result={**HANDLE, "status": "cancelled"})),
    ) == [("a", "42 rows", False), ("b", "Disk full", True)]


async def test_a_resumed_stream_answers_the_call_that_it_began_with(recorded):
    assert await recorded(
        (call(1, "first"), events(("a1", None))),
        (call(1, "second"), events(("b1", None))),
        ("a1", events(("a2", None))),
        ("a2", Response(status_code=503)),
        ("a2", events(("a3", rpc(1, result=result("one"))))),
        ("b1", events(("b2", rpc(1, result=result("two"))))),
    ) == [("first", "one", False), ("second", "two", False)]


async def test_an_answer_on_another_stream_finds_the_only_call_with_its_id(recorded):
    answer = events(("e", rpc(1, result=result("ok"))))
    assert await recorded((call(), Response(status_code=202)), ("", answer)) == [("export", "ok", False)]


async def test_what_never_reached_the_tool_is_not_kept_as_its_answer(recorded):
    replies = [
        *(refusal(-32603, status=status) for status in (401, 429, 503)),
        *(JSONResponse(rpc(1, result=result("Slow down", True)), status) for status in (401, 429, 503)),
        *map(refusal, (-32042, -32021, -32601, 429)),
        refusal(-32603, "Streamable HTTP error: Error POSTing to endpoint: Unauthorized"),
        refusal(-32602, "No such format", 400),
    ]
    assert await recorded(*((call(), reply) for reply in replies)) == [("export", "No such format", True)]


def test_overlapping_calls_with_one_id_keep_their_own_answers(origin, tmp_path):
    second_came, first_left = asyncio.Event(), asyncio.Event()

    async def answer(request):
        tool = (await request.json())["params"]["name"]
        if order:
            second_came.set()
        order.append(tool)
        await (second_came if len(order) == 1 else first_left).wait()
        first_left.set()
        return JSONResponse(rpc(1, result=result(tool)))

    order, origin.answer = [], answer
    with (
        serving(recording_app(origin.url, Recorder(tmp_path / "t.jsonl"))) as proxy,
        httpx.Client(trust_env=False, verify=False, headers={"mcp-session-id": "s"}) as http,
        ThreadPoolExecutor() as pool,
    ):
        list(pool.map(lambda tool: http.post(proxy, json=call(1, tool)), "ab"))
    (trace,), _ = read(tmp_path / "t.jsonl")
    assert sorted(told(trace)) == [("a", {}, "a", False), ("b", {}, "b", False)]
    assert trace.calls[0].batch == trace.calls[1].batch is not None


def test_where_nothing_tells_two_such_calls_apart_the_answer_is_not_learned(save):
    answers = [rpc(1, result=result(text)) for text in "ab"]
    (trace,), _ = read(save(lines([call(1, "a"), call(1, "b"), *answers])))
    assert [each.damaged for each in trace.calls] == [True]
