"""`toolfarm report`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, print_table
from toolfarm.evaluation.report import Summary, compare, read_results, render_page, summarize_all, tables


def command(
    run: Annotated[Path, typer.Argument(help="A folder that eval wrote, or a tau-bench or tau2 result file.")],
    other: Annotated[Path | None, typer.Argument(help="A second run, to compare with the first.")] = None,
    html: Annotated[Path | None, typer.Option(help="Also write a self-contained page with charts here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Report a run's pass rate, pass^k and costs, or compare two runs."""
    runs = [read_results(path) for path in (run, other) if path]
    summaries = summarize_all(runs)
    comparison = compare(*runs) if other else None
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(render_page(*runs), encoding="utf-8", errors="replace")
        err.print(f"Wrote {html}")
    if as_json:
        documents = list(map(asdict, summaries))
        print_json({"runs": documents, "comparison": asdict(comparison)} if comparison else documents[0])
        warn_of_the_farm(summaries)
        return
    print_summaries(summaries)
    if comparison:
        out.print("\n" + tables.verdict(summaries[0], summaries[1], comparison))


def warn_of_the_farm(summaries: Sequence[Summary]) -> None:
    """Beside JSON, which has no room for it."""
    for summary in summaries:
        if not summary.trustworthy:
            err.print(*tables.farm_notes(summary), sep="\n")


def print_summaries(summaries: Sequence[Summary]) -> None:
    names = [summary.name for summary in summaries]
    print_table(["", *names], [[label, *cells] for label, cells in tables.figures(summaries).items()])
    for title, rows in tables.breakdowns(summaries).items():
        out.print()
        print_table(
            [f"by {title}", *names],
            [[label, *(tables.rate_of(group) if group else "-" for group in groups)] for label, groups in rows.items()],
        )
    if notes := tables.caveats(summaries):
        out.print("", *notes, sep="\n")
