"""Reading the text of a farm. Every mistake names its file and line, and nothing is run as code."""

from __future__ import annotations

import ast
import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeAlias
from urllib.parse import quote

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs import encoder
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.model.toolset import did_you_mean
from toolfarm.environments.rules.parser import parse_files
from toolfarm.environments.rules.syntax import Block
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.errors import RuleError, ToolfarmError
from toolfarm.synth.source.source import Name, Source, layout_of, results_of

Files: TypeAlias = dict[str, str]
"""Text by path within the folder."""

TABLES, LAYOUTS, RULES, ROWS = "tables.txt", "layouts.txt", "rules", "rows"
ODD_KEY = "$key"
"""In a line of rows, the record's key if its fields do not give it."""
TABLE_DEFAULTS = {name: value for name, value in vars(TableSpec("", ())).items() if name not in ("name", "key")}
_TABLE = 'table("NAME", key=["FIELD", ...])'
_LAYOUT = 'layout("NAME", {"format": "json", "error": False})'
_FORMATS = ("json", "repr", "yaml", "csv", "prose", "text", "raw", "parts")


class Declaration(NamedTuple):
    place: str
    name: str
    arguments: list[Json]
    options: JsonObject


def fail(place: str, cause: str, hint: str) -> NoReturn:
    raise RuleError(f"{place}: {cause}.", hint)


def rows_file(table: str) -> str:
    return f"{ROWS}/{quote(table, safe='')}.jsonl"


def read_files(folder: Path) -> Files:
    """The files that are source. Others, such as an author's scripts, are passed over."""
    paths = [
        folder / TABLES,
        folder / LAYOUTS,
        *sorted(folder.glob(f"{RULES}/[!.]*.txt")),
        *sorted(folder.glob(f"{ROWS}/[!.]*.jsonl")),
    ]
    files = {}
    for path in paths:
        name = path.relative_to(folder).as_posix()
        try:
            files[name] = path.read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            fail(str(path), "the file is missing", "Put it back, or write a new folder with `toolfarm edit`.")
        except UnicodeDecodeError as error:
            fail(name, f"this is not UTF-8 text (byte {error.start})", "Save it as UTF-8.")
    return files


def read_source(files: Mapping[str, str], operations: dict[str, Operation]) -> Source:
    source = Source(operations, {}, {}, {}, {})
    for one in _declarations(files[TABLES], TABLES, "table", _TABLE):
        _claim(source, ("table", one.name), one.place)
        source.tables[one.name] = _table(one)
    for name, spec in source.tables.items():
        for target in spec.references.values():
            if target not in source.tables:
                hint = f"{did_you_mean(target, source.tables)}Declare it, or remove the reference."
                fail(source.places["table", name], f"{name} refers to {target!r}, which is no table", hint)
        source.rows[name] = _rows(files.get(rows_file(name), ""), spec)
    declared = {rows_file(name) for name in source.tables}
    for path in files:
        if path.startswith(f"{ROWS}/") and path not in declared:
            fail(f"{path}:1", "these rows belong to no table", f"Add {_TABLE} to {TABLES}, or delete the file.")
    for one in _declarations(files[LAYOUTS], LAYOUTS, "layout", _LAYOUT):
        _claim(source, ("layout", one.name), one.place)
        source.layouts[one.name] = _layout(one)
    texts = {path: text for path, text in files.items() if path.startswith(f"{RULES}/")}
    for rule in parse_files(texts, source.tables, source.layouts):
        place = f"{rule.source}:{rule.line}"
        if rule.operation not in operations:
            hint = f"{did_you_mean(rule.operation, operations)}If it is a helper, put @helper on the line above."
            fail(place, f"there is no operation {rule.operation!r}", hint)
        _claim(source, ("rule", rule.operation), place)
        source.rules[rule.operation] = rule.statements
        _check_layouts(rule.statements, source, place)
    return source


def _claim(source: Source, name: Name, place: str) -> None:
    if name in source.places:
        fail(place, f"the {name[0]} {name[1]} is also at {source.places[name]}", "Keep one.")
    source.places[name] = place


def _check_layouts(rule: Block, source: Source, place: str) -> None:
    for name in map(layout_of, results_of(rule)):
        if name not in source.layouts:
            hint = f'Give that return `layout="NAME"`, or add a layout named "{name}" to {LAYOUTS}.'
            fail(place, f"{name}(...) without a layout uses the one named {name!r}, and there is none", hint)


