"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import json
import statistics
from dataclasses import dataclass

import jinja2

from toolfarm.evaluation.report import tables
from toolfarm.evaluation.report.summary import compare, summarize_all
from toolfarm.evaluation.run.records import PlannedTask, Run, Trial

_MOST_CHECKS = 5


@dataclass(frozen=True, slots=True)
class _TaskRow:
    task: PlannedTask
    trials: list[Trial | None]
    pass_rate: float | None


def render_page(run: Run, other: Run | None = None) -> str:
    """The page for a run, or for two side by side."""
    runs = [run] if other is None else [run, other]
    summaries = summarize_all(runs)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        summaries=summaries,
        tables=tables,
        verdict=other and tables.verdict(summaries[0], summaries[1], compare(run, other)),
        task_rows=list(map(_task_rows, runs)),
        outcome=_outcome,
        reasons=_reasons,
    )


def _task_rows(run: Run) -> list[_TaskRow]:
    """Hardest first, by the trials that have a grade. Tasks with none come last."""
    rows = []
    for task in run.plan.tasks:
        trials = [run.trials.get((task.id, number)) for number in range(run.plan.trials)]
        grades = [trial.passed for trial in trials if trial and trial.passed is not None]
        rows.append(_TaskRow(task, trials, statistics.fmean(grades) if grades else None))
    return sorted(rows, key=lambda row: (row.pass_rate is None, row.pass_rate or 0))


def _outcome(trial: Trial | None) -> str:
    return "missing" if trial is None else {True: "passed", False: "failed", None: "errored"}[trial.passed]


def _reasons(trial: Trial) -> list[str]:
    """Why a trial did not pass."""
    if trial.error:
        return [trial.error]
    failed = [check.get("message") or json.dumps(check) for check in trial.checks if not check.get("passed")]
    more = [f"and {len(failed) - _MOST_CHECKS} more"] if len(failed) > _MOST_CHECKS else []
    return [reason[:400] for reason in failed[:_MOST_CHECKS]] + more
