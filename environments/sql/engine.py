"""Running the text that an agent sent, and giving its outcome as a value that a rule can lay out."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from itertools import chain, repeat
from string import whitespace

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.sql.database import Database, Result, Trial
from toolfarm.environments.sql.ddl import define
from toolfarm.environments.sql.doubts import is_doubtful, note_reads
from toolfarm.environments.sql.failures import MISNAMED, SqlError, Unsupported, describe
from toolfarm.environments.sql.introspection import column_facts, inspect, table_facts
from toolfarm.environments.sql.lexing import DEFINITIONS, READS, TRANSACTIONS, WRITES, bind, statements, tokens, verb
from toolfarm.environments.sql.parsing import parse
from toolfarm.environments.sql.sandbox import as_failure, sandbox_of
from toolfarm.environments.sql.schema import Table
from toolfarm.environments.sql.spelling import SPELLINGS, spell
from toolfarm.environments.sql.translating import translate
from toolfarm.environments.sql.types import QUOTIENT, Type, coerce, duckdb_name
from toolfarm.environments.sql.writing import Writer, related

MAX_TEXT = 1 << 16
MAX_STATEMENTS = 50

_CLOSED = ("attach", "detach", "vacuum", "analyze", "reindex", "savepoint", "release", "set", "use", "copy", "load")


def execute(database: Database, text: str) -> Result:
    """Run every statement, or none. Raises SqlError where the real database would fail, and else Unsupported."""
    if len(text) > MAX_TEXT or len(found := statements(text, database.dialect)) > MAX_STATEMENTS:
        raise Unsupported(f"a call may hold {MAX_STATEMENTS} statements and {MAX_TEXT:,} characters")
    if not found:
        raise Unsupported("it holds no statement")
    verbs = [verb(statement) for _, statement in found]
    if "rollback" in verbs:
        raise Unsupported("each call is a transaction of its own, and none can be rolled back")
    database.call.doubt |= len(found) > 1 or verbs[0] in TRANSACTIONS
    result, before = Result(), database.call.after.fork()
    for (start, statement), action in zip(found, verbs):
        try:
            result = result if action in TRANSACTIONS else _run(database, statement, action)
        except SqlError as error:
            if len(found) > 1 or action in DEFINITIONS:
                database.call.after.layers = before.layers
            if error.facts.get("position") is not None:
                error.facts["position"] += start
            database.call.doubt |= _is_doubtful_error(error, statement, database)
            raise
    return result


def _run(database: Database, text: str, action: str) -> Result:
    try:
        if action in DEFINITIONS:
            return define(text, database, lambda select: _query(database, select, "select"))
        if action in READS[1:]:
            return inspect(text, database)
        if not action and (word := tokens(text)[0][0].lower()) in _CLOSED:
            raise Unsupported(f"{word.upper()} is not supported: SQL here reaches only the episode's tables")
        if not action and database.dialect != "sqlite":
            parse(text, database.dialect)
            raise Unsupported("this kind of statement is not supported")
        return _query(database, text, action)
    except (sqlite3.Error, OverflowError, UnicodeError) as error:
        raise as_failure(error, database.dialect) from None


def _query(database: Database, text: str, action: str) -> Result:
    translation, sandbox = translate(text, database.schema.outline), sandbox_of(database)
    named = [database.schema.tables.get(one.name, one) for one in translation.tables]
    tables = related(named, database.schema) if action in WRITES else named
    with sandbox.showing(database, tables, unique=translation.upserts) as activity:
        names, rows = sandbox.run(translation.sql)
        database.call.doubt |= is_doubtful(text, activity) or (len(rows) > 1 and not translation.is_ordered)
        note_reads(text, activity)
        result = Result(names, [Type()] * len(names), rows, len(rows))
        if translation.fields is not None and len(translation.fields) == len(names):
            result.columns = [one.name for one in translation.fields]
            result.types = [one.type for one in translation.fields]
            result.rows = [list(map(_typed, row, result.types)) for row in rows]
        order = database.settings.get("orders", {}).get(result.columns[0]) if names else None
        if order and not translation.is_ordered:
            result.rows.sort(key=lambda row: order.index(row[0]) if row[0] in order else len(order))
        if activity.target:
            Writer(sandbox, translation.omitted).finish(result)
        return result


def _typed(value: Json, known: Type) -> Json:
    try:
        return value if known.scale == QUOTIENT or (known.scale or 0) > 8 else coerce(value, known)
    except ValueError:
        return value


def _is_doubtful_error(error: SqlError, text: str, database: Database) -> bool:
    if error.kind in ("no_table", "no_table_to_drop"):
        return not database.settings.get("listed")
    if database.dialect == "sqlite":
        tables = database.schema.tables.values()
        return "column" in error.kind and any(one.assumed and one.name.lower() in text.lower() for one in tables)
    return error.kind == "syntax" or bool(error.facts.get("assumed"))


def outcome(database: Database, text: str, parameters: Json = None) -> JsonObject:
    """The value of the rule language's `sql`."""
    text = bind(text, parameters, database.dialect)
    database.call.salt = text  # So that two statements on the same rows do not get the same made-up timing.
    try:
        return present(execute(database, text), text, database)
    except SqlError as error:
        return failed(error, text, database)


