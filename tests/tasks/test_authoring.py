"""The authors' folder, `--plans`, a policy's conditions, and models as authors and solvers."""

import json
import random

import pytest
import ticket_desk
from model_server import Say, scripted
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.errors import PlanError
from toolfarm.llm.client import chat_model
from toolfarm.synth.tasks.authoring import folder as authors
from toolfarm.synth.tasks.authoring.compiling import PlanFactory, compile_plans, read_profile
from toolfarm.synth.tasks.authoring.solving import solve_blind
from toolfarm.synth.tasks.authoring.writing import state_policy, write_plans
from toolfarm.synth.tasks.jobs import maker
from toolfarm.synth.tasks.profile.profile import Condition
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.verify.gate import play

PLAN = """
def fixed():
    done, undone = some([ticket for ticket in db.tickets if ticket.status == "open"], 2)
    plant.post_message(channel_id="C_SUPPORT", text=f"The release of tonight fixes {done} and {undone} for good.")
    plant.post_message(channel_id="C_SUPPORT", text=f"We had to roll back the part that fixed {undone}, I am afraid.")
    ask("Close the tickets that #support says the release fixed.")
    for ticket in trap("takes the rollback for the fix", [done], [undone]) + trap("misses the rollback", [], [undone]):
        do.close_ticket(ticket_id=ticket.id)
"""
# No recorded session touches this ticket, though it is open.
UNTOUCHED = Condition(holds='record.status != "open" or record.subject != "SUBJECT"', says="it is under review")


def run(*arguments):
    return CliRunner().invoke(make_app("tasks"), [str(each) for each in arguments])


def with_condition(world, condition):
    profile = world.profile.model_copy(deep=True)
    profile.writes["close_ticket"].only_if = [condition]
    return profile


@pytest.fixture(scope="module")
def untouched(desk_world):
    closed = {call.arguments.get("ticket_id") for trace in desk_world.traces for call in trace.calls}
    ticket = next(t for t in ticket_desk.TICKETS.values() if t["status"] == "open" and t["id"] not in closed)
    return ticket, UNTOUCHED.model_copy(update={"holds": UNTOUCHED.holds.replace("SUBJECT", ticket["subject"])})


def test_the_folder_has_a_brief_a_profile_and_examples_that_compile(desk_world, tmp_path, monkeypatch):
    monkeypatch.setattr(authors, "_EXAMPLES", 1)
    farm, folder = desk_world.farm.path, tmp_path / "plans"
    assert run("tasks", farm, "--author", folder).exit_code == 0
    assert "close_ticket(ticket_id)" in (folder / "farm.md").read_text()
    assert read_profile(folder / "profile.json", desk_world.farm) == desk_world.profile
    assert (
        run("tasks", farm, "--plans", folder / "examples", "--count", 1, "--out", tmp_path / "s.jsonl").exit_code == 0
    )
    assert "not empty" in str(run("tasks", farm, "--author", folder).exception)


def test_plans_compile_and_the_report_names_one_that_gives_nothing(desk_world, tmp_path):
    barren = 'def barren():\n    require(False)\n    ask("Nothing.")\n'
    (tmp_path / "plans.txt").write_text(f'author = "model"\n{PLAN}\n{barren}', encoding="utf-8-sig")
    result = run("tasks", desk_world.farm.path, "--plans", tmp_path, "--count", 4, "--out", tmp_path / "s.jsonl")
    assert "a `require` does not hold. line 12" in result.output and "Mend barren first" in str(result.exception)
    tasks = read_suite(tmp_path / "s.jsonl", desk_world.farm)
    assert [(task.plan, task.author, len(task.traps)) for task in tasks] == [("fixed", "model", 2)] * 2


