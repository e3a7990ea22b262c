"""Carrying a person's edits into a model that has just been learned.

A stated rule may rest on tables that the learner now sees otherwise. So there are several candidates: the new model
with the stated parts put in, and the edited source with or without the new rows. What is stated holds in each. For
each group of services that share tables, the judge chooses.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import networkx as nx

from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn import Learned
from toolfarm.synth.learn.judge import Judge
from toolfarm.synth.learn.trust import finish
from toolfarm.synth.source.reading import TABLE_DEFAULTS
from toolfarm.synth.source.recovering import kept_readings
from toolfarm.synth.source.source import Source, source_of, with_rules_of
from toolfarm.synth.source.stated import Edits


def with_edits(learned: Learned, edits: Edits, traces: Sequence[Trace], tools: Tools) -> Learned:
    operations = learned.model.operations
    new, edited = source_of(learned.model, learned.rows), edits.source(operations)
    stated = {*edits.rules} & operations.keys()
    overridden = {name for name, one in operations.items() if one.evidence.get("override")}
    notes = [
        f"The edited rule for {name} is not used: that tool is gone." for name in edits.rules if name not in stated
    ]
    notes += [f"The edited rule for {name} takes the place of its override." for name in sorted(stated & overridden)]

    unruled = {name for name in operations if not edited.rules.get(name)}
    kept = with_rules_of(edited, new, (unruled | overridden) - stated)
    candidates = [_relearned(new, edited, edits), _with_new_rows(kept, new, edits), kept]
    judge = Judge(traces)
    verdicts = [judge.play(one.model(), one.rows) for one in candidates]
    merged = Source(dict(operations), {}, {}, dict(edited.layouts), {})
    for group in _groups(candidates):
        errors = [sum(call.cost for call in one.wrong if call.operation in group) for one in verdicts]
        merged = with_rules_of(merged, candidates[errors.index(min(errors))], group)
        if min(errors) < errors[0]:
            services = ", ".join(sorted({operations[name].service for name in group}))
            notes.append(f"The edited source of {services} was kept whole: it does better than what was learned now.")
    for name, spec in merged.tables.items():
        references = {path: target for path, target in spec.references.items() if target in merged.tables}
        merged.tables[name] = dataclasses.replace(spec, references=references)

    model = merged.model()
    steps = finish(model, merged.rows, traces, tools, kept_readings(operations, stated, traces))
    for name in stated | overridden:
        model.operations[name].evidence["edited" if name in stated else "override"] = True
    return dataclasses.replace(learned, model=model, rows=merged.rows, notes=[*learned.notes, *notes], steps=steps)


def _relearned(new: Source, edited: Source, edits: Edits) -> Source:
    tables, rows = dict(new.tables), dict(new.rows)
    for name in sorted({*edits.tables, *edits.rows} & edited.tables.keys()):
        spec, own = edited.tables[name], edited.rows[name]
        # A learner may store a key field that results do not show under a hidden name.
        if name not in tables or len(tables[name].key) != len(spec.key):
            tables[name], rows[name] = spec, own
            continue
        if name in edits.tables:
            options = {
                part: getattr(spec, part) for part, usual in TABLE_DEFAULTS.items() if getattr(spec, part) != usual
            }
            tables[name] = dataclasses.replace(tables[name], **options)
        if name in edits.rows and tables[name].key == spec.key:
            changed = {*edits.rows[name]}
            ordered = {key: row for key, row in own.items() if key in changed or key in rows[name]}
            rows[name] = ordered | {key: row for key, row in rows[name].items() if key not in changed}
    on_dropped = {name for name in new.rules if new.tables_of(name) & {*edits.dropped}}
    restored = on_dropped | ({*edits.rules} & new.operations.keys())
    return with_rules_of(dataclasses.replace(new, tables=tables, rows=rows), edited, restored)


def _with_new_rows(source: Source, new: Source, edits: Edits) -> Source:
    rows = dict(source.rows)
    for name, spec in source.tables.items():
        if name in new.tables and new.tables[name].key == spec.key:
            known = {*rows[name], *edits.rows.get(name, ())}
            rows[name] = rows[name] | {key: row for key, row in new.rows[name].items() if key not in known}
    return dataclasses.replace(source, rows=rows)


def _groups(sources: Sequence[Source]) -> list[set[str]]:
    """Operations that have a service, or in any of the sources a table, in common."""
    sets: nx.utils.UnionFind[tuple[str, str]] = nx.utils.UnionFind()
    for source in sources:
        for name, operation in source.operations.items():
            tables = (("table", table) for table in source.tables_of(name))
            sets.union(("rule", name), ("service", operation.service), *tables)
    return sorted(({name for kind, name in group if kind == "rule"} for group in sets.to_sets()), key=min)
