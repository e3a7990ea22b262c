"""Putting the sightings together as the rows that every episode starts with."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

from toolfarm.common.values import ABSENT, Json, is_number, key_text, same
from toolfarm.environments.sql.database import UNSURE
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import literal
from toolfarm.environments.sql.parsing import constant, parse
from toolfarm.environments.sql.schema import ROW_NUMBER, Column, Schema, Table
from toolfarm.environments.sql.types import WHOLE, kind_of
from toolfarm.environments.store.state import Row
from toolfarm.synth.sql.cells import stored
from toolfarm.synth.sql.sightings import MAX_COUNTED, Evidence, Past, Sighting, undone

_ROUNDS = 3


@dataclass
class Contents:
    """Of one table."""

    table: Table
    rows: list[Row] = field(default_factory=list)
    is_complete: bool = False
    start: int | None = None
    """The number that its first new row gets, if the recordings show it."""


class _Rows:
    """The rows of one table that have been seen so far, each with only its known cells."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.rows: list[Row] = []
        self.disputed: set[tuple[int, str]] = set()
        self.identifying = table.unique_sets()
        self._having: dict[tuple[str, str], list[Row]] = defaultdict(list)

    def having(self, name: str, value: Json) -> list[Row]:
        return self._having.get((name, key_text(value)), [])

    def find(self, cells: Row) -> Row | None:
        for columns in self.identifying:
            if all(cells.get(name) is not None for name in columns):
                found = [row for row in self.having(columns[0], cells[columns[0]]) if _agree(row, cells, columns)]
                if len(found) == 1 and _agree(
                    found[0], cells, [n for n in self.table.key if n in cells and n in found[0]]
                ):
                    return found[0]
        return None

    def merge(self, row: Row | None, cells: Row) -> Row:
        if row is None:
            self.rows.append(row := {})
        for name, value in cells.items():
            if name not in row:
                row[name] = value
                self._having[name, key_text(value)].append(row)
            elif not same(row[name], value) and str(row[name]).lower() != str(value).lower():
                self.disputed.add((id(row), name))
        return row

    def find_identifying(self) -> None:
        """A text column in which no value has come twice is taken to name a row."""
        self.identifying = self.table.unique_sets()
        for name in self.table.names:
            values = [row[name] for row in self.rows if name in row]
            if len(values) >= 3 and all(type(value) is str for value in values) and len({*values}) == len(values):
                self.identifying += [(name,)] if not values[0][:4].isdigit() else []


def _agree(row: Row, cells: Row, names: Json) -> bool:
    return all(name in row and same(row[name], cells[name]) for name in names)


def _shared(row: Row, cells: Row) -> list[str]:
    return [name for name in cells if row.get(name, ABSENT) is not ABSENT]


def _births(cells: Row, past: Past) -> list[int]:
    """The rows that the episode inserted which these cells may be from, by their place among its inserts."""
    kept = {name: value for name, value in cells.items() if name not in past.assigned}
    return [at for at, row in enumerate(past.inserted) if row is not None and _agree(row, kept, _shared(row, kept))]


