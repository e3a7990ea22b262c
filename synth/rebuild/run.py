"""Gathering a farm's own inputs and the new ones, and saying what changed."""

from __future__ import annotations

import dataclasses
import gzip
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import EXPORT, read_manifest
from toolfarm.errors import FarmError
from toolfarm.replay.definitions import GivenTools, Tools, infer_schema, read_tools, resolve_tools
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace
from toolfarm.synth.build import (
    Inputs,
    Options,
    Progress,
    Source,
    Start,
    make_farm,
    overrides_digest,
    read_recordings,
    told_apart,
)
from toolfarm.synth.data.exports import Sheet, read_export
from toolfarm.synth.diff import Changes, compare_tools, tools_of
from toolfarm.synth.prepare.continuity import Continuity, in_order
from toolfarm.synth.rebuild.relearning import Relearner, Relearning


@dataclass
class Rebuilt:
    farm: Farm
    added: int
    """New episodes."""
    repeated: int
    """Episodes that were given, but that the farm already had."""
    learning: Relearning
    tools: Changes
    no_longer_listed: list[str] = field(default_factory=list)
    """Tools that the newest list of their service lacks. The farm still serves them."""


def rebuild(
    farm: Farm | Source,
    sources: Source | Iterable[Source] | Iterable[Trace] = (),
    *,
    tools: GivenTools = None,
    state: Source | Sequence[Source] = (),
    grow: int | None = None,
    continuity: Continuity | None = None,
    start: Start | None = None,
    budget: float | None = None,
    forecast: bool | None = None,
    full: bool = False,
    redactor: Redactor | None = None,
    progress: Progress | None = None,
) -> Rebuilt:
    """Add recordings to a farm, and learn again the services that they contradict, or with `full` all.

    An option that is left out stays as the farm was built; `build` describes them. A failure changes nothing.
    """
    farm, advance = farm if isinstance(farm, Farm) else Farm.open(farm), progress or (lambda *_: None)
    report, old = farm.report(), farm.traces()
    given: JsonObject = {"grow": grow, "continuity": continuity, "start": start, "budget": budget, "forecast": forecast}
    before = _options(report)
    options = dataclasses.replace(before, **{name: value for name, value in given.items() if value is not None})
    export = read_export([state] if isinstance(state, str | os.PathLike) else state) or _own_export(farm, report)
    new, reading = read_recordings(sources, farm.path, advance)
    redactor = redactor or own_redactor(farm)

    advance("Redacting", 0, 0)
    redacted = list(redactor.traces([*old, *new]))
    old, new = redacted[: len(old)], redacted[len(old) :]
    _forget_inferred_schemas(old)
    notes: list[str] = []
    definitions = redactor.tools(resolve_tools(redacted, tools, notes))
    known = {_identity(trace) for trace in old}
    added = [trace for trace in new if (trace.calls or trace.lookups) and _identity(trace) not in known]
    is_log = "continuous" in report["continuity"].values()
    added = in_order(added, definitions, "continuous" if is_log else options.continuity, notes)
    export = [dataclasses.replace(sheet, rows=redactor.value(sheet.rows)) for sheet in export]
    reading["files"] = [*report["input"]["files"], *(reading["files"] if added else ())]
    inputs = Inputs(list(told_apart([*old, *added])), definitions, export, options, redactor, reading, notes)

    reasons = {
        "--full was given": full,
        "--forecast was given": forecast,
        "no recordings were given": not (new or tools) and options == before,
        "the budget has changed": options.budget != before.budget,
        "an earlier version built the farm": "options" not in report,
        "overrides.txt has changed": report.get("options", {}).get("overrides") != overrides_digest(farm.path),
        "the farm has imported or synthetic records": export or options.grow or before.grow,
    }
    relearner = Relearner(farm, inputs, len(old), next((why for why, holds in reasons.items() if holds), ""), advance)
    served = tools_of(farm)
    rebuilt = make_farm(farm.path, inputs, relearner, advance, farm)
    repeated = sum(bool(trace.calls or trace.lookups) for trace in new) - len(added)
    changes, unlisted = compare_tools(served, tools_of(rebuilt)), _no_longer_listed(definitions, new, tools)
    return Rebuilt(rebuilt, len(added), repeated, relearner.done, changes, unlisted)


def own_redactor(farm: Farm, patterns: Sequence[str] = (), *, personal: bool = False) -> Redactor:
    """One that redacts as the build did. A pattern may itself be a secret, so a farm keeps only how many there were."""
    used = read_manifest(farm.path).get("redaction") or {}
    if len(patterns) < used.get("patterns", 0):
        missing = counted(used["patterns"], "--redact pattern")
        raise FarmError(
            f"{farm.path.name} was built with {missing}, which a farm does not keep.",
            "Give the same --redact again, so that all recordings are redacted alike.",
        )
    personal = personal or used.get("personal", False)
    return Redactor(credentials=used.get("credentials", True), personal=personal, patterns=patterns)


def _options(report: JsonObject) -> Options:
    if "options" in report:
        return Options(
            **{part.name: report["options"].get(part.name, part.default) for part in dataclasses.fields(Options)}
        )
    # The first release kept no options, but its report shows them.
    is_stated = any("as --continuity says" in note for note in report["notes"])
    continuity: Continuity = next(iter(report["continuity"].values())) if is_stated else "auto"
    return Options(max(report["synthetic"].values(), default=0), continuity)


def _own_export(farm: Farm, report: JsonObject) -> list[Sheet]:
    if not report["state"]:
        return []
    try:
        return [Sheet(**sheet) for sheet in json.loads(gzip.decompress((farm.path / EXPORT).read_bytes()))["sheets"]]
    except (OSError, EOFError, ValueError, LookupError, TypeError):
        raise FarmError(
            f"{farm.path.name} was built with an export of the service's data, and has no usable copy of it.",
            "Give it again with --state.",
        ) from None


def _forget_inferred_schemas(traces: Sequence[Trace]) -> None:
    """They are inferred again, since new calls may have new arguments."""
    calls = [call for trace in traces for call in trace.calls]
    for service, definitions in traces[0].tools.items():
        for tool in definitions:
            own = [call for call in calls if (call.service, call.tool) == (service, tool["name"])]
            if own and tool.get("inputSchema") == infer_schema(own):
                del tool["inputSchema"]


def _identity(trace: Trace) -> str:
    calls = [[call.tool, call.arguments, call.result.get("content")] for call in trace.calls]
    return json.dumps([re.sub(r"~\d+$", "", trace.id), calls, len(trace.lookups)])


def _no_longer_listed(definitions: Tools, new: Sequence[Trace], tools: GivenTools) -> list[str]:
    newest = {service: listed for trace in new for service, listed in trace.tools.items()} | read_tools(tools)
    unlisted = []
    for service, own in definitions.items():
        names = {tool["name"] for tool in newest.get(service, newest.get("", ()))}
        if names & {tool["name"] for tool in own}:
            unlisted += [tool["name"] for tool in own if tool["name"] not in names]
    return unlisted
