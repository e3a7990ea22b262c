"""Equality of two results, where one side may have made up other ids and times than the other."""

from __future__ import annotations

import copy
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject, leaves
from toolfarm.synth.learn.judge.values import MONTH, TIME, WEEKDAY, meaning


class Summary(str):
    """Words about a value, or the start of its JSON, in place of a value that is too long to show."""


_NOTHING = Summary("(nothing)")
_TIME_PART = re.compile(rf"(\d+)|({MONTH}|{WEEKDAY})|( +)|.")
_EXCERPT = 160


@dataclass(frozen=True, slots=True)
class Difference:
    """A place where two results part."""

    path: str
    expected: Json
    actual: Json
    leaves: int = 1
    """How many scalars, or lines of text, it covers."""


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
        self.other_times: list[tuple[str, str]] = []
        """In the last comparison, the path and value of each time accepted in place of a fresh one, if not `minted`."""
        self.minted: set[str] = set()
        """The ids and times that the rules have made up in this episode."""

    def restarted(self) -> Matcher:
        """One for the same episode, with nothing paired yet."""
        twin = copy.copy(self)
        twin._pairs, twin._taken, twin.minted = {}, set(), set()
        return twin

    def fork(self) -> Matcher:
        """One that goes on from here by itself."""
        twin = copy.copy(self)
        twin._pairs, twin._taken = dict(self._pairs), set(self._taken)
        return twin

    def has_fresh(self, value: Json) -> bool:
        """False only if the value holds nothing fresh."""
        text = repr(value) if self._fresh else ""
        return any(token in text for token in self._fresh)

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
        """The first place where two CallToolResults part."""
        return next(iter(self.differences(meaning(expected), meaning(actual))), None)

    def differences(self, wanted: JsonObject, got: JsonObject) -> list[Difference]:
        """Compare the meanings of two results. Structured content counts only if it is expected."""
        self.other_times = []
        if wanted["isError"] != got["isError"]:
            return [Difference("isError", outcome(wanted), outcome(got), count_leaves(wanted))]
        found: list[Difference] = []
        self._compare(wanted["content"], got["content"], "content", found)
        if wanted["structuredContent"] is not None:
            self._compare(wanted["structuredContent"], got["structuredContent"], "structuredContent", found)
        return found

    def _compare(self, wanted: Json, got: Json, path: str, found: list[Difference]) -> None:
        """Every part is compared, so that one wrong field does not leave the ids after it unpaired."""
        if isinstance(wanted, dict) and isinstance(got, dict):
            self._objects(wanted, got, path, found)
        elif isinstance(wanted, list) and isinstance(got, list):
            self._lists(wanted, got, path, found)
        elif isinstance(wanted, str) and isinstance(got, str):
            if not self._texts(wanted, got):
                carried = self.carried(wanted)
                expected, actual = _excerpts(carried, got)
                found.append(Difference(path, expected, actual, _differing_lines(carried, got)))
            elif wanted != got and got not in self.minted and TIME.fullmatch(wanted):
                self.other_times.append((path, got))
        else:
            if type(wanted) in (int, float) and type(got) in (int, float):
                same = self._pair(str(wanted), str(got)) if str(wanted) in self._fresh else _equal_numbers(wanted, got)
            else:
                same = type(wanted) is type(got) and wanted == got
            if not same:
                found.append(Difference(path, _short(wanted), _short(got), max(map(count_leaves, (wanted, got)))))

    def _objects(self, wanted: JsonObject, got: JsonObject, path: str, found: list[Difference]) -> None:
        spare, unplaced = dict(got), []
        for key, item in wanted.items():
            if (name := self.carried(key)) in spare:
                self._compare(item, spare.pop(name), f"{path}.{key}", found)
            else:
                unplaced.append(key)
        for key in unplaced:
            name = next((name for name in spare if self._texts(key, name)), None)
            if name is None:
                found.append(Difference(f"{path}.{key}", _short(wanted[key]), _NOTHING, count_leaves(wanted[key])))
            else:
                self._compare(wanted[key], spare.pop(name), f"{path}.{key}", found)
        found += [Difference(f"{path}.{name}", _NOTHING, _short(it), count_leaves(it)) for name, it in spare.items()]

    def _lists(self, wanted: list[Json], got: list[Json], path: str, found: list[Difference]) -> None:
        """Items are aligned first, so that a missing, extra or moved one is a single difference."""
        pairs = list(zip(range(len(wanted)), range(len(got))))
        field, ours, theirs = self._labels(wanted, got) if len(wanted) > 1 or len(got) > 1 else ("", [], [])
        if ours != theirs:
            pairs = _aligned(ours, theirs)
        is_moved = any(one != other for one, other in pairs)
        if is_moved or not len(wanted) == len(got) == len(pairs):
            placed, used = {one for one, _ in pairs}, {other for _, other in pairs}
            spare = [item for at, item in enumerate(wanted) if at not in placed]
            spare += [item for at, item in enumerate(got) if at not in used]
            listed = _listing(wanted, field, ours, theirs), _listing(got, field, theirs, ours)
            found.append(Difference(path, *listed, count_leaves(spare)))
        for one, other in pairs:
            self._compare(wanted[one], got[other], f"{path}[{one}]", found)

    def _labels(self, wanted: list[Json], got: list[Json]) -> tuple[str, list[str], list[str]]:
        """A field that tells the items apart, and its values on each side. Scalars stand for themselves."""
        items = wanted + got
        if all(type(item) in (str, int) for item in items) and not self.has_fresh(wanted):
            return "", list(map(str, wanted)), list(map(str, got))
        if all(type(item) is dict for item in items):
            for field in items[0]:
                if all(type(item.get(field)) in (str, int) for item in items):
                    ours, theirs = ([str(item[field]) for item in side] for side in (wanted, got))
                    if len({*ours}) == len(ours) and len({*theirs}) == len(theirs) and not self.has_fresh(ours):
                        return field, ours, theirs
        return "", [], []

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


