"""Keep in replay tables what was recorded, with the result itself wherever the rule gives another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import KEY_SEPARATOR, Json
from toolfarm.environments.model.model import attempt, digest, history
from toolfarm.environments.rules.run import Run
from toolfarm.environments.store.state import Change, Key
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.learn.trust.playing import Played

_ELSEWHEN = 1
"""A history that no episode has."""


@dataclass(slots=True)
class Step:
    """What one recorded call did."""

    operation: str
    refused: bool = False
    wrote: bool = False
    value: Json = None
    read: set[tuple[str, Key]] = field(default_factory=set)
    written: set[tuple[str, Key]] = field(default_factory=set)


def steps_of(trace: Trace, played: Sequence[Played]) -> list[Step]:
    steps = [Step(call.tool) for call in trace.calls]
    for one in played:
        state = one.before
        changes = (Change(table, key, state.get(table, key), row) for table, key, row in one.changes)
        written = {(change.table, change.key) for change in changes if state.is_change(change)}
        step = steps[one.place[1]] = Step(one.operation.name, wrote=bool(written), written=written)
        if not one.call.damaged:
            step.refused, step.value, step.read = one.refused, one.value, _shown(one)
    return steps


def _shown(one: Played) -> set[tuple[str, Key]]:
    """The records that the rule looked up, and those that the episode changed and the result names."""
    reads = one.reads
    shown = {(table, key) for table, asked in reads.asked.items() for key, row in asked.items() if row is not None}
    listed = [(table, key) for table in {*reads.searched, *reads.scanned} for key in one.before.layer(table).changed]
    text = result_text(one.call.result) if listed else ""
    return shown | {(table, key) for table, key in listed if key.rpartition(KEY_SEPARATOR)[2] in text}


def record(played: Sequence[Played], varying: set[str]) -> None:
    for one in played:
        if one.call.damaged:
            continue
        operation, state = one.operation, one.before
        now = history(operation, state)
        if not now and state.ticks and not one.right and not one.changes and operation.name in varying:
            # It followed some write that the rule knows nothing of, so it does not show the initial world.
            now = _ELSEWHEN
        if any(recording.history == now for recording in operation.replay.find(one.key)):
            continue
        returned = one.returned
        if one.run.given:
            returned = attempt(operation, Run(state, {"args": one.args}, operation.name))
        recording = Recording(now, digest(returned))
        result = {name: part for name, part in one.call.result.items() if name != "_meta"}
        is_exact = returned.kind == ("refuse" if one.refused else "answer") and not one.run.given
        if not is_exact or _plain(operation.encoders[returned.layout](returned.value)) != _plain(result):
            recording.result, recording.value, recording.refused = result, one.value, one.refused
            recording.changes = one.changes
        operation.replay.add(one.key, recording)


def _plain(result: Json) -> Json:
    return {name: part for name, part in result.items() if part is not False and part is not None}
