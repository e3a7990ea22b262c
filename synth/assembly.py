"""Cutting what was learned into environments."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import networkx as nx

from toolfarm.common.values import JsonObject
from toolfarm.common.words import free_name
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.schemas import ArgumentCheck
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.graph.clusters import Cluster, Member, find_clusters
from toolfarm.synth.graph.links import failed
from toolfarm.synth.learn import Learned, Step
from toolfarm.synth.learn.priors import identifier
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
    """Without `clusters`, the tables and the graph decide them. Each node of the graph is told its environment."""
    tools = _pack_tools(traces, steps, definitions, set(faults))
    tables: dict[Member, frozenset[str]] = dict.fromkeys(tools, frozenset())
    for operation in learned.model.operations.values():
        tables[operation.service, operation.tool] |= operation.tables
        for name in operation.limits.spoils if operation.limits else ():
            # The doubt about a read is state that the two share.
            for one in (operation, learned.model.operations[name]):
                tables[one.service, one.tool] |= {f"{name}()"}
    instructions = _instructions(traces)
    environments = []
    for cluster in clusters or find_clusters(tables, graph, traces):
        model = learned.model.select(set(cluster.members))
        own = {service: instructions[service] for service, _ in cluster.members if service in instructions}
        packed = [tools[member] for member in cluster.members]
        environments.append(PackedEnvironment(cluster.name, _kind(model), packed, model, learned.rows, own))
    homes = {(tool.service, tool.definition["name"]): each.name for each in environments for tool in each.tools}
    for node in graph["nodes"]:
        node["environment"] = homes[node["service"], node["tool"]]
    return environments


def kept_clusters(farm: Farm, model: Model, definitions: Tools) -> list[Cluster]:
    """Suites and clients name environments, so those stay. Two that have come to share a table become the first.

    A new tool joins an environment that has its tables, or else its service's first.
    """
    members = [(service, tool["name"]) for service in definitions for tool in definitions[service]]
    homes = {member: name for name, environment in farm.environments.items() for member in environment.members}
    by_service = {service: name for (service, _), name in reversed(homes.items())}
    sets: nx.utils.UnionFind[object] = nx.utils.UnionFind()
    for member in members:
        sets.union(homes.get(member, member), *((table,) for table in model.select({member}).tables))
    for member in members:
        if not any(sets[member] == sets[name] for name in farm.environments) and member not in homes:
            sets.union(member, by_service.get(member[0], ("service", member[0], "")))
    clusters: dict[object, Cluster] = {}
    for member in [*(member for member in homes if member in members), *(it for it in members if it not in homes)]:
        taken = {*farm.environments, *(cluster.name for cluster in clusters.values())}
        name = homes.get(member) or free_name(identifier(member[0]), taken)
        clusters.setdefault(sets[homes.get(member, member)], Cluster(name, [])).members.append(member)
    return list(clusters.values())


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
