"""What a result says, and the ids and times within it."""

from __future__ import annotations

import json
import re

from toolfarm.common.values import Json, JsonObject

MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
WEEKDAY = "Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_TIME = (
    rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?)?"
    rf"|(?:{WEEKDAY}),? (?:\d\d? (?:{MONTH}) \d{{4}} {_CLOCK}|(?:{MONTH}) +\d\d? {_CLOCK} \d{{4}})"
    r"|\d\d:\d\d:\d\d(?:\.\d+)?|\d{8}T\d{6}Z?|1\d{12}|1\d{9}\.\d+"
)
TIME = re.compile(_TIME)
TOKEN = re.compile(rf"(?<![0-9A-Za-z])(?:{_TIME})(?![0-9A-Za-z])|[0-9A-Za-z]+(?:[_-]+[0-9A-Za-z]+)*")
"""A time, or a word that may be an id."""
_DIGIT = re.compile(r"\d")
_FRACTION = re.compile(r"-?\d{1,9}\.\d.*")


def meaning(result: JsonObject) -> JsonObject:
    """A result without its JSON layout, its outer white space and its `_meta`."""
    return {
        "isError": bool(result.get("isError")),
        "content": list(map(_block, result.get("content", ()))),
        "structuredContent": result.get("structuredContent"),
    }


def _block(block: JsonObject) -> Json:
    if not isinstance(text := block.get("text"), str):
        return block
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text.strip()


def texts(value: Json) -> list[tuple[str, str]]:
    """Each key, text and number of a value as text, with the name of the field that holds it."""
    found: list[tuple[str, str]] = []

    def add(part: Json, field: str) -> None:
        kind = type(part)
        if kind is dict:
            for key, item in part.items():
                found.append((field, key))
                add(item, field if _DIGIT.search(key) else key)
        elif kind is list:
            for item in part:
                add(item, field)
        elif kind is str or kind is int or kind is float:
            found.append((field, str(part)))

    add(value, "")
    return found


def tokens_in(result: JsonObject) -> set[str]:
    """The times and the words of a result's texts, with its whole numbers."""
    content = meaning(result)["content"]
    return {token for _, text in texts(content) if not _FRACTION.fullmatch(text) for token in TOKEN.findall(text)}
