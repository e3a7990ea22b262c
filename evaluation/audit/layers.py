"""One audit: the four layers in order, then transfer and edges."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import read_manifest
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import RunError, ServerError, TraceError
from toolfarm.evaluation.audit import behaviour
from toolfarm.evaluation.audit.behaviour import ToolScore, share
from toolfarm.evaluation.audit.edges import EdgeCoverage, compare_edges
from toolfarm.evaluation.audit.run import AuditRun
from toolfarm.evaluation.audit.schemas import SchemaScore, score_schemas
from toolfarm.evaluation.audit.sessions import RESET, Continuity, Sessions, misplaced, readings, recorded_sessions
from toolfarm.evaluation.audit.surface import inspect_surface
from toolfarm.evaluation.audit.targets import FarmTarget, Launcher, Offered, Target, farm_launcher, started
from toolfarm.evaluation.audit.transfer import Rehearsal, Transfer, rehearse, tally
from toolfarm.replay.definitions import GivenTools, resolve_tools
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Trace
from toolfarm.synth.compare import Compared, Noise, find_fresh
from toolfarm.synth.learn.judge.values import TIME, tokens_in
from toolfarm.synth.prepare.outages import without_faults

FORMAT = 1


@dataclass(slots=True)
class Audit:
    """Shares from 0 to 1. One is None where there was nothing to measure it on."""

    compliance: float = 0.0
    launch: float = 0.0
    schema_f1: float = 0.0
    tool_f1: float = 0.0
    argument_f1: float = 0.0
    schemas_from: str = ""
    """`reference`, `definitions`, or `calls` if they had to be inferred."""
    calls: int = 0
    episode_count: int = 0
    exact: float = 0.0
    soft: float = 0.0
    refusals: float | None = None
    episodes: float = 0.0
    """With every call exact."""
    doubt: float = 0.0
    silent: float = 0.0
    task_success: float = 0.0
    oracle_success: float = 1.0
    """The reference server's, or without one the recordings' own."""
    normalised: float | None = 0.0
    continuous: list[str] = field(default_factory=list)
    """The services whose sessions were played on from one another."""
    noise: list[str] = field(default_factory=list)
    """The fields that differ in every recorded answer, of which only the type is compared."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    by_tool: dict[str, ToolScore] = field(default_factory=dict)
    transfer: Transfer | None = None
    edges: dict[str, EdgeCoverage] = field(default_factory=dict)

    def to_json(self) -> JsonObject:
        """With stand-ins for the secrets that a difference or a server's last words may quote."""
        return {"format": FORMAT, **Redactor().value(dataclasses.asdict(self))}


