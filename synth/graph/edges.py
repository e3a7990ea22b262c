"""Pooling the traces' links into a graph of operations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import JsonObject
from toolfarm.replay.trace import Trace
from toolfarm.synth.graph.links import Link, failed, find_constants, find_links
from toolfarm.synth.learn import Step

TYPES = ("data", "state", "retry")
WITNESSES = 3
"""How many are kept for each type of an edge."""
RARE_COUNT, RARE_WEIGHT = 3, 0.02
"""An edge below both is pruned. In a few recordings every edge is seen once, and none is rare."""


@dataclass(slots=True)
class _Edge:
    count: int = 0
    sources: int = 0
    """How many calls of the first operation had this edge."""
    types: Counter[str] = field(default_factory=Counter)
    distances: Counter[int] = field(default_factory=Counter)
    flows: Counter[tuple[str, str, bool]] = field(default_factory=Counter)
    witnesses: list[JsonObject] = field(default_factory=list)

    def add(self, trace: Trace, links: Sequence[Link]) -> None:
        """Count the links between one pair of calls."""
        self.count += 1
        self.distances[links[0].distance] += 1
        flows = [link.detail for link in links if link.type == "data"]
        self.flows.update(list(dict.fromkeys((flow["from"], flow["to"], "within" in flow) for flow in flows)))
        for type_, link in {link.type: link for link in reversed(links)}.items():
            self.types[type_] += 1
            if self.types[type_] <= WITNESSES:
                detail = {name: value[:200] if isinstance(value, str) else value for name, value in link.detail.items()}
                place = {"trace": trace.id, "first": link.first, "second": link.second, "distance": link.distance}
                self.witnesses.append({"type": type_, **place, **detail})

    def to_json(self, occurrences: int) -> JsonObject:
        return {
            "count": self.count,
            "weight": round(self.sources / occurrences, 4),
            "types": {type_: self.types[type_] for type_ in TYPES},
            "distances": {str(distance): count for distance, count in sorted(self.distances.items())},
            "flows": [
                {"from": origin, "to": argument, "count": count, **({"within": True} if within else {})}
                for (origin, argument, within), count in self.flows.most_common(12)
            ],
            "witnesses": self.witnesses,
        }


def build_graph(
    traces: Sequence[Trace], steps: Sequence[Sequence[Step]], operations: Mapping[str, tuple[str, str]]
) -> JsonObject:
    """The `nodes` and `edges` of the graph. `operations` gives each operation's service and tool."""
    nodes = _nodes(traces, steps, operations)
    constants = find_constants(traces, steps)
    edges: dict[tuple[str, str], _Edge] = defaultdict(_Edge)
    for trace, trace_steps in zip(traces, steps):
        pairs: dict[tuple[int, int], list[Link]] = defaultdict(list)
        for link in find_links(trace.calls, trace_steps, constants):
            pairs[link.first, link.second].append(link)
        counted = set()
        for (first, second), links in pairs.items():
            source, target = trace_steps[first].operation, trace_steps[second].operation
            if source in nodes and target in nodes:
                edges[source, target].add(trace, links)
                edges[source, target].sources += (first, target) not in counted
                counted.add((first, target))
    described = [
        {"source": source, "target": target, **edge.to_json(nodes[source]["calls"])}
        for (source, target), edge in sorted(edges.items())
    ]
    kept = [edge for edge in described if edge["count"] >= RARE_COUNT or edge["weight"] >= RARE_WEIGHT]
    return {"nodes": list(nodes.values()), "edges": kept, "pruned": len(described) - len(kept)}


def _nodes(
    traces: Sequence[Trace], steps: Sequence[Sequence[Step]], operations: Mapping[str, tuple[str, str]]
) -> dict[str, JsonObject]:
    nodes: dict[str, JsonObject] = {
        name: {"name": name, "service": service, "tool": tool, "calls": 0, "writes": 0, "refusals": 0}
        for name, (service, tool) in operations.items()
    }
    patterns: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for trace, trace_steps in zip(traces, steps):
        for call, step in zip(trace.calls, trace_steps):
            if node := nodes.get(step.operation):
                node["calls"] += 1
                node["writes"] += step.wrote
                node["refusals"] += failed(call, step)
                patterns[step.operation][tuple(sorted(call.arguments))] += 1
    for name, node in nodes.items():
        node["patterns"] = [{"arguments": list(names), "count": n} for names, n in patterns[name].most_common(8)]
    return nodes
