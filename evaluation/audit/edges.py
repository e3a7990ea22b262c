"""Edge comparison: the dependencies that some traces show, and that a farm or a suite lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Answer
from toolfarm.environments.model.operation import Operation
from toolfarm.evaluation.audit.behaviour import is_refusal
from toolfarm.evaluation.audit.transfer import Rehearsal
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.compare import Compared
from toolfarm.synth.graph.edges import build_graph
from toolfarm.synth.graph.links import find_links
from toolfarm.synth.learn import Step
from toolfarm.synth.learn.judge.values import meaning, texts


@dataclass(frozen=True, slots=True)
class MissingEdge:
    source: str
    target: str
    count: int
    types: list[str]
    witness: JsonObject


@dataclass(frozen=True, slots=True)
class EdgeCoverage:
    edges: int
    """In the traces."""
    covered: float
    covered_by_traffic: float
    missing: list[MissingEdge]
    """The most travelled first."""


def compare_edges(
    farm: Farm, names: Sequence[str], episodes: Sequence[Sequence[Compared]], suite: Sequence[Rehearsal]
) -> dict[str, EdgeCoverage]:
    """Under `farm` and, if there is one, `suite`. `episodes` are the traces as the farm answered them."""
    operations = {name: one for each in farm.environments.values() for name, one in each.model.operations.items()}
    traces = [Trace(name, [one.call for one in episode]) for name, episode in zip(names, episodes)]
    steps = [
        _steps([(one.call, one.answer) for one in episode if one.answer], operations, [one.result for one in episode])
        for episode in episodes
    ]
    nodes = {
        step.operation: (call.service, call.tool) for it, own in zip(traces, steps) for call, step in zip(it.calls, own)
    }
    seen = build_graph(traces, steps, nodes)["edges"]
    found = {"farm": _coverage(seen, {(edge["source"], edge["target"]) for edge in farm.graph()["edges"]})}
    if suite:
        walked = set()
        for each in suite:
            calls = each.trace.calls
            own = _steps(list(zip(calls, each.answers)), operations, [call.result for call in calls])
            walked |= {(own[it.first].operation, own[it.second].operation) for it in find_links(calls, own, set())}
        found["suite"] = _coverage(seen, walked)
    return found


def _steps(
    answered: Sequence[tuple[Call, Answer]], operations: dict[str, Operation], results: Sequence[JsonObject]
) -> list[Step]:
    """The values come from the recording. Which records a call touched is known only from the farm's answer."""
    steps, earlier = [], set[tuple[str, str]]()
    for (call, answer), result in zip(answered, results):
        content = meaning(call.result)["content"]
        named = {text for _, text in texts([call.arguments, meaning(result)["content"], answer.value])}
        tables = operations[answer.operation].reads if answer.operation in operations else frozenset()
        written = {(change.table, change.key) for change in answer.changes}
        steps.append(
            Step(
                operation=answer.operation,
                refused=is_refusal(call.result),
                wrote=bool(written),
                value=content[0] if len(content) == 1 else content,
                read={(table, key) for table, key in earlier if table in tables and key in named},
                written=written,
            )
        )
        earlier |= written
    return steps


def _coverage(seen: Sequence[JsonObject], known: set[tuple[str, str]]) -> EdgeCoverage:
    missing = [
        MissingEdge(
            edge["source"],
            edge["target"],
            edge["count"],
            [name for name, count in edge["types"].items() if count],
            edge["witnesses"][0],
        )
        for edge in sorted(seen, key=lambda edge: -edge["count"])
        if (edge["source"], edge["target"]) not in known
    ]
    traffic = sum(edge["count"] for edge in seen)
    lost = sum(edge.count for edge in missing)
    return EdgeCoverage(len(seen), 1 - len(missing) / max(1, len(seen)), 1 - lost / max(1, traffic), missing)
