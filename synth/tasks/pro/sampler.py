"""TASTE's adaptive contrastive trigram sampler. What is plausible is decided by executing it."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Sequence

from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.walks.walk import Move, Walk

_START = ("<s>", "<s>")
_SMOOTHING = 0.1


class Trigrams:
    def __init__(self, vocabulary: int) -> None:
        self._vocabulary = vocabulary
        self._windows = Counter[tuple[str, ...]]()
        self._contexts = Counter[tuple[str, ...]]()

    def add(self, earlier: Sequence[str], name: str) -> None:
        context = (*_START, *earlier)[-2:]
        self._windows[*context, name] += 1
        self._contexts[context] += 1

    def score(self, earlier: Sequence[str], name: str) -> float:
        """S(t | context)."""
        context = (*_START, *earlier)[-2:]
        count = self._windows[*context, name]
        return (count + _SMOOTHING) / (self._contexts[context] + _SMOOTHING * self._vocabulary)


class Sampler:
    """Weighs the next write by how often it ran after the last two, against how often it failed there."""

    def __init__(self, vocabulary: int) -> None:
        self.plausible, self.implausible = Trigrams(vocabulary), Trigrams(vocabulary)
        self.attempts = 0

    @property
    def temperature(self) -> float:
        return 1 + 2 * math.exp(-self.attempts / 1500)

    def odds(self, earlier: Sequence[str], name: str) -> float:
        """(S+ / S-) ^ (1 / T), to which P(t | context) is proportional."""
        ratio = self.plausible.score(earlier, name) / self.implausible.score(earlier, name)
        return math.pow(ratio, 1 / self.temperature)

    def weight(self, walk: Walk, action: Action) -> float:
        return self.odds(_names(walk.goals), action.name)

    def learn(self, walk: Walk, action: Action, plausible: bool) -> None:
        self.attempts += 1
        (self.plausible if plausible else self.implausible).add(_names(walk.goals), action.name)


class Interleaver:
    """Draws one of a task's valid orders of calls, away from the windows that earlier tasks have used."""

    def __init__(self, draw: random.Random) -> None:
        self._draw = draw
        self._used = Counter[tuple[str, ...]]()

    def __call__(self, done: Sequence[Move], ready: Sequence[Move]) -> Move:
        context = (*_START, *_names(done[-2:]))[-2:]
        alike = Counter(_names(ready))
        weights = [1 / alike[name] / (1 + self._used[*context, name]) ** 2 for name in _names(ready)]
        move = self._draw.choices(ready, weights)[0]
        self._used[*context, move.action.name] += 1
        return move


def _names(moves: Sequence[Move]) -> list[str]:
    return [move.action.name for move in moves]
