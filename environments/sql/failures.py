"""Why a statement fails, and the words in which each database says so.

A service wraps these words in its own, which the builder learns. `describe` gives all the parts that it may use.
"""

from __future__ import annotations

from collections import defaultdict

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.sql.hints import duckdb_hint, duckdb_pointer, postgres_hint, postgres_pointer


class Unsupported(Exception):
    """The real database might run the statement, but this engine cannot or will not. The message says why."""


class SqlError(Exception):
    """The real database would refuse the statement. The facts fill the slots of the wordings below."""

    def __init__(self, kind: str, **facts: Json) -> None:
        super().__init__(kind)
        self.kind, self.facts = kind, facts


MISNAMED = ("no_table", "no_alias", "no_column", "no_target_column", "no_update_column", "no_qualified_column")
"""The kinds of error that a database finds before it runs anything."""

# By kind: the code, the SQLSTATE, the message, and the detail.
_SQLITE = {
    "no_table": (1, "", "no such table: {table}"),
    "no_table_to_drop": (1, "", "no such table: {table}"),
    "no_column": (1, "", "no such column: {written}"),
    "no_target_column": (1, "", 'no such column: "{column}"'),
    "table_exists": (1, "", "table {table} already exists"),
    "index_exists": (1, "", "index {constraint} already exists"),
    "column_exists": (1, "", "duplicate column name: {column}"),
    "syntax": (1, "", 'near "{near}": syntax error'),
    "not_null": (19, "", "NOT NULL constraint failed: {table}.{column}"),
    "unique": (19, "", "UNIQUE constraint failed: {qualified}"),
    "check": (19, "", "CHECK constraint failed: {constraint_or_check}"),
    "foreign_key": (19, "", "FOREIGN KEY constraint failed"),
    "referenced": (19, "", "FOREIGN KEY constraint failed"),
}
_POSTGRES = {
    "no_table": (0, "42P01", 'relation "{written}" does not exist'),
    "no_table_to_drop": (0, "42P01", 'table "{table}" does not exist'),
    "no_alias": (0, "42P01", 'missing FROM-clause entry for table "{qualifier}"'),
    "no_column": (0, "42703", "column {bare_or_quoted} does not exist"),
    "no_target_column": (0, "42703", 'column "{column}" of relation "{table}" does not exist'),
    "ambiguous": (0, "42702", 'column reference "{column}" is ambiguous'),
    "grouping": (
        0,
        "42803",
        'column "{qualifier}.{column}" must appear in the GROUP BY clause or be used in an aggregate function',
    ),
    "table_exists": (0, "42P07", 'relation "{table}" already exists'),
    "index_exists": (0, "42P07", 'relation "{constraint}" already exists'),
    "column_exists": (0, "42701", 'column "{column}" of relation "{table}" already exists'),
    "depended_on": (
        0,
        "2BP01",
        "cannot drop table {table} because other objects depend on it",
        "constraint {constraint} on table {child} depends on table {table}",
    ),
    "syntax": (0, "42601", 'syntax error at or near "{near}"'),
    "bad_value": (0, "22P02", 'invalid input syntax for type {type}: "{value}"'),
    "too_long": (0, "22001", "value too long for type character varying({length})"),
    "division": (0, "22012", "division by zero"),
    "not_null": (
        0,
        "23502",
        'null value in column "{column}" of relation "{table}" violates not-null constraint',
        "Failing row contains ({row}).",
    ),
    "unique": (
        0,
        "23505",
        'duplicate key value violates unique constraint "{constraint}"',
        "Key ({columns})=({value}) already exists.",
    ),
    "check": (
        0,
        "23514",
        'new row for relation "{table}" violates check constraint "{constraint}"',
        "Failing row contains ({row}).",
    ),
    "foreign_key": (
        0,
        "23503",
        'insert or update on table "{table}" violates foreign key constraint "{constraint}"',
        'Key ({columns})=({value}) is not present in table "{target}".',
    ),
    "referenced": (
        0,
        "23503",
        'update or delete on table "{target}" violates foreign key constraint "{constraint}" on table "{table}"',
        'Key ({target_columns})=({value}) is still referenced from table "{table}".',
    ),
}
_MYSQL_KEY = (
    "a foreign key constraint fails (`{database}`.`{table}`, CONSTRAINT `{constraint}` FOREIGN KEY (`{columns}`) "
    "REFERENCES `{target}` (`{target_columns}`){action})"
)
_MYSQL = {
    "no_table": (1146, "42S02", "Table '{database}.{table}' doesn't exist"),
    "no_table_to_drop": (1051, "42S02", "Unknown table '{database}.{table}'"),
    **dict.fromkeys(
        ("no_column", "no_alias", "no_target_column"), (1054, "42S22", "Unknown column '{written}' in '{clause}'")
    ),
    "ambiguous": (1052, "23000", "Column '{column}' in {clause} is ambiguous"),
    "table_exists": (1050, "42S01", "Table '{table}' already exists"),
    "index_exists": (1061, "42000", "Duplicate key name '{constraint}'"),
    "column_exists": (1060, "42S21", "Duplicate column name '{column}'"),
    "depended_on": (
        3730,
        "HY000",
        "Cannot drop table '{table}' referenced by a foreign key constraint '{constraint}' on table '{child}'.",
    ),
    "syntax": (
        1064,
        "42000",
        "You have an error in your SQL syntax; check the manual that corresponds to your MySQL server version for the "
        "right syntax to use near '{rest}' at line {line}",
    ),
    "bad_value": (1366, "HY000", "Incorrect {type} value: '{value}' for column '{column}' at row 1"),
    "too_long": (1406, "22001", "Data too long for column '{column}' at row 1"),
    "not_null": (1048, "23000", "Column '{column}' cannot be null"),
    "no_default": (1364, "HY000", "Field '{column}' doesn't have a default value"),
    "unique": (1062, "23000", "Duplicate entry '{value}' for key '{table}.{constraint}'"),
    "check": (3819, "HY000", "Check constraint '{constraint}' is violated."),
    "foreign_key": (1452, "23000", f"Cannot add or update a child row: {_MYSQL_KEY}"),
    "referenced": (1451, "23000", f"Cannot delete or update a parent row: {_MYSQL_KEY}"),
}
_DUCKDB = {
    **dict.fromkeys(
        ("no_table", "no_table_to_drop"), (0, "", "Catalog Error: Table with name {table} does not exist!")
    ),
    "no_alias": (0, "", 'Binder Error: Referenced table "{qualifier}" not found!'),
    "no_column": (0, "", 'Binder Error: Referenced column "{column}" not found in FROM clause!'),
    "no_qualified_column": (0, "", 'Binder Error: Table "{qualifier}" does not have a column named "{column}"'),
    "no_update_column": (0, "", "Binder Error: Referenced update column {column} not found in table!"),
    "no_target_column": (0, "", 'Binder Error: Table "{table}" does not have a column with name "{column}"'),
    "ambiguous": (0, "", 'Binder Error: Ambiguous reference to column name "{column}" (use: {uses})'),
    "grouping": (
        0,
        "",
        'Binder Error: column "{column}" must appear in the GROUP BY clause or must be part of an aggregate function.',
    ),
    "table_exists": (0, "", 'Catalog Error: Table with name "{table}" already exists!'),
    "index_exists": (0, "", 'Catalog Error: Index with name "{constraint}" already exists!'),
    "column_exists": (0, "", "Catalog Error: Column with name {column} already exists!"),
    "syntax": (0, "", 'Parser Error: syntax error at or near "{near}"'),
    "bad_value": (0, "", "Conversion Error: Could not convert string '{value}' to {type}"),
    "not_null": (0, "", "Constraint Error: NOT NULL constraint failed: {table}.{column}"),
    "unique": (0, "", 'Constraint Error: Duplicate key "{pairs}" violates {key_kind} constraint.'),
    "check": (0, "", "Constraint Error: CHECK constraint failed on table {table} with expression CHECK(({check}))"),
    "foreign_key": (
        0,
        "",
        'Constraint Error: Violates foreign key constraint because key "{target_columns}: {value}" does not exist in '
        "the referenced table",
    ),
    "referenced": (
        0,
        "",
        'Constraint Error: Violates foreign key constraint because key "{columns}: {value}" is still referenced by a '
        "foreign key in a different table. If this is an unexpected constraint violation, please refer to our foreign "
        "key limitations in the documentation",
    ),
}
WORDINGS: dict[str, dict[str, tuple[Json, ...]]] = {
    "sqlite": dict(_SQLITE),
    "postgres": dict(_POSTGRES),
    "mysql": dict(_MYSQL),
    "duckdb": dict(_DUCKDB),
}