def test_a_file_says_how_many_tasks_its_plans_give(desk_world):
    other = PLAN.replace("def fixed", "def other").replace("[done], [undone]", "[done, undone], [done]")
    texts = {"a.txt": f"draws = 1\n{PLAN}", "b.txt": f"draws = 2\n{other}"}
    factory = PlanFactory(desk_world.farm, texts, desk_world.profile)
    assert [len(outcome.tasks) for outcome in compile_plans(factory)] == [1, 2]
    assert [len(outcome.tasks) for outcome in compile_plans(factory, count=2)] == [1, 1]
    with pytest.raises(PlanError, match="draws = N"):
        PlanFactory(desk_world.farm, {"a.txt": f"draws = 0\n{PLAN}"}, desk_world.profile)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"tables": {"tikets": {"noun": "x"}}}', "'tikets', which this farm lacks"), ('{"tabels": 1}', "tabels: Extra")],
)
def test_a_mistake_in_the_profile_is_named(desk_world, tmp_path, text, message):
    (tmp_path / "profile.json").write_text(text)
    with pytest.raises(PlanError, match=message):
        read_profile(tmp_path / "profile.json", desk_world.farm)


def test_a_condition_that_the_recordings_contradict_is_refused(desk_world):
    profile = with_condition(desk_world, Condition(holds='record.priority == "low"', says="only low ones"))
    with pytest.raises(PlanError, match=r"only \d+ of the 12 recorded calls meet it"):
        PlanFactory(desk_world.farm, {}, profile)


def test_a_policy_gives_tasks_that_decline_what_the_service_would_do(desk_world, untouched, monkeypatch):
    ticket, condition = untouched
    monkeypatch.setattr(maker, "JOBS", {"policy": maker.JOBS["policy"]})
    factory = maker.JobFactory(desk_world.farm, Settings(pro=True), with_condition(desk_world, condition))
    jobs, tasks = factory.maker(random.Random(0), lenient=True), []
    for _ in range(40):
        try:
            tasks = [task for task in jobs.make() if task.assertions[-1].kind == "declined"]
        except Stuck:
            continue
        if tasks:
            break
    [task] = tasks
    assert ticket["id"] not in [step.arguments.get("ticket_id") for step in task.reference if step.write]
    trap = next(trap for trap in task.traps if trap.name == "ignores the policy: it is under review")
    assert ticket["id"] in [step.arguments.get("ticket_id") for step in trap.steps if step.write]
    assert not play(Attempt.start(desk_world.farm, task), task.reference).grade("All done!")["passed"]


def test_a_model_is_told_its_mistakes_and_only_what_holds_is_kept(tmp_path, untouched):
    world = World(ticket_desk.write_desk(tmp_path, "Policy: never close a ticket that is under review."))
    good, bad = untouched[1].model_dump(), {"holds": "record.priority == 'low'", "says": "made up"}
    replies = [json.dumps({"close_ticket": each}) for each in ([good, bad], [good])]
    replies += [PLAN.replace("close_ticket", "shut_ticket"), PLAN]
    with scripted(*(Say(f"Here:\n```\n{reply}\n```") for reply in replies)) as server:
        model = chat_model("openai/small", base_url=server.url)
        assert state_policy(world, model, tmp_path) == []
        assert write_plans(world, model, tmp_path, [], 1) == ["fixed"]
    assert "recorded calls meet it" in str(server.requests[1]) and "no operation named" in str(server.requests[3])
    assert read_profile(tmp_path / "profile.json", world.farm).writes["close_ticket"].only_if == [untouched[1]]
    assert (tmp_path / "fixed.txt").read_text().startswith('author = "openai/small"')


def test_the_blind_solver_tells_easy_from_hard_from_ambiguous(desk_world):
    [task] = compile_plans(PlanFactory(desk_world.farm, {"plan.txt": PLAN}, desk_world.profile), count=1)[0].tasks

    def verdict(steps):
        calls = [(step.tool, step.arguments) for step in steps if step.write]
        with scripted(lambda request: Say("Done.") if len(request["messages"]) > 2 else Say(calls=calls)) as server:
            [finding] = solve_blind(desk_world.farm, [task], chat_model("openai/small", base_url=server.url))
        assert "roll back" not in str(server.requests[0])
        return finding.verdict

    elsewhere = [
        task.reference[-1].model_copy(
            update={"tool": "post_message", "arguments": {"channel_id": "C_OFFICE", "text": "Hi"}}
        )
    ]
    assert [verdict(steps) for steps in (task.reference, task.traps[1].steps, elsewhere)] == [
        "too easy",
        "hard",
        "ambiguous",
    ]
