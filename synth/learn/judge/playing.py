"""Playing recorded episodes against a model, with no replay table and no correction of the state on the way."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from toolfarm.common.values import JsonObject
from toolfarm.distributed.pools import spread
from toolfarm.environments.model.model import Model, attempt
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.run import Run
from toolfarm.environments.store.state import Base, Key, Row, State
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.learn.judge.equivalence import Difference, Matcher, count_leaves, outcome
from toolfarm.synth.learn.judge.generated import find_fresh
from toolfarm.synth.learn.judge.noise import Noise
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.learn.judge.verdict import Played, Rows, Verdict, description_length

_BATCH = 1500
"""Calls that make it worth starting a process."""


@dataclass(frozen=True, slots=True)
class _Recorded:
    episode: int
    position: int
    call: Call
    expected: JsonObject
    has_fresh: bool
    noise: Noise


@dataclass(frozen=True, slots=True)
class _Chain:
    """Calls that share one state: an episode's, or all those to the services that nobody resets."""

    calls: list[_Recorded]
    matcher: Matcher


class Judge:
    """Recordings, prepared once to try any number of models on. It changes neither them nor a model."""

    def __init__(self, traces: Sequence[Trace], continuous: Collection[str] = ()) -> None:
        """Calls to the `continuous` services play on from one episode to the next."""
        self.traces = traces
        own: list[list[tuple[int, int]]] = [[] for _ in traces]
        shared: list[tuple[int, int]] = []
        for episode, trace in enumerate(traces):
            for position, call in enumerate(trace.calls):
                (shared if call.service in continuous else own[episode]).append((episode, position))
        chains = [places for places in (*own, shared) if places]
        joined = [Trace("", [traces[episode].calls[at] for episode, at in places]) for places in chains]
        self._chains, noise = [], Noise(traces)
        self.fresh: set[str] = set()
        """The ids and times that the service made up."""
        for places, trace, fresh in zip(chains, joined, find_fresh(joined)):
            self.fresh |= fresh
            matcher, calls = Matcher(fresh), []
            for place, call in zip(places, trace.calls):
                expected = noise.masked(call, meaning(call.result))
                calls.append(_Recorded(*place, call, expected, matcher.has_fresh(expected), noise))
            self._chains.append(_Chain(calls, matcher))

    def play(
        self,
        model: Model,
        rows: Rows,
        episodes: Iterable[int] | None = None,
        *,
        results: bool = False,
        served: bool = False,
    ) -> Verdict:
        """Judge these episodes, or all. Earlier sessions of a continuous service are played too, for their writes.

        With `served`, the model answers as its farm would, with its replay tables and its labels.
        """
        chosen = set(range(len(self.traces)) if episodes is None else episodes)
        chains = []
        for chain in self._chains:
            end = max((at + 1 for at, one in enumerate(chain.calls) if one.episode in chosen), default=0)
            if end:
                chains.append(dataclasses.replace(chain, calls=chain.calls[:end]))
        count = max(1, min(len(chains), sum(len(chain.calls) for chain in chains) // _BATCH))
        batches = [range(first, len(chains), count) for first in range(count)]
        played = [
            call for batch in spread(_play_batch, (model, rows, chains, results, served), batches) for call in batch
        ]
        by_episode: dict[int, list[Played]] = {episode: [] for episode in sorted(chosen)}
        for call in sorted(played, key=lambda call: call[:2]):
            if call.episode in chosen:
                by_episode[call.episode].append(call)
        return Verdict(by_episode, description_length(model, rows))


def run_call(operation: Operation, state: State, arguments: JsonObject) -> tuple[Run, Returned]:
    """Answer by the rule alone, and keep its writes in the state."""
    run = Run(state, {"args": {**operation.defaults, **operation.unwrap(arguments)}}, operation.name)
    returned = attempt(operation, run)
    if returned.kind == "miss":
        run.written = {}
        return run, returned
    if returned.kind == "refuse":
        run.roll_back()
    state.commit(run.after, b"")
    return run, returned


def _play_batch(shared: tuple[Model, Rows, list[_Chain], bool, bool], numbers: range) -> list[Played]:
    model, rows, chains, results, served = shared
    base = Base(model.tables, lambda table: cast("dict[Key, Row]", rows.get(table, {})))
    played = []
    for number in numbers:
        state, matcher = State(base), chains[number].matcher.restarted()
        for recorded in chains[number].calls:
            is_served = served and not (recorded.call.damaged and recorded.call.result.get("isError"))
            played.append((_serve if is_served else _play)(model, state, matcher, recorded, results))
    return played


def _serve(model: Model, state: State, matcher: Matcher, recorded: _Recorded, results: bool) -> Played:
    call = recorded.call
    answer = model.answer(state, call.service, call.tool, matcher.carried(call.arguments))
    said = recorded.noise.masked(call, meaning(answer.result))
    found = () if call.damaged else tuple(matcher.differences(recorded.expected, said))
    kind = "miss" if answer.source == "miss" else "refuse" if answer.refused else "answer"
    written, kept = tuple(change[:2] for change in answer.changes), answer.result if results else None
    place = recorded.episode, recorded.position
    return Played(*place, answer.operation, kind, answer.source == "guess", written, found, not call.damaged, kept)


def _play(model: Model, state: State, matcher: Matcher, recorded: _Recorded, results: bool) -> Played:
    call, expected = recorded.call, recorded.expected
    arguments = matcher.carried(call.arguments)
    operation = model.operation_for(call.service, call.tool, arguments)
    name, place = operation.name if operation else call.tool, (recorded.episode, recorded.position)
    if call.damaged and call.result.get("isError"):
        return Played(*place, name, "refuse", False, (), (), judged=False)
    if operation is None:
        run, returned = Run(state, {}), Returned("miss", 0, "no such operation")
    else:
        run, returned = run_call(operation, state, arguments)
    result, matcher.other_times = None, []
    matcher.minted.update(map(str, run.minted))
    if call.damaged:
        found = []
    elif operation is None or returned.kind == "miss":
        found = [Difference("", outcome(expected), f"a miss: {returned.value}", count_leaves(expected))]
    else:
        result = operation.encoders[returned.layout](returned.value)
        is_same = not recorded.has_fresh and "structuredContent" not in result and result == call.result
        found = [] if is_same else matcher.differences(expected, recorded.noise.masked(call, meaning(result)))
    kept = result if results else None
    is_doubted = run.doubt or run.partial
    times = tuple(matcher.other_times)
    return Played(
        *place, name, returned.kind, is_doubted, tuple(run.written), tuple(found), not call.damaged, kept, times
    )
