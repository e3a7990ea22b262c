import json
import os
import re
import subprocess
import sys

import pytest
import shop

from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.errors import SuiteError
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.synthesis import synthesize
from toolfarm.synth.tasks.verify.gate import play, verify

ID = re.compile(r"\b[CO]\d{3}\b|SKU-\d+")


def passes(farm, task, steps, answer=None):
    return play(Attempt.start(farm, task), steps).grade(answer or task.answer)["passed"]


def test_the_reference_passes_and_falling_short_of_it_fails(farm, suite):
    assert len(suite) == 40
    for task in suite:
        assert passes(farm, task, task.reference)
        assert not Attempt.start(farm, task).grade()["passed"]
        for index, step in enumerate(task.reference):
            assert passes(farm, task, task.reference[:index] + task.reference[index + 1 :]) != step.write


def test_the_real_service_accepts_every_reference(suite):
    for task in suite:
        real = shop.Shop()
        assert not any(real.call(step.tool, step.arguments)["isError"] for step in task.reference), task.instruction


def test_requests_name_no_tool_and_leave_ids_to_be_found(suite):
    assert not any(tool in task.instruction for task in suite for tool in shop.SERVICES if "_" in tool)
    assert sum(not ID.search(task.instruction) for task in suite) >= 30


def test_every_id_in_a_call_was_stated_or_shown_and_every_read_feeds_something(farm, suite):
    for task in suite:
        episode, shown = Attempt.start(farm, task).episode, task.instruction
        for index, step in enumerate(task.reference):
            assert all(found in shown for found in ID.findall(json.dumps(step.arguments)))
            text = result_text(episode.call(step.tool, step.arguments).result)
            later = [str(value) for each in task.reference[index + 1 :] for value in each.arguments.values()]
            assert step.write or task.answer or any(value in text for value in later)
            shown += text


def test_the_facts_about_an_order_fit_it_alone(suite):
    real, checked = shop.Shop(), 0
    for task in suite:
        emails = re.findall(r"\w+@shop\.test", task.instruction)
        described = r"their (?:existing )?(pending |shipped )?order(?: with quantity (\d))?"
        for status, quantity in re.findall(described, task.instruction):
            orders = real.list_orders(real.find_customer(emails[0])["id"])
            fitting = [o for o in orders if status.strip() in o["status"] and quantity in str(o["quantity"])]
            assert len(fitting) == 1, task.instruction
            checked += 1
    assert checked >= 5


def test_independent_writes_pass_in_another_order_with_other_new_ids(farm, suite):
    swapped = 0
    for task in suite:
        writes = [step for step in task.reference if step.write]
        if len(writes) > 1 and not re.search(r"O\d{6}", json.dumps([step.arguments for step in writes])):
            assert passes(farm, task.model_copy(update={"seed": 99}), writes[::-1])
            swapped += 1
    assert swapped >= 5


def test_a_task_carries_the_recorded_policy(suite):
    assert all(task.context == shop.INSTRUCTIONS["shop"] for task in suite if "shop" in task.environments)


def test_the_same_seed_gives_the_same_suite_in_any_process_and_with_any_jobs(farm, tmp_path):
    def make(seed, jobs):
        out = tmp_path / f"{seed}-{jobs}.jsonl"
        options = ["--count", "25", "--seed", str(seed), "--jobs", str(jobs), "--out", out]
        command = [sys.executable, "-m", "toolfarm", "tasks", farm.path, *options]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": str(jobs)})
        return out.read_text()

    assert make(3, 1) == make(3, 2)


def test_an_excluded_suite_shares_nothing_even_with_the_same_seed(farm, suite):
    made = synthesize(farm, 20, seed=1, exclude=suite)
    assert made.rejected["it is in the excluded suite"] > 0
    assert [flaw for _, flaw in verify(farm, [*suite, *made.tasks])] == [None] * 60


def test_a_query_environment_gets_questions_and_a_shortfall_is_explained(make_farm):
    made = synthesize(make_farm(["catalog"]), 200)
    assert 0 < len(made.tasks) < 200
    assert all(task.answer and not any(step.write for step in task.reference) for task in made.tasks)
    assert "duplicates" in made.limit and "--grow" in made.limit


def test_a_tool_that_only_guesses_is_never_walked(make_farm):
    farm = make_farm(
        edit=lambda rules: rules.replace("def cancel_order(args):", "def cancel_order(args):\n    doubt()")
    )
    tools = {step.tool for task in synthesize(farm, 15).tasks for step in task.reference}
    assert "create_order" in tools and "cancel_order" not in tools


def test_settings_bound_the_walks(farm):
    tasks = synthesize(farm, 8, settings=Settings(min_steps=3, max_steps=4, environments=1)).tasks
    assert len(tasks) == 8
    assert all(3 <= len(task.reference) <= 4 and len(task.environments) == 1 for task in tasks)


@pytest.mark.parametrize("settings", [{"min_steps": 5, "max_steps": 4}, {"cross": 2}, {"environments": 0}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(SuiteError):
        Settings(**settings)


def test_requests_borrow_the_recorded_users_phrasing(make_farm):
    farm = make_farm(said=["Hi! I'd really appreciate it. I would like to cancel my order."])
    tasks = synthesize(farm, 5, settings=Settings(questions=0)).tasks
    assert all("I would like to " in task.instruction for task in tasks)
