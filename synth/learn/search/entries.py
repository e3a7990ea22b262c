"""Changes to an object that is keyed by data: which entries a call names, and what becomes of each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.common.values import ABSENT, JsonObject, key_text
from toolfarm.environments.rules.syntax import SPREAD, TRUE, Node, call, get, lit, operator_of, walk
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import NEAR, Fit, Term

_Entry = tuple[int, str]
"""An example and a key."""


class _Naming(NamedTuple):
    """A term that gives keys, in the call's scope or in that of a loop over a list."""

    scope: Scope
    term: Term
    loop: Node | None
    keys: dict[int, _Entry]


def _naming(scope: Scope, term: Term, loop: Node | None, examples: dict[int, JsonObject]) -> _Naming:
    origin = scope.origin if loop else range(scope.size)
    given = ((at, value) for at, value in enumerate(term.values) if type(value) in (str, int))
    return _Naming(scope, term, loop, {at: (origin[at], key_text(one)) for at, one in given if origin[at] in examples})


def _namings(scope: Scope, examples: dict[int, JsonObject]) -> Iterator[_Naming]:
    terms = [term for term in scope.terms if term.is_key and term.cost < 7]
    terms = [term for term in terms if not any(operator_of(node) == "keys" for node in walk(term.node))]
    yield from (_naming(scope, term, None, examples) for term in terms)
    for source in [] if scope.level else [term for term in scope.near(list) if not term.table][:4]:
        inner = scope.loop(source)
        own = [term for term in inner.terms if term.is_key and term.cost <= NEAR and inner.is_local(term)]
        yield from (_naming(inner, term, source.node, examples) for term in own)


def _continued(series: list[str]) -> list[str]:
    """Keys that count upwards will go on doing so."""
    found = re.fullmatch(r"(.*?)(\d{1,15})", series[0])
    more = [f"{found[1]}{int(found[2]) + step:0{len(found[2])}d}" for step in range(len(series) + 3)] if found else []
    return more if more[: len(series)] == series else series


def _worked_out(problem: Problem, base: Term, olds: dict[int, JsonObject], left: set[_Entry]) -> _Naming:
    """A key that no term holds, such as the first free one of a series."""
    scope, keys = problem.scope, dict(sorted(left))
    part = problem.part(keys, "key")
    fit = None
    if len(set(keys.values())) <= 8 and sum(name in olds[at] for at, name in keys.items()) <= 0.1 * len(keys):
        series = _continued(sorted(set(keys.values())))
        fit = part.judge(get(call("without", lit(series), call("keys", base.node)), 0), 5 + len(set(keys.values())))
    if fit is None or fit.errors > 0.1 * len(keys):
        fit = part.solve()
    scope.remember(fit.node, "key")
    return _naming(scope, scope.term(fit.node, min(fit.cost, 12)), None, olds)


def changed_entries(problem: Problem, base: Term, olds: dict[int, JsonObject], changes: dict[int, list[str]]) -> Fit:
    left = {(at, name) for at, names in changes.items() for name in names}
    least = max(1.5, 0.08 * len(left)) if len(left) > 1 else 1
    options = list(_namings(problem.scope, olds))
    chosen: list[_Naming] = []
    while len(left) >= least and len(chosen) < 3:
        covers = [len(left & {*one.keys.values()}) for one in options]
        # A change that was blamed on the wrong call must not tip the scales towards a looser naming.
        ample = [one for one, count in zip(options, covers) if count >= 0.7 * max(covers)]
        best = min(ample, key=lambda one: one.term.cost + len(one.keys) / len(olds), default=None)
        if best is None or len(left & {*best.keys.values()}) < max(least, 0.3 * len(left)):
            best = None if chosen else _worked_out(problem, base, olds, left)
            if best is None or len(left & {*best.keys.values()}) < least:
                break
        chosen.append(best)
        left -= {*best.keys.values()}
    node, parts = base.node, []
    for position, one in enumerate(chosen):
        later = {entry for other in chosen[position + 1 :] for entry in other.keys.values()}
        old = one.scope.learn(call("get", base.node, one.term.node), NEAR, name=problem.name, limit=12)
        keys = {at: entry for at, entry in one.keys.items() if entry not in later}
        wanted = {at: problem.wanted[origin].get(name, ABSENT) for at, (origin, name) in keys.items()}
        part = problem.part(wanted, scope=one.scope, old=old)
        parts.append((part, part.solve()))
        value = parts[-1][1].node
        if one.loop is not None:
            entry = ("dict", lit("key"), one.term.node, lit("value"), value)
            node = call("assign", node, ("each", one.scope.variable, one.loop, TRUE, entry))
        else:
            node = (*(node if node[0] == "dict" else ("dict", SPREAD, node)), one.term.node, value)
    right = changes.keys() - {at for at, _ in left}
    return problem.assembled(node, 1 + sum(one.term.cost for one in chosen), right, parts)
