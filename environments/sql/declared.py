"""What an episode's SQL schema says of its tables, for the export of its database."""

from __future__ import annotations

from toolfarm.environments.sql.database import SETTINGS, notes_table, stored_name
from toolfarm.environments.sql.schema import Table
from toolfarm.environments.store.export import Declared
from toolfarm.environments.store.state import State


def declared_tables(state: State) -> dict[str, Declared | None]:
    """By their names in the state. None stands for a table that was dropped."""
    found: dict[str, Declared | None] = {}
    for schema_table in state.base.specs:
        notes = notes_table(schema_table)
        if notes in state.base.specs and (settings := state.get(notes, SETTINGS)):
            for name in (*state.base.rows(schema_table), *state.layer(schema_table).gone):
                found[stored_name(name, schema_table, settings)] = None
            for table in map(Table.from_row, state.rows(schema_table).values()):
                if not table.view:
                    found[stored_name(table.name, schema_table, settings)] = Declared(table.names, table.key)
    return found
