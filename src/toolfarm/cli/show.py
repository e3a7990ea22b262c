"""`toolfarm show`."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len

from toolfarm.cli.output import JsonFlag, out, print_json
from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.describe import describe
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import OVERRIDES
from toolfarm.replay.report import counted

_EDGES_SHOWN = 8
_UNPRINTABLE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\ud800-\udfff]")
_KINDS = {
    "operation": "its tools change records",
    "query": "its tools answer from recorded state",
    "stateless": "its tools need no records",
}


def command(
    farm: Annotated[Path, typer.Argument(metavar="FARM", help="The folder that `build` wrote.")],
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="An environment, a tool, or an operation of a dispatcher.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Describe a farm, an environment or a tool."""
    described = describe(Farm.open(farm), name)
    if as_json:
        print_json(described)
    elif described["type"] == "farm":
        print_farm(described)
        _say("\n`toolfarm show FARM NAME` describes an environment or a tool.")
    elif described["type"] == "environment":
        _print_environment(described)
    else:
        _print_tool(described)


def print_farm(farm: JsonObject) -> None:
    read, graph, environments = farm["input"], farm["graph"], farm["environments"]
    tools = sum(len(environment["tools"]) for environment in environments)
    _say(
        f"{counted(len(environments), 'environment')} with {counted(tools, 'tool')}, "
        f"from {counted(read['calls'], 'call')} in {counted(read['episodes'], 'episode')}"
        + (f" ({read['skipped']:,} skipped)" if read["skipped"] else "")
    )
    rows = [
        [e["name"], e["kind"], len(e["tools"]), e["records"], e["calls"], _share(e["held_out"])] for e in environments
    ]
    _table(["environment", "kind", "tools", "records", "calls", "held out"], rows)
    types = ", ".join(f"{count:,} {kind}" for kind, count in graph["types"].items())
    _say(f"\nGraph: {counted(graph['operations'], 'operation')} and {counted(graph['edges'], 'edge')} ({types}).")
    weak = {name: evidence for name, evidence in farm["operations"].items() if (evidence.get("held_out") or 0) < 0.9}
    if weak:
        worst = sorted(weak, key=lambda name: -weak[name].get("calls", 0) * (1 - (weak[name].get("held_out") or 0)))
        more = f" and {len(worst) - 5} more" if len(worst) > 5 else ""
        _say(f"More recordings would help most with: {', '.join(worst[:5])}{more}.")
    _list("Notes", farm["notes"])


def _print_environment(environment: JsonObject) -> None:
    kind = environment["kind"]
    _say(f"{environment['name']}: {kind} environment ({_KINDS[kind]}) of {', '.join(environment['services'])}")
    if environment["instructions"]:
        _say(f"Instructions: {textwrap.shorten(environment['instructions'], 200)}")
    rows = [
        [each["name"], each["calls"], each["writes"], each["refusals"], _share(each["evidence"].get("held_out"))]
        for each in environment["operations"]
    ]
    recorded = {each["tool"] for each in environment["operations"]}
    rows += [[tool, 0, 0, 0, _share(None)] for tool in environment["tools"] if tool not in recorded]
    _table(["operation", "calls", "writes", "refusals", "held out"], rows)
    if tables := environment["tables"]:
        rows = [[t["name"], ", ".join(t["key"]), t["records"], len(t["used_by"]), _remarks(t)] for t in tables]
        _table(["table", "key", "records", "used by", "remarks"], rows)
        _say("Tools that share a table are always in one environment.")
    inner = [edge for edge in environment["edges"] if len(set(edge["environments"])) == 1]
    outer = [edge for edge in environment["edges"] if len(set(edge["environments"])) > 1]
    _print_edges("Strongest edges", inner)
    _print_edges("Edges to and from other environments", outer)


def _remarks(table: JsonObject) -> str:
    remarks = ["incidental" if table["incidental"] else "complete" if table["complete"] else "partial"]
    remarks += [f"{table['unseen']:,} referred to but never seen"] if table["unseen"] else []
    return "; ".join(remarks + [f"{path} -> {target}" for path, target in table["references"].items()])


