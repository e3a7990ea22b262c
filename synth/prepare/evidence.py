"""What one service's recordings say about whether its state outlived their episodes."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from toolfarm.common.words import words
from toolfarm.synth.prepare.timeline import Event

_LABELLED_NUMBER = re.compile(r"([A-Za-z_]+)\W{0,6}(\d{1,12})\b")


@dataclass(slots=True)
class Evidence:
    kept: int = 0
    """Times that a later episode found what an earlier one had written."""
    undone: int = 0
    """Times that an episode's visible change was gone in a later one."""
    unmoved: int = 0
    """Times that a read was as before, though an episode between had passed its arguments to a write."""
    explained: int = 0
    """Times that episodes opened with different answers to one read, and a write between them accounts for it."""
    unexplained: int = 0
    returned: int = 0
    """Times that a changed answer went back to an older one."""
    compared: int = 0
    """How many reads opened more than one episode."""
    disputes: list[list[Event]] = field(default_factory=list)
    """For each read whose opening answers differ, those answers."""
    surprises: list[list[Event]] = field(default_factory=list)
    """Pairs of differing answers that no write between them accounts for."""


def weigh(events: Sequence[Event]) -> Evidence:
    """`events` are those of one service, in order."""
    evidence = Evidence()
    sightings: dict[tuple[str, ...], list[int]] = defaultdict(list)
    mentions: dict[str, list[int]] = defaultdict(list)
    for moment, event in enumerate(events):
        if event.role == "read":
            sightings[event.question].append(moment)
        elif event.writes:
            for token in event.given | event.shown:
                mentions[token].append(moment)
    volatile = _volatile(events, list(sightings.values()), mentions)
    for moments in sightings.values():
        if len(moments) > 1 and events[moments[0]].call.tool not in volatile:
            _compare(events, moments, mentions, evidence)
    evidence.kept += _inherited(events)
    _follow_counters(events, evidence)
    return evidence


def _mentioned(wanted: frozenset[str], mentions: dict[str, list[int]], start: int, end: int) -> bool:
    """Whether a write between two moments holds any of these tokens."""
    return any(bisect(mentions[t], start) < bisect(mentions[t], end - 1) for t in wanted if t in mentions)


def _compare(events: Sequence[Event], moments: list[int], mentions: dict[str, list[int]], evidence: Evidence) -> None:
    """Follow one read through the episodes."""
    openings: list[int] = []
    answers = set()
    for latest, moment in zip([moments[0], *moments], moments):
        event = events[moment]
        if not event.opening or (openings and events[openings[-1]].episode == event.episode):
            continue
        if openings:
            start, left = events[openings[-1]], events[latest]
            if event.answer == start.answer:
                evidence.undone += left.answer != start.answer
                evidence.unmoved += _mentioned(event.given, mentions, openings[-1], moment)
            elif event.answer == left.answer:
                evidence.kept += 1
            else:
                evidence.returned += event.answer in answers
                clue = event.shown - start.shown or start.shown - event.shown
                if _mentioned(clue, mentions, openings[-1], moment):
                    evidence.explained += 1
                else:
                    evidence.unexplained += 1
                    if not _mentioned(event.given, mentions, latest, moment):
                        evidence.surprises.append([left, event])
        openings.append(moment)
        answers.add(event.answer)
    evidence.compared += len(openings) > 1
    if len(answers) > 1:
        evidence.disputes.append([events[moment] for moment in openings])


def _volatile(events: Sequence[Event], sightings: list[list[int]], mentions: dict[str, list[int]]) -> list[str]:
    """Tools that never repeat an answer, and differ by a token or two that no write holds, such as a request id."""
    pairs: dict[str, Counter[bool]] = defaultdict(Counter)
    for moments in sightings:
        answers = {events[moments[0]].answer}
        for start, end in pairwise(moments):
            event = events[end]
            fresh = frozenset() if event.answer in answers else event.shown - events[start].shown
            pairs[event.call.tool][0 < len(fresh) <= 2 and not _mentioned(fresh, mentions, start, end)] += 1
            answers.add(event.answer)
    return [tool for tool, odd in pairs.items() if odd[True] >= max(3, 0.9 * odd.total())]


def _inherited(events: Sequence[Event]) -> int:
    """How many writes first used a word that a later episode then read without having written it.

    The word could have been in the world all along. So it counts only if most of what the write was given comes
    back in a read that lacked it before, or if the write was a creation and all of it comes back.
    """
    known: set[str] = set()
    births: dict[str, int] = {}
    first_asked: dict[tuple[str, ...], int] = {}
    found = set()
    for moment, event in enumerate(events):
        if event.writes:
            births |= dict.fromkeys(event.given - known, moment)
        elif event.role == "read":
            asked = first_asked.setdefault(event.question, moment)
            for token in (event.shown & births.keys()) - event.given:
                write = events[births[token]]
                if len(token) < 3 or event.wrote_earlier(token):
                    continue
                back = len(write.given & event.shown) / len(write.given)
                if (asked < births[token] and back >= 0.5) or (write.role == "create" and back == 1):
                    found.add(births[token])
        known |= event.given | event.shown
    return len(found)


def counter_readings(events: Sequence[Event]) -> dict[tuple[str, str], list[tuple[int, int]]]:
    """The first number that a creation makes up is usually a counter. By tool and label, each episode and number."""
    series: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for event in events:
        if event.role == "create":
            given = " ".join(event.given)
            for label, digits in _LABELLED_NUMBER.findall(event.answer):
                if digits not in re.findall(r"\d+", given) or label.lower() == "id":
                    series[event.call.tool, label].append((event.episode, int(digits)))
                    break
    return series


def _follow_counters(events: Sequence[Event], evidence: Evidence) -> None:
    """A counter either goes on or starts again."""
    for (_, label), numbers in counter_readings(events).items():
        within = [b - a for (first, a), (second, b) in pairwise(numbers) if first == second]
        across = [b - a for (first, a), (second, b) in pairwise(numbers) if first != second]
        if not all(0 < step <= 3 for step in within):
            continue
        is_id = len(label) == 1 or "id" in words(label)
        onward = sum(0 < step <= 3 for step in across)
        if len(across) >= (1 if is_id else 3) and onward >= 0.9 * len(across):
            evidence.kept += len(across)
        elif within:
            # Numbers that are used again, as positions are, go back now and then without any reset.
            evidence.undone += max(0, sum(step <= 0 for step in across) - onward)
