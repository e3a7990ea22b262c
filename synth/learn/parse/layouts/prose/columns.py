"""Give a slot its name and its type. A type is used only where it spells every value back exactly."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs.slots import number_writer
from toolfarm.synth.learn.parse.layouts.notations import read_notations
from toolfarm.synth.learn.parse.layouts.prose.tokens import ZONE
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary
from toolfarm.synth.learn.parse.layouts.yaml_styles import read_yaml

_NULLS = ("None", "null", "undefined", "N/A", "n/a", "(none)", "-", "—", "nil", "<nil>")
_UNSET = re.compile(
    r"\(?(?:not (?:set|specified|provided|available|assigned)|unassigned|unset|never"
    r"|no (?:description|(?:due )?date|deadline|title|subject|location|notes?|content)"
    r"(?: provided| given| set)?)\)?\.?",
    re.IGNORECASE,
)
_NO_ITEMS = (*_NULLS, "", "none", "(empty)")
_BOOLEANS = [
    *(tuple(pair.split("/")) for pair in ["True/False", "true/false", "Yes/No", "yes/no", "YES/NO"]),
    *(tuple(pair) for pair in ["x ", "X ", "* ", "> ", "✓ ", "✔ ", "✓✗", "✅❌", "☑☐"]),
]
_NUMBER = re.compile(r"([-+]?)([$€£¥₹]?)(-?)((?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,14})(?:\.(\d+))?)(%?)", re.ASCII)
_IDENTIFIER = re.compile(r"(?:^|_)(?:id|key|ref|text|name|title)(?:_\d+)?$|[a-z]Id$")
_CODE = re.compile(r"(?:^|_)(?:zip|postal|postcode|phone|cvv|pin|digits|version|isbn|sku|ssn|last_?4)(?:_|$)")
_NOT_PLURAL = re.compile(r"(?:ss|us|is|notes|details|contents|comments|instructions|remarks)$")


class Column(NamedTuple):
    options: JsonObject
    """The slot's part of the template."""
    values: dict[str, Json]
    pictures: dict[str, str] | None = None
    """How each number is written, where the service does not always write them alike."""


def field_name(label: str) -> str:
    """`Date Opened` is `date_opened`, and a label that is already a field's name stays as it is."""
    if re.fullmatch(r"[a-z]\w*", label):
        return label
    return re.sub(r"[\W_]+", "_", re.sub(r"\(s\)|['’]", "", label).lower()).strip("_")


def known_name(texts: Collection[str], known: Vocabulary) -> str:
    """The argument under which the service was sent many of these values."""
    votes = Counter(name for text in texts if not text.isdigit() for name in sorted(known.strings.get(text, ())))
    name, count = max(votes.items(), key=lambda vote: vote[1], default=("", 0))
    return name if count >= max(2, 0.3 * len(texts)) else ""


def read_column(texts: Collection[str], name: str, known: Vocabulary, sent: type | None) -> Column:
    """`sent` is the type of the argument that the slot repeats, if it repeats one."""
    if column := _adorned(texts, known):
        return column
    if sent is str and name not in known.lists:
        return Column({}, {text: text for text in texts})
    for sign, strip in ((1, str.rstrip), (-1, str.lstrip)):
        widths = {len(text) for text in texts if strip(text, " ") != text}
        if len(widths) == 1 and min(map(len, texts)) == (width := widths.pop()) > 1 and len(texts) > 1:
            inner = read_column(list(dict.fromkeys(strip(text, " ") for text in texts)), name, known, sent)
            if inner.pictures is None and "style" not in inner.options:
                values = {text: inner.values[strip(text, " ")] for text in texts}
                return Column(inner.options | {"width": sign * width}, values)
    if column := _inline_list(texts, name, known):
        return column
    null = next((text for text in _NULLS if text in texts and text not in known.strings), None)
    if null is None:
        # Among numbers or embedded data, one odd wording stands for no value.
        odd = [text for text in texts if not _NUMBER.fullmatch(text) and text[:1] not in ("{", "[")]
        null = odd[0] if len(odd) == 1 and len(texts) > 2 and not any(map(str.isdigit, odd[0])) else None
    unset = [text for text in texts if _UNSET.fullmatch(text) and text not in known.strings]
    null = unset[0] if null is None and len(unset) == 1 < len(texts) else null
    rest = [text for text in texts if text != null]
    column = _embedded(rest) or _booleans(rest, known) or _numbers(rest, name, known, sent)
    if column is None:
        null = null if null in (*_NULLS, *unset) else None
        column = Column({}, {text: text for text in texts})
    if null is None:
        return column
    return Column(column.options | {"null": null}, column.values | {null: None}, column.pictures)


