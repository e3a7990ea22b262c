"""Survey, play, build, check, and aim, until the budget is spent or the farm stops getting better."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from random import Random

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import check_destination
from toolfarm.errors import ServerError
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.build import Progress, build
from toolfarm.synth.compare import agreement
from toolfarm.synth.explore.initial_reads import survey
from toolfarm.synth.explore.scenarios import LENGTH, Scenarios
from toolfarm.synth.explore.selection import Aim
from toolfarm.synth.explore.service import Permissions, Service, choose_tools
from toolfarm.synth.explore.session import EpisodeOver, Session
from toolfarm.synth.explore.trace_writer import TraceWriter

MIN_BUDGET = 50
SURVEY, FIRST, CHECK, AIMED = 0.25, 0.4, 0.1, 0.15
"""Shares of the budget: the most for the survey, what precedes the first build, and each round's two parts."""
GAIN = 0.01
"""Agreement has levelled off when two checks in a row beat the best before them by less than this."""
ENOUGH = 0.995


@dataclass(slots=True)
class Check:
    """How a farm answered episodes that were recorded after it was built, and were not aimed at its doubts."""

    learned_from: int
    calls: int
    agreement: float
    doubt: float
    tools: dict[str, tuple[int, int]]
    """The calls answered exactly, and all calls."""


@dataclass(slots=True)
class Exploration:
    service: str
    left_out: dict[str, str]
    """The tools that were not permitted, each with the reason."""
    calls: int = 0
    episodes: int = 0
    stopped: str = "budget"
    """`budget` or `levelled`."""
    continuity: str = "auto"
    """`reset` or `continuous`, once a write has been seen to be undone or to last."""
    checks: list[Check] = field(default_factory=list)
    never_succeeded: list[str] = field(default_factory=list)
    failures: dict[str, list[str]] = field(default_factory=dict)
    """The calls that hung or ended the server, by tool."""


def explore(
    service: Service,
    out: str | os.PathLike[str],
    *,
    farm: str | os.PathLike[str] | None = None,
    name: str = "",
    permissions: Permissions | None = None,
    budget: int = 2000,
    seed: int = 0,
    redactor: Redactor | None = None,
    progress: Progress | None = None,
) -> Exploration:
    """Make at most `budget` calls to a server whose data may be spoiled, and add them to the trace file `out`.

    What that file already holds is learned from too. With `farm`, that folder is then built from the whole file.
    """
    if budget < MIN_BUDGET:
        raise ServerError(f"A budget of {budget} calls is too small to learn from.", f"Allow at least {MIN_BUDGET}.")
    if farm is not None:
        check_destination(Path(farm))
    redactor, advance = redactor or Redactor(), progress or (lambda *_: None)
    tools, left_out = choose_tools(service.tools, permissions or Permissions())
    writer = TraceWriter(Path(out), redactor)
    report = Exploration(name or _service_name(service, writer.earlier), left_out)
    writer.describe(report.service, [tool.definition for tool in tools], service.instructions)
    rng = Random(f"{seed} {len(writer.earlier)}")
    session = Session(service, report.service, tools, budget, rng, writer.add)
    with tempfile.TemporaryDirectory() as scratch:
        _Rounds(session, writer, report, redactor, advance).run(Path(scratch))
    report.calls, report.episodes, report.continuity = session.spent, len(writer.added), session.continuity
    report.never_succeeded = [tool.name for tool in tools if not session.successes[tool.name]]
    report.failures = dict(session.failures)
    if farm is not None:
        build([*writer.earlier, *writer.added], farm, redactor=redactor, progress=advance)
    return report


def _service_name(service: Service, earlier: Sequence[Trace]) -> str:
    """The name under which the trace file already knows this server's tools, or else the server's own."""
    called: dict[str, set[str]] = defaultdict(set)
    for trace in earlier:
        for call in trace.calls:
            called[call.service].add(call.tool)
    offered = {tool["name"] for tool in service.tools}
    known = [name for name, tools in called.items() if tools <= offered]
    return known[0] if known and service.name not in called else service.name or "service"


def has_levelled(agreements: Sequence[float]) -> bool:
    return agreements[-1] >= ENOUGH or (len(agreements) > 2 and max(agreements[-2:]) < max(agreements[:-2]) + GAIN)


