"""`toolfarm build`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, progress
from toolfarm.cli.parallel_options import Jobs, RayAddress
from toolfarm.cli.redaction_options import KeepCredentials, RedactPatterns, RedactPersonal, make_redactor
from toolfarm.cli.show import print_farm
from toolfarm.distributed.pools import parallel
from toolfarm.environments.farm.describe import describe_farm
from toolfarm.synth.build import Start, build
from toolfarm.synth.learn.budget import DEFAULT_BUDGET
from toolfarm.synth.prepare.continuity import Continuity

_WORLD = "Initial state"


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Recordings in any format that `import` reads, or folders.")
    ],
    folder: Annotated[Path, typer.Option("--out", metavar="FARM", help="The folder to write the farm to.")],
    tools: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="MCP tool definitions: a JSON list, or an object of lists by service."),
    ] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="An export of the service's data (JSON, CSV, SQLite, a SQL dump, or a folder). May be repeated.",
            rich_help_panel=_WORLD,
        ),
    ] = None,
    grow: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add N synthetic records to each table.", rich_help_panel=_WORLD)
    ] = 0,
    continuity: Annotated[
        Continuity,
        typer.Option(
            help="Whether episodes start from one world, continue one another, or start from varied or drifting "
            "worlds. By default the evidence decides.",
            rich_help_panel=_WORLD,
        ),
    ] = "auto",
    start: Annotated[
        Start,
        typer.Option(
            help="Where episodes continue one another: start from the world before the first, or after the last.",
            rich_help_panel=_WORLD,
        ),
    ] = "first",
    budget: Annotated[
        float,
        typer.Option(min=0, metavar="WORK", help="How far to search for rules. A unit is about a second of one core."),
    ] = DEFAULT_BUDGET,
    forecast: Annotated[
        bool, typer.Option(help="Learn once more without a quarter of the episodes, to measure how new ones will go.")
    ] = True,
    keep_credentials: KeepCredentials = False,
    redact_personal: RedactPersonal = False,
    redact: RedactPatterns = None,
    jobs: Jobs = None,
    ray: RayAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn a farm of environments from recordings."""
    redactor = make_redactor(keep_credentials, redact_personal, redact)
    with parallel(jobs, ray=ray), progress() as advance:
        farm = build(
            files,
            folder,
            tools=tools,
            state=state or (),
            grow=grow,
            continuity=continuity,
            start=start,
            budget=budget,
            forecast=forecast,
            redactor=redactor,
            progress=advance,
        )
    described = describe_farm(farm)
    for warning in described["input"]["warnings"]:
        err.print(f"warning: {warning}")
    if redactor.replaced:
        err.print(redactor.summary())
    if as_json:
        print_json(described)
        return
    print_farm(described)
    quoted = shlex.quote(str(folder))
    out.print(f"\nNext: `toolfarm serve {quoted}`, or `toolfarm show {quoted} NAME` for an environment or a tool.")
