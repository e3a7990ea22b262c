"""`toolfarm verify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, out, print_json, progress
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite, write_suite
from toolfarm.errors import SuiteError
from toolfarm.synth.tasks.verify.gate import verify


def command(
    farm: Annotated[Path, typer.Argument(help="A farm's folder.")],
    suite: Annotated[Path, typer.Argument(help="The tasks. They may have been made for another build of the farm.")],
    kept: Annotated[
        Path | None, typer.Option("--out", metavar="SUITE", help="Write the tasks that pass, stamped for this farm.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Put a suite through the gate that synthesized tasks pass. Exits with 1 if any task fails."""
    opened, tasks = Farm.open(farm), read_suite(suite)
    passed, failed = [], []
    with progress() as advance:
        for number, (task, flaw) in enumerate(verify(opened, tasks), 1):
            advance("Verifying tasks", number, len(tasks))
            if flaw is None:
                passed.append(task)
            else:
                failed.append((task.id, flaw))
    would_lose_tasks = bool(failed) and kept is not None and kept.resolve() == suite.resolve()
    if kept is not None and passed and not would_lose_tasks:
        write_suite(kept, passed, opened)
    if as_json:
        flaws = [{"id": name, "reason": flaw.reason, "detail": flaw.detail} for name, flaw in failed]
        print_json({"tasks": len(tasks), "passed": len(passed), "failed": flaws})
    else:
        for name, flaw in failed:
            out.print(f"{name}: {flaw}")
        out.print(f"{len(passed)} of {len(tasks)} tasks pass the gate.")
    if would_lose_tasks:
        raise SuiteError(f"{suite} was left as it is, since some of its tasks fail.", "Give --out another file.")
    if failed:
        hint = f"The others are in {kept}." if kept and passed else "Mend them, or keep the others with --out."
        raise SuiteError(f"{len(failed)} of {len(tasks)} tasks fail.", hint)
