"""`toolfarm stdio`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolfarm import server
from toolfarm.cli.serve import FarmArgument
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import find_task, read_suite
from toolfarm.errors import SuiteError
from toolfarm.server.logs import log_to_stderr


def command(
    farm: FarmArgument,
    environment: Annotated[list[str] | None, typer.Option(help="Serve only this one. May be repeated.")] = None,
    suite: Annotated[Path | None, typer.Option(help="The suite that holds --task.")] = None,
    task: Annotated[str | None, typer.Option(help="Serve the episode of the task with this id.")] = None,
    seed: Annotated[int | None, typer.Option(help="Decides new ids and faults.", show_default="0")] = None,
    faults: Annotated[float | None, typer.Option(help="The share of calls that fail for a moment.")] = None,
) -> None:
    """Serve one episode over standard input and output, for a client that starts its servers itself."""
    if (suite is None) != (task is None):
        raise SuiteError("--suite and --task go together.", "Give both, or neither.")
    opened = Farm.open(farm)
    chosen = find_task(read_suite(suite, opened), task) if suite and task is not None else None
    log_to_stderr("warning")
    server.serve_stdio(opened, environment or None, chosen, seed=seed, faults=faults)
