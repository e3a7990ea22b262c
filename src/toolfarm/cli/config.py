"""`toolfarm config`"""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, err, print_json
from toolfarm.cli.serve import FarmArgument
from toolfarm.environments.farm.farm import Farm
from toolfarm.server.snippets import CLIENTS, endpoint, snippet


def command(
    farm: FarmArgument,
    client: Annotated[str, typer.Option(help=f"One of {', '.join(CLIENTS)}.")],
    environment: Annotated[str | None, typer.Option(help="Offer only this environment's tools.")] = None,
    url: Annotated[
        str | None, typer.Option(help="Use a running server, or one of its MCP URLs, instead of `toolfarm stdio`.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the configuration that connects an MCP client to a farm."""
    opened = Farm.open(farm)
    name = "toolfarm" if environment is None else opened.environment(environment).name
    if url:
        found = snippet(client, name, url=endpoint(url, environment))
    else:
        # Desktop clients start commands from a folder and with a PATH of their own.
        start = [sys.executable, "-m", "toolfarm", "stdio", str(opened.path.resolve())]
        found = snippet(client, name, command=start + ["--environment", name] * (environment is not None))
    print_json(found.config)
    if not as_json:
        err.print(f"Put this in {found.place}")
        if found.command:
            err.print(f"Or run: {found.command}")
