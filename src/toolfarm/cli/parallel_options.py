"""The options of commands whose work can be spread. Pass them to `toolfarm.distributed.pools.parallel`."""

from __future__ import annotations

from typing import Annotated

import typer

Jobs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Processes to work in.", show_default="one for each core")
]
RayAddress = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on a Ray cluster: its HOST:PORT, or `auto` on one of its nodes."),
]
