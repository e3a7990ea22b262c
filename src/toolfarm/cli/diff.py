"""`toolfarm diff`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, out, print_json
from toolfarm.environments.farm.farm import Farm
from toolfarm.synth.diff import Changes, diff


def command(
    old: Annotated[Path, typer.Argument(metavar="FARM", help="The earlier farm.")],
    new: Annotated[Path, typer.Argument(metavar="FARM", help="The later farm.")],
    show: Annotated[int, typer.Option(min=1, metavar="N", help="How many of a table's records to list.")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Show what differs between two farms: tools, tables, initial records and rules."""
    found = diff(Farm.open(old), Farm.open(new))
    if as_json:
        print_json(dataclasses.asdict(found))
        return
    sections = {"Environments": found.environments, "Tools": found.tools, "Tables": found.tables}
    for title, changes in sections.items():
        print_changes(title, changes)
    for table, changes in found.records.items():
        print_changes(f"Records of {table}", changes, show)
    print_changes("Rules", found.rules)
    if not any([*sections.values(), found.records, found.rules]):
        rest = "The tools, tables, records and rules are the same; replay tables, layouts or labels differ."
        out.print("The farms are the same." if found.same else rest)


def print_changes(title: str, changes: Changes, most: int | None = None) -> None:
    counts = [f"{len(names)} {kind}" for kind, names in vars(changes).items() if names]
    if not counts:
        return
    out.print(f"{title}: {', '.join(counts)}")
    for sign, names in ("+", changes.added), ("-", changes.removed):
        if names:
            out.print(f"  {sign} {', '.join(names[:most])}{', ...' * (len(names) > len(names[:most]))}")
    for name, lines in list(changes.changed.items())[:most]:
        out.print(f"  ~ {name}", *(f"      {line}" for line in lines), sep="\n")
