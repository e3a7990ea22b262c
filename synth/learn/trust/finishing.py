"""The passes that turn tables, rows and rules into a model that can be served."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from toolfarm.environments.model.model import Model
from toolfarm.environments.store.state import Base, Key, Row, State
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.trust.playing import Played, play
from toolfarm.synth.learn.trust.readings import Reader, Readings
from toolfarm.synth.learn.trust.replay_tables import Step, record, steps_of


def finish(
    model: Model,
    rows: Mapping[str, dict[Key, Row]],
    traces: Sequence[Trace],
    tools: Tools,
    readings: Readings | None = None,
) -> list[list[Step]]:
    """Give each operation of the model a new replay table and new evidence. Returns what each recorded call did.

    Every trace must start from `rows`. The rules stay as they are, so finishing twice is the same as once. A learner
    that has already decoded the results passes them as `readings`, which saves time.
    """
    for operation in model.operations.values():
        operation.forget()
    base, reader = Base(model.tables, lambda table: rows.get(table, {})), Reader(model, traces, readings or {})
    played = [play(model, State(base), number, trace, reader) for number, trace in enumerate(traces)]
    by_operation: dict[str, list[Played]] = defaultdict(list)
    for one in (one for episode in played for one in episode if not one.call.damaged):
        by_operation[one.operation.name].append(one)
    varying = {name for name, calls in by_operation.items() if _varies(calls)}
    for episode in played:
        record(episode, varying)
    for name, operation in model.operations.items():
        calls = by_operation[name]
        agrees = sum(one.right for one in calls)
        is_trusted = agrees >= 0.9 * len(calls) > 0
        operation.evidence = {
            "calls": len(calls),
            "held_out": None,
            "held_out_calls": 0,
            "agrees": agrees,
            "trusted": is_trusted,
            "volatile": not is_trusted and not operation.writes and name in varying,
            "advice": [] if calls else ["Record some calls to it: there are none."],
        }
        if wrong := next((one.place for one in calls if not one.right), None):
            operation.evidence["first_disagreement"] = f"call {wrong[1] + 1} of episode {traces[wrong[0]].id}"
    return [steps_of(trace, episode) for trace, episode in zip(traces, played)]


def _varies(calls: Sequence[Played]) -> bool:
    """Whether the same call has had different answers."""
    first: dict[bytes, Played] = {}
    return any(first.setdefault(one.key, one).value != one.value for one in calls)