def describe(error: SqlError, dialect: str, database: str, query: str) -> JsonObject:
    """The error's facts, with its `message` alone, `explained` with detail and hint, and `full` with the line too."""
    facts: dict[str, Json] = defaultdict(str, error.facts, database=database)
    position = facts.pop("position", None)
    name = facts["column"] or facts["table"]
    facts.setdefault("written", f"{facts['qualifier']}.{name}" if facts["qualifier"] else name)
    facts["bare_or_quoted"] = facts["written"] if facts["qualifier"] else f'"{name}"'
    facts["constraint_or_check"] = facts["constraint"] or facts["check"]
    if position is not None:
        facts["line"], facts["rest"] = query.count("\n", 0, position) + 1, query[position : position + 80]
    kind = error.kind
    if dialect == "duckdb" and (facts["verb"] == "update" or (facts["qualifier"] and kind == "no_column")):
        kind = "no_update_column" if facts["verb"] else "no_qualified_column"
    code, state, message, *more = WORDINGS[dialect].get(kind) or (0, "", "{message}")
    message = facts["message"] or message.format_map(facts) or kind.replace("_", " ")
    detail, hint, notes, full = "".join(more).format_map(facts), "", "", message
    if dialect == "postgres":
        hint = postgres_hint(kind, facts)
        notes = f"\nDETAIL:  {detail}" * bool(detail) + f"\nHINT:  {hint}" * bool(hint)
        full = message + postgres_pointer(query, position) + notes
    elif dialect == "duckdb":
        notes = duckdb_hint(kind, facts)
        is_placed = kind not in ("no_target_column", "no_update_column") and not facts["is_target"]
        full = message + notes + duckdb_pointer(query, position if is_placed else None)
    slots = {name: value for name, value in facts.items() if type(value) in (str, int) and value != ""}
    return slots | {
        "kind": kind,
        "family": message.partition(" Error")[0] if dialect == "duckdb" else state[:2] or str(code),
        "code": code,
        "state": state,
        "message": message,
        "detail": detail,
        "hint": hint,
        "explained": message + notes,
        "full": full,
        "underline": "^" * (len(facts["written"]) - 1) * full.endswith("^"),  # DuckDB 2 marks the whole name.
        "position": 0 if position is None else position + 1,
    }
