"""`toolfarm repair`."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, progress
from toolfarm.environments.farm.farm import Farm
from toolfarm.llm.client import chat_model
from toolfarm.synth.repair import Repair, Workspace, repair_by_command, repair_by_model
from toolfarm.synth.source.applying import apply
from toolfarm.synth.source.checking import totals
from toolfarm.synth.source.describing import describe_shares


def command(
    farm: Annotated[Path, typer.Argument(help="The farm's folder.")],
    model: Annotated[
        str | None, typer.Option(help="openai/MODEL (any compatible endpoint) or anthropic/MODEL.")
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            "--command",
            help="A coding agent, run in the source's folder with the task as {prompt} or on standard input.",
        ),
    ] = None,
    tool: Annotated[list[str] | None, typer.Option(help="Try only this tool or operation. May be repeated.")] = None,
    attempts: Annotated[int, typer.Option(min=1, help="A model's proposals for each tool, or a command's runs.")] = 4,
    base_url: Annotated[str | None, typer.Option(help="The endpoint, such as http://localhost:8000/v1.")] = None,
    key_env: Annotated[str | None, typer.Option(help="The key's variable, if not the provider's usual one.")] = None,
    folder: Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Work in this new folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the accepted rules, and apply none.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Have a model or a coding agent mend the farm's tables and rules. It is shown the redacted recordings."""
    if (model is None) == (agent is None):
        raise typer.BadParameter("Give either --model or --command.")
    opened = Farm.open(farm)
    proposer = chat_model(model, base_url=base_url, key_variable=key_env) if model else None
    workspace = Workspace(opened, folder or Path(tempfile.mkdtemp(prefix="toolfarm-repair-")))
    repairs, say = [], (err if as_json else out).print
    try:
        if proposer is None:
            repairs = repair_by_command(workspace, agent or "", only=tool or (), rounds=attempts)
            say(*map(_line, repairs), sep="\n")
        else:
            with progress() as advance:
                for each in repair_by_model(workspace, proposer, only=tool or (), attempts=attempts, progress=advance):
                    repairs.append(each)
                    say(_line(each))
    finally:
        # What was accepted before an endpoint failed has been paid for.
        is_changed = workspace.kept is not workspace.first
        if is_changed and not dry_run:
            apply(Farm.open(farm), workspace.folder, workspace.kept.files)
        if folder is None and workspace.is_spare(applied=not dry_run):
            shutil.rmtree(workspace.folder.path, ignore_errors=True)
        else:
            err.print(f"The source is in {workspace.folder.path}.")
    sealed = {"before": totals(workspace.first.sealed), "after": totals(workspace.kept.sealed)}
    accepted = [each.rule for each in repairs if each.accepted]
    if as_json:
        print_json({"accepted": len(accepted), "repairs": list(map(asdict, repairs)), "sealed": sealed})
    elif not repairs:
        out.print("No tool is wrong in the open episodes, or memorises its answers.")
    elif dry_run:
        out.print("", *accepted, sep="\n")
    elif is_changed:
        before, after = map(describe_shares, sealed.values())
        out.print(f"\nApplied to {farm}. Right in the sealed episodes:\n  before: {before}\n  after:  {after}")


def _line(each: Repair) -> str:
    if not each.accepted:
        return f"{each.operation}: left as it was: {each.reason.rstrip('.')}."
    return f"{each.operation}: accepted. Right in {each.after} of {each.held_out} sealed calls, from {each.before}."
