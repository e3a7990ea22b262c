"""Merge many partial orders into one."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise


def merge_orders(sequences: Sequence[Sequence[str]], members: Sequence[str]) -> list[str]:
    """The members in an order that agrees with as many of the sequences as it can, and otherwise as they are given."""
    rank = {member: position for position, member in enumerate(members)}
    votes = Counter(pair for one in sequences for pair in pairwise(member for member in one if member in rank))
    later: dict[str, list[str]] = defaultdict(list)
    waits = dict.fromkeys(members, 0)
    for (first, second), count in votes.items():
        if count > votes[second, first]:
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
