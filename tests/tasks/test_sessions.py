import json

import pytest
import shop
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import write_farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.errors import SuiteError
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.tasks.sessions.maker import tasks_from_traces
from toolfarm.synth.tasks.verify.gate import play, verify


def session(name, said, *calls, world=None):
    world = world or shop.Shop()
    made = [Call(tool, arguments, world.call(tool, arguments), shop.SERVICES[tool]) for tool, arguments in calls]
    return Trace(name, made, shop.TOOLS, user_messages=[said] if isinstance(said, str) else said)


def cancel(order):
    return "cancel_order", {"order_id": order}


def move(city):
    return "move_customer", {"customer_id": "C100", "city": city}


@pytest.fixture
def farm_of(packed_shop, tmp_path):
    def write(*traces, **report):
        graph = {"nodes": [], "edges": []}
        write_farm(tmp_path / "farm", packed_shop, graph=graph, report=report, traces=traces, redaction={})
        return Farm.open(tmp_path / "farm")

    return write


def test_a_session_becomes_a_task_in_the_users_words_without_its_slips(farm_of, tmp_path):
    look = "get_order", {"order_id": "O500"}
    farm = farm_of(
        session(
            "tidy",
            ["Cancel my kettle.", "I'm Ada, and I now live in Oslo."],
            look,
            look,
            cancel("X1"),
            cancel("O500"),
            move("Olso"),
            move("Oslo"),
        ),
        session("asked", "Has O500 shipped?", look),
        session("silent", [], cancel("O501")),
    )
    arguments = ["tasks", str(farm.path), "--from-traces", "--out", str(tmp_path / "suite.jsonl"), "--json"]
    summary = json.loads(CliRunner().invoke(make_app("tasks"), arguments, catch_exceptions=False).stdout)
    assert "changed nothing" in summary["skipped"]["asked"] and "no user message" in summary["skipped"]["silent"]
    [task] = read_suite(tmp_path / "suite.jsonl", farm)
    assert (task.id, task.instruction) == ("tidy", "Cancel my kettle.\n\nI'm Ada, and I now live in Oslo.")
    assert [(step.tool, step.arguments) for step in task.reference] == [look, cancel("O500"), move("Oslo")]
    assert [flaw for _, flaw in verify(farm, [task])] == [None]


def test_a_session_of_a_continuous_log_starts_from_what_the_earlier_ones_left(farm_of):
    world = shop.Shop()
    world.next_ticket = 738291
    opened = "create_ticket", {"order_id": "O501", "subject": "Late"}
    farm = farm_of(
        session(
            "first",
            "Drop T900, and report O501 as Late.",
            ("delete_ticket", {"ticket_id": "T900"}),
            opened,
            world=world,
        ),
        session("second", "Cancel O500.", cancel("O500"), world=world),
        session("third", "Cancel O500 for me.", ("get_order", {"order_id": "O500"}), cancel("O500"), world=world),
        session("fourth", "Drop ticket T738291.", ("delete_ticket", {"ticket_id": "T738291"}), world=world),
        continuity={"shop": "continuous", "desk": "continuous"},
    )
    made = tasks_from_traces(farm)
    assert made.skipped == {}
    first, second, third, fourth = made.tasks
    assert (first.records, second.records) == ([], [])
    refused = play(Attempt.start(farm, third), third.reference)
    assert not refused.grade("Done.")["passed"] and refused.grade("It was already cancelled.")["passed"]
    trial = Attempt.start(farm, fourth)
    assert trial.episode.call("get_ticket", {"ticket_id": "T900"}).refused and not trial.episode.diff()
    trial.episode.call("delete_ticket", {"ticket_id": fourth.instruction.split()[-1].rstrip(".")})
    assert trial.grade()["passed"]


def test_runs_of_one_request_give_their_commonest_outcome(farm_of):
    runs = [session(f"run{n}", "Cancel my oldest.", cancel(order)) for n, order in enumerate(["O501", "O500", "O500"])]
    split = [session(f"split{n}", "Move me.", move(city)) for n, city in enumerate(["Oslo", "Bergen"])]
    made = tasks_from_traces(farm_of(*runs, *split))
    assert [task.id for task in made.tasks] == ["run1"]
    assert "disagree" in made.skipped["split0"].reason and made.skipped["run0"].detail == "run1"


@pytest.mark.parametrize(("subject", "passed"), [("O501: Ben says it came late", True), ("It came late", False)])
def test_a_text_that_the_agent_composed_may_be_in_other_words(farm_of, subject, passed):
    opened = "create_ticket", {"order_id": "O501", "subject": "Late delivery for Ben on order O501"}
    farm = farm_of(session("ticket", "Tell the desk that Ben got O501 late.", opened))
    trial = Attempt.start(farm, *tasks_from_traces(farm).tasks)
    trial.episode.call("create_ticket", {"order_id": "O501", "subject": subject})
    assert trial.grade()["passed"] == passed


def test_recordings_without_the_users_words_say_what_is_missing(farm):
    with pytest.raises(SuiteError, match="no user messages"):
        tasks_from_traces(farm)
