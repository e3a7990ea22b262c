"""Cutting what was learned into environments."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.schemas import ArgumentCheck
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.graph.clusters import Cluster, Member, find_clusters
from toolfarm.synth.graph.links import failed
from toolfarm.synth.learn import Learned, Step
from toolfarm.synth.prepare.training import Place

FAULTS_KEPT = 5
"""How many different transient failures a tool keeps."""


def assemble(
    traces: Sequence[Trace],
    steps: Sequence[Sequence[Step]],
    definitions: Tools,
    learned: Learned,
    graph: JsonObject,
    faults: Collection[Place],
    clusters: Sequence[Cluster] = (),
) -> list[PackedEnvironment]:
    """Without `clusters`, the tables and the graph decide them."""
    tools = _pack_tools(traces, steps, definitions, set(faults))
    tables: dict[Member, frozenset[str]] = dict.fromkeys(tools, frozenset())
    for operation in learned.model.operations.values():
        tables[operation.service, operation.tool] |= operation.reads | operation.writes
    instructions = _instructions(traces)
    environments = []
    for cluster in clusters or find_clusters(tables, graph, traces):
        model = learned.model.select(set(cluster.members))
        own = {service: instructions[service] for service, _ in cluster.members if service in instructions}
        packed = [tools[member] for member in cluster.members]
        environments.append(PackedEnvironment(cluster.name, _kind(model), packed, model, learned.rows, own))
    return environments


def _kind(model: Model) -> str:
    graded = {name for name, spec in model.tables.items() if not spec.incidental}
    if any(operation.writes & graded for operation in model.operations.values()):
        return "operation"
    return "query" if model.tables else "stateless"


def _pack_tools(
    traces: Sequence[Trace], steps: Sequence[Sequence[Step]], definitions: Tools, faults: set[Place]
) -> dict[Member, PackedTool]:
    tools = {
        (service, each["name"]): PackedTool(service, each) for service in definitions for each in definitions[service]
    }
    checks = {member: ArgumentCheck(tool.definition.get("inputSchema"), {}) for member, tool in tools.items()}
    for episode, trace in enumerate(traces):
        for position, (call, step) in enumerate(zip(trace.calls, steps[episode])):
            tool = tools[call.service, call.tool]
            if (episode, position) in faults:
                if call.result not in tool.faults and len(tool.faults) < FAULTS_KEPT:
                    tool.faults.append(call.result)
            elif not call.damaged:
                for clause in checks[call.service, call.tool].breaches(call.arguments):
                    clauses = tool.breaches.setdefault("refused" if failed(call, step) else "accepted", [])
                    clauses += [] if clause in clauses else [clause]
    return tools


def _instructions(traces: Sequence[Trace]) -> dict[str, str]:
    """Each service's most common instructions."""
    texts: dict[str, Counter[str]] = defaultdict(Counter)
    for trace in traces:
        for service, text in trace.instructions.items():
            texts[service][text] += 1
    return {service: counts.most_common(1)[0][0] for service, counts in texts.items()}
