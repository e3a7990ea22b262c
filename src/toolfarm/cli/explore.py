"""`toolfarm explore`."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, print_table, progress
from toolfarm.cli.rebuild import describe_rebuilt, print_rebuilt
from toolfarm.cli.redaction_options import KeepCredentials, RedactPatterns, RedactPersonal, make_redactor
from toolfarm.common.commands import split_command
from toolfarm.environments.farm.farm import Farm
from toolfarm.errors import ServerError
from toolfarm.evaluation.run.records import Run
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.live import LiveServer
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.redaction.credentials import is_secret
from toolfarm.replay.report import counted
from toolfarm.synth.explore.fill import Attempt, Filled, fill, readable_tools
from toolfarm.synth.explore.loop import Exploration, explore
from toolfarm.synth.explore.service import Permissions, Tool, by_reason, choose_tools, unmarked
from toolfarm.synth.rebuild.run import own_redactor

_SERVER, _TOOLS = "The server", "Which tools are called (names or globs; each option may be repeated)"
_FILL = "Filling a farm from a live service"
_FILL_RATE = 5.0


def command(
    server: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A stdio server's command, or an HTTP server's URL.")
    ],
    traces: Annotated[
        Path | None,
        typer.Option("--out", metavar="TRACES", help="The trace file. What it holds is learned from and kept."),
    ] = None,
    farm: Annotated[Path | None, typer.Option(metavar="FARM", help="Also build this farm from the trace file.")] = None,
    budget: Annotated[int, typer.Option(min=1, metavar="N", help="The most calls to make.")] = 2000,
    seed: Annotated[int, typer.Option(help="Seeds the choice of calls.")] = 0,
    to_fill: Annotated[
        Path | None,
        typer.Option(
            "--fill",
            metavar="FARM",
            help="Only read what this farm lacks, and rebuild it with that. --out is then optional.",
            rich_help_panel=_FILL,
        ),
    ] = None,
    misses: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="RUN", help="Also read what the farm missed in this run of `eval`.", rich_help_panel=_FILL
        ),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'NAME: VALUE'",
            help="Send this with every HTTP request. ${NAME} stands for an environment variable. May be repeated.",
            rich_help_panel=_SERVER,
        ),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(
            min=0.001,
            metavar="N",
            help=f"The most calls in a second. By default {_FILL_RATE:g} with --fill, and else no limit.",
            rich_help_panel=_SERVER,
        ),
    ] = None,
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
    allow_open_world: Annotated[
        bool,
        typer.Option(
            "--allow-open-world", help="Call tools that may reach beyond the server too.", rich_help_panel=_TOOLS
        ),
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
    and deleted, so use a copy that you can lose. --fill only reads, and is meant for a service that is in use.
    """
    permissions = Permissions(allow_writes, read_only or (), only or (), skip or (), allow_open_world)
    headers = dict(map(_header, header or ()))
    if to_fill:
        if reset or farm or allow_writes:
            raise ServerError(
                "--fill only reads, and rebuilds its own farm.", "Leave out --allow-writes, --reset and --farm."
            )
        opened = Farm.open(to_fill)
        redactor = _knowing(headers, own_redactor(opened, redact or (), personal=redact_personal))
        attempts = [attempt for run in misses or () for attempt in _attempts(Run.open(run))]
        with LiveServer(server, timeout=timeout, headers=headers, rate=rate or _FILL_RATE) as live:
            _warn_of_unmarked(readable_tools(live, opened, service, permissions)[1], permissions)
            with progress() as advance:
                filled = fill(
                    live,
                    opened,
                    out=traces and traces.expanduser(),
                    name=service,
                    permissions=permissions,
                    attempts=attempts,
                    budget=budget,
                    redactor=redactor,
                    progress=advance,
                )
        _report_filled(filled, as_json=as_json)
        return
    if misses:
        raise ServerError("--misses are those of a farm.", "Name it with --fill.")
    if traces is None:
        raise typer.BadParameter("Name the trace file, or give --fill.", param_hint="--out")
    if keep_running and not reset:
        raise ServerError("--keep-running needs a command that puts the data back.", "Give --reset too.")
    try:
        resetting = split_command(reset)
    except ValueError as error:
        raise ServerError(f"--reset cannot be split into words: {error}.", "Check its quotes.") from None
    redactor = _knowing(headers, make_redactor(keep_credentials, redact_personal, redact))
    live = LiveServer(server, resetting, keep_running=keep_running, timeout=timeout, headers=headers, rate=rate)
    with live, progress() as advance:
        _warn_of_unmarked(choose_tools(live.tools, permissions)[0], permissions)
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


def _header(text: str) -> tuple[str, str]:
    """No message repeats a value, which may be a secret."""
    name, colon, value = text.partition(":")
    if unset := [variable for variable in re.findall(r"\$\{(\w+)\}", value) if variable not in os.environ]:
        raise ServerError(f"--header names the environment variable {unset[0]}, which is not set.", "Export it.")
    value = re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], value).strip()
    if not (colon and re.fullmatch(r"[\w-]+", name.strip(), re.ASCII) and value.isascii() and value.isprintable()):
        raise ServerError("A --header is not a name and a line of ASCII.", 'Write it as "Authorization: Bearer TOKEN".')
    return name.strip(), value


def _knowing(headers: dict[str, str], redactor: Redactor) -> Redactor:
    """A server may repeat the credential that it was sent."""
    for name, value in headers.items():
        if is_secret(name, "") and len(token := value.rpartition(" ")[2]) >= 8:
            redactor.note_secret(token)
    return redactor


def _attempts(run: Run) -> Iterator[Attempt]:
    for trial in run.trials.values():
        if trial.doubtful_calls:
            calls = [
                call["function"] for said in run.transcript(trial).messages for call in said.get("tool_calls") or ()
            ]
            sent = [(call["name"], unpacked(call["arguments"])) for call in calls]
            yield [(name, arguments) for name, arguments in sent if isinstance(arguments, dict)]


def _warn_of_unmarked(tools: Sequence[Tool], permissions: Permissions) -> None:
    if names := unmarked(tools, permissions):
        err.print(
            f"warning: These tools have no openWorldHint, so by MCP's default they may reach beyond the server: "
            f"{', '.join(names)}. They will be called. --skip leaves one out, and --allow-open-world silences this."
        )


def _report_filled(filled: Filled, *, as_json: bool) -> None:
    if as_json:
        print_json(vars(filled) | {"rebuilt": filled.rebuilt and describe_rebuilt(filled.rebuilt)})
    else:
        purposes = ", ".join(f"{count} for {purpose}" for purpose, count in filled.calls.items())
        out.print(
            f"Made {counted(filled.calls.total(), 'read-only call')} to {filled.service}{purposes and ': '}{purposes}."
        )
        out.print(
            f"The farm would have answered {filled.news} of them differently.", *by_reason(filled.left_out), sep="\n"
        )
        if filled.rebuilt:
            print_rebuilt(filled.rebuilt)
        if filled.stopped == "budget":
            out.print("The budget was spent with more still to read. Raise --budget.")
    if filled.failure:
        raise ServerError(filled.failure, "What was read until then is in the farm. Fill it again later.")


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
    for line in by_reason(found.left_out):
        out.print(line)
    if not found.checks:
        return
    out.print(f"\nThese checks leave out those {counted(len(found.left_out), 'tool')}." if found.left_out else "")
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
