"""Reading records out of recorded results, by running a rule's view of them backwards.

A rule's own answers tell where it shows which table's records, and which field stands where. A recorded result of the
same operation then gives those fields, also of records that the tables lack.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, JsonObject, Path, key_text, leaves
from toolfarm.common.words import words
from toolfarm.environments.model.model import attempt
from toolfarm.environments.rules.run import UNSURE, Run
from toolfarm.environments.rules.syntax import tables_read, tables_written
from toolfarm.environments.store.state import Key, Row, State
from toolfarm.synth.learn.trust.playing import Played

Cells: TypeAlias = dict[Path, Json]
"""What an object says by path, with the call's arguments under `_ARGUMENTS`."""

_ARGUMENTS = "(arguments)"
_EXAMPLES = 40


class Sighting(NamedTuple):
    table: str
    key: Key
    fields: Row


@dataclass
class _View:
    """For each field of a table, the paths at which every example has shown its value."""

    paths: dict[str, list[Path]] = field(default_factory=dict)
    values: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    examples: int = 0

    def add(self, row: Row, cells: Cells) -> None:
        self.examples += 1
        for name, value in row.items():
            paths = self.paths.get(name, cells)
            self.paths[name] = [path for path in paths if cells.get(path, value if value is None else ABSENT) == value]
            self.values[name].add(key_text(value))

    def sources(self) -> dict[str, Path]:
        """A path must bear the field's name, or have agreed with it on several values."""
        found = {}
        for name, paths in self.paths.items():
            named = [path for path in paths if _is_named(name, path)]
            if name != UNSURE and (likely := named or paths * (len(self.values[name]) > 2)):
                found[name] = min(likely, key=lambda path: (path[0] == _ARGUMENTS, len(path)))
        return found


class Views:
    """Where each operation shows records."""

    def __init__(self, played: Sequence[Played]) -> None:
        views: dict[tuple[str, Path], dict[str, _View]] = defaultdict(lambda: defaultdict(_View))
        seen: Counter[tuple[str, Path]] = Counter()
        used: dict[str, list[str]] = {}
        for one in played:
            name, rule = one.operation.name, one.operation.rule
            if name not in used:
                used[name] = sorted(tables_read(rule) | tables_written(rule))
            for place, shown in _objects(one.returned.value) if one.returned.kind == "answer" else ():
                if seen[name, place] < _EXAMPLES:
                    seen[name, place] += 1
                    cells = _cells(shown, one.args)
                    for table in used[name]:
                        if row := _likeliest(State.rows(one.run.after, table), cells):
                            views[name, place][table].add(row, cells)
        self._found: dict[tuple[str, Path], tuple[str, dict[str, Path]]] = {}
        for at, by_table in views.items():
            specs = played[0].before.base.specs
            fits = [(table, view.sources()) for table, view in by_table.items() if 2 * view.examples > seen[at]]
            fits = [(table, paths) for table, paths in fits if specs[table].key and {*specs[table].key} < paths.keys()]
            if fits:
                self._found[at] = max(fits, key=lambda fit: sum(path[0] != _ARGUMENTS for path in fit[1].values()))

    def sightings(self, one: Played, value: Json) -> Iterator[Sighting]:
        """The records in what a call's recorded result says."""
        for place, shown in _objects(value):
            if found := self._found.get((one.operation.name, place)):
                table, cells = found[0], _cells(shown, one.args)
                fields = {name: cells[path] for name, path in found[1].items() if path in cells}
                spec = one.before.base.specs[table]
                if all(fields.get(name) is not None for name in spec.key):
                    yield Sighting(table, spec.key_of(fields), fields)


def merged(state: State, sighting: Sighting) -> Row:
    """The record with what was seen. A new one also gets the values that all the others have."""
    row = state.get(sighting.table, sighting.key)
    if row is None:
        first, *others = [*state.rows(sighting.table).values()] or [{}]
        row = {
            name: sighting.fields.get(name, value)
            for name, value in first.items()
            if name in sighting.fields or (name != UNSURE and others and all(it.get(name) == value for it in others))
        }
    row = row | sighting.fields
    if type(unsure := row.get(UNSURE)) is list:
        row[UNSURE] = [name for name in unsure if name not in sighting.fields]
        if not row[UNSURE]:
            del row[UNSURE]
    return row


def distance(one: Played, state: State, value: Json) -> int:
    """How many scalars part the rule's answer in this state from the recorded one."""
    returned = attempt(one.operation, Run(state, {"args": one.args}, one.operation.name))
    said, real = (Counter(map(repr, leaves(each))) for each in (returned.value, value))
    return (said - real).total() + (real - said).total()


def _objects(value: Json, place: Path = ()) -> Iterator[tuple[Path, JsonObject]]:
    if type(value) is dict:
        yield place, value
        for name, item in value.items():
            yield from _objects(item, (*place, name))
    elif type(value) is list:
        for item in value:
            yield from _objects(item, place)


def _cells(shown: JsonObject, args: JsonObject) -> Cells:
    return dict(_paths(shown, ())) | {(_ARGUMENTS, name): value for name, value in args.items()}


def _paths(shown: JsonObject, above: Path) -> Iterator[tuple[Path, Json]]:
    for name, item in shown.items():
        path = (*above, name)
        yield path, item
        if type(item) is dict and len(path) < 3:
            yield from _paths(item, path)
        elif type(item) is list and item and all(type(part) is dict for part in item):
            # A record may keep only the ids of the records that it is shown with.
            yield from (((*path, inner), [part.get(inner) for part in item]) for inner in item[0])


def _likeliest(rows: dict[Key, Row], cells: Cells) -> Row | None:
    """Among the records whose key the object holds, the one that has the most in common with it."""
    texts = {key_text(value) for value in cells.values() if type(value) not in (dict, list)}
    candidates = [row for key, row in rows.items() if texts.issuperset(key.split(KEY_SEPARATOR))]

    def likeness(row: Row) -> int:
        return sum((key_text(it) in texts) + 2 * (cells.get((name,), ABSENT) == it) for name, it in row.items())

    return max(candidates, key=likeness, default=None)


def _is_named(name: str, path: Path) -> bool:
    own, shown = words(name), [word for part in path if part != _ARGUMENTS for word in words(part)]
    return {*own} in ({*shown}, {*shown} - {"id"}) or (len(own) > 1 and own == tuple(shown[-len(own) :]))
