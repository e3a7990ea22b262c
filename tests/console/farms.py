"""Farms that put the console to the test."""

import json
import random

import toolfarm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.canonical import canonical
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import Call, Trace, text_result

MARKUP = "<img src=x onerror=alert(1)><blink>"
LIST, GET = f"list{MARKUP}", f"get{MARKUP}&?#"
HUGE = 2**63 - 1


def marked_up(out):
    """Every text holds markup. Its `echo` tool has an argument of every kind."""
    notes = [{"id": f"N{100 + n}", MARKUP: f"{MARKUP} {n}"} for n in range(4)]
    kinds = {
        "text": {"type": "string", "description": MARKUP},
        "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "flag": {"type": "boolean"},
        "size": {"$ref": "#/$defs/size"},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    schemas = {LIST: {}, GET: {"id": {"type": "string"}}, "echo": kinds}
    sizes = {"$defs": {"size": {"type": "string", "enum": ["small", MARKUP]}}}
    tools = [
        {"name": name, "description": MARKUP, "inputSchema": {"type": "object", "properties": properties, **sizes}}
        for name, properties in schemas.items()
    ]
    traces = [
        Trace(
            f"{MARKUP}{number}",
            [
                Call(LIST, {}, text_result(json.dumps(notes)), "notes"),
                Call(GET, {"id": note["id"]}, text_result(json.dumps(note)), "notes"),
            ],
            {"notes": tools},
            {"notes": MARKUP},
        )
        for number, note in enumerate(notes)
    ]
    return toolfarm.build(traces, out)


def replay_only(out):
    """`forecast` has two recordings, and `tide` none. Neither has a rule."""
    operations = {name: Operation(name, "weather", name) for name in ("forecast", "tide")}
    for arguments in {"city": "Oslo", "days": 3}, {"city": "Lima", "days": 7}:
        operations["forecast"].replay.add(canonical(arguments, {}), Recording(0, 0, text_result("Rain")))
    tools = [PackedTool("weather", {"name": name, "inputSchema": {"type": "object"}}) for name in operations]
    return _written(out, [PackedEnvironment("weather", "stateless", tools, Model({}, operations), {})], [], [])


def two_desks(out):
    """Two services that each have a `close` tool, and a table of 60 notes with awkward texts."""
    notes = {f"N{n}": {"id": f"N{n}", "text": f"note {n}"} for n in range(60)}
    notes["N7"]["text"] = 'She said "see C:\\temp" and ' + "went on " * 30 + "to the very end."
    environments = []
    for service in "crm", "todo":
        operation = Operation(f"{service}__close", service, "close")
        tools = [PackedTool(service, {"name": "close", "inputSchema": {"type": "object"}})]
        model = Model({f"{service}_notes": TableSpec(f"{service}_notes", ("id",))}, {operation.name: operation})
        environments.append(PackedEnvironment(service, "query", tools, model, {f"{service}_notes": notes}))
    counts = {"tool": "close", "calls": 1, "writes": 0, "refusals": 0}
    nodes = [{"name": f"{name}__close", "service": name, "environment": name, **counts} for name in ("crm", "todo")]
    return _written(out, environments, nodes, [])


def large(out):
    """2,000 tools in 250 environments, with about 4,000 edges. Nothing is learned, so it is quick to make."""
    draw, environments, nodes, edges = random.Random(0), [], [], {}
    (rule,) = parse_rules("def any(args):\n    return answer(args)", "rule", {})
    for service in (f"service-{number}" for number in range(250)):
        names = [f"{service}_tool{number}" for number in range(8)]
        layouts = [{"format": "json", "error": False}]
        operations = {name: Operation(name, service, name, layouts=layouts, rule=rule.statements) for name in names}
        tools = [PackedTool(service, {"name": name, "inputSchema": {"type": "object"}}) for name in names]
        environments.append(PackedEnvironment(service, "stateless", tools, Model({}, operations), {}))
        for name in names:
            counts = {"calls": draw.randint(1, 99), "writes": draw.randrange(2), "refusals": 0}
            nodes.append({"name": name, "service": service, "tool": name, "environment": service, **counts})
            for target in draw.sample(names, 2) + [draw.choice(nodes)["name"]] * (draw.random() < 0.05):
                types = {"data": 0, "state": 0, "retry": 0, draw.choice(["data", "data", "state", "retry"]): 3}
                edges[name, target] = {"count": 3, "weight": draw.random(), "types": types, "witnesses": []}
    listed = [{"source": source, "target": target, **edge} for (source, target), edge in edges.items()]
    return _written(out, environments, nodes, listed)


def _written(out, environments, nodes, edges):
    report = {"input": {"episodes": 0, "calls": 0}, "notes": [], "operations": {node["name"]: {} for node in nodes}}
    write_farm(out, environments, graph={"nodes": nodes, "edges": edges}, report=report, traces=[], redaction={})
    return toolfarm.Farm.open(out)
