"""What the server requires of any call's arguments, whatever the tool."""

from __future__ import annotations

import math

from toolfarm.common.values import Json, JsonObject
from toolfarm.server.refusals import RefusalError


def check_arguments(arguments: JsonObject, max_depth: int) -> None:
    """Refuse what is nested too deeply, and numbers that JSON has no way to write."""
    level: list[Json] = list(arguments.values())
    for _ in range(max_depth):
        below: list[Json] = []
        for value in level:
            kind = type(value)
            if kind is dict:
                below += value.values()
            elif kind is list:
                below += value
            elif kind is float and not math.isfinite(value):
                raise RefusalError(422, f"The arguments hold {value}, which is no JSON number.", "Send a finite one.")
        if not below:
            return
        level = below
    raise RefusalError(
        422,
        f"The arguments are nested more than {max_depth} levels deep.",
        "Flatten them, or start the server with a larger --max-depth.",
    )
