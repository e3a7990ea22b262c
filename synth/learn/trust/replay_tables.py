"""Keep in replay tables what was recorded, with the result itself wherever the rule gives another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import KEY_SEPARATOR, Json
from toolfarm.environments.model.labels import Label
from toolfarm.environments.model.model import attempt, digest, history, leave_doubt, replayed, restepped
from toolfarm.environments.rules.run import Run
from toolfarm.environments.store.state import Key
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import Overruled, Trace, result_text
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.learn.trust.playing import Played
from toolfarm.synth.learn.trust.readings import Place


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
        written = {(change.table, change.key) for change in one.at.changes if one.before.is_change(change)}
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


def record(episodes: Sequence[Sequence[Played]]) -> set[str]:
    """Fill the replay tables. Returns the operations whose answers follow writes in a way that nothing explains."""
    first: dict[tuple[str, bytes, int], tuple[Played, Recording]] = {}
    volatile: set[str] = set()
    overruled: list[tuple[Played, int]] = []
    later: set[Place] = set()
    for number, played in enumerate(filter(None, episodes)):
        state = played[0].before.fork()
        for one in played:
            later |= {one.place} if state.layers else set()
            operation, call = one.operation, one.operation.name.encode() + one.key
            now = history(operation, state)
            if isinstance(one.call, Overruled):
                overruled.append((one, now))
            elif not one.call.damaged:
                if (operation.name, one.key, now) not in first:
                    first[operation.name, one.key, now] = one, _recording(one, now)
                earlier, recording = first[operation.name, one.key, now]
                if _conflict(earlier, one):
                    if not one.changes and not now and later & {one.place, earlier.place}:
                        # Some write came first that the rule knows nothing of.
                        volatile.add(operation.name)
                        if one.place not in later:
                            first[operation.name, one.key, now] = one, _recording(one, now)
                    else:
                        recording.disputed = True
                if recording.result is not None and restepped(state, earlier.changes) != restepped(state, one.changes):
                    # Another episode began alike, and its ids are served. This one goes on with a history of its own.
                    call += b"/%d" % number
            state.commit(replayed(state, one.changes).after, call)
            leave_doubt(
                operation, state, one.key, one.at, Label("replay"), understood=one.is_explained, refused=one.refused
            )
    for one, now in overruled:
        if found := first.get((one.operation.name, one.key, now)):
            found[1].disputed = True
    for one, recording in first.values():
        # Made after some write, it may not hold for the initial state either.
        recording.disputed |= one.operation.name in volatile and not recording.history and one.place in later
        one.operation.replay.add(one.key, recording)
    return volatile


def _conflict(earlier: Played, later: Played) -> bool:
    return not (earlier.right and later.right) and meaning(earlier.call.result) != meaning(later.call.result)


def _recording(one: Played, now: int) -> Recording:
    operation, returned = one.operation, one.returned
    if one.run.given:
        returned = attempt(operation, Run(one.before, {"args": one.args}, operation.name))
    recording = Recording(now, digest(returned))
    result = {name: part for name, part in one.call.result.items() if name != "_meta"}
    is_exact = returned.kind == ("refuse" if one.refused else "answer") and not one.run.given
    if not is_exact or _plain(operation.encoders[returned.layout](returned.value)) != _plain(result):
        recording.result, recording.value, recording.refused = result, one.value, one.refused
        recording.changes, recording.explained = one.changes, one.is_explained
    return recording


def _plain(result: Json) -> Json:
    return {name: part for name, part in result.items() if part is not False and part is not None}
