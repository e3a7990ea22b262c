"""Expected values. A pattern is JSON that matches every value a valid route could leave behind.

Objects match on the keys that they name, lists in any order, text up to spacing and a last full stop, and
numbers, phone numbers and moments however they are spelled.
An object with one of the OPERATORS as its only key stands for a value that cannot be known beforehand.
"""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import TypeAlias

from toolfarm.common.values import Json
from toolfarm.environments.tasks.answers import objection
from toolfarm.environments.tasks.spelling import ADDRESS, as_number, mentions, phone_digits

Bindings: TypeAlias = dict[str, str]
"""The ids that an episode made up, by the names that `$new` gives them."""
Path: TypeAlias = tuple[str, ...]

OPERATORS = {
    "$any": bool,
    "$new": str,
    "$text": list,
    "$contains": list,
    "$values": list,
    "$one_of": list,
    "$not": object,
}
ANY = {"$any": True}

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d:\d\d)?")
_LABELLED = re.compile(r"(?:(?:row|line|no\.?|number|id|[A-Z]{3}) ?)?[#$€£]?([\d,.]+)(?: [A-Z]{3})?|(?i:row) (\d+)")


def operator(pattern: Json) -> str | None:
    if isinstance(pattern, dict) and len(pattern) == 1 and (name := next(iter(pattern))) in OPERATORS:
        return str(name)
    return None


def check_pattern(pattern: Json) -> None:
    """Raise ValueError if an operator has the wrong kind of operand."""
    if name := operator(pattern):
        if not isinstance(pattern[name], OPERATORS[name]):
            raise ValueError(f"{name} takes a {OPERATORS[name].__name__}")
        if name == "$text" and not all(isinstance(p, str) or operator(p) in ("$new", "$any") for p in pattern[name]):
            raise ValueError("$text takes a list of texts, $new and $any")
    if isinstance(pattern, dict | list):
        for part in pattern.values() if isinstance(pattern, dict) else pattern:
            check_pattern(part)


def same(expected: Json, actual: Json) -> bool:
    """Whether two scalars say the same."""
    if isinstance(expected, bool) or isinstance(actual, bool):
        return expected is actual
    if expected == actual:
        return True
    if (first := as_number(expected)) is not None and (second := _number_in(actual)) is not None:
        return math.isclose(first, second, rel_tol=0, abs_tol=1e-7)
    if not (isinstance(expected, str) and isinstance(actual, str)):
        return False
    if (digits := phone_digits(expected)) is not None:
        return digits == phone_digits(actual)
    if "@" in expected and ADDRESS.fullmatch(expected):
        return expected.casefold() == actual.strip().casefold()
    if _MOMENT.fullmatch(expected) and _MOMENT.fullmatch(actual):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(expected) == datetime.fromisoformat(actual)
    # Nobody can tell whether a full stop just inside a closing quote belongs to the text.
    return expected.rstrip().removesuffix(".").split() == actual.rstrip().removesuffix(".").split()


def _number_in(value: Json) -> float | None:
    """A number, also where a text labels it: `row 3`, `#3`, `$1,200`."""
    if isinstance(value, str) and (found := _LABELLED.fullmatch(value)):
        return as_number(re.sub(r",(?=\d{3}\b)", "", found[1] or found[2]))
    return as_number(value)


def match(pattern: Json, value: Json, bound: Bindings) -> Iterator[Bindings]:
    """Each way in which the value fits, as `bound` with the new ids that this settles."""
    if name := operator(pattern):
        yield from _match_operator(name, pattern[name], value, bound)
    elif isinstance(pattern, dict):
        if isinstance(value, dict):
            yield from _match_all([(part, value.get(key)) for key, part in pattern.items()], bound)
    elif isinstance(pattern, list):
        if isinstance(value, list) and len(value) == len(pattern):
            yield from _match_unordered(pattern, value, bound)
    elif same(pattern, value):
        yield bound


def fits(pattern: Json, value: Json, bound: Bindings) -> bool:
    return next(match(pattern, value, bound), None) is not None


def mismatches(pattern: Json, value: Json, bound: Bindings, path: Path = ()) -> Iterator[tuple[Path, Json, Json]]:
    """The fields that do not fit, each with what was expected and what is there."""
    if isinstance(pattern, dict) and not operator(pattern) and isinstance(value, dict):
        for key, part in pattern.items():
            yield from mismatches(part, value.get(key), bound, (*path, key))
    elif not fits(pattern, value, bound):
        yield path, pattern, value


