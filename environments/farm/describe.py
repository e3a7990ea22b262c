"""Descriptions of a farm, an environment and a tool, as JSON. `toolfarm show` prints these."""

from __future__ import annotations

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.environment import Environment
from toolfarm.environments.model.toolset import did_you_mean
from toolfarm.errors import NotFoundError


def describe(farm: Farm, name: str | None = None) -> JsonObject:
    """The farm, or the environment, tool or operation of this name. `ENVIRONMENT/TOOL` always means a tool."""
    if name is None:
        return describe_farm(farm)
    if name in farm.environments:
        return describe_environment(farm, name)
    return describe_tool(farm, name)


def describe_farm(farm: Farm) -> JsonObject:
    graph, report = farm.graph(), farm.report()
    environments = [_summary(environment) for environment in farm.environments.values()]
    nodes: dict[str, list[JsonObject]] = {name: [] for name in farm.environments}
    for node in graph["nodes"]:
        nodes[node["environment"]].append(node)
    for environment in environments:
        own = nodes[environment["name"]]
        environment["calls"] = sum(node["calls"] for node in own)
        environment["held_out"] = _held_out(own, report["operations"])
    types = {kind: sum(bool(edge["types"][kind]) for edge in graph["edges"]) for kind in ("data", "state", "retry")}
    return {
        "type": "farm",
        "path": str(farm.path),
        "fingerprint": farm.fingerprint,
        "environments": environments,
        "graph": {"operations": len(graph["nodes"]), "edges": len(graph["edges"]), "types": types},
        "forecast": {"calls": None, "episodes": None, "note": "it was built before farms had one"},
        "advice": [],
        **report,
    }


def describe_environment(farm: Farm, name: str) -> JsonObject:
    environment, graph = farm.environment(name), farm.graph()
    model = environment.model
    homes = {node["name"]: node["environment"] for node in graph["nodes"]}
    tables = [
        {
            "name": table,
            "key": list(spec.key),
            "records": environment.record_counts.get(table, 0),
            "complete": spec.complete,
            "incidental": spec.incidental,
            "references": spec.references,
            "unseen": len(spec.unseen),
            "used_by": [each.name for each in model.operations.values() if table in each.reads | each.writes],
        }
        for table, spec in model.tables.items()
    ]
    edges = [edge for edge in graph["edges"] if name in (homes[edge["source"]], homes[edge["target"]])]
    return {
        "type": "environment",
        **_summary(environment),
        "instructions": environment.instructions,
        "tables": tables,
        "operations": [
            {**node, "evidence": model.operations[node["name"]].evidence}
            for node in graph["nodes"]
            if node["environment"] == name
        ],
        "edges": [
            {**edge, "environments": [homes[edge["source"]], homes[edge["target"]]]} for edge in _strongest(edges)
        ],
    }


def describe_tool(farm: Farm, name: str) -> JsonObject:
    graph = farm.graph()
    found = [
        (environment, service, definition)
        for environment in farm.environments.values()
        for number, (service, tool) in enumerate(environment.members)
        if name in (tool, f"{service}__{tool}", f"{environment.name}/{tool}")
        for definition in [environment.tools[number]]
    ]
    nodes = [
        node for node in graph["nodes"] if any((node["service"], node["tool"]) == (s, d["name"]) for _, s, d in found)
    ]
    if not found:
        nodes = [node for node in graph["nodes"] if node["name"] == name]
        if not nodes:
            known = [*farm.environments, *(node["name"] for node in graph["nodes"])]
            raise NotFoundError(
                f"This farm has no environment or tool named {name!r}.",
                f"{did_you_mean(name, known)}`toolfarm show FARM` lists the environments.",
            )
        home = farm.environments[nodes[0]["environment"]]
        found = [(home, nodes[0]["service"], home.tools[home.members.index((nodes[0]["service"], nodes[0]["tool"]))])]
    if len(found) > 1:
        choices = " or ".join(f"{service}__{definition['name']}" for _, service, definition in found)
        raise NotFoundError(f"Several services have a tool named {name!r}.", f"Ask for {choices}.")
    environment, service, definition = found[0]
    return {
        "type": "tool",
        "name": definition["name"],
        "service": service,
        "environment": environment.name,
        "definition": definition,
        "operations": [_describe_operation(environment, node, graph) for node in nodes],
    }


def _describe_operation(environment: Environment, node: JsonObject, graph: JsonObject) -> JsonObject:
    operation = environment.model.operations[node["name"]]
    return {
        **node,
        "selector": operation.selector,
        "tables": {"read": sorted(operation.reads), "written": sorted(operation.writes)},
        "rule": operation.text() if operation.rule else None,
        "evidence": operation.evidence,
        "follows": _strongest([edge for edge in graph["edges"] if edge["target"] == operation.name]),
        "leads_to": _strongest([edge for edge in graph["edges"] if edge["source"] == operation.name]),
    }


def _summary(environment: Environment) -> JsonObject:
    return {
        "name": environment.name,
        "kind": environment.kind,
        "services": environment.services,
        "tools": [tool for _, tool in environment.members],
        "records": sum(environment.record_counts.values()),
    }


def _held_out(nodes: list[JsonObject], evidence: JsonObject) -> float | None:
    """The share of these operations' calls that were answered rightly in the episodes that were set aside."""
    own = [evidence[node["name"]] for node in nodes]
    tried = [(one["held_out"], one["held_out_calls"]) for one in own if one.get("held_out") is not None]
    calls = sum(count for _, count in tried)
    return round(float(sum(share * count for share, count in tried) / calls), 4) if calls else None


def _strongest(edges: list[JsonObject]) -> list[JsonObject]:
    return sorted(edges, key=lambda edge: -edge["count"])
