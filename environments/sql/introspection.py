"""What a database says of its own tables: information_schema, SHOW, DESCRIBE, PRAGMA, and tools that list them."""

from __future__ import annotations

import re

from toolfarm.common.values import JsonObject
from toolfarm.environments.sql.database import Database, Result, listing
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import tokens
from toolfarm.environments.sql.schema import Column, Schema, Table
from toolfarm.environments.sql.types import kind_of

_TYPE_NAMES = {
    "postgres": {
        "int": "integer",
        "int4": "integer",
        "serial": "integer",
        "int8": "bigint",
        "bigserial": "bigint",
        "varchar": "character varying",
        "char": "character",
        "decimal": "numeric",
        "float": "double precision",
        "double": "double precision",
        "bool": "boolean",
        "timestamp": "timestamp without time zone",
        "timestamptz": "timestamp with time zone",
    },
    "mysql": {"integer": "int", "numeric": "decimal", "boolean": "tinyint(1)", "bool": "tinyint(1)", "real": "double"},
    "duckdb": {"int": "integer", "text": "varchar", "numeric": "decimal", "real": "float", "datetime": "timestamp"},
}
# For each system table: whether it has a row for each table or for each column, and the fact in each of its columns.
_PLACE = {"table_catalog": "catalog", "table_schema": "schema", "table_name": "table"}
_SYSTEM = {
    "information_schema.tables": ("tables", _PLACE | {"table_type": "table_type"}),
    "information_schema.columns": (
        "columns",
        _PLACE
        | {"column_name": "name", "ordinal_position": "position", "column_default": "default"}
        | {"is_nullable": "is_nullable", "data_type": "data_type", "character_maximum_length": "length"}
        | {"column_type": "type", "column_key": "key", "extra": "extra"},
    ),
    "pg_catalog.pg_tables": ("tables", {"schemaname": "schema", "tablename": "table"}),
    "sqlite.master": ("tables", {"type": "kind", "name": "name", "tbl_name": "table", "sql": "ddl"}),
}
DESCRIPTIONS = {
    "sqlite": {"cid": "index", "name": "name", "type": "type", "notnull": "not_null", "dflt_value": "default"}
    | {"pk": "key_position"},
    "mysql": {"Field": "name", "Type": "type", "Null": "is_nullable", "Key": "key", "Default": "default"}
    | {"Extra": "extra"},
    "duckdb": {"column_name": "name", "column_type": "type", "null": "is_nullable", "key": "key_or_null"}
    | {"default": "default", "extra": "nothing"},
}


def standard_type(declared: str, dialect: str) -> str:
    """A declared type as the database reports it."""
    if dialect == "sqlite":
        return declared
    name, size, rest = re.split(r"(\(.*\)|$)", declared, maxsplit=1)
    name = _TYPE_NAMES[dialect].get(name.strip().lower(), name.strip().lower())
    size = "" if (dialect, name) == ("duckdb", "varchar") else size.replace(", ", ",")
    return (name + size + rest).upper() if dialect == "duckdb" else name + size + rest.lower()


def table_facts(table: Table, schema: Schema) -> JsonObject:
    """All that a service may say of a table, in each of the usual spellings."""
    space = {"postgres": "public", "mysql": schema.database}.get(schema.dialect, "main")
    return {
        "name": table.name,
        "table": table.name,
        "schema": space,
        "catalog": "def" if schema.dialect == "mysql" else schema.database,
        "kind": "view" if table.view else "table",
        "table_type": "VIEW" if table.view else "BASE TABLE",
        "ddl": table.ddl or None,
        "column_count": len(table.columns),
        "key": list(table.key),
    }


