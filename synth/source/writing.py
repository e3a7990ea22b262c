"""Writing a farm as text, and replacing single definitions in text that a person has written."""

from __future__ import annotations

import ast
import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.rules.printer import show, show_definition, show_helper
from toolfarm.environments.rules.syntax import helpers_used
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.synth.source.reading import LAYOUTS, ODD_KEY, RULES, TABLE_DEFAULTS, TABLES, Files, read_files, rows_file
from toolfarm.synth.source.source import Name, Source

HELPERS = f"{RULES}/helpers.txt"
_WIDTH = 110


class Definition(NamedTuple):
    path: str
    text: str
    """With the comments above it."""


def write_source(source: Source, homes: Mapping[str, str]) -> Files:
    """`homes` gives the name of the file of rules for each operation."""
    return files_of(definitions_of(source, homes)) | write_rows(source)


def definitions_of(source: Source, homes: Mapping[str, str]) -> dict[Name, Definition]:
    found = {("table", name): Definition(TABLES, _table(spec)) for name, spec in source.tables.items()}
    for name, layout in source.layouts.items():
        found["layout", name] = Definition(LAYOUTS, _layout(name, layout, source))
    for helper in helpers_used([statement for rule in source.rules.values() for statement in rule]):
        found["helper", helper.name] = Definition(HELPERS, show_helper(helper))
    for name in source.operations:
        found["rule", name] = Definition(
            f"{RULES}/{homes[name]}.txt", show_definition(name, source.rules.get(name, []))
        )
    return found


def files_of(definitions: Mapping[Name, Definition]) -> Files:
    texts: dict[str, list[str]] = defaultdict(list, {TABLES: [], LAYOUTS: []})
    for path, text in definitions.values():
        texts[path].append(text.strip("\n") + "\n")
    return {path: {TABLES: "", LAYOUTS: "\n"}.get(path, "\n\n").join(parts) for path, parts in texts.items()}


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def replace_files(folder: Path, files: Mapping[str, str]) -> None:
    for name in read_files(folder).keys() - files.keys():
        (folder / name).unlink()
    write_files(folder, files)


def write_rows(source: Source) -> Files:
    return {rows_file(name): rows_text(rows, source.tables[name]) for name, rows in source.rows.items() if rows}


def rows_text(rows: Mapping[Key, Row], spec: TableSpec) -> str:
    def line(key: Key, row: Row) -> str:
        is_plain = all(name in row for name in spec.key) and spec.key_of(row) == key
        return json_line(row if is_plain else {ODD_KEY: key, **row})

    return "".join(map(line, rows, rows.values()))


def json_line(value: Json) -> str:
    """Readable, but with escapes for what UTF-8 cannot hold."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"


def definitions_in(files: Mapping[str, str]) -> dict[Name, Definition]:
    """The definitions in text that is known to parse, each with its own comments and spacing."""
    return {
        name: Definition(path, part)
        for path, text in files.items()
        if path.endswith(".txt")
        for name, part, _ in statements_in(text)
    }


def statements_in(text: str) -> Iterator[tuple[Name, str, ast.stmt]]:
    lines, statements = text.split("\n"), ast.parse(text).body
    start = 0
    for statement in statements:
        end = len(lines) if statement is statements[-1] else statement.end_lineno or statement.lineno
        yield _name(statement), "\n".join(lines[start:end]), statement
        start = end


def _name(statement: ast.stmt) -> Name:
    match statement:
        case ast.FunctionDef(name, decorator_list=[ast.Name("helper")]):
            return "helper", name
        case ast.FunctionDef(decorator_list=[ast.Call(_, [ast.Constant(str() as name)])]) | ast.FunctionDef(name):
            return "rule", name
        case ast.Expr(ast.Call(ast.Name(word), [ast.Constant(str() as name), *_])):
            return word, name
    return "", ""


def _table(spec: TableSpec) -> str:
    options = {"key": spec.key} | {
        name: value for name, default in TABLE_DEFAULTS.items() if (value := getattr(spec, name)) != default
    }
    plain = {name: sorted(it) if isinstance(it, frozenset) else it for name, it in options.items()}
    parts = [_value(spec.name), *(f"{name}={_value(value, '    ')}" for name, value in plain.items())]
    flat = f"table({', '.join(parts)})\n"
    return flat if len(flat) <= _WIDTH else "table(\n" + "".join(f"    {part},\n" for part in parts) + ")\n"


def _layout(name: str, layout: JsonObject, source: Source) -> str:
    users = [
        operation.name
        for operation in source.operations.values()
        if any(layout == {part: value for part, value in one.items() if part != "name"} for one in operation.layouts)
    ]
    comment = textwrap.shorten(f"# Results of {', '.join(users)}", _WIDTH, placeholder=" and more")
    return f"{comment}\n" * bool(users) + f"layout({_value(name)}, {_value(layout)})\n"


def _value(value: Json, indent: str = "") -> str:
    value = list(value) if isinstance(value, tuple) else value
    flat, inner = show(("lit", value)), indent + "    "
    if len(indent) + len(flat) <= _WIDTH or type(value) not in (dict, list):
        return flat
    if type(value) is dict:
        return "{\n" + "".join(f"{inner}{_value(k)}: {_value(v, inner)},\n" for k, v in value.items()) + indent + "}"
    lines = [""]
    for item in (f"{_value(item, inner)}," for item in value):
        fits = item[0] not in "{[" and len(inner) + len(lines[-1]) + len(item) < _WIDTH
        lines[-1:] = [f"{lines[-1]} {item}".lstrip()] if fits else [lines[-1], item]
    return "[\n" + "".join(f"{inner}{line}\n" for line in lines if line) + indent + "]"
