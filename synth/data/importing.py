"""Making an export the farm's initial state. Where it contradicts the recordings it wins, and the build says so."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolfarm.common.values import JsonObject, key_text, same
from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.store.state import Key, Row
from toolfarm.errors import TraceError
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace
from toolfarm.synth.data.exports import Sheet
from toolfarm.synth.data.sheets import Match, best_match
from toolfarm.synth.data.staleness import retire_stale
from toolfarm.synth.learn import Learned


@dataclass(slots=True)
class Imported:
    tables: list[JsonObject] = field(default_factory=list)
    conflicts: list[JsonObject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def import_export(sheets: Sequence[Sheet], learned: Learned, traces: Sequence[Trace]) -> Imported:
    """Put the sheets' records in place of the rows of the tables that they match."""
    imported = Imported()
    by_table: dict[str, list[Match]] = defaultdict(list)
    strays = []
    # The builder of a SQL database has already taken its part of the export.
    notes = [rows.get("settings", {}) for name, rows in learned.rows.items() if name.startswith("__")]
    restored = {name for settings in notes for name in settings.get("restored", ())}
    for sheet in (sheet for sheet in sheets if sheet.name in restored):
        imported.tables.append({"table": sheet.name, "files": [Path(sheet.source).name], "records": len(sheet.rows)})
    sheets = [sheet for sheet in sheets if sheet.rows and sheet.name not in restored]
    for sheet in sheets:
        if match := best_match(sheet, learned.model.tables, learned.rows):
            by_table[match.spec.name].append(match)
        else:
            strays.append(sheet.name)
    if sheets and not by_table and not restored:
        tables = [f"{name} (key: {', '.join(spec.key)})" for name, spec in learned.model.tables.items() if spec.key]
        raise TraceError(
            f"{sheets[0].source}: its records, with the fields {', '.join(list(sheets[0].rows[0])[:12])}, match "
            "no table that the recordings show.",
            f"The tables are: {', '.join(tables[:20]) or 'none'}. An export needs a key and most fields.",
        )
    before = dict(learned.rows)
    for matches in by_table.values():
        _import_table(matches, learned, imported)
    if parted := retire_stale(learned.model, traces, before, learned.rows, same_world=not imported.conflicts):
        imported.notes.append(
            f"With the export, the farm answers {counted(len(parted), 'recorded call')} otherwise than was recorded, "
            f"such as one to {parted[0].tool}. Was it taken before the recordings began?"
        )
    if strays:
        imported.notes.append(
            f"The export's {', '.join(dict.fromkeys(strays)):.200} matched no table and was left out."
        )
    if imported.conflicts:
        first = imported.conflicts[0]
        imported.notes.append(
            f"The export contradicts the recordings on {counted(len(imported.conflicts), 'value')}, such as "
            f"{first['field']} of {first['table']} {first['key']}. Its values were kept, and report.json lists "
            "them under `conflicts`."
        )
    return imported


def _import_table(matches: Sequence[Match], learned: Learned, imported: Imported) -> None:
    spec, recorded = matches[0].spec, matches[0].recorded
    exported = _exported(matches, imported)
    everywhere = [name for name in matches[0].fields if recorded and all(name in row for row in recorded.values())]
    constants = {
        name: next(iter(recorded.values()))[name]
        for name in everywhere
        if name != UNSURE and len({key_text(row[name]) for row in recorded.values()}) == 1
    }
    lacking = [name for name in everywhere if name != UNSURE and any(name not in match.columns for match in matches)]
    # A field that the export lacks is a safe assumption only if many records agree on it.
    doubtful = [name for name in lacking if name not in constants or len(recorded) < 5]
    rows: dict[Key, Row] = {}
    for key, row in exported.items():
        if key in recorded:
            rows[key] = _reconcile(spec.name, key, recorded[key], row, imported, settled=not doubtful)
        else:
            filled = {name: constants[name] for name in lacking if name in constants} | row
            rows[key] = {name: filled[name] for name in matches[0].fields if name in filled} | filled
            rows[key] |= {UNSURE: True} if doubtful else {}
    left = {key: row for key, row in recorded.items() if key not in exported}
    # Only an export with every recorded record can be the whole table, and so give its order too.
    learned.rows[spec.name] = {**recorded, **rows} if left else rows
    learned.model.tables[spec.name] = dataclasses.replace(
        spec, complete=spec.complete or not left, unseen=spec.unseen - rows.keys() if left else frozenset()
    )

    new, hidden = len(rows.keys() - recorded.keys()), [column for match in matches for column in match.hidden]
    sources = list(dict.fromkeys(Path(match.sheet.source).name for match in matches))
    summary = {"table": spec.name, "files": sources, "records": len(rows), "new": new, "only_recorded": len(left)}
    imported.tables.append(summary | {"columns": matches[0].columns, "left_out": hidden, "lacking": lacking})
    note = f"{', '.join(sources)} gave {counted(len(rows), 'record')} of {spec.name}, {new:,} of them new."
    if left:
        note += f" It lacks {len(left):,} that the recordings show, such as {next(iter(left))}, which were kept."
    if hidden:
        note += f" No tool shows {', '.join(hidden):.200}, which was left out."
    if doubtful and new:
        note += f" It has no {', '.join(doubtful):.200}, so answers about new records are guesses."
    imported.notes.append(note)


def _exported(matches: Sequence[Match], imported: Imported) -> dict[Key, Row]:
    rows: dict[Key, Row] = {}
    for match in matches:
        keyless = []
        for number, row in match.records():
            if match.spec.key and all(row.get(name) in (None, "") for name in match.spec.key):
                keyless.append(number)
            elif not same(rows.setdefault(key := match.spec.key_of(row), row), row):
                raise TraceError(
                    f"{match.sheet.place(number)}: a second, different record has the key {key!r}.",
                    "Remove one of the two.",
                )
        if keyless:
            place = dataclasses.replace(match.sheet, source=Path(match.sheet.source).name).place(keyless[0])
            imported.notes.append(f"Skipped {counted(len(keyless), 'record')} without a key, first at {place}.")
    return rows


def _reconcile(table: str, key: Key, recorded: Row, exported: Row, imported: Imported, *, settled: bool) -> Row:
    row, inferred = dict(recorded), recorded.get(UNSURE, ())
    for name, value in exported.items():
        if name in recorded and same(recorded[name], value):
            continue
        if name in recorded and inferred is not True and name not in inferred:
            conflict = {"table": table, "key": key, "field": name, "recorded": recorded[name], "exported": value}
            imported.conflicts.append(conflict)
        row[name] = value
    if settled:
        row.pop(UNSURE, None)
    return row
