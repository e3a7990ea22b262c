"""How many agreeing calls make a part of a rule sure.

A rule is either exact or flawed, and a flawed one may have any rate of error. A part is sure once the chance that it
errs on more than `TOLERATED` of new calls is below `RISK`. The share of exact parts is estimated from the model itself,
so a few agreeing calls count for more where the rules that could be tested well all proved exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

TOLERATED = 0.05
RISK = 0.1
FEWEST = 3
"""Fewer different calls than this never make a part sure."""


@dataclass(frozen=True, slots=True)
class Bound:
    exact_share: float

    @classmethod
    def fitted(cls, tallies: Iterable[tuple[int, int]]) -> Bound:
        """From the right and wrong calls of each branch, by expectation maximisation with a uniform prior."""
        counts, share = list(tallies), 0.5
        for _ in range(20):
            exact = sum(cls(share).chance_exact(right) for right, wrong in counts if not wrong)
            share = (exact + 1) / (len(counts) + 2)
        return cls(share)

    def chance_exact(self, right: int) -> float:
        """That a part with no wrong call is exact. A flawed one passes n calls with the chance 1 / (n + 1)."""
        return self.exact_share / (self.exact_share + (1 - self.exact_share) / (right + 1))

    def is_sure(self, right: int, wrong: int) -> bool:
        if right < FEWEST:
            return False
        flawed = 1.0 if wrong else 1 - self.chance_exact(right)
        return flawed * _chance_above(TOLERATED, right, wrong) <= RISK


def _chance_above(rate: float, right: int, wrong: int) -> float:
    """The upper tail of Beta(wrong + 1, right + 1), which equals the lower tail of a binomial."""
    trials = right + wrong + 1

    def log_term(count: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
        return ways + count * math.log(rate) + (trials - count) * math.log1p(-rate)

    return sum(math.exp(log_term(count)) for count in range(wrong + 1))


def chance_of(wrong: int, calls: int, rate: float) -> float:
    """That this many of the calls or more are wrong, if each is at this rate."""
    return 1 - _chance_above(rate, calls - wrong, wrong - 1) if rate < 1 else 1.0


def wilson(share: float, size: float, z: float = 1.645) -> tuple[float, float]:
    """Wilson's interval, of 90% by default, for a share that was seen in a sample of this effective size."""
    centre = (share + z * z / (2 * size)) / (1 + z * z / size)
    half = z * math.sqrt(share * (1 - share) / size + z * z / (4 * size * size)) / (1 + z * z / size)
    return max(0.0, centre - half), min(1.0, centre + half)
