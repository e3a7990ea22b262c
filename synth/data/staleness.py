"""Finding the recordings that no longer hold once records have been added to the initial state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toolfarm.environments.model.model import Model, attempt, digest, history
from toolfarm.environments.rules.run import Run
from toolfarm.environments.store.state import Base, Key, Row, State, TableSpec
from toolfarm.replay.canonical import canonical
from toolfarm.replay.trace import Call, Trace

_NEVER = -1
"""A history that no episode has."""


def retire_stale(
    model: Model,
    traces: Sequence[Trace],
    before: Mapping[str, dict[Key, Row]],
    after: Mapping[str, dict[Key, Row]],
    *,
    same_world: bool,
) -> list[Call]:
    """Play the traces in both worlds, and stop calling an answer `replay` where they part. Returns those calls.

    If the new records were in the recorded world all along, a recording that no rule explains is still the truth.
    """
    changed = {name for name in model.tables if before.get(name) is not after.get(name)}
    if not changed:
        return []
    bases = [_base(model.tables, rows) for rows in (before, after)]
    stale, parted = [], []
    for trace in traces:
        states = [State(base) for base in bases]
        for call in trace.calls:
            operation = model.operation_for(call.service, call.tool, call.arguments)
            if operation is None:
                continue
            own = operation.unwrap(call.arguments)
            now = history(operation, states[1])
            found = [one for one in operation.replay.find(canonical(own, operation.defaults)) if one.history == now]
            found = [one for one in found if one.result is None or not same_world]
            if found and changed.intersection(operation.depends):
                runs = [Run(state, {"args": {**operation.defaults, **own}}, operation.name) for state in states]
                if len({digest(attempt(operation, run)) for run in runs}) > 1:
                    stale += found
                    parted.append(call)
            for state in states if operation.writes else ():
                model.answer(state, call.service, call.tool, call.arguments)
    for recording in stale:
        recording.history = _NEVER
    return parted


def _base(specs: dict[str, TableSpec], rows: Mapping[str, dict[Key, Row]]) -> Base:
    return Base(specs, lambda table: rows.get(table, {}))
