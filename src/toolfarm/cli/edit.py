"""`toolfarm edit`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, out, print_json
from toolfarm.environments.farm.farm import Farm
from toolfarm.replay.report import counted
from toolfarm.synth.source.folder import BRIEF, edit
from toolfarm.synth.source.recordings import SEALED_SHARE


def command(
    farm: Annotated[Path, typer.Argument(help="The farm's folder.")],
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder to write the text to.")],
    sealed: Annotated[
        float, typer.Option(min=0, max=0.9, metavar="SHARE", help="The share of episodes to keep from the author.")
    ] = SEALED_SHARE,
    as_json: JsonFlag = False,
) -> None:
    """Write a farm's tables, initial rows, layouts and rules as text, with a brief for a coding agent."""
    recordings = edit(Farm.open(farm), folder, sealed)
    shown, hidden = len(recordings.open), len(recordings.sealed)
    if as_json:
        print_json({"folder": str(folder), "open": shown, "sealed": hidden})
        return
    both = shlex.quote(str(farm)), shlex.quote(str(folder))
    out.print(f"Wrote {folder}, with {counted(shown, 'episode')} to work from and {hidden} sealed.")
    out.print(f"Next: read {folder / BRIEF}, or have a coding agent do so. Then:")
    out.print("  toolfarm check {} --source {}\n  toolfarm apply {} {}".format(*both, *both))
