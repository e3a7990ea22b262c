"""Arranging the recordings for the learner, which takes every trace to start from one and the same world."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from toolfarm.replay.trace import Joined, Overruled, Trace
from toolfarm.synth.prepare.continuity import Worlds

Place: TypeAlias = tuple[int, int]
"""The number of a trace, and of a call in it."""
T = TypeVar("T")


@dataclass(slots=True)
class TrainingTraces:
    traces: list[Trace]
    places: list[list[Place]]
    """Where each of their calls was recorded."""

    def restore(self, found: Sequence[Sequence[T]], recorded: Sequence[Trace]) -> list[list[T]]:
        """Put something that the learner gives for each call back in the recordings' order."""
        by_place = {place: item for places, items in zip(self.places, found) for place, item in zip(places, items)}
        return [[by_place[episode, n] for n in range(len(trace.calls))] for episode, trace in enumerate(recorded)]


def arrange(traces: Sequence[Trace], worlds: Worlds, withheld: Collection[Place] = ()) -> TrainingTraces:
    """Join the calls of continuing services into one long trace, and mark what is no evidence as damaged."""
    overruled: set[Place] = set()
    withheld = {*withheld}
    for conflict in worlds.conflicts:
        if worlds.assumed[conflict.kept.call.service] in ("varied", "drifting"):
            overruled |= {(event.episode, event.position) for event in conflict.others}
    training = TrainingTraces([], [])
    joined, joined_places = Joined("", []), []
    for episode, trace in enumerate(traces):
        own, own_places = dataclasses.replace(trace, calls=[]), []
        for position, call in enumerate(trace.calls):
            if (episode, position) in withheld:
                call = dataclasses.replace(call, damaged=True)
            elif (episode, position) in overruled:
                call = Overruled(call.tool, call.arguments, call.result, call.service, call.batch, damaged=True)
            if worlds.assumed.get(call.service) == "continuous":
                # Batch numbers are unique only within an episode.
                batch = None if call.batch is None else (episode << 32) + call.batch
                joined.calls.append(dataclasses.replace(call, batch=batch))
                joined_places.append((episode, position))
                joined.origins.append((trace.id, position))
            else:
                own.calls.append(call)
                own_places.append((episode, position))
        if own.calls:
            training.traces.append(own)
            training.places.append(own_places)
    if joined.calls:
        joined.id = f"{traces[joined_places[0][0]].id}..{traces[joined_places[-1][0]].id}"
        training.traces.append(joined)
        training.places.append(joined_places)
    return training
