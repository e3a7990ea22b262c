import json

import pytest
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.environments.tasks.suite import read_suite, write_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.synth.tasks.verify.gate import verify

MOVE = {"tool": "move_customer", "arguments": {"customer_id": "C100", "city": "Oslo"}, "write": True}
LOOK = {"tool": "get_customer", "arguments": {"customer_id": "C100"}}
MOVED = {"kind": "updated", "table": "customers", "key": "C100", "fields": {"city": "Oslo"}}
SOUND = {
    "id": "move",
    "instruction": "Ada has moved to Oslo.",
    "environments": ["shop"],
    "assertions": [MOVED],
    "reference": [LOOK, MOVE],
}
SHIPPED = {"tool": "cancel_order", "arguments": {"order_id": "O502"}}
FLAWED = {
    "it has no reference": {"reference": []},
    "the request names a tool": {"instruction": "Call move_customer."},
    "the reference fails": {"assertions": [MOVED | {"fields": {"city": "Rome"}}]},
    "the service refused a step": {"reference": [SHIPPED, MOVE]},
    "a step that should be refused is not": {"reference": [LOOK | {"expect": "refusal"}, MOVE]},
    "the farm is unsure of an answer": {"reference": [{"tool": "create_order", "arguments": {"customer_id": "C100"}}]},
    "a `write` flag is wrong": {"reference": [MOVE | {"write": False}]},
    "a step is repeated for nothing": {"reference": [LOOK, LOOK, MOVE]},
    "an idle agent passes": {"assertions": [MOVED | {"fields": {"city": "Leeds"}}], "reference": [LOOK]},
    "it passes without one of its writes": {
        "reference": [MOVE | {"arguments": {"customer_id": "C100", "city": "Rome"}}, MOVE]
    },
    "it passes with a wrong value": {
        "reference": [{"tool": "create_ticket", "arguments": {"order_id": "O500", "subject": "Late"}, "write": True}],
        "assertions": [{"kind": "created", "table": "tickets", "fields": {"order_id": "O500"}}],
        "environments": ["desk"],
    },
    "the request gives the answer away": {
        "assertions": [MOVED, {"kind": "answer", "contains": "Ada"}],
        "answer": "Ada",
    },
    "it does not fit the farm": {"reference": [{"tool": "teleport"}]},
}


def flaws(farm, *tasks):
    return [flaw and flaw.reason for _, flaw in verify(farm, [Task.model_validate(task) for task in tasks])]


def run(*arguments):
    return CliRunner().invoke(make_app(arguments[0]), list(map(str, arguments)))


@pytest.mark.parametrize("reason", FLAWED)
def test_a_flawed_task_is_turned_away(farm, reason):
    assert flaws(farm, SOUND | FLAWED[reason]) == [reason]


def test_a_step_may_be_meant_to_fail(farm):
    assert flaws(farm, SOUND | {"reference": [SHIPPED | {"expect": "refusal"}, MOVE]}) == [None]


def test_another_route_to_the_same_outcome_is_a_duplicate(farm):
    assert flaws(farm, SOUND, SOUND | {"id": "again", "reference": [MOVE]}) == [None, "it duplicates another task"]


def test_verify_names_each_flaw_and_keeps_the_rest(farm, tmp_path):
    mine, kept = tmp_path / "mine.json", tmp_path / "kept.jsonl"
    mine.write_text(json.dumps([SOUND, SOUND | FLAWED["the reference fails"] | {"id": "bad"}], indent=2))
    result = run("verify", farm.path, mine, "--out", kept)
    assert result.exit_code == 1
    assert 'bad: the reference fails: customers record C100: city should be "Rome"' in result.stdout
    assert [task.id for task in read_suite(kept, farm)] == ["move"]

    before = mine.read_text()
    assert "left as it is" in str(run("verify", farm.path, mine, "--out", mine).exception)
    assert mine.read_text() == before


def test_a_shortfall_keeps_what_was_made_and_fails(make_farm, tmp_path):
    farm, out = make_farm(["catalog"]), tmp_path / "suite.jsonl"
    result = run("tasks", farm.path, "--count", 500, "--out", out, "--jobs", 1, "--json")
    summary = json.loads(result.stdout)
    assert result.exit_code == 1 and summary["limit"] and summary["rejected"]
    assert len(read_suite(out, farm)) == summary["tasks"]


@pytest.mark.parametrize("name", ["suite.jsonl", "suite.jsonl.gz"])
def test_a_suite_reads_back_as_it_was_written(farm, suite, tmp_path, name):
    write_suite(tmp_path / name, suite, farm)
    assert read_suite(tmp_path / name, farm) == suite


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"farm": "0123abc"}, "verified on another farm"),
        ({"format": 99}, "Upgrade toolfarm"),
        ({"assertions": []}, "an idle agent would pass"),
        ({"environments": ["moon"]}, "which the farm lacks"),
        ({"reference": [MOVE | {"turn": 2}]}, "turn 2 is named"),
    ],
)
def test_a_suite_that_cannot_be_used_does_not_load(farm, tmp_path, change, message):
    (tmp_path / "suite.jsonl").write_text(json.dumps(SOUND | change))
    with pytest.raises(SuiteError, match=message):
        read_suite(tmp_path / "suite.jsonl", farm)
