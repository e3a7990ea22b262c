"""Putting the sessions of a log back in the order in which they ran. A folder of files seldom lists them so.

A session comes after the one that made an id or a time that it mentions. Sessions that read the clock, or draw from a
counter, come in the order of those readings.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import networkx as nx

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import JsonObject
from toolfarm.common.words import words
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.prepare.evidence import counter_readings
from toolfarm.synth.prepare.timeline import Event, timeline

_Before: TypeAlias = tuple[int, int]
"""The numbers of two sessions, the earlier first."""

_TOLERATED = 0.2
"""The share of the evidence that an order may contradict and still stand. Some of the evidence is mistaken."""
_MOMENT = re.compile(
    r"([A-Za-z_]+)\W{1,6}(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?|\d{8}T\d{6}Z|1\d{9}(?:\d{3}|\.\d+)?\b)"
)
_AHEAD = frozenset(words("due expire expiry expiration next until end scheduled expected deadline timeout after valid"))
"""Times under such names are no readings of the clock."""


def likely_order(traces: Sequence[Trace], tools: Mapping[str, Sequence[JsonObject]]) -> list[int]:
    """The sessions' numbers, in order if they are one log. They stay as given unless the evidence is against that."""
    given = list(range(len(traces)))
    backward = _share_backward(evidence := _evidence(traces, tools))
    if backward <= _TOLERATED or backward >= 1 - _TOLERATED:
        return given if backward <= _TOLERATED else given[::-1]
    graph: nx.DiGraph[int] = nx.DiGraph(sorted(evidence))
    graph.add_nodes_from(given)
    order: list[int] = []
    while graph:
        # A session that made nothing goes early, since it saw no later write. Mistaken evidence may form circles.
        order.append(min(graph, key=lambda one: (graph.in_degree(one), _urgency(graph, one), one)))
        graph.remove_node(order[-1])
    return order


def _urgency(graph: nx.DiGraph[int], session: int) -> int:
    return -graph.out_degree(session) if graph.in_degree(session) else bool(graph.out_degree(session))


def _evidence(traces: Sequence[Trace], tools: Mapping[str, Sequence[JsonObject]]) -> set[_Before]:
    events = timeline(traces, tools)
    return {pair for pair in (*_by_ids(events), *_by_clock(events), *_by_counters(events)) if pair[0] != pair[1]}


def _share_backward(evidence: set[_Before]) -> float:
    return sum(first > second for first, second in evidence) / len(evidence) if len(evidence) > 3 else 0


def _by_ids(events: Sequence[Event]) -> Iterator[_Before]:
    """A long id that only creations of one session show first was made there."""
    makers: dict[str, set[int]] = defaultdict(set)
    users: dict[str, set[int]] = defaultdict(set)
    for event in events:
        for token in [token for token in event.given | event.shown if len(token) > 11 and re.search(r"\d", token)]:
            if event.role == "create" and token not in event.given and event.episode not in users[token]:
                makers[token].add(event.episode)
            users[token].add(event.episode)
    # A creation shows old records too. Those are seen by many sessions, where what it made is seen by few.
    for event in [event for event in events if event.role == "create"]:
        own = [token for token in event.shown if makers.get(token) == {event.episode}]
        if made := min(own, key=lambda token: (len(users[token]), event.answer.lower().find(token)), default=None):
            yield from ((event.episode, user) for user in users[made])


def _by_clock(events: Sequence[Event]) -> Iterator[_Before]:
    """The latest time that a creation shows is the clock's, and a session comes after every reading that it saw."""
    latest: dict[int, float] = {}
    readings: dict[int, float] = {}
    for event in events:
        newest = max(_clock_readings(event.call), default=0)
        if event.role == "create" and newest > latest.get(event.episode, 0):
            readings.setdefault(event.episode, newest)
        latest[event.episode] = max(newest, latest.get(event.episode, 0))
    ordered = sorted(readings, key=readings.__getitem__)
    yield from pairwise(ordered)
    for episode, seen in latest.items():
        if earlier := bisect(ordered, seen, key=readings.__getitem__):
            yield ordered[earlier - 1], episode


def _clock_readings(call: Call) -> Iterator[float]:
    """The times in a result that the caller did not choose, and that are not round."""
    sent = str(call.arguments)
    for name, text in _MOMENT.findall(result_text(call.result)):
        if _AHEAD.isdisjoint(words(name)) and text[:16] not in sent and read_time(text) and seconds(text) % 60:
            yield seconds(text)


def _by_counters(events: Sequence[Event]) -> Iterator[_Before]:
    for numbers in counter_readings(events).values():
        drawn = sorted((number, episode) for episode, number in numbers)
        if len({number for number, _ in drawn}) == len(drawn) > 1 and drawn[-1][0] - drawn[0][0] < 4 * len(drawn):
            yield from pairwise(episode for _, episode in drawn)
