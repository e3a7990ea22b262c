"""The ways in which a record can match what a caller asks for, small query languages among them."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, Json, dig, is_number, key_text, leaves

_COMPARISON = re.compile(
    r"""\s*([\w.`]+)\s*(!=|<>|<=|>=|==|=|<|>|\bnot\s+like\b|\blike\b|\b(?:contains|ilike|in|eq|ne|[gl][te]|co|[se]w)\b)\s*"""
    r"""('(?:[^']|'')*'|"[^"]*"|\([^()]*\)|[^\s'"()]+)\s*(\band\b|\bor\b|$)""",
    re.IGNORECASE,
)
_ORDERS: dict[str, Callable[[Json, Json], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge,
}  # fmt: skip


_SPELLED = {"eq": "=", "ne": "!=", "gt": ">", "ge": ">=", "lt": "<", "le": "<=", "co": "contains", "ilike": "like"}


def alike(left: Json, right: Json) -> bool:
    """Equal, but for case and for a number written as text."""
    return key_text(left).lower() == key_text(right).lower()


def mentions(value: Json, text: Json) -> bool:
    """Some text in the value holds this text, in any case."""
    wanted = key_text(text).lower()
    if type(value) is str:
        return wanted in value.lower()
    return any(leaf is not None and wanted in key_text(leaf).lower() for leaf in leaves(value))


def holds(value: Json, item: Json) -> bool:
    """Some scalar in the value is alike to the item."""
    return key_text(item).lower() in map(str.lower, map(key_text, leaves(value)))


def mentions_words(value: Json, text: str, every: bool) -> bool:
    return (all if every else any)(mentions(value, word) for word in text.split())


def compare(sign: str, left: Json, right: Json) -> bool:
    """An ordering of numbers, times or texts, however each side spells them."""
    if type(left) is str and type(right) is str:
        first, second = read_time(left), read_time(right)
        if first and second:
            left, right = first[0], second[0]
    elif not (is_number(left) and is_number(right)):
        left, right = float(left), float(right)
    return _ORDERS[sign](left, right)


def _wildcards(text: str, parts: list[str]) -> bool:
    """Whether the text is these parts in order, with anything between them. Linear, unlike a regular expression."""
    if len(parts) == 1:
        return text == parts[0]
    if not text.startswith(parts[0]):
        return False
    position = len(parts[0])
    for part in parts[1:-1]:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text[position:].endswith(parts[-1])


def wildcard(text: str, pattern: str) -> bool:
    """`*` and `%` stand for any text."""
    return _wildcards(text, re.split(r"[*%]", pattern))


def glob(path: str, pattern: str) -> bool:
    """`*` stops at a slash, and `**` stands for any number of folders."""
    names = path.split("/")
    reached = {0}
    for part in pattern.split("/"):
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _wildcards(names[at], part.split("*"))}
        if not reached:
            return False
    return len(names) in reached


def field(row: Json, name: str) -> Json:
    """A field that a caller names, whatever its case and underscores."""
    value = dig(row, name) if name else ABSENT
    if value is ABSENT:
        plain = name.lower().replace("_", "")
        return next((item for key, item in row.items() if key.lower().replace("_", "") == plain), ABSENT)
    return value


@functools.lru_cache(maxsize=1024)
def _conditions(text: str) -> list[list[tuple[str, str, str]]]:
    """A WHERE clause as alternatives, each a list of comparisons."""
    alternatives: list[list[tuple[str, str, str]]] = [[]]
    position = 0
    while position < len(text):
        found = _COMPARISON.match(text, position)
        if found is None:
            raise ValueError("not a condition")
        sign = " ".join(found[2].lower().split())
        alternatives[-1].append((found[1].replace("`", ""), _SPELLED.get(sign, sign), found[3]))
        if found[4].lower() == "or":
            alternatives.append([])
        position = found.end()
    return alternatives


def _unquoted(text: str) -> str:
    return text[1:-1].replace("''", "'") if text[:1] in ("'", '"') else text


def _meets(value: Json, sign: str, written: str, fold: bool) -> bool:
    wanted, text = _unquoted(written), key_text(value)
    if type(value) is list:
        return any(_meets(item, sign, written, fold) for item in value)
    if value is ABSENT or value is None:
        return (written.lower() == "null") == (sign in ("=", "==")) and sign not in _ORDERS and "like" not in sign
    if sign in _ORDERS:
        return compare(sign, value, wanted)
    if "like" in sign:
        return wildcard(text.lower(), wanted.lower()) == (sign == "like")
    if sign == "contains":
        return mentions(value, wanted)
    if sign in ("sw", "ew"):
        return (str.startswith if sign == "sw" else str.endswith)(text.lower(), wanted.lower())
    if sign == "in":
        return any(_meets(value, "=", part.strip(), fold) for part in written[1:-1].split(","))
    equal = alike(text, wanted) if fold or type(value) is bool else text == wanted
    return equal == (sign in ("=", "=="))


def where(row: Json, clause: str, fold: bool) -> bool:
    """A SQL-like condition: comparisons joined by AND and OR."""
    return any(
        all(_meets(field(row, name), sign, value, fold) for name, sign, value in comparisons)
        for comparisons in _conditions(clause.strip())
    )


def is_condition(clause: str, quoted: bool) -> bool:
    """Whether `where` can read this, and, if asked, whether every value in it is quoted."""
    try:
        return all(value[0] in "'\"(" or not quoted for part in _conditions(clause.strip()) for _, _, value in part)
    except ValueError:
        return False


def fits(row: Json, example: Json) -> bool:
    """A query by example, with the common `$` operators."""
    for name, wanted in example.items():
        if name in ("$and", "$or"):
            if not (all if name == "$and" else any)(fits(row, part) for part in wanted):
                return False
            continue
        value = dig(row, name)
        is_test = type(wanted) is dict and all(sign.startswith("$") for sign in wanted)
        if not all(_passes(value, sign, other) for sign, other in (wanted if is_test else {"$eq": wanted}).items()):
            return False
    return True


def _passes(value: Json, sign: str, other: Json) -> bool:
    if sign in _ORDERS:
        return value is not ABSENT and value is not None and compare(sign, value, other)
    if sign in ("$in", "$nin"):
        return any(_passes(value, "$eq", item) for item in other) == (sign == "$in")
    if sign == "$exists":
        return (value is not ABSENT) == bool(other)
    if sign not in ("$eq", "$ne"):
        raise ValueError("unknown operator")
    return bool(value == other or (type(value) is list and other in value)) == (sign == "$eq")


@functools.lru_cache(maxsize=1024)
def search_terms(query: str) -> list[tuple[str, str]]:
    """A search box's terms as (prefix, text): `from:ann "two words"` gives ("from", "ann") and ("", "two words")."""
    return [(prefix, text.strip('"')) for prefix, text in re.findall(r'(?:(\w+):)?("[^"]*"|\S+)', query)]


def search(row: Json, query: str, meanings: Json) -> bool:
    """Every term must match. `meanings` gives the fields that a prefix searches, or for a whole term an example."""
    for prefix, text in search_terms(query):
        example = meanings.get(f"{prefix}:{text}".lower())
        if example is not None:
            if not fits(row, example):
                return False
        elif not any(mentions(dig(row, path), text) for path in meanings[prefix.lower()]):
            return False
    return True
