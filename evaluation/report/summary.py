"""The figures of a run, and of two runs side by side.

Rates are shares of the planned trials. A trial with no grade is neither a pass nor a failure, so while there is one,
every rate is a lower bound: leaving such trials out would let crashes raise the score.
"""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from toolfarm.common.values import JsonObject
from toolfarm.evaluation.report import estimates
from toolfarm.evaluation.report.estimates import Estimate
from toolfarm.evaluation.run.records import PlannedTask, Run, Trial

MOST_DOUBTFUL = 0.1
"""The share of a trustworthy run's trials that may have met a guess or a miss."""
_LENGTHS = ((2, "0-2 steps"), (5, "3-5 steps"), (11, "6-11 steps"), (19, "12-19 steps"), (29, "20-29 steps"))


@dataclass(frozen=True, slots=True)
class Group:
    """Some of a run's tasks."""

    tasks: int
    planned: int
    graded: int
    passed: int
    pass_rate: float
    interval: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Tally:
    """Some of a run's graded trials."""

    graded: int
    passed: int


@dataclass(frozen=True, slots=True)
class Summary:
    name: str
    agent: str
    suite: str
    tasks: int
    trials: int
    planned: int
    graded: int
    errored: int
    missing: int
    """Trials that have not been run."""
    passed: int
    failed: int
    complete: bool
    """If not, the rates and the mean reward are lower bounds."""
    pass_rate: float
    interval: tuple[float, float]
    pass_hat: dict[str, float]
    pass_at: dict[str, float]
    mean_reward: float
    mean_calls: float | None
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    mean_seconds: float | None
    trusted: Tally
    doubtful: Tally
    """Trials in which the farm answered some call with a guess or a miss."""
    trustworthy: bool
    """False if so many trials are doubtful that the score may be the farm's doing."""
    doubt_range: tuple[float, float]
    """The pass rate if every doubtful trial had failed, and if every one had passed."""
    forecast: JsonObject | None
    """The shares of `calls` and of `episodes` that the farm expects to get right."""
    by_environment: dict[str, Group]
    by_length: dict[str, Group]
    by_pattern: dict[str, Group]
    stops: dict[str, int]
    errors: dict[str, int]


@dataclass(frozen=True, slots=True)
class Comparison:
    """How the second run's pass rate differs from the first's."""

    difference: float
    interval: tuple[float, float]
    paired: bool
    """Both ran the same tasks."""
    significant: bool | None
    """Whether the interval leaves out zero. None while either run has trials with no grade."""
    better: list[str]
    worse: list[str]


def summarize(run: Run, name: str = "") -> Summary:
    plan = run.plan
    trials = [trial for task in plan.tasks for trial in run.trials_of(task.id)]
    graded = [trial for trial in trials if trial.passed is not None]
    whole, passes = _group(run, plan.tasks), _passes(run, plan.tasks)
    sizes = range(1, plan.trials + 1)
    patterned = any(task.patterns for task in plan.tasks)
    trusted = _tally([trial for trial in graded if not trial.doubtful_calls])
    doubtful = _tally([trial for trial in graded if trial.doubtful_calls])
    return Summary(
        name=name or run.path.resolve().name,
        agent=plan.agent,
        suite=plan.suite,
        tasks=whole.tasks,
        trials=plan.trials,
        planned=whole.planned,
        graded=whole.graded,
        errored=len(trials) - len(graded),
        missing=whole.planned - len(trials),
        passed=whole.passed,
        failed=whole.graded - whole.passed,
        complete=whole.graded == whole.planned,
        pass_rate=whole.pass_rate,
        interval=whole.interval,
        pass_hat={str(k): estimates.pass_hat(passes, plan.trials, k) for k in sizes},
        pass_at={str(k): estimates.pass_at(passes, plan.trials, k) for k in sizes},
        mean_reward=sum(trial.reward for trial in graded) / whole.planned,
        mean_calls=_mean(trial.calls for trial in graded),
        mean_input_tokens=_mean(trial.input_tokens for trial in graded),
        mean_output_tokens=_mean(trial.output_tokens for trial in graded),
        mean_seconds=_mean(trial.seconds for trial in graded),
        trusted=trusted,
        doubtful=doubtful,
        trustworthy=doubtful.graded <= MOST_DOUBTFUL * len(graded),
        doubt_range=(trusted.passed / whole.planned, (trusted.passed + doubtful.graded) / whole.planned),
        forecast=plan.forecast,
        by_environment=dict(sorted(_groups(run, lambda task: task.environments).items())),
        by_length=_groups(run, lambda task: [_length_label(task.length)]),
        by_pattern=dict(sorted(_groups(run, lambda task: task.patterns or ["none"] * patterned).items())),
        stops=dict(Counter(trial.stop for trial in graded).most_common()),
        errors=dict(Counter(trial.error or "unknown" for trial in trials if trial.passed is None).most_common()),
    )


