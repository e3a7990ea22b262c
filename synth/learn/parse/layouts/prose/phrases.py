"""Find the template of one line from its instances: split all rows at a cut that they share, and go on either side.

How readily a row is split depends on what it is. In `wording` every shared word belongs to the template. In an `item`
of a list only punctuation and connecting words do. A `value` follows a label and seldom has parts, and a `raw` value
follows the bare name of a stored field and has none.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import TypeAlias

from toolfarm.synth.learn.parse.layouts.prose.budget import Budget
from toolfarm.synth.learn.parse.layouts.prose.cuts import TYPED, Cut, cuts_of
from toolfarm.synth.learn.parse.layouts.prose.tokens import Row, Token, spelled

Rows: TypeAlias = dict[int, Row]
_Found: TypeAlias = dict[int, list[Cut]]

CONNECTIVES = frozenset({"by", "at", "on", "from", "to", "in", "for", "with", "due", "of", "x", "as", "via", "since"})
_ORDER = ("hard", "label", "group", "tag", "dash", "colon", "wide", "argument", "typed", "word", "comma")
_COLUMN = re.compile(r"\S+(?: \S+)*")
_MAX_DEPTH = 100


@dataclass(slots=True, eq=False)
class Slot:
    rows: Rows
    label: str = ""
    wording: bool = False
    """It stands in a fixed wording, so it is no slot unless it varies, counts something or repeats an argument."""


@dataclass(slots=True, eq=False)
class Maybe:
    """A part that only some rows have."""

    present: set[int]
    parts: list[Part]


Part: TypeAlias = str | Slot | Maybe


def is_wording(rows: Rows) -> bool:
    """Whether the rows are one sentence with blanks in it."""
    words = [{token.text.rstrip("s") for token in row if token.kind == "word"} for row in set(rows.values())]
    shared = set.intersection(*words)
    return bool(shared) and 2 * len(shared) >= min(map(len, words))


class Phraser:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._cuts = lru_cache(maxsize=None)(cuts_of)

    def line(self, rows: Rows, mode: str, heading: str) -> list[Part]:
        """The parts of a line. `heading` is the line above its list, which may name the columns of a table."""
        alike: dict[Row, list[int]] = defaultdict(list)
        for number, row in rows.items():
            alike[row].append(number)
        distinct, groups = dict(enumerate(alike)), list(alike.values())
        cells = self._barred_row if heading.lstrip().startswith("|") else self._padded_row
        return _spread(cells(distinct, heading) or self.phrase(distinct, mode), groups)

    def _padded_row(self, rows: Rows, heading: str) -> list[Part] | None:
        columns = list(_COLUMN.finditer(heading))
        if len(columns) < 2:
            return None
        edges = {}
        for number, row in rows.items():
            starts = [0, *accumulate(len(token.text) for token in row)]
            if not all(column.start() in starts for column in columns[1:]):
                return None
            edges[number] = [0, *(starts.index(column.start()) for column in columns[1:]), len(row) + 1]
            if any(row[edge - 1].text != " " for edge in edges[number][1:-1]):
                return None
        parts: list[Part] = []
        for index, column in enumerate(columns):
            cells = {n: row[edges[n][index] : edges[n][index + 1] - 1] for n, row in rows.items()}
            parts += [" ", Slot(cells, column[0])]
        return parts[1:]

    def _barred_row(self, rows: Rows, heading: str) -> list[Part] | None:
        columns = [cell.strip(" *") or "column" for cell in heading.strip().split("|")[1:-1]]
        bars = {number: [i for i, token in enumerate(row) if token.text == "|"] for number, row in rows.items()}
        if any(len(found) != len(columns) + 1 for found in bars.values()):
            return None
        parts = self.phrase({n: row[: bars[n][0]] for n, row in rows.items()}, "wording")
        for index, column in enumerate(columns):
            cells = {n: row[bars[n][index] + 1 : bars[n][index + 1]] for n, row in rows.items()}
            parts += ["|", *self.phrase(cells, "value", column)]
        return [*parts, "|", *self.phrase({n: row[bars[n][-1] + 1 :] for n, row in rows.items()}, "wording")]

    def phrase(self, rows: Rows, mode: str, label: str = "", depth: int = 0) -> list[Part]:
        if not any(rows.values()):
            return [Slot(rows, label)] if label else []
        if depth > _MAX_DEPTH or not self._budget.spend(sum(map(len, rows.values()))):
            return [Slot(rows, label)]
        if all(rows.values()):
            # What ends a labelled line is part of its value, whatever the rows happen to share.
            labelled = all(any(c.kind == "label" and not c.start for c in self._cuts(row)) for row in rows.values())
            for edge in () if labelled else (0, -1):
                if _is_shared_edge(rows, edge, mode):
                    inner = {number: row[:-1] if edge else row[1:] for number, row in rows.items()}
                    rest = self.phrase(inner, mode, label, depth + 1)
                    text = next(iter(rows.values()))[edge].text
                    return [*rest, text] if edge else [text, *rest]
            if all(len(row) == 1 for row in rows.values()):
                return self._token(rows, mode, label, depth)
        found: dict[tuple[str, str], _Found] = defaultdict(lambda: defaultdict(list))
        for number, row in rows.items():
            for cut in self._cuts(row):
                found[cut.kind, cut.key][number].append(cut)
        distinct = len(set(map(spelled, rows.values())))
        shared = [own for own in found.values() if len(own) == len(rows) and _divides(rows, own, mode, distinct)]
        if shared:
            return self._split(rows, _aligned(rows, min(shared, key=_rank)), mode, label, depth + 1)
        return self._optional(rows, found, mode, label, depth + 1)

    def _token(self, rows: Rows, mode: str, label: str, depth: int) -> list[Part]:
        tokens = {row[0] for row in rows.values()}
        first = next(iter(rows.values()))[0]
        if first.kind == "group" and all(token.inner[:1] == first.inner[:1] for token in tokens):
            opener, closer = first.inner[0].text, first.inner[-1].text
            inner = {number: row[0].inner[1:-1] for number, row in rows.items()}
            if opener == "[" and {spelled(row) for row in inner.values()} <= {" ", "x", "X", "✓", "✔"}:
                return [opener, Slot(inner, label or "done"), closer]
            if not label or (mode != "raw" and opener in ("**", "`", '"', "'", "<")):
                return [opener, *self.phrase(inner, mode, label, depth + 1), closer]
        return [Slot(rows, label, wording=mode == "wording")]

    def _split(self, rows: Rows, cuts: dict[int, Cut], mode: str, label: str, depth: int) -> list[Part]:
        cut = next(iter(cuts.values()))
        left = {number: row[: cuts[number].start] for number, row in rows.items()}
        middle = {number: row[cuts[number].start : cuts[number].end] for number, row in rows.items()}
        right = {number: row[cuts[number].end :] for number, row in rows.items()}
        texts = set(map(spelled, middle.values()))
        inner_mode = "item" if mode in ("value", "raw") else mode
        opens = not any(left.values())
        parts = [] if opens else self.phrase(left, mode, label, depth)
        if mode == "item" and (cut.kind == "tag" or cut.key in ("number", "date")) and _is_caption(left):
            parts = [spelled(next(iter(left.values())))]
        if cut.kind == "label":
            following = "raw" if opens and cut.name[0].islower() and " " not in cut.name else "value"
            if mode == "wording" and "=" in cut.key and is_wording(right):
                following = mode
            return [*parts, texts.pop(), *self.phrase(right, following, cut.name, depth)]
        if (
            cut.kind == "tag"
            and all(_are_tags(row[cuts[n].start :]) for n, row in rows.items())
            and any(right.values())
        ):
            return [*parts, cut.key[0], Slot({n: row[cuts[n].start + 1 :] for n, row in rows.items()}, "tags")]
        if cut.kind == "tag":
            parts += [cut.key[0], Slot({number: row[1:] for number, row in middle.items()}, label if opens else "")]
        elif cut.kind in ("group", "argument", "typed") or len(texts) > 1:
            parts += self._token(middle, inner_mode, label if opens else "", depth)
        else:
            parts.append(texts.pop())
        return [*parts, *self.phrase(right, "wording" if cut.kind == "typed" and label else inner_mode, "", depth)]

    def _optional(
        self, rows: Rows, found: dict[tuple[str, str], _Found], mode: str, label: str, depth: int
    ) -> list[Part]:
        bare = not all(rows.values()) and not label
        accepted = [own for own in found.values() if _is_optional(rows, own, mode, bare)]
        accepted.sort(key=_rank)
        last: dict[int, int] = defaultdict(int)
        for own in accepted:
            for number, cuts in own.items():
                last[number] = max(last[number], _tail_start(rows[number], cuts[-1]))
        for own in accepted:
            starts = {number: _tail_start(rows[number], cuts[-1]) for number, cuts in own.items()}
            whole = not any(starts.values()) and len(own) == sum(map(bool, rows.values()))
            if all(start == last[n] and (start or bare) for n, start in starts.items()) and not whole:
                head = {number: row[: starts.get(number)] for number, row in rows.items()}
                tail = {number: rows[number][start:] for number, start in starts.items()}
                return [*self.phrase(head, mode, label, depth), self._maybe(tail, depth)]
        if bare:
            return [self._maybe({number: row for number, row in rows.items() if row}, depth)]
        flagged = {n: row[:2] for n, row in rows.items() if len(row) > 2 and _is_badge(row[0]) and row[1].text == " "}
        if mode == "item" and len({rows[n] for n in flagged}) > 1 and len(flagged) < len(rows):
            rest = {number: row[2:] if number in flagged else row for number, row in rows.items()}
            return [self._maybe(flagged, depth), *self.phrase(rest, mode, label, depth)]
        return [Slot(rows, label, wording=mode == "wording")]

    def _maybe(self, rows: Rows, depth: int) -> Maybe:
        texts = set(map(spelled, rows.values()))
        fixed = len(texts) == 1 and not any(mark in text for text in texts for mark in ":=#@0123456789")
        return Maybe(set(rows), [texts.pop()] if fixed else self.phrase(rows, "item", "", depth))


def _spread(parts: list[Part], groups: list[list[int]]) -> list[Part]:
    """Equal rows were taken apart once, and each now gets the result."""
    for part in parts:
        if isinstance(part, Slot):
            part.rows = {number: row for index, row in part.rows.items() for number in groups[index]}
        elif isinstance(part, Maybe):
            part.present = {number for index in part.present for number in groups[index]}
            _spread(part.parts, groups)
    return parts


def _is_caption(rows: Rows) -> bool:
    """Whether every row is the same word or two, as before the number in `Task 7`."""
    first = next(iter(rows.values()))
    return len(first) <= 4 and set(rows.values()) == {first} and all(t.kind in ("word", "space") for t in first)


def _are_tags(row: Row) -> bool:
    return len(row) % 3 == 2 and all(token.text == "#" for token in row[::3])


def _is_badge(token: Token) -> bool:
    return token.kind == "emoji" or (token.kind == "group" and token.text[0] == "[" and len(token.inner) == 3)


def _is_shared_edge(rows: Rows, edge: int, mode: str) -> bool:
    token = next(iter(rows.values()))[edge]
    if token.kind not in ("space", "mark", "emoji") or any(row[edge].text != token.text for row in rows.values()):
        return False
    if token.kind == "space":
        # The space after a colon belongs to its label, even where the value is empty.
        return not edge or not any(spelled(row[-2:]) == ": " for row in rows.values())
    if mode in ("value", "raw"):
        numbered = token.text == "#" and all(len(row) == 2 and row[1].kind == "number" for row in rows.values())
        return token.text in ",;|-—" and all(len(row) > 1 for row in rows.values()) if edge else numbered
    if token.text in "#@" and not edge and all(row[1:] and row[1].kind in ("word", "number") for row in rows.values()):
        return False
    if token.kind == "emoji" and mode == "item" and len(set(rows.values())) == 1:
        return False
    ends_sentence = edge and token.text in ".!?" and any(len(r) > 2 and r[-2].kind == "word" for r in rows.values())
    return mode == "wording" or not ends_sentence


def _rank(found: _Found) -> tuple[int, bool, bool, int, int]:
    cuts = next(iter(found.values()))
    uneven = len({len(own) for own in found.values()}) > 1
    return _ORDER.index(cuts[0].kind), not cuts[0].name, uneven, cuts[0].start, -cuts[0].end


def _divides(rows: Rows, found: _Found, mode: str, distinct: int) -> bool:
    """Whether a cut that every row has is the template's, and not a coincidence of the data."""
    pairs = [(rows[number], cuts[0]) for number, cuts in found.items()]
    row, cut = pairs[0]
    even = len({len(cuts) for cuts in found.values()}) == 1
    if mode in ("value", "raw"):
        if cut.kind == "label":
            typed = all(row[cut.end :][:1] and row[cut.end].kind in TYPED for row, cut in pairs)
            return all(cut.start for _, cut in pairs) and (not cut.loose or typed or "=" in cut.key or distinct > 2)
        if cut.kind == "group":
            trailing = all(cuts[-1].start > 1 and cuts[-1].end == len(rows[n]) for n, cuts in found.items())
            return trailing and (":" in row[cut.start].text or (mode == "value" and distinct > 1))
        if cut.kind == "typed" and mode == "value" and cut.key in ("number", "amount"):
            units = {spelled(row[1:]).removesuffix("s") for row, _ in pairs}
            return len(units) == 1 and len(row) == 3 and row[2].text.isalpha() and all(not c.start for _, c in pairs)
        return cut.kind == "hard" and even
    if cut.kind == "group" and not cut.name and len(cut.key) > 2:
        return False
    if mode == "wording" or cut.kind in ("hard", "group", "tag", "dash", "colon", "wide"):
        return cut.kind != "label" or not cut.loose or distinct > 1
    if cut.kind == "label":
        return not cut.loose or distinct > 1
    at_edge = all(not cuts[0].start for cuts in found.values()) or all(
        cuts[-1].end == len(rows[number]) for number, cuts in found.items()
    )
    if cut.kind == "typed":
        return at_edge if cut.key == "number" else at_edge or even
    if cut.kind == "comma":
        return even and distinct > 1
    if cut.kind == "word":
        beside = all(
            any(token.kind in TYPED for token in row[max(0, cut.start - 2) : cut.end + 2]) for row, cut in pairs
        )
        short = all(len(row) <= 5 for row, _ in pairs)
        needed = 1 if beside and short else 3 if beside or cut.key in CONNECTIVES else 6 if cut.key.islower() else 0
        return bool(needed) and distinct >= needed
    return False


