"""What a release stored opens whole: traces, a farm with overrides, a suite, a run and a state folder."""

import json

from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import result_text
from toolfarm.server import Settings, running


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def command(*arguments):
    done = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def check_overrides(farm):
    episode = farm.episode()
    assert json.loads(result_text(episode.call("ship_order", {"order_id": "O500"}).result)) == {"shipped": "O500"}
    assert json.loads(result_text(episode.call("get_order", {"order_id": "O500"}).result))["status"] == "shipped"
    assert episode.call("ship_order", {"order_id": "X1"}).refused


def test_traces_are_read_and_written_again_with_every_field(stored):
    write_traces(toolfarm.read_traces(stored / "traces.jsonl"), stored / "again.jsonl")
    for old, new in zip(lines(stored / "traces.jsonl"), lines(stored / "again.jsonl"), strict=True):
        assert {**new, "toolfarm": old["toolfarm"]} == old


def test_a_farm_gives_the_answers_that_the_release_was_sure_of(stored):
    farm, compared = toolfarm.Farm.open(stored / "farm"), 0
    for played in lines(stored / "played.jsonl"):
        episode = farm.episode()
        for call in played["calls"]:
            answer = episode.call(call["tool"], call["arguments"])
            if call["source"] in ("replay", "state"):
                assert (answer.result["content"], answer.refused) == (call["result"]["content"], call["refused"]), call
                compared += 1
        assert episode.diff() == played["diff"]
    assert compared > 40
    check_overrides(farm)


def test_a_farm_is_described_and_gives_up_its_recordings(stored):
    farm = toolfarm.Farm.open(stored / "farm")
    assert sum(len(trace.calls) for trace in farm.traces()) == farm.report()["input"]["calls"]
    assert "cancel_order" in {node["tool"] for node in farm.graph()["nodes"]}
    assert all(name in command("show", farm.path) for name in farm.environments)
    assert '"shipped"' in command("show", farm.path, "ship_order")


def test_a_farm_is_built_again_with_its_overrides(stored):
    written = (stored / "farm/overrides.txt").read_bytes()
    check_overrides(toolfarm.build(stored / "farm/traces.jsonl.gz", stored / "farm"))
    assert (stored / "farm/overrides.txt").read_bytes() == written


def test_a_suite_is_solved_by_its_references_and_not_by_idling(stored):
    for agent, passed in ("reference", 4), ("idle", 0):
        command("eval", stored / "farm", "--suite", stored / "suite.jsonl", "--agent", agent, "--out", stored / agent)
        assert json.loads(command("report", stored / agent, "--json"))["passed"] == passed


def test_a_run_is_reported_and_exported(stored):
    report = json.loads(command("report", stored / "run", "--json"))
    assert (report["planned"], report["graded"], report["pass_hat"]) == (4, 4, {"1": 1.0})
    command("export", "trajectories", stored / "run", "--out", stored / "trajectories.jsonl")
    assert len(lines(stored / "trajectories.jsonl")) == 4


def test_a_state_folder_gives_back_its_episodes(stored):
    settings = Settings(port=0, state_dir=stored / "state")
    with running(stored / "farm", stored / "suite.jsonl", settings) as server, server.client() as client:
        for kept in lines(stored / "episodes.jsonl"):
            episode = client.attach(kept["id"])
            assert episode.mcp_url.endswith(kept["path"]) and episode.diff() == kept["diff"]
            for call, old in zip(episode.calls(), kept["calls"], strict=True):
                assert (call["arguments"], call["result"]["content"]) == (old["arguments"], old["result"]["content"])
            if "answer" in kept:
                assert episode.grade(kept["answer"])["passed"]
