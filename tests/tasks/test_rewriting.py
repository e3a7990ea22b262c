import pytest
from model_server import Fail, Say, scripted

from toolfarm.environments.tasks.task import Task
from toolfarm.llm.client import ModelSetupError, chat_model
from toolfarm.synth.tasks.wording.rewriting import rewrite

TASK = Task.model_validate(
    {
        "id": "t",
        "instruction": "For each order of Ada with quantity 4, open a ticket with subject “Arrived late”.",
        "environments": ["shop", "desk"],
        "assertions": [{"kind": "created", "table": "tickets"}],
        "reference": [{"tool": "create_ticket", "arguments": {"order_id": "O508", "subject": "Arrived late"}}],
    }
)
GOOD = 'Every order that Ada placed for 4 items needs a ticket, please. Call it "Arrived late".'


def reworded(farm, reply):
    with scripted(reply) as server:
        [task], dropped = rewrite(farm, [TASK], chat_model("openai/any", base_url=server.url, retries=0))
        assert "O508" not in str(server.requests)
    return task, list(dropped)


def test_a_faithful_rewording_changes_only_the_words(farm):
    assert reworded(farm, Say(GOOD)) == (TASK.model_copy(update={"instruction": GOOD}), [])


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Say(GOOD.replace("Arrived late", "Late")), "it loses a needed value"),
        (Say(GOOD.replace("4", "a few")), "it loses a needed value"),
        (Say(GOOD.replace("Ada", "she")), "it loses a needed value"),
        (Say(GOOD.replace("Every", "One")), "it loses a condition"),
        (Say(f"{GOOD} That is O508."), "it leaks a hidden value"),
        (Say(f"{GOOD} Use create_ticket."), "it names a tool"),
        (Say(GOOD + " Thanks!" * 300), "it is too short or too long"),
        (Fail(500), "the model's endpoint failed"),
    ],
)
def test_an_unfaithful_rewording_is_dropped(farm, reply, reason):
    assert reworded(farm, reply) == (TASK, [reason])


def test_a_wrong_key_stops_the_rewording(farm):
    with pytest.raises(ModelSetupError):
        reworded(farm, Fail(401))