def _print_tool(tool: JsonObject) -> None:
    _say(f"{tool['name']}: a tool of {tool['service']}, in the environment {tool['environment']}")
    if description := tool["definition"].get("description"):
        _say(textwrap.shorten(str(description), 300))
    if not tool["operations"]:
        _say("\nIt was never called, so every call is a miss. Record some calls to it.")
    elif len(tool["operations"]) > 1:
        rows = [[o["name"], o["calls"], _share(o["evidence"].get("held_out"))] for o in tool["operations"]]
        _table(["operation", "calls", "held out"], rows)
        _say("\nIt is a dispatcher. `toolfarm show FARM OPERATION` describes one of its operations.")
    else:
        _print_operation(tool["operations"][0])


def _print_operation(operation: JsonObject) -> None:
    if operation["selector"]:
        _say(f"Operation {operation['name']}, selected by {_text(operation['selector'])}")
    if operation["rule"]:
        _say(f"\nRule (to correct it, copy it to {OVERRIDES} in the farm and build again):")
        _say("\n" + operation["rule"].rstrip())
    else:
        _say("\nIt has no rule, so only recorded calls are answered.")
    evidence = dict(operation["evidence"])
    advice, held_out = evidence.pop("advice", []), evidence.pop("held_out", None)
    facts = [
        f"{counted(operation['calls'], 'call')}: {operation['writes']:,} wrote, {operation['refusals']:,} refused",
        f"held-out accuracy: {'not measured' if held_out is None else _share(held_out)}",
        *(f"{name.replace('_', ' ')}: {_text(value)}" for name, value in evidence.items() if name != "calls"),
        *(f"tables {how}: {', '.join(tables)}" for how, tables in operation["tables"].items() if tables),
    ]
    _list("Evidence", facts)
    _list("What to record", advice)
    _print_edges("Comes after", operation["follows"])
    _print_edges("Leads to", operation["leads_to"])


def _print_edges(title: str, edges: Sequence[JsonObject]) -> None:
    lines = []
    for edge in edges[:_EDGES_SHOWN]:
        types = ", ".join(f"{count:,} {kind}" for kind, count in edge["types"].items() if count)
        witness = max(edge["witnesses"], key=lambda witness: edge["types"][witness["type"]])
        if witness["type"] == "data":
            what = f"{_text(witness['value']):.40} from {witness['from'] or 'the result'} to {witness['to']}"
        elif witness["type"] == "state":
            what = f"{witness['table']} {witness['key']}".strip()
        else:
            what = f"{witness['how']} after {json.dumps(witness['error'][:60], ensure_ascii=False)}"
        place = f"{witness['trace']}, calls {witness['first'] + 1} and {witness['second'] + 1}"
        lines.append(f"{edge['source']} -> {edge['target']}: weight {edge['weight']:.2f}, {types}\n{what} ({place})")
    if len(edges) > _EDGES_SHOWN:
        lines.append(f"{len(edges) - _EDGES_SHOWN:,} more, which --json lists")
    _list(title, lines)


def _share(share: float | None) -> str:
    # Rounded down, so that 100% means no mistake.
    return "-" if share is None else f"{int(share * 1000 + 1e-6) / 10:g}%"


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _say(text: str) -> None:
    """Names and values come from recordings, and must not steer the terminal."""
    out.print(_UNPRINTABLE.sub("\ufffd", text))


def _list(title: str, items: Sequence[str]) -> None:
    if items:
        _say(f"\n{title}:")
    for item in items:
        _say("  - " + item.replace("\n", "\n    "))


def _table(header: Sequence[str], rows: Sequence[Sequence[str | int]]) -> None:
    """Plain columns, since a table that fits the terminal would cut the very names that one types next."""
    lines = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines)]
    right = [isinstance(cell, int) or name == "held out" for name, cell in zip(header, rows[0])]
    _say("")
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths)]
        _say("  ".join(pad + cell if flush else cell + pad for cell, pad, flush in zip(line, pads, right)).rstrip())
