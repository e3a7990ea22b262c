import pytest
from serving.ruled import write_ruled_shop

from toolfarm.environments.tasks.suite import write_suite
from toolfarm.environments.tasks.task import Task


def cancelled(order, turn=None):
    return {"kind": "updated", "table": "orders", "key": order, "fields": {"status": "cancelled"}, "turn": turn}


def cancel(order, turn=0):
    return {"tool": "cancel_order", "arguments": {"order_id": order}, "write": True, "turn": turn}


TASKS = [
    {
        "id": "cancel",
        "instruction": "Cancel O501.",
        "context": "Be brief.",
        "assertions": [cancelled("O501")],
        "reference": [cancel("O501")],
    },
    {
        "id": "twice",
        "instruction": "Cancel O501.",
        "turns": ["Now O503. How many items did it hold?"],
        "patterns": ["turns"],
        "assertions": [cancelled("O501", 0), cancelled("O503", 1), {"kind": "answer", "contains": 4}],
        "reference": [cancel("O501"), cancel("O503", 1)],
        "answer": "It held 4.",
    },
    {
        "id": "vague",
        "instruction": "Cancel my order.",
        "withheld": "It is O504.",
        "distractors": ["text"],
        "assertions": [cancelled("O504")],
        "reference": [cancel("O504")],
    },
]


@pytest.fixture(scope="package")
def farm(tmp_path_factory):
    return write_ruled_shop(tmp_path_factory.mktemp("farm"))


@pytest.fixture(scope="package")
def tasks():
    return [Task.model_validate({"environments": ["shop"], **task}) for task in TASKS]


@pytest.fixture(scope="package")
def suite(farm, tasks, tmp_path_factory):
    path = tmp_path_factory.mktemp("suite") / "suite.jsonl"
    write_suite(path, tasks, farm)
    return path


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "TOOLFARM_TOKEN"):
        monkeypatch.delenv(name, raising=False)