def read_only(database: Database, text: str, parameters: Json = None) -> JsonObject:
    """The value of the rule language's `sql_read`. A write is only checked for wrong names."""
    if verb(text) not in (*WRITES, *DEFINITIONS):
        return outcome(database, text, parameters)
    found = outcome(Database(Trial(database.call), database.schema_table), text, parameters)
    is_misnamed = found.get("error", {}).get("kind") in MISNAMED
    database.call.doubt |= is_misnamed and not database.settings.get("listed")
    return found if is_misnamed else present(Result(), text, database)


def _sent(text: str) -> JsonObject:
    """A service that repeats the statement may first cut off the spaces and semicolons at its ends."""
    return {"verb": verb(text), "statement": text, "trimmed": text.strip(whitespace + ";")}


def failed(error: SqlError, text: str, database: Database) -> JsonObject:
    described = describe(error, database.dialect, database.schema.database, text)
    return _sent(text) | {"error": described}


def present(result: Result, text: str, database: Database) -> JsonObject:
    spelling = database.settings.get("spelling", {})
    cells = [[spell(cell, one, spelling.get(one.kind)) for cell, one in zip(row, result.types)] for row in result.rows]
    unseen = {
        one.kind
        for one in result.types
        if one.kind in SPELLINGS and one.kind not in database.settings.get("spelled", ())
    }
    database.call.doubt |= bool(unseen and cells)
    return {
        **_sent(text),
        "command": verb(text).upper(),
        "table": result.table,
        "columns": result.columns,
        "fields": [
            {"name": name, "kind": one.kind, "type": duckdb_name(one, value)}
            for name, one, value in zip(result.columns, result.types, chain(*result.rows[:1], repeat(None)))
        ],
        "cells": cells,
        "rows": [dict(zip(result.columns, row)) for row in cells],
        "returned": len(cells),
        "count": result.count,
        "changed": result.changed,
        "last_id": result.last_id,
    }


def tables(database: Database) -> list[JsonObject]:
    """The value of the rule language's `sql_tables`."""
    database.call.doubt |= not database.settings.get("listed")
    return [_facts(table, database) for table in database.schema.tables.values()]


def description(database: Database, name: str) -> JsonObject:
    """The value of the rule language's `sql_table`."""
    schema = database.schema
    table = schema.find(name) or schema.find(name.rpartition(".")[2].strip('"`'))
    database.call.doubt |= table.assumed if table else not database.settings.get("listed")
    if table is None:
        error = SqlError("no_table", table=name, choices=[("", known) for known in schema.tables])
        return failed(error, "", database) | table_facts(Table(name), schema) | {"columns": [], "shown": {}}
    return _facts(table, database)


def _facts(table: Table, database: Database) -> JsonObject:
    facts = table_facts(table, database.schema) | {"columns": column_facts(table, database.schema)}
    return facts | {"row_count": len(database.rows(table.name)), "shown": table.shown}


OPERATORS: dict[str, Callable[..., Json]] = {
    "sql": outcome,
    "sql_read": read_only,
    "sql_tables": tables,
    "sql_table": description,
}
__all__ = ["OPERATORS", "Database", "Unsupported", "description", "execute", "failed", "present", "tables"]
