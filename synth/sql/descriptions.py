"""Reading lists of tables and descriptions of columns, whatever their layout, by the usual words for their parts."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from toolfarm.common.values import Json, JsonObject, Path
from toolfarm.environments.sql.definitions import read_table, with_constraint, with_default
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.introspection import standard_type
from toolfarm.environments.sql.lexing import literal, statements
from toolfarm.environments.sql.parsing import parse
from toolfarm.environments.sql.schema import Column, Constraint, Schema, Table
from toolfarm.environments.sql.types import kind_of
from toolfarm.synth.sql.documents import Written, parts, texts
from toolfarm.synth.sql.text_tables import NULLS

_ROLES = {
    "name": r"column(name)?|colname|field(name)?|name",
    "type": r"(column|col|field)type|(data)?type",
    "table": r"table(name)?|tblname",
    "nullable": r"(is)?null(able)?",
    "required": r"(is)?notnull|required",
    "default": r"(column)?default(value)?|dfltvalue",
    "key": r"(is)?(pk|primary(key)?)|(column)?key",
}
_KINDS = {"primary key": "primary", "unique": "unique"}
_INDEX = re.compile(r"(?i)create unique index \W?(\w+)\W? on \S+ (?:using \w+ )?\(([\w\", ]+)\)\W*$")
_EXPRESSION = re.compile(r"(?i)-?[\d.]+|'.*|.*\(.*|current_\w+|true|false")


def _roles(record: JsonObject) -> JsonObject:
    keys = {re.sub(r"[\W_]", "", name.lower()): value for name, value in record.items()}
    found: JsonObject = {}
    for role, names in _ROLES.items():
        matches = sorted((key for key in keys if re.fullmatch(names, key)), key=lambda key: key in ("name", "datatype"))
        found |= {role: keys[matches[0]]} if matches else {}
    return found


def _is_true(value: Json) -> bool:
    return str(value).lower() in ("yes", "true", "t", "y", "pri", "primary") or (
        str(value).isdigit() and int(value) > 0
    )


def described_tables(document: Json, subject: str, schema: Schema) -> Iterator[Table]:
    """`subject` is the table that the call asked about, if it named one."""
    made = list(_from_ddl(document, schema))
    groups: dict[str, list[JsonObject]] = defaultdict(list)
    _gather(document, subject, groups)
    made = made or [_from_records(name, records, schema) for name, records in groups.items() if name]
    if not made and subject and (records := [one for text in texts(document) for one in _from_lines(text)]):
        made = [_from_records(subject, records, schema)]
    for table in made:
        yield _with_keys(table, document, schema) if len(made) == 1 else table


def _gather(value: Json, owner: str, groups: dict[str, list[JsonObject]]) -> None:
    """Lists of column records, under the table that a record, or else what holds it, names."""
    if isinstance(value, Written):
        table = value.value
        value = [dict(zip(table["columns"], row)) for row in table["cells"]] if value.is_table else table
    if type(value) is list:
        records = [_roles(item) | {"all": item} for item in value if type(item) is dict]
        typed = [one for one in records if type(one.get("name")) is str and kind_of(str(one.get("type")))]
        if records and 2 * len(typed) >= len(records) and all("name" in one for one in records):
            for one in records:
                known = groups[str(one.get("table", owner))]
                known += [one] if all(one["name"] != other["name"] for other in known) else []
            return
        for item in value:
            _gather(item, owner, groups)
    elif type(value) is dict:
        roles = _roles(value)
        named = next((roles[role] for role in ("table", "name") if type(roles.get(role)) is str), owner)
        for key, item in value.items():
            is_name = not named and key not in ("content", "text", "columns", "tables", "result", "rows", "data")
            _gather(item, key if is_name and type(item) is list else named, groups)


def _from_lines(text: str) -> Iterator[JsonObject]:
    """Lines such as `- id: integer NOT NULL DEFAULT 0`."""
    for line in text.split("\n"):
        name = re.match(r"[\W\d]*([A-Za-z_]\w*)\W(.*)", line)
        types = re.findall(
            r"(?i)character varying(?:\(\d+\))?|double precision|timestamp with\w* time zone|\w+(?:\([\d, ]+\))?",
            name[2] if name else "",
        )
        declared = next(filter(kind_of, types), None)
        if name and declared:
            default = re.search(r"(?i)default\W?[ =]*('[^']*'|[\w.]+(?:\(.*?\))?)", name[2])
            yield {
                "name": name[1],
                "type": declared,
                "all": {"line": line},
                "key": re.search(r"(?i)primary|\bpk\b", name[2]) is not None,
                "required": re.search(r"(?i)not null", name[2]) is not None,
            } | ({"default": default[1]} if default else {})


def _from_records(name: str, records: list[JsonObject], schema: Schema) -> Table:
    dialect, columns = schema.dialect, []
    for one in records:
        is_required = _is_true(one.get("required")) or not _is_true(one.get("nullable", True))
        is_serial = (
            re.search(r"(?i)auto_?increment(?!\W+(false|no))|identity\W+(true|yes)", str(one["all"])) is not None
        )
        column = Column(one["name"], standard_type(str(one.get("type") or ""), dialect), is_required, serial=is_serial)
        if "default" in one:
            column = with_default(column, _default(one["default"], dialect))
        columns.append(dataclasses.replace(column, assumed="default" not in one and not is_serial))
    table = Table(name, tuple(columns))
    if key := tuple(one["name"] for one in records if _is_true(one.get("key"))):
        table = with_constraint(table, Constraint("primary", key), schema)
    for one in records:
        kind = {"UNI": "unique", "MUL": "index"}.get(str(one.get("key")))
        table = with_constraint(table, Constraint(kind, (one["name"],)) if kind else None, schema)
    return table


def _default(shown: Json, dialect: str) -> str | None:
    if shown is None or shown in NULLS:
        return None
    text = re.sub(r"(?<=')::[\w ]+$", "", str(shown))
    return text if dialect != "mysql" or _EXPRESSION.fullmatch(text) else literal(text)


def _from_ddl(document: Json, schema: Schema) -> Iterator[Table]:
    for text in texts(document):
        for opening in re.finditer(r"(?i)create\s+table\b", text):
            statement = statements(re.split(r"\n\n|\n```", text[opening.start() :])[0], schema.dialect)[0][1]
            with contextlib.suppress(SqlError, Unsupported, AttributeError):
                yield read_table(parse(statement, schema.dialect), statement, schema)


def _with_keys(table: Table, document: Json, schema: Schema) -> Table:
    """With the keys that the description gives apart from its columns."""
    found = []
    for path, part in parts(document):
        if type(part) is dict and (
            kind := next((_KINDS[v] for v in map(str.lower, map(str, part.values())) if v in _KINDS), "")
        ):
            columns = [
                name
                for key, value in part.items()
                if "column" in key.lower()
                for name in re.findall(r"\w+", str(value))
            ]
            found.append(Constraint(kind, tuple(columns), str(part.get("name") or part.get("constraint_name") or "")))
        elif type(part) is list and path and re.search(r"(?i)primary", path[-1]):
            found.append(Constraint("primary", tuple(map(str, part))))
        elif type(part) is str and (index := _INDEX.search(part)):
            kind = "primary" if index[1].endswith("_pkey") else "unique"
            found.append(Constraint(kind, tuple(re.findall(r"\w+", index[2])), index[1]))
    for one in found:
        if one.columns and set(one.columns) <= set(table.names) and one.columns not in table.unique_sets():
            table = with_constraint(table, one, schema)
    return table


def listed_tables(document: Json, known: Collection[str]) -> list[str]:
    """The names in the one place of a document that holds most of the known tables."""
    places: dict[Path, list[str]] = defaultdict(list)
    for path, part in parts(document):
        if type(part) is dict and any(name in known for name in part):
            places[*path, "keys"] += part
        elif type(part) is str and re.fullmatch(r"[\w.]+", part):
            places[path].append(part.rpartition(".")[2])
    for number, text in enumerate(texts(document)):
        items = [
            found
            for piece in re.split(r"[\n,]|: ", text)
            if (found := re.fullmatch(r"[\W\d]*(\w+)\W*(\(.*\))?", piece))
        ]
        first = next((at for at, found in enumerate(items) if found[1] in known), 0)
        places["text", str(number)] = [
            one[1] for at, one in enumerate(items) if at >= first or not re.match(r"(?i)tables?(_in|$)", one[1])
        ]
    best = max(places.values(), key=lambda names: len({*names} & {*known}), default=[])
    return list(dict.fromkeys(best)) if 2 * len({*best} & {*known}) > len(known) else []
