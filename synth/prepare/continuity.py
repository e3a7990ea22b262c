"""Telling how episodes relate: reset, continuing one another, or starting from varied or drifting worlds."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from toolfarm.common.values import JsonObject
from toolfarm.errors import FarmError
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.prepare.evidence import Evidence, weigh
from toolfarm.synth.prepare.order import likely_order
from toolfarm.synth.prepare.timeline import Event, timeline

Continuity: TypeAlias = Literal["auto", "reset", "continuous", "varied", "drifting"]

MEANINGS = {
    "reset": "every episode starts from the same world",
    "continuous": "episodes continue one another",
    "varied": "episodes start from different worlds, so the farm keeps the answers that most of them give",
    "drifting": "the world drifts between episodes, so the farm keeps the latest answers",
}
DISPUTED = 0.05
"""Up to this share of reads may conflict in what is still taken for one world."""
_SAMPLE = 50
"""So many episodes show whether it is worth putting all of them in order."""


@dataclass(slots=True)
class Conflict:
    """A read that episodes answer differently, though nothing in them accounts for it."""

    kept: Event
    sightings: list[Event]

    @property
    def others(self) -> list[Event]:
        return [event for event in self.sightings if event.answer != self.kept.answer]

    def to_json(self, traces: Sequence[Trace]) -> JsonObject:
        episodes: dict[str, list[Event]] = {self.kept.answer: []}
        for event in self.sightings:
            episodes.setdefault(event.answer, []).append(event)
        call = self.kept.call
        answers = [
            {"episodes": [traces[event.episode].id for event in events[:5]], "text": result_text(events[0].call.result)}
            for events in list(episodes.values())[:5]
        ]
        return {"service": call.service, "tool": call.tool, "arguments": call.arguments, "answers": _excerpts(answers)}


@dataclass(slots=True)
class Worlds:
    assumed: dict[str, str] = field(default_factory=dict)
    """The continuity of each service that was called."""
    conflicts: list[Conflict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_worlds(
    traces: Sequence[Trace],
    tools: Mapping[str, Sequence[JsonObject]],
    continuity: Continuity = "auto",
    *,
    is_log: bool = False,
) -> Worlds:
    """Judge each service by its own evidence, unless `continuity` overrules it.

    With `is_log`, the user has said that there is a last session, so only clear evidence speaks against that.
    """
    if continuity not in get_args(Continuity):
        raise FarmError(f"{continuity!r} is not a continuity.", f"Choose from {', '.join(get_args(Continuity))}.")
    by_service: dict[str, list[Event]] = defaultdict(list)
    for event in timeline(traces, tools):
        by_service[event.call.service].append(event)
    evidence = {service: weigh(events) for service, events in by_service.items()}
    # Services were most likely all run alike, so it takes more for one to differ from the rest.
    is_carried = sum(map(_carried, evidence.values())) > sum(map(_doubt, evidence.values()))
    usual = "continuous" if is_carried or is_log else "reset"
    verdicts = {service: _verdict(found, usual) for service, found in evidence.items()}
    if is_log:
        verdicts = {service: verdict if verdict == "reset" else None for service, verdict in verdicts.items()}

    worlds = Worlds()
    for service, found in evidence.items():
        assumed = worlds.assumed[service] = (verdicts[service] or usual) if continuity == "auto" else continuity
        disputes = found.surprises if assumed == "continuous" else found.disputes
        worlds.conflicts += [_settle(answers, assumed) for answers in disputes]
    for assumed in dict.fromkeys(worlds.assumed.values()):
        services = [service for service in evidence if worlds.assumed[service] == assumed]
        why = _grounds([evidence[service] for service in services]) if continuity == "auto" else "as --continuity says"
        scope = "" if len(services) == len(evidence) else f" for {', '.join(services)}"
        overrule = " --continuity overrules this." if continuity == "auto" else ""
        worlds.notes.append(f"Assumed{scope} that {MEANINGS[assumed]} ({why}).{overrule}")
    for service, verdict in verdicts.items():
        if verdict not in (None, worlds.assumed[service]):
            worlds.notes.append(f"The recordings of {service} look {verdict} instead: {_grounds([evidence[service]])}.")
    if worlds.conflicts:
        first = worlds.conflicts[0]
        worlds.notes.append(
            f"Episodes disagree on {counted(len(worlds.conflicts), 'read')}, such as {first.kept.call.tool} "
            f"{json.dumps(first.kept.call.arguments, ensure_ascii=False):.80} in {traces[first.kept.episode].id} and "
            f"{traces[first.others[0].episode].id}. report.json lists them under `conflicts`."
        )
    return worlds


def in_order(
    traces: list[Trace], tools: Mapping[str, Sequence[JsonObject]], continuity: Continuity, notes: list[str]
) -> list[Trace]:
    """The episodes as they ran, if they are one log that was given in another order. A note then says so."""
    if continuity not in ("auto", "continuous"):
        return traces
    for part in [traces[:_SAMPLE], traces][len(traces) <= _SAMPLE :]:
        order = likely_order(part, tools)
        ordered = [part[number] for number in order]
        if order == sorted(order) or "continuous" not in find_worlds(ordered, tools, continuity).assumed.values():
            return traces
    notes.append(
        "The sessions were not given in order, so they were put in the one that their ids and times suggest, from "
        f"{ordered[0].id} to {ordered[-1].id}. If you know the true order, build with that."
    )
    return ordered


def _carried(evidence: Evidence) -> int:
    return evidence.kept + evidence.explained


def _doubt(evidence: Evidence) -> float:
    """The weight of what speaks against continuing episodes. A read that stays the same says little."""
    still = evidence.unmoved + evidence.compared - len(evidence.disputes)
    return 2 * evidence.undone + evidence.returned + evidence.unexplained / 2 + still / 10


def _verdict(evidence: Evidence, usual: str) -> str | None:
    """None where the evidence shows nothing either way."""
    carried, doubt = _carried(evidence), _doubt(evidence)
    if carried > (doubt if usual == "continuous" else 2 * doubt + 2):
        return "continuous"
    if len(evidence.disputes) > DISPUTED * evidence.compared:
        changes = carried + evidence.unexplained
        # A drifting world holds still for a while, and does not go back.
        steady = sum(len(answers) - 1 for answers in evidence.disputes) >= 2 * changes
        return "drifting" if steady and evidence.returned <= changes / 10 else "varied"
    return "reset" if evidence.undone > carried or evidence.unmoved >= 10 * (carried + 1) else None


def _grounds(evidence: Sequence[Evidence]) -> str:
    counts = {
        "{} lasted into a later episode": (sum(map(_carried, evidence)), "change"),
        "{} had gone by a later episode": (sum(e.undone for e in evidence), "change"),
        "{} opened several episodes alike": (sum(e.compared - len(e.disputes) for e in evidence), "read"),
        "{} had no recorded cause": (sum(e.unexplained for e in evidence), "difference"),
    }
    grounds = [text.format(counted(count, noun)) for text, (count, noun) in counts.items() if count]
    return "; ".join(grounds) or "the recordings show nothing either way"


def _settle(answers: list[Event], assumed: str) -> Conflict:
    votes = Counter(event.answer for event in answers)
    if assumed in ("continuous", "drifting"):
        kept = answers[0 if assumed == "continuous" else -1]
    else:
        kept = max(answers, key=lambda event: votes[event.answer])
    return Conflict(kept, answers)


def _excerpts(answers: list[JsonObject]) -> list[JsonObject]:
    """Cut the texts down to where they begin to differ."""
    same = next((n for n, letters in enumerate(zip(*(a["text"] for a in answers))) if len(set(letters)) > 1), None)
    start = max(0, (min(len(answer["text"]) for answer in answers) if same is None else same) - 60)
    return [{**answer, "text": ("..." if start else "") + answer["text"][start : start + 200]} for answer in answers]
