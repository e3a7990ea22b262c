"""The redaction options that `record`, `import` and `build` share."""

from __future__ import annotations

from typing import Annotated

import typer

from toolfarm.replay.redaction import Redactor

_PANEL = "Redaction"

KeepCredentials = Annotated[
    bool, typer.Option("--keep-credentials", help="Do not replace credentials with stand-ins.", rich_help_panel=_PANEL)
]
RedactPersonal = Annotated[
    bool,
    typer.Option(
        "--redact-personal",
        help="Also replace names, addresses, emails, phone and card numbers with look-alikes.",
        rich_help_panel=_PANEL,
    ),
]
RedactPatterns = Annotated[
    list[str] | None,
    typer.Option(
        "--redact",
        metavar="REGEX",
        help="Also replace what this matches (or its first group) with look-alikes. May be repeated.",
        rich_help_panel=_PANEL,
    ),
]


def make_redactor(keep_credentials: bool, personal: bool, patterns: list[str] | None) -> Redactor:
    return Redactor(credentials=not keep_credentials, personal=personal, patterns=patterns or ())
