"""An environment's records in SQLite: a real table per record type, which reads back exactly as it was written.

SQL has no field order, no absent field and no boolean, so each row also has a *shape*: its fields in order, and how
each is stored. The table `_toolfarm` holds the shapes, and the true names of tables and fields.
"""

from __future__ import annotations

import contextlib
import json
import math
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolfarm.common.values import Json
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.errors import FarmError

CATALOGUE = "_toolfarm"
KEY, ORDER, SHAPE, MORE = "_key", "_order", "_shape", "_more"
MAX_COLUMNS = 500
"""SQLite allows 2,000 columns. Fields past this many share the JSON column `_more`."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODERS: dict[str, Callable[[Any], Json]] = {"int": int, "bool": bool, "json": json.loads}


class SqlNames:
    """Hands out SQL names that are plain, and distinct even to SQLite, which ignores case."""

    def __init__(self, *reserved: str) -> None:
        self.taken = set(reserved)

    def claim(self, wanted: str) -> str:
        stem = re.sub(r"[^\w .-]", "_", wanted)[:80].strip() or "unnamed"
        stem = f"_{stem}" if stem.lower().startswith("sqlite_") else stem
        name, number = stem, 1
        while name.lower() in self.taken:
            number += 1
            name = f"{stem}_{number}"
        self.taken.add(name.lower())
        return name


def _column_type(values: Iterable[Json]) -> type:
    present = [value for value in values if value is not None]
    if present and all(type(value) is bool or (type(value) is int and abs(value) < 2**63) for value in present):
        return int
    return float if present and all(map(_survives_as_real, present)) else str


def _survives_as_real(value: Json) -> bool:
    if type(value) is float:
        return math.isfinite(value) and repr(value) != "-0.0"
    return type(value) is int and abs(value) < 2**53


def as_json(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return json.dumps(value) if _SURROGATE.search(text) else text


def _cell(value: Json, column_type: type) -> tuple[Any, str]:
    """What SQLite stores, and the decoder that brings the value back ("" for none)."""
    if value is None:
        return None, ""
    if column_type is str:
        return (value, "") if isinstance(value, str) and not _SURROGATE.search(value) else (as_json(value), "json")
    if type(value) is bool:
        return int(value), "bool"
    return value, "int" if column_type is float and type(value) is int else ""


@dataclass(slots=True)
class _Table:
    """One table, laid out for SQLite."""

    sql_name: str
    names: dict[str, str]
    """Column by field."""
    columns: dict[str, type]
    cells: list[list[Any]]
    shapes: list[tuple[tuple[str, str], ...]]
    primary: list[str]
    key_column: str


def _lay_out(sql_name: str, spec: TableSpec, rows: Mapping[Key, Row]) -> _Table:
    fields = list(dict.fromkeys([*spec.key, *(field for row in rows.values() for field in row)]))
    claims = SqlNames(KEY, ORDER, SHAPE, MORE)
    names = {field: claims.claim(field) for field in fields[:MAX_COLUMNS]}
    types = {field: _column_type(row.get(field) for row in rows.values()) for field in names}
    shapes: dict[tuple[tuple[str, str], ...], int] = {}
    cells, shape_numbers = [], []
    for row in rows.values():
        stored = {field: _cell(value, types[field]) for field, value in row.items() if field in names}
        shape = tuple((field, stored[field][1] if field in stored else "") for field in row)
        shape_numbers.append(shapes.setdefault(shape, len(shapes)))
        cells.append([stored[field][0] if field in stored else None for field in names])

    key_cells = [tuple(line[: len(spec.key)]) for line in cells]
    natural = bool(spec.key) and len(set(key_cells)) == len(rows) and all(None not in key for key in key_cells)
    primary = [names[field] for field in spec.key] if natural else [KEY]
    spelt_out = natural and len(primary) == 1 and all(str(cell) == key for (cell,), key in zip(key_cells, rows))
    spelt_out = spelt_out and types[spec.key[0]] is not float

    extras: dict[str, tuple[type, Iterable[Any]]] = {}
    if len(fields) > len(names):
        extras[MORE] = str, (as_json({f: v for f, v in row.items() if f not in names}) for row in rows.values())
    if not spelt_out:
        # A lone surrogate is no UTF-8, so such a key goes in as a blob.
        extras[KEY] = str, (key.encode(errors="surrogatepass") if _SURROGATE.search(key) else key for key in rows)
    extras[ORDER] = int, range(len(rows))
    if len(shapes) > 1:
        extras[SHAPE] = int, shape_numbers
    for _, values in extras.values():
        for line, value in zip(cells, values):
            line.append(value)
    columns = {names[field]: types[field] for field in names} | {name: kind for name, (kind, _) in extras.items()}
    return _Table(sql_name, names, columns, cells, list(shapes), primary, primary[0] if spelt_out else KEY)


def _foreign_keys(spec: TableSpec, table: _Table, tables: Mapping[str, _Table]) -> list[tuple[str, str, str]]:
    return [
        (table.names[field], tables[target].sql_name, tables[target].primary[0])
        for field, target in spec.references.items()
        if field in table.names and target in tables and len(tables[target].primary) == 1
        if all(dict(shape).get(field) != "json" for shape in table.shapes)
    ]


def write_database(path: Path, specs: Mapping[str, TableSpec], rows: Mapping[str, Mapping[Key, Row]]) -> None:
    """Write the tables that have rows to a new file."""
    import sqlite_utils  # Slow to import, and serving needs none of it.

    claims = SqlNames(CATALOGUE)
    tables = {name: _lay_out(claims.claim(name), spec, rows[name]) for name, spec in specs.items() if rows.get(name)}
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        database = sqlite_utils.Database(connection, execute_plugins=False)
        for table in tables.values():
            database.create_table(table.sql_name, dict(table.columns), pk=tuple(table.primary))
        links = [
            (table.sql_name, *link)
            for name, table in tables.items()
            for link in _foreign_keys(specs[name], table, tables)
        ]
        if links:
            database.add_foreign_keys(links)
        catalogue = database.create_table(CATALOGUE, {"name": str, "layout": str}, pk="name")
        for name, table in tables.items():
            slots = ", ".join("?" * len(table.columns))
            with connection:
                connection.executemany(f'INSERT INTO "{table.sql_name}" VALUES ({slots})', table.cells)
            layout = {"table": table.sql_name, "key": table.key_column, "columns": table.names, "shapes": table.shapes}
            catalogue.insert({"name": json.dumps(name), "layout": json.dumps(layout)})
        connection.commit()


def read_table(path: Path, name: str) -> dict[Key, Row]:
    """The rows of one table in their order. A table that the file does not hold has none."""
    try:
        with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            found = connection.execute(f"SELECT layout FROM {CATALOGUE} WHERE name = ?", [json.dumps(name)]).fetchone()
            return _read_rows(connection, json.loads(found[0])) if found else {}
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        raise FarmError(f"{path} is damaged or missing ({error}).", "Build the farm again.") from error


def _read_rows(connection: sqlite3.Connection, layout: Json) -> dict[Key, Row]:
    quoted = layout["table"].replace('"', '""')
    cursor = connection.execute(f'SELECT * FROM "{quoted}" ORDER BY {ORDER}')
    places = {column[0]: place for place, column in enumerate(cursor.description)}
    columns = {field: places[column] for field, column in layout["columns"].items()}
    shapes = [[(field, columns.get(field), _DECODERS.get(how)) for field, how in shape] for shape in layout["shapes"]]
    key_place, shape_place, more_place = places[layout["key"]], places.get(SHAPE), places.get(MORE)
    rows = {}
    for line in cursor:
        more = {} if more_place is None else json.loads(line[more_place])
        key = line[key_place]
        rows[key.decode(errors="surrogatepass") if isinstance(key, bytes) else str(key)] = {
            field: more[field] if place is None else decode(line[place]) if decode else line[place]
            for field, place, decode in shapes[0 if shape_place is None else line[shape_place]]
        }
    return rows
