import json
import random
from dataclasses import asdict

import pytest
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.errors import RunError
from toolfarm.evaluation.report import compare, estimates, read_results, render_page, summarize, tables
from toolfarm.evaluation.run.records import Plan, PlannedTask, Run, Transcript, Trial, start_run


def plan_of(names, trials, agent="idle"):
    tasks = [PlannedTask(id=name, digest=name, environments=[name[0]], length=len(name)) for name in names]
    return Plan(agent=agent, trials=trials, tasks=tasks)


def write_run(path, outcomes):
    """Outcomes by task, a letter a trial: passed, failed, error, or passed with a guess."""
    with start_run(path, plan_of(outcomes, max(map(len, outcomes.values())))) as run:
        for task, letters in outcomes.items():
            for number, letter in enumerate(letters):
                passed = None if letter == "e" else letter in "pg"
                error = "the endpoint was down" if passed is None else None
                trial = Trial(task=task, trial=number, passed=passed, error=error, doubtful_calls=int(letter == "g"))
                run.save(trial, Transcript())
    return Run.open(path)


def report(*arguments):
    result = CliRunner().invoke(make_app("report"), ["report", *map(str, arguments)], catch_exceptions=False)
    return result.stdout


def test_tau_bench_results_give_the_published_pass_hat(shared):
    figures = json.loads(report(shared / "corpora/tau-airline-gpt4o", "--json"))
    assert figures["pass_hat"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    assert (figures["planned"], figures["graded"], figures["errored"]) == (200, 200, 0)


def test_a_tau2_crash_is_an_error_and_a_task_never_run_is_still_planned(tmp_path):
    simulations = [
        {"task_id": "a", "reward_info": {"reward": 1.0}, "termination_reason": "user_stop"},
        {"task_id": "a", "reward_info": None, "termination_reason": "infrastructure_error"},
        {"task_id": "b", "reward_info": {"reward": 0.0}, "termination_reason": "max_steps"},
    ]
    document = {"info": {"num_trials": 2}, "tasks": [{"id": name} for name in "abc"], "simulations": simulations}
    (tmp_path / "r.json").write_text(json.dumps(document))
    summary = summarize(read_results(tmp_path / "r.json"))
    assert (summary.planned, summary.passed, summary.failed, summary.errored, summary.missing) == (6, 1, 1, 1, 3)
    assert summary.stops == {"done": 1, "max_steps": 1}


def test_one_pass_and_three_errors_is_neither_all_passed_nor_three_failures(tmp_path):
    summary = summarize(write_run(tmp_path / "run", {"a": "peee"}))
    assert (summary.planned, summary.graded, summary.errored, summary.failed) == (4, 1, 3, 0)
    assert summary.pass_hat == {"1": 0.25, "2": 0, "3": 0, "4": 0}
    printed = report(tmp_path / "run")
    assert "at least 25.0%" in printed and "the endpoint was down" in printed
    assert "100" not in printed


def test_trials_are_grouped_and_guesses_are_shown_apart(tmp_path):
    summary = summarize(write_run(tmp_path / "run", {"a": "pg", "apple": "pf", "berry": "ff"}))
    assert summary.pass_hat == pytest.approx({"1": 1 / 2, "2": 1 / 3})
    assert summary.pass_at == pytest.approx({"1": 1 / 2, "2": 2 / 3})
    assert {name: group.pass_rate for name, group in summary.by_environment.items()} == {"a": 0.75, "b": 0}
    assert {name: group.tasks for name, group in summary.by_length.items()} == {"0-2 steps": 1, "3-5 steps": 2}
    assert (asdict(summary.doubtful), asdict(summary.trusted)) == (
        {"graded": 1, "passed": 1},
        {"graded": 5, "passed": 2},
    )


def test_the_interval_is_wilsons_for_single_trials_and_does_not_shrink_when_they_are_repeated():
    once = estimates.pass_rate([1] * 81 + [0] * 182, 1)
    assert (once.low, once.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert estimates.pass_rate([8] * 81 + [0] * 182, 8) == once


def test_the_interval_holds_the_true_rate_about_95_times_in_100():
    draw, held = random.Random(0), 0
    for _ in range(500):
        chances = [draw.betavariate(0.4, 0.6) for _ in range(30)]
        estimate = estimates.pass_rate([sum(draw.random() < chance for _ in range(4)) for chance in chances], 4)
        held += estimate.low <= 0.4 <= estimate.high
    assert 465 <= held <= 490


def test_runs_on_the_same_tasks_are_compared_task_by_task(tmp_path):
    names = [f"t{number}" for number in range(40)]
    before = write_run(tmp_path / "before", {name: "pf"[at >= 16] for at, name in enumerate(names)})
    after = write_run(tmp_path / "after", {name: "pf"[at >= 24] for at, name in enumerate(names)})
    other = write_run(tmp_path / "other", {f"x{name}": "pf"[at >= 24] for at, name in enumerate(names)})
    paired, unpaired = compare(before, after), compare(before, other)
    assert (paired.paired, paired.significant, paired.better, paired.worse) == (True, True, names[16:24], [])
    assert (unpaired.paired, unpaired.significant) == (False, False)
    assert paired.difference == unpaired.difference == pytest.approx(0.2)
    assert "+20.0 points" in report(before.path, after.path)


def test_a_rate_never_rounds_to_everything_or_nothing():
    assert list(map(tables.percent, (0, 0.0001, 0.9999, 1))) == ["0.0%", "0.1%", "99.9%", "100.0%"]


def test_the_page_has_charts_fetches_nothing_and_keeps_text_as_text(tmp_path):
    page = render_page(write_run(tmp_path / "run", {"<script>alert(1)</script>": "pe", "b": "fg"}))
    assert "<svg" in page and "&lt;script&gt;" in page
    assert not any(mark in page for mark in ("<script", "src=", "href=", "url("))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ('[{"task_id": 1, "reward": 1}, {"task_id": 2, "rew', "line 1"),
        ('[{"task_id": 1, "reward": 1}, {"task_id": 2}]', "has no 'reward'"),
        ('{"calls": []}', "no results in a known format"),
    ],
)
def test_a_file_that_is_not_whole_results_is_refused(tmp_path, text, said):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(RunError, match=said):
        read_results(tmp_path / "r.json")


