"""What holds for every recorded row of a table, and so has to hold for a row that a plan edits or adds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from toolfarm.common.values import Json, is_number
from toolfarm.environments.store.state import Row
from toolfarm.synth.tasks.profile.records import Flat, Records, members, own_values
from toolfarm.synth.tasks.profile.tables import is_status
from toolfarm.synth.tasks.values import folded, is_code

_EVIDENCE = 5
"""Rows that it takes to believe that something always holds."""
_SAMPLE = 300


def breaches(initial: Records, now: Records, table: str, row: Row) -> Iterator[str]:
    """Each way in which the row is unlike all the initial rows of its type."""
    rows = list(islice(initial.of_type(initial.type_of(table, row)).values(), _SAMPLE))
    flats, ours, own = [initial.flat(table, each) for each in rows], now.flat(table, row), own_values(row)
    for path, target in initial.specs[table].references.items():
        for key in members(own.get(path)):
            if now.get(target, key) is None and not any(key in members(flat.get(path)) for flat in flats):
                yield f"its {path} is {key!r}, which is no key of {target}"
    if len(rows) < _EVIDENCE:
        return
    for name in (name for name in rows[0] if name not in row and all(name in each for each in rows)):
        yield f"it lacks {name}, which every recorded row has"
    for path, value in own.items():
        column = [flat[path] for flat in flats if members(flat.get(path))]
        if members(value) and column and _kind(value) not in map(_kind, column):
            yield f"its {path} is {value!r}, but every recorded one is {_kind(column[0])}"
        is_unique = len(column) == len(rows) == len({*map(repr, column)})
        is_unique &= all(is_code(each) or "@" in str(each) for each in column)
        is_unique &= path not in initial.specs[table].references
        if is_unique and sum(own_values(each).get(path) == value for each in now.rows(table).values()) > 1:
            yield f"its {path} is another row's too, and no two recorded rows share one"
        if is_status(path):
            yield from _status_breaches(flats, ours, own, path)
    yield from _disagreements(flats, ours, own)


def _kind(value: Json) -> str:
    return "a number" if is_number(value) else {str: "text", bool: "a flag"}.get(type(value), "a list")


def _status_breaches(flats: list[Flat], ours: Flat, own: Flat, status: str) -> Iterator[str]:
    """A field such as `completed_at` may be filled in exactly some statuses."""
    for path in own:
        filled: dict[str, set[bool]] = defaultdict(set)
        for flat in flats:
            filled[repr(flat.get(status))].add(bool(members(flat.get(path))))
        expected = filled.get(repr(ours[status]))
        is_tied = all(len(each) == 1 for each in filled.values()) and len(set().union(*filled.values())) == 2
        if is_tied and expected and bool(members(ours.get(path))) not in expected:
            yield f"its {path} is {'empty' if True in expected else 'filled'}, unlike any row with that {status}"


def _disagreements(flats: list[Flat], ours: Flat, own: Flat) -> Iterator[str]:
    """A field may always repeat, or choose from, a field of a record that the row refers to."""

    def texts(flat: Flat, path: str) -> set[str]:
        return {folded(each) for each in members(flat.get(path))}

    for path in own:
        having = [flat for flat in flats if texts(flat, path)]
        if len(having) >= _EVIDENCE and len({repr(flat[path]) for flat in having}) >= _EVIDENCE - 2:
            for other in (other for other in having[0] if other not in own and other in ours):
                holds = all(texts(flat, path) <= texts(flat, other) for flat in having)
                if holds and not texts(ours, path) <= texts(ours, other):
                    yield f"its {path} disagrees with its {other}, as no recorded row's does"