def _adorned(texts: Collection[str], known: Vocabulary) -> Column | None:
    """Values with a symbol before them, or times with their zone in brackets after them."""
    words = {text: text.partition(" ")[2] for text in texts}
    if all(word in known.icons and known.icons[word] + word == text for text, word in words.items()):
        return Column({"icons": known.icons}, {**words})
    zones = {found[0] if (found := re.search(rf"(?<=\d){ZONE}$", text)) else "" for text in texts}
    if len(zones) == 1 and (zone := zones.pop()):
        return Column({"suffix": zone}, {text: text.removesuffix(zone) for text in texts})
    return None


def in_capitals(texts: Collection[str], known: Vocabulary) -> dict[str, str]:
    """For texts such as `HIGH`, the values that they are the capitals of, if all of them were sent as one argument."""
    values = {}
    for text in texts:
        sent = [one for one in (text.lower(), text.title(), text.capitalize()) if one in known.strings]
        if not sent or not text.isupper() or text in known.strings or sent[0].upper() != text:
            return {}
        values[text] = sent[0]
    return values if len(values) > 1 and set.intersection(*(known.strings[one] for one in values.values())) else {}


def _inline_list(texts: Collection[str], name: str, known: Vocabulary) -> Column | None:
    empty = [text for text in texts if text in _NO_ITEMS or text == f"no {name}" or text == f"No {name}"]
    full = [text for text in texts if text not in empty]
    if len(empty) > 1 or not full or any(text[0] in "[{" or "\n" in text or _NUMBER.fullmatch(text) for text in full):
        return None
    plural = name.endswith("s") and not _NOT_PLURAL.search(name)
    for separator in (", ", " #", "; ", *"," * (not any(re.search(r"\d,\d", text) for text in full))):
        items = [item for text in full for item in text.split(separator)]
        short = all(item.count(" ") < 4 and item and not item.endswith(".") for item in items)
        if len(items) > len(full) and short and not any(separator in t and t in known.strings for t in full):
            if plural or name in known.lists or all("@" in item for item in items):
                break
            return None
    else:
        separator = ", "
        if name not in known.lists:
            return None
    options = {"join": separator} | ({"empty": empty[0]} if empty else {})
    return Column(options, {text: [] if text in empty else text.split(separator) for text in texts})


def _embedded(texts: list[str]) -> Column | None:
    if not texts:
        return None
    found = read_notations(texts) if all(text[:1] in ("{", "[") for text in texts) else {}
    if not found and all("\n" in text for text in texts):
        found = read_yaml(texts)
    styles = [style for style, _ in found.values()]
    if len(found) < len(texts) or any(style != styles[0] for style in styles):
        return None
    return Column({"style": styles[0]}, {text: value for text, (_, value) in found.items()})


def _booleans(texts: list[str], known: Vocabulary) -> Column | None:
    for true, false in _BOOLEANS:
        if texts and set(texts) <= {true, false} and not any(len(t) > 1 and t in known.strings for t in texts):
            return Column({"booleans": [true, false]}, {text: text == true for text in texts})
    return None


def _numbers(texts: list[str], name: str, known: Vocabulary, sent: type | None) -> Column | None:
    matches = [found for text in texts if (found := _NUMBER.fullmatch(text))]
    if not texts or len(matches) < len(texts):
        return None
    values: dict[str, Json] = {}
    for found in matches:
        digits = found[4].replace(",", "")
        values[found[0]] = (float(digits) if found[5] else int(digits)) * (-1 if "-" in found[1] + found[3] else 1)
    if sent is None and (_IDENTIFIER.search(name) or _CODE.search(name)):
        as_text = sum(text in known.strings for text in texts)
        as_number = sum(value in known.numbers for value in values.values())
        if as_text > as_number or (_CODE.search(name) and as_number <= as_text):
            return None
    fits = {}
    for picture in dict.fromkeys(_pictures(matches)):
        if write := number_writer(picture):
            fits[picture] = {text for text, value in values.items() if write(value) == text}
    pictures: dict[str, str] = {}
    while len(pictures) < len(texts):
        best = max(fits, key=lambda picture: len(fits[picture] - pictures.keys()))
        if fits[best] <= pictures.keys():
            return None
        pictures = dict.fromkeys(sorted(fits[best]), best) | pictures
    usual = Counter(pictures.values()).most_common(1)[0][0]
    return Column({"number": usual}, values, pictures if len(set(pictures.values())) > 1 else None)


def _pictures(matches: list[re.Match[str]]) -> Iterator[str]:
    """The likeliest first, since the first that fits wins."""
    signs = ["-", ""] + ["+"] * any(found[1] == "+" for found in matches)
    affixes = sorted({(found[2], found[6]) for found in matches})
    places = sorted({len(found[5]) for found in matches if found[5] and len(found[5]) < 10})
    decimals = [*(f".{n}" for n in places if n > 1), "short", "float", *(f".{n}" for n in places if n == 1), "repr"]
    for (prefix, suffix), digits, grouping, sign in product(affixes, decimals, ("", ","), signs):
        yield f"{sign if prefix or sign == '+' else ''}{prefix}{{{grouping}{digits}}}{suffix}"
