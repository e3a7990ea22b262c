"""Gathering the recordings' resources and prompts for a farm, each answer with the states in which it was given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.lookups import LISTED_BY, state_of
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import LOOKUP_METHODS, Call, Lookup, Trace

_CAPABILITIES = {"resources": "resources", "prompts": "prompts", "completion": "completions"}


def collect_lookups(farm: Farm, traces: Sequence[Trace], report: JsonObject) -> list[JsonObject]:
    """Each distinct answer, oldest first. `report` says how the build took the episodes to relate."""
    answers: dict[bytes, JsonObject] = {}
    for service in sorted({lookup.service for trace in traces for lookup in trace.lookups}):
        runs = [_events(trace, service) for trace in traces]
        place = _played
        if report.get("continuity", {}).get(service) == "continuous":
            runs = [[event for run in runs for event in run]]
            place = _before_the_end if report.get("options", {}).get("start") == "end" else _played
        for lookup, state in (placed for run in runs for placed in place(farm, run)):
            entry = {"service": service, "method": lookup.method, "params": lookup.params, "result": lookup.result}
            states = answers.pop(key := encoded(entry), {}).get("states", [])
            answers[key] = entry | {"states": states if state in states else [*states, state]}
    return list(answers.values())


def capabilities(entries: Sequence[JsonObject]) -> dict[str, list[str]]:
    """The MCP capabilities that each service's recordings bear out."""
    found: dict[str, set[str]] = {}
    for entry in entries:
        found.setdefault(entry["service"], set()).add(_CAPABILITIES[entry["method"].partition("/")[0]])
    return {service: sorted(names) for service, names in found.items()}


def _events(trace: Trace, service: str) -> list[Call | Lookup]:
    """The service's lookups and successful calls, in order."""
    lookups = _whole_listings([lookup for lookup in trace.lookups if lookup.service == service])
    placed: list[tuple[int, Call | Lookup]] = [(lookup.after, lookup) for lookup in lookups]
    placed += [
        (n, call) for n, call in enumerate(trace.calls) if call.service == service and not call.result.get("isError")
    ]
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]


def _played(farm: Farm, events: Sequence[Call | Lookup]) -> list[tuple[Lookup, list[int]]]:
    placed = []
    episode, end = farm.episode(), max((n + 1 for n, each in enumerate(events) if isinstance(each, Lookup)), default=0)
    for event in events[:end]:
        if isinstance(event, Lookup):
            placed.append((event, state_of(episode, event.service)))
        else:
            episode.call(episode.served_name(event.service, event.tool), event.arguments)
    return placed


def _before_the_end(farm: Farm, events: Sequence[Call | Lookup]) -> list[tuple[Lookup, list[int]]]:
    """For a farm that starts where the log ends. No episode returns to a state before the last write."""
    episode, writes, placed = farm.episode(), 0, []
    for event in reversed(events):
        if isinstance(event, Lookup):
            placed.append((event, [-writes] if writes else []))
        else:
            model = farm.environment(episode.routes[episode.served_name(event.service, event.tool)].environment).model
            operation = model.operation_for(event.service, event.tool, event.arguments)
            writes += bool(operation and operation.writes)
    return placed[::-1]


def _whole_listings(lookups: Sequence[Lookup]) -> list[Lookup]:
    """The lookups with each listing's pages joined. Any cursor, even an empty one, asks for a further page."""
    whole: list[Lookup] = []
    listings: dict[str, list[Json]] = {}
    for lookup in lookups:
        if lookup.method not in LISTED_BY:
            whole.append(lookup)
        elif isinstance(items := lookup.result.get(field := LOOKUP_METHODS[lookup.method]), list):
            if lookup.params.get("cursor") is None or lookup.method not in listings:
                listings[lookup.method] = []
                whole.append(replace(lookup, params={}, result={field: listings[lookup.method]}))
            needed = LISTED_BY[lookup.method], "name"
            listings[lookup.method] += [
                item for item in items if isinstance(item, dict) and all(isinstance(item.get(n), str) for n in needed)
            ]
    return whole
