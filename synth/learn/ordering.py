"""Merge many partial orders into one."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise


def merge_orders(sequences: Sequence[Sequence[str]], members: Sequence[str]) -> list[str]:
    """The members in an order that agrees with as many of the sequences as it can, and otherwise as they are given."""
    rank = {member: position for position, member in enumerate(members)}
    distinct = Counter(tuple(member for member in one if member in rank) for one in sequences)
    weights = list(distinct.values())
    places: dict[str, dict[int, int]] = defaultdict(dict)
    for number, one in enumerate(distinct):
        for position, member in enumerate(one):
            places[member][number] = position
    later: dict[str, list[str]] = defaultdict(list)
    waits = dict.fromkeys(members, 0)
    for first, second in dict.fromkeys(pair for one in distinct for pair in pairwise(one)):
        # Every sequence that holds both has a vote, however far apart it holds them.
        one_at, other_at = places[first], places[second]
        if sum(weights[n] * (1 if one_at[n] < other_at[n] else -1) for n in one_at.keys() & other_at.keys()) > 0:
            later[first].append(second)
            waits[second] += 1
    ready = [rank[member] for member in members if not waits[member]]
    merged: list[str] = []
    while waits:
        # With nothing ready there is a cycle, which is broken where it is weakest.
        member = members[heapq.heappop(ready)] if ready else min(waits, key=waits.__getitem__)
        merged.append(member)
        del waits[member]
        for follower in later[member]:
            if follower in waits:
                waits[follower] -= 1
                if not waits[follower]:
                    heapq.heappush(ready, rank[follower])
    return merged
