import pytest
from model_server import Say, scripted

pytestmark = pytest.mark.peers


@pytest.fixture
def inspected(farm, suite, tmp_path, monkeypatch):
    from inspect_ai import eval

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def run(agent, **options):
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
