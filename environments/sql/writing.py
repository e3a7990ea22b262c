"""After a write has run: check the rows that it changed against the constraints, and copy them to the episode."""

from __future__ import annotations

from dataclasses import dataclass

from toolfarm.common.values import Json
from toolfarm.environments.sql.database import UNSURE, Result, key_of, unsure_columns
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import literal, quoted
from toolfarm.environments.sql.sandbox import MAX_RESULT_BYTES, Sandbox, measure
from toolfarm.environments.sql.schema import ROW_NUMBER, Constraint, Schema, Table
from toolfarm.environments.sql.translating import translate_expression
from toolfarm.environments.sql.types import as_text, coerce
from toolfarm.environments.store.state import Key, Row


@dataclass
class _Edit:
    table: Table
    key: Key | None
    """None for a new row."""
    before: Row | None
    row_id: int | None
    """None for a deleted row."""
    after: Row | None = None


def related(tables: list[Table], schema: Schema) -> list[Table]:
    """These tables, and those that foreign keys let a write to them check or change."""
    found = {table.name: table for table in tables}
    changed = list(tables)
    for table in changed:
        found |= {one.target: schema.tables[one.target] for one in table.constraints if one.target in schema.tables}
        for child, link in _links_to(table, schema):
            changed += [child] if link.on_delete and child not in changed else []
            found[child.name] = child
    return list(found.values())


def _links_to(table: Table, schema: Schema) -> list[tuple[Table, Constraint]]:
    return [(child, one) for child in schema.tables.values() for one in child.constraints if one.target == table.name]


def _matching(columns: tuple[str, ...], values: list[Json]) -> str:
    return " AND ".join(f"{quoted(name)} = {literal(value)}" for name, value in zip(columns, values))


