"""Putting a model's reply into the source. Each definition in it takes the place of the one with its name."""

from __future__ import annotations

import ast
import re

from toolfarm.errors import RuleError
from toolfarm.synth.repair.workspace import Draft
from toolfarm.synth.source.reading import LAYOUTS, TABLES, Files, fail, literal, rows_file
from toolfarm.synth.source.writing import HELPERS, Definition, definitions_in, files_of, json_line, statements_in

FORMS = """\
- a rule, a helper, `table(...)` or `layout(...)`, each of which replaces the one of its name, or is added
- `rows("TABLE", [{...}, ...])`, which adds initial rows, or replaces those with the same keys
- `drop("TABLE")`, which removes a table and its rows. Declare it again below to start it afresh"""
_REPLY = "reply"
_FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n(.*?)(?:```|\Z)", re.DOTALL)
_HOMES = {"table": TABLES, "layout": LAYOUTS, "helper": HELPERS, "rule": HELPERS}


def code_in(reply: str) -> str:
    blocks = _FENCE.findall(reply)
    return str(blocks[-1] if blocks else reply).strip().encode(errors="replace").decode() + "\n"


def patched(draft: Draft, code: str, credit: str) -> Files:
    definitions = definitions_in(draft.files)
    rows = {path: text for path, text in draft.files.items() if path.endswith(".jsonl")}
    try:
        statements = list(statements_in(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise RuleError(f"{_REPLY}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}.") from None
    for (kind, name), text, statement in statements:
        place = f"{_REPLY}:{statement.lineno}"
        match statement:
            case _ if kind in _HOMES:
                old = definitions.get((kind, name))
                definitions[kind, name] = Definition(old.path if old else _HOMES[kind], f"# {credit}\n{text.strip()}")
            case _ if kind == "drop":
                definitions.pop(("table", name), None)
                rows.pop(rows_file(name), None)
            case ast.Expr(ast.Call(_, [_, ast.List(items)])) if kind == "rows":
                given = [literal(item, _REPLY) for item in items]
                if not all(type(row) is dict for row in given):
                    fail(place, "a row is an object", "")
                spec = draft.source.tables.get(name)
                lines = [line + "\n" for line in rows.get(rows_file(name), "").split("\n") if line.strip()]
                if spec is not None and len(lines) == len(draft.source.rows[name]) > 0:
                    by_key = dict(zip(draft.source.rows[name], lines))
                    lines = [*(by_key | {spec.key_of(row): json_line(row) for row in given}).values()]
                else:
                    lines += map(json_line, given)
                rows[rows_file(name)] = "".join(lines)
            case _:
                fail(place, "this is no definition", f"A reply holds only:\n{FORMS}")
    return files_of(definitions) | rows
