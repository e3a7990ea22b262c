"""What later results show of a record that a write may have changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.common.values import Json
from toolfarm.environments.store.state import Key, Row
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import Observation, Resource, Service
from toolfarm.synth.learn.resources.structure.roles import is_same_record
from toolfarm.synth.learn.resources.world import targets

_DOUBTFUL = 0.3
"""The weight of an example where another write to the record may be the cause."""
_LOOKAHEAD = 40


class Later(NamedTuple):
    value: Json
    weight: float


class History:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.shown: dict[tuple[int, Resource, Key], list[Observation]] = defaultdict(list)
        self.named: dict[tuple[int, Resource, Key], list[Event]] = defaultdict(list)
        for trace in service.traces:
            for event in trace:
                for one in service.observations[event]:
                    self.shown[event.trace, one.resource, one.key].append(one)
                for record in dict.fromkeys(self._named(event)) if event.wrote else ():
                    self.named[event.trace, *record].append(event)

    def _named(self, event: Event) -> Iterator[tuple[Resource, Key]]:
        for referent in self.service.tools[event.op].referents:
            for row in targets(self.service.names[event][referent.name]):
                yield referent.resource, referent.resource.key_of(row)
        yield from self.service.assigned.get(event, ())

    def is_seen_again(self, event: Event, resource: Resource, row: Row) -> bool:
        """It does not count if another record has its id, or if a later call has made it anew."""
        shown = self.shown.get((event.trace, resource, resource.key_of(row)), ())
        names = {*resource.naming} - {resource.id}
        later = next((one for one in shown if one.event.index > event.index and one.place is not None), None)
        if later is None or not is_same_record(row, later.row, names):
            return False
        between = self.service.traces[event.trace][event.index + 1 : later.event.index + 1]
        makers = [one for one in between if one.wrote and one.op.verb in priors.CREATES]
        return type(row[resource.id]) is int or not any(row[resource.id] in one.args.values() for one in makers)

    def later(self, event: Event, resource: Resource, key: Key) -> dict[str, Later]:
        """The next value that is shown of each column, unless a later write is known to have set it."""
        shown = self.shown.get((event.trace, resource, key), [])
        writes = self.named.get((event.trace, resource, key), [])
        start = bisect_left(shown, event.index, key=_position)
        last = shown[start - 1].event.index if start else -1
        is_preceded = bisect_left(writes, event.index, key=_index) > bisect_right(writes, last, key=_index)
        following = writes[bisect_right(writes, event.index, key=_index) :][:_LOOKAHEAD]
        found: dict[str, Later] = {}
        for one in shown[start : start + _LOOKAHEAD]:
            if found.keys() >= one.row.keys():
                continue
            between = [other for other in following if other.index <= one.event.index]
            lost = {name for other in between for name in self.service.assigned[other].get((resource, key), ())}
            weight = _DOUBTFUL if between else 2 * _DOUBTFUL if is_preceded else 1
            for name, value in one.row.items():
                found.setdefault(name, Later(value, weight * (name not in lost)))
        return {name: one for name, one in found.items() if one.weight}


def _position(observation: Observation) -> int:
    return observation.event.index


def _index(event: Event) -> int:
    return event.index
