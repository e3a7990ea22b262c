"""A report's figures in words, shared by the terminal and the page so that the two cannot disagree."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from toolfarm.evaluation.report.summary import Comparison, Group, Summary, Tally, length_order

Breakdown = dict[str, list[Group | None]]

_WEAK_FORECAST = 0.8


def percent(share: float) -> str:
    return f"{_thousandths(share) / 10:.1f}%"


def rate(group: Group | Summary) -> str:
    if not group.graded:
        return "no grade yet"
    return ("at least " if group.graded < group.planned else "") + percent(group.pass_rate)


def rate_of(group: Group) -> str:
    return f"{rate(group)} of {group.planned}" if group.graded else rate(group)


def interval(group: Group | Summary) -> str:
    return " to ".join(percent(end).removesuffix("%") for end in group.interval) if group.graded else ""


def shown_sizes(summaries: Sequence[Summary]) -> list[str]:
    """The values of k worth a row: all of a few, and of many the powers of two and each run's last."""
    lasts = {summary.trials for summary in summaries}
    return [str(k) for k in range(1, max(lasts) + 1) if max(lasts) <= 8 or k & (k - 1) == 0 or k in lasts]


def figures(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    """Rows with a cell for each run. A row that no run has a figure for is left out."""
    doubted = any(summary.doubtful.graded for summary in summaries)
    rows: dict[str, Callable[[Summary], str]] = {
        "agent": lambda s: s.agent,
        "suite": lambda s: s.suite,
        "tasks x trials": lambda s: f"{s.tasks} x {s.trials}",
        "planned": lambda s: str(s.planned),
        "graded": lambda s: str(s.graded),
        "errored": lambda s: str(s.errored),
        "not run": lambda s: str(s.missing or ""),
        "pass rate": rate,
        "95% interval": interval,
    }
    table = {label: [cell(summary) for summary in summaries] for label, cell in rows.items()}
    sizes = shown_sizes(summaries)
    table |= {f"pass^{k}": [_bound(s, s.pass_hat.get(k)) for s in summaries] for k in sizes}
    table |= {f"pass@{k}": [_bound(s, s.pass_at.get(k)) for s in summaries] for k in sizes[1:]}
    rows = {
        "mean reward": lambda s: _bound(s, s.mean_reward),
        "calls a trial": lambda s: _number(s.mean_calls, ",.1f"),
        "tokens in a trial": lambda s: _number(s.mean_input_tokens, ",.0f"),
        "tokens out a trial": lambda s: _number(s.mean_output_tokens, ",.0f"),
        "seconds a trial": lambda s: _number(s.mean_seconds, ",.1f"),
        "with a guess or miss": lambda s: _passed(s.doubtful) if doubted else "",
        "with neither": lambda s: _passed(s.trusted) if doubted else "",
        "stopped early": lambda s: ", ".join(f"{count} {stop}" for stop, count in s.stops.items() if stop != "done"),
    }
    table |= {label: [cell(summary) for summary in summaries] for label, cell in rows.items()}
    return {label: [cell or "-" for cell in cells] for label, cells in table.items() if any(cells)}


def breakdowns(summaries: Sequence[Summary]) -> dict[str, Breakdown]:
    """Each way of grouping tasks that tells any apart: its groups, with an entry for each run."""

    def aligned(groupings: list[dict[str, Group]], order: Callable[[str], int | str] = str) -> Breakdown:
        labels = sorted({label for groups in groupings for label in groups}, key=order)
        return {label: [groups.get(label) for groups in groupings] for label in labels}

    found = {
        "environment": aligned([summary.by_environment for summary in summaries]),
        "length": aligned([summary.by_length for summary in summaries], length_order),
        "difficulty pattern": aligned([summary.by_pattern for summary in summaries]),
    }
    return {title: groups for title, groups in found.items() if len(groups) > 1}


def caveats(summaries: Sequence[Summary]) -> list[str]:
    notes = []
    for summary in summaries:
        notes += farm_notes(summary)
        if not summary.complete:
            notes.append(
                f"{summary.name}: {summary.planned - summary.graded} of {summary.planned} trials have no grade, so its"
                f" rates are lower bounds ({summary.passed} passed, {summary.failed} failed)."
                " Running the evaluation again fills them in."
            )
        notes += [f"{count} errored: {error}" for error, count in list(summary.errors.items())[:3]]
    return notes


def farm_notes(summary: Summary) -> list[str]:
    """How far the score may be the farm's doing."""
    notes, doubtful = [], summary.doubtful.graded
    if doubtful:
        lead = "this score cannot be trusted, because of the farm. It" if not summary.trustworthy else "the farm"
        low, high = map(percent, summary.doubt_range)
        notes.append(
            f"{summary.name}: {lead} guessed or missed a call in {doubtful} of {summary.graded} graded trials, so on"
            f" the real service the pass rate could be anywhere from {low} to {high}."
            " `toolfarm show FARM` says what to record to improve it."
        )
    episodes = (summary.forecast or {}).get("episodes")
    if episodes is not None and episodes < _WEAK_FORECAST:
        notes.append(
            f"{summary.name}: the farm expects to answer only {percent(episodes)} of new episodes without a mistake."
            " Check this score on the real service before you rely on it."
        )
    return notes


def verdict(first: Summary, second: Summary, comparison: Comparison) -> str:
    low, high = (100 * end for end in comparison.interval)
    meaning = {
        True: "That is more than chance explains.",
        False: "That is within what chance explains.",
        None: "Some trials have no grade, so this may change.",
    }[comparison.significant]
    if not (first.trustworthy and second.trustworthy):
        meaning += " It may be the farm's doing, though."
    tasks = (
        f"On the same tasks, it does better on {len(comparison.better)} and worse on {len(comparison.worse)}."
        if comparison.paired
        else "The two ran different tasks."
    )
    return (
        f"{second.name} scores {100 * comparison.difference:+.1f} points against {first.name}"
        f" (95% interval {low:+.1f} to {high:+.1f}). {meaning} {tasks}"
    )


def _bound(summary: Summary, value: float | None) -> str:
    if value is None or not summary.graded:
        return ""
    return f"{'' if summary.complete else 'at least '}{_thousandths(value) / 1000:.3f}"


def _thousandths(share: float) -> int:
    """A half is rounded up, but nothing up to 1 or down to 0. The console's `percent` does the same."""
    rounded = math.floor(share * 1000 + 0.5 + 1e-9)
    return min(max(rounded, 1), 999) if 0 < share < 1 else rounded


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _passed(tally: Tally) -> str:
    return f"{tally.passed} of {tally.graded} passed"
