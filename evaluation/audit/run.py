"""Putting recorded episodes to one target."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.model import SOURCE, Answer
from toolfarm.errors import RunError
from toolfarm.evaluation.audit.schemas import Member
from toolfarm.evaluation.audit.sessions import RESET, Sessions
from toolfarm.evaluation.audit.targets import Target
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Trace, text_result
from toolfarm.synth.compare import Compared, Noise, Respond, find_fresh, replay


@dataclass(frozen=True, slots=True)
class AuditRun:
    target: Target
    routes: Mapping[Member, Member]
    """The target's tool for each recorded one."""
    evidence: Sequence[Trace]
    """More recordings, which help to tell fresh values from old ones."""
    progress: Callable[[str, int, int], None]
    noise: Noise
    redactor: Redactor | None = None

    def sit(
        self, traces: Sequence[Trace], stage: str, minted: Sequence[set[str]] = (), sessions: Sessions = RESET
    ) -> list[list[Compared]]:
        """`minted` gives values of each episode that are known to be fresh."""
        if not traces:
            return []
        self.progress(stage, 0, len(traces))
        traces = list(self.redactor.traces(traces)) if self.redactor else traces
        skipped = len(sessions.earlier)
        runs = sessions.arranged([*sessions.earlier, *traces])
        evidence = [] if skipped else sessions.arranged(self.evidence).traces
        episodes: list[list[Compared]] = [[] for _ in traces]
        placed: dict[tuple[int, int], Compared] = {}
        for run, places, fresh in zip(runs.traces, runs.places, find_fresh([*runs.traces, *evidence])):
            if numbers := {number - skipped for number, _ in places if number >= skipped}:
                known = fresh.union(*(minted[number] for number in numbers if minted))
                whole = [place for place, call in zip(places, run.calls) if not call.damaged]
                placed |= zip(whole, replay(run, known, self._episode(), self.noise))
                self.progress(stage, max(numbers) + 1, len(traces))
        for place in sorted(placed):
            if place[0] >= skipped:
                episodes[place[0] - skipped].append(placed[place])
        return episodes

    def require_reads(self, traces: Sequence[Trace]) -> None:
        """Refuse to send a real server any call that its own annotations do not clear."""
        called = {self.routes.get((call.service, call.tool)) for trace in traces for call in trace.calls}
        writers = [
            tool["name"]
            for service, tool in self.target.tools
            if (service, tool["name"]) in called and not (tool.get("annotations") or {}).get("readOnlyHint")
        ]
        if writers:
            raise RunError(
                f"The audit would call tools that may change a real server's data: {', '.join(writers[:5])}.",
                "If the server is disposable, add --allow-writes.",
            )

    def _episode(self) -> Respond:
        send = self.target.episode()

        def respond(service: str, tool: str, arguments: JsonObject) -> Answer | JsonObject:
            if route := self.routes.get((service, tool)):
                return send(*route, arguments)
            result = text_result(f"Unknown tool: {tool}.", is_error=True) | {"_meta": {SOURCE: "miss"}}
            return Answer(result, "miss", tool)

        return respond
