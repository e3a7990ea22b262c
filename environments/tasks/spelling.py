"""Finding a value in prose, however people write it: `$1,250.50`, `May 5th`, `+44 20 7946 0000`, `three`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

from toolfarm.common.values import Json

Span: TypeAlias = tuple[int, int]

MONTHS = re.findall(r"\w+", "january february march april may june july august september october november december")
ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+|https?://[^\s<>\"']*[\w/]")
"""An email address or a link."""

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_NUMBER_IN_TEXT = re.compile(r"(?<![\w.])(-?)[$€£]?((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)(?!\w|\.\d)")
_SMALL = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_SMALL_IN_TEXT = re.compile(rf"(?:\b(the|no|this|that|which|each|any|every) )?\b({'|'.join(_SMALL)})\b(?!-)", re.I)
_LIST_NUMBER = re.compile(r"^[ \t]*\d\d?[.)](?= \S)", re.MULTILINE)
_TIME = re.compile(r"(?<![\d:+-])(\d\d?)(?::(\d\d)(?::[\d.]+)?(?: ?([ap])\.?m\b)?| ?([ap])\.?m\b)", re.I)
_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|sept|{'|'.join(name[:3] for name in MONTHS)})\b\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?:,? (?P<year>\d{4})\b)?"
_DATES = [
    re.compile(rf"(?<![\w/-]){spelling}", re.I)
    for spelling in (
        r"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?!\d)",
        r"(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{4})\b",
        r"(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.](?P<year>\d{4})\b",
        rf"{_MONTH} {_DAY}{_YEAR}",
        rf"{_DAY} (?:of )?{_MONTH}{_YEAR}",
    )
]
_ISO = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?")
_PHONE = re.compile(r"\+?\(?\d(?:[ ().-]{0,2}\d){6,14}")


def as_number(value: Json) -> float | None:
    if type(value) is float or (type(value) is int and abs(value) < 10**15):
        return float(value)
    return float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else None


def phone_digits(value: Json) -> str | None:
    """The digits of a text that could be a phone number."""
    is_phone = isinstance(value, str) and _PHONE.fullmatch(value) and not _ISO.match(value)
    return re.sub(r"\D", "", value) if is_phone and not re.fullmatch(r"\d+\.\d+", value) else None


def is_day(value: Json) -> bool:
    return isinstance(value, str) and _ISO.fullmatch(value) is not None


def mentions(text: str, value: Json) -> bool:
    """Whether prose holds a value as a whole word or number, whatever the case and the way of writing it."""
    return bool(find(text, value))


def find(text: str, value: Json) -> list[Span]:
    """Each place where prose holds a value."""
    spans: set[Span] = set()
    if digits := phone_digits(value):
        spans |= {found.span() for found in re.finditer(rf"\+?\(?(?<!\w){'[ ().-]{0,2}'.join(digits)}(?!\w)", text)}
    if (number := as_number(value)) is not None:
        spans |= {span for span, other in numbers(text) if abs(number - other) < 0.005}
    elif isinstance(value, str) and (moment := _ISO.fullmatch(value)):
        year, *day = map(int, moment.group(1, 2, 3))
        if moment[4] in (None, "00") or (int(moment[4]), int(moment[5])) in _times(text):
            spans |= {span for span, (its_year, *its_day) in days(text) if its_day == day and its_year in (0, year)}
    elif not spans and (expression := _expression(str(value))):
        spans = {found.span() for found in expression.finditer(text)}
    return sorted(spans)


def days(text: str) -> Iterator[tuple[Span, tuple[int, int, int]]]:
    """Each date as year, month and day. The year is 0 where it is left out; `3/4/2026` comes both ways."""
    for spelling in _DATES:
        for found in spelling.finditer(text):
            name = found["month"].casefold()
            month = int(name) if name.isdigit() else [each[:3] for each in MONTHS].index(name[:3]) + 1
            yield found.span(), (int(found["year"] or 0), month, int(found["day"]))


def numbers(text: str) -> Iterator[tuple[Span, float]]:
    """Each number that is not part of a date or a time, and does not number a list."""
    others = [span for span, _ in days(text)] + [
        found.span() for kind in (_LIST_NUMBER, _TIME) for found in kind.finditer(text)
    ]
    taken = {position for start, end in others for position in range(start, end)}
    for found in _NUMBER_IN_TEXT.finditer(text):
        if found.start(2) not in taken:
            yield found.span(), float(found[1] + found[2].replace(",", ""))
    for found in _SMALL_IN_TEXT.finditer(text):
        word = found[2].casefold()
        if word in _SMALL and not (found[1] and word == "one"):
            yield found.span(2), float(_SMALL.index(word))


def _times(text: str) -> Iterator[tuple[int, int]]:
    for hour, minute, *halves in _TIME.findall(text):
        half = "".join(halves).casefold()
        yield int(hour) % 12 + 12 * (half == "p") if half else int(hour), int(minute or 0)


@lru_cache(maxsize=4096)
def _expression(value: str) -> re.Pattern[str] | None:
    """Letters and digits have to agree. What stands between them, an ordinal's ending and a leading 0 need not."""
    words = re.findall(r"[^\W_]+", re.sub(r"\b(\d\d?)(?:st|nd|rd|th)\b", r"\1", value))
    spelled = [
        rf"0?{int(word)}(?:st|nd|rd|th)?"
        if word.isdecimal() and len(word) <= 2
        else r"[ #_-]?".join(map(re.escape, re.findall(r"\d+|\D+", word)))
        for word in words
    ]
    return re.compile(r"(?<![^\W_])" + r"[\W_]+".join(spelled) + r"(?![^\W_])", re.I) if words else None
