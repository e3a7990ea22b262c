"""An episode's records: a shared, read-only base under a private overlay of changed rows.

Rows and layers are never changed in place. A fork therefore shares all that it has with its parent, which makes
forks, snapshots and rollbacks cost the same whatever the size of the base.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, dig, key_text

Row: TypeAlias = dict[str, Json]
Key: TypeAlias = str

RESERVED = "__"
"""How the names of toolfarm's own tables start. They last like any other, but are in no diff and no export."""

# Up to this size a table's merged rows are kept with its layer; beyond it they would cost each episode a copy.
_KEEP_MERGED = 256


@dataclass(frozen=True)
class TableSpec:
    """A record type."""

    name: str
    key: tuple[str, ...]
    """The fields that identify a row. A table without any holds a single row."""
    incidental: bool = False
    """It lasts in the episode, like a login, but is in no diff."""
    complete: bool = True
    """The recordings are believed to have shown every row."""
    references: dict[str, str] = field(default_factory=dict)
    """For a dotted field path, the table whose keys it holds."""
    unseen: frozenset[Key] = frozenset()
    """Keys that other records refer to, but whose own record was never shown."""
    marks: tuple[str, ...] = ()
    """Fields that reading sets, such as a read mark. Like incidental tables, they are in no diff."""

    def key_of(self, row: Row) -> Key:
        if len(self.key) == 1:
            return key_text(row.get(self.key[0], ABSENT))
        return KEY_SEPARATOR.join([key_text(row.get(name, ABSENT)) for name in self.key])


class Specs(dict[str, TableSpec]):
    """Record types by name. An episode's SQL may make further tables, of which no more is known than their rows."""

    def __missing__(self, name: str) -> TableSpec:
        return TableSpec(name, ("_key",), incidental=name.startswith(RESERVED))


class Change(NamedTuple):
    table: str
    key: Key
    before: Row | None
    after: Row | None


@dataclass(frozen=True)
class Elapsed:
    """What went before the initial state of a farm that starts where its log ends. Ids and times go on from there."""

    ticks: int = 0
    added: dict[str, int] = field(default_factory=dict)
    clock: int = 0
    """A time just after the last write, in seconds since 1970."""


_NOTHING_ELAPSED = Elapsed()


class Base:
    """The initial rows, loaded and indexed on first use."""

    def __init__(
        self, specs: dict[str, TableSpec], load: Callable[[str], dict[Key, Row]], elapsed: Elapsed = _NOTHING_ELAPSED
    ) -> None:
        self.specs = specs
        self.elapsed = elapsed
        self._load = load
        self._rows: dict[str, dict[Key, Row]] = {}
        self._indexes: dict[tuple[str, str], dict[str, list[Key]]] = {}
        self._positions: dict[str, dict[Key, int]] = {}

    def rows(self, table: str) -> dict[Key, Row]:
        rows = self._rows.get(table)
        if rows is None:
            rows = self._rows[table] = self._load(table)
        return rows

    def index(self, table: str, path: str) -> dict[str, list[Key]]:
        """Keys by the case-folded text of one field."""
        index = self._indexes.get((table, path))
        if index is None:
            index = {}
            for key, row in self.rows(table).items():
                index.setdefault(_folded(dig(row, path)), []).append(key)
            self._indexes[table, path] = index
        return index

    def positions(self, table: str) -> dict[Key, int]:
        if table not in self._positions:
            self._positions[table] = {key: position for position, key in enumerate(self.rows(table))}
        return self._positions[table]


def _folded(value: Json) -> str:
    return key_text(value).lower()


@dataclass(slots=True)
class Layer:
    """What an episode did to one table."""

    changed: dict[Key, Row]
    gone: frozenset[Key] = frozenset()
    """Keys that were deleted. One that is in `changed` too was made anew, and so comes last."""
    added: int = 0
    mark: int = 0
    """A digest of the calls that led here."""
    merged: dict[Key, Row] | None = None


_UNTOUCHED = Layer({})
_NO_LAYERS: Mapping[str, Layer] = {}


