"""Texts: another value respelled, or a template of such values between constant words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json, is_number
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import ARGS, Node, call, lit, operator_of
from toolfarm.synth.learn.search.documents import offer_diffs
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.terms import NEAR, Fit, Term, spread

_TOKEN = re.compile(r"[^\W\d_]+|\d+(?:[.,]\d+)*|.", re.DOTALL)
_STYLES = (",.2f", ".2f", ",d", ".1f", ".0f")
_OF_TEXT: tuple[tuple[Json, ...], ...] = (
    *((name,) for name in ("lower", "upper", "title", "capitalize", "strip")),
    *(("slug", separator) for separator in "-_"),
    *(("replace", *pair) for pair in (("_", " "), (" ", "_"), (" ", "-"), ("Z", "+00:00"), ("\n", "<br>"))),
    *((side, separator) for separator in "/@. " for side in ("before", "behind")),
    ("behind", "_"),
    *(("slice", *bounds) for bounds in ((-4, None), (0, 10), (1, None))),
)
_OF_LIST: tuple[tuple[Json, ...], ...] = (("join", ", "), ("join", ","), ("join", "\n"), ("join", " "), ("json",))


class Piece(NamedTuple):
    node: Node
    cost: float
    texts: dict[int, Json]
    is_text: bool = True


def _spellings(term: Term, sample: Json, goal: str) -> Iterator[tuple[Json, ...]]:
    yield ()
    if term.cost > 6:
        return
    if type(sample) is str:
        yield from _OF_TEXT
        for ending in ("", "...", "…"):
            kept = len(goal) - len(ending)
            if 2 < kept < len(sample) and goal == sample[:kept] + ending:
                yield "shorten", kept, ending
    elif is_number(sample):
        yield from (("spell", style) for style in _STYLES)
        yield ("float",)
    elif type(sample) in (list, dict) and not term.table:
        yield from _OF_LIST if type(sample) is list else [("json",), ("json", 2)]


def _may_hold(text: str, value: Json) -> bool:
    """Every spelling keeps one end of a text."""
    return type(value) is str and (value[:2].lower() in text or value[-2:].lower() in text)


def _is_field_name(node: Node) -> bool:
    return operator_of(node) == "get" and operator_of(node[2]) == "keys" and node[2][2][:3] != ("call", "get", ARGS)


def _pieces(problem: Problem, texts: dict[int, str], whole: bool) -> list[Piece]:
    """The values, plain or respelled, that most of the texts hold."""
    by_length = sorted(texts, key=lambda at: len(texts[at]))
    probes, pieces = list(dict.fromkeys([by_length[-1], *spread(by_length, 4)])), []
    terms = [term for term in problem.terms if 0 < term.cost < 10 and not _is_field_name(term.node)]
    lowered = {at: texts[at].lower() for at in probes}
    for term in terms:
        sample = next((term.values[at] for at in probes if term.values[at] is not ABSENT), ABSENT)
        if sample is ABSENT or (type(sample) in (dict, list) and term.cost > 4):
            continue
        seen: set[str] = set()
        problem.scope.search.work += 3
        if str in term.kinds and not any(_may_hold(lowered[at], term.values[at]) for at in probes[:2]):
            continue
        for step in _spellings(term, sample, texts[probes[0]]):
            problem.scope.search.work += 3

            def spelled(at: int, term: Term = term, step: tuple[Json, ...] = step) -> Json:
                value = (
                    total(step[0])(term.values[at], *step[1:])
                    if step and term.values[at] is not ABSENT
                    else term.values[at]
                )
                return value if value is ABSENT or type(value) is str else str(value)

            misses = 0
            for at in probes:
                text = spelled(at)
                misses += text is ABSENT or (text != texts[at] if whole else text not in texts[at])
                if misses > 0.4 * len(probes):
                    break
            else:
                problem.scope.search.work += 3 * len(texts)
                made = {at: spelled(at) for at in texts}
                node = call(step[0], term.node, *map(lit, step[1:])) if step else term.node
                if repr(made) not in seen and any(made.values()):
                    seen.add(repr(made))
                    is_text = step != ("float",) and (bool(step) or type(sample) is str)
                    pieces.append(
                        Piece(node, (0.5 if term is problem.old else term.cost) + 1.5 * bool(step), made, is_text)
                    )
    return pieces


def converted(problem: Problem) -> Iterator[Fit]:
    pieces = sorted(_pieces(problem, problem.of_kind(str), whole=True), key=lambda piece: piece.cost)[:8]
    fits = [problem.judge(one.node if one.is_text else call("text", one.node), one.cost + 0.2) for one in pieces]
    yield from sorted([*fits, *_edits(problem)], key=lambda fit: fit.loss)[:1]


def _edits(problem: Problem) -> Iterator[Fit]:
    """The old text, with one argument replaced by another."""
    old, texts = problem.old, problem.of_kind(str)
    given = problem.scope.near(str)[:8] if old is not None else []
    for before in given:
        for after in given:
            for name in ("replace_first", "replace"):
                assert old is not None
                made = (
                    (total(name)(old.values[at], before.values[at], after.values[at]), at)
                    for at in spread(list(texts), 3)
                )
                if before is not after and any(text == texts[at] != old.values[at] for text, at in made):
                    yield problem.judge(call(name, old.node, before.node, after.node), 4)


def numeral(problem: Problem) -> Iterator[Fit]:
    """A number that is written as text."""
    texts = problem.of_kind(str)
    numbers = {at: number for at, text in texts.items() if is_number(number := total("number")(text))}
    if len(numbers) < 0.8 * len(texts) or any(abs(number) > 1e9 for number in numbers.values()):
        return
    styles = ("", f"0{min(99, min(map(len, texts.values())))}d", *_STYLES)

    def fitting(style: str) -> list[int]:
        return [at for at, n in numbers.items() if (total("spell")(n, style) if style else str(n)) == texts[at]]

    style = max(styles, key=lambda style: len(fitting(style)))
    part = problem.part(numbers, is_piece=True)
    fit = part.solve()
    node = call("spell", fit.node, lit(style)) if style else call("text", fit.node)
    yield problem.assembled(node, 1, fitting(style), [(part, fit)])


class _Template:
    def __init__(self, problem: Problem, texts: dict[int, str]) -> None:
        self.problem, self.whole = problem, texts
        self.pieces = _pieces(problem, texts, whole=False)
        self.right = set(texts)
        self.cost = 1.0
        self.gaps: list[tuple[Problem, Fit]] = []

    def split(self, texts: dict[int, str], depth: int = 0) -> list[Node]:
        if not texts or depth > 40:
            return []
        usual, times = Counter(texts.values()).most_common(1)[0]
        is_constant = times >= 0.93 * len(texts)
        found = self.anchor(texts, 4, is_constant) or (not is_constant and self.trim(texts))
        found = found or self.anchor(texts, 1, is_constant) or (not is_constant and self.landmark(texts))
        if found:
            lefts, node, rights = found
            self.right -= texts.keys() - lefts.keys()
            return [*self.split(lefts, depth + 1), node, *self.split(rights, depth + 1)]
        if is_constant:
            self.right -= {at for at, text in texts.items() if text != usual}
            self.cost += bool(usual) * (0.5 + bool(re.search(r"\d|@", usual)) * 8 / times)
            return [lit(usual)] * bool(usual)
        if texts == self.whole or len(self.gaps) > 8:
            self.right.clear()
            return []
        part = self.problem.part(texts, is_piece=True)
        self.gaps.append((part, part.solve()))
        return [self.gaps[-1][1].node]

    def anchor(self, texts: dict[int, str], shortest: int, is_constant: bool) -> Json:
        """Split the texts around the longest value that they hold."""
        best, most = None, 0.0
        for piece in self.pieces:
            own = {at: text for at in texts if type(text := piece.texts[at]) is str}
            is_steady = len(set(own.values())) == 1
            if (is_steady and (piece.cost > NEAR + 2 * (len(texts) < 4) or len(texts) > 12)) or (
                is_constant and not is_steady
            ):
                continue
            # A stored word that nearly never varies is more likely a word of the message.
            is_word = len(texts) >= 4 and max(Counter(own.values()).values(), default=0) >= 0.8 * len(texts)
            if is_word and piece.node[:3] != ("call", "get", ARGS) and (is_steady or operator_of(piece.node) != "get"):
                continue
            for last in (False, True):
                self.problem.scope.search.work += 2 * len(texts)
                places = {at: _place(texts[at], text, last) for at, text in own.items()}
                places = {at: place for at, place in places.items() if place >= 0}
                length = sum(len(own[at]) for at in places) / len(texts)
                if len(places) < 0.8 * len(texts) or length < max(shortest * 0.8, 2.5 * is_steady, 0.5):
                    break
                lefts = {at: texts[at][:place] for at, place in places.items()}
                rights = {at: texts[at][place + len(own[at]) :] for at, place in places.items()}
                merit = 100 + (length + 3) * len(places) / len(texts) - 0.6 * piece.cost
                merit -= 0.01 * min(len(set(lefts.values())), len(set(rights.values())))
                if merit > most:
                    best, most = (lefts, piece, rights), merit
        if best is None:
            return None
        self.cost += best[1].cost
        return best[0], best[1].node, best[2]

    def trim(self, texts: dict[int, str]) -> Json:
        """Split off the words that the texts start or end with."""
        tokens = {at: _TOKEN.findall(text) for at, text in texts.items()}
        for step in (1, -1):
            shared: list[str] = []
            kept = {at: some[::step] for at, some in tokens.items()}
            while True:
                nexts = Counter(some[len(shared)] for some in kept.values() if len(some) > len(shared))
                token, times = nexts.most_common(1)[0] if nexts else ("", 0)
                if times < 0.95 * len(texts):
                    break
                kept = {at: some for at, some in kept.items() if some[len(shared) : len(shared) + 1] == [token]}
                shared.append(token)
            if shared:
                words, blank = "".join(shared[::step]), dict.fromkeys(kept, "")
                self.cost += 0.5
                if step == 1:
                    return blank, lit(words), {at: texts[at][len(words) :] for at in kept}
                return {at: texts[at][: -len(words)] for at in kept}, lit(words), blank
        return None

    def landmark(self, texts: dict[int, str]) -> Json:
        """Split the texts around the longest words that they all hold."""
        tokens = _TOKEN.findall(min(texts.values(), key=len))[:200]
        best, start = "", 0
        while start < len(tokens):
            end = start
            while end < len(tokens) and all("".join(tokens[start : end + 1]) in text for text in texts.values()):
                end += 1
            best, start = max(best, "".join(tokens[start:end]), key=len), max(end, start + 1)
        if len(best) < 3:
            return None
        self.cost += 0.5
        halves = {at: text.partition(best) for at, text in texts.items()}
        return {at: one[0] for at, one in halves.items()}, lit(best), {at: one[2] for at, one in halves.items()}


def _place(text: str, piece: str, last: bool) -> int:
    """Where a value stands in a text. A short one must not be a part of a longer word or number."""
    place = text.rfind(piece) if last else text.find(piece)
    while place >= 0 and 0 < len(piece) < 8:
        before, after = text[max(0, place - 1) : place], text[place + len(piece) : place + len(piece) + 2]
        joins = str.isdigit if piece.isdigit() else str.isalpha
        if not (joins(before) or joins(after[:1]) or (piece[-1].isdigit() and re.match(r"\.\d", after))):
            break
        place = text.rfind(piece, 0, place + len(piece) - 1) if last else text.find(piece, place + 1)
    return place


def template(problem: Problem) -> Iterator[Fit]:
    texts = problem.of_kind(str)
    if problem.is_piece and problem.depth == 0:
        return
    offer_diffs(problem)
    made = _Template(problem, texts)
    parts: list[Node] = []
    for node in made.split(texts):
        if parts and node[0] == parts[-1][0] == "lit" and type(node[1]) is type(parts[-1][1]) is str:
            parts[-1] = lit(parts[-1][1] + node[1])
        else:
            parts.append(node)
    if made.right and any(node[0] != "lit" for node in parts):
        fit = problem.assembled(call("text", *parts), made.cost, sorted(made.right), made.gaps)
        # A text that quotes its call is to be preferred to a constant that happens to equal it.
        yield fit._replace(cost=min(fit.cost, 1.9)) if len(set(texts.values())) == 1 and not made.gaps else fit
