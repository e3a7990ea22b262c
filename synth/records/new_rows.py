"""Adding to the initial records those that further recordings show for the first time."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Sequence

from toolfarm.common.values import dig, key_text
from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.store.state import Base, Key, Row, State
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.trust.playing import play
from toolfarm.synth.learn.trust.readings import Place, Reader
from toolfarm.synth.records.sightings import Sighting, Views, distance, merged


def add_new_rows(model: Model, rows: dict[str, dict[Key, Row]], traces: Sequence[Trace], new: Collection[Place]) -> int:
    """Add the records, and the fields, that the reads at the `new` places show. Returns how many records were added.

    No value that was seen before is changed, and none is taken that the episode has written.
    """
    before = sum(map(len, rows.values()))
    known = dict(rows)
    base, reader = Base(model.tables, lambda table: known.get(table, {})), Reader(model, traces, {})
    played = [one for number, trace in enumerate(traces) for one in play(model, State(base), number, trace, reader)]
    views = Views(played)
    for one in played:
        if one.place not in new or one.refused or one.changes or one.call.damaged or (one.right and not one.run.unsure):
            continue
        now, trial = _with_rows(one.before, rows), dict(rows)
        for sighting in views.sightings(one, one.value):
            table, key = sighting[:2]
            if news := _news(sighting, trial.get(table, {}).get(key), one.before):
                row = merged(_with_rows(State(base), trial), Sighting(table, key, news))
                trial[table] = _inserted(trial.get(table, {}), key, row)
        if distance(one, _with_rows(one.before, trial), one.value) <= distance(one, now, one.value):
            rows |= trial
    for name, spec in model.tables.items():
        if added := rows.get(name, {}).keys() - known.get(name, {}).keys():
            model.tables[name] = dataclasses.replace(spec, unseen=spec.unseen - added, complete=False)
    return sum(map(len, rows.values())) - before


def _news(sighting: Sighting, initial: Row | None, state: State) -> Row:
    """The fields that the initial record lacks, or has only by inference."""
    layer = state.layer(sighting.table)
    if sighting.key in layer.gone or (initial is None and sighting.key in layer.changed):
        return {}
    if initial is None:
        return {} if _refers_to_a_new_record(sighting, state) else sighting.fields
    now, unsure = layer.changed.get(sighting.key, initial), initial.get(UNSURE)
    inferred = unsure if type(unsure) is list else ()
    return {
        name: value
        for name, value in sighting.fields.items()
        if (name not in initial or name in inferred) and now.get(name) == initial.get(name)
    }


def _refers_to_a_new_record(sighting: Sighting, state: State) -> bool:
    """Such a record came with that one, or later."""
    for path, table in state.base.specs[sighting.table].references.items():
        key = key_text(dig(sighting.fields, path))
        if state.get(table, key) is not None and State(state.base).get(table, key) is None:
            return True
    return False


def _with_rows(state: State, rows: dict[str, dict[Key, Row]]) -> State:
    """What an episode did, over other initial records."""
    other = State(Base(state.base.specs, lambda table: rows.get(table, {})), state.seed)
    other.layers, other.ticks = state.layers, state.ticks
    return other


def _inserted(rows: dict[Key, Row], key: Key, row: Row) -> dict[Key, Row]:
    """Rules list records in their stored order, so a table that is in the order of its keys stays so."""
    others, rows = [*rows], rows | {key: row}
    for is_falling in (False, True) if len(rows) > len(others) else ():
        if others == sorted(others, key=_natural, reverse=is_falling):
            return {each: rows[each] for each in sorted(rows, key=_natural, reverse=is_falling)}
    return rows


def _natural(key: Key) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), key)
