"""An object whose keys are ids and whose values are records is a listing like any other, and is read as a list."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolfarm.common.values import Json, JsonObject, key_text
from toolfarm.common.words import free_name
from toolfarm.environments.codecs import Layout
from toolfarm.synth.learn.priors import is_id

_DEPTH = 3
_ENVELOPE = 4
"""An object with more fields than this is a record, and no part of an envelope."""


def list_indexes(readings: Sequence[tuple[Layout, Json]]) -> list[tuple[Layout, Json]]:
    """The readings of one operation's successes. An index in or beside a record stays, as one of its values."""
    values = [value for _, value in readings]
    for path, found in list(_indexes(values, ()))[:1]:
        index = _key_field(found) | {"at": list(path)}
        return [(layout | {"index": index}, _listed(value, path, index)) for layout, value in readings]
    return list(readings)


def _indexes(values: list[Json], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[JsonObject]]]:
    if not all(type(value) is dict for value in values):
        return
    records = [item for value in values for item in value.values()]
    if records and all(type(item) is dict and item for item in records):
        shapes, keys = {frozenset(item) for item in records}, {frozenset(value) for value in values}
        is_alike = len(frozenset.intersection(*shapes)) > max(1, len(frozenset.union(*shapes)) / 3)
        is_data = len(keys) > 1 or all(any(map(str.isdigit, key)) for key in values[0])
        if is_alike and is_data and max(map(len, values)) > 1:
            yield path, values
            return
    names = [name for name in values[0] if all(name in value for value in values)]
    for name in names if len(path) < _DEPTH and not any(map(is_id, names)) else ():
        if not any(type(part) is dict and len(part) > _ENVELOPE for at, part in values[0].items() if at != name):
            yield from _indexes([value[name] for value in values], (*path, name))


def _key_field(indexes: list[JsonObject]) -> JsonObject:
    """The field that repeats each record's key, or else one to add for it."""
    entries = [entry for index in indexes for entry in index.items()]
    for name in entries[0][1]:
        if all(key_text(record.get(name)) == key for key, record in entries):
            return {"by": name}
    is_number = all(key.isdecimal() and key == str(int(key)) for key, _ in entries)
    taken = {name for _, record in entries for name in record}
    return {"by": free_name("id", taken), "adds": "number" if is_number else "text"}


def _listed(value: Json, path: tuple[str, ...], index: JsonObject) -> Json:
    if path:
        return value | {path[0]: _listed(value[path[0]], path[1:], index)}
    kind = {"number": int, "text": str}.get(index.get("adds", ""))
    return [({index["by"]: kind(key)} if kind else {}) | record for key, record in value.items()]
