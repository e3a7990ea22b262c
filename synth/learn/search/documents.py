"""Stored texts of many lines: some of their lines, and the difference that a write makes to them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations, product

from toolfarm.environments.rules.syntax import Node, call, get, lit
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.terms import Fit, spread

_CONTEXTS = (3, 4, 2, 5, 1, 0)
"""How many unchanged lines a diff may show around a change, the usual first."""


def excerpt(problem: Problem) -> Iterator[Fit]:
    """The first or last lines of a text, as many as an argument says."""
    scope, texts = problem.scope, problem.of_kind(str)
    counts = [term.node for term in scope.near(int) if term.cost == 1][:4]
    probes = spread(list(texts), 4)
    wholes = [
        term
        for term in (scope.terms if counts else ())
        if all(type(whole := term.values[at]) is str and "\n" in whole and texts[at] in whole for at in probes)
    ]
    fits = []
    for whole, first, last in product(wholes[:2], [None, *counts], [None, *counts]):
        lines = call("lines", whole.node)
        lines = call("slice", lines, lit(0), first) if first else lines
        lines = call("slice", lines, call("-", lit(0), last), lit(None)) if last else lines
        if first != last:
            fits.append(problem.judge(call("join", lines, lit("\n")), whole.cost + 2 * bool(first) + 2 * bool(last)))
    yield from sorted(fits, key=lambda fit: fit.loss)[:1]


def edited(problem: Problem) -> Iterator[Fit]:
    """The old text after a list of edits, each of which says what to find and what to put in its place."""
    old, fits = problem.old, []
    for edits in problem.scope.near(list)[:4] if old is not None else ():
        first = next((items[0] for items in edits.values if type(items) is list and items), None)
        names = [name for name, value in first.items() if type(value) is str] if type(first) is dict else []
        for found, put in permutations(names[:4], 2):
            assert old is not None
            fits.append(problem.judge(call("replace_each", old.node, edits.node, lit(found), lit(put)), 4))
    yield from sorted(fits, key=lambda fit: fit.loss)[:1]


def offer_diffs(problem: Problem) -> None:
    """Where the texts hold a unified diff, add the one between a field's old and new text to the scope."""
    scope = problem.scope
    texts = {at: text for at, text in problem.of_kind(str).items() if "@@ -" in text}
    probes = spread(list(texts), 12)

    def matches(node: Node) -> int:
        made = scope.evaluate(node, probes)
        return sum(bool(made[at]) and made[at] in texts[at] for at in probes)

    diffs = []
    for term in scope.terms if texts else ():
        if term.node[:2] == ("row", "db") and term.cost < 5:
            names = dict.fromkeys(name for at in probes for name in term.values[at] or ())
            after = ("row", "after", *term.node[2:])
            diffs += [call("diff", get(term.node, name), get(after, name), lit(n)) for name in names for n in _CONTEXTS]
    best = max(diffs, key=matches, default=None)
    if best is not None and 2 * matches(best) > len(probes):
        scope.learn(best, 2, name="diff", limit=1)