def _aligned(rows: Rows, found: _Found) -> dict[int, Cut]:
    """Where data holds the cut too, take the first or the last, whichever leaves more regular columns."""

    def disorder(side: int) -> int:
        lefts = {rows[number][: cuts[side].start] for number, cuts in found.items()}
        rights = {rows[number][cuts[side].end :] for number, cuts in found.items()}
        middles = {rows[number][cuts[side].start : cuts[side].end] for number, cuts in found.items()}
        shapes = ({tuple(t.kind for t in row if t.kind not in ("word", "space")) for row in s} for s in (lefts, rights))
        return len(lefts) + len(rights) + len(middles) + 3 * sum(map(len, shapes))

    uneven = len({len(cuts) for cuts in found.values()}) > 1
    side = min((0, -1), key=disorder) if uneven and next(iter(found.values()))[0].kind not in ("hard", "tag") else 0
    return {number: cuts[side] for number, cuts in found.items()}


def _tail_start(row: Row, cut: Cut) -> int:
    """Where an optional ending starts, with the separator that comes and goes with it."""
    start = cut.start
    while cut.kind == "tag" and start >= 3 and row[start - 3].text == cut.key[0] and row[start - 1].text == " ":
        start -= 3
    while start and (row[start - 1].kind == "space" or row[start - 1].text in ",;|-—–·•"):
        start -= 1
        if cut.kind in ("label", "typed") and start and row[start - 1].kind == "emoji":
            start -= 1
    return start


