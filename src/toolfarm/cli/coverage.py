"""`toolfarm coverage`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, out, print_json, print_table
from toolfarm.environments.farm.farm import Farm
from toolfarm.evaluation.coverage import SuiteCoverage, suite_coverage

_ROWS: dict[str, Callable[[SuiteCoverage], str | None]] = {
    "tasks": lambda it: str(it.figures.tasks),
    "unique sequences": lambda it: str(it.figures.unique_sequences),
    "tools used": lambda it: str(it.figures.tools),
    "mean length": lambda it: f"{it.figures.mean_length:.2f}",
    "shortest to longest": lambda it: f"{it.figures.min_length} to {it.figures.max_length}",
    "steps that write": lambda it: f"{it.figures.write_ratio:.0%}",
    "WED (distance between tasks)": lambda it: f"{it.figures.wed:.2f}",
    "TTR (distinct n-grams)": lambda it: f"{it.figures.ttr:.2f}",
    "entropy of tools, in bits": lambda it: f"{it.figures.entropy:.2f}",
    "graph: operations used": lambda it: f"{it.graph.operations:.0%}" if it.graph else None,
    "graph: edges reached": lambda it: f"{it.graph.edges:.0%}" if it.graph else None,
    "graph: edges by traffic": lambda it: f"{it.graph.weighted_edges:.0%}" if it.graph else None,
}


def command(
    suite: Annotated[Path, typer.Argument(help="A suite, or a tau2 task file.")],
    other: Annotated[Path | None, typer.Argument(help="A second, to show beside the first.")] = None,
    writes: Annotated[
        str | None, typer.Option(metavar="TOOL,...", help="The tools that write. A name may end in *.")
    ] = None,
    farm: Annotated[Path | None, typer.Option(help="Also measure how much of this farm's graph is reached.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how long and how varied a suite's tasks are."""
    patterns = None if writes is None else writes.replace(",", " ").split()
    opened = Farm.open(farm) if farm else None
    measured = [suite_coverage(path, writes=patterns, farm=opened) for path in (suite, other) if path]
    if as_json:
        documents = [each.to_json() for each in measured]
        print_json({"suites": documents} if other else documents[0])
        return
    rows = [[label, *(cell(each) or "" for each in measured)] for label, cell in _ROWS.items()]
    print_table(["", *(each.name for each in measured)], [row for row in rows if row[1]])
    for each in measured:
        if each.guessed_writes:
            out.print(
                f"\n{each.name} does not say which tools write. By their names: {', '.join(each.writes) or 'none'}."
                " Correct this with --writes."
            )
