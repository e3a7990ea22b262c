"""What can be said of each table as a whole: what it refers to, and whether every record has been seen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.values import Json, key_text
from toolfarm.environments.store.state import TableSpec
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Table, texts_in
from toolfarm.synth.learn.schema.candidates import is_map

NOVELTY = 0.04
"""A table counts as complete while the chance that a call meets an unseen record is below this."""


def _paths(value: Json, path: str = "") -> Iterator[tuple[str, str]]:
    if type(value) is list:
        for item in value:
            yield from _paths(item, path)
    elif type(value) is dict:
        for name, item in value.items() if not path or (path.count(".") < 2 and not is_map([value])) else ():
            yield from _paths(item, f"{path}.{name}" if path else name)
    elif type(value) in (str, int) and value != "":
        yield path, key_text(value)


def describe_tables(dataset: Dataset) -> dict[str, TableSpec]:
    keyed = [table for table in dataset.tables.values() if len(table.key) == 1 and not table.is_log]
    homes: dict[str, list[Table]] = defaultdict(list)
    for table in keyed:
        for key in dataset.rows[table.name]:
            homes[key].append(table)
    references: dict[str, dict[str, str]] = defaultdict(dict)
    unseen: dict[str, set[str]] = defaultdict(set)
    for table in dataset.tables.values():
        columns: dict[str, set[str]] = defaultdict(set)
        for row in dataset.rows.get(table.name, {}).values():
            for path, text in _paths(row):
                columns[path].add(text)
        for path, texts in columns.items():
            target = _target(table, path, texts, homes)
            if target is not None:
                references[table.name][path] = target.name
                unseen[target.name] |= texts - dataset.rows[target.name].keys()
    _discount_refused(dataset, unseen)
    novelty = _novelty(dataset)
    return {
        name: TableSpec(
            name,
            table.key,
            incidental=table.incidental,
            complete=table.is_log or not table.key or novelty[name] < NOVELTY,
            references=references[name],
            unseen=frozenset(unseen[name]),
            marks=tuple(table.marks),
        )
        for name, table in dataset.tables.items()
    }


def _target(table: Table, path: str, texts: set[str], homes: dict[str, list[Table]]) -> Table | None:
    name = path.rpartition(".")[2]
    is_small = all(len(text) < 5 for text in texts)

    def merit(other: Table, times: int) -> float:
        is_named = priors.related(name, other.name) or priors.related(name, other.key[0])
        if (other is table and path in table.key) or other.service != table.service or (is_small and not is_named):
            return 0
        if table.key == (path,) and not (table.is_view and is_named):
            return 0
        return times / len(texts) + 0.45 * is_named - 0.1 * other.is_view

    held = Counter(other for text in sorted(texts) for other in homes.get(text, ()))
    best = max(held, key=lambda other: merit(other, held[other]), default=None)
    return best if best is not None and merit(best, held[best]) >= 0.5 else None


def _discount_refused(dataset: Dataset, unseen: dict[str, set[str]]) -> None:
    """A key that its table's own getter has refused belongs to no record, whatever refers to it."""
    for op in dataset.ops:
        shown = {
            projection.table.name
            for outcome in op.outcomes
            for projection in outcome.projections.values()
            if not op.writes
        }
        for event in op.events:
            for name in shown if event.outcome.refused and event.clean else ():
                unseen[name] -= texts_in(event.args)


def is_partial(dataset: Dataset, table: str) -> bool:
    return _novelty(dataset)[table] >= NOVELTY


def _novelty(dataset: Dataset) -> dict[str, float]:
    """By Good and Turing's estimate: the share of meetings with an initial record that were its only one."""
    met: dict[str, Counter[str]] = defaultdict(Counter)
    places = {(e.request, e.index // 40, one.place) for e in dataset.events() for one in e.observations}
    for _, _, (table, key) in places:
        met[table][key] += key in dataset.rows[table]
    return {
        name: sum(times == 1 for times in met[name].values()) / max(1, met[name].total()) for name in dataset.tables
    }
