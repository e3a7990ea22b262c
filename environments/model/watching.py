"""A state that notes which records a rule looks at."""

from __future__ import annotations

from dataclasses import dataclass, field

from toolfarm.common.values import Json
from toolfarm.environments.store.state import Key, Row, State


@dataclass(slots=True)
class Reads:
    """What one call looked at, by table."""

    asked: dict[str, dict[Key, Row | None]] = field(default_factory=dict)
    """The keys that it looked up, with the record that each had the first time."""
    searched: dict[str, list[tuple[str, Json, list[Row]]]] = field(default_factory=dict)
    """Its searches for one value of a field: the field, the value and the records found."""
    scanned: set[str] = field(default_factory=set)

    def tables(self) -> set[str]:
        return self.asked.keys() | self.searched.keys() | self.scanned


class Watched(State):
    """A fork of a state. It and its own forks add to one `Reads`."""

    __slots__ = ("reads",)

    def __init__(self, state: State, reads: Reads) -> None:
        super().__init__(state.base, state.seed)
        self.layers, self.ticks, self.reads = state.layers, state.ticks, reads

    def fork(self) -> State:
        return Watched(self, self.reads)

    def get(self, table: str, key: Key) -> Row | None:
        row = super().get(table, key)
        self.reads.asked.setdefault(table, {}).setdefault(key, row)
        return row

    def rows(self, table: str) -> dict[Key, Row]:
        self.reads.scanned.add(table)
        return super().rows(table)

    def having(self, table: str, path: str, value: Json) -> list[Row]:
        found = super().having(table, path, value)
        self.reads.searched.setdefault(table, []).append((path, value, found))
        return found
