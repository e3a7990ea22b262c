"""What each recorded result says, apart from its layout."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from toolfarm.common.values import Json
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.learn.judge.generated import find_fresh
from toolfarm.synth.learn.parse.layouts import Vocabulary, is_refusal, learn_layouts

Place: TypeAlias = tuple[int, int]
"""The number of a trace, and of a call in it."""


class Reading(NamedTuple):
    value: Json
    refused: bool


Readings: TypeAlias = Mapping[Place, Reading]


class Reader:
    """Decoding prose is slow, so an operation's results are decoded only once its rule gets one of them wrong."""

    def __init__(self, model: Model, traces: Sequence[Trace], known: Readings) -> None:
        self._model, self._traces, self._known = model, traces, dict(known)

    def reading(self, operation: Operation, place: Place) -> Reading:
        if place not in self._known:
            calls = self._calls[operation.name]
            for (at, call), (layout, value) in zip(calls.items(), learn_layouts([*calls.values()], self._vocabulary)):
                self._known.setdefault(at, Reading(value, layout["error"] or is_refusal(result_text(call.result))))
        return self._known[place]

    def known(self, place: Place) -> Reading | None:
        return self._known.get(place)

    @cached_property
    def fresh(self) -> list[set[str]]:
        """For each trace, the ids and times that the service made up."""
        return find_fresh(self._traces)

    @cached_property
    def _calls(self) -> dict[str, dict[Place, Call]]:
        calls: dict[str, dict[Place, Call]] = defaultdict(dict)
        for number, trace in enumerate(self._traces):
            for position, call in enumerate(trace.calls):
                operation = self._model.operation_for(call.service, call.tool, call.arguments)
                if operation is not None and not call.damaged:
                    arguments = {**operation.defaults, **operation.unwrap(call.arguments)}
                    calls[operation.name][number, position] = dataclasses.replace(call, arguments=arguments)
        return calls

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.of([call for calls in self._calls.values() for call in calls.values()])
