"""Equality of two results, where one side may have made up other ids and times than the other."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.synth.compare.values import MONTH, TIME, WEEKDAY, meaning

_NOTHING = "(nothing)"
_TIME_PART = re.compile(rf"(\d+)|({MONTH}|{WEEKDAY})|( +)|.")
_EXCERPT = 160


@dataclass(frozen=True, slots=True)
class Difference:
    """The first place where two results part."""

    path: str
    expected: Json
    actual: Json


class Matcher:
    """Follows one episode. A fresh id pairs with the value that first stands in its place, and then only with that.

    A fresh time pairs with any time that is spelled alike, since two clocks do not tick together.
    """

    def __init__(self, fresh: Iterable[str]) -> None:
        self._fresh = set(fresh)
        choices = "|".join(map(re.escape, sorted(self._fresh, key=lambda token: (-len(token), token)))) or "(?!)"
        self._finder = re.compile(f"(?<![0-9A-Za-z])({choices})(?![0-9A-Za-z])")
        self._pairs: dict[str, str] = {}
        self._taken: set[str] = set()

    def carried(self, value: Json) -> Json:
        """The value as the other side knows it, for the arguments of a later call."""
        if not self._pairs:
            return value
        if isinstance(value, dict):
            return {self.carried(key): self.carried(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.carried, value))
        if isinstance(value, str):
            return self._finder.sub(lambda found: self._pairs.get(found[0], found[0]), value)
        if type(value) in (int, float) and re.fullmatch(r"\d+(\.\d+)?", other := self._pairs.get(str(value), "")):
            return float(other) if "." in other else int(other)
        return value

    def difference(self, expected: JsonObject, actual: JsonObject) -> Difference | None:
        """Compare two CallToolResults. Structured content counts only if it is expected."""
        wanted, got = meaning(expected), meaning(actual)
        if wanted["structuredContent"] is None:
            got["structuredContent"] = None
        if wanted["isError"] != got["isError"]:
            return Difference("isError", _outcome(wanted), _outcome(got))
        return self._compare(wanted, got, "")

    def _compare(self, wanted: Json, got: Json, path: str) -> Difference | None:
        if isinstance(wanted, dict) and isinstance(got, dict):
            return self._objects(wanted, got, path)
        if isinstance(wanted, list) and isinstance(got, list):
            # Every part is compared, so that one wrong field does not leave the ids after it unpaired.
            found = [self._compare(one, other, f"{path}[{at}]") for at, (one, other) in enumerate(zip(wanted, got))]
            if len(wanted) != len(got):
                return Difference(path, f"{len(wanted)} items", f"{len(got)} items")
            return next(filter(None, found), None)
        if isinstance(wanted, str) and isinstance(got, str):
            return None if self._texts(wanted, got) else Difference(path, *_excerpts(self.carried(wanted), got))
        if type(wanted) in (int, float) and type(got) in (int, float):
            same = self._pair(str(wanted), str(got)) if str(wanted) in self._fresh else _equal_numbers(wanted, got)
        else:
            same = type(wanted) is type(got) and wanted == got
        return None if same else Difference(path, _short(wanted), _short(got))

    def _objects(self, wanted: JsonObject, got: JsonObject, path: str) -> Difference | None:
        found, spare = [], dict(got)
        unplaced = []
        for key, item in wanted.items():
            if (name := self.carried(key)) in spare:
                found.append(self._compare(item, spare.pop(name), f"{path}.{key}"))
            else:
                unplaced.append(key)
        for key in unplaced:
            name = next((name for name in spare if self._texts(key, name)), None)
            if name is None:
                found.append(Difference(f"{path}.{key}", _short(wanted[key]), _NOTHING))
            else:
                found.append(self._compare(wanted[key], spare.pop(name), f"{path}.{key}"))
        found += [Difference(f"{path}.{name}", _NOTHING, _short(item)) for name, item in spare.items()]
        first = next(filter(None, found), None)
        return first and Difference(first.path.removeprefix("."), first.expected, first.actual)

    def _texts(self, wanted: str, got: str) -> bool:
        pieces = self._finder.split(wanted) if self._fresh else [wanted]
        if len(pieces) == 1:
            return wanted == got
        # Piece by piece, since one pattern for a long listing would be slow to compile and to fail.
        if not got.startswith(pieces[0]):
            return False
        at, pairs = len(pieces[0]), []
        for number in range(1, len(pieces), 2):
            token, after = pieces[number], pieces[number + 1]
            end = r"\Z" if number == len(pieces) - 2 and len(after) <= 8 else ""
            found = re.compile(f"{_shape(token)}(?={re.escape(after[:8])}{end})").match(got, at)
            if found is None or not got.startswith(after, found.end()):
                return False
            pairs.append((token, found[0]))
            at = found.end() + len(after)
        return at == len(got) and False not in [self._pair(*pair) for pair in pairs]

    def _pair(self, token: str, other: str) -> bool:
        if TIME.fullmatch(token) or (re.fullmatch(r"1\d{9}", token) and re.fullmatch(r"1\d{9}", other)):
            self._pairs.setdefault(token, other)
            return True
        if token not in self._pairs and other not in self._taken:
            self._pairs[token] = other
            self._taken.add(other)
        return self._pairs.get(token) == other


def _shape(token: str) -> str:
    """A pattern for the values that could have been made in the same way."""
    if TIME.fullmatch(token):
        return _TIME_PART.sub(
            lambda part: r"\d+" if part[1] else "[A-Z][a-z]{2}" if part[2] else " +" if part[3] else re.escape(part[0]),
            token,
        )
    letters = r"\d" if token.isdigit() else r"[\w-]"
    return f"{letters}{{{max(1, len(token) - 3)},{len(token) + 3}}}"


def _equal_numbers(one: float, other: float) -> bool:
    if one == other or type(one) is type(other) is int:
        return one == other
    return max(abs(one), abs(other)) < 1e300 and math.isclose(one, other, abs_tol=1e-6)


def _outcome(said: JsonObject) -> str:
    return f"{'an error' if said['isError'] else 'no error'}: {_short(next(iter(said['content']), ''))}"


def _short(value: Json) -> Json:
    if isinstance(value, dict | list | str) and len(text := str(value)) > _EXCERPT:
        return text[:_EXCERPT] + "..."
    return value


def _excerpts(one: str, other: str) -> list[str]:
    same = next((at for at, pair in enumerate(zip(one, other)) if pair[0] != pair[1]), min(len(one), len(other)))
    start = max(0, same - 40)
    return [("..." if start else "") + _short(text[start:]) for text in (one, other)]
