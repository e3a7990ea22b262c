"""The passes that turn tables, rows and rules into a model that can be served."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toolfarm.environments.model.model import Model
from toolfarm.environments.store.state import Base, Key, Row, State
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.trust.evidence import evidence_of
from toolfarm.synth.learn.trust.grounds import settle
from toolfarm.synth.learn.trust.loans import lend
from toolfarm.synth.learn.trust.playing import Played, play
from toolfarm.synth.learn.trust.readings import Reader, Readings
from toolfarm.synth.learn.trust.replay_tables import Step, record, steps_of
from toolfarm.synth.learn.trust.scope import draft_limits

_VARIED = 0.2
"""Where this share of an operation's recordings are disputed, the others cannot be believed either."""


def finish(
    model: Model,
    rows: Mapping[str, dict[Key, Row]],
    traces: Sequence[Trace],
    tools: Tools,
    readings: Readings | None = None,
) -> list[list[Step]]:
    """Give each operation of the model new limits, replay table and evidence. Returns what each recorded call did.

    Every trace must start from `rows`. The rules stay as they are, so finishing twice is the same as once. A learner
    that has already decoded the results passes them as `readings`, which saves time.
    """
    for operation in model.operations.values():
        operation.forget()
    base, reader = Base(model.tables, lambda table: rows.get(table, {})), Reader(model, traces, readings or {})
    episodes = [play(model, State(base), number, trace, reader) for number, trace in enumerate(traces)]
    calls: dict[str, list[Played]] = {name: [] for name in model.operations}
    for one in (one for played in episodes for one in played):
        calls[one.operation.name].append(one)

    limits = draft_limits(model, calls, tools, traces)
    tallies = settle(model.operations, episodes, limits)
    for name, operation in model.operations.items():
        operation.forget()
        operation.limits = limits[name]
    lend(model, calls)
    volatile = record(episodes)

    for name, operation in model.operations.items():
        disputes = [any(one.disputed for one in found) for found in operation.replay.recordings.values()]
        limits[name].varies = sum(disputes) > max(1, _VARIED * len(disputes))
        operation.evidence = evidence_of(operation, calls[name], tallies, traces) | {"volatile": name in volatile}
        vars(operation).pop("writes", None)
    return [steps_of(trace, played) for trace, played in zip(traces, episodes)]
