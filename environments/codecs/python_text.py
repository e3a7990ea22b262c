"""Python's `repr` of lists and dicts.

JSON has no tuples, sets or dates, so a style's `kinds` names the places where the service has them. A place is the
nearest key, with `[]` added for each list below it.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable

from toolfarm.common.values import Json, JsonObject

_INTEGER = re.compile(r"-?\d+")


def python_writer(style: JsonObject) -> Callable[[Json], str]:
    """Compile a style with the key `kinds`."""
    kinds: dict[str, str] = style.get("kinds", {})
    if not kinds:
        return repr

    def write(value: Json, place: str) -> str:
        kind = kinds.get(place, "")
        if isinstance(value, list):
            items = ", ".join(write(item, place + "[]") for item in value)
            if kind == "tuple":
                return f"({items},)" if len(value) == 1 else f"({items})"
            if kind == "set":
                return f"{{{items}}}" if value else "set()"
            return f"[{items}]"
        if isinstance(value, dict):
            if kind.startswith("class "):
                return f"{kind[6:]}({', '.join(f'{key}={write(item, key)}' for key, item in value.items())})"
            if kind == "numbered":
                pairs = (
                    f"{key if _INTEGER.fullmatch(str(key)) else repr(key)}: {write(item, place + '[]')}"
                    for key, item in value.items()
                )
            else:
                pairs = (f"{key!r}: {write(item, key)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        return _scalar(value, kind)

    return lambda value: write(value, "")


def _scalar(value: Json, kind: str) -> str:
    if kind == "decimal" and value is not None:
        return f"Decimal({str(value)!r})"
    if kind in ("date", "datetime") and isinstance(value, str):
        try:
            moment = datetime.datetime.fromisoformat(value)
        except ValueError:
            return repr(value)
        return repr(moment.date() if kind == "date" else moment)
    return repr(value)