def _aligned(ours: list[str], theirs: list[str]) -> list[tuple[int, int]]:
    """The positions that belong together: those with one label, and then those that stand in each other's place."""
    free: dict[str, list[int]] = {}
    for at, label in reversed(list(enumerate(theirs))):
        free.setdefault(label, []).append(at)
    pairs = {at: free[label].pop() for at, label in enumerate(ours) if free.get(label)}
    unused = {at for places in free.values() for at in places}
    return sorted((pairs | {at: at for at in unused if at < len(ours) and at not in pairs}).items())


def _listing(items: list[Json], field: str, labels: list[str], others: list[str]) -> str:
    if not labels:
        return Summary(f"{len(items)} items" + (f": {_excerpt(items)}" if items else ""))
    start = max(0, _common_start(labels, others) - 3)
    shown = _short(("..., " if start else "") + ", ".join(labels[start:]))
    return Summary(f"{len(items)} items{field and f', by {field}'}: {shown}")


def _common_start(one: Sequence[str], other: Sequence[str]) -> int:
    return next((at for at, pair in enumerate(zip(one, other)) if pair[0] != pair[1]), min(len(one), len(other)))


def _differing_lines(one: str, other: str) -> int:
    ours, theirs = Counter(one.split("\n")), Counter(other.split("\n"))
    return max(1, (ours - theirs).total(), (theirs - ours).total())


def count_leaves(value: Json) -> int:
    return sum(leaf.count("\n") + 1 if type(leaf) is str else 1 for leaf in leaves(value)) or 1


def outcome(said: JsonObject) -> str:
    return Summary(f"{'an error' if said['isError'] else 'no error'}: {_excerpt(next(iter(said['content']), ''))}")


def _short(value: Json) -> Json:
    if isinstance(value, str):
        return value[:_EXCERPT] + "..." * (len(value) > _EXCERPT)
    return Summary(text) if isinstance(value, dict | list) and (text := _excerpt(value)).endswith("...") else value


def _excerpt(value: Json) -> Json:
    return _short(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def _excerpts(one: str, other: str) -> list[str]:
    start = max(0, _common_start(one, other) - 40)
    return [("..." if start else "") + _short(text[start:]) for text in (one, other)]
