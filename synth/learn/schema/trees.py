"""Tables whose keys are paths. No record in one is without its parent, which the world and every write must uphold."""

from __future__ import annotations

from collections import Counter, defaultdict

from toolfarm.environments.rules.paths import ancestors, below, child_of, parent
from toolfarm.environments.store.state import Row
from toolfarm.replay.canonical import encoded
from toolfarm.synth.learn.dataset import Dataset, Event, RowId, Table, texts_in


def mark_trees(dataset: Dataset) -> None:
    keys: dict[Table, set[str]] = defaultdict(set)
    for event in dataset.events():
        for observation in event.observations:
            keys[observation.projection.table].add(observation.key)
    for table, paths in keys.items():
        nested = sum(parent(path) in paths for path in paths)
        table.is_tree = table.is_tree or (
            len(table.key) == 1 and not table.is_view and nested >= max(3, 0.3 * len(paths))
        )


def _listed_folder(event: Event, table: Table) -> str | None:
    """The folder whose children the call lists, going by its only argument."""
    given = list(event.args.values())
    is_listing = not event.op.writes and any(
        projection.table is table and projection.path for projection in event.outcome.projections.values()
    )
    if not is_listing or len(given) != 1 or type(given[0]) is not str:
        return None
    return given[0] if all(child_of(one.key, given[0]) for one in event.observations) else None


def without_later(dataset: Dataset, initial: set[RowId], made: set[tuple[int, RowId]]) -> set[RowId]:
    """Leave out what a listing shows was not there at first, and what lies below that or below a folder made later."""
    for table in (table for table in dataset.tables.values() if table.is_tree):
        certain: set[str] = set()
        whole: set[str] = set()
        for event in dataset.events():
            if event.clean:
                certain.update(path for one in event.observations for path in (one.key, *ancestors(one.key)))
                whole.update(folder for folder in [_listed_folder(event, table)] if folder is not None)
        later = {place[1] for _, place in made if place[0] == table.name and place not in initial}
        absent = {
            (name, key)
            for name, key in initial
            if name == table.name
            and any(path not in certain and (parent(path) in whole or path in later) for path in (*ancestors(key), key))
        }
        initial = initial - absent
    return initial


def _usual(rows: list[Row], table: Table) -> Row:
    """The values that nearly all of these records share."""
    usual = {}
    for name in table.fields:
        values = [row[name] for row in rows if name in row and name not in table.key]
        text, times = Counter(map(encoded, values)).most_common(1)[0] if values else (b"", 0)
        if times >= max(1, 0.9 * len(values), 0.3 * len(rows)):
            usual[name] = next(value for value in values if encoded(value) == text)
    return usual


def usual_folder(rows: dict[str, Row], table: Table) -> Row:
    return _usual([rows[path] for path in dict.fromkeys(map(parent, rows)) if path in rows], table)


def complete(dataset: Dataset, table: Table) -> None:
    """Add the folders that no listing showed, and what a listing would say of records that were only read."""
    rows, [key] = dataset.rows[table.name], table.key
    folder, parents = usual_folder(rows, table), set(map(parent, rows))
    leaves = [
        row for path, row in rows.items() if path not in parents and not (folder and folder.items() <= row.items())
    ]
    leaf = {name: value for name, value in _usual(leaves, table).items() if name in folder}
    for row in leaves:
        row.update({name: value for name, value in leaf.items() if name not in row})
    above = {path for own in rows for path in (*ancestors(own), parent(own))}
    asked = {text for event in dataset.events() if not event.outcome.refused for text in texts_in(event.args)}
    tops = {path for path in above if path in asked or path in parents}
    for path in sorted(above - {""}):
        if path in tops or tops.intersection(ancestors(path)):
            rows[path] = {key: path, **folder, **rows.get(path, {})}


def is_implied(dataset: Dataset, write: Event, place: RowId) -> bool:
    """Whether the record came with one above or below it that the call names."""
    table, given = dataset.tables.get(place[0]), texts_in(write.args)
    if table is None or not table.is_tree or place[1] in given:
        return False
    return any(
        below(text, place[1]) or (below(place[1], text) and not write.state.get(place[0], text)) for text in given
    )