class _Recovery:
    def __init__(self, evidence: Evidence, schema: Schema) -> None:
        self.evidence, self.dialect = evidence, schema.dialect
        self.known = {name: _Rows(table) for name, table in schema.tables.items()}
        self.sightings = sorted(evidence.sightings, key=lambda one: any(past != Past() for past in one.pasts.values()))

    def run(self) -> None:
        for _ in range(_ROUNDS):
            unnamed = [group for sighting in self.sightings for group in self.take(sighting)]
            for known in self.known.values():
                known.find_identifying()
        for known, group in sorted(unnamed, key=lambda pair: (-max(map(len, pair[1])), -len(pair[1]))):
            self.match(known, group)

    def take(self, sighting: Sighting) -> list[tuple[_Rows, list[Row]]]:
        """Merge the rows that can be identified. Returns groups of the others, each of different records."""
        left: dict[str, list[Row]] = defaultdict(list)
        for row in sighting.rows:
            self.follow_links(sighting, row)
            for alias, cells in row.items():
                known, past = self.known[sighting.tables[alias].name], sighting.pasts[alias]
                found = known.find({name: value for name, value in cells.items() if name not in past.assigned})
                initial = undone(cells, found or {}, past, known.table, self.dialect)
                if _births(cells, past):
                    if found is not None and not past.has_deleted and _agree(found, initial, _shared(found, initial)):
                        known.merge(found, initial)
                elif found is not None or (
                    known.table.key and all(initial.get(n) is not None for n in known.table.key)
                ):
                    known.merge(found if found is not None else known.find(initial), initial)
                else:
                    left[alias].append(initial)
        groups = []
        for alias, group in left.items():
            others = [other for other in sighting.tables if other != alias]
            linked = {place for link in sighting.links for place in link}
            is_many = all(sighting.tables[o].key and {(o, n) for n in sighting.tables[o].key} <= linked for o in others)
            distinct = group if is_many and sighting.are_distinct else list({repr(one): one for one in group}.values())
            groups.append((self.known[sighting.tables[alias].name], distinct))
        return groups

    def follow_links(self, sighting: Sighting, row: dict[str, Row]) -> None:
        """A join's condition gives a cell of one table from the other's row, once that is identified."""
        for _ in sighting.links:
            for (alias, name), (other, its) in [*sighting.links, *(link[::-1] for link in sighting.links)]:
                if alias not in row or other not in row or its in row[other]:
                    continue
                past, known = sighting.pasts[alias], self.known[sighting.tables[alias].name]
                found = known.find({key: value for key, value in row[alias].items() if key not in past.assigned})
                value = row[alias].get(
                    name, ABSENT if found is None or name in past.assigned else found.get(name, ABSENT)
                )
                row[other] |= {} if value is ABSENT else {its: value}

    def match(self, known: _Rows, group: list[Row]) -> None:
        """Give each of these different records the known row that it has most in common with, or else a new one."""
        taken: set[int] = set()
        later = []
        for cells in group:
            first = min((known.having(*pair) for pair in cells.items()), key=len, default=known.rows)
            exact = next((row for row in first if id(row) not in taken and _agree(row, cells, cells)), None)
            later += [cells] if exact is None else []
            taken.add(id(exact))
        for cells in later:
            open_rows = [row for row in known.rows if id(row) not in taken and _agree(row, cells, _shared(row, cells))]
            best = max(open_rows, key=lambda row: len(_shared(row, cells)), default=None)
            if best is not None and (len(open_rows) > 1 or not _shared(best, cells)):
                known.disputed |= {(id(best), name) for name in cells if name not in best}
            taken.add(id(known.merge(best, cells)))

    def new_rows(self) -> list[tuple[Table, Past, Row, list[int]]]:
        """The sightings of rows that their episodes inserted."""
        return [
            (known.table, past, cells, births)
            for sighting in self.sightings
            for row in sighting.rows
            for alias, cells in row.items()
            if (births := _births(cells, past := sighting.pasts[alias]))
            if (known := self.known[sighting.tables[alias].name]).find(cells) is None
        ]


def recover_rows(evidence: Evidence, schema: Schema) -> dict[str, Contents]:
    recovery = _Recovery(evidence, schema)
    recovery.run()
    starts: dict[str, Counter[int]] = {name: Counter(evidence.starts[name]) for name in schema.tables}
    defaults: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for table, past, cells, births in recovery.new_rows():
        given, is_named = past.inserted[births[0]] or {}, bool(table.key) and cells.keys() >= {*table.key}
        if (
            is_named
            and type(number := cells[table.key[0]]) is int
            and table.key[0] not in given
            and not past.has_deleted
        ):
            starts[table.name].update(number - at for at in births)
        if (
            len(births) == 1
            and given
            and (
                is_named
                or len(_shared(given, cells)) > 1
                or (
                    past.grown == 1 == len(past.inserted)
                    and any((n,) in recovery.known[table.name].identifying for n in _shared(given, cells))
                )
            )
        ):
            for name in cells.keys() - given.keys() - past.assigned:
                defaults[table.name, name].append(cells[name])
    contents = {}
    for name, known in recovery.known.items():
        columns = tuple(
            _with_seen_default(one, defaults[name, one.name], schema.dialect) for one in known.table.columns
        )
        own = [one for one in recovery.sightings if [table.name for table in one.tables.values()] == [name]]
        start = max(starts[name], key=lambda number: (starts[name][number], number), default=None)
        contents[name] = found = Contents(dataclasses.replace(known.table, columns=columns), start=start)
        _finish(found, known, own, evidence.totals[name], schema)
    return contents


