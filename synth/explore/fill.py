"""Reading from a live service what a farm lacks, and rebuilding the farm with it. Nothing is written to the service."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from pathlib import Path
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject, key_text, leaves
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import read_manifest
from toolfarm.errors import ServerError
from toolfarm.replay.canonical import canonical
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.build import Progress
from toolfarm.synth.compare import Noise, responder
from toolfarm.synth.diff import tools_of
from toolfarm.synth.explore import pages, seen_records
from toolfarm.synth.explore.references import References, keys_in_tables
from toolfarm.synth.explore.service import Permissions, Service, Tool, answered, choose_tools
from toolfarm.synth.explore.trace_writer import TraceWriter, without_own_secrets
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.rebuild import Rebuilt, rebuild
from toolfarm.synth.rebuild.run import own_redactor

Attempt: TypeAlias = Sequence[tuple[str, JsonObject]]
"""The calls of one episode on the farm, each a tool's served name and its arguments."""


class _Need(IntEnum):
    """Why a call is wanted, the most pressing first."""

    LISTING = auto()
    MISS = auto()
    GUESS = auto()
    CHECK = auto()


TRUSTED_AFTER = 5
"""A tool's sure answers are checked against the service until this many in a row were right."""
REFUSALS = 3
"""A kind of record is taken not to hold a tool's keys once this many of them, and most, were refused."""


@dataclass
class Filled:
    service: str
    left_out: dict[str, str]
    """The farm's reads that were not permitted, each with the reason."""
    calls: Counter[str] = field(default_factory=Counter)
    """How many were made for `misses`, `listings` and `references`."""
    news: int = 0
    """How many of them the farm would have answered otherwise."""
    stopped: str = "done"
    """`done`, `budget`, or `failed` if the server stopped answering."""
    failure: str = ""
    rebuilt: Rebuilt | None = None


class _BudgetSpent(Exception):
    pass


def fill(
    service: Service,
    farm: Farm,
    *,
    out: str | os.PathLike[str] | None = None,
    name: str = "",
    permissions: Permissions | None = None,
    attempts: Sequence[Attempt] = (),
    budget: int = 2000,
    redactor: Redactor | None = None,
    progress: Progress | None = None,
) -> Filled:
    """Make at most `budget` read-only calls, and add them to the farm and to the trace file `out` as one episode.

    They are the reads that the farm missed or guessed in `attempts`, every page of its listings, and the records that
    those refer to. If the server fails on the way, what it has answered so far is kept.
    """
    redactor, advance = redactor or own_redactor(farm), progress or (lambda *_: None)
    homes, tools, left_out = readable_tools(service, farm, name, permissions or Permissions())
    writer = TraceWriter(Path(out), redactor) if out else None
    report = Filled(", ".join(dict.fromkeys(homes.values())), left_out)
    reader = _Reader(service, farm, homes, tools, budget, report, advance)
    try:
        reader.run(attempts)
    except _BudgetSpent:
        report.stopped = "budget"
    except ServerError as error:
        if not reader.calls:
            raise
        report.stopped, report.failure = "failed", error.cause
    finally:
        trace = Trace("fill", reader.calls)
        if writer and trace.calls:
            writer.add(trace)
    if trace.calls:
        traces = writer.added if writer else [without_own_secrets(trace, redactor)]
        report.rebuilt = rebuild(farm, traces, redactor=redactor, progress=advance)
    return report


def readable_tools(
    service: Service, farm: Farm, name: str, permissions: Permissions
) -> tuple[dict[str, str], list[Tool], dict[str, str]]:
    """The farm's service for each of the server's tools, those that may be called, and the reads that may not."""
    if permissions.writes:
        raise ServerError("--fill only reads, since the service may be in use.", "Leave out --allow-writes.")
    offered = {tool["name"] for tool in service.tools}
    members = [(own, tool) for own, tool in tools_of(farm) if tool in offered and name in ("", own)]
    shares = Counter(own for own, _ in members)
    homes = {tool: own for own, tool in sorted(members, key=lambda member: shares[member[0]])}
    if not homes:
        raise ServerError(
            f"The server has none of the tools of {name or farm.path.name}.",
            f"The farm's services are {', '.join(sorted({own for own, _ in tools_of(farm)}))}.",
        )
    operations = [one for each in farm.environments.values() for one in each.model.operations.values()]
    writes = {one.tool for one in operations if one.writes or priors.verb(one.tool) in priors.WRITES}
    others = [tool["name"] for tool in service.tools if tool["name"] not in homes or tool["name"] in writes]
    tools, left_out = choose_tools(service.tools, permissions, unwanted=others)
    return homes, tools, left_out


