"""Pass rates and how far they can be trusted. The task is the unit of sampling, since its trials are alike."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_Z = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float


def pass_hat(passes: Sequence[int], trials: int, k: int) -> float:
    """pass^k: the chance that k trials of a task all pass, given how many of its `trials` each task passed."""
    return statistics.fmean(math.comb(count, k) / math.comb(trials, k) for count in passes)


def pass_at(passes: Sequence[int], trials: int, k: int) -> float:
    """pass@k: the chance that at least one of k trials of a task passes."""
    return 1 - pass_hat([trials - count for count in passes], trials, k)


def pass_rate(passes: Sequence[int], trials: int) -> Estimate:
    """Wilson's interval, on the number of independent trials that would give the variance seen between tasks."""
    tasks, rate = len(passes), sum(passes) / (len(passes) * trials)
    size = float(tasks)
    if tasks > 1 and 0 < rate < 1:
        variance = statistics.variance(count / trials for count in passes) / tasks
        size = max(tasks, min(tasks * trials, rate * (1 - rate) / variance if variance else math.inf))
    centre = (rate + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return Estimate(rate, centre - half if rate > 0 else 0.0, centre + half if rate < 1 else 1.0)


def difference(first: Estimate, second: Estimate, correlation: float = 0.0) -> Estimate:
    """Second less first, with Newcombe's interval. Runs on the same tasks correlate, which narrows it."""

    def reach(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one**2 + other**2 - 2 * correlation * one * other))

    change = second.value - first.value
    below = reach(second.value - second.low, first.high - first.value)
    above = reach(second.high - second.value, first.value - first.low)
    return Estimate(change, change - below, change + above)


def paired_correlation(first: Sequence[int], second: Sequence[int]) -> float:
    """Pearson's, shrunk as Newcombe's continuity correction does, so that a few agreeing tasks prove little."""
    if len(set(first)) < 2 or len(set(second)) < 2:
        return 0.0
    correlation = statistics.correlation(first, second)
    return max(0.0, correlation - 2 / len(first)) if correlation > 0 else correlation
