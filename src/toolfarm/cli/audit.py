"""`toolfarm audit`."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, print_table, progress
from toolfarm.common.commands import split_command
from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.errors import RunError
from toolfarm.evaluation.audit import Launcher, audit
from toolfarm.evaluation.audit.sessions import Continuity
from toolfarm.evaluation.report.tables import percent
from toolfarm.replay.reading import read_traces

_FIGURES = {
    "compliance": "1  tools that are well formed",
    "launch": "1  starts that list a tool",
    "schema_f1": "2  Schema-F1",
    "exact": "3  calls answered exactly",
    "soft": "3  soft score",
    "refusals": "3  refusals answered exactly",
    "episodes": "3  episodes with every call exact",
    "task_success": "4  task success",
    "normalised": "4  as a share of the real service's",
    "transfer": "   references that transfer",
}
_LISTED = 10
_SERVICE = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)


def _live(text: str) -> Any:
    return typer.Option(help=text, metavar="[SERVICE=]COMMAND", rich_help_panel="Real servers")


def _setting(text: str, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Real servers", **rules)


def command(
    farm: Annotated[Path | None, typer.Argument(help="The farm to judge, unless --server is given.")] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="TRACES", help="Recordings that were not built from. May be repeated.")
    ] = None,
    tools: Annotated[Path | None, typer.Option(help="The expected tool definitions, as `build` takes them.")] = None,
    suite: Annotated[Path | None, typer.Option(help="Also compare its edges, and try it on --reference.")] = None,
    fail_under: Annotated[
        list[str] | None,
        typer.Option(metavar="[FIGURE=]SHARE", help="Exit with 1 below this. The figure is `exact` unless named."),
    ] = None,
    show: Annotated[int, typer.Option(min=0, help="How many differences to give for each tool.")] = 1,
    continuity: Annotated[
        Continuity,
        typer.Option(help="Whether the recorded sessions each start afresh. By default the evidence decides."),
    ] = "auto",
    server: Annotated[list[str] | None, _live("Judge the MCP server with this command or URL.")] = None,
    reset: Annotated[list[str] | None, _live("Puts that server's data back before each episode.")] = None,
    reference: Annotated[list[str] | None, _live("The real server, whose answers are then what is expected.")] = None,
    reference_reset: Annotated[list[str] | None, _live("Puts the reference's data back.")] = None,
    allow_writes: Annotated[bool, _setting("Send calls that change a real server's data.", "--allow-writes")] = False,
    keep_running: Annotated[bool, _setting("Reset servers without restarting them.", "--keep-running")] = False,
    timeout: Annotated[float, _setting("Seconds for one call.", min=0.001)] = 30,
    as_json: JsonFlag = False,
) -> None:
    """Measure how closely a farm, or any MCP server, behaves like the real service."""
    if (farm is None) == (not server):
        raise RunError("There must be one thing to judge.", "Give a farm's folder or --server, and not both.")
    floors = dict(map(_floor, fail_under or ()))
    if "transfer" in floors and not (suite and reference):
        raise RunError("Transfer is measured on a real server.", "Give --suite and --reference.")
    settings = {"keep_running": keep_running, "timeout": timeout}
    servers = _launchers(server or (), reset or (), "--server", settings)
    references = _launchers(reference or (), reference_reset or (), "--reference", settings)
    opened = Farm.open(farm) if farm else None
    with progress() as advance:
        document = audit(
            opened or servers,
            list(read_traces(against)) if against else [],
            reference=references,
            tools=tools,
            tasks=read_suite(suite, opened) if suite else (),
            allow_writes=allow_writes,
            differences=show,
            continuity=continuity,
            progress=advance,
        ).to_json()
    figures = {name: document[name] for name in _FIGURES} | {"transfer": (document["transfer"] or {}).get("share")}
    if as_json:
        print_json(document)
    else:
        _print(document, figures)
    for note in document["notes"]:
        err.print(f"note: {note}")
    low = [
        f"{name} is {_share(figures[name])}, under {percent(floor)}."
        for name, floor in floors.items()
        if (value := figures[name]) is None or value < floor
    ]
    if low:
        raise RunError(" ".join(low), "The report's differences show where the answers part.")


def _floor(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        if (name or "exact") in _FIGURES and 0 <= float(number) <= 1:
            return name or "exact", float(number)
    except ValueError:
        pass
    raise RunError(
        f"--fail-under {text!r} is not a threshold.",
        f"Give a share from 0 to 1, as in 0.9 or soft=0.9. The figures are {', '.join(_FIGURES)}.",
    )


def _launchers(commands: Sequence[str], resets: Sequence[str], flag: str, settings: JsonObject) -> dict[str, Launcher]:
    started, undone = _by_service(commands), _by_service(resets)
    if len(started) == 1 and list(undone) == [""]:
        undone = {next(iter(started)): undone[""]}
    if stray := [service for service in undone if service not in started]:
        raise RunError(
            f"The reset command `{shlex.join(undone[stray[0]])}` belongs to no {flag}.",
            "Start both with the same SERVICE=.",
        )
    return {service: Launcher(words, undone.get(service), **settings) for service, words in started.items()}


def _by_service(texts: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts:
        service, line = named.groups() if (named := _SERVICE.fullmatch(text)) else ("", text)
        try:
            words = split_command(line)
        except ValueError as error:
            raise RunError(f"The command {line!r} cannot be read: {error}.", "Check its quotes.") from None
        if not words or service in found:
            raise RunError(f"{text!r} is empty, or repeats a service.", "Write each as SERVICE=COMMAND.")
        found[service] = words
    return found


def _share(value: float | None) -> str:
    return "not measured" if value is None else percent(value)


def _print(document: JsonObject, figures: dict[str, float | None]) -> None:
    rows = [[label, _share(figures[name])] for name, label in _FIGURES.items() if figures[name] is not None]
    if document["doubt"]:
        rows.append(["   calls marked as a guess or miss", percent(document["doubt"])])
        rows.append(["   episodes wrong without that warning", percent(document["silent"])])
    print_table([f"layer ({document['calls']} calls in {document['episode_count']} episodes)", ""], rows)
    _list("Problems", document["problems"])
    if scores := document["by_tool"]:
        out.print()
        print_table(
            ["tool", "calls", "exact", "soft", "refusals", "first wrong"],
            [
                [
                    name,
                    str(it["calls"]),
                    *("-" if it[part] is None else percent(it[part]) for part in ("exact", "soft", "refusals")),
                    str(it["first_wrong"]),
                ]
                for name, it in scores.items()
            ],
        )
    differences = [_difference(each) for score in scores.values() for each in score["differences"]]
    _list("First differences", differences, most=len(differences))
    if transfer := document["transfer"]:
        out.print(f"\n{transfer['transferred']} of {transfer['tried']} references behave as they do on the farm.")
        _list("Not tried", [f"{len(ids)}, as each {reason}" for reason, ids in transfer["skipped"].items()])
        _list("Did not transfer", [_difference(each, "farm", "real") for each in transfer["differences"]])
    for owner, edges in document["edges"].items():
        out.print(
            f"\nThe {owner} has {percent(edges['covered'])} of the traces' {edges['edges']} dependencies,"
            f" or {percent(edges['covered_by_traffic'])} by traffic."
        )
        for edge in edges["missing"][:_LISTED]:
            out.print(f"  lacks {edge['source']} -> {edge['target']} ({', '.join(edge['types'])}; {edge['count']}x)")


def _list(title: str, entries: Sequence[str], most: int = _LISTED) -> None:
    if entries:
        more = [f"and {len(entries) - most} more, which --json gives"] * (len(entries) > most)
        out.print(f"\n{title}", *(f"  {entry}" for entry in [*entries[:most], *more]), sep="\n")


def _difference(found: JsonObject, expected: str = "expected", actual: str = "got") -> str:
    def quoted(part: str) -> str:
        return json.dumps(found[part], ensure_ascii=False)[:300]

    source = f", from {found['source']}" if found["source"] else ""
    return (
        f"{found['tool']} {quoted('arguments')} ({found['episode']}, call {found['position'] + 1}{source})\n"
        f"    at {found['path']}\n    {expected}: {quoted('expected')}\n    {actual}: {quoted('actual')}"
    )