def audit(
    subject: Farm | Mapping[str, Launcher],
    traces: Sequence[Trace] = (),
    *,
    reference: Mapping[str, Launcher] | None = None,
    tools: GivenTools = None,
    tasks: Sequence[Task] = (),
    allow_writes: bool = False,
    differences: int = 3,
    continuity: Continuity = "auto",
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> Audit:
    """Judge a farm, or real servers by service, against recordings.

    With `reference` servers, the recorded calls are sent to those too, and their answers are what is expected.
    `tasks` are tried on them for transfer, and supply the calls if there are no traces. `continuity` overrules the
    judgement of whether the traces each start afresh or continue one another.
    """
    farm = subject if isinstance(subject, Farm) else None
    if tasks and not farm:
        raise RunError("A suite belongs to a farm.", "Give the farm's folder in place of --server.")
    declared = bool(tools) or any(trace.tools for trace in traces)
    expected = [(service, tool) for service, listed in resolve_tools(traces, tools).items() for tool in listed]
    traces = [trace for trace in without_faults(traces) if not all(call.damaged for call in trace.calls)]
    if not traces and not (tasks and reference):
        raise RunError(
            "There is no whole recorded result to compare with.", "Give --against TRACES, or --suite and --reference."
        )
    rehearsals = [rehearse(farm, task) for task in tasks] if farm else []

    progress("Starting the server", 0, 0)
    surface = inspect_surface([farm_launcher(subject)] if isinstance(subject, Farm) else subject.values())
    result = Audit(surface.compliance, surface.launch, problems=list(surface.problems))
    result.schemas_from = "reference" if reference else "definitions" if declared else "calls"
    if not (surface.launch and surface.compliance):
        return result

    with contextlib.ExitStack() as stack:
        try:
            target = _open(subject, stack)
        except ServerError as error:
            if not surface.problems:
                raise
            result.problems.append(error.cause)
            return result
        expected = expected or target.tools
        schemas = score_schemas(expected, target.tools, complete=declared)
        own = _own_recordings(farm)
        noise = Noise([*traces, *own])
        ways = readings(traces, farm, own, continuity) if traces else [RESET]
        # Taken one by one, the sessions of a log would show each other's new ids and times as the initial world's.
        evidence = recorded_sessions(farm).arranged(own).traces
        ours = AuditRun(target, schemas.pairs, evidence, progress, noise, _redactor(farm))
        if not (farm or allow_writes):
            ours.require_reads(traces)
        if reference:
            real = stack.enter_context(started(reference, trusted=True))
            schemas = _against_reference(target.tools, real.tools)
            named = score_schemas([*expected, *target.tools], real.tools, complete=False).pairs
            theirs = AuditRun(real, named, evidence, progress, noise)
            if not allow_writes:
                theirs.require_reads([*traces, *(each.trace for each in rehearsals)])
            # Both sides start from today's world, whatever came before the recordings.
            sessions = Sessions(ways[0].continuous)
            answered = _consult(ours, theirs, traces, rehearsals, sessions, result)
            standard = [_as_answered(name, episode) for name, episode in answered]
            minted = [_made_up(episode) for _, episode in answered]
            episodes = ours.sit(standard, "Comparing answers", minted, sessions)
        else:
            tried = ((way, ours.sit(traces, "Comparing answers", sessions=way)) for way in ways)
            standard, (sessions, episodes) = traces, max(tried, key=lambda each: _exact_calls(each[1]))
            result.task_success = share(map(behaviour.succeeded, episodes)) or 0.0

    result.schema_f1, result.tool_f1, result.argument_f1 = schemas.f1, schemas.tool_f1, schemas.argument_f1
    result.problems += schemas.problems
    result.continuous, result.noise = sorted(sessions.continuous), noise.names()
    result.notes = sessions.notes() + misplaced(episodes, sessions, is_farm=bool(farm))
    if result.noise:
        result.notes.append(f"Not compared, since they differ in every answer: {', '.join(result.noise)}.")
    names = [trace.id for trace in standard]
    _score(names, episodes, result, differences)
    if farm and traces:
        result.edges = compare_edges(farm, names, episodes, rehearsals)
    return result


def _exact_calls(episodes: Sequence[Sequence[Compared]]) -> int:
    return sum(one.exact for episode in episodes for one in episode)


def _open(subject: Farm | Mapping[str, Launcher], stack: contextlib.ExitStack) -> Target:
    return FarmTarget(subject) if isinstance(subject, Farm) else stack.enter_context(started(subject, trusted=False))


def _own_recordings(farm: Farm | None) -> list[Trace]:
    """A farm may be shipped without them."""
    try:
        return farm.traces() if farm else []
    except TraceError:
        return []


def _redactor(farm: Farm | None) -> Redactor | None:
    """A farm answers with stand-ins, so the recordings need the same."""
    if farm is None:
        return None
    return Redactor(credentials=(read_manifest(farm.path).get("redaction") or {}).get("credentials", True))


def _against_reference(offered: Offered, real: Offered) -> SchemaScore:
    """Services that no reference server stands for are left out."""
    services = {service for service, _ in score_schemas(real, offered, complete=True).pairs.values()}
    return score_schemas(real, [(service, tool) for service, tool in offered if service in services], complete=True)


def _consult(
    ours: AuditRun,
    theirs: AuditRun,
    traces: Sequence[Trace],
    rehearsals: Sequence[Rehearsal],
    sessions: Sessions,
    result: Audit,
) -> list[tuple[str, list[Compared]]]:
    """Measure transfer and task success, and return each episode's name with the reference servers' answers."""
    obstacles = {each.task.id: reason for each in rehearsals if (reason := each.obstacle(theirs.routes))}
    tried = [each for each in rehearsals if each.task.id not in obstacles]
    asked = [each.trace for each in tried]
    # A farm may replay a time that was read off the clock when it was recorded.
    times = set(filter(TIME.fullmatch, set[str]().union(*find_fresh(theirs.evidence if tried else []))))
    answered = theirs.sit(asked, "Trying the suite", [each.minted | each.shown(times) for each in tried])
    if rehearsals:
        result.transfer = tally({trace.id: episode for trace, episode in zip(asked, answered)}, obstacles)
    successes = [each.passed for each in tried]
    if traces:
        asked = [trace for trace in traces if all((it.service, it.tool) in theirs.routes for it in trace.calls)]
        if left_out := len(traces) - len(asked):
            result.problems.append(f"Left out: {left_out} episodes that call a tool that no reference server offers.")
        answered = theirs.sit(asked, "Asking the reference", sessions=sessions)
        successes = list(map(behaviour.succeeded, ours.sit(asked, "Running the episodes", sessions=sessions)))
    if not asked:
        reason = next(iter(obstacles.values())) if not traces else "calls a tool that no reference server offers"
        raise RunError(f"Nothing could be tried: the first episode {reason}.", "Give a --reference for each service.")
    result.task_success = share(successes) or 0.0
    result.oracle_success = share(map(behaviour.succeeded, answered)) or 0.0
    return [(trace.id, episode) for trace, episode in zip(asked, answered)]


def _as_answered(name: str, episode: Sequence[Compared]) -> Trace:
    return Trace(name, [dataclasses.replace(it.call, arguments=it.arguments, result=it.result) for it in episode])


def _made_up(episode: Sequence[Compared]) -> set[str]:
    """The values that stood in for fresh ones, in answers that were otherwise as expected."""
    return set[str]().union(*(tokens_in(it.result) - tokens_in(it.call.result) for it in episode if it.exact))


def _score(names: Sequence[str], episodes: Sequence[Sequence[Compared]], result: Audit, differences: int) -> None:
    calls = [one for episode in episodes for one in episode]
    result.calls, result.episode_count = len(calls), len(episodes)
    result.exact = share(one.exact for one in calls) or 0.0
    result.soft = share(map(behaviour.soft, calls)) or 0.0
    result.refusals = behaviour.refusals(calls)
    result.doubt = share(one.doubted for one in calls) or 0.0
    result.episodes = share(all(one.exact for one in episode) for episode in episodes) or 0.0
    result.silent = share(map(behaviour.is_silent, episodes)) or 0.0
    result.normalised = min(1.0, result.task_success / result.oracle_success) if result.oracle_success else None
    result.by_tool = behaviour.by_tool(names, episodes, differences)
