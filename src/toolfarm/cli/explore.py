"""`toolfarm explore`."""

from __future__ import annotations

import dataclasses
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, print_table, progress
from toolfarm.cli.redaction_options import KeepCredentials, RedactPatterns, RedactPersonal, make_redactor
from toolfarm.common.commands import split_command
from toolfarm.errors import ServerError
from toolfarm.replay.live import LiveServer
from toolfarm.replay.report import counted
from toolfarm.synth.explore.loop import MIN_BUDGET, Exploration, explore
from toolfarm.synth.explore.service import Permissions

_SERVER, _TOOLS = "The server", "Which tools are called (names or globs; each option may be repeated)"


def command(
    server: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A stdio server's command, or an HTTP server's URL.")
    ],
    traces: Annotated[
        Path, typer.Option("--out", metavar="TRACES", help="The trace file. What it holds is learned from and kept.")
    ],
    farm: Annotated[Path | None, typer.Option(metavar="FARM", help="Also build this farm from the trace file.")] = None,
    budget: Annotated[int, typer.Option(min=MIN_BUDGET, metavar="N", help="The most calls to make.")] = 2000,
    seed: Annotated[int, typer.Option(help="Seeds the choice of calls.")] = 0,
    reset: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            help="Puts the server's data back. It runs, without a shell, before each start of the server.",
            rich_help_panel=_SERVER,
        ),
    ] = "",
    keep_running: Annotated[
        bool,
        typer.Option("--keep-running", help="Run --reset without restarting the server.", rich_help_panel=_SERVER),
    ] = False,
    service: Annotated[
        str,
        typer.Option(help="The service's name. By default, the one that the server gives.", rich_help_panel=_SERVER),
    ] = "",
    timeout: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="How long to wait for an answer.", rich_help_panel=_SERVER)
    ] = 30,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Call tools that change or delete data too.", rich_help_panel=_TOOLS)
    ] = False,
    read_only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOOL", help="A tool that changes nothing, though it is not marked so.", rich_help_panel=_TOOLS
        ),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="Call no other tools.", rich_help_panel=_TOOLS)
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="Never call this tool.", rich_help_panel=_TOOLS)
    ] = None,
    keep_credentials: KeepCredentials = False,
    redact_personal: RedactPersonal = False,
    redact: RedactPatterns = None,
    as_json: JsonFlag = False,
) -> None:
    """Drive a disposable real server, and record what a farm needs to learn it.

    Only tools marked read-only are called, unless you give --allow-writes. Then the server's data will be changed
    and deleted, so use a copy that you can lose.
    """
    if keep_running and not reset:
        raise ServerError("--keep-running needs a command that puts the data back.", "Give --reset too.")
    try:
        resetting = split_command(reset)
    except ValueError as error:
        raise ServerError(f"--reset cannot be split into words: {error}.", "Check its quotes.") from None
    redactor = make_redactor(keep_credentials, redact_personal, redact)
    permissions = Permissions(allow_writes, read_only or (), only or (), skip or ())
    with LiveServer(server, resetting, keep_running=keep_running, timeout=timeout) as live, progress() as advance:
        found = explore(
            live,
            traces.expanduser(),
            farm=farm,
            name=service,
            permissions=permissions,
            budget=budget,
            seed=seed,
            redactor=redactor,
            progress=advance,
        )
    for warning in _warnings(found, has_reset=bool(reset)):
        err.print(f"warning: {warning}")
    if redactor.replaced:
        err.print(redactor.summary())
    if as_json:
        print_json(dataclasses.asdict(found))
        return
    _print(found, traces)
    step = f"serve {shlex.quote(str(farm))}" if farm else f"build {shlex.quote(str(traces))} --out farm"
    out.print(f"\nNext: `toolfarm {step}`, or explore again with the same --out to learn more.")


def _warnings(found: Exploration, *, has_reset: bool) -> list[str]:
    warnings = [f"{causes[0]} That call failed {counted(len(causes), 'time')}." for causes in found.failures.values()]
    if found.never_succeeded:
        warnings.append(
            f"No call to {', '.join(found.never_succeeded)} succeeded. Add a working call to the trace file with "
            "`toolfarm record`, and explore again."
        )
    if found.continuity == "continuous":
        cause = "--reset did not undo the writes" if has_reset else "Writes outlast a restart and there is no --reset"
        warnings.append(f"{cause}, so each episode went on from the last, and the server's data has changed.")
    return warnings


def _print(found: Exploration, traces: Path) -> None:
    why = "agreement levelled off" if found.stopped == "levelled" else "the budget was spent"
    made = f"{counted(found.calls, 'call')} to {found.service or 'the server'} in {counted(found.episodes, 'episode')}"
    out.print(f"Recorded {made} in {traces}, until {why}.")
    by_reason = defaultdict(list)
    for tool, reason in found.left_out.items():
        by_reason[reason].append(tool)
    for reason, tools in by_reason.items():
        out.print(f"Not called ({reason}): {', '.join(tools)}")
    if not found.checks:
        return
    out.print()
    rows = [
        (f"{one.learned_from:,} calls", f"{one.calls:,}", f"{one.agreement:.1%}", f"{one.doubt:.1%}")
        for one in found.checks
    ]
    print_table(["built from", "new calls", "exact", "doubted"], rows)
    if wrong := [
        (tool, f"{right}/{calls}") for tool, (right, calls) in found.checks[-1].tools.items() if right < calls
    ]:
        out.print()
        print_table(["still differs", "exact"], wrong)
