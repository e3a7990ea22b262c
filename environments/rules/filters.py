"""The ways in which a record can match what a caller asks for, small query languages among them."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, Json, dig, is_number, key_text, leaves

if TYPE_CHECKING:
    from toolfarm.environments.rules.conditions import Condition

_HAS_SIGN = re.compile(r"[=<>]|\s(i?like|in|is|between|contains|eq|ne|[gl][te]|co|pr|[se]w)\b", re.IGNORECASE)
_ORDERS: dict[str, Callable[[Json, Json], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge,
}  # fmt: skip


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
def _condition(text: str) -> Condition | None:
    """None for a text that is no condition."""
    if not _HAS_SIGN.search(text):
        return None
    from toolfarm.environments.rules.conditions import read_condition  # It needs sqlglot, which is slow to import.

    try:
        return read_condition(text)
    except ValueError:
        return None


def _unquoted(text: str) -> str:
    return text[1:-1].replace("''", "'") if text[:1] in ("'", '"') else text


def _meets(value: Json, sign: str, written: str, fold: bool) -> bool:
    wanted, text = _unquoted(written), key_text(value)
    if type(value) is list:
        return any(_meets(item, sign, written, fold) for item in value)
    if value is ABSENT or value is None:
        return (written.lower() == "null") == (sign == "=") and sign not in _ORDERS and "like" not in sign
    if sign in _ORDERS:
        return compare(sign, value, wanted)
    if "like" in sign:
        return wildcard(text.lower(), wanted.lower()) == (sign == "like")
    if sign == "contains":
        return mentions(value, wanted)
    if sign in ("sw", "ew"):
        return (str.startswith if sign == "sw" else str.endswith)(text.lower(), wanted.lower())
    equal = alike(text, wanted) if fold or type(value) is bool else text == wanted
    return equal == (sign == "=")


def _holds(row: Json, condition: Json, fold: bool) -> bool:
    if len(condition) == 3:
        return _meets(field(row, condition.name), condition.sign, condition.written, fold)
    met = (_holds(row, part, fold) for part in condition.parts)
    return not all(met) if condition.word == "not" else all(met) if condition.word == "and" else any(met)


def where(row: Json, clause: str, fold: bool) -> bool:
    """A SQL-like condition: comparisons with AND, OR, NOT and brackets. Every row meets an empty one."""
    condition = _condition(clause)
    if condition is None and clause.strip():
        raise ValueError("not a condition")
    return condition is None or _holds(row, condition, fold)


def _values(condition: Json) -> Iterator[str]:
    if len(condition) == 3:
        yield condition.written
    for part in condition.parts if len(condition) == 2 else ():
        yield from _values(part)


def is_condition(clause: str, quoted: bool) -> bool:
    """Whether `where` can read this, and, if asked, whether every value in it is quoted."""
    condition = _condition(clause)
    return not clause.strip() if condition is None else not quoted or all(one[0] in "'\"" for one in _values(condition))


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
