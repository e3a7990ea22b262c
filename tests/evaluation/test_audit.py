import json
import runpy
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.environments.model.model import Answer
from toolfarm.errors import RunError
from toolfarm.evaluation.audit import Launcher, audit, layers
from toolfarm.evaluation.audit.schemas import score_schemas
from toolfarm.evaluation.audit.surface import Surface
from toolfarm.evaluation.audit.targets import FarmTarget
from toolfarm.evaluation.audit.transfer import Rehearsal
from toolfarm.evaluation.run.serving import served
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.build import build

SERVER = Path(__file__).with_name("shop_server.py")
REAL = runpy.run_path(str(SERVER))
LAYERS = ("compliance", "launch", "schema_f1", "exact", "refusals", "normalised")


def server(*flaws):
    return {"shop": Launcher([sys.executable, str(SERVER), *flaws])}


def recorded(flaws=()):
    """An order that is placed and cancelled, and an old one that has been shipped."""
    traces = []
    for number in range(2):
        service, calls = REAL["Shop"](flaws), []

        def call(tool, service=service, calls=calls, **arguments):
            calls.append(Call(tool, arguments, service.call(tool, arguments), "shop"))
            return calls[-1].result["content"][0]["text"]

        if number:
            call("cancel_order", order_id="O502")
        else:
            order = json.loads(call("create_order", customer_id="C100", sku="SKU-10", quantity=2))["id"]
            call("cancel_order", order_id=order)
            call("get_order", order_id=order)
        traces.append(Trace(f"e{number}", calls, {"shop": REAL["definitions"]()}))
    return traces


def losses(result):
    return {name for name in LAYERS if getattr(result, name) != 1}


@pytest.fixture
def unlaunched(monkeypatch):
    """Starting a farm three times takes seconds, so only one test does."""
    monkeypatch.setattr(layers, "inspect_surface", lambda _: Surface(1, 1, []))


@pytest.mark.parametrize(
    ("flaw", "lost", "said"),
    [
        ("none", set(), None),
        ("dead", set(LAYERS), "no licence file"),
        ("unreadable", set(LAYERS) - {"launch"}, "move_customer: its inputSchema is not a schema"),
        ("malformed", {"compliance", "schema_f1"}, "move_customer: its inputSchema is not valid"),
        ("renamed", {"schema_f1"}, "get_order is offered as fetch_order"),
        ("retyped", {"schema_f1"}, "quantity takes string, not number"),
        ("lenient", {"exact", "refusals", "normalised"}, None),
        ("forgetful", {"exact", "normalised"}, None),
        ("crashes", {"exact", "refusals", "normalised"}, None),
    ],
)
def test_a_broken_server_loses_points_at_the_layer_of_its_flaw(flaw, lost, said):
    result = audit(server(flaw), recorded(), allow_writes=True)
    assert losses(result) == lost
    assert said in " ".join(result.problems) if said else not result.problems


def test_a_server_that_starts_only_sometimes_loses_at_launch_alone(tmp_path):
    once = f"import os, runpy; os.path.exists(p := {str(tmp_path / 'x')!r}) or exit(os.mkdir(p)); "
    command = [sys.executable, "-c", f"{once}runpy.run_path({str(SERVER)!r}, run_name='__main__')"]
    result = audit({"": Launcher(command)}, recorded(), allow_writes=True)
    assert (losses(result), result.launch) == ({"launch"}, 2 / 3)


def test_a_real_server_is_sent_no_write_without_leave(farm, unlaunched):
    for subject, reference in (server(), None), (farm, server()):
        with pytest.raises(RunError, match=r"cancel_order.*--allow-writes"):
            audit(subject, recorded(), reference=reference)


def test_a_server_at_a_url_is_judged_too(farm):
    with served(farm, None) as client, client.episode(["shop"]) as episode:
        result = audit({"": Launcher([episode.mcp_url])}, recorded(), allow_writes=True)
    assert not losses(result)


def test_the_command_names_the_first_difference_and_fails_below_a_threshold(farm, tmp_path):
    write_traces(recorded(["forgetful"]), tmp_path / "drifted.jsonl")
    arguments = [str(farm.path), "--against", str(tmp_path / "drifted.jsonl"), "--json", "--fail-under", "0.9"]
    done = CliRunner().invoke(make_app("audit"), ["audit", *arguments, "--fail-under", "launch=1"])
    assert done.exception.cause == "exact is 75.0%, under 90.0%."
    document = json.loads(done.stdout)
    assert [document[name] for name in ("compliance", "launch", "episodes", "silent")] == [1, 1, 0.5, 0.5]
    assert document["exact"] < document["soft"] < 1
    name, worst = next(iter(document["by_tool"].items()))
    (found,) = worst["differences"]
    assert name == "get_order"
    assert (found["path"], found["expected"], found["actual"]) == ("content[0].status", "pending", "cancelled")


