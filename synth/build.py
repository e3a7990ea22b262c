"""From recordings to a farm: redact, judge the worlds, learn, add records, draw the graph, cluster, and write."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import check_destination, write_farm
from toolfarm.environments.model.folder import OVERRIDES
from toolfarm.errors import FarmError
from toolfarm.replay.definitions import GivenTools, Tools, resolve_tools
from toolfarm.replay.reading import ReadReport, read_traces
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Trace
from toolfarm.synth.assembly import assemble
from toolfarm.synth.data.exports import read_export
from toolfarm.synth.data.growth import grow_tables
from toolfarm.synth.data.importing import import_export
from toolfarm.synth.graph.edges import build_graph
from toolfarm.synth.learn import learn
from toolfarm.synth.prepare.continuity import Continuity, find_worlds
from toolfarm.synth.prepare.outages import marked_as_failed, transient_failures
from toolfarm.synth.prepare.training import arrange
from toolfarm.synth.source.merging import with_edits
from toolfarm.synth.source.stated import Edits

Source: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[str, int, int], None]


def build(
    sources: Source | Iterable[Source] | Iterable[Trace],
    out: Source,
    *,
    tools: GivenTools = None,
    state: Source | Sequence[Source] = (),
    grow: int = 0,
    continuity: Continuity = "auto",
    redactor: Redactor | None = None,
    progress: Progress | None = None,
) -> Farm:
    """Build a farm in the folder `out` from recordings: files in any supported format, or `Trace` objects.

    `tools` gives MCP definitions, `state` exports of the services' data, and `grow` a number of synthetic records to
    add to each table. `continuity` overrules the judgement of how episodes relate. `progress` is called with a
    stage, the work done and the total. If the build fails, a farm that was at `out` stays as it was.
    """
    out, advance, redactor = Path(out), progress or (lambda *_: None), redactor or Redactor()
    if grow < 0:
        raise FarmError(f"Cannot grow tables by {grow} records.", "Give --grow a number from 0 up.")
    check_destination(out)
    overrides = read_overrides(out / OVERRIDES)
    edits = Edits.read(out)
    stated = edits.stated_tables() if edits else []
    export = read_export([state] if isinstance(state, str | os.PathLike) else state or ())
    traces, reading = _read(sources, out, advance)

    advance("Redacting", 0, 0)
    traces = list(redactor.traces(traces))
    mended: list[str] = []
    definitions = redactor.tools(resolve_tools(traces, tools, mended))
    export = [dataclasses.replace(sheet, rows=redactor.value(sheet.rows)) for sheet in export]

    advance("Comparing episodes", 0, 0)
    faults = transient_failures(traces)
    marked = marked_as_failed(traces, faults)
    worlds = find_worlds(marked, definitions, continuity)
    training = arrange(marked, worlds)
    learned = learn(training.traces, definitions, overrides=overrides, stated=stated, progress=advance)
    if edits:
        learned = with_edits(learned, edits, training.traces, definitions)
    steps = training.restore(learned.steps, traces)

    advance("Adding records", 0, 0)
    imported = import_export(export, learned, training.traces)
    grown = grow_tables(learned, grow, training.traces)

    advance("Drawing the graph", 0, 0)
    operations = {name: (each.service, each.tool) for name, each in learned.model.operations.items()}
    graph = build_graph(traces, steps, operations)
    environments = assemble(traces, steps, definitions, learned, graph, faults)
    homes = {(tool.service, tool.definition["name"]): each.name for each in environments for tool in each.tools}
    for node in graph["nodes"]:
        node["environment"] = homes[node["service"], node["tool"]]

    report = {
        "input": _describe_input(traces, reading, redactor),
        "continuity": worlds.assumed,
        "conflicts": [conflict.to_json(traces) for conflict in worlds.conflicts] + imported.conflicts,
        "state": imported.tables,
        "synthetic": grown.counts,
        "operations": {name: operation.evidence for name, operation in learned.model.operations.items()},
        "notes": [*mended, *worlds.notes, *learned.notes, *imported.notes, *grown.notes],
    }
    advance("Writing the farm", 0, 0)
    kept = _with_definitions(traces, definitions)
    write_farm(out, environments, graph=graph, report=report, traces=kept, redaction=redactor.settings())
    return Farm.open(out)


def _read(
    sources: Source | Iterable[Source] | Iterable[Trace], out: Path, advance: Progress
) -> tuple[list[Trace], ReadReport]:
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    traces = [source for source in given if isinstance(source, Trace)]
    reading = ReadReport()
    if paths := [source for source in given if not isinstance(source, Trace)]:
        for trace in read_traces(paths, reading, exclude=out):
            traces.append(trace)
            advance("Reading episodes", len(traces), 0)
    if not any(trace.calls for trace in traces):
        raise FarmError("There is no recorded call to build from.", "Make a recording with `toolfarm record`.")
    return list(_told_apart(traces)), reading


def _told_apart(traces: Sequence[Trace]) -> Iterator[Trace]:
    """Witnesses and conflicts name episodes by id, so one that repeats an earlier id gets a number."""
    given, uses = {trace.id for trace in traces}, Counter[str]()
    for trace in traces:
        uses[trace.id] += 1
        while uses[trace.id] > 1 and f"{trace.id}~{uses[trace.id]}" in given:
            uses[trace.id] += 1
        yield trace if uses[trace.id] == 1 else dataclasses.replace(trace, id=f"{trace.id}~{uses[trace.id]}")


def read_overrides(path: Path) -> tuple[str, str] | None:
    try:
        return OVERRIDES, path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise FarmError(f"{path} is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None


def _describe_input(traces: Sequence[Trace], reading: ReadReport, redactor: Redactor) -> JsonObject:
    # Files go by their names alone, so that a farm does not depend on, or give away, where it was built.
    files = [dataclasses.replace(file, path=Path(file.path).name) for file in reading.files]
    calls = [call for trace in traces for call in trace.calls]
    return {
        **ReadReport(files).to_json(),
        "episodes": sum(bool(trace.calls) for trace in traces),
        "calls": len(calls),
        "damaged": sum(call.damaged for call in calls),
        "services": Counter(call.service for call in calls),
        "redacted": redactor.replaced,
        "warnings": ReadReport(files).warnings(),
    }


def _with_definitions(traces: Sequence[Trace], definitions: Tools) -> list[Trace]:
    """The traces with all the definitions on the first, so that the farm can be rebuilt from its own copy."""
    return [dataclasses.replace(trace, tools={} if number else definitions) for number, trace in enumerate(traces)]
