import math
import re
from collections import Counter
from itertools import pairwise
from statistics import fmean

import pytest
import ticket_desk

from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.environments.tasks.task import Step
from toolfarm.synth.tasks import bundled
from toolfarm.synth.tasks.jobs.sampler import Sampler
from toolfarm.synth.tasks.jobs.selection import select
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.synthesis import synthesize
from toolfarm.synth.tasks.verify.gate import play


@pytest.fixture(scope="module")
def tasks(desk_world):
    return synthesize(desk_world.farm, 16, seed=1, settings=Settings(pro=True)).tasks


def having(tasks, pattern):
    found = [task for task in tasks if pattern in task.patterns]
    assert found, f"no task has {pattern}"
    return found


def test_pro_tasks_state_a_goal_in_few_words_and_hold_traps(tasks):
    assert len(tasks) == 16 and len({task.plan for task in tasks}) >= 4
    assert fmean(len(" ".join(task.instructions).split()) for task in tasks) < 70
    assert all(len(task.traps) >= 2 for task in tasks)
    assert 1 <= len(having(tasks, "no write")) <= 4
    assert not any(re.search(r"T7\d\d|A\d00|C_|\bthat (ticket|one)\b", " ".join(task.instructions)) for task in tasks)


def test_every_trap_fails(desk_world, tasks):
    for task in tasks:
        for trap in task.traps:
            assert not play(Attempt.start(desk_world.farm, task), trap.steps).grade(trap.answer)["passed"]


def test_no_task_changes_a_ticket_in_a_status_that_the_recordings_never_did(tasks):
    changed = {step.arguments.get("ticket_id") for task in tasks for step in task.reference if step.write} - {None}
    assert changed and all(ticket_desk.TICKETS[key]["status"] == "open" for key in changed)


def test_a_correction_is_planted_and_not_announced(tasks):
    for task in having(tasks, "correction"):
        texts = [record["row"]["text"] for record in task.records if record["table"] == "messages"]
        assert len(texts) == 2 and "change" in texts[1]
        assert not re.search("correct|later|latest|amend", task.instruction)
        assert "list_messages" in [step.tool for step in task.reference]


def test_twins_have_the_same_words_and_another_outcome(tasks):
    pairs = [(one, other) for one, other in pairwise(tasks) if one.instructions == other.instructions]
    assert pairs and all(one.assertions != other.assertions and one.records != other.records for one, other in pairs)


def test_each_turn_has_its_own_verdict(desk_world, tasks):
    for task in having(tasks, "turns"):
        attempt = play(Attempt.start(desk_world.farm, task), [step for step in task.reference if step.turn == 0])
        attempt.end_turn()
        assert attempt.grade(task.answer)["turns"] == [True, False]


def test_a_farm_that_is_too_thin_says_so_and_makes_none(make_farm):
    made = synthesize(make_farm(["catalog"]), 5, settings=Settings(pro=True))
    assert not made.tasks and "too thin for Pro tasks" in made.limit


def test_recorded_faults_are_switched_on_and_the_reference_retries(farm):
    for task in synthesize(farm, 3, settings=Settings(faults=1)).tasks:
        assert [step.expect for step in task.reference] == ["refusal", None] * (len(task.reference) // 2)
        assert play(Attempt.start(farm, task), task.reference).grade(task.answer)["passed"]


def test_the_sampler_follows_its_formula():
    sampler = Sampler(vocabulary=4)
    sampler.plausible.add(["a"], "b")
    sampler.implausible.add(["a"], "c")
    assert sampler.odds(["a"], "b") == pytest.approx(11 ** (1 / 3))
    assert sampler.odds(["z"], "b") == 1
    sampler.attempts = 1500
    assert sampler.odds(["a"], "c") == pytest.approx(11 ** (-1 / (1 + 2 / math.e)))


def test_selection_takes_one_task_from_each_cluster(suite):
    families = {"get": 12, "list": 3, "find": 3}
    pool = [
        suite[0].model_copy(update={"id": name, "reference": [Step(tool=name)] * (9 + number % 2)})
        for name, size in families.items()
        for number in range(size)
    ]
    assert Counter(task.id for task in select(pool, 3, seed=0)) == dict.fromkeys(families, 1)


def test_a_bundled_suite_is_kept_until_the_farm_changes(farm, make_farm, tmp_path, monkeypatch):
    monkeypatch.setattr(bundled, "COUNT", 3)
    written = bundled.bundled_suite(farm, tmp_path).stat().st_mtime_ns
    assert bundled.bundled_suite(farm, tmp_path).stat().st_mtime_ns == written
    other = make_farm(["shop"])
    assert len(read_suite(bundled.bundled_suite(other, tmp_path), other)) == 3