def test_a_reference_server_sets_the_answers_and_the_oracles_success(farm, unlaunched):
    result = audit(farm, recorded(), reference=server("lenient"), allow_writes=True)
    assert (result.schema_f1, result.exact) == (1, 0.75)
    assert (result.task_success, result.oracle_success, result.normalised) == (1, 0.5, 1)


def test_references_transfer_unless_the_real_server_differs(farm, tasks, unlaunched):
    order = {"tool": "create_order", "arguments": {"customer_id": "C100", "sku": "SKU-10", "quantity": 1}}
    new = farm.episode(["shop"]).call(**order).value["id"]
    steps = [order, *({"tool": tool, "arguments": {"order_id": new}} for tool in ("cancel_order", "get_order"))]
    placing = type(tasks[0]).model_validate(tasks[0].to_json() | {"id": "placing", "reference": steps})
    row = {"environment": "shop", "table": "orders", "key": "O9", "row": {"id": "O9"}}
    suite = [tasks[0], placing, tasks[0].model_copy(update={"id": "decoy", "records": [row]})]
    sound = audit(farm, tasks=suite, reference=server(), allow_writes=True).transfer
    assert (sound.tasks, sound.tried, sound.share, *sound.skipped.values()) == (3, 2, 1, ["decoy"])
    broken = audit(farm, tasks=suite, reference=server("forgetful"), allow_writes=True).transfer
    assert (broken.share, [(it.episode, it.tool) for it in broken.differences]) == (0.5, [("placing", "get_order")])


@pytest.mark.parametrize(("zone", "share"), [("UTC", 1), ("GMT", 0)])
def test_a_replayed_clock_reading_transfers_but_nothing_beside_it(zone, share, tasks, tmp_path, unlaunched):
    def told(second, zone="UTC"):
        return text_result(json.dumps({"zone": zone, "at": f"2026-03-02T09:00:{second:02}"}))

    traces = [Trace(f"e{second}", [Call("get_time", {}, told(second * second), "clock")]) for second in range(1, 7)]
    clock = build(traces, tmp_path / "farm")
    rehearsal = Rehearsal(tasks[0], traces[0], [Answer(told(1) | {"_meta": {}}, "replay", "get_time")], passed=True)
    real = SimpleNamespace(tools=FarmTarget(clock).tools, episode=lambda: lambda *_: told(59, zone))
    with (
        patch.object(layers, "rehearse", return_value=rehearsal),
        patch.object(layers, "started", return_value=nullcontext(real)),
    ):
        assert audit(clock, tasks=tasks[:1], reference=server(), allow_writes=True).transfer.share == share


def test_edges_that_a_farm_or_a_suite_lacks_are_listed(farm, tasks, unlaunched, monkeypatch):
    monkeypatch.setattr(type(farm), "graph", lambda _: {"edges": [{"source": "create_order", "target": "get_order"}]})
    edges = audit(farm, recorded(), tasks=tasks).edges
    assert [(it.source, it.target, it.types) for it in edges["farm"].missing] == [
        ("cancel_order", "get_order", ["state"]),
        ("create_order", "cancel_order", ["data", "state"]),
    ]
    assert (edges["farm"].edges, edges["suite"].covered) == (3, 0)


def test_the_terminal_report_holds_no_secret(farm, suite, tmp_path, unlaunched):
    traces = recorded()
    traces[1].calls[0].arguments |= {"order_id": "O501", "api_key": "sk-live-0123456789abcdefghij"}
    write_traces(traces, tmp_path / "t.jsonl")
    done = CliRunner().invoke(
        make_app("audit"), ["audit", str(farm.path), "--against", str(tmp_path / "t.jsonl"), "--suite", str(suite)]
    )
    assert done.exit_code == 0
    assert "api_key" in done.stdout and "sk-live" not in done.stdout
    assert "lacks create_order -> cancel_order" in done.stdout


def test_tools_pair_whatever_their_case_and_inferred_schemas_allow_extras():
    def tool(name, *arguments):
        return "", {"name": name, "inputSchema": {"properties": {each: {"type": "string"} for each in arguments}}}

    expected, offered = [tool("get_user", "user_id"), tool("ping")], [tool("getUser", "userId", "x"), tool("export")]
    strict, loose = (score_schemas(expected, offered, complete=complete) for complete in (True, False))
    assert (strict.tool_f1, strict.argument_f1) == (1 / 2, 2 / 3)
    assert (loose.tool_f1, loose.argument_f1) == (2 / 3, 1)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "one thing to judge"),
        ("--server x", "--against"),
        ("--server x --fail-under 90", "share from 0 to 1"),
        ("--server x --fail-under transfer=1", "--reference"),
        ("--server a=x --server b=y --reset z", "belongs to no --server"),
        ("""--server "x '" """, "Check its quotes"),
    ],
)
def test_bad_options_say_what_to_do(line, said):
    assert said in str(CliRunner().invoke(make_app("audit"), ["audit", *shlex.split(line)]).exception)