def _is_optional(rows: Rows, found: _Found, mode: str, bare: bool) -> bool:
    """Whether a cut that only some rows have opens an optional ending."""
    pairs = [(rows[number], cuts[-1]) for number, cuts in found.items()]
    row, cut = pairs[0]
    if len(found) == len(rows):
        return False
    # A cut that always follows the same word is more likely part of one stored value that keeps coming back.
    starts = [(row, _tail_start(row, cut)) for row, cut in pairs]
    distinct = len(
        {row[start - 1] if start and row[start - 1].kind in ("word", "data") else row for row, start in starts}
    )
    if cut.kind == "label":
        typed = all(row[cut.end :][:1] and row[cut.end].kind in TYPED for row, cut in pairs)
        return (not cut.loose and (bare or typed or distinct > 1)) or (typed and distinct > 1)
    if cut.kind == "group":
        if cut.name:
            return bare or ":" in row[cut.start].text or (distinct > 1 and mode != "raw")
        insides = {row[cut.start] for row, cut in pairs}
        if len(cut.key) > 1:
            return mode in ("item", "wording") and distinct > 1 and cut.key[0] == "(" and len(found) > 2
        regular = 1 < len(insides) <= distinct / 3 or all(token.inner[1].kind in TYPED for token in insides)
        return (
            mode in ("item", "wording")
            and cut.key in "([<"
            and (bare or (distinct > 1 and (regular or cut.key != "(")))
        )
    if mode in ("value", "raw"):
        return False
    if cut.kind in ("dash", "colon"):
        return (bare and not cut.start) or (distinct > 2 and len(found) >= 0.25 * len(rows))
    if cut.kind == "word":
        dated = all(row[cut.end + 1 :][:1] and row[cut.end + 1].kind in TYPED - {"number"} for row, cut in pairs)
        return cut.key in CONNECTIVES and dated and distinct > 1
    return (cut.kind in ("hard", "tag") or cut.key == "emoji") and (bare or distinct > 1)
