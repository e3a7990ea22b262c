"""A database as the builder believes it to be, and what the engine makes of the recordings in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject, same
from toolfarm.environments.rules.run import Run
from toolfarm.environments.sql.database import (
    SETTINGS,
    Database,
    Result,
    key_of,
    notes_table,
    sequence_key,
    stored_name,
)
from toolfarm.environments.sql.engine import execute
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.schema import ROW_NUMBER, Constraint
from toolfarm.environments.sql.types import as_text
from toolfarm.environments.store.state import Base, Key, Row, State, TableSpec
from toolfarm.synth.sql.cells import plain
from toolfarm.synth.sql.recordings import Recorded
from toolfarm.synth.sql.rows import Contents


@dataclass
class Trial:
    """A recorded call, and what the engine made of its statement."""

    recorded: Recorded
    before: State
    result: Result | None = None
    error: SqlError | None = None
    broken: Sequence[tuple[str, Constraint]] = ()


@dataclass
class World:
    schema_table: str
    settings: JsonObject
    contents: dict[str, Contents]

    def stored_name(self, table: str) -> str:
        return stored_name(table, self.schema_table, self.settings)

    def specs(self) -> dict[str, TableSpec]:
        specs = {}
        for name, contents in self.contents.items():
            links = [one for one in contents.table.constraints if one.target in self.contents and len(one.columns) == 1]
            references = {one.columns[0]: self.stored_name(one.target) for one in links}
            key, stored = contents.table.key or (ROW_NUMBER,), self.stored_name(name)
            if not contents.table.view:
                specs[stored] = TableSpec(stored, key, complete=contents.is_complete, references=references)
        notes = notes_table(self.schema_table)
        return specs | {
            self.schema_table: TableSpec(self.schema_table, ("name",)),
            notes: TableSpec(notes, ("name",), True),
        }

    def rows(self) -> dict[str, dict[Key, Row]]:
        rows, notes = {}, {SETTINGS: {"name": SETTINGS, **self.settings}}
        for name, contents in self.contents.items():
            table = contents.table
            if not table.view:
                rows[self.stored_name(name)] = {key_of(table, row): row for row in contents.rows}
            counted = next((one.name for one in table.columns if one.serial), table.key[0] if table.key else "")
            numbers = [row[counted] for row in contents.rows if type(row.get(counted)) is int]
            if numbers or any(one.serial for one in table.columns):
                is_max_plus_one = self.settings["dialect"] == "sqlite" and contents.is_complete
                note = {"name": sequence_key(name), "value": contents.start or max(numbers, default=0) + 1}
                notes[sequence_key(name)] = note | ({} if contents.start or is_max_plus_one else {"assumed": True})
        definitions = {name: contents.table.to_row() for name, contents in self.contents.items()}
        return rows | {self.schema_table: definitions, notes_table(self.schema_table): notes}

    def initial(self) -> State:
        rows = self.rows()
        return State(Base(self.specs(), lambda table: rows.get(table, {})))

    def database(self, state: State) -> Database:
        return Database(Run(state, {}), self.schema_table)

    def play(self, episodes: Sequence[Sequence[Recorded]]) -> Iterator[Trial]:
        """A statement that the service refused changes nothing, whatever the engine does."""
        initial = self.initial()
        for episode in episodes:
            state = initial
            for one in episode:
                trial = Trial(one, state)
                if one.text:
                    database = self.database(state)
                    try:
                        trial.result = execute(database, one.text)
                    except SqlError as error:
                        trial.error = error
                    except Unsupported:
                        database = self.database(state)
                    trial.broken = database.broken
                    state = state if one.refused and trial.result else database.call.after
                yield trial


def aligned(trial: Trial) -> list[int] | None:
    """For each column of the recorded rows, its place in the engine's, if both have as many rows and columns."""
    rows, names, result = trial.recorded.rows, trial.recorded.names, trial.result
    if result is None or rows is None or len(rows) != len(result.rows):
        return None
    places = {name: at for at, name in enumerate(result.columns)}
    if names and places.keys() == {*names} and (len(names) == len(places)):
        return [places[name] for name in names]
    return list(range(len(result.columns))) if not rows or len(rows[0]) == len(result.columns) else None


def agrees(trial: Trial) -> bool:
    """Whether the engine has the recorded rows or count, however they are spelled."""
    one, result, places = trial.recorded, trial.result, aligned(trial)
    if one.refused or result is None:
        return one.refused and trial.error is not None
    if one.rows is None:
        return not result.columns and one.count in (None, result.count, result.changed)
    return places is not None and all(
        _is_alike(plain(cell), ours[at], as_text(ours[at], result.types[at]))
        for theirs, ours in zip(one.rows, result.rows)
        for cell, at in zip(theirs, places)
    )


def _is_alike(shown: object, value: object, text: str) -> bool:
    if same(shown, value) or isinstance(shown, dict | list):
        return True
    if shown is None or value is None:
        return False
    if type(value) is bool:
        return str(shown).lower()[:1] in ("t1" if value else "f0")
    if type(value) is str:
        return str(shown).replace("T", " ", 1 if value[:4].isdigit() else 0).startswith(value) and (
            value[:4].isdigit() or str(shown) == value
        )
    try:
        return (
            abs(float(str(shown)) - float(text)) <= 1e-5 * max(1, abs(float(text)))
            and abs(float(str(shown)) - float(text)) < 0.004
        )
    except ValueError:
        return False
