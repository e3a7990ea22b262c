"""Values that no result has shown: new ones for a slot, look-alikes of real ones, and examples that a server gives."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from random import Random

from toolfarm.common.values import Json
from toolfarm.common.words import words
from toolfarm.synth.slots import Slot

DATE = re.compile(r"\d{4}-\d\d-\d\d")
LIMITS = frozenset(["limit", "max", "size", "top"])
_TRAITS = ["amber", "brisk", "calm", "dusty", "early", "faint", "grand", "hollow", "ivory", "jolly", "keen", "mellow"]
_THINGS = ["anchor", "bridge", "cedar", "delta", "ember", "fjord", "garnet", "harbour", "island", "lantern", "meadow"]
_DEEDS = ["Check", "Paint", "Measure", "Visit", "Sketch", "Repair", "Weigh", "Polish"]
_ZONES = ["UTC", "Europe/London", "Asia/Tokyo", "America/New_York", "Africa/Nairobi"]
_FORMS = {
    "date-time": ("datetime timestamp", r"date.?time|\d\dT\d\d|DDT"),
    "date": ("date due day deadline since until", r"YYYY-MM-DD|ISO.{0,6} date"),
    "timezone": ("timezone tz", "IANA"),
    "time": ("time", "HH:MM"),
    "email": ("email", ""),
    "uri": ("url uri link website", ""),
    "phone": ("phone mobile", ""),
    "path": ("path file filename", ""),
    "uuid": ("uuid guid", ""),
}
"""For each form of text: the words of a name, and a pattern in a description, that call for it."""
_SPACED = re.compile(r"""(?<!\w)(['"`])([^'"`\n]{1,40})\1(?!\w)""")
_LISTED = re.compile(
    r"(?i)(?:one of|e\.g\.|such as|allowed|valid \w+|use)[ :,(\[]+((?:[\w./-]+(?:, or |, | or |\|)?)+)"
)
_BARRED = re.compile(r"[\w-]+(?:\s*\|\s*[\w-]+)+")
_ELSEWHERE = re.compile(r"^[/~\\]|^[A-Za-z]:[\\/]|\.\.|://|@|^\d+(\.\d+){3}|^localhost|\w\.[a-z]{2,}(:\d+)?(/|$)")


def form_of(slot: Slot) -> str:
    """The form of text that a slot takes, or nothing for free text."""
    if (stated := slot.schema.get("format")) in list(_FORMS):
        return str(stated)
    described = (form for form, (_, pattern) in _FORMS.items() if pattern and re.search(pattern, slot.description))
    named = (form for form, (names, _) in _FORMS.items() if slot.says(frozenset(names.split())))
    return next(described, "") or next(named, "")


def invent(slot: Slot, dates: Sequence[str], rng: Random) -> Json:
    """A new value within the slot's bounds. Dates are near those that the service has shown."""
    if slot.type in ("integer", "number"):
        return _number(slot, rng)
    trait, thing = rng.choice(_TRAITS), rng.choice(_THINGS)
    day = _shifted(max(rng.choices(dates, k=2))[:10] if dates else date.today().isoformat(), rng.randint(-10, 40))
    time = f"{rng.randint(8, 18):02}:{rng.choice(['00', '15', '30', '45'])}"
    # Many services cannot compare a time that has a zone with one that has none, so it does as they do.
    instants = [shown for shown in dates if len(shown) > 10]
    zoned = bool(re.search(r"(Z|[+-]\d\d:?\d\d)$", instants[0])) if instants else rng.random() < 0.5
    # Addresses are in a domain and a range that are reserved, so a server that acts on one reaches nobody.
    formed = {
        "date-time": f"{day}T{time}:00{'Z' if zoned else ''}",
        "date": day,
        "timezone": rng.choice(_ZONES),
        "time": time,
        "email": f"{trait}.{thing}@mail.invalid",
        "uri": f"https://{thing}.invalid/{trait}",
        "phone": f"+1202555{rng.randint(100, 199):04}",
        "path": f"{trait}-{thing}.txt",
        "uuid": "-".join("".join(rng.choices("0123456789abcdef", k=size)) for size in (8, 4, 4, 4, 12)),
    }
    if form := form_of(slot):
        return formed[form]
    if slot.is_key:
        text = f"{trait} {thing}".title() if words(slot.name)[-1] in ("name", "title") else f"{trait}-{thing}"
    else:
        text = rng.choice([thing, f"{trait} {thing}", *[f"{rng.choice(_DEEDS)} the {trait} {thing}"] * 3])
    return text[: int(slot.bound("maxLength", len(text)))].ljust(min(int(slot.bound("minLength", 0)), 1000), "x")


def _number(slot: Slot, rng: Random) -> Json:
    highest = slot.bound("maximum", slot.bound("exclusiveMaximum", math.inf) - 1)
    lowest = slot.bound("minimum", slot.bound("exclusiveMinimum", min(0, highest - 1)) + 1)
    highest = min(highest, lowest + rng.choice([4, 9, 9, 50] if slot.type == "integer" else [9, 99, 999]))
    value = rng.uniform(lowest, highest)
    return round(value) if slot.type == "integer" else round(value, 2)


def _shifted(day: str, days: int) -> str:
    with suppress(ValueError, OverflowError):
        return (date.fromisoformat(day) + timedelta(days)).isoformat()
    return day


def spoil(value: Json, slot: Slot, rng: Random) -> Json:
    """A value like this one that the service may well refuse: an unknown key, a past date, too much or too little."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        unknown = value + rng.randint(50, 999)
        return unknown if slot.is_key else rng.choice([0, -1, unknown, value + rng.randint(5, 60), value * 100])
    text = str(value)
    if DATE.match(text):
        return _shifted(text[:10], -rng.randint(30, 400)) + text[10:] if rng.random() < 0.75 else rng.choice(_THINGS)
    if _ELSEWHERE.search(text):
        # An address or a path with a character changed would be somebody else's.
        return invent(slot, (), rng)
    if re.search(r"\d", text) and " " not in text:
        return re.sub(r"\d", lambda _: rng.choice(string.digits[5:]), text)
    return rng.choice(["", "x", *[rng.choice(_THINGS), f"{rng.choice(_TRAITS)} {rng.choice(_THINGS)}".title()] * 4])


def neighbours(value: Json) -> list[Json]:
    """The keys just before and after one that ends in a counter."""
    if type(value) is int:
        return [value + step for step in (1, -1) if value + step > 0]
    found = re.fullmatch(r"([A-Za-z_#-]*)(\d{1,9})", str(value))
    return [f"{found[1]}{near:0{len(found[2])}}" for near in neighbours(int(found[2]))] if found else []


def fragment(text: str, rng: Random) -> str:
    """Something to search for that this text would match, by one way of matching or another."""
    word = rng.choice(re.findall(r"\w{2,}", text) or [text])
    part = rng.choice([text, word, word, word, word[: max(3, len(word) - 2)], word[len(word) > 3 :]])
    return rng.choice([part, part, part, part.lower(), part.lower(), part.upper()])


def examples_in(text: str) -> list[str]:
    """The values that a description or a refusal quotes or lists, but for those that name a place elsewhere."""
    lists = [*_LISTED.findall(text), *_BARRED.findall(text)]
    listed = [item.strip(". ") for items in lists for item in re.split(r", or |, | or |\|", items)]
    found = [match[2] for match in _SPACED.finditer(text)] + listed
    return [item for item in dict.fromkeys(found) if item and not _ELSEWHERE.search(item)]


def said_about(name: str, text: str) -> str:
    """What a tool's description says of one argument: from each mention of its name to the end of the sentence."""
    mentions = re.findall(rf"(?is)\b{re.escape(name)}\b(?!\").{{0,200}}?(?:(?<!e\.g)\.\s|\n\s*\n|\n\s*\w+:|$)", text)
    return " ".join(mentions)
