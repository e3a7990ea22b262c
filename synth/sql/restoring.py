"""Taking a database's definitions and rows from an export. They take the place of what the recordings suggest."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolfarm.common.values import ABSENT, JsonObject
from toolfarm.environments.sql.database import UNSURE, key_of
from toolfarm.environments.sql.engine import execute
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.schema import ROW_NUMBER, Column, Table
from toolfarm.errors import TraceError
from toolfarm.synth.data.exports import Sheet
from toolfarm.synth.sql.cells import guess_type, stored
from toolfarm.synth.sql.rows import Contents
from toolfarm.synth.sql.world import World


@dataclass
class Export:
    """The part of an export that is one database's."""

    sheets: list[Sheet] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    """Those for which it has DDL."""
    skipped: list[str] = field(default_factory=list)
    """The statements that could not be taken in."""


def own_export(sheets: Sequence[Sheet], statements: Sequence[str], dialect: str) -> Export:
    """The sheets of each file or folder that has a table which the recorded statements name."""
    words = {word.lower() for text in statements for word in re.findall(r"\w+", text)}
    named = [one for one in sheets if one.name.lower() in words]
    dumps = {one.source for one in named if one.ddl}
    defined = {one.name for one in sheets if one.source in dumps}
    export = Export([one for one in sheets if one.name.lower() in words or one.name in defined])
    world = World("schema", {"dialect": dialect, "foreign_keys": True}, {})
    state, waiting = world.initial(), [statement for one in export.sheets for statement in one.ddl]
    while len(export.skipped) != len(waiting):  # A table may refer to one that the dump makes later.
        export.skipped, waiting = waiting, []
        for statement in export.skipped:
            database = world.database(state)
            try:
                execute(database, statement)
                state = database.call.after
            except (SqlError, Unsupported):
                waiting.append(statement)
    made = {one.name: ";\n".join(one.ddl) for one in export.sheets if one.ddl}
    for name, table in world.database(state).schema.tables.items():
        # Whether SQLite enforces foreign keys is up to the service.
        links = (
            dataclasses.replace(one, assumed=dialect == "sqlite" and bool(one.target)) for one in table.constraints
        )
        export.tables[name] = dataclasses.replace(table, constraints=tuple(links), ddl=table.ddl or made.get(name, ""))
    return export


def restore_rows(export: Export, contents: dict[str, Contents], dialect: str) -> None:
    """A dump of definitions alone leaves the recorded rows in place."""
    by_table: dict[str, list[Sheet]] = defaultdict(list)
    names = {name.lower(): name for name in contents}
    has_rows = {one.source for one in export.sheets if one.rows}
    for sheet in export.sheets:
        if sheet.name.lower() in names and sheet.source in has_rows:
            by_table[names[sheet.name.lower()]].append(sheet)
    for name, sheets in by_table.items():
        own = contents[name]
        own.table = table = own.table if own.table.ddl else _with_exported_columns(own.table, sheets, dialect)
        rows: dict[str, JsonObject] = {}
        for sheet in sheets:
            for number in range(len(sheet.rows)):
                row = _row(sheet, number, table, dialect) | ({} if table.key else {ROW_NUMBER: len(rows) + 1})
                if rows.setdefault(key_of(table, row), row) is not row:
                    cause = f"{sheet.place(number)}: a second row has the key {key_of(table, row)!r}."
                    raise TraceError(cause, "Remove one of the two.")
        own.rows, own.is_complete = list(rows.values()), True
        numbers = [row[table.key[0]] for row in own.rows if table.key and type(row[table.key[0]]) is int]
        own.start = own.start and max(own.start, max(numbers, default=0) + 1)


def _with_exported_columns(table: Table, sheets: list[Sheet], dialect: str) -> Table:
    if not table.assumed:
        return table
    rows, is_text = [row for one in sheets for row in one.rows], any(one.lines for one in sheets)
    columns = [
        known
        if (known := table.column(name)) and known.type
        else Column(
            name, guess_type(name, [row.get(name) or None for row in rows], dialect, are_text=is_text), assumed=True
        )
        for name in dict.fromkeys([*(name for row in rows[:100] for name in row), *table.names])
    ]
    return dataclasses.replace(table, columns=tuple(columns), assumed=False)


def _row(sheet: Sheet, number: int, table: Table, dialect: str) -> JsonObject:
    given = {name.lower(): cell for name, cell in sheet.rows[number].items()}
    row: JsonObject = {}
    for column in table.columns:
        cell = given.get(column.name.lower())
        is_null = sheet.lines and cell in ("", "NULL", "\\N") and not column.required  # As CSV writes it.
        row[column.name] = None if is_null else stored(cell, column, dialect)
        if row[column.name] is ABSENT:
            cause = f"{sheet.place(number)}: {cell!r:.80} is no {column.type}, which {table.name}.{column.name} holds."
            raise TraceError(cause, "Mend the export.")
    lacking = [name for name in table.names if name.lower() not in given and sheet.flat]
    return row | ({UNSURE: lacking} if lacking else {})


def export_notes(export: Export, disagreements: int) -> list[str]:
    if not export.sheets:
        return []
    files = ", ".join(dict.fromkeys(Path(one.source).name for one in export.sheets))
    notes = []
    if export.skipped:
        first = " ".join(export.skipped[0].split())
        notes.append(f"{len(export.skipped)} of the definitions in {files} are not supported, such as: {first:.100}")
    if disagreements:
        notes.append(
            f"With {files}, {disagreements} of the recorded statements give other rows than were recorded. "
            "Was the export taken before the recordings began?"
        )
    return notes
