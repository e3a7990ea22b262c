"""A farm as the console shows it. Nothing here touches an episode, so it may run outside the event loop."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from toolfarm.common.values import JsonObject, leaves
from toolfarm.environments.farm.describe import describe_environment, describe_farm
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.operation import Operation
from toolfarm.errors import NotFoundError
from toolfarm.replay.trace import Trace
from toolfarm.server.snippets import CLIENTS, snippet

PAGE = 50
"""Rows of a table in one answer."""
_EXAMPLES = 5


class FarmViews:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm

    @cached_property
    def _graph(self) -> JsonObject:
        return self._farm.graph()

    @cached_property
    def _overview(self) -> JsonObject:
        described = describe_farm(self._farm)
        homes = {node["name"]: node["environment"] for node in self._graph["nodes"]}
        return {
            "name": self._farm.path.name,
            **{part: described[part] for part in ("environments", "notes", "forecast", "advice")},
            **{part: described["input"][part] for part in ("episodes", "calls")},
            "guessing": [
                {"operation": name, "environment": homes[name], **evidence}
                for name, evidence in described["operations"].items()
                if name in homes and evidence.get("advice") and not evidence.get("trusted")
            ],
        }

    @cached_property
    def _witnessed(self) -> dict[tuple[str, str], JsonObject]:
        """The edges, with the two calls of each witness. The rest of the recordings is let go."""
        tools = {node["name"]: node["tool"] for node in self._graph["nodes"]}
        # Traces from different files may share an id.
        named: dict[str, list[Trace]] = defaultdict(list)
        for trace in self._farm.traces():
            named[trace.id].append(trace)
        edges = {}
        for edge in self._graph["edges"]:
            ends = edge["source"], edge["target"]
            pair = [tools[end] for end in ends]
            witnesses = [each | {"calls": _cited(named[each["trace"]], each, pair)} for each in edge["witnesses"]]
            edges[ends] = edge | {"witnesses": witnesses}
        return edges

    def overview(self) -> JsonObject:
        return self._overview

    def graph(self) -> JsonObject:
        """Only what the drawing needs: the witnesses are most of a graph's size."""
        node_parts = ("name", "tool", "environment", "calls", "writes", "refusals")
        edge_parts = ("source", "target", "count", "weight", "types")
        return {
            "nodes": [{part: node[part] for part in node_parts} for node in self._graph["nodes"]],
            "edges": [{part: edge[part] for part in edge_parts} for edge in self._graph["edges"]],
        }

    def edge(self, source: str, target: str) -> JsonObject:
        if (source, target) not in self._witnessed:
            raise NotFoundError(f"The graph has no edge from {source!r} to {target!r}.", "Choose one in the graph.")
        return self._witnessed[source, target]

    def environment(self, name: str, mcp_url: str | None) -> JsonObject:
        described = describe_environment(self._farm, name)
        environment = self._farm.environment(name)
        definitions = dict(zip(environment.members, environment.tools))
        operations = [node | _rule(environment.model.operations[node["name"]]) for node in described.pop("operations")]
        tools = [
            {
                "name": served,
                "definition": definitions[route.service, route.tool],
                "operations": [one for one in operations if (one["service"], one["tool"]) == route[1:]],
            }
            for served, route in self._farm.episode([name]).routes.items()
        ]
        del described["edges"]
        return described | {"tools": tools, "mcp_url": mcp_url, "clients": self._clients(name, mcp_url)}

    def _clients(self, name: str, mcp_url: str | None) -> list[JsonObject]:
        start = [sys.executable, "-m", "toolfarm", "stdio", str(self._farm.path), "--environment", name]
        return [{"client": client, **vars(snippet(client, name, url=mcp_url, command=start))} for client in CLIENTS]

    def table(self, environment: str, name: str, search: str, offset: int) -> JsonObject:
        """A page of a table's initial rows: those that hold the text `search`."""
        home = self._farm.environment(environment)
        if name not in home.model.tables:
            raise NotFoundError(f"{environment} has no table {name!r}.", "Choose one from its list of tables.")
        rows = list(home.base.rows(name).values())
        if wanted := search.strip().casefold():
            rows = [row for row in rows if any(wanted in text.casefold() for text in _texts(row))]
        return {"total": len(rows), "page": PAGE, "rows": rows[offset : offset + PAGE]}

    def examples(self, environment: str, service: str, tool: str) -> list[JsonObject]:
        """Recorded arguments of a tool: a few for each of its operations."""
        operations = self._farm.environment(environment).model.operations.values()
        return [
            {"operation": operation.name, "arguments": operation.wrap(json.loads(arguments))}
            for operation in operations
            if (operation.service, operation.tool) == (service, tool)
            for arguments in islice(operation.replay.recordings, 1 if operation.selector else _EXAMPLES)
        ]


def _texts(row: JsonObject) -> Iterator[str]:
    """Each text in a row as it is, and every other value as the console shows it."""
    yield from (value for value in leaves(row) if isinstance(value, str))
    for value in row.values():
        if not isinstance(value, str):
            yield json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cited(traces: list[Trace], witness: JsonObject, tools: list[str]) -> list[JsonObject]:
    """The witness's two calls, from the first of these traces that has the edge's tools at its positions."""
    for trace in traces:
        calls = {at: trace.calls[at] for at in (witness["first"], witness["second"]) if at < len(trace.calls)}
        if [call.tool for call in calls.values()] == tools:
            return [
                {"index": at, "tool": call.tool, "arguments": call.arguments, "result": call.result}
                for at, call in calls.items()
            ]
    return []


def _rule(operation: Operation) -> JsonObject:
    return {
        "rule": operation.text() if operation.rule else None,
        "selector": operation.selector,
        "tables": {"read": sorted(operation.reads), "written": sorted(operation.writes)},
    }
