"""Find a short sum of features, with round coefficients, that gives a column of numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
TOLERANCE = 0.0051
"""A sum may have been rounded to cents."""
_LONGEST = 5


class Sum(NamedTuple):
    weights: dict[int, float]
    constant: float
    absolute: bool = False
    is_exact: bool = False

    def right(self, features: Floats, wanted: Floats) -> int:
        made = sum((weight * features[at] for at, weight in self.weights.items()), np.full(len(wanted), self.constant))
        return int((np.abs((np.abs(made) if self.absolute else made) - wanted) < TOLERANCE).sum())

    def cost(self, costs: Floats) -> float:
        literals = [weight for weight in self.weights.values() if abs(weight) != 1] + [self.constant] * bool(
            self.constant
        )
        digits = sum(len(f"{abs(literal):g}".strip("0.")) + 1.5 * (literal != 1) for literal in literals)
        digits = min(digits, 1) if self.is_exact else digits
        return float(sum(costs[at] for at in self.weights)) + digits + 2 * self.absolute + len(self.weights)


def _mode(columns: Floats) -> tuple[NDArray[np.int64], Floats]:
    """For each row: how often its commonest value occurs, and that value."""
    ordered = np.sort(np.round(columns, 4), axis=1)
    places = np.arange(ordered.shape[1])
    is_new = np.ones(ordered.shape, dtype=bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    runs = places - np.maximum.accumulate(np.where(is_new, places, 0), axis=1) + 1
    ends = runs.argmax(axis=1)
    return runs.max(axis=1), ordered[np.arange(len(ordered)), ends]


def simple_sums(features: Floats, costs: Floats, wanted: Floats) -> Iterator[Sum]:
    """One feature, shifted or scaled, or two added or subtracted. Examples that follow another rule do no harm."""
    for sign in (1.0, -1.0):
        times, shifts = _mode(wanted - sign * features)
        for at in np.argsort(costs + 3 * (shifts != 0) - 6 * times, kind="stable")[:2].tolist():
            yield from [Sum({at: sign}, float(shifts[at]))] * bool(np.isfinite(shifts[at]))
    with np.errstate(divide="ignore", invalid="ignore"):
        times, ratios = _mode(np.where(features != 0, wanted / features, np.nan))
    at = int(np.argmin(costs - 6 * times))
    yield from [Sum({at: float(ratios[at])}, 0)] * bool(np.isfinite(ratios[at]) and ratios[at])
    yield from _exact_line(features, costs, wanted)
    few = np.argsort(costs, kind="stable")[:110]
    part, goal = features[few][:, :24], wanted[:24]
    prices = costs[few][:, None] + costs[few][None, :]
    for sign, absolute in ((1.0, False), (-1.0, False), (-1.0, True)):
        made = part[:, None, :] + sign * part[None, :, :]
        times = (np.abs((np.abs(made) if absolute else made) - goal) < TOLERANCE).sum(axis=2)
        np.fill_diagonal(times, 0)
        first, second = np.unravel_index(np.argmin(prices - 6 * times), times.shape)
        yield from [Sum({int(few[first]): 1.0, int(few[second]): sign}, 0, absolute)] * bool(times[first, second])


def _exact_line(features: Floats, costs: Floats, wanted: Floats) -> Iterator[Sum]:
    """A change of unit, whose factor and offset may have many digits."""
    for at in np.flatnonzero((costs <= 1) & ~np.isnan(features).any(axis=1)).tolist():
        if len(np.unique(features[at])) > 3:
            slope, offset = np.polyfit(features[at], wanted, 1).tolist()
            for digits in range(2, 13):
                weight, constant = round(slope, digits), round(offset, digits)
                if weight and np.abs(weight * features[at] + constant - wanted).max() < 1e-8 * np.abs(wanted).max():
                    yield Sum({at: weight}, constant, is_exact=True)
                    break


def longer_sums(features: Floats, costs: Floats, wanted: Floats) -> Iterator[Sum]:
    """Least squares: the best pairs of all, then the best feature to add, again and again."""
    filled = np.nan_to_num(features)
    centred, goal = filled - filled.mean(axis=1, keepdims=True), wanted - wanted.mean()
    norms = np.linalg.norm(centred, axis=1)
    unit = centred / np.maximum(norms, 1e-9)[:, None]
    fit, overlap = unit @ goal, unit @ unit.T
    pairs = (fit[:, None] ** 2 + fit[None, :] ** 2 - 2 * overlap * np.outer(fit, fit)) / np.maximum(
        1 - overlap**2, 1e-6
    )
    pairs = np.round(np.triu(pairs, 1) / (goal @ goal + 1e-9), 7) - 1e-9 * (costs[:, None] + costs[None, :])
    top = np.argpartition(-pairs, min(5, pairs.size - 1), axis=None)[:5]
    beam = [[int(np.argmax(np.round(fit**2, 6) - 1e-7 * costs))]]
    beam += [[int(at) for at in np.unravel_index(flat, pairs.shape)] for flat in sorted(top.tolist())]
    distinct = len(np.unique(np.round(wanted, 4)))
    for chosen in beam:
        while len(chosen) <= min(_LONGEST, distinct - 2, max(1, len(wanted) // 3)):
            found = _robust(filled[chosen], wanted)
            yield Sum({at: weight for at, weight in zip(chosen, found[:-1]) if weight}, found[-1])
            basis = np.linalg.qr(centred[chosen].T)[0]
            rest, missing = unit - (unit @ basis) @ basis.T, goal - basis @ (basis.T @ goal)
            if missing @ missing < 1e-3:
                break
            gains = (rest @ missing) ** 2 / np.maximum((rest**2).sum(axis=1), 1e-6) / (missing @ missing)
            chosen = [*chosen, int(np.argmax(np.round(gains, 7) - 1e-9 * costs))]


def _robust(features: Floats, wanted: Floats) -> list[float]:
    """Coefficients and a constant, refitted without the examples that fit worst, and rounded."""
    design = np.vstack([features, np.ones(len(wanted))]).T
    kept = np.arange(len(wanted))
    for _ in range(4):
        found = np.linalg.lstsq(design[kept], wanted[kept], rcond=None)[0]
        errors = np.abs(design @ found - wanted)
        if errors[kept].max() < 2 * TOLERANCE or len(kept) < 2 * len(found) + 4:
            break
        kept = np.argsort(errors, kind="stable")[: int(0.85 * len(kept))]
    rounded = [
        next(round(w, n) for n in range(5) if abs(round(w, n) - w) < 10 ** -(n + 2.5) or n == 4)
        for w in found[:-1].tolist()
    ]
    constant = float(np.median(wanted - design[:, :-1] @ np.array(rounded)))
    return [*rounded, 0.0 if abs(constant) < 2 * TOLERANCE else round(constant, 2)]
