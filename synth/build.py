"""From recordings to a farm: redact, judge the worlds, learn, add records, draw the graph, cluster, and write."""

from __future__ import annotations

import dataclasses
import gzip
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import check_destination, write_farm
from toolfarm.environments.model.folder import EXPORT, OVERRIDES
from toolfarm.environments.model.model import Model
from toolfarm.errors import FarmError, RuleError, TraceError
from toolfarm.replay.definitions import GivenTools, Tools, resolve_tools
from toolfarm.replay.reading import ReadReport, read_traces
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Trace
from toolfarm.synth.assembly import assemble, kept_clusters
from toolfarm.synth.data.exports import Sheet, read_export
from toolfarm.synth.data.growth import grow_tables
from toolfarm.synth.data.importing import import_export
from toolfarm.synth.graph.edges import build_graph
from toolfarm.synth.learn import Learned
from toolfarm.synth.learn.budget import DEFAULT_BUDGET, limited_to
from toolfarm.synth.learn.judge import Rows
from toolfarm.synth.learn.trust import Trial, carry_over, take_in, try_out
from toolfarm.synth.prepare.continuity import Continuity, Worlds, find_worlds, in_order
from toolfarm.synth.prepare.outages import marked_as_failed, transient_failures
from toolfarm.synth.prepare.training import TrainingTraces, arrange
from toolfarm.synth.records.end_state import start_at_end
from toolfarm.synth.source.forecasting import forecast_edited
from toolfarm.synth.source.merging import with_edits
from toolfarm.synth.source.recordings import Recordings
from toolfarm.synth.source.stated import Edits
from toolfarm.synth.sql.merging import learn_all

Source: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[str, int, int], None]
Start: TypeAlias = Literal["first", "end"]
Learner: TypeAlias = Callable[[TrainingTraces, Tools, Worlds], Learned]


@dataclass(frozen=True)
class Options:
    """What a farm remembers of how it was built."""

    grow: int = 0
    continuity: Continuity = "auto"
    start: Start = "first"
    budget: float = DEFAULT_BUDGET
    forecast: bool = True

    def __post_init__(self) -> None:
        if self.grow < 0:
            raise FarmError(f"Cannot grow tables by {self.grow} records.", "Give --grow a number from 0 up.")
        if not self.budget >= 0:
            raise FarmError(f"A build cannot have a budget of {self.budget}.", "Give --budget a number from 0 up.")
        if self.start not in get_args(Start):
            raise FarmError(f"A farm cannot start at {self.start!r}.", "Choose first or end.")
        if self.start == "end" and self.continuity not in ("auto", "continuous"):
            raise FarmError(
                f"Episodes that are {self.continuity} do not continue one another, so they have no end to start at.",
                "Leave out --start end, or give --continuity continuous.",
            )


@dataclass
class Inputs:
    """All that a farm is made from, redacted."""

    traces: list[Trace]
    definitions: Tools
    export: list[Sheet]
    options: Options
    redactor: Redactor
    reading: JsonObject
    """What was read from which file."""
    notes: list[str]
    learned_from: dict[str, int] = field(default_factory=dict)
    """For a service whose rules are kept from an earlier build, the number of calls that they came from."""


def build(
    sources: Source | Iterable[Source] | Iterable[Trace],
    out: Source,
    *,
    tools: GivenTools = None,
    state: Source | Sequence[Source] = (),
    grow: int = 0,
    continuity: Continuity = "auto",
    start: Start = "first",
    budget: float = DEFAULT_BUDGET,
    forecast: bool = True,
    redactor: Redactor | None = None,
    progress: Progress | None = None,
) -> Farm:
    """Build a farm in the folder `out` from recordings: files in any supported format, or `Trace` objects.

    `tools` gives MCP definitions, `state` exports of the services' data, and `grow` a number of synthetic records to
    add to each table. `continuity` overrules the judgement of how episodes relate. Where they continue one another,
    `start` chooses the world before the first or after the last. `budget` bounds the search, in units of about a
    second of one core. `forecast` costs a second learning pass, on three quarters of the episodes.
    `progress` is called with a stage, the work done and the total.

    If the build fails, a farm that was at `out` stays as it was.
    """
    out, advance, redactor = Path(out), progress or (lambda *_: None), redactor or Redactor()
    options = Options(grow, continuity, start, budget, forecast)
    check_destination(out)
    export = read_export([state] if isinstance(state, str | os.PathLike) else state or ())
    traces, reading = read_recordings(sources, out, advance)

    advance("Redacting", 0, 0)
    traces = list(redactor.traces(told_apart(traces)))
    notes: list[str] = []
    definitions = redactor.tools(resolve_tools(traces, tools, notes))
    if not any(trace.calls for trace in traces):
        cause = " ".join(["There is no recorded call to build from.", *notes])
        raise FarmError(cause, "Make a recording with `toolfarm record`.")
    traces = in_order(traces, definitions, continuity, notes)
    export = [dataclasses.replace(sheet, rows=redactor.value(sheet.rows)) for sheet in export]
    learner = full_learner(out, export, advance)
    return make_farm(out, Inputs(traces, definitions, export, options, redactor, reading, notes), learner, advance)


