"""The records that results have shown, read without a farm, as a stock of values for later arguments."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject, key_text, leaves
from toolfarm.common.words import words
from toolfarm.replay.files.values import too_deep
from toolfarm.replay.refusals import reads_as_refusal
from toolfarm.replay.trace import result_text
from toolfarm.synth.learn import priors

MAX_TEXT = 200
"""Longer values are no use as arguments."""
MAX_RECORDS = 2000
"""How many records one result may add."""
_WRAPPERS = frozenset(["result", "data", "item", "value", "row", "record", "field", "content"])
_LABELLED = re.compile(r"""(?:^|[,;|(]\s*)[\s*#>-]*([A-Za-z][\w ]{0,24}?)\**\s*[:=]\**\s+([^,;|\n]+)""")
_ID = re.compile(r"(?<![\w.:/-])(?:#(\d+)|(?!\d{4}-\d\d-)(?=[\w-]*\d)(?=[\w-]*[A-Za-z])(\w[\w-]{2,}))")
_QUOTED = re.compile(r"""(?<!\w)(['"`])([^'"`\n]{1,80})\1(?!\w)""")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)]|\[\w+\])\s+")

Column: TypeAlias = tuple[str, str]
"""A kind of record, and one of its fields."""


@dataclass(slots=True)
class Record:
    kind: str
    fields: dict[str, list[Json]]
    """A field's scalar, or the scalars in its list."""
    key: str = ""

    def texts(self) -> list[str]:
        return [key_text(value) for values in self.fields.values() for value in values]


def decode(result: JsonObject) -> Json:
    blocks = [_decoded(block["text"]) for block in result.get("content", ()) if isinstance(block.get("text"), str)]
    value = blocks[0] if len(blocks) == 1 else blocks
    structured = result.get("structuredContent")
    if isinstance(structured, dict) and len(structured) > 1 and all(isinstance(block, str) for block in blocks):
        return value if too_deep(structured) else structured
    return value


def _decoded(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        return text if too_deep([value := json.loads(text)]) else value
    if text.startswith(("{", "[")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return json.loads(json.dumps(ast.literal_eval(text), default=list))
    return text


def is_refusal(result: JsonObject, value: Json) -> bool:
    return bool(result.get("isError")) or reads_as_refusal(value)


def is_empty(result: JsonObject, value: Json) -> bool:
    """Whether a success has nothing in it, as when a search finds nothing."""
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        rest = [name for name, item in value.items() if not isinstance(item, list)]
        return bool(lists) and not any(lists) and all(priors.is_bookkeeping(name) or name == "query" for name in rest)
    return value in ([], None) or bool(
        re.match(r"(?i)\W*(no|0) \w+( \w+)* ?(found|match\w*)?\W*$", result_text(result))
    )


def records_in(value: Json, kind: str) -> Iterator[Record]:
    if isinstance(value, str):
        yield from _prose_records(value, kind)
    elif isinstance(value, list):
        for item in value:
            yield from [Record(kind, {"name": [item]})] if _is_label(item) else records_in(item, kind)
    elif isinstance(value, dict):
        fields = {}
        for name, item in value.items():
            if isinstance(item, dict) or (isinstance(item, list) and any(isinstance(one, dict) for one in item)):
                is_id = bool(re.search(r"\d", name)) and isinstance(item, dict)
                inner = kind if is_id or _WRAPPERS.issuperset(words(name)) else " ".join(words(name))
                yield from records_in({"id": name, **dict(item)} if is_id else item, inner)
            elif usable := [leaf for leaf in leaves(item) if _is_usable(leaf)]:
                fields[name] = usable
        if fields:
            yield Record(kind, fields)


def _is_usable(leaf: Json) -> bool:
    return type(leaf) in (int, float) or (type(leaf) is str and 0 < len(leaf) <= MAX_TEXT)


def _is_label(item: Json) -> bool:
    return _is_usable(item) and "\n" not in str(item)


def _prose_records(text: str, kind: str) -> Iterator[Record]:
    """Labelled lines that follow one another are one record, until a label comes again."""
    fields: dict[str, list[Json]] = {}
    for line in text.splitlines():
        found: dict[str, list[Json]] = {}
        for label, said in _LABELLED.findall(line):
            found.setdefault("_".join(words(label)), []).append(said.strip(" '\")*"))
        if ids := [number or token for number, token in _ID.findall(line)]:
            found.setdefault("id", ids)
        if quoted := [match[2] for match in _QUOTED.finditer(line)]:
            found.setdefault("name", quoted)
        elif not found.keys() - {"id"} and (_BULLET.match(line) or len(line.split()) == 1):
            found["name"] = [_BULLET.sub("", line).strip()]
        found = {name: kept for name, values in found.items() if (kept := list(filter(_is_usable, values)))}
        if fields and (not found or found.keys() & fields.keys()):
            yield Record(kind, fields)
            fields = {}
        fields |= found
    if fields:
        yield Record(kind, fields)


class Stock:
    """The latest sighting of each record."""

    def __init__(self, earlier: Stock | None = None) -> None:
        self._kinds: dict[str, dict[str, Record]] = {}
        self.columns: dict[Column, dict[str, Record]] = {}
        """For each column, the records that have it."""
        if earlier:
            self._kinds = {kind: dict(records) for kind, records in earlier._kinds.items()}
            self.columns = {column: dict(records) for column, records in earlier.columns.items()}

    def add(self, record: Record) -> bool:
        """Whether the record, or one of its fields, is new."""
        single = [name for name, values in record.fields.items() if len(values) == 1]
        likeness = {name: priors.key_likeness(name, record.kind) for name in single}
        best = max(single, key=likeness.__getitem__, default="")
        # Another record's id is no key, unless it comes first, as keys do.
        if name := best if likeness.get(best, 0) >= 2 else next((one for one in single[:1] if likeness[one]), ""):
            record.key = key_text(record.fields[name][0])
        identity = record.key or repr(record.fields)
        records = self._kinds.setdefault(record.kind, {})
        earlier = records[identity].fields if identity in records else {}
        records[identity] = merged = Record(record.kind, earlier | record.fields, record.key)
        for name in merged.fields:
            self.columns.setdefault((record.kind, name), {})[identity] = merged
        return len(merged.fields) > len(earlier)

    def values(self, column: Column) -> list[Json]:
        records = self.columns.get(column, {}).values()
        return list(dict.fromkeys(value for record in records for value in record.fields[column[1]]))
