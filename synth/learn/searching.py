"""The hypothesis that comes of searching for each operation's expressions, over tables that its results suggest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.syntax import tables_read, tables_written
from toolfarm.environments.store.state import TableSpec
from toolfarm.synth.learn.dataset import Dataset
from toolfarm.synth.learn.effects.rounds import Progress, Rounds
from toolfarm.synth.learn.emit.codegen import write_rules
from toolfarm.synth.learn.emit.overrides import apply_override, read_overrides
from toolfarm.synth.learn.hypothesis import Hypothesis
from toolfarm.synth.learn.schema.describe import describe_tables
from toolfarm.synth.learn.schema.tables import find_tables


def search_rules(
    dataset: Dataset, stated: Sequence[TableSpec], overrides: tuple[str, str] | None, progress: Progress
) -> tuple[Hypothesis, dict[str, int]]:
    """The hypothesis, and the line of each rule that was taken from the overrides."""
    find_tables(dataset, stated)
    if overrides:
        read_overrides(dataset, *overrides)
    Rounds(dataset, progress).run()
    given = read_overrides(dataset, *overrides) if overrides else {}
    used = {name for one in given.values() for name in tables_read(one.statements) | tables_written(one.statements)}
    write_rules(dataset, used)
    for op, rule in given.items():
        apply_override(op, rule)
    model = Model(describe_tables(dataset), {op.name: op.operation for op in dataset.ops})
    rows = {name: dataset.rows.get(name, {}) for name in dataset.tables}
    hypothesis = Hypothesis(model, rows, memorised=_memorised(dataset), notes=dataset.notes)
    return hypothesis, {op.name: rule.line for op, rule in given.items()}


def _memorised(dataset: Dataset) -> frozenset[tuple[int, int]]:
    """The calls that a table of a read's answers holds only because of that very call."""
    stored = [
        (event, one.place)
        for event in dataset.events()
        for one in event.observations
        if one.projection.table.is_view and one.projection.table.name in dataset.tables
    ]
    times = Counter(place for _, place in stored)
    return frozenset((event.trace, event.position) for event, place in stored if times[place] == 1)
