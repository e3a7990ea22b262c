"""The passes that learn one database, in order."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject, same
from toolfarm.environments.codecs.table_text import cell_text
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.sql.database import UNSURE
from toolfarm.environments.sql.spelling import SPELLINGS, spell
from toolfarm.environments.sql.types import moment
from toolfarm.environments.store.state import Key, Row
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.data.exports import Sheet
from toolfarm.synth.sql.constraints import recover_constraints
from toolfarm.synth.sql.recognition import SqlTool, likely_dialects
from toolfarm.synth.sql.recordings import Recorded, read_episodes
from toolfarm.synth.sql.refining import learn_orders, refine_cells
from toolfarm.synth.sql.restoring import Export, export_notes, own_export, restore_rows
from toolfarm.synth.sql.rows import recover_rows
from toolfarm.synth.sql.rules import companion_rule, statement_rules
from toolfarm.synth.sql.sightings import Evidence, gather
from toolfarm.synth.sql.structure import Structure, recover_structure
from toolfarm.synth.sql.world import Trial, World, agrees, aligned

_NAMES = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MySQL", "duckdb": "DuckDB"}
_INSTANT = re.compile(r"20\d\d-[01]\d-[0-3]\d(?:[T ][0-2]\d:[0-5]\d:[0-5]\d)?")
_DEFAULT_CLOCK = "2025-01-01"


@dataclass
class Service:
    name: str
    definitions: list[JsonObject]
    tools: dict[str, SqlTool]
    prefix: str = ""
    """For the names of its tables in the farm, where they would clash with others."""


@dataclass
class LearnedDatabase:
    model: Model
    """Its operations have the names of their tools."""
    rows: dict[str, dict[Key, Row]]
    notes: list[str]


@dataclass
class _Attempt:
    episodes: list[list[Recorded]]
    structure: Structure
    evidence: Evidence
    export: Export
    world: World


def learn_database(service: Service, traces: Sequence[Trace], export: Sequence[Sheet] = ()) -> LearnedDatabase:
    calls = [call for trace in traces for call in trace.calls if call.service == service.name]
    attempts = [
        _recover(service, traces, one, export) for one in likely_dialects(service.name, service.definitions, calls)
    ]
    best = attempts[0] if len(attempts) == 1 else max(attempts, key=lambda one: _score(one.world.play(one.episodes)))
    world, episodes = best.world, best.episodes
    recover_constraints(world, episodes, best.evidence)
    trials = _with_collation(world, episodes)
    if learn_orders(world, trials) | refine_cells(world, trials):
        trials = list(world.play(episodes))
    world.settings |= _spelling(trials)
    settings = world.initial()
    for trial in trials:  # The settings are rows of the initial state, and have changed.
        trial.before = trial.before.fork()
        trial.before.base = settings.base
    definitions = {one["name"]: one for one in service.definitions}
    names = [name for name in definitions if name in service.tools or name in best.structure.companions]
    operations = {name: Operation(name, service.name, name) for name in names}
    statement_rules(service.tools, operations, definitions, trials, world)
    for name in best.structure.companions:
        companion_rule(operations[name], [trial for trial in trials if trial.recorded.call.tool == name], world)
    specs = world.specs()
    # A recording of a table that its episode made holds only while that table's rows are the same too.
    met = {world.stored_name(table) for one in trials for table in world.database(one.before).schema.tables}
    for name in service.tools:
        operations[name].shows = [*specs, *sorted(met - specs.keys())]
    wrong = sum(bool(one.result and one.recorded.rows is not None and not agrees(one)) for one in trials)
    notes = [_note(service, world), *export_notes(best.export, wrong)]
    return LearnedDatabase(Model(specs, operations), world.rows(), notes)


def _recover(service: Service, traces: Sequence[Trace], dialect: str, export: Sequence[Sheet]) -> _Attempt:
    episodes = read_episodes(traces, service.name, service.tools, dialect)
    own = own_export(export, [one.text for episode in episodes for one in episode if not one.refused], dialect)
    structure = recover_structure(episodes, dialect, own.tables)
    evidence = gather(episodes, structure.schema)
    contents = recover_rows(evidence, structure.schema)
    restore_rows(own, contents, dialect)
    settings: JsonObject = {"dialect": dialect, "database": structure.schema.database, "prefix": service.prefix}
    settings |= {"listed": structure.is_listed or bool(own.tables), "clock": _clock(episodes)}
    settings |= {"restored": list(dict.fromkeys(one.name for one in own.sheets))}
    world = World(f"{service.prefix}sql_schema", {name: value for name, value in settings.items() if value}, contents)
    return _Attempt(episodes, structure, evidence, own, world)


def _score(trials: Iterable[Trial]) -> int:
    return sum(agrees(one) + (one.result is not None and one.result.columns == one.recorded.names) for one in trials)


def _clock(episodes: Sequence[Sequence[Recorded]]) -> int:
    """The latest time of day in the results, or else the latest date, in seconds since 1970."""
    seen = {
        found for episode in episodes for one in episode for found in _INSTANT.findall(result_text(one.call.result))
    }
    for text in [*sorted(seen, key=lambda text: (len(text), text), reverse=True), _DEFAULT_CLOCK]:
        try:
            return int((moment(text) - moment("1970-01-01")).total_seconds())
        except ValueError:
            continue
    return 0


def _with_collation(world: World, episodes: Sequence[Sequence[Recorded]]) -> list[Trial]:
    """PostgreSQL sorts texts by a locale, which shows only where their case differs."""
    trials = list(world.play(episodes))
    sorting = [one for one in trials if "order by" in one.recorded.text.lower() and not agrees(one)]
    # Only the order can be at fault where the same rows came back.
    if world.settings["dialect"] != "postgres" or not any(
        one.result and aligned(one) and len(one.result.rows) > 1 for one in sorting
    ):
        return trials
    world.settings["collation"] = "english"
    others = list(world.play(episodes))
    if _score(others) > _score(trials):
        return others
    del world.settings["collation"]
    return trials


def _spelling(trials: Sequence[Trial]) -> JsonObject:
    """For each kind of value, the spelling that most recorded cells have."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        one, result, places = trial.recorded, trial.result, aligned(trial)
        if not (one.rows and result and places):
            continue
        for theirs, ours in zip(one.rows[:5], result.rows):
            for cell, at in zip(theirs, places):
                known = result.types[at]
                for name in SPELLINGS.get(known.kind, ()) if cell is not None else ():
                    spelled = spell(ours[at], known, name)
                    is_same = cell_text(spelled, "") == cell if one.is_text else same(spelled, cell)
                    votes[known.kind][name] += is_same
    seen = {kind: counts.most_common(1)[0][0] for kind, counts in votes.items() if any(counts.values())}
    habits = [name for name in ("python", "javascript", "iso Z", "iso") if name in seen.values()]
    guessed = {
        kind: next((name for name in habits if name in ways), "")
        for kind, ways in SPELLINGS.items()
        if kind not in seen
    }
    spelling = seen | {kind: name for kind, name in guessed.items() if name}
    return {"spelling": spelling, "spelled": sorted(seen)} if seen else {}


def _note(service: Service, world: World) -> str:
    contents = world.contents.values()
    rows = [row for one in contents for row in one.rows]
    note = (
        f"{service.name} is a {_NAMES[world.settings['dialect']]} database of {counted(len(contents), 'table')} with "
        f"{counted(len(rows), 'known row')}."
    )
    if partial := [one.table.name for one in contents if not one.is_complete or any(UNSURE in row for row in one.rows)]:
        note += (
            f" The recordings do not show all of {', '.join(partial):.200}, so some answers are guesses. Give a dump "
            "with --state, or record SELECT * of each."
        )
    return note