def test_a_line_cut_short_by_a_kill_is_dropped_and_the_next_is_whole(tmp_path):
    write_run(tmp_path, {"a": "p", "b": "p"})
    log = tmp_path / "trials.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    with start_run(tmp_path, plan_of("ab", 1)) as run:
        assert run.unfinished() == [("b", 0)]
        run.save(Trial(task="b", trial=0, passed=False), Transcript())
    assert [trial.passed for trial in Run.open(tmp_path).trials.values()] == [True, False]


def test_a_run_grows_but_never_mixes_settings_or_writers(tmp_path):
    write_run(tmp_path / "run", {"a": "p"})
    with start_run(tmp_path / "run", plan_of("ab", 2)) as run:
        assert run.unfinished() == [("b", 0), ("a", 1), ("b", 1)]
        with pytest.raises(RunError, match="Another eval"), start_run(tmp_path / "run", run.plan):
            pass
    for path, plan, said in [
        (tmp_path / "run", plan_of("ab", 2, "reference"), "agent 'idle', not 'reference'"),
        (tmp_path / "run", plan_of("a", 2), "Task b"),
        (tmp_path, plan_of("a", 1), "is not a run"),
    ]:
        with pytest.raises(RunError, match=said), start_run(path, plan):
            pass


def test_runs_with_the_same_folder_name_are_told_apart(tmp_path):
    paths = [write_run(tmp_path / agent / "run", {"a": "pf"}).path for agent in ("small", "large")]
    assert "large/run scores +0.0 points against small/run" in " ".join(report(*paths).split())
    assert "small/run and large/run" in render_page(*map(Run.open, paths))


def test_the_page_counts_trials_from_one_and_gives_no_rate_to_what_has_not_run(tmp_path):
    run = write_run(tmp_path, {"a": "", "bb": "pf"})
    page = render_page(run)
    assert "Trial 1 passed" in page and "Trial 2 failed" in page and "rial 0" not in page
    assert page.index("<summary>bb") < page.index("<summary>a ")
    assert tables.rate_of(summarize(run).by_environment["a"]) == "no grade yet"
    assert "at least 0.0%" not in page + report(tmp_path)


@pytest.mark.parametrize(("share", "text"), [(2 / 3, "66.7%"), (1 / 16, "6.3%"), (0.99999, "99.9%"), (1e-5, "0.1%")])
def test_a_half_is_rounded_up_but_nothing_to_all_or_none(share, text):
    assert tables.percent(share) == text


def test_a_score_that_may_be_the_farms_doing_says_so(tmp_path):
    shaky = write_run(tmp_path / "shaky", {"a": "pg", "b": "gf"})
    said = " ".join(report(shaky.path).split())
    assert "cannot be trusted, because of the farm" in said and "2 of 4" in said and "25.0% to 75.0%" in said
    assert "cannot be trusted" in render_page(shaky)
    assert json.loads(report(shaky.path, "--json"))["trustworthy"] is False
    sound = write_run(tmp_path / "sound", {"a": "p" * 19 + "g"})
    assert summarize(sound).trustworthy and "cannot be trusted" not in report(sound.path)
    sound.plan.forecast = {"calls": 0.7, "episodes": 0.25}
    assert "only 25.0% of new episodes" in tables.caveats([summarize(sound)])[-1]
