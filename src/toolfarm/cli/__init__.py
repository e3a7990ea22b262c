"""The `toolfarm` command. Each subcommand is the function `command` of the module that COMMANDS names."""

from __future__ import annotations

import importlib
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from toolfarm.errors import ToolfarmError

COMMANDS = {
    "demo": "demo",
    "record": "record",
    "import": "import_",
    "build": "build",
    "rebuild": "rebuild",
    "show": "show",
    "check": "check",
    "edit": "edit",
    "apply": "apply",
    "diff": "diff",
    "serve": "serve",
    "stdio": "stdio",
    "config": "config",
    "tasks": "tasks",
    "verify": "verify",
    "coverage": "coverage",
    "eval": "eval_",
    "report": "report",
    "export": "export",
    "audit": "audit",
    "explore": "explore",
    "repair": "repair",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("toolfarm"))
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Turn recordings of tool calls into live MCP environments. Start with `toolfarm demo`."""


def make_app(wanted: str | None = None) -> typer.Typer:
    """The command line. Given a subcommand's name, only that one is imported, which keeps start-up quick."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        command = importlib.import_module(f"toolfarm.cli.{COMMANDS[name]}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    try:
        make_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="toolfarm")
    except ToolfarmError as error:
        raise SystemExit(f"error: {error.cause}\n{error.hint}".strip()) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise SystemExit(
            f"error: {place}{error.strerror or error}.\nCheck the path, its permissions and the free space."
        ) from None
