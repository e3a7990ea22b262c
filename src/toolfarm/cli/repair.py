"""`toolfarm repair`."""

from __future__ import annotations

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, progress
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import OVERRIDES, TRACES
from toolfarm.llm.client import chat_model
from toolfarm.synth.repair import Repair, repair


def command(
    farm: Annotated[Path, typer.Argument(help="The farm's folder.")],
    model: Annotated[str, typer.Option(help="openai/MODEL (any compatible endpoint) or anthropic/MODEL.")],
    tool: Annotated[list[str] | None, typer.Option(help="Try only this tool or operation. May be repeated.")] = None,
    attempts: Annotated[int, typer.Option(min=1, help="Proposals for each tool.")] = 4,
    base_url: Annotated[str | None, typer.Option(help="The endpoint, such as http://localhost:8000/v1.")] = None,
    key_env: Annotated[str | None, typer.Option(help="The key's variable, if not the provider's usual one.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the accepted rules, and save none.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Have a model propose rules for tools that are still a guess. It is sent samples of the redacted recordings."""
    opened, proposer = Farm.open(farm), chat_model(model, base_url=base_url, key_variable=key_env)
    repairs = []
    with progress() as advance:
        for each in repair(opened, proposer, only=tool or (), attempts=attempts, save=not dry_run, progress=advance):
            repairs.append(each)
            (err if as_json else out).print(_line(each))
    accepted = [each.rule for each in repairs if each.accepted]
    if as_json:
        print_json({"accepted": len(accepted), "repairs": list(map(asdict, repairs))})
    elif not repairs:
        out.print("No tool of this farm is a guess.")
    elif dry_run:
        out.print("", *accepted, sep="\n")
    elif accepted:
        build = shlex.join(["toolfarm", "build", str(farm / TRACES), "--out", str(farm)])
        out.print(f"\nSaved in {farm / OVERRIDES}. To use them, build again as before, or with: {build}")


def _line(each: Repair) -> str:
    if not each.accepted:
        return f"{each.operation}: left as it was: {each.reason.rstrip('.')}."
    return (
        f"{each.operation}: accepted proposal {each.proposals}, which answers {each.after} of {each.held_out}"
        f" held-out calls without a guess, up from {each.before}."
    )
