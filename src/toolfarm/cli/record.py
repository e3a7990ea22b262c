"""`toolfarm record`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import err, out
from toolfarm.cli.redaction_options import KeepCredentials, RedactPatterns, RedactPersonal, make_redactor
from toolfarm.errors import ServerError
from toolfarm.replay.record.recorder import Recorder
from toolfarm.replay.record.stdio import record_stdio
from toolfarm.replay.report import counted


def command(
    traces: Annotated[Path, typer.Option("--out", metavar="TRACES", help="The trace file. New episodes are added.")],
    server: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="A stdio server's command, after `--`.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A Streamable HTTP server to record, in place of a command.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="With --url, the local port; 0 picks a free one.")] = 8765,
    service: Annotated[str, typer.Option(help="The service's name. By default, the one that the server gives.")] = "",
    episode: Annotated[
        str,
        typer.Option(envvar="TOOLFARM_EPISODE", help="Recorders with the same --out and --episode share one episode."),
    ] = "",
    keep_credentials: KeepCredentials = False,
    redact_personal: RedactPersonal = False,
    redact: RedactPatterns = None,
) -> None:
    """Stand between an MCP client and a real server, and record its tool calls, resources and prompts.

    For a stdio server, put `toolfarm record --out TRACES --` in front of its command in the client's configuration.
    For an HTTP server, run this with --url and give the client the URL that it prints.
    """
    if bool(server) == bool(url):
        raise ServerError(
            "Give either a server's command or its URL.",
            "For example: toolfarm record --out traces.jsonl -- python server.py",
        )
    redactor = make_redactor(keep_credentials, redact_personal, redact)
    recorder = Recorder(traces.expanduser(), service=service, episode=episode, redactor=redactor)
    if url:
        # A client is waiting for a stdio server to start, so only this branch pays for the HTTP libraries.
        from toolfarm.replay.record.http import record_http

        status = 0
        record_http(url, recorder, port=port, ready=lambda local: out.print(f"Point the client at {local}"))
    else:
        status = record_stdio(server or [], recorder)
    others = f" and {counted(recorder.lookups, 'request')} for resources or prompts" if recorder.lookups else ""
    err.print(f"toolfarm recorded {counted(recorder.calls, 'call')}{others} in {traces}. {redactor.summary()}".strip())
    for code, count in sorted(recorder.refusals.items()):
        err.print(f"The server refused {counted(count, 'request')} with HTTP {code}. Such a refusal is not recorded.")
    if recorder.lost:
        err.print(f"{counted(recorder.lost, 'call')} could not be saved; see the messages above.")
    raise typer.Exit(status or int(recorder.lost > 0))