class _Reader:
    def __init__(
        self,
        service: Service,
        farm: Farm,
        homes: dict[str, str],
        tools: Sequence[Tool],
        budget: int,
        report: Filled,
        advance: Progress,
    ) -> None:
        self._service, self._farm, self._homes, self._tools = service, farm, homes, {one.name: one for one in tools}
        self._budget, self._report, self._advance = budget, report, advance
        self.calls: list[Call] = []
        self._references, self._episode = References(), farm.episode()
        self._asked: set[tuple[str, bytes]] = set()
        self._streaks: Counter[str] = Counter()
        self._outcomes: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
        traces = farm.traces()
        self._noise = Noise(traces)
        self._stand_ins = {*(read_manifest(farm.path).get("redaction") or {}).get("stand_ins", ())}
        self._stand_ins.update(*(trace.stand_ins for trace in traces))
        continuity = farm.report()["continuity"]
        for trace in traces:
            self._recall(trace, continuity)

    def _recall(self, trace: Trace, continuity: dict[str, str]) -> None:
        """Where episodes were reset, what one of them shows after a write may not exist."""
        is_initial = True
        for call in trace.calls:
            value = seen_records.decode(call.result)
            if call.service == self._homes.get(call.tool) and not seen_records.is_refusal(call.result, value):
                is_initial = is_initial and priors.verb(call.tool) not in priors.WRITES
                if is_initial or continuity.get(call.service) == "continuous":
                    self._references.add(call.tool, call.arguments, value)

    def run(self, attempts: Sequence[Attempt]) -> None:
        for tool, arguments in self._misses(attempts):
            self._ask(tool, arguments, "misses")
        # An answer may refer to further records, so this goes on until a round finds nothing to ask.
        made = -1
        while made < len(self.calls):
            made = len(self.calls)
            wanted = {
                (tool.name, canonical(arguments, {})): (tool, kind, arguments)
                for tool in self._tools.values()
                for kind, arguments in (
                    *self._references.calls(tool),
                    *keys_in_tables(self._farm, self._homes[tool.name], tool),
                )
            }
            ranked = [(self._need(it[0], it[2]), *it) for key, it in wanted.items() if key not in self._asked]
            for need, tool, kind, arguments in sorted(ranked, key=lambda each: each[0]):
                tally = self._outcomes[tool.name, kind]
                is_barren = kind and tally[False] >= max(REFUSALS, tally[True] + 1)
                if is_barren or (need is _Need.CHECK and self._streaks[tool.name] >= TRUSTED_AFTER):
                    continue
                tally[self._open(tool, arguments)] += 1

    def _misses(self, attempts: Sequence[Attempt]) -> Iterator[tuple[Tool, JsonObject]]:
        """A write cannot be sent, but the records that it names can be read."""
        for attempt in attempts:
            episode, made = self._farm.episode(), set[str]()
            for name, arguments in attempt:
                if route := episode.routes.get(name):
                    answer = episode.call(name, arguments)
                    is_real = made.isdisjoint(map(key_text, leaves(arguments)))
                    if answer.source in ("guess", "miss") and is_real and route.service == self._homes.get(route.tool):
                        self._references.add_records(route.tool, {}, arguments)
                        if route.tool in self._tools:
                            yield self._tools[route.tool], arguments
                    made.update(map(key_text, answer.minted))

    def _foreseen(self, tool: Tool, arguments: JsonObject) -> tuple[str, JsonObject]:
        answer = responder(self._episode.fork())(self._homes[tool.name], tool.name, arguments)
        assert not isinstance(answer, dict)
        return answer.source, answer.result

    def _need(self, tool: Tool, arguments: JsonObject) -> _Need:
        is_paged = any(map(pages.is_paging, tool.arguments.parts))
        if not arguments or (
            is_paged and all(part.required for part in tool.arguments.parts if part.name in arguments)
        ):
            return _Need.LISTING
        return {"miss": _Need.MISS, "guess": _Need.GUESS}.get(self._foreseen(tool, arguments)[0], _Need.CHECK)

    def _open(self, tool: Tool, arguments: JsonObject) -> bool:
        """Ask for a record, or for all of a listing. Returns whether the service answered."""
        is_listing, found = not arguments or any(map(pages.is_paging, tool.arguments.parts)), False
        for page in pages.widened(tool, arguments):
            shown: list[Json] = []
            while (value := self._ask(tool, page, "listings" if is_listing else "references")) is not None:
                found = True
                following = None if value in shown else pages.next_page(tool, page, value)
                if following is None or (shown and pages.length(value) < pages.length(shown[0])):
                    break
                page, shown = following, [*shown, value]
        self._asked.add((tool.name, canonical(arguments, {})))
        return found

    def _ask(self, tool: Tool, arguments: JsonObject, purpose: str) -> Json:
        """What the service says, or None if it refuses or the call is not to be made."""
        key = tool.name, canonical(arguments, {})
        # The service knows no stand-in, and its refusal would teach the farm that a real record is missing.
        if key in self._asked or not self._stand_ins.isdisjoint(map(key_text, leaves(arguments))):
            return None
        if len(self.calls) >= self._budget:
            raise _BudgetSpent
        self._asked.add(key)
        self._advance("Reading from the service", len(self.calls), self._budget)
        call = answered(self._service, Call(tool.name, arguments, {}, self._homes[tool.name]))
        self.calls.append(call)
        results = (call.result, self._foreseen(tool, arguments)[1])
        real, own = (self._noise.masked(call, meaning(result)) for result in results)
        is_known = (real["isError"], real["content"]) == (own["isError"], own["content"])
        self._streaks[tool.name] = self._streaks[tool.name] + 1 if is_known else 0
        self._report.calls[purpose] += 1
        self._report.news += not is_known
        value = seen_records.decode(call.result)
        if seen_records.is_refusal(call.result, value):
            return None
        self._references.add(tool.name, arguments, value)
        return value
