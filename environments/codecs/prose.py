"""Prose from a template of lines. docs/layouts.md describes the template.

Blank lines and rulers are not lines of the template. They are the gap between two lines, which depends on both: that
is how a service's spacing survives when optional lines come and go.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs.slots import slot_writer

START = "start"
TESTS: dict[str, Callable[[JsonObject, str], bool]] = {
    "true": lambda record, key: bool(record.get(key)),
    "false": lambda record, key: not record.get(key),
    "set": lambda record, key: record.get(key) is not None,
    "unset": lambda record, key: record.get(key) is None,
    "present": lambda record, key: key in record,
}
"""What can decide whether an optional line, or an optional part of one, is shown."""

_Styles: TypeAlias = Callable[[JsonObject], Callable[[Json], str]]
_Phrase: TypeAlias = Callable[[JsonObject, int], str]
_Emit: TypeAlias = Callable[[JsonObject, int, list[str], str], str]
"""Takes a record, its position in its list, the output and the last line's id. Returns the new last line's id."""


def prose_writer(style: JsonObject, styles: _Styles) -> Callable[[Json], str]:
    """Compile a template. `styles` compiles the JSON, repr or YAML that a slot embeds."""
    emit = _lines(style["lines"], styles)
    only, end, sections = style.get("only"), style.get("end", {}), style.get("sections")
    last_gap, gaps = end.get("gap", ""), end.get("after", {})

    def write(value: Json) -> str:
        output: list[str] = []
        record = _record(value, only)
        last = emit(_parted(record, sections) if sections else record, 0, output, START)
        return "".join(output) + str(gaps.get(last, last_gap))

    return write


def _record(value: Json, only: str | None) -> JsonObject:
    return {only: value} if only is not None else value if isinstance(value, dict) else {}


def _parted(record: JsonObject, sections: JsonObject) -> JsonObject:
    """The record with a list for each section, in place of the one list that holds them all."""
    listed = record.get(sections["list"])
    items = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    return record | {
        section: [item | {own: item.get(sections["key"])} for item in items if item.get(sections["by"]) == section]
        for section, own in sections["keys"].items()
    }


def _size(value: Json) -> int:
    return len(value) if isinstance(value, list) else int(value is not None)


def _lines(nodes: Sequence[JsonObject], styles: _Styles) -> _Emit:
    steps = [(_each if "each" in node else _fields if "fields" in node else _line)(node, styles) for node in nodes]

    def emit(record: JsonObject, position: int, output: list[str], last: str) -> str:
        for step in steps:
            last = step(record, position, output, last)
        return last

    return emit


def _line(node: JsonObject, styles: _Styles) -> _Emit:
    name: str = node["id"]
    phrase = _phrase(node["parts"], styles)
    gap, gaps = node.get("gap", "\n"), {START: ""} | node.get("after", {})
    test, key = (TESTS[node["if"][0]], node["if"][1]) if "if" in node else (None, "")

    def emit(record: JsonObject, position: int, output: list[str], last: str) -> str:
        if test and not test(record, key):
            return last
        output += gaps.get(last, gap), phrase(record, position)
        return name

    return emit


def _each(node: JsonObject, styles: _Styles) -> _Emit:
    key, only, body = node["each"], node.get("only"), _lines(node["lines"], styles)

    def emit(record: JsonObject, position: int, output: list[str], last: str) -> str:
        items = record.get(key)
        for index, item in enumerate(items if isinstance(items, list) else [] if items is None else [items]):
            last = body(_record(item, only), index, output, last)
        return last

    return emit


def _fields(node: JsonObject, styles: _Styles) -> _Emit:
    """Lines with no fixed order follow the order of the record's keys."""
    steps = {key: _line(line, styles) for key, line in node["fields"].items()}

    def emit(record: JsonObject, position: int, output: list[str], last: str) -> str:
        for key in record:
            if key in steps:
                last = steps[key](record, position, output, last)
        return last

    return emit


def _phrase(parts: Sequence[Json], styles: _Styles) -> _Phrase:
    pieces = [part if isinstance(part, str) else _part(part, styles) for part in parts]
    return lambda record, position: "".join([p if isinstance(p, str) else p(record, position) for p in pieces])


def _part(part: JsonObject, styles: _Styles) -> _Phrase:
    if "slot" in part:
        write = slot_writer(part, styles(part["style"]) if "style" in part else None)
        return lambda record, position: write(record)
    if "count" in part:
        return lambda record, position: str(_size(record.get(part["count"])))
    if "ordinal" in part:
        return lambda record, position: str(position + part["ordinal"])
    if "plural" in part:
        return lambda record, position: str(part["one"] if _is_one(record.get(part["plural"])) else part["many"])
    test, key, inner = TESTS[part["if"][0]], part["if"][1], _phrase(part["parts"], styles)
    return lambda record, position: inner(record, position) if test(record, key) else ""


def _is_one(value: Json) -> bool:
    return len(value) == 1 if isinstance(value, list) else value in (1, "1")
