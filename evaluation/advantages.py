"""Advantages within a group of rollouts of one task."""

from __future__ import annotations

import statistics
from collections.abc import Sequence


def group_advantages(rewards: Sequence[float]) -> list[float]:
    """(R - mean) / (std + 1e-6), with the population's standard deviation."""
    return _standardised(rewards, epsilon=1e-6)


def turn_advantages(
    turns: Sequence[Sequence[float]], *, discount: float = 0.5, future_weight: float = 0.5
) -> list[list[float]]:
    """ToolVerse's turn-aware advantage, from and in rows of [rollout][turn]. A turn never reached has reward 0.

    A turn is credited with its own reward and, if it succeeded, with the discounted rewards of the turns after it.
    Both parts are standardised over the group at that turn.
    """
    count = max(map(len, turns), default=0)
    advantages = [[0.0] * count for _ in turns]
    ahead = [0.0] * len(turns)
    for turn in reversed(range(count)):
        rewards = [float(row[turn]) if turn < len(row) else 0.0 for row in turns]
        futures = [reward * later for reward, later in zip(rewards, ahead)]
        for row, own, future in zip(advantages, _standardised(rewards), _standardised(futures)):
            row[turn] = own + future_weight * future
        ahead = [reward + discount * later for reward, later in zip(rewards, ahead)]
    return advantages


def _standardised(values: Sequence[float], epsilon: float = 0.0) -> list[float]:
    if len(set(values)) < 2:
        return [0.0] * len(values)
    mean, spread = statistics.fmean(values), statistics.pstdev(values)
    return [(value - mean) / (spread + epsilon) for value in values]
