"""Telling where recorded sessions start: each in the same world, or each where the one before left off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from toolfarm.environments.farm.farm import Farm
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace
from toolfarm.synth.compare import Compared
from toolfarm.synth.learn.priors import READS, verb
from toolfarm.synth.prepare.continuity import Worlds, find_worlds
from toolfarm.synth.prepare.training import TrainingTraces, arrange

Continuity: TypeAlias = Literal["auto", "reset", "continuous"]

_ELSEWHERE = 0.5
"""Above this share of episodes that differ before any write, the data is more likely at fault than the behaviour."""


@dataclass(frozen=True, slots=True)
class Sessions:
    continuous: frozenset[str] = frozenset()
    """The services whose state lasts from one session to the next."""
    earlier: Sequence[Trace] = ()
    """Sessions that are played first, for their writes, and not judged."""

    def arranged(self, traces: Sequence[Trace]) -> TrainingTraces:
        """Runs of calls that each start from the initial world."""
        return arrange(traces, Worlds(assumed=dict.fromkeys(self.continuous, "continuous")))

    def notes(self) -> list[str]:
        after = f", after {counted(len(self.earlier), 'session')} of the farm's own" if self.earlier else ""
        played = f"The sessions continue one another, so they were played without a reset{after}."
        return [f"{played} --continuity overrules this."] if self.continuous else []


RESET = Sessions()


def recorded_sessions(farm: Farm | None) -> Sessions:
    """How the farm's own recordings relate."""
    assumed = farm.report().get("continuity", {}) if farm else {}
    return Sessions(frozenset(service for service, kind in assumed.items() if kind == "continuous"))


def readings(
    traces: Sequence[Trace], farm: Farm | None, own: Sequence[Trace], continuity: Continuity
) -> list[Sessions]:
    """The ways to take these sessions that the evidence allows, the likeliest first. `own` is the farm's recordings.

    A few sessions seldom show how they relate, so a farm that was built from a continuous log is tried in each way.
    """
    if continuity == "reset":
        return [RESET]
    called = frozenset(call.service for trace in traces for call in trace.calls)
    assumed = find_worlds(traces, resolve_tools(traces), continuity).assumed
    evident = frozenset(service for service, kind in assumed.items() if kind == "continuous")
    logged = recorded_sessions(farm).continuous
    if not (farm and own and logged):
        return [Sessions(evident), *[RESET] * bool(farm and evident and continuity == "auto")]
    services = evident | logged | (frozenset() if logged & called else called)
    continued = [Sessions(services)]
    if farm.report().get("options", {}).get("start") != "end":
        # The sessions may also be taken from the farm's own log.
        repeated = (at for at, trace in enumerate(own) if _calls(trace) == _calls(traces[0]))
        if earlier := own[: next(repeated, len(own))]:
            continued.append(Sessions(services, earlier))
    return continued if continuity == "continuous" else [*continued, RESET] if evident else [RESET, *continued]


def _calls(trace: Trace) -> list[object]:
    return [(call.tool, call.arguments, call.result.get("content")) for call in trace.calls]


def misplaced(episodes: Sequence[Sequence[Compared]], sessions: Sessions, *, is_farm: bool) -> list[str]:
    """A warning if the subject's data seems not to be the world in which the recordings began."""
    runs = [[one for episode in episodes for one in episode]] if sessions.continuous else episodes
    openings = [opening for run in runs if (opening := _opening(run))]
    differing = [one for opening in openings if (one := next((it for it in opening if _is_other_data(it)), None))]
    if not differing or len(differing) <= _ELSEWHERE * len(openings):
        return []
    step = (
        "If the sessions came after the farm's recordings, build it with --start end."
        if is_farm
        else "Give it the data that it had when the first of these sessions began."
    )
    which = "The first session" if sessions.continuous else f"{len(differing)} of {counted(len(openings), 'episode')}"
    return [
        f"{which} got other answers before anything was written, as from {differing[0].call.tool}. The "
        f"{'farm' if is_farm else 'server'} may not start from the world in which they were recorded. {step}"
    ]


def _opening(run: Sequence[Compared]) -> Sequence[Compared]:
    return run[: next((at for at, one in enumerate(run) if verb(one.call.tool) not in READS), len(run))]


def _is_other_data(one: Compared) -> bool:
    return not one.exact and not one.doubted
