"""How much a recording may hold. Each limit is far above real use, and is there to refuse a runaway file quickly."""

from __future__ import annotations

import os

from toolfarm.errors import TraceError

MAX_DEPTH = 100
"""Levels of nesting in a call's arguments or result."""
MAX_LITERAL = 8 << 20
"""Characters of Python repr or YAML, whose parsers need many times the text's size in memory."""
MAX_OPEN = 1000
"""Episodes whose records may be interleaved in one file. Beyond that, the oldest is taken to be over."""
MAX_CONVERSATIONS = 128
"""The same for a log of requests to a model, where each record is compared with every open conversation."""

RECORD_SETTING = "TOOLFARM_MAX_RECORD_MB"
UNPACKED_SETTING = "TOOLFARM_MAX_UNPACKED_MB"


def _megabytes(setting: str, default: int) -> int:
    value = os.environ.get(setting, str(default))
    if not (value.isascii() and value.isdigit() and int(value)):
        raise TraceError(f"{setting} is {value!r}.", "Set it to a whole number of megabytes, or unset it.")
    return int(value) << 20


def max_record() -> int:
    """Characters in one line, or in one JSON value that spans lines."""
    return _megabytes(RECORD_SETTING, 256)


def max_unpacked() -> int:
    """Bytes that one compressed file may unpack to."""
    return _megabytes(UNPACKED_SETTING, 16 << 10)
