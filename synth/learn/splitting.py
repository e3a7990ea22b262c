"""Choosing the episodes to set aside, so that none is given away by one that stays."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import Call, Trace


def question(call: Call) -> bytes:
    return encoded([call.service, call.tool, call.arguments])


def requests(traces: Sequence[Trace]) -> list[list[int]]:
    """The episodes that have calls, with runs of one request together, in an order that more episodes hardly change.

    Runs of one request open with the same message, or make the very same calls. Episodes that are merely alike stay
    apart, since new episodes will be as like the recorded ones as those are like one another.
    """
    openings = Counter(trace.user_messages[0] for trace in traces if trace.user_messages)
    groups: dict[bytes, list[int]] = defaultdict(list)
    for number, trace in enumerate(traces):
        # A greeting that half of the episodes share tells nothing of the request.
        messages = trace.user_messages
        told = messages if messages and 2 * openings[messages[0]] > len(traces) else messages[:1]
        if trace.calls:
            name = encoded(told) if told else b"".join(map(question, trace.calls))
            groups[hashlib.sha256(name).digest()].append(number)
    return [groups[digest] for digest in sorted(groups)]


def request_numbers(traces: Sequence[Trace]) -> dict[int, int]:
    """For each episode that has calls, the first run of its request."""
    return {number: group[0] for group in requests(traces) for number in group}


def set_aside(traces: Sequence[Trace], share: float, *, is_continuous: bool) -> frozenset[int]:
    """About this share of the episodes, and never all. Of a continuous log, they are its last sessions."""
    numbers = [number for number, trace in enumerate(traces) if trace.calls]
    wanted, chosen = min(round(share * len(numbers)), len(numbers) - 1), list[int]()
    for group in [[number] for number in reversed(numbers)] if is_continuous else requests(traces):
        if len(chosen) < wanted and len(chosen) + len(group) < len(numbers):
            chosen += group
    return frozenset(chosen)
