"""Serve every recording through the finished rules, and keep in replay tables what they get wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import ABSENT, Json, same
from toolfarm.environments.model.model import Model, attempt, digest, history, replayed
from toolfarm.environments.rules.compiler import block
from toolfarm.environments.rules.run import UNSURE, Run
from toolfarm.environments.store.state import Base, Row, State
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.dataset import UNKNOWN, Dataset, Event, Op, RowId
from toolfarm.synth.learn.emit.codegen import logging
from toolfarm.synth.learn.emit.evidence import varies
from toolfarm.synth.learn.state.tracking import History, run_outcome
from toolfarm.synth.learn.state.unify import substitute, unify

_ELSEWHEN = 1
"""A history that no episode has."""


@dataclass(slots=True)
class Step:
    """What one recorded call did."""

    operation: str
    refused: bool = False
    wrote: bool = False
    value: Json = None
    read: set[RowId] = field(default_factory=set)
    written: set[RowId] = field(default_factory=set)


class ReplayTableBuilder:
    def __init__(self, dataset: Dataset, model: Model, past: History) -> None:
        self.dataset, self.model, self.past = dataset, model, past
        self.base = Base(model.tables, dataset.rows.__getitem__)
        self.wrong: dict[Op, list[Event]] = defaultdict(list)
        """The calls that the rule alone does not answer as recorded."""

    def play(self, traces: Sequence[Trace]) -> list[list[Step]]:
        steps = []
        for trace, events in zip(traces, self.dataset.traces):
            state, by_position = State(self.base), {event.position: event for event in events}
            steps.append([Step(call.tool) for call in trace.calls])
            for position, call in enumerate(trace.calls):
                event = by_position.get(position)
                if event is not None:
                    self.record(event, state)
                elif call.result.get("isError"):
                    continue
                own = self.changes(event, state) if event is not None and event.wrote and event.given else None
                before = state.fork()
                answer = self.model.answer(state, call.service, call.tool, call.arguments)
                if own is not None and any(state.get(table, key) != row for table, key, row in own):
                    # Another trace began alike, and its ids are served. This one must go on with its own.
                    state = before
                    state.commit(replayed(state, own).after, trace.id.encode())
                written = {(change.table, change.key) for change in answer.changes}
                step = steps[-1][position] = Step(answer.operation, wrote=bool(written), written=written)
                if event is not None:
                    step.refused, step.value = event.outcome.refused, event.value
                    step.read = {observation.place for observation in event.observations}
        return steps

    def record(self, event: Event, state: State) -> None:
        call = event.call
        operation = self.model.operation_for(call.service, call.tool, call.arguments)
        assert operation is not None
        run = Run(state, {"args": {**operation.defaults, **operation.unwrap(call.arguments)}}, operation.name)
        returned, now = attempt(operation, run), history(operation, state)
        found: dict[Json, Json] = {}
        if run.minted:
            unify(returned.value, event.value, run.minted, found)
        if returned.kind == "miss" or not same(
            substitute(returned.value, found) if found else returned.value, event.value
        ):
            self.wrong[event.op].append(event)
        if (
            not now
            and state.ticks
            and self.wrong[event.op][-1:] == [event]
            and not event.op.writes
            and varies(event.op)
        ):
            # It followed some write that the rule knows nothing of, so it does not show the initial world.
            now = _ELSEWHEN
        if any(recording.history == now for recording in operation.replay.find(event.key)):
            return
        recording = Recording(now, digest(returned))
        result = {name: part for name, part in call.result.items() if name != "_meta"}
        is_exact = returned.kind == ("refuse" if event.outcome.refused else "answer")
        is_exact = is_exact and _plain(operation.encoders[returned.layout](returned.value)) == _plain(result)
        if not is_exact or (event.wrote and (event.given or event.blamed)):
            recording.result, recording.value, recording.refused = result, event.value, event.outcome.refused
            recording.changes = self.changes(event, state) if event.wrote else []
        operation.replay.add(event.key, recording)

    def changes(self, event: Event, state: State) -> list[tuple[str, str, Row | None]]:
        """What the rule's effects do, put right by what later results showed."""
        run, _ = run_outcome(event, state, event.given)
        if event.op.log is not None:
            run.names["args"] = event.args
            block(logging(event.op))(run)
        rows = {place: run.after.get(*place) for place in run.written}
        for place in (*event.born, *event.changed, *(one.place for one in event.observations)):
            if place[0] not in event.op.operation.depends or (place in rows and rows[place] is None):
                continue
            row = dict(rows.get(place) or state.get(*place) or {})
            for name in self.dataset.tables[place[0]].fields:
                if place in event.born or name in event.changed.get(place, ()):
                    value = self.past.after(event, place, name)
                    row[name] = row.get(name, ABSENT) if value is UNKNOWN else value
            row = {
                name: value
                for name, value in row.items()
                if value is not ABSENT and (name != UNSURE or not event.observations)
            }
            if row and row != state.get(*place):
                rows[place] = row
        return [(table, key, row) for (table, key), row in rows.items()]


def _plain(result: Json) -> Json:
    return {name: part for name, part in result.items() if part is not False and part is not None}
