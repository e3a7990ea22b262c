"""The learner's passes, in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.syntax import tables_read, tables_written
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.effects.rounds import Progress, Rounds
from toolfarm.synth.learn.emit.codegen import write_rules
from toolfarm.synth.learn.emit.overrides import apply_override, read_overrides
from toolfarm.synth.learn.schema.describe import describe_tables
from toolfarm.synth.learn.schema.infer import infer_schema, open_dataset
from toolfarm.synth.learn.trust import Reading, Step, finish


@dataclass
class Learned:
    model: Model
    rows: dict[str, dict[Key, Row]]
    """The records that every episode starts with."""
    notes: list[str]
    steps: list[list[Step]]
    """For each call of each trace, what it did."""


def learn(
    traces: Sequence[Trace],
    tools: Tools,
    *,
    overrides: tuple[str, str] | None = None,
    stated: Sequence[TableSpec] = (),
    progress: Progress | None = None,
) -> Learned:
    """`overrides` is the name and the text of a file of rules. `stated` tables must have those names and keys."""
    advance = progress or (lambda *_: None)
    advance("Finding records", 0, 0)
    dataset = open_dataset(traces, tools)
    infer_schema(dataset, stated)
    if overrides:
        read_overrides(dataset, *overrides)
    rounds = Rounds(dataset, advance)
    rounds.run()

    advance("Checking the rules", 0, 0)
    given = read_overrides(dataset, *overrides) if overrides else {}
    write_rules(
        dataset,
        {name for one in given.values() for name in tables_read(one.statements) | tables_written(one.statements)},
    )
    for op, rule in given.items():
        apply_override(op, rule)
    model = Model(describe_tables(dataset), {op.name: op.operation for op in dataset.ops})
    rows = {name: dataset.rows.get(name, {}) for name in dataset.tables}
    readings = {(one.trace, one.position): Reading(one.value, one.outcome.refused) for one in dataset.events()}
    steps = finish(model, rows, traces, tools, readings)
    for op, rule in given.items():
        evidence = op.operation.evidence
        evidence["override"] = True
        if overrides and (wrong := evidence["calls"] - evidence["agrees"]):
            dataset.notes.append(
                f"{overrides[0]}:{rule.line}: the rule for {op.name} disagrees with {wrong} of {evidence['calls']} "
                f"recorded calls, first with {evidence['first_disagreement']}."
            )
    return Learned(model, rows, dataset.notes, steps)