class _Rounds:
    def __init__(
        self, session: Session, writer: TraceWriter, report: Exploration, redactor: Redactor, advance: Progress
    ) -> None:
        self._session, self._writer, self._report = session, writer, report
        self._redactor, self._advance = redactor, advance
        self._scenarios = Scenarios(session)
        self._surveyed = 0
        self._earlier = [own for trace in writer.earlier if (own := _of_service(trace, session.name)).calls]
        session.drawer.recall(call for trace in self._earlier for call in trace.calls)

    def run(self, scratch: Path) -> None:
        session, budget = self._session, self._session.budget
        self._survey(int(SURVEY * budget))
        self._play(
            int(FIRST * budget) - session.spent - sum(len(trace.calls) for trace in self._earlier), "Trying tools"
        )
        rival = None
        for number in count():
            farm = self._build(scratch / str(number))
            check = self._check(farm, int(CHECK * budget))
            if check and has_levelled([each.agreement for each in self._report.checks]):
                self._report.stopped = "levelled"
                return
            if check is None or session.spent >= budget:
                return
            errors = {tool: (calls - right + 0.5) / (calls + 1) for tool, (right, calls) in check.tools.items()}
            # The last calls are kept for a check, so that the figure is of a farm that has learned from the rest.
            last = budget - int(CHECK * budget)
            self._survey(min((last - session.spent) // 2, int(SURVEY * budget) - self._surveyed))
            room = last - session.spent
            calls = room if room < (2 * AIMED + CHECK / 2) * budget else int(AIMED * budget)
            self._play(calls, "Asking where the farm is unsure", self._aims(farm, rival, errors))
            rival = farm

    def _aims(self, farm: Farm, rival: Farm | None, errors: dict[str, float]) -> Callable[[], Aim]:
        return lambda: Aim(farm, rival, self._session.name, errors, self._past(len(self._writer.added)))

    @contextmanager
    def _episode(self, stage: str) -> Iterator[None]:
        self._advance(stage, self._session.spent, self._session.budget)
        try:
            with suppress(EpisodeOver):
                yield
        finally:
            self._session.end()

    def _survey(self, calls: int) -> None:
        """It is taken up again in each round, since a build may show that more of the tools only read."""
        session, reads, start = self._session, survey(self._session), self._session.spent
        draft = next(reads, None)
        while draft and session.spent < start + calls and session.continuity != "continuous":
            with self._episode("Reading the initial data"):
                session.begin()
                while draft and session.spent < start + calls and len(session.calls) < LENGTH:
                    try:
                        session.call(draft)
                    finally:
                        draft = next(reads, None)
        self._surveyed += session.spent - start

    def _play(self, calls: int, stage: str, aims: Callable[[], Aim] | None = None) -> None:
        session = self._session
        until = min(session.spent + calls, session.budget)
        while session.spent < until or not (self._writer.added or session.spent >= session.budget):
            with self._episode(stage):
                session.begin()
                self._scenarios.play(aims() if aims else None)

    def _build(self, folder: Path) -> Farm:
        session = self._session
        self._advance("Building", session.spent, session.budget)
        traces = [*self._earlier, *self._writer.added]
        farm = build(traces, folder, continuity=session.continuity, forecast=False, redactor=self._redactor)
        written = {
            one.tool for each in farm.environments.values() for one in each.model.operations.values() if one.writes
        }
        for tool in session.tools:
            tool.writes = tool.name in written or (
                tool.writes and (tool.sounds_like_write or not session.successes[tool.name])
            )
        return farm

    def _past(self, episodes: int) -> list[Call]:
        """The calls whose effects are still there after this many new episodes."""
        lasting = [*self._earlier, *self._writer.added[:episodes]] if self._session.continuity == "continuous" else []
        return [call for trace in lasting for call in trace.calls]

    def _check(self, farm: Farm, calls: int) -> Check | None:
        added, first = self._writer.added, len(self._writer.added)
        learned = [*self._earlier, *added]
        self._play(calls, "Checking the farm")
        held_out, past = added[first:], self._past(first)
        if past:
            held_out = [Trace("continued", past + [call for trace in held_out for call in trace.calls])]
        if not (compared := [one for episode in agreement(farm, held_out, learned) for one in episode[len(past) :]]):
            return None
        marks: dict[str, list[bool]] = defaultdict(list)
        for one in compared:
            marks[one.call.tool].append(one.exact)
        exact, doubted = sum(one.exact for one in compared), sum(one.doubted for one in compared)
        tools = {tool: (sum(marks[tool]), len(marks[tool])) for tool in sorted(marks)}
        learned_from = sum(len(trace.calls) for trace in learned)
        check = Check(learned_from, len(compared), exact / len(compared), doubted / len(compared), tools)
        self._report.checks.append(check)
        return check


def _of_service(trace: Trace, service: str) -> Trace:
    return dataclasses.replace(
        trace, calls=[call for call in trace.calls if call.service == service], tools={}, instructions={}
    )