class State:
    """The records of one environment in one episode."""

    __slots__ = ("base", "layers", "seed", "ticks")

    def __init__(self, base: Base, seed: int = 0) -> None:
        self.base = base
        self.seed = seed
        self.layers = _NO_LAYERS
        self.ticks = 0
        """How many calls have changed something. Ids and the clock follow it, so extra reads shift neither."""

    def fork(self) -> State:
        twin = State(self.base, self.seed)
        twin.layers, twin.ticks = self.layers, self.ticks
        return twin

    def layer(self, table: str) -> Layer:
        return self.layers.get(table, _UNTOUCHED)

    def get(self, table: str, key: Key) -> Row | None:
        layer = self.layers.get(table)
        if layer is not None:
            if key in layer.changed:
                return layer.changed[key]
            if key in layer.gone:
                return None
        return self.base.rows(table).get(key)

    def rows(self, table: str) -> dict[Key, Row]:
        """Every row, in stored order. The caller must not change the result."""
        layer = self.layers.get(table)
        if layer is None:
            return self.base.rows(table)
        if layer.merged is not None:
            return layer.merged
        merged = dict(self.base.rows(table))
        for key in layer.gone:
            merged.pop(key, None)
        merged.update(layer.changed)
        if len(merged) <= _KEEP_MERGED:
            layer.merged = merged
        return merged

    def having(self, table: str, path: str, value: Json) -> list[Row]:
        """The rows whose field equals the value but for case, in stored order, found through an index."""
        wanted, rows = _folded(value), self.base.rows(table)
        keys = self.base.index(table, path).get(wanted, [])
        layer = self.layers.get(table)
        if layer is None:
            return [rows[key] for key in keys]
        found = {key: rows[key] for key in keys if key not in layer.changed and key not in layer.gone}
        changed = {key: row for key, row in layer.changed.items() if _folded(dig(row, path)) == wanted}
        found.update(changed)
        if not any(key in rows for key in changed):
            return list(found.values())
        positions = self.base.positions(table)
        order = sorted(found, key=lambda key: len(rows) if key in layer.gone else positions.get(key, len(rows)))
        return [found[key] for key in order]

    def put(self, table: str, key: Key, row: Row) -> None:
        old = self.layer(table)
        added = old.added + (self.get(table, key) is None)
        self._set(table, Layer({**old.changed, key: row}, old.gone, added, old.mark))

    def delete(self, table: str, key: Key) -> None:
        old = self.layer(table)
        changed = {other: row for other, row in old.changed.items() if other != key}
        self._set(table, Layer(changed, old.gone | {key}, old.added, old.mark))

    def _set(self, table: str, layer: Layer) -> None:
        self.layers = {**self.layers, table: layer}

    def commit(self, after: State, call: bytes) -> None:
        """Take over what a call did to a fork of this state."""
        if after.layers is self.layers:
            return
        for table, layer in after.layers.items():
            if layer is not self.layers.get(table):
                layer.mark = zlib.crc32(call, layer.mark + 1)
        self.layers = after.layers
        self.ticks += 1

    def is_change(self, change: Change) -> bool:
        """Whether this belongs in a diff."""
        spec, before, after = self.base.specs.get(change.table), change.before, change.after
        if spec is None:  # toolfarm's own, or made by the episode's SQL
            return before != after and not change.table.startswith(RESERVED)
        if spec.incidental or before == after:
            return False
        if not spec.marks or before is None or after is None:
            return True
        return any(before.get(name, ABSENT) != after.get(name, ABSENT) for name in {*before, *after} - {*spec.marks})

    def diff(self) -> list[Change]:
        """How the records differ from the base."""
        changes = []
        for table, layer in self.layers.items():
            rows = self.base.rows(table)
            for key in (*layer.changed, *sorted(layer.gone - layer.changed.keys())):
                changes.append(Change(table, key, rows.get(key), layer.changed.get(key)))
        return [change for change in changes if self.is_change(change)]
