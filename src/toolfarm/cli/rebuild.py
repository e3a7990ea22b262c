"""`toolfarm rebuild`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

from toolfarm.cli.diff import print_changes
from toolfarm.cli.output import JsonFlag, err, out, print_json, progress
from toolfarm.cli.parallel_options import Jobs, RayAddress
from toolfarm.cli.redaction_options import RedactPatterns, RedactPersonal
from toolfarm.cli.show import forecast_text
from toolfarm.common.values import JsonObject
from toolfarm.distributed.pools import parallel
from toolfarm.environments.farm.farm import Farm
from toolfarm.replay.report import counted
from toolfarm.synth.build import Start
from toolfarm.synth.prepare.continuity import Continuity
from toolfarm.synth.rebuild import Rebuilt, rebuild
from toolfarm.synth.rebuild.run import own_redactor


def _remembered(text: str, **rules: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="To change how the farm was built", **rules)


def command(
    folder: Annotated[Path, typer.Argument(metavar="FARM", help="The farm to bring up to date.")],
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE...]", help="New recordings. Episodes that it has are skipped.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Learn every service again, contradicted or not.")] = False,
    tools: Annotated[Path | None, _remembered("Newer MCP tool definitions.", metavar="FILE")] = None,
    state: Annotated[list[str] | None, _remembered("A newer export of the service's data.", metavar="FILE")] = None,
    grow: Annotated[int | None, _remembered("Synthetic records for each table.", min=0, metavar="N")] = None,
    continuity: Annotated[Continuity | None, _remembered("How episodes relate.")] = None,
    start: Annotated[Start | None, _remembered("The world before the first session, or after the last.")] = None,
    budget: Annotated[float | None, _remembered("A bound on the search, as for `build`.", min=0)] = None,
    forecast: Annotated[bool | None, _remembered("Learn afresh and measure the forecast, or leave it out.")] = None,
    redact_personal: RedactPersonal = False,
    redact: RedactPatterns = None,
    jobs: Jobs = None,
    ray: RayAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Build a farm again with its own recordings, options and edits, and any new recordings.

    Only the services that the new recordings contradict are learned again.
    """
    farm = Farm.open(folder)
    redactor = own_redactor(farm, redact or (), personal=redact_personal)
    with parallel(jobs, ray=ray), progress() as advance:
        done = rebuild(
            farm,
            files or (),
            tools=tools,
            state=state or (),
            grow=grow,
            continuity=continuity,
            start=start,
            budget=budget,
            forecast=forecast,
            full=full,
            redactor=redactor,
            progress=advance,
        )
    for warning in done.farm.report()["input"]["warnings"]:
        err.print(f"warning: {warning}")
    if redactor.replaced:
        err.print(redactor.summary())
    if as_json:
        print_json(describe_rebuilt(done))
    else:
        print_rebuilt(done)
        out.print("\n" + forecast_text(done.farm.report()["forecast"]))


def describe_rebuilt(done: Rebuilt) -> JsonObject:
    parts = {"added": done.added, "repeated": done.repeated, **dataclasses.asdict(done.learning)}
    tools = dataclasses.asdict(done.tools) | {"no_longer_listed": done.no_longer_listed}
    return {**parts, "tools": tools, "fingerprint": done.farm.fingerprint}


def print_rebuilt(done: Rebuilt) -> None:
    learning = done.learning
    skipped = f", and skipped {done.repeated} that the farm already had" if done.repeated else ""
    out.print(f"Added {counted(done.added, 'episode')}{skipped}.")
    if learning.calls:
        out.print(
            f"The old rules and records answered {learning.right} of {counted(learning.calls, 'new call')} right."
        )
    if learning.kept:
        records = f", with {counted(learning.records, 'new record')}" if learning.records else ""
        out.print(f"Kept the rules of {', '.join(learning.kept)}{records}.")
    for reason in dict.fromkeys(learning.relearned.values()):
        services = [service for service, why in learning.relearned.items() if why == reason]
        out.print(f"Learned {', '.join(services)} again: {reason}.")
    if learning.unmended:
        out.print(f"That did not mend {', '.join(learning.unmended)}. `rebuild --full` tries other tables too.")
    print_changes("Tools", done.tools)
    if done.no_longer_listed:
        out.print(f"No longer listed by the service, but still served: {', '.join(done.no_longer_listed)}")