class Writer:
    def __init__(self, sandbox: Sandbox, omitted: list[str]) -> None:
        self.sandbox, self.activity, self.omitted = sandbox, sandbox.activity, omitted
        self.database = self.activity.database
        self.schema, self.dialect = self.database.schema, self.database.dialect
        self._size = 0

    def finish(self, result: Result) -> None:
        """Raises SqlError before anything but a sequence has changed."""
        log, target = self.activity.log, self.activity.target
        result.table, result.count = target, sum(after is not None for *_, after in log) or len(log)
        edits: list[_Edit] = []
        try:
            while batch := self._edits():
                for edit in batch:
                    self._check_row(edit)
                for edit in batch:
                    self._check_links(edit)
                result.changed = result.changed if edits else sum(edit.before != edit.after for edit in batch)
                edits += batch
        except SqlError as error:
            if self.dialect != "mysql" or error.kind in ("unique", "foreign_key"):
                self._keep_sequences()
            raise
        self._keep_sequences()
        self._store(edits, result)

    def _keep_sequences(self) -> None:
        for table, value in self.activity.sequences.items():
            self.database.set_sequence(table, value)

    def _edits(self) -> list[_Edit]:
        """The log since it was last read, with the changes to one row taken together."""
        edits: list[_Edit] = []
        current: dict[tuple[str, int | None], _Edit] = {}
        for name, before, after in self.activity.log:
            table, edit = self.activity.tables[name], current.pop((name, before), None) if before is not None else None
            if edit is None:
                key = None if before is None else self.sandbox.key_at(table, before)
                edits.append(edit := _Edit(table, key, None if key is None else self.database.get(name, key), after))
            edit.row_id, current[name, after] = after, edit
        self.activity.log.clear()
        return edits

    def _query(self, sql: str, *values: Json) -> tuple[Json, ...] | None:
        found: tuple[Json, ...] | None = self.sandbox.connection.execute(sql, values).fetchone()
        return found

    def _check_row(self, edit: _Edit) -> None:
        if edit.row_id is None:
            return
        table, name = edit.table, quoted(edit.table.name)
        cells = self._query(f"SELECT * FROM {name} WHERE _rowid_ = ?", edit.row_id) or ()
        self._size += measure(cells)
        if self._size > MAX_RESULT_BYTES:
            raise Unsupported(f"it writes more than {MAX_RESULT_BYTES:,} bytes")
        row = edit.after = {column: self._stored(table, column, cell) for column, cell in zip(table.names, cells)}
        if list(row.values()) != list(cells):
            logged, assignments = len(self.activity.log), ", ".join(f"{quoted(column)} = ?" for column in row)
            self._query(f"UPDATE {name} SET {assignments} WHERE _rowid_ = ?", *row.values(), edit.row_id)
            del self.activity.log[logged:]
        unsure = self._unsure(edit)
        row |= {UNSURE: unsure} if unsure else {}
        for column in table.columns:
            if column.required and row[column.name] is None and column.name not in unsure:
                kind = "no_default" if self.dialect == "mysql" and column.name in self.omitted else "not_null"
                raise SqlError(kind, table=table.name, column=column.name, row=self._shown(table, row, table.names))
        for one in sorted(table.constraints, key=lambda one: one.kind != "check"):
            if edit.before is not None and one.columns and not self.activity.assigned.intersection(one.columns):
                continue
            values = [row.get(column) for column in one.columns]
            if one.kind == "check":
                test = f"_rowid_ = {edit.row_id} AND NOT ({translate_expression(one.check, self.dialect)})"
            elif one.kind in ("primary", "unique") and None not in values:
                test = f"_rowid_ != {edit.row_id} AND {_matching(one.columns, values)}"
                is_given = not set(one.columns) & {*self.omitted} and one.columns != (self.schema.row_alias(table),)
                self.database.call.doubt |= is_given and not self.database.is_complete(table.name)
            else:
                continue
            if self._query(f"SELECT 1 FROM {name} WHERE {test} LIMIT 1"):
                self._broken("check" if one.kind == "check" else "unique", table, one, row, one.columns)

    def _stored(self, table: Table, name: str, cell: Json) -> Json:
        known = self.schema.type_of(table.columns[table.names.index(name)])
        try:
            value = coerce(cell, known)
        except ValueError:
            kind = "numeric" if (self.dialect, known.kind) == ("postgres", "decimal") else known.kind
            raise SqlError("bad_value", type=kind, value=str(cell), column=name, assumed=True) from None
        if known.kind == "text" and known.length and len(value or "") > known.length:
            raise SqlError("too_long", length=known.length, column=name)
        return value

    def _unsure(self, edit: _Edit) -> list[str]:
        """The columns of the new row whose values are not known."""
        table = edit.table
        if edit.before is None:
            is_counted = self.database.sequence(table.name).get("assumed")
            numbered = [one.name for one in table.columns if one.serial or one.name == self.schema.row_alias(table)]
            unknown = [one.name for one in table.columns if one.assumed] + (numbered if is_counted else [])
            return [name for name in table.names if name in unknown and name in self.omitted]
        is_set = table.name == self.activity.target
        read = {column for name, column in self.activity.reads if name == table.name}
        return [
            name
            for name in unsure_columns(table, edit.before)
            if not is_set or name not in self.activity.assigned - read
        ]

    def _check_links(self, edit: _Edit) -> None:
        table, before, after = edit.table, edit.before or {}, edit.after or {}
        for link in table.constraints:
            values = [after.get(name) for name in link.columns]
            is_new = None not in values and values != [before.get(name) for name in link.columns]
            if link.target in self.schema.tables and is_new and not self._has(link.target, link.target_columns, values):
                self.database.call.doubt |= not self.database.is_complete(link.target)
                if self.database.is_complete(link.target):
                    self._broken("foreign_key", table, link, after, link.columns)
        for child, link in _links_to(table, self.schema):
            values = [before.get(name) for name in link.target_columns]
            if None in values or values == [after.get(name) for name in link.target_columns]:
                continue
            self.database.call.doubt |= not self.database.is_complete(child.name)
            where = _matching(link.columns, values)
            if not after and link.on_delete == "cascade":
                self._query(f"DELETE FROM {quoted(child.name)} WHERE {where}")
            elif not after and link.on_delete == "set null":
                cleared = ", ".join(f"{quoted(name)} = NULL" for name in link.columns)
                self._query(f"UPDATE {quoted(child.name)} SET {cleared} WHERE {where}")
            elif self._has(child.name, link.columns, values) and not self._has(table.name, link.target_columns, values):
                self._broken("referenced", child, link, dict(zip(link.columns, values)), link.columns)

    def _has(self, table: str, columns: tuple[str, ...], values: list[Json]) -> bool:
        return self._query(f"SELECT 1 FROM {quoted(table)} WHERE {_matching(columns, values)} LIMIT 1") is not None

    def _broken(self, kind: str, table: Table, constraint: Constraint, row: Row, columns: tuple[str, ...]) -> None:
        if constraint.assumed:
            self.database.broken.append((table.name, constraint))
            self.database.call.doubt = True
            return
        raise SqlError(
            kind,
            table=table.name,
            constraint=constraint.name,
            check=constraint.check,
            key_kind="primary key" if constraint.kind == "primary" else "unique",
            columns=", ".join(columns),
            qualified=", ".join(f"{table.name}.{name}" for name in columns),
            pairs=", ".join(f"{name}: {self._shown(table, row, [name])}" for name in columns),
            value=self._shown(table, row, list(columns), "-" if self.dialect == "mysql" else ", "),
            row=self._shown(table, row, table.names),
            target=constraint.target,
            target_columns=", ".join(constraint.target_columns),
            action=f" ON DELETE {constraint.on_delete.upper()}" if constraint.on_delete else "",
        )

    def _shown(self, table: Table, row: Row, names: list[str], separator: str = ", ") -> str:
        types = {column.name: self.schema.type_of(column) for column in table.columns}
        values = [(row.get(name), types[name]) for name in names]
        texts = ["null" if value is None else as_text(value, known) for value, known in values]
        return separator.join(text[0] if type(value) is bool else text for text, (value, _) in zip(texts, values))

    def _store(self, edits: list[_Edit], result: Result) -> None:
        database = self.database
        for edit in edits:
            if edit.after is not None and not edit.table.key:
                number = (edit.before or {}).get(ROW_NUMBER) or database.next_row_number(edit.table.name)
                edit.after[ROW_NUMBER] = number
            # PostgreSQL writes a changed row anew, so that it comes last in a scan.
            moves = edit.after is None or self.dialect == "postgres" or key_of(edit.table, edit.after) != edit.key
            if edit.key is not None and moves:
                database.delete(edit.table.name, edit.key)
        numbers: list[Json] = []
        for edit in edits:
            table, row = edit.table, edit.after
            if row is None:
                continue
            database.put(table.name, key_of(table, row), row)
            serial = next((one.name for one in table.columns if one.serial), None)
            if serial and self.dialect in ("sqlite", "mysql") and type(row[serial]) is int:
                database.set_sequence(table.name, max(row[serial] + 1, database.sequence(table.name)["value"]))
            if edit.before is None and (serial or self.dialect == "sqlite"):
                numbers.append(row[serial] if serial else edit.row_id)
        if numbers:
            result.last_id = numbers[0 if self.dialect == "mysql" else -1]
            database.set_last_id(result.last_id)