def full_learner(out: Path, export: Sequence[Sheet], advance: Progress) -> Learner:
    """Learns everything, apart from what a person has stated in the farm's folder."""
    overrides, edits = read_overrides(out / OVERRIDES), Edits.read(out)
    stated = edits.stated_tables() if edits else []

    def learner(training: TrainingTraces, definitions: Tools, _: Worlds) -> Learned:
        learned = learn_all(training.traces, definitions, export, overrides=overrides, stated=stated, progress=advance)
        return with_edits(learned, edits, training.traces, definitions) if edits else learned

    return learner


def make_farm(out: Path, inputs: Inputs, learner: Learner, advance: Progress, earlier: Farm | None = None) -> Farm:
    """An `earlier` farm's environments keep their names and tools."""
    traces, definitions, options = inputs.traces, inputs.definitions, inputs.options
    advance("Comparing episodes", 0, 0)
    faults = transient_failures(traces)
    marked = marked_as_failed(traces, faults)
    worlds = find_worlds(marked, definitions, options.continuity, is_log=options.start == "end")
    training = arrange(marked, worlds)
    with limited_to(options.budget):
        learned = learner(training, definitions, worlds)
    steps = training.restore(learned.steps, traces)

    advance("Adding records", 0, 0)
    imported = import_export(inputs.export, learned, training.traces)
    forecast = _forecast(out, inputs, marked, worlds, learned, [each["table"] for each in imported.tables], advance)
    grown = grow_tables(learned, options.grow, training.traces)

    advance("Drawing the graph", 0, 0)
    operations = {name: (each.service, each.tool) for name, each in learned.model.operations.items()}
    graph = build_graph(traces, steps, operations)
    clusters = kept_clusters(earlier, learned.model, definitions) if earlier else ()
    environments = assemble(traces, steps, definitions, learned, graph, faults, clusters)
    continuous = [service for service, kind in worlds.assumed.items() if kind == "continuous"]
    if options.start == "end":
        advance("Playing the log to its end", 0, 0)
        environments = start_at_end(environments, training.traces, continuous)

    notes = [*inputs.notes, *worlds.notes, *_start_notes(options.start, continuous), *learned.notes]
    described = _describe_input(inputs)
    report = {
        "input": described,
        "options": dataclasses.asdict(options) | {"overrides": overrides_digest(out)},
        "learned_from": dict(described["services"]) | inputs.learned_from,
        "decisions": {service: dataclasses.asdict(own) for service, own in learned.decisions.items()},
        "continuity": worlds.assumed,
        "conflicts": [conflict.to_json(traces) for conflict in worlds.conflicts] + imported.conflicts,
        "state": imported.tables,
        "synthetic": grown.counts,
        **forecast,
        "operations": {name: operation.evidence for name, operation in learned.model.operations.items()},
        "notes": [*notes, *imported.notes, *grown.notes],
    }
    advance("Writing the farm", 0, 0)
    kept = _with_definitions(traces, definitions)
    write_farm(out, environments, graph=graph, report=report, traces=kept, redaction=inputs.redactor.settings())
    _keep_export(inputs.export, out / EXPORT)
    return Farm.open(out)


