"""`toolfarm verify`."""

from __future__ import annotations

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, out, print_json, progress
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite, write_suite
from toolfarm.errors import SuiteError
from toolfarm.llm.client import chat_model
from toolfarm.synth.tasks.authoring.solving import solve_blind
from toolfarm.synth.tasks.verify.gate import verify


def command(
    farm: Annotated[Path, typer.Argument(help="A farm's folder.")],
    suite: Annotated[Path, typer.Argument(help="The tasks. They may have been made for another build of the farm.")],
    kept: Annotated[
        Path | None, typer.Option("--out", metavar="SUITE", help="Write the tasks that pass, stamped for this farm.")
    ] = None,
    solver: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Have this model try each task blind, to find unclear or easy ones."),
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The solver's endpoint.")] = None,
    key_env: Annotated[str | None, typer.Option(help="The key's variable, if not the provider's usual one.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Put a suite through the gate that synthesized tasks pass. Exits with 1 if any task fails."""
    opened, tasks = Farm.open(farm), read_suite(suite)
    model = chat_model(solver, base_url=base_url, key_variable=key_env) if solver else None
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
    with progress() as advance:
        findings = solve_blind(opened, passed, model, advance) if model else []
    if as_json:
        solved = {"solver": [dataclasses.asdict(each) for each in findings]} if model else {}
        flaws = [{"id": name, "reason": flaw.reason, "detail": flaw.detail} for name, flaw in failed]
        print_json({"tasks": len(tasks), "passed": len(passed), "failed": flaws} | solved)
    else:
        for name, flaw in failed:
            out.print(f"{name}: {flaw}")
        for each in (each for each in findings if each.verdict != "hard"):
            out.print(f"{each.task}: {each.verdict}{f': {each.detail}' * bool(each.detail)}")
        if findings:
            counts = Counter(each.verdict for each in findings)
            out.print(f"{model} found " + ", ".join(f"{number} {word}" for word, number in counts.items()) + ".")
        out.print(f"{len(passed)} of {len(tasks)} tasks pass the gate.")
    if would_lose_tasks:
        raise SuiteError(f"{suite} was left as it is, since some of its tasks fail.", "Give --out another file.")
    if failed:
        hint = f"The others are in {kept}." if kept and passed else "Mend them, or keep the others with --out."
        raise SuiteError(f"{len(failed)} of {len(tasks)} tasks fail.", hint)
