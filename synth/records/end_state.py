"""Starting a farm from the world as a continuous log leaves it.

The rules are learned, checked and edited from the world before the first session, which the farm keeps. The records
that it serves are those after every recorded write, corrected by whatever the results showed last. So they also have
the changes that people made outside the recordings.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.farm.packing import PackedEnvironment
from toolfarm.environments.model.model import attempt, digest
from toolfarm.environments.rules.run import Run
from toolfarm.environments.rules.syntax import tables_written
from toolfarm.environments.store.state import Base, Elapsed, State
from toolfarm.replay.table import Recording, ReplayTable
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.trust.playing import Played, play
from toolfarm.synth.learn.trust.readings import Reader
from toolfarm.synth.records.sightings import Views, distance, merged

_OUTDATED = 1
"""A history that no episode has, so that the recording is served only as a guess."""


class _Read(NamedTuple):
    played: Played
    value: Json
    predicted: int
    """A digest of the rule's answer just after it."""


def start_at_end(
    environments: Sequence[PackedEnvironment], traces: Sequence[Trace], continuous: Collection[str]
) -> list[PackedEnvironment]:
    """`traces` are arranged for the learner, so the last holds every call to the `continuous` services."""
    return [
        _at_end(each, traces[-1], continuous) if any(tool.service in continuous for tool in each.tools) else each
        for each in environments
    ]


def _at_end(environment: PackedEnvironment, log: Trace, continuous: Collection[str]) -> PackedEnvironment:
    model = environment.model
    first = Base(model.tables, lambda table: dict(environment.rows.get(table, {})))
    reader = Reader(model, [log], {})
    played = play(model, State(first), 0, log, reader)
    state, views = State(first), Views(played)
    reads: dict[tuple[str, bytes], _Read] = {}
    for one in played:
        _write(state, one)
        if not one.call.damaged:
            value = reader.reading(one.operation, one.place).value
            if not one.refused:
                state = _corrected(state, one, value, views)
            if not _may_write(one):
                reads[one.operation.name, one.key] = _Read(one, value, _predicted(one, state))

    logins = {table for one in played if priors.is_session(one.operation.name) for table, _, _ in one.changes}
    rows = {
        name: first.rows(name) if spec.incidental and name in logins else state.rows(name)
        for name, spec in model.tables.items()
    }
    times = [seconds(made) for one in played for made in one.run.minted if read_time(made)]
    added = {name: state.layer(name).added for name in model.tables if state.layer(name).added}
    elapsed = Elapsed(sum(bool(one.changes) for one in played), added, int(max(times, default=-1)) + 1)
    for name, spec in model.tables.items():
        model.tables[name] = dataclasses.replace(spec, unseen=spec.unseen - rows[name].keys())
    for operation in model.operations.values():
        if operation.service in continuous:
            operation.replay = ReplayTable()
    _keep_reads(reads.values(), played, State(Base(model.tables, rows.__getitem__, elapsed)))
    return dataclasses.replace(environment, rows=rows, first_rows=environment.rows, elapsed=elapsed)


def _may_write(one: Played) -> bool:
    is_unexplained = not one.right and priors.verb(one.operation.name) not in priors.READS
    return bool(one.changes or tables_written(one.operation.rule)) or is_unexplained


def _write(state: State, one: Played) -> None:
    """Field by field, since the call was played on records that no read had corrected."""
    for table, key, row in one.changes:
        before, now = one.before.get(table, key), state.get(table, key)
        if row is None:
            state.delete(table, key)
        elif before is None or now is None:
            state.put(table, key, row)
        else:
            kept = {name: value for name, value in now.items() if name in row or name not in before}
            state.put(table, key, kept | {name: it for name, it in row.items() if before.get(name, ABSENT) != it})


def _corrected(state: State, one: Played, value: Json, views: Views) -> State:
    """A read's records are taken only if its rule then answers better. A write's must be those that it wrote."""
    written = {(table, key) for table, key, row in one.changes if row is not None}
    trial = state.fork()
    for sighting in views.sightings(one, value):
        is_vouched_for = sighting[:2] in written or not _may_write(one)
        if is_vouched_for and (row := merged(trial, sighting)) != trial.get(*sighting[:2]):
            trial.put(sighting.table, sighting.key, row)
    is_taken = trial.layers is state.layers or written or distance(one, trial, value) < distance(one, state, value)
    return trial if is_taken else state


def _predicted(one: Played, state: State) -> int:
    return digest(attempt(one.operation, Run(state, {"args": one.args}, one.operation.name)))


def _keep_reads(reads: Collection[_Read], played: Sequence[Played], end: State) -> None:
    """Put in the replay tables the last answer to each read, unless the rule says that it has changed since."""
    writes = [one for one in played if _may_write(one) and not one.refused]
    last_write = {table: one.place for one in writes for table, _, _ in one.changes}
    for one, value, predicted in reads:
        operation = one.operation
        returned = attempt(operation, Run(end, {"args": one.args}, operation.name))
        if digest(returned) != predicted:
            continue
        if returned.kind != "miss" and returned.value == value:
            operation.replay.add(one.key, Recording(0, predicted))
            continue
        # The rule does not explain the answer, so with no known table any later write may have changed it.
        since = [last_write.get(table) for table in operation.depends] or [it.place for it in writes[-1:]]
        history = _OUTDATED if any(place and place > one.place for place in since) else 0
        result = {name: part for name, part in one.call.result.items() if name != "_meta"}
        operation.replay.add(one.key, Recording(history, predicted, result, value, one.refused))