def summarize_all(runs: Sequence[Run]) -> list[Summary]:
    """Each run goes by as much of its path as tells it from the others."""
    paths = [run.path.resolve().parts for run in runs]
    depths = range(1, max(map(len, paths)) + 1)
    depth = next((n for n in depths if len({parts[-n:] for parts in paths}) == len(set(paths))), 1)
    return [summarize(run, PurePath(*parts[-depth:]).as_posix()) for run, parts in zip(runs, paths)]


def compare(first: Run, second: Run) -> Comparison:
    tasks = first.plan.tasks
    paired = {(task.id, task.digest) for task in tasks} == {(task.id, task.digest) for task in second.plan.tasks}
    before, after = _passes(first, tasks), _passes(second, tasks if paired else second.plan.tasks)
    change = estimates.difference(
        estimates.pass_rate(before, first.plan.trials),
        estimates.pass_rate(after, second.plan.trials),
        estimates.paired_correlation(before, after) if paired else 0.0,
    )
    ungraded = {task for run in (first, second) for task, _ in run.unfinished()}
    gains = {
        task.id: new / second.plan.trials - old / first.plan.trials
        for task, old, new in zip(tasks, before, after)
        if paired and task.id not in ungraded
    }
    return Comparison(
        difference=change.value,
        interval=_ends(change),
        paired=paired,
        significant=None if ungraded else not change.low <= 0 <= change.high,
        better=[task for task, gain in gains.items() if gain > 0],
        worse=[task for task, gain in gains.items() if gain < 0],
    )


def _passes(run: Run, tasks: Sequence[PlannedTask]) -> list[int]:
    return [sum(trial.passed is True for trial in run.trials_of(task.id)) for task in tasks]


def _group(run: Run, tasks: Sequence[PlannedTask]) -> Group:
    passes = _passes(run, tasks)
    graded = sum(trial.passed is not None for task in tasks for trial in run.trials_of(task.id))
    rate = estimates.pass_rate(passes, run.plan.trials)
    return Group(len(tasks), len(tasks) * run.plan.trials, graded, sum(passes), rate.value, _ends(rate))


def _groups(run: Run, labels: Callable[[PlannedTask], Iterable[str]]) -> dict[str, Group]:
    members = defaultdict(list)
    for task in sorted(run.plan.tasks, key=lambda task: task.length):
        for label in set(labels(task)):
            members[label].append(task)
    return {label: _group(run, tasks) for label, tasks in members.items()}


def _length_label(length: int) -> str:
    return next((label for most, label in _LENGTHS if length <= most), "30+ steps")


def length_order(label: str) -> int:
    """Sorts the keys of `by_length`."""
    return next((most for most, known in _LENGTHS if label == known), 30)


def _tally(trials: Sequence[Trial]) -> Tally:
    return Tally(len(trials), sum(trial.passed is True for trial in trials))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _ends(estimate: Estimate) -> tuple[float, float]:
    return estimate.low, estimate.high
