"""TASTE's adaptive contrastive trigram sampler. What is plausible is decided by executing it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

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
    """Weighs the next choice of a job by how often it ran after the last two, against how often it failed there."""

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

    def learn(self, names: Sequence[str], *, is_plausible: bool) -> None:
        """A plausible sequence counts all its windows, and an implausible one the window in which it failed."""
        self.attempts += 1
        for at in range(len(names))[0 if is_plausible else -1 :]:
            (self.plausible if is_plausible else self.implausible).add(names[:at], names[at])
