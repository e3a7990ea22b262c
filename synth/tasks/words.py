"""Small pieces of English that need no knowledge of the walk."""

from __future__ import annotations

import re
from datetime import date

from toolfarm.common.values import Json
from toolfarm.synth.tasks.values import Path, is_code, is_date, name_words, text_of

MOST_WORDS = 250
"""In one instruction."""
PEOPLE = frozenset({"user", "customer", "contact", "lead", "employee", "member", "client", "person", "patient"})
PREPOSITIONS = frozenset({"by", "for", "from", "to", "with", "in", "on", "of", "into", "as", "via", "about", "at"})
PREPOSITIONS |= {"between"}

PLACES = frozenset({"spreadsheet", "worksheet", "sheet", "calendar", "folder", "drive", "board", "table", "workspace"})
"""Things that a record is in."""

_CONTAINERS = frozenset({"options", "cells", "fields", "properties", "attributes", "data", "name", "updates", "values"})
_SPELT_OUT = {
    "dob": "date of birth",
    "qty": "quantity",
    "ts": "timestamp",
    "desc": "description",
    "po": "PO",
    "sku": "SKU",
    "datetime": "time",
    "est": "(EST)",
}
_MONTHS: tuple[str, ...] = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
)
_MONTHS += ("November", "December")
_HANDLE_WORDS = 4


def literal(value: Json) -> str:
    """A value as the request gives it. Text is quoted, since it is compared exactly."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value in ([], {}, ""):
        return "none" if value != "" else "blank"
    is_plain = is_code(value) and str(value).replace("-", "").isalnum()
    is_plain |= bool(re.fullmatch("[A-Z]{3}", str(value)))
    is_address = bool(re.fullmatch(r"[\w.+-]+@[\w.-]+\w", str(value)))
    bare = not isinstance(value, str) or (is_date(value) and " " not in value) or is_plain or is_address
    return text_of(value) if bare else f"“{value}”"


def spoken_day(day: str) -> str:
    """`2026-03-09` as "March 9, 2026"."""
    try:
        read = date.fromisoformat(day[:10])
    except ValueError:
        return day
    return f"{_MONTHS[read.month - 1]} {read.day}, {read.year}"


def label(path: Path) -> str:
    """A field's name in plain words."""
    names = [key for key in path if isinstance(key, str)]
    names = [name for name in names[:-1] if name.lower() not in _CONTAINERS] + names[-1:]
    words = dict.fromkeys(_SPELT_OUT.get(word, word) for name in names for word in name_words(name))
    text = " ".join(words).replace("date time", "time")
    return {"due": "due date", "": "value"}.get(text, text)


def spoken(service: str) -> str:
    """A service's name, in capitals if it can only be spelt."""
    return service if re.search("[aeiouyA-Z]", service) else service.upper()


def indefinite(noun: str) -> str:
    return f"{'an' if noun.lstrip('“')[:1].lower() in 'aeio' and not noun.startswith('one') else 'a'} {noun}"


def shortened(title: str, others: list[str]) -> str:
    """The start of a long title, if no other title starts in that way."""
    words = title.split()
    start = " ".join(words[: _HANDLE_WORDS - 1]).rstrip(",.:;-")
    is_telling = len(words) > _HANDLE_WORDS + 1 and not any(other.startswith(start) for other in others)
    return f"{start}…" if is_telling else title


def sentence(text: str, end: str = ".") -> str:
    """With a capital and an end. A quotation that has its own full stop needs no second one."""
    return text[:1].upper() + text[1:] + ("" if end == "." and re.search("[.!?]”$", text) else end)