def _forecast(
    out: Path,
    inputs: Inputs,
    traces: list[Trace],
    worlds: Worlds,
    learned: Learned,
    imported: Iterable[str],
    advance: Progress,
) -> JsonObject:
    """The `forecast` and `advice` of report.json. The model's evidence and labels take in what the trial shows."""
    continuous = frozenset(service for service, kind in worlds.assumed.items() if kind == "continuous")
    edits = Edits.read(out)
    earlier = Farm.open(out).report() if edits or inputs.learned_from else {}
    if edits:
        recordings = Recordings(traces, continuous, imported=frozenset(imported)).opening(edits.seen)
        return forecast_edited(learned.model, learned.rows, recordings, edits.rules, earlier)
    if inputs.learned_from and "forecast" in earlier:
        # A trial would cost most of a full build, which keeping the rules is meant to save.
        carry_over(earlier["operations"], learned.model)
        count = earlier["forecast"].get("from_episodes", earlier["input"]["episodes"])
        return {"forecast": earlier["forecast"] | {"from_episodes": count}, "advice": earlier["advice"]}
    learner = full_learner(
        out, inputs.export, lambda stage, done, total: advance(f"{stage}, for the forecast", done, total)
    )

    def learn_without(held: frozenset[int]) -> tuple[Model, Rows]:
        known = [dataclasses.replace(trace, calls=[]) if at in held else trace for at, trace in enumerate(traces)]
        training = arrange(known, worlds)
        # The same work for each call, so that the trial makes the choices that the build did.
        with limited_to(inputs.options.budget * (1 - len(held) / len(traces))):
            part = learner(training, inputs.definitions, worlds)
        import_export(inputs.export, part, training.traces)
        return part.model, part.rows

    try:
        is_wanted = inputs.options.forecast and not inputs.learned_from
        final = learned.model, learned.rows
        trial = (
            try_out(traces, continuous, learn_without, final) if is_wanted else Trial.none("it was built without one")
        )
    except (RuleError, TraceError) as error:
        trial = Trial.none(f"fewer episodes do not make a farm ({error.cause})")
    return take_in(trial, learned.model, traces)


def read_recordings(
    sources: Source | Iterable[Source] | Iterable[Trace], out: Path, advance: Progress
) -> tuple[list[Trace], JsonObject]:
    """The traces, and what was read from which file."""
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    traces = [source for source in given if isinstance(source, Trace)]
    reading = ReadReport()
    if paths := [source for source in given if not isinstance(source, Trace)]:
        for trace in read_traces(paths, reading, exclude=out):
            traces.append(trace)
            advance("Reading episodes", len(traces), 0)
    # Files go by their names alone, so that a farm does not depend on, or give away, where it was built.
    named = ReadReport([dataclasses.replace(file, path=Path(file.path).name) for file in reading.files])
    return traces, named.to_json() | {"warnings": named.warnings()}


def told_apart(traces: Sequence[Trace]) -> Iterator[Trace]:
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


def overrides_digest(out: Path) -> str:
    overrides = read_overrides(out / OVERRIDES)
    return hashlib.sha256(overrides[1].encode()).hexdigest()[:16] if overrides else ""


def _start_notes(start: Start, continuous: Sequence[str]) -> list[str]:
    if not continuous:
        ignored = (
            "No episode continues another, so --start end changed nothing. --continuity continuous overrules this."
        )
        return [ignored] * (start == "end")
    if start == "end":
        return ["The farm starts from the world as the last session left it."]
    return ["The farm starts from the world as it was before the first session. --start end gives today's."]


def _describe_input(inputs: Inputs) -> JsonObject:
    calls = [call for trace in inputs.traces for call in trace.calls]
    return inputs.reading | {
        "episodes": sum(bool(trace.calls) for trace in inputs.traces),
        "calls": len(calls),
        "damaged": sum(call.damaged for call in calls),
        "services": Counter(call.service for call in calls),
        "redacted": inputs.redactor.replaced,
    }


def _keep_export(export: Sequence[Sheet], path: Path) -> None:
    """A redacted copy, so that a rebuild needs no file from outside the farm."""
    if export:
        sheets = [dataclasses.asdict(sheet) | {"source": Path(sheet.source).name} for sheet in export]
        path.write_bytes(gzip.compress(json.dumps({"format": 1, "sheets": sheets}).encode(), mtime=0))
    else:
        path.unlink(missing_ok=True)


def _with_definitions(traces: Sequence[Trace], definitions: Tools) -> list[Trace]:
    """The traces with all the definitions on the first, so that the farm can be rebuilt from its own copy."""
    return [dataclasses.replace(trace, tools={} if number else definitions) for number, trace in enumerate(traces)]