def _declarations(text: str, path: str, word: str, example: str) -> Iterator[Declaration]:
    hint = f"Write {example}, with plain values as in Python."
    try:
        statements = ast.parse(text).body
    except SyntaxError as error:
        fail(f"{path}:{error.lineno or 1}", error.msg, hint)
    except (ValueError, RecursionError, MemoryError):
        fail(path, "it is nested too deeply, or is not text", hint)
    for statement in statements:
        place = f"{path}:{statement.lineno}"
        match statement:
            case ast.Expr(ast.Call(ast.Name(called), [ast.Constant(str() as name), *rest], keywords)) if called == word:
                options = {str(keyword.arg): literal(keyword.value, path) for keyword in keywords}
                yield Declaration(place, name, [literal(argument, path) for argument in rest], options)
            case _:
                fail(place, f"this is not a {word}", hint)


def literal(node: ast.expr, path: str) -> Json:
    try:
        return json.loads(json.dumps(ast.literal_eval(node)))
    except (ValueError, TypeError):
        hint = "Use texts in quotes, numbers, lists, objects, True, False and None."
        fail(f"{path}:{node.lineno}", f"`{ast.unparse(node)[:60]}` is not a plain value", hint)


def _table(declared: Declaration) -> TableSpec:
    place, name, arguments, options = declared
    if not name.isidentifier():
        fail(place, f"rules could not name a table {name!r}", "Use letters, digits and underscores.")
    if arguments or "key" not in options:
        fail(place, f"{name} needs `key=`", f"Write {_TABLE}. A table of a single row has key=[].")
    given: JsonObject = {}
    for option, value in options.items():
        default = () if option == "key" else TABLE_DEFAULTS.get(option, dataclasses.MISSING)
        if default is dataclasses.MISSING:
            fail(place, f"a table has no option {option!r}", f"There are key, {', '.join(TABLE_DEFAULTS)}.")
        if isinstance(default, tuple | frozenset):
            if type(value) is not list or not all(type(item) is str for item in value):
                fail(place, f"{option} is a list of texts", f'Write {option}=["...", ...].')
            value = type(default)(value)
        elif default is not None and type(value) is not type(default):
            fail(place, f"{option} has the wrong kind of value", f"Its default is {default!r}.")
        elif option == "references" and not all(type(target) is str for target in value.values()):
            fail(place, "references gives a table's name for each field", 'Write references={"FIELD": "TABLE"}.')
        given[option] = value
    return TableSpec(name, **given)


def _layout(declared: Declaration) -> JsonObject:
    place, _, arguments, options = declared
    if options or len(arguments) != 1 or type(arguments[0]) is not dict:
        fail(place, "a layout is a name and an object", f"Write {_LAYOUT}.")
    layout = {name: value for name, value in arguments[0].items() if name != "name"}
    layout.setdefault("error", False)
    if layout.get("format") not in _FORMATS:
        fail(place, f"there is no format {layout.get('format')!r}", f'"format" is one of {", ".join(_FORMATS)}.')
    if type(layout.get("indent")) is int and layout["format"] == "json":
        layout["indent"] = " " * min(layout["indent"], 16)
    try:
        write = encoder(layout)
        for sample in ({"a": [1]}, [{"a": 1}], "a"):
            write(sample)
    except (ToolfarmError, LookupError, TypeError, ValueError, AttributeError) as error:
        fail(place, f"this layout cannot write a result ({error!r})", "Compare it with another of its format.")
    return layout


def _rows(text: str, spec: TableSpec) -> dict[Key, Row]:
    rows: dict[Key, Row] = {}
    lines: dict[Key, int] = {}
    path = rows_file(spec.name)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{path}:{number}"
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            fail(place, f"this is not JSON ({getattr(error, 'msg', error)})", "Write one object on each line.")
        if type(row) is not dict:
            fail(place, "a row is a JSON object", "Write one object on each line.")
        key = row.pop(ODD_KEY, None)
        if type(key) is not str:
            if missing := [name for name in spec.key if name not in row]:
                hint = f"Add it to each row, or change the key in {TABLES}. To start with no rows, delete the file."
                fail(place, f"the row lacks {missing[0]!r}, which is part of the key of {spec.name}", hint)
            key = spec.key_of(row)
        if key in rows:
            hint = f"Keep one, or add a field that tells them apart to the key in {TABLES}."
            fail(place, f"the row on line {lines[key]} has the key {key!r} too", hint)
        rows[key], lines[key] = row, number
    return rows
