import pytest
from model_server import Say, scripted
from serving.ruled import write_ruled_shop

from toolfarm.environments.tasks.suite import write_suite

pytestmark = pytest.mark.peers


@pytest.fixture
def inspected(farm, suite, tmp_path, monkeypatch):
    from inspect_ai import eval

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def run(agent, farm=farm, suite=suite, **options):
        arguments = {"farm": str(farm.path), "tasks": str(suite), "agent": agent}
        (log,) = eval("toolfarm/suite", task_args=arguments, log_dir=str(tmp_path), display="none", **options)
        assert log.status == "success", log.error
        return log.results.completed_samples, log.results.scores[0].metrics["accuracy"].value

    return run


@pytest.mark.parametrize(("agent", "accuracy"), [("reference", 1), ("idle", 0)])
def test_inspect_scores_the_reference_and_idling(inspected, agent, accuracy):
    assert inspected(agent, model="none", epochs=2) == (6, accuracy)


def test_a_sample_that_reaches_the_message_limit_is_graded_as_it_stands(inspected):
    assert inspected("reference", model="none", sample_id=["cancel", "twice"], message_limit=5) == (2, 0.5)


def test_inspects_own_model_loop_is_given_the_turns_one_by_one(inspected, monkeypatch):
    first, second = (Say(calls=[("cancel_order", {"order_id": order})]) for order in ("O501", "O503"))
    monkeypatch.setenv("LOCAL_API_KEY", "none")
    with scripted(first, Say("Done."), second, Say("4")) as server:
        assert inspected("model", model="openai-api/local/small", model_base_url=server.url, sample_id="twice") == (
            1,
            1,
        )


def test_a_tool_with_a_dot_in_its_name_is_offered_under_one_that_providers_take(
    inspected, tasks, tmp_path, monkeypatch
):
    dotted = write_ruled_shop(tmp_path / "dotted", prefix="shop.")
    steps = [step.model_copy(update={"tool": f"shop.{step.tool}"}) for step in tasks[0].reference]
    write_suite(tmp_path / "dotted.jsonl", [tasks[0].model_copy(update={"reference": steps})], dotted)
    place = {"farm": dotted, "suite": tmp_path / "dotted.jsonl"}
    assert inspected("reference", model="none", **place) == (1, 1)
    monkeypatch.setenv("LOCAL_API_KEY", "none")
    with scripted(Say(calls=[("shop_cancel_order", {"order_id": "O501"})]), Say("Done.")) as server:
        assert inspected("model", model="openai-api/local/small", model_base_url=server.url, **place) == (1, 1)
    assert not [tool for tool in server.requests[0]["tools"] if "." in tool["function"]["name"]]
