"""How a farm will do on new episodes: learn without some, and score those once.

That trial knows fewer records than the farm will, and a few episodes are a noisy sample. So its calls are sorted by
tool and by how new they were to it, and each class is weighted by how often it would occur with all the recordings
known but one request's. The accuracies come from the trial alone.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.model import Model
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.judge import Judge, Rows, Verdict
from toolfarm.synth.learn.splitting import requests, set_aside
from toolfarm.synth.learn.trust.bounds import wilson
from toolfarm.synth.learn.trust.novelty import Novelties, Novelty

Learn: TypeAlias = Callable[[frozenset[int]], tuple[Model, Rows]]
"""Learns a finished model from all the episodes but these."""

SHARE = 0.25
FEWEST_EPISODES = 6
_SHRINKAGE = 2
"""A tool's own calls are joined by this many at the accuracy of their class."""


class Tried(NamedTuple):
    """A call of an episode that was set aside."""

    episode: int
    position: int
    operation: str
    right: bool
    doubted: bool
    refused: bool
    novelty: Novelty


@dataclass(frozen=True)
class Trial:
    calls: list[Tried]
    forecast: JsonObject
    """As report.json has it."""

    @classmethod
    def none(cls, why: str) -> Trial:
        return cls([], {"calls": None, "episodes": None, "note": why})


def try_out(traces: Sequence[Trace], continuous: Collection[str], learn: Learn, final: tuple[Model, Rows]) -> Trial:
    """`continuous` names the services whose sessions play on from one another. `final` is learned from everything."""
    held = set_aside(traces, SHARE, is_continuous=bool(continuous))
    if sum(bool(trace.calls) for trace in traces) < FEWEST_EPISODES:
        return Trial.none(f"it takes at least {FEWEST_EPISODES} episodes to tell")
    if not held:
        return Trial.none("all the episodes are runs of one request")
    judge = Judge(traces, continuous)
    model, rows = learn(held)
    ours, theirs = (judge.play(*one, held).wrong for one in (final, (model, rows)))
    # More recordings may have led the learner astray. The trial then speaks of other rules than the farm's.
    failed = {call[:2] for call in ours} if len(ours) > len(theirs) else ()
    return trial_of(judge, judge.play(model, rows, held, served=True), is_continuous=bool(continuous), failed=failed)


def trial_of(judge: Judge, verdict: Verdict, *, is_continuous: bool, failed: Collection[tuple[int, int]] = ()) -> Trial:
    """From the verdict on episodes that a model was made without. The calls at `failed` count as wrong anyhow."""
    traces, held = judge.traces, frozenset(verdict.episodes)
    novelties = Novelties(traces, judge.fresh)
    then = {episode: novelties.of(episode, held) for episode in held}
    tried = [
        Tried(*one[:2], one.operation, one.right and one[:2] not in failed, one.doubt or one.kind == "miss",
              one.kind == "refuse", then[one.episode][one.position])
        for one in verdict.calls
    ]  # fmt: skip
    if not tried:
        return Trial.none("no episode that could be judged was set aside")
    groups = [[number] for number in range(len(traces))] if is_continuous else requests(traces)
    now = {episode: novelties.of(episode, frozenset(group)) for group in groups for episode in group}
    usual = [
        [(call.tool, novelty) for call, novelty in zip(traces[episode].calls, now[episode]) if not call.damaged]
        for episode in sorted(now)
    ]
    forecast = _forecast(traces, tried, [episode for episode in usual if episode])
    if is_continuous:
        del forecast["doubt"]  # The last sessions inherit the doubt of all before them, which no new episode does.
    return Trial(tried, forecast)


def _forecast(traces: Sequence[Trace], tried: list[Tried], usual: list[list[tuple[str, Novelty]]]) -> JsonObject:
    by_episode: dict[int, list[Tried]] = defaultdict(list)
    for one in tried:
        by_episode[one.episode].append(one)
    classes = [(traces[one.episode].calls[one.position].tool, one.novelty) for one in tried]
    weights = Counter(kind for episode in usual for kind in episode)
    calls = _weighted(list(zip(classes, (one.right for one in tried))), weights)
    doubt = _weighted(list(zip(classes, (one.doubted for one in tried))), weights, uncalled=1.0)
    whole = [
        (("", _newest([one.novelty for one in own])), all(one.right for one in own)) for own in by_episode.values()
    ]
    episodes = _weighted(whole, Counter(("", _newest([novelty for _, novelty in own])) for own in usual))
    sure = [one.right for one in tried if not one.doubted]
    return {
        "calls": round(calls, 4),
        "calls_interval": _interval(calls, _effective_size(list(by_episode.values()))),
        "episodes": round(episodes, 4),
        "episodes_interval": _interval(episodes, len(by_episode)),
        "doubt": round(doubt, 4),
        "sure_and_wrong": sure.count(False),
        "tried": {
            "episodes": len(by_episode),
            "right_episodes": sum(right for _, right in whole),
            "calls": len(tried),
            "right_calls": sum(one.right for one in tried),
        },
    }


def _newest(novelties: Sequence[Novelty]) -> Novelty:
    return max(novelties, key=list(Novelty).index)


def _weighted(
    sample: Sequence[tuple[tuple[Hashable, Novelty], bool]],
    weights: Mapping[tuple[str, Novelty], int],
    uncalled: float = 0.0,
) -> float:
    """The mean over classes of a tool and a novelty. One with no sample takes the mean of its novelty, or of all."""
    by_class: dict[Hashable, list[bool]] = defaultdict(list)
    for kind, flag in sample:
        for name in (kind, kind[1], None):
            by_class[name].append(flag)

    def mean(kind: tuple[str, Novelty]) -> float:
        if kind[1] is Novelty.UNCALLED:
            return uncalled
        alike = by_class[kind[1]] or by_class[None]
        return (sum(by_class[kind]) + _SHRINKAGE * sum(alike) / len(alike)) / (len(by_class[kind]) + _SHRINKAGE)

    return sum(mean(kind) * weight for kind, weight in weights.items()) / sum(weights.values())


def _effective_size(episodes: Sequence[Sequence[Tried]]) -> float:
    """Wrong calls come in runs, so they tell as much as fewer independent calls would (Kish's design effect)."""
    count = sum(map(len, episodes))
    share = sum(one.right for own in episodes for one in own) / count
    spread = sum((sum(one.right for one in own) - share * len(own)) ** 2 for own in episodes)
    if not spread or len(episodes) < 2:
        return math.sqrt(len(episodes) * count)
    variance = spread / count**2 * len(episodes) / (len(episodes) - 1)
    return min(count, max(len(episodes), share * (1 - share) / variance))


def _interval(share: float, size: float) -> list[float]:
    return [round(end, 4) for end in wilson(share, size)]