def column_facts(table: Table, schema: Schema) -> list[JsonObject]:
    facts = []
    for index, column in enumerate(table.columns):
        firsts = {one.kind for one in table.constraints if one.columns[:1] == (column.name,) and not one.assumed}
        is_indexed = schema.dialect == "mysql" and bool(firsts & {"index", "foreign"})
        key = "PRI" if column.name in table.key else "UNI" if "unique" in firsts else "MUL" * is_indexed
        is_sized = kind_of(column.type) != "decimal" or schema.dialect != "duckdb"
        facts.append(
            {
                "name": column.name,
                "index": index,
                "position": index + 1,
                "type": column.type,
                "data_type": re.sub(r"\(.*\)", "", column.type) if is_sized else column.type,
                "length": schema.type_of(column).length if kind_of(column.type) == "text" else None,
                "is_nullable": "NO" if column.required else "YES",
                "nullable": not column.required,
                "required": column.required,
                "not_null": int(column.required),
                "default": _shown_default(column, table, schema.dialect),
                "is_key": column.name in table.key,
                "key_position": table.key.index(column.name) + 1 if column.name in table.key else 0,
                "key": key,
                "key_or_null": key or None,
                "extra": "auto_increment" if column.serial else "",
                "nothing": None,
            }
        )
    return facts


def _shown_default(column: Column, table: Table, dialect: str) -> str | None:
    if dialect == "postgres" and column.serial:
        return column.default or f"nextval('{table.name}_{column.name}_seq'::regclass)"
    text = re.fullmatch(r"'(.*)'", column.default or "", re.DOTALL)
    if text and dialect == "postgres":
        return f"{column.default}::{column.type.partition('(')[0]}"
    return text[1].replace("''", "'") if text and dialect == "mysql" else column.default


def system_table(dialect: str, space: str, name: str) -> Table | None:
    """The definition of a table of the catalogue. Raises Unsupported for one that is not modelled."""
    is_postgres = dialect == "postgres" and name.startswith("pg_")
    space = space.lower() or ("sqlite" if dialect == "sqlite" else "pg_catalog" if is_postgres else "")
    full = f"{space}.{name.lower()}"
    if full in _SYSTEM:
        types = {"position": "integer", "length": "integer"}
        return Table(full, tuple(Column(name, types.get(fact, "varchar")) for name, fact in _SYSTEM[full][1].items()))
    if space in ("information_schema", "pg_catalog", "performance_schema", "mysql", "sys"):
        raise Unsupported(f"the system table {full} is not supported")
    return None


def system_rows(system: Table, database: Database) -> list[JsonObject]:
    schema, (grain, shown) = database.schema, _SYSTEM[system.name]
    # The real one also lists the system's own tables, in an order of its own.
    database.call.doubt |= schema.dialect != "sqlite" or not database.settings.get("listed")
    rows = []
    for table in schema.tables.values():
        facts = table_facts(table, schema)
        database.call.doubt |= table.assumed and grain == "columns"
        for own in column_facts(table, schema) if grain == "columns" else [{}]:
            rows.append({name: (facts | own)[fact] for name, fact in shown.items()})
    return rows


def inspect(text: str, database: Database) -> Result:
    """Answer SHOW TABLES, SHOW COLUMNS, SHOW CREATE TABLE, DESCRIBE or PRAGMA table_info."""
    schema, dialect = database.schema, database.dialect
    words = " ".join(token[0].strip("\"'`") for token in tokens(text, dialect))
    if re.fullmatch(r"(?i)show tables", words) and dialect in ("mysql", "duckdb"):
        database.call.doubt |= not database.settings.get("listed")
        heading = f"Tables_in_{schema.database}" if dialect == "mysql" else "name"
        return listing([heading], [[name] for name in sorted(schema.tables)])
    opening = r"pragma table_info [(=]" if dialect == "sqlite" else r"desc|describe|show (?:columns|fields) (?:from|in)"
    asked = re.fullmatch(rf"(?i)(?:{opening}|(show create table)) (?:\w+ \. )?([\w ]+?)(?: \))?", words)
    if asked is None or dialect not in DESCRIPTIONS or words.lower().startswith(("describe select", "desc select")):
        raise Unsupported("plans and settings are not supported, and SQL here reaches only the episode's tables")
    table, shown = schema.find(asked[2]), DESCRIPTIONS[dialect]
    database.call.doubt |= table.assumed if table else not database.settings.get("listed")
    if table is None and dialect != "sqlite":
        raise SqlError("no_table", table=asked[2], choices=[("", name) for name in schema.tables])
    if asked[1] and table:
        if not table.ddl:
            raise Unsupported(f"no recording shows the statement that made {table.name}")
        database.call.doubt = True
        return listing(["Table", "Create Table"], [[table.name, table.ddl]])
    facts = column_facts(table, schema) if table else []
    return listing(list(shown), [[one[fact] for fact in shown.values()] for one in facts])
