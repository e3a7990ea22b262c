"""`toolfarm show`."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len

from toolfarm.cli.output import JsonFlag, out, print_json
from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.describe import describe
from toolfarm.environments.farm.farm import Farm
from toolfarm.replay.report import counted

_EDGES_SHOWN = 8
_NOTICEABLE = 0.02
_ADVICE_SHOWN = 4
_FEW_TRIED = 10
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
    _list("Notes", farm["notes"])
    _list("What would help most", [_advised(one) for one in farm["advice"][:_ADVICE_SHOWN]])
    _say("\n" + forecast_text(farm["forecast"]))


def forecast_text(forecast: JsonObject) -> str:
    if forecast["calls"] is None:
        return f"Forecast: none, since {forecast['note']}."
    tried = forecast["tried"]
    calls, episodes = (_estimate(forecast[name], forecast[f"{name}_interval"]) for name in ("calls", "episodes"))
    lines = [
        f"Forecast for new episodes: {calls} of calls right, and {episodes} of episodes right throughout.",
        f"It comes from {counted(tried['episodes'], 'episode')} that the rules were made without, "
        f"in which {tried['right_calls']:,} of {counted(tried['calls'], 'call')} were right.",
    ]
    if abs(forecast["calls"] - (plain := tried["right_calls"] / tried["calls"])) >= _NOTICEABLE:
        lines.append(f"That {plain:.0%} is the held-out accuracy. The forecast reweights it to all the recordings.")
    if "doubt" in forecast:
        lines.append(f"About {forecast['doubt']:.0%} of answers will be marked as a guess or a miss.")
    if "from_episodes" in forecast:
        lines.append(
            f"That was with {counted(forecast['from_episodes'], 'episode')}. `rebuild --full` measures it anew."
        )
    if tried["episodes"] < _FEW_TRIED:
        lines.append("So few episodes tell little: go by the intervals, and record more.")
    return "\n".join(lines)


def _estimate(share: float, interval: Sequence[float]) -> str:
    return f"{_share(share, 0)} ({_share(interval[0], 0)[:-1]} to {_share(interval[1], 0)})"


def _advised(advice: JsonObject) -> str:
    first = f" This is what first goes wrong in {advice['episodes']:.0%} of episodes." if advice["episodes"] else ""
    return str(advice["says"]) + first


def _held_out(evidence: JsonObject) -> str:
    calls = evidence.get("held_out_calls", 0)
    if evidence.get("held_out") is None:
        return "-"
    return _share(evidence["held_out"]) if calls >= _FEW_TRIED else f"{round(evidence['held_out'] * calls)} of {calls}"


def _print_environment(environment: JsonObject) -> None:
    kind = environment["kind"]
    _say(f"{environment['name']}: {kind} environment ({_KINDS[kind]}) of {', '.join(environment['services'])}")
    if environment["instructions"]:
        _say(f"Instructions: {textwrap.shorten(environment['instructions'], 200)}")
    rows = [
        [each["name"], each["calls"], each["writes"], each["refusals"], _held_out(each["evidence"])]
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
        rows = [[o["name"], o["calls"], _held_out(o["evidence"])] for o in tool["operations"]]
        _table(["operation", "calls", "held out"], rows)
        _say("\nIt is a dispatcher. `toolfarm show FARM OPERATION` describes one of its operations.")
    else:
        _print_operation(tool["operations"][0])


def _print_operation(operation: JsonObject) -> None:
    if operation["selector"]:
        _say(f"Operation {operation['name']}, selected by {_text(operation['selector'])}")
    if operation["rule"]:
        _say("\nRule (`toolfarm edit` writes it out for you to correct):")
        _say("\n" + operation["rule"].rstrip())
    else:
        _say("\nIt has no rule, so only recorded calls are answered.")
    evidence = operation["evidence"]
    _list("Evidence", list(_facts(operation, evidence)))
    _list("A success is sure only when", evidence.get("conditions", []))
    _list("After it, these are guesses", evidence.get("leaves_in_doubt", []))
    _list("What would help", evidence.get("advice", []))
    _print_edges("Comes after", operation["follows"])
    _print_edges("Leads to", operation["leads_to"])


def _facts(operation: JsonObject, evidence: JsonObject) -> Iterator[str]:
    yield f"{counted(operation['calls'], 'call')}: {operation['writes']:,} wrote, {operation['refusals']:,} refused"
    for branch in evidence.get("branches", []):
        label = "state" if branch["sure"] else "guess"
        yield f"where it {branch['says']}: agrees with {branch['agrees']:,} of {branch['calls']:,}, answers as {label}"
    if evidence.get("held_out") is None:
        yield "held-out accuracy: not measured"
    elif evidence["held_out_calls"] < _FEW_TRIED or "held_out_interval" not in evidence:
        yield f"held-out accuracy: {_held_out(evidence)}" + ", too few to tell" * (
            evidence["held_out_calls"] < _FEW_TRIED
        )
    else:
        estimate = _estimate(evidence["held_out"], evidence["held_out_interval"])
        yield f"held-out accuracy: {estimate} of {counted(evidence['held_out_calls'], 'call')}"
    if lenders := evidence.get("borrows_refusals_from"):
        yield f"in a state that it never met, it refuses as a guess where {' or '.join(lenders)} would"
    if evidence.get("edited") or evidence.get("override"):
        yield "its rule was written, not learned"
    yield from (f"tables {how}: {', '.join(tables)}" for how, tables in operation["tables"].items() if tables)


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


def _share(share: float | None, places: int = 1) -> str:
    # Rounded down, so that 100% means no mistake.
    return "-" if share is None else f"{int(share * 100 * 10**places + 1e-6) / 10**places:g}%"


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