def changed_fields(before: Json, after: Json, path: Path = ()) -> Iterator[tuple[Path, Json, Json]]:
    """The fields that differ between two versions of a record. A list counts as one field."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from changed_fields(before.get(key), after.get(key), (*path, key))
    elif before != after:
        yield path, before, after


def covers(pattern: Json, path: Path) -> bool:
    """Whether a pattern speaks of this field."""
    for key in path:
        if not isinstance(pattern, dict) or operator(pattern):
            return True
        if key not in pattern:
            return False
        pattern = pattern[key]
    return True


def show(value: Json, limit: int = 160) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _match_operator(name: str, operand: Json, value: Json, bound: Bindings) -> Iterator[Bindings]:
    if name == "$any":
        yield bound
    elif name == "$one_of":
        for option in operand:
            yield from match(option, value, bound)
    elif name == "$not":
        if not fits(operand, value, bound):
            yield bound
    elif name == "$values":
        if isinstance(value, dict):
            yield from match(operand, list(value.values()), bound)
    elif name == "$contains":
        if isinstance(value, list | str) and all(_has(value, part, operand, bound) for part in operand):
            yield bound
    elif type(value) in (str, int, float):
        if name == "$text":
            yield from _match_text(operand, str(value), bound)
        elif operand not in bound:
            yield {**bound, operand: str(value)}
        elif same(bound[operand], value):
            yield bound


def _has(value: list[Json] | str, part: Json, parts: list[Json], bound: Bindings) -> bool:
    """Whether a list has an item, or a text states a fact. `parts` are all that it has to have."""
    if operator(part) == "$not":
        return not _has(value, part["$not"], [], bound)
    if isinstance(value, list):
        return any(fits(part, item, bound) for item in value)
    if not parts:
        return any(mentions(value, each) for each in _spellings(part, bound))
    facts = [each for other in parts if operator(other) != "$not" for each in _spellings(other, bound)]
    return _states(value, json.dumps([_spellings(part, bound), facts]))


@lru_cache(maxsize=4096)
def _states(text: str, spellings_and_facts: str) -> bool:
    """Cached, since the gate grades the same messages in many variants of a solution."""
    spellings, facts = json.loads(spellings_and_facts)
    return objection(text, spellings, wanted_too=facts) is None


def _spellings(fact: Json, bound: Bindings) -> list[Json]:
    if operator(fact) == "$one_of":
        return [each for option in fact["$one_of"] for each in _spellings(option, bound)]
    return [bound.get(fact["$new"], "") if operator(fact) == "$new" else fact]


def _match_text(parts: list[Json], text: str, bound: Bindings) -> Iterator[Bindings]:
    expression, names = "", []
    for part in parts:
        if isinstance(part, str):
            expression += r"\s+".join(map(re.escape, re.split(r"\s+", part)))
        elif "$any" in part:
            expression += ".*?"
        elif part["$new"] in bound:
            expression += re.escape(bound[part["$new"]])
        else:
            expression += r"(\S+?)"
            names.append(part["$new"])
    expression = expression.removesuffix(r"\.")
    if found := re.fullmatch(rf"\s*{expression}\.?\s*", text, re.DOTALL):
        yield from _match_all([({"$new": name}, value) for name, value in zip(names, found.groups())], bound)


def _match_all(pairs: list[tuple[Json, Json]], bound: Bindings) -> Iterator[Bindings]:
    for index, (pattern, value) in enumerate(pairs):
        if _binds(pattern):
            for extended in match(pattern, value, bound):
                yield from _match_all(pairs[index + 1 :], extended)
            return
        if not fits(pattern, value, bound):
            return
    yield bound


def _match_unordered(patterns: list[Json], values: list[Json], bound: Bindings) -> Iterator[Bindings]:
    # Only a pattern that names a new id needs backtracking, which keeps long lists cheap.
    values, loose = list(values), []
    for pattern in patterns:
        if pattern in values:
            values.remove(pattern)
        else:
            loose.append(pattern)
    if not loose:
        yield bound
        return
    tried: list[Json] = []
    for index, value in enumerate(values):
        if value not in tried:
            tried.append(value)
            for extended in match(loose[0], value, bound):
                yield from _match_unordered(loose[1:], values[:index] + values[index + 1 :], extended)
                if not any(map(_binds, loose)) and len(loose) > 6:
                    return


def _binds(pattern: Json) -> bool:
    if isinstance(pattern, dict):
        return "$new" in pattern or any(map(_binds, pattern.values()))
    return isinstance(pattern, list) and any(map(_binds, pattern))
