"""`toolfarm check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, print_json
from toolfarm.environments.farm.farm import Farm
from toolfarm.synth.source.checking import check, show_call
from toolfarm.synth.source.describing import describe_call, describe_check, describe_tried
from toolfarm.synth.source.folder import MANIFEST, SourceFolder
from toolfarm.synth.source.recordings import Recordings
from toolfarm.synth.source.source import source_of_farm
from toolfarm.synth.source.trying import try_calls


def command(
    farm: Annotated[Path, typer.Argument(help="The farm's folder, or a folder from `edit` to check by itself.")],
    source: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Try this folder from `edit` in place of the farm's own rules.")
    ] = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show more of this tool or operation. May be repeated.")
    ] = None,
    call: Annotated[str | None, typer.Option(metavar="EPISODE:N", help="Show one call's whole results.")] = None,
    new_calls: Annotated[
        list[str] | None,
        typer.Option("--try", metavar="'NAME JSON'", help="Answer a new call. Repeat it to go on in one episode."),
    ] = None,
    fail_under: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="Exit with 1 if a smaller share of calls is right.")
    ] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Play the recordings against tables, initial rows and rules alone, and show where each tool first goes wrong."""
    if source is None and (farm / MANIFEST).exists():
        folder = SourceFolder.open(farm)
        tried, recordings = folder.source(), folder.recordings()
    elif source is None:
        opened = Farm.open(farm)
        tried, recordings = source_of_farm(opened), Recordings.of_farm(opened)
    else:
        opened, folder = Farm.open(farm), SourceFolder.open(source)
        tried, recordings = folder.source(opened), folder.recordings(opened)
    if new_calls:
        answers = try_calls(tried, new_calls)
        if as_json:
            print_json({"calls": answers})
        else:
            print(describe_tried(answers))
        return
    found = show_call(tried, recordings, call) if call else check(tried, recordings, tool or ())
    if as_json:
        print_json(found)
    else:
        print(describe_call(found) if call else describe_check(found))
    if not call and min(found["calls"], (found["sealed"] or found)["calls"]) < fail_under:
        err.print(f"error: fewer than {fail_under:.1%} of the calls are right.")
        raise typer.Exit(1)
