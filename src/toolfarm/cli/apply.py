"""`toolfarm apply`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json
from toolfarm.environments.farm.farm import Farm
from toolfarm.replay.report import counted
from toolfarm.synth.source.applying import apply
from toolfarm.synth.source.describing import describe_totals
from toolfarm.synth.source.folder import SourceFolder


def command(
    farm: Annotated[Path, typer.Argument(help="The farm's folder.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `toolfarm edit`.")],
    force: Annotated[bool, typer.Option("--force", help="Apply it even if the farm has changed since.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Compile a folder from `edit` into the farm. Later builds keep what it changes."""
    applied = apply(Farm.open(farm), SourceFolder.open(folder), force=force)
    for warning in applied["warnings"]:
        err.print(f"warning: {warning}")
    for name in applied["joined"]:
        err.print(f"warning: the environment {name} now shares a table with another, and has become part of it.")
    if as_json:
        print_json(applied)
        return
    parts = {"rules": "{}", "tables": "{}", "rows": "the rows of {}"}
    changed = [
        wording.format(counted(len(names), "rule" if part == "rules" else "table"))
        for part, wording in parts.items()
        if (names := applied["changed"][part])
    ]
    out.print(f"Changed {' and '.join(changed)}." if changed else "The farm already does what this source says.")
    out.print(describe_totals(applied))