def _with_seen_default(column: Column, seen: list[Json], dialect: str) -> Column:
    if not column.assumed or not seen:
        return column
    if all(type(value) is str and value[:4].isdigit() and ":" in value for value in seen):
        return dataclasses.replace(column, default="CURRENT_TIMESTAMP", assumed=False)
    value = max(seen, key=seen.count)
    default = None if value is None else literal(value, dialect)
    return dataclasses.replace(column, default=default, assumed=seen.count(value) < len(seen))


def _finish(contents: Contents, known: _Rows, own: list[Sighting], totals: list[int], schema: Schema) -> None:
    """Order the rows, number those whose key was never shown, and mark every cell that is only inferred."""
    table, rows = contents.table, known.rows
    key = table.column(table.key[0]) if len(table.key) == 1 else None
    number = key.name if key and kind_of(key.type) in WHOLE else None
    pasts = [(one, next(iter(one.pasts.values()))) for one in own]
    totals = totals + [len(one.rows) - past.grown for one, past in pasts if one.is_whole and past.grown is not None]
    total = max(totals, key=totals.count, default=None)
    rows += [{} for _ in range(total - len(rows))] if total is not None and total - len(rows) <= MAX_COUNTED else []
    unsure = {id(row): [n for n in table.names if n not in row or (id(row), n) in known.disputed] for row in rows}
    if number is not None:
        top = _number(rows, number, contents.start, is_max_plus_one=schema.row_alias(table) is not None)
        contents.is_complete = contents.start is not None and len(rows) == top == contents.start - 1
        # Had there been a row after the last, the searches that found nearly all the others would have found it too.
        found = {id(known.find(cells)) for one in own if one.is_search for row in one.rows for cells in row.values()}
        is_covered = len(rows) >= 5 and sum(id(row) in found for row in rows) >= 0.9 * len(rows)
        contents.is_complete |= contents.start is None and total is None and len(rows) == top and is_covered
        rows.sort(key=lambda row: (type(row[number]) is not int, row[number]))
    contents.is_complete |= len(rows) == total
    scans = [one for one, past in pasts if one.is_scan and past == Past() and not schema.row_alias(table)]
    seen = [known.find(*row.values()) for row in max(scans, key=lambda one: len(one.rows)).rows] if scans else []
    order = list({id(row): row for row in seen if row is not None}.values())
    places, moved = {id(row) for row in order}, iter(order)
    for at, row in enumerate([next(moved) if id(row) in places else row for row in rows], 1):
        inferred = unsure.get(id(row), True)
        filled = {
            one.name: row[one.name] if one.name in row else _filling(one, at, known, schema) for one in table.columns
        }
        contents.rows.append(
            filled | ({} if table.key else {ROW_NUMBER: at}) | ({UNSURE: inferred} if inferred else {})
        )


def _number(rows: list[Row], key: str, start: int | None, *, is_max_plus_one: bool) -> int:
    """Give the lowest free numbers to the rows without one, in the order of what they refer to. Returns the highest."""
    used = {row[key] for row in rows if type(row.get(key)) is int}
    unnumbered = [row for row in rows if row.get(key) is None]
    first = next((name for row in unnumbered for name in row if name.lower().endswith("id")), "")
    links = [
        name for name, _ in Counter(n for row in unnumbered for n in row if n.lower().endswith("id")).most_common(1)
    ] or [first]
    unnumbered.sort(key=lambda row: (type(row.get(links[0])) is not int, key_text(row.get(links[0], "")).zfill(20)))
    for row, free in zip(unnumbered, (free for free in count(1) if free not in used)):
        row[key] = free
    top = max((row[key] for row in rows if type(row[key]) is int), default=0)
    if is_max_plus_one and start is not None and top < start - 1:
        # New rows count on from the highest, so there is a row with that number.
        rows += [] if unnumbered else [{}]
        (unnumbered or rows)[-1][key] = top = start - 1
    return int(top)


def _filling(column: Column, at: int, known: _Rows, schema: Schema) -> Json:
    """For a cell that was never shown: the column's default, or if it may not be NULL a middling number."""
    if column.name in known.table.key:
        return -at if kind_of(column.type) in WHOLE else f"unknown-{at}"
    with contextlib.suppress(SqlError, Unsupported):
        value = constant(parse(column.default or "NULL", schema.dialect))
        if value is not ABSENT and (value := stored(value, column, schema.dialect)) not in (ABSENT, None):
            return value
    is_amount = column.required and not column.name.lower().endswith("id")
    numbers = sorted(row[column.name] for row in known.rows[:1000] if is_amount and is_number(row.get(column.name)))
    return numbers[len(numbers) // 2] if numbers else None
