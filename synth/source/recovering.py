"""How the learner read the recordings, recovered from a model's replay tables."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.trust import Reading, Readings


def kept_readings(operations: Mapping[str, Operation], edited: Collection[str], traces: Sequence[Trace]) -> Readings:
    """For results that an unedited rule gets wrong. Only the learner can tell that `{"ok": false}` was a refusal."""
    by_result = {
        (name, encoded(recording.result)): Reading(recording.value, recording.refused)
        for name, operation in operations.items()
        if name not in edited
        for recordings in operation.replay.recordings.values()
        for recording in recordings
        if recording.result is not None
    }
    model, readings = Model({}, dict(operations)), {}
    for number, trace in enumerate(traces if by_result else ()):
        for position, call in enumerate(trace.calls):
            operation = model.operation_for(call.service, call.tool, call.arguments)
            result = {name: part for name, part in call.result.items() if name != "_meta"}
            if operation and (reading := by_result.get((operation.name, encoded(result)))):
                readings[number, position] = reading
    return readings
