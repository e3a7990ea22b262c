"""Putting a source into its farm, with new replay tables, labels, forecast and fingerprint."""

from __future__ import annotations

import dataclasses

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import write_farm
from toolfarm.environments.model.folder import read_manifest
from toolfarm.errors import FarmError
from toolfarm.synth.assembly import assemble, kept_clusters
from toolfarm.synth.graph.edges import build_graph
from toolfarm.synth.learn import Learned
from toolfarm.synth.learn.loop import unsearched
from toolfarm.synth.learn.trust import finish
from toolfarm.synth.prepare.outages import transient_failures
from toolfarm.synth.records.end_state import start_at_end
from toolfarm.synth.source.checking import check
from toolfarm.synth.source.folder import SourceFolder
from toolfarm.synth.source.forecasting import forecast_edited
from toolfarm.synth.source.reading import Files, read_source
from toolfarm.synth.source.recordings import Recordings
from toolfarm.synth.source.recovering import kept_readings
from toolfarm.synth.source.source import Source, source_of_farm, uses_sql
from toolfarm.synth.source.stated import EDITS, Edits


def apply(farm: Farm, folder: SourceFolder, files: Files | None = None, *, force: bool = False) -> JsonObject:
    """Apply the folder's files, or these. Returns what `check` finds, and what changed. A failure changes nothing."""
    edits = Edits.read(farm.path) or Edits({})
    written_from = folder.manifest["farm"]
    is_current = farm.fingerprint == written_from or (edits.written_from, edits.applied_as) == (
        written_from,
        farm.fingerprint,
    )
    if not is_current and not force:
        raise FarmError(
            f"{farm.path} has changed since {folder.path} was written, and applying would undo that.",
            "Carry your changes over to a new folder from `toolfarm edit`, or give --force.",
        )
    before, files = source_of_farm(farm), files or folder.files()
    source, recordings = read_source(files, before.operations), folder.recordings(farm)
    if edits.applied_as == farm.fingerprint:
        # The farm itself lacks the tables that no rule uses yet.
        before = edits.source(before.operations)
    changed = source.differences(before)
    changes = {
        "rules": sorted(name for kind, name in changed if kind == "rule"),
        "tables": sorted(name for kind, name in changed if kind == "table"),
        "rows": sorted(source.changed_rows(before)),
    }
    checked = check(source, recordings)
    edits = edits.adding(files, source, before)
    edits.written_from, edits.seen = written_from, sorted({*edits.seen, *folder.manifest["open"]})
    if any(changes.values()):
        for name in changes["rules"]:
            if not uses_sql(source.rules.get(name, [])):
                source.operations[name] = dataclasses.replace(source.operations[name], shows=[])
        _write(farm, source, recordings, edits)
    applied = Farm.open(farm.path)
    edits.applied_as = applied.fingerprint
    if any(changes.values()) or (farm.path / EDITS).exists():
        edits.write(farm.path)
    joined = sorted(farm.environments.keys() - applied.environments.keys())
    return checked | {"changed": changes, "joined": joined, "fingerprint": applied.fingerprint}


def _write(farm: Farm, source: Source, recordings: Recordings, edits: Edits) -> None:
    model, traces, training = source.model(), farm.traces(), recordings.arranged()
    readings = kept_readings(source.operations, edits.rules, training.traces)
    learned = Learned(model, source.rows, [], finish(model, source.rows, training.traces, recordings.tools, readings))
    for name, operation in model.operations.items():
        if name in edits.rules:
            operation.evidence["edited"] = True
        elif source.operations[name].evidence.get("override"):
            operation.evidence["override"] = True
    forecast = forecast_edited(model, source.rows, recordings.opening(edits.seen), edits.rules, farm.report())
    steps = training.restore(learned.steps, traces)
    graph = build_graph(traces, steps, {name: (one.service, one.tool) for name, one in model.operations.items()})
    faults = transient_failures(traces)
    environments = assemble(
        traces, steps, recordings.tools, learned, graph, faults, kept_clusters(farm, model, recordings.tools)
    )
    if farm.report().get("options", {}).get("start") == "end":
        environments = start_at_end(environments, training.traces, recordings.continuous)
    report = farm.report() | forecast | {"operations": {name: one.evidence for name, one in model.operations.items()}}
    edited = tuple(unsearched(one.service) for name, one in model.operations.items() if name in edits.rules)
    report["notes"] = [note for note in report["notes"] if not note.startswith(edited)]
    redaction = read_manifest(farm.path)["redaction"]
    write_farm(farm.path, environments, graph=graph, report=report, traces=traces, redaction=redaction)
