"""Commands that users give as one text."""

from __future__ import annotations

import shlex
import sys


def split_command(text: str) -> list[str]:
    """Its words, by this system's rules: on Windows a backslash is part of a path, and escapes nothing.

    Raises ValueError if a quote is left open.
    """
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)
