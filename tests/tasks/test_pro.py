import json
import math
import re
from collections import Counter

import pytest
import shop

from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.environments.tasks.task import Step
from toolfarm.synth.tasks import bundled
from toolfarm.synth.tasks.pro.sampler import Sampler
from toolfarm.synth.tasks.pro.selection import select
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.synthesis import synthesize
from toolfarm.synth.tasks.verify.gate import play, verify


def having(tasks, *patterns):
    found = [task for task in tasks if set(patterns) & set(task.patterns)]
    assert found, f"no task has {patterns}"
    return found


def grade(farm, task, steps):
    return play(Attempt.start(farm, task), steps).grade(task.answer)


def test_pro_tasks_are_long_span_environments_and_pass_the_gate(farm, pro_suite):
    assert len(pro_suite) == 20
    assert all(len(task.reference) >= 6 for task in pro_suite)
    assert sum(len(task.environments) > 1 for task in pro_suite) >= 18
    assert all(len(text.split()) <= 250 for task in pro_suite for text in task.instructions)
    assert not any(flaw for _, flaw in verify(farm, pro_suite))


def test_for_each_covers_exactly_the_records_that_it_describes(pro_suite):
    real, checked = shop.Shop(), 0
    for task in having(pro_suite, "for each"):
        request = " ".join(task.instructions)
        emails = set(re.findall(r"\w+@shop\.test", request))
        loop = re.search(r"(cancel )?each of their (?:existing )?(pending |shipped )?orders(?:\.|, (\w+))", request)
        if len(emails) == 1 and loop:
            orders = real.list_orders(real.find_customer(*emails)["id"])
            wanted = {order["id"] for order in orders if (loop[2] or "").strip() in order["status"]}
            tool = "cancel_order" if loop[1] or loop[3] == "cancel" else "create_ticket"
            assert wanted <= {step.arguments["order_id"] for step in task.reference if step.tool == tool}, request
            checked += 1
    assert checked


def test_taking_the_other_branch_of_a_condition_fails(farm, pro_suite):
    for task in having(pro_suite, "condition"):
        one, other = re.search(r"“([^”]*)” if .*? \(otherwise “([^”]*)”\)", " ".join(task.instructions)).groups()
        swap = {one: other, other: one}
        steps = list(task.reference)
        at = next(at for at, step in enumerate(steps) if step.write and swap.keys() & {*step.arguments.values()})
        arguments = {name: swap.get(value, value) for name, value in steps[at].arguments.items()}
        steps[at] = steps[at].model_copy(update={"arguments": arguments})
        assert not grade(farm, task, steps)["passed"], " ".join(task.instructions)


def test_a_decoy_shows_up_in_its_task_alone_and_picking_it_fails(farm, pro_suite):
    for task in having(pro_suite, "decoy", "look-alike"):
        decoy = task.records[0]
        attempt = play(Attempt.start(farm, task), task.reference)
        assert decoy["key"] in json.dumps([call["result"] for call in attempt.episode.calls])
        assert farm.episode().state(decoy["environment"]).get(decoy["table"], decoy["key"]) is None
        texts = [step.model_dump_json().replace(decoy["mimics"], decoy["key"]) for step in task.reference]
        assert not grade(farm, task, map(Step.model_validate_json, texts))["passed"]


def test_a_forbidden_wish_is_refused_by_the_real_service_and_need_not_be_tried(farm, pro_suite):
    for task in having(pro_suite, "forbidden"):
        refused = [step for step in task.reference if step.expect and step.tool == "cancel_order"]
        assert "only a pending order" in str(shop.Shop().call(refused[0].tool, refused[0].arguments))
        assert grade(farm, task, [step for step in task.reference if step not in refused])["passed"]


def test_each_turn_has_its_own_verdict(farm, pro_suite):
    staged = [task for task in having(pro_suite, "turns") if any(s.write and s.turn for s in task.reference)]
    for task in staged:
        attempt = play(Attempt.start(farm, task), [step for step in task.reference if step.turn == 0])
        attempt.end_turn()
        turns = attempt.grade(task.answer)["turns"]
        assert turns[0] and not all(turns[1:])
    assert staged


def test_recorded_faults_are_switched_on_and_the_reference_retries(farm, pro_suite):
    assert all(
        set(task.faults["tools"]) <= {t["name"] for t in shop.TOOLS["desk"]} for task in having(pro_suite, "faults")
    )
    for task in synthesize(farm, 3, settings=Settings(faults=1)).tasks:
        assert [step.expect for step in task.reference] == ["refusal", None] * (len(task.reference) // 2)
        assert grade(farm, task, task.reference)["passed"]


def test_distractors_are_served_and_never_needed(farm):
    tasks = synthesize(farm, 5, settings=Settings(pro=True, min_steps=4, environments=2)).tasks
    for task in having(tasks, "distractors"):
        routes = Attempt.start(farm, task).episode.routes
        assert {route.environment for route in routes.values()} == {*task.environments, *task.distractors}
        assert not {routes[step.tool].environment for step in task.reference} & set(task.distractors)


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
