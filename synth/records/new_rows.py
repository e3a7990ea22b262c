"""Adding to the initial records those that further recordings show for the first time."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

from toolfarm.environments.model.model import Model
from toolfarm.environments.store.state import Base, Key, Row, State
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.trust.playing import play
from toolfarm.synth.learn.trust.readings import Place, Reader
from toolfarm.synth.records.sightings import Views, distance, merged


def add_new_rows(model: Model, rows: dict[str, dict[Key, Row]], traces: Sequence[Trace], new: Collection[Place]) -> int:
    """Add the records, and the fields, that the reads at the `new` places show. Returns how many records were added.

    No known value is changed, and nothing is taken from a record that the episode has written.
    """
    before = sum(map(len, rows.values()))
    known = {table: dict(own) for table, own in rows.items()}
    base, reader = Base(model.tables, lambda table: known.get(table, {})), Reader(model, traces, {})
    played = [one for number, trace in enumerate(traces) for one in play(model, State(base), number, trace, reader)]
    views = Views(played)
    for one in played:
        if one.place not in new or one.right or one.refused or one.changes or one.call.damaged:
            continue
        trial, found = one.before.fork(), {}
        for sighting in views.sightings(one, one.value):
            table, key, layer = sighting.table, sighting.key, one.before.layer(sighting.table)
            if key not in layer.changed and key not in layer.gone:
                found[table, key] = merged(trial, sighting) | rows.get(table, {}).get(key, {})
                trial.put(table, key, found[table, key])
        if found and distance(one, trial, one.value) < distance(one, one.before, one.value):
            for (table, key), row in found.items():
                rows.setdefault(table, {})[key] = row
    for name, spec in model.tables.items():
        if added := rows.get(name, {}).keys() - known.get(name, {}).keys():
            model.tables[name] = dataclasses.replace(spec, unseen=spec.unseen - added, complete=False)
    return sum(map(len, rows.values())) - before
