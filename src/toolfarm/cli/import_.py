"""`toolfarm import`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, out, print_json, progress
from toolfarm.cli.redaction_options import KeepCredentials, RedactPatterns, RedactPersonal, make_redactor
from toolfarm.replay.formats.table import FORMATS
from toolfarm.replay.reading import ReadReport, read_traces, write_traces
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders, globs, or - for standard input.")
    ],
    traces: Annotated[
        Path, typer.Option("--out", metavar="TRACES", help="The file to write; gzipped if it ends in .gz.")
    ],
    keep_credentials: KeepCredentials = False,
    redact_personal: RedactPersonal = False,
    redact: RedactPatterns = None,
    as_json: JsonFlag = False,
) -> None:
    report, redactor = ReadReport(), make_redactor(keep_credentials, redact_personal, redact)
    with progress() as advance:

        def read() -> Iterator[Trace]:
            for trace in read_traces(files, report, exclude=traces):
                advance(f"Reading {report.files[-1].path}", report.files[-1].episodes, 0)
                yield trace

        write_traces(redactor.traces(read()), traces)
    if as_json:
        print_json({"out": str(traces), **report.to_json(), "redacted": redactor.replaced})
        return
    # With --out /dev/stdout, the traces themselves are the output.
    console = out if traces.is_file() and not str(traces).startswith("/dev/") else err
    for file in report.files:
        if file.episodes:
            console.print(str(file))
        for warning in file.warnings():
            console.print(warning)
    if services := [f"{name} ({count:,})" for name, count in report.services.most_common() if name]:
        console.print(f"Calls by service: {', '.join(services)}")
    if redactor.replaced:
        console.print(redactor.summary())
    console.print(f"Wrote {counted(report.calls, 'call')} in {counted(report.episodes, 'episode')} to {traces}.")
    console.print(f"Next: toolfarm build {traces} --out farm")


command.__doc__ = f"""Convert recordings to toolfarm's traces, and say what was found and what was skipped.

Formats are told by content, and may be mixed: {", ".join(format.name for format in FORMATS if format.name)}.
"""
