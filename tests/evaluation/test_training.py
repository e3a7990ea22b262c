import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.errors import NotFoundError, RunError
from toolfarm.evaluation.agent import Agent
from toolfarm.evaluation.exports.training import trajectories, write_lines
from toolfarm.evaluation.harnesses.trl import dataset_rows, environment_factory
from toolfarm.evaluation.runner import evaluate
from toolfarm.evaluation.stepping import TaskEnv

pytest_plugins = ["pytester"]


def cancelling(*orders):
    return {"tool_calls": [{"function": {"name": "cancel_order", "arguments": {"order_id": it}}} for it in orders]}


@pytest.fixture(scope="module")
def run(farm, tasks, tmp_path_factory):
    """Five trials of `twice`: two alike that pass, one that passes with a guess, one half done, and a crash."""
    plays = iter([("O501", "O503"), ("O501", "O503"), ("O501", None, "O503"), ("O501",), None])

    class Uneven(Agent):
        async def respond(self, session):
            if not session.turn:
                session.notes["orders"] = list(next(plays))
            orders = session.notes["orders"]
            for order in orders[1:] if session.turn else orders[:1]:
                await (session.call("cancel_order", {"order_id": order}) if order else session.call("create_order", {}))
            return "4"

    return evaluate(farm, tasks, Uneven(), tmp_path_factory.mktemp("run"), only=["twice"], trials=5, concurrency=1)


def test_trajectories_are_the_distinct_trusted_passes(run):
    left_out = Counter()
    (line,) = trajectories(run, left_out=left_out)
    assert left_out == {"repeated another": 1, "met a guess or miss": 1, "did not pass": 2}
    assert list(line) == ["messages", "tools"] and line["tools"][0]["function"]["name"] == "get_order"
    _, asked, answered, *_ = line["messages"]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"order_id": "O501"}
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"] and "cancelled" in answered["content"]
    assert '"_' not in json.dumps(line)
    assert len(list(trajectories(run, doubtful=True))) == 2


def test_a_rollout_group_has_rewards_and_advantages_by_turn(run, tmp_path):
    arguments = ["export", "rollouts", str(run.path), "--out", str(tmp_path / "g.jsonl"), "--object-arguments"]
    assert "Wrote 1 groups" in CliRunner().invoke(make_app("export"), arguments).stdout
    rollouts = json.loads((tmp_path / "g.jsonl").read_text())["rollouts"]
    assert [rollout["reward"] for rollout in rollouts] == [1, 1, 1, 0]
    half = rollouts[-1]
    assert (half["turn_rewards"], half["message_turns"]) == ([1, 0], [0, 0, 0, 0, 1, 1])
    assert half["advantage"] == pytest.approx(-1.732, abs=1e-3)
    assert half["turn_advantages"] == pytest.approx([-0.866, -1.732], abs=1e-3)
    assert half["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"order_id": "O501"}


def test_an_empty_export_leaves_the_earlier_file(tmp_path):
    (tmp_path / "data").write_text("earlier")
    with pytest.raises(RunError, match="no trial fit"):
        write_lines(tmp_path / "data", [])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_rollout_steps_through_its_turns_and_a_fork_goes_its_own_way(farm, tasks):
    env = TaskEnv(farm, tasks)
    messages, info = env.reset("twice")
    assert messages == [{"role": "user", "content": "Cancel O501."}] and len(info["tools"]) == 5
    assert "cancelled" in env.step(cancelling("O501")).messages[0]["content"]
    assert env.step("Done.")[:3] == ([{"role": "user", "content": tasks[1].turns[0]}], 0, False)
    twin = env.fork()
    env.step(cancelling("O503"))
    assert env.step("4")[1:4] == (1, True, False)
    _, reward, terminated, _, verdict = twin.step("4")
    assert (reward, terminated, verdict["turns"]) == (0, True, [True, False])
    with pytest.raises(RunError, match="reset"):
        env.step("Again")


def test_mistakes_are_observations_and_the_call_limit_truncates(farm, tasks):
    env = TaskEnv(farm, tasks, max_calls=3, partial=True)
    env.reset("twice")
    mistakes = [{"function": {"name": "nothing"}}, {"function": {"name": "get_order", "arguments": "{"}}]
    unknown, malformed = env.step({"tool_calls": mistakes}).messages
    assert "Unknown tool" in unknown["content"] and "JSON object" in malformed["content"]
    assert env.step(cancelling("O501", "O503"))[1:4] == (pytest.approx(1 / 3), False, True)


def test_tasks_are_drawn_by_seed(farm, tasks):
    env = TaskEnv(farm, tasks)
    drawn = [[env.reset(seed=seed)[1]["task"] for seed in range(12)] for _ in range(2)]
    assert drawn[0] == drawn[1] and len(set(drawn[0])) == 3
    with pytest.raises(NotFoundError):
        env.reset("nothing")


def test_a_trl_environment_has_only_the_tools_as_methods_and_is_reused(farm, tasks):
    _, twice, vague = dataset_rows(tasks)
    factories = environment_factory(farm, tasks)
    env = factories[twice["environment"]]()
    public = {name for name in dir(env) if not name.startswith("_")}
    assert public == {*farm.episode(["shop"]).tools, "reset", "get_reward", "reply_to_user"}
    env.reset(**twice)
    env.cancel_order(order_id="O501")
    assert env.reply_to_user("Done.") == tasks[1].turns[0]
    env.cancel_order(order_id="O503")
    env.reply_to_user("4")
    assert env.get_reward() == 1
    env.reset(**twice)
    assert env.get_reward() == 0
    env = factories[vague["environment"]]()
    env.reset(**vague)
    assert (env.reply_to_user("Which?"), env.shout(text="a")) == ("It is O504.", '"A"')


def test_the_pytest_fixture_gives_each_test_a_fresh_episode(farm, suite, pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeini(f"[pytest]\ntoolfarm_farm = {farm.path}")
    pytester.makepyfile("""
        import pytest

        @pytest.mark.parametrize("again", [1, 2])
        @pytest.mark.toolfarm(environments=["shop"])
        def test_fresh(toolfarm_episode, again):
            assert toolfarm_episode.diff() == [] and len(toolfarm_episode.tools()) == 5
            toolfarm_episode.call("cancel_order", {"order_id": "O501"})
            assert len(toolfarm_episode.diff()) == 1

        def test_each_task(toolfarm_task, toolfarm_episode):
            toolfarm_episode.call("cancel_order", {"order_id": "O501"})
            assert toolfarm_episode.grade()["passed"] == (toolfarm_task == "cancel")
    """)
    plugin = "-p", "toolfarm.evaluation.harnesses.pytest_plugin"
    pytester.runpytest(*plugin, f"--toolfarm-suite={suite}").assert_outcomes(passed=5)
    pytester.runpytest(*plugin).stdout.fnmatch_lines(["*No suite is set*"])
