"""A farm's records by path: `requester_id.name` follows a reference, and a path through a list gives a list."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import TypeAlias

from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.store.state import Row
from toolfarm.synth.tasks.values import folded, name_words

Place: TypeAlias = tuple[str, str]
"""A table and a key."""
Flat: TypeAlias = dict[str, Json]
"""A record's scalars, and lists of scalars, by path."""

_MOST_ROWS = 2000
"""Of one table, in an index."""
_TYPING = frozenset({"type", "kind", "object", "entity", "collection", "table", "worksheet", "sheet"})
_BOOKKEEPING = ("_unsure", "_step")


def is_keyed(value: Json) -> bool:
    """Whether an object is really a list, whose items go by their ids."""
    return (
        type(value) is dict
        and bool(value)
        and all(type(part) is dict and key in map(key_text, part.values()) for key, part in value.items())
    )


def members(value: Json) -> list[Json]:
    """A list's items, or a lone value as a list. Nothing is an empty list."""
    return value if type(value) is list else [] if value is None or value is ABSENT or value == "" else [value]


def stored(record_type: str) -> str:
    """The table that holds a type of record."""
    return record_type.partition(":")[0]


class Records:
    """The records of one episode as they are now."""

    def __init__(self, farm: Farm, episode: Episode | None = None) -> None:
        self.farm, self.episode = farm, episode or farm.episode()
        self.homes = {table: name for name, each in farm.environments.items() for table in each.model.tables}
        self.specs = {table: farm.environments[name].model.tables[table] for table, name in self.homes.items()}
        self._flat: dict[int, tuple[Row, Flat]] = {}

    def on(self, episode: Episode) -> Records:
        """The same farm's records in another episode."""
        twin = Records.__new__(Records)
        twin.__dict__ |= {"farm": self.farm, "homes": self.homes, "specs": self.specs, "splits": self.splits}
        twin.episode, twin._flat = episode, {}
        return twin

    def rows(self, table: str) -> dict[str, Row]:
        return self.episode.state(self.homes[table]).rows(table)

    def get(self, table: str, key: Json) -> Row | None:
        return self.episode.state(self.homes[table]).get(table, key_text(key)) if table in self.homes else None

    @cached_property
    def splits(self) -> dict[str, str]:
        """For a table that holds records of several types, the field that says which."""
        found = ((table, _split(list(islice(self.rows(table).values(), 300)))) for table in self.specs)
        return {table: field for table, field in found if field}

    def type_of(self, table: str, row: Row) -> str:
        """The table's name, and if it holds several types, a colon and the row's."""
        return f"{table}:{row.get(self.splits[table])}" if table in self.splits else table

    def of_type(self, name: str) -> dict[str, Row]:
        table = stored(name)
        return {key: row for key, row in self.rows(table).items() if self.type_of(table, row) == name}

    def follow(
        self, table: str, row: Row, path: str, note: Callable[[str, Row, str, Json], None] | None = None
    ) -> Json:
        """The value at a path. `note` is told of each record, path within it and value on the way."""
        return self._follow(table, row, row, [], path.split("."), note)

    def _follow(
        self,
        table: str,
        row: Row,
        value: Json,
        behind: list[str],
        ahead: list[str],
        note: Callable[[str, Row, str, Json], None] | None,
    ) -> Json:
        if ahead and behind and (type(value) is list or (is_keyed(value) and ahead[0] not in value)):
            items = value.values() if isinstance(value, dict) else value
            found = [self._follow(table, row, item, behind, ahead, note) for item in items]
            return [each for part in found for each in members(part)]
        if ahead and type(value) is dict:
            return self._follow(table, row, value.get(ahead[0], ABSENT), [*behind, ahead[0]], ahead[1:], note)
        if note is not None:
            note(table, row, ".".join(behind), value)
        if not ahead:
            return value
        target = self.specs[table].references.get(".".join(behind), "")
        other = self.get(target, value)
        return ABSENT if other is None else self._follow(target, other, other, [], ahead, note)

    def flat(self, table: str, row: Row) -> Flat:
        """Its own values, and those of the records up to two references away."""
        if id(row) not in self._flat:
            self._flat[id(row)] = row, self._flatten(table, row, 2)
        return self._flat[id(row)][1]

    def _flatten(self, table: str, row: Row, hops: int) -> Flat:
        flat = own_values(row)
        for path, target in self.specs[table].references.items() if hops else ():
            value = flat.get(path)
            others = [other for key in members(value)[:20] if (other := self.get(target, key)) is not None]
            if type(value) is not list:
                for other in others:
                    flat |= {f"{path}.{at}": each for at, each in self._flatten(target, other, hops - 1).items()}
            elif hops == 2:
                for at, each in (pair for other in others for pair in own_values(other).items()):
                    flat[f"{path}.{at}"] = [*flat.get(f"{path}.{at}", ()), *members(each)]
        return flat

    @cached_property
    def holders(self) -> dict[str, list[Place]]:
        """The records that have a value, by the value."""
        holders: dict[str, list[Place]] = defaultdict(list)
        for table, spec in self.specs.items():
            for key, row in islice(self.rows(table).items(), 0 if spec.incidental else _MOST_ROWS):
                values = (each for value in own_values(row).values() for each in members(value))
                for text in dict.fromkeys(folded(each) for each in values if type(each) is not bool):
                    holders[text].append((table, key))
        return holders


def _split(rows: list[Row]) -> str | None:
    """A field of every row, whose value says which other fields the row has."""
    shapes = [frozenset(own_values(row)) for row in rows]
    best, least = None, 0.0
    for name in rows[0] if len(set(shapes)) > 1 else ():
        words = {*name_words(name)}
        if words & _TYPING and all(type(row.get(name)) is str for row in rows):
            groups: dict[str, set[str]] = defaultdict(set)
            for row, shape in zip(rows, shapes):
                groups[row[name]] |= shape
            whole = len(set().union(*shapes))
            missing = sum(1 - len(groups[row[name]]) / whole for row in rows) / len(rows)
            if missing > max(least, 0.25):
                best, least = name, missing
    return best


def own_values(row: Json) -> Flat:
    flat: Flat = {}
    for path, value, is_listed in _values(row, "", False):
        if is_listed:
            flat[path] = [*members(flat.get(path)), *members(value)]
        else:
            flat[path] = value
    return flat


def _values(value: Json, path: str, is_listed: bool) -> Iterator[tuple[str, Json, bool]]:
    if type(value) is list or (path and is_keyed(value)):
        if not value:
            yield path, None, True
        for item in value if type(value) is list else value.values():
            yield from _values(item, path, True)
    elif type(value) is dict:
        for name, part in value.items():
            if "." not in name and name not in _BOOKKEEPING:
                yield from _values(part, f"{path}.{name}" if path else name, is_listed)
    else:
        yield path, value, is_listed
