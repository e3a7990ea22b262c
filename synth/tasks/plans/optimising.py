"""Exact answers to the small choices under constraints that a plan is too slow to search for itself.

Each function gives the best choice, and whether no other is as good. They are cached, since each trap runs a
plan again.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeAlias

Costs: TypeAlias = tuple[tuple[int | None, ...], ...]
"""None where a pairing is not allowed."""
Choice: TypeAlias = tuple[tuple[int, ...], bool]
_Ranked: TypeAlias = list[tuple[int, tuple[int, ...]]]
"""The two cheapest ways to get somewhere, each with its cost."""

MOST_ITEMS, MOST_PLACES = 28, 13


@lru_cache(maxsize=64)
def best_subset(costs: tuple[int, ...], worths: tuple[int, ...], limit: int) -> Choice:
    """The positions of the items that are worth most within the limit, by meeting in the middle."""

    def subsets(positions: Iterable[int]) -> list[tuple[int, int, tuple[int, ...]]]:
        found: list[tuple[int, int, tuple[int, ...]]] = [(0, 0, ())]
        for at in positions:
            found += [(cost + costs[at], loss - worths[at], (*chosen, at)) for cost, loss, chosen in found]
        return sorted(found)

    half = len(costs) // 2
    seconds = subsets(range(half, len(costs)))
    leaders: list[_Ranked] = [[]]
    for _, loss, chosen in seconds:
        leaders.append(_two_best([*leaders[-1], (loss, chosen)]))
    prices = [cost for cost, _, _ in seconds]
    return _verdict(
        (loss + more, chosen + others)
        for cost, loss, chosen in subsets(range(half))
        for more, others in leaders[bisect_right(prices, limit - cost)]
    )


@lru_cache(maxsize=64)
def best_assignment(costs: Costs) -> Choice:
    """For each row a column of its own, at the least total cost."""
    return _verdict(_sequences(len(costs), range(len(costs[0])), lambda chosen, at: costs[len(chosen)][at], False))


@lru_cache(maxsize=64)
def best_route(costs: Costs) -> Choice:
    """The cheapest order in which to visit the other places, from place 0 and back to it."""
    stops = range(1, len(costs))
    routes = _sequences(len(stops), stops, lambda chosen, at: costs[chosen[-1] if chosen else 0][at], True)
    return _verdict((cost + back, route) for cost, route in routes if (back := costs[route[-1]][0]) is not None)


def _sequences(
    length: int, options: range, price: Callable[[tuple[int, ...], int], int | None], last_matters: bool
) -> _Ranked:
    """Sequences of different options, among which are the two cheapest."""
    layer: dict[tuple[int, int], _Ranked] = {(0, 0): [(0, ())]}
    for _ in range(length):
        grown: dict[tuple[int, int], _Ranked] = {}
        for (used, _), ways in layer.items():
            for at in options:
                if not used >> at & 1 and (step := price(ways[0][1], at)) is not None:
                    longer = [(cost + step, (*chosen, at)) for cost, chosen in ways]
                    grown.setdefault((used | 1 << at, at * last_matters), []).extend(longer)
        layer = {state: _two_best(ways) for state, ways in grown.items()}
    return [way for ways in layer.values() for way in ways]


def _two_best(ways: Iterable[tuple[int, tuple[int, ...]]]) -> _Ranked:
    return sorted(ways)[:2]


def _verdict(ways: Iterable[tuple[int, tuple[int, ...]]]) -> Choice:
    best = _two_best(ways)
    return (best[0][1], len(best) == 1 or best[0][0] < best[1][0]) if best else ((), False)
