"""Reading a SQL dump, as pg_dump, mysqldump, sqlite3 and DuckDB write them. Nothing in it is run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.sql.lexing import statements, tokens

_DUMP = re.compile(r"(?im)^\s*(create\s+(\w+\s+){0,2}table\s|insert\s+into\s+\S+.*\bvalues\b|copy\s.*\sfrom\s)")
_NAME = r"""(?:(?:\w+|"[^"]+"|`[^`]+`)\.)*(\w+|"[^"]+"|`[^`]+`|\[[^]]+\])"""
_DEFINES = re.compile(
    rf"(?is)(?:(?:create|alter)\s+(?:\w+\s+)*?(?:table|view)|create\s+(?:unique\s+)?(?:index|trigger)\b.*?\son)\s+"
    rf"(?:if\s+not\s+exists\s+|only\s+)?{_NAME}"
)
_INSERTS = re.compile(rf"(?is)(?:insert|replace)\s+(?:\w+\s+)*?into\s+{_NAME}\s*(?:\((.*?)\))?[\w\s]*?\bvalues")
_COPIES = re.compile(rf"(?ims)^copy\s+{_NAME}\s*\(([^\n]*)\)\s+from\s+stdin;\n(.*?)^\\\.$")
_NOT_COLUMNS = ("constraint", "primary", "unique", "key", "index", "check", "foreign", "fulltext")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "b": "\b", "Z": "\x1a"}
_WORDS = {"null": None, "true": True, "false": False}


@dataclass
class Dumped:
    ddl: list[str] = field(default_factory=list)
    rows: list[JsonObject] = field(default_factory=list)


def is_dump(text: str) -> bool:
    return _DUMP.search(text[:100_000]) is not None


def defined_table(statement: str) -> str | None:
    """The table or view that a statement makes, alters or indexes."""
    found = _DEFINES.match(statement)
    return None if found is None or re.search(r"(?i)\bowner to\b|able keys\b", statement) else _bare(found[1])


def read_dump(text: str) -> dict[str, Dumped]:
    """By table. Raises ValueError where a row does not fit its table."""
    tables: dict[str, Dumped] = defaultdict(Dumped)
    text = text.replace("\r\n", "\n")
    dialect = "mysql" if re.search(r"(?i)\)\s*engine\s*=|^/\*!", text, re.MULTILINE) else ""
    for _, statement in statements(re.sub(r"(?m)^\\\w.*", "", _COPIES.sub("", text)), dialect):
        if name := defined_table(statement):
            tables[name].ddl.append(statement)
        elif found := _INSERTS.match(statement):
            table = tables[name := _bare(found[1])]
            columns = list(map(_bare, found[2].split(","))) if found[2] else _columns(table, dialect)
            for cells in _groups(statement[found.end() :], dialect):
                table.rows.append(_row(name, columns, [_value(cell, dialect) for cell in cells]))
    for name, listed, lines in _COPIES.findall(text):
        columns = list(map(_bare, listed.split(",")))
        for line in lines.split("\n")[:-1]:
            values = [None if cell == r"\N" else _unescaped(cell) for cell in line.split("\t")]
            tables[_bare(name)].rows.append(_row(name, columns, values))
    return {name: table for name, table in tables.items() if not name.startswith("sqlite_")}


def _bare(name: str) -> str:
    return name.strip().strip('"`[]')


def _row(table: str, columns: list[str], values: list[Json]) -> JsonObject:
    if len(columns) != len(values):
        raise ValueError(f"a row of {table} has {len(values)} values for the {len(columns)} columns that it names")
    return dict(zip(columns, values))


def _columns(table: Dumped, dialect: str) -> list[str]:
    parts = next(_groups(table.ddl[0][table.ddl[0].find("(") :], dialect), []) if table.ddl else []
    return [_bare(part[0]) for part in parts if part and part[0].lower() not in _NOT_COLUMNS]


def _groups(text: str, dialect: str) -> Iterator[list[list[str]]]:
    """The tokens of each item of each bracketed list, as in `(1, 'a'), (2, 'b')`."""
    items: list[list[str]] = []
    depth = 0
    for token in (found[0] for found in tokens(text, dialect)):
        depth += (token == "(") - (token == ")")
        if depth == 1 and token in "(,":
            items = [*(items if token == "," else ()), []]
        elif depth:
            items[-1].append(token)
        elif token == ")":
            yield items
        elif token != ",":
            return


def _value(cell: list[str], dialect: str) -> Json:
    texts = [token[1:-1].replace("''", "'") for token in cell if token.startswith("'")]
    if texts and cell[0].lower() == "replace":  # How sqlite3 writes a text with line breaks.
        return texts[0].replace("\\n", "\n").replace("\\r", "\r")
    if texts:
        return _unescaped(texts[0]) if dialect == "mysql" or cell[0].lower() in ("e", "unistr") else texts[0]
    word = "".join(cell)
    if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", word, re.IGNORECASE):
        return int(word) if word.lstrip("-+").isdigit() else float(word)
    return _WORDS.get(word.lower(), word)


def _unescaped(text: str) -> str:
    return re.sub(
        r"\\(u[0-9a-f]{4}|.)", lambda m: chr(int(m[1][1:], 16)) if m[1][1:] else _ESCAPES.get(m[1], m[1]), text
    )
