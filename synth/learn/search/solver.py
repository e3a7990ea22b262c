"""The search itself: a plain term if one fits, else a value built from parts, else a choice between two."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from toolfarm.common.values import ABSENT, Json, is_number, leaves
from toolfarm.environments.rules.syntax import NOTHING, Node, call, lit, operator_of, walk
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.search import documents, generated, lists, numbers, objects, records, texts
from toolfarm.synth.learn.search.conditions import separate
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.terms import NEAR, Fit, Term

_DEEPEST = 3
Strategy = Callable[[Problem], Iterator[Fit]]


def _flags(problem: Problem) -> Iterator[Fit]:
    yes, no = (np.array([value is flag for value in problem.wanted]) for flag in (True, False))
    if condition := separate(problem.scope, yes, no):
        yield problem.fit(call("bool", condition.node), condition.cost, np.where(condition.holds, yes, no))


_STRATEGIES: dict[type, tuple[Strategy, ...]] = {
    dict: (objects.named_field, objects.patched, objects.tallied, objects.by_field, objects.keyed),
    list: (lists.reworked, lists.upserted, lists.extended, lists.derived, lists.by_position),
    str: (
        texts.converted,
        documents.excerpt,
        documents.edited,
        numbers.times,
        generated.made_up,
        texts.template,
        texts.numeral,
        records.picked,
    ),
    int: (numbers.converted, numbers.times, numbers.computed, generated.made_up, records.picked),
    float: (numbers.converted, numbers.times, numbers.computed, generated.made_up),
    bool: (_flags,),
}


def solve(problem: Problem) -> Fit:
    scope = problem.scope
    if not problem.live:
        return problem.fit(problem.old.node if problem.old else NOTHING, 0, problem.mask)
    key = (problem.ids.tobytes(), problem.name, len(scope.terms), (problem.is_piece, tuple(problem.projections)))
    if key not in scope.solved:
        scope.search.work += 300 + 3 * scope.size
        scope.solved[key] = _keep_floats(problem, _search(problem))
        _keep(problem, scope.solved[key])
    return scope.solved[key]


def _keep(problem: Problem, best: Fit) -> None:
    """Keep a good answer for the next round, and as a term if it may be a part of another."""
    if problem.projections or best.errors > 0.1 * len(problem.live):
        return
    scope, operator = problem.scope, operator_of(best.node)
    if not problem.depth and best.cost > NEAR + 2 and best.errors <= 0.05 * len(problem.live):
        scope.search.answers.setdefault((problem.name, scope.level), []).append((best.node, best.cost))
    is_general = not problem.depth or (operator and not priors.is_id(problem.name))
    is_new = operator in ("+", "-", "*", "round") or best.cost > NEAR + 2
    is_edit = operator in ("+", "assign", "upsert") and problem.of_kind(list, dict)
    is_message = problem.of_kind(str) and scope.events[problem.live[0]].outcome.refused
    is_final = best.node[0] in ("lit", "dict", "list") or is_edit or is_message or problem.of_kind(bool)
    if is_general and is_new and best.cost < 60 and not is_final:
        scope.remember(best.node, problem.name)


def _search(problem: Problem) -> Fit:
    kind = Counter(type(problem.wanted[at]) for at in problem.live if problem.wanted[at] not in (ABSENT, None))
    main = kind.most_common(1)[0][0] if kind else type(None)
    if any(path in ((), ("*",), ("{}",)) for path in problem.projections) and kind:
        best = _best(records.shown(problem), None)
        if best is not None:
            other = _branch(problem, best) if best.errors > max(1, 0.04 * len(problem.live)) else None
            return _better(best, other) if other and other.errors < 0.4 * best.errors and other.cost < 45 else best
    if main is str and not problem.is_piece and (stamp := generated.stamped(problem)):
        return stamp
    starts = [_constant(problem)] + ([] if problem.projections else _terms(problem))
    best = min(starts, key=_loss)
    earlier = _earlier(problem) if best.errors and not problem.depth and not problem.projections else None
    best = _better(best, earlier)
    if best is earlier and best.errors <= 0.03 * len(problem.live) and best.cost < 70:
        parts = list(walk(best.node))
        for node in problem.scope.search.op.found:
            if node in parts:
                problem.scope.remember(node)
        return best
    if _is_settled(problem, best) or (problem.scope.search.exhausted and main is not dict):
        return best
    if problem.scope.search.exhausted or problem.projections:
        starts = []
    openings = _openings(problem, starts)
    is_amount = len(np.unique(problem.ids)) > 4 and all(str(problem.wanted[at])[-1:].isdigit() for at in problem.live)
    # The commonest of many numbers is seldom a case of its own, so a formula is tried first.
    is_formula = [is_amount and (start.node[0] == "lit" or priors.is_id(problem.name)) for start in openings]
    postponed = [start for start, waits in zip(openings, is_formula) if waits]
    for start in [start for start, waits in zip(openings, is_formula) if not waits]:
        best = _better(best, _branch(problem, start))
        if not best.errors and best.node[0] != "if":
            return best
    built = None
    for strategy in _STRATEGIES.get(main, ()):
        if problem.scope.search.exhausted and strategy is not objects.by_field:
            continue
        built = _best(strategy(problem), built)
        if built is not None and built.errors < max(0.2, 0.03 * len(problem.live)):
            break
    if built is not None and main is dict and best.hits.sum() < 0.5 * len(problem.live):
        best = built
    best = _better(best, built)
    if built is not None and best.errors >= 1 and not problem.projections:
        best = _better(best, _branch(problem, built))
    for start in postponed if best.errors >= 1 else ():
        best = _better(best, _branch(problem, start))
    if best.errors >= 1 and not problem.projections:
        best = _best(generated.memorised(problem, best), best) or best
    return best


def _earlier(problem: Problem) -> Fit | None:
    """The best of what solved a problem of this name in the last round."""
    scope = problem.scope
    answers = scope.search.op.answers.get((problem.name, scope.level), ()) if scope.search.recalls else ()
    usable = [(node, cost) for node, cost in answers if scope.can_use(node)]
    return min((problem.judge(node, cost) for node, cost in usable[:4]), key=_loss, default=None)


def _loss(fit: Fit) -> float:
    return fit.loss


def _better(best: Fit, other: Fit | None) -> Fit:
    return other if other is not None and other.loss < best.loss else best


def _best(fits: Iterator[Fit], best: Fit | None) -> Fit | None:
    for fit in fits:
        best = fit if best is None else _better(best, fit)
        if not best.errors or best.errors <= 0.03 * best.hits.sum():
            break
    return best


def _is_settled(problem: Problem, best: Fit) -> bool:
    """A constant that quotes an argument, or a list that was seen only once, may be more than it seems."""
    if best.errors or best.node[0] != "lit":
        return not best.errors
    texts_held = [leaf for leaf in leaves(best.node[1]) if type(leaf) is str]
    given = [str(value) for term in problem.scope.near(str) if len(str(value := term.values[problem.live[0]])) > 2]
    return (
        not (problem.projections or any(one in text for text in texts_held for one in given)) or len(problem.live) > 12
    )


def _constant(problem: Problem) -> Fit:
    numbers_seen, first, times = np.unique(problem.ids[problem.live], return_index=True, return_counts=True)
    top = min(range(len(times)), key=lambda at: (-times[at], first[at]))
    value = problem.wanted[problem.live[first[top]]]
    scalars = list(leaves(value))
    cost = (
        float(problem.old is not None)
        if value is ABSENT
        else 1.2 + sum(_literal_cost(problem, leaf, int(times[top])) for leaf in scalars[:40])
    )
    fit = problem.fit(lit(value), cost, problem.ids == numbers_seen[top])
    is_plain = not value or value is True
    # A value that was seen once would not have been foreseen, so it earns nothing.
    return fit._replace(errors=fit.errors + (0 if is_plain or times[top] > 1 else 0.95 if fit.errors else 0.15))


def _literal_cost(problem: Problem, value: Json, times: int) -> float:
    if not value or value is True:
        return 0
    is_data = (
        is_number(value)
        or bool(re.search(r"\d|@", str(value)))
        or str(value).lower() in problem.scope.search.dataset.owners
    )
    return 0.8 + is_data * 8 / times


def _terms(problem: Problem) -> list[Fit]:
    """The term that fits best, the best of those that are right wherever they have a value, and the old value."""
    scope = problem.scope
    matrix = scope.matrix[:, problem.live]
    equal = matrix == problem.ids[problem.live]
    right = equal.sum(axis=1)
    informed = (equal & (matrix != 0)).sum(axis=1)
    harmless = (equal | (matrix == 0)).sum(axis=1)
    scope.search.work += matrix.size // 100

    def cost(term: Term) -> float:
        return term.cost + (0 if term.name == problem.name else 0.2 if priors.related(term.name, problem.name) else 0.7)

    fits = []
    for merit in (right, informed - 3 * (len(problem.live) - harmless)):
        merit = np.where(informed > 0, merit, -1)
        close = np.flatnonzero((merit >= merit.max() - 1) & (merit > 0)).tolist()
        if close:
            term = scope.terms[min(close, key=lambda at: cost(scope.terms[at]) - 3 * merit[at])]
            fits.append(problem.fit(term.node, cost(term), term.ids == problem.ids))
    if problem.old is not None:
        # An optional argument most likely leaves its field alone when it is not given.
        for term in [one for one in scope.terms if one.cost == 1 and priors.related(one.name, problem.name)]:
            is_given = np.array([value is not ABSENT and value is not None for value in term.values])
            hits = np.where(is_given, term.ids, problem.old.ids) == problem.ids
            if not is_given.all() and hits[problem.live].mean() > 0.9 and not problem.depth:
                fits.append(problem.fit(call("default", term.node, problem.old.node), 1.4, hits))
        fits.append(problem.fit(problem.old.node, 0.5, problem.old.ids == problem.ids))
    return fits


def _openings(problem: Problem, starts: list[Fit]) -> list[Fit]:
    """The partial answers that are worth completing with another."""
    if not starts:
        return []
    absent = problem.fit(NOTHING, 0, problem.ids == 0)
    is_blank = starts[0].node[0] == "lit" and not starts[0].node[1]
    chosen: dict[bytes, Fit] = {}
    for start in [absent, *(starts[-1:] if problem.old else []), *sorted(starts, key=_loss)]:
        enough = 1 if start is absent or (is_blank and start is starts[0]) else max(2, 0.12 * len(problem.live))
        if enough <= start.hits.sum() < len(problem.live):
            chosen.setdefault(start.hits.tobytes(), start)
    return list(chosen.values())[: 2 if problem.depth else 3]


def _branch(problem: Problem, first: Fit) -> Fit | None:
    """Explain what `first` gets wrong, and find when to use which."""
    scope = problem.scope
    missed = problem.mask & ~first.hits
    is_slight = first.hits.sum() < 0.1 * len(problem.live) and first.node != NOTHING and first.cost > 6
    if problem.depth >= _DEEPEST or is_slight or not first.hits.any() or not missed.any() or scope.search.exhausted:
        return None
    second = problem.only(missed).solve()
    is_noise = second.node[0] == "lit" and second.cost > 3.5 and missed.sum() <= 0.06 * len(problem.live)
    if is_noise or second.hits.sum() < 0.5 * missed.sum():
        return None
    doubt = second.errors - float((missed & ~second.hits).sum())
    options = []
    values = [scope.evaluate(one.node, problem.live) for one in (first, second)]
    everywhere = problem.judge(second.node, second.cost, values[1])
    second = everywhere._replace(hits=everywhere.hits | second.hits)
    options.append(problem.fit(second.node, second.cost, second.hits))
    for (one, other), own in zip(((first, second), (second, first)), values):
        is_given = np.array([value is not ABSENT and value is not None for value in own])
        if one.node[0] != "lit" and not is_given[problem.live].all():
            hits = np.where(is_given, one.hits, other.hits)
            options.append(problem.fit(_default(one.node, other.node), one.cost + other.cost + 0.5, hits))
    best = min(options, key=_loss)
    if (best.hits != (first.hits | second.hits)).any():
        condition = separate(scope, second.hits & ~first.hits, first.hits & ~second.hits)
        if condition is not None:
            node = ("if", condition.node, second.node, first.node)
            hits = np.where(condition.holds, second.hits, first.hits)
            best = _better(best, problem.fit(node, first.cost + second.cost + condition.cost + 1, hits))
    return best._replace(errors=max(0.0, best.errors + doubt))


def _default(first: Node, second: Node) -> Node:
    return call("default", first, *(second[2:] if second[:2] == ("call", "default") else [second]))


def _keep_floats(problem: Problem, fit: Fit) -> Fit:
    """1 and 1.0 are equal, but a text would show the difference."""
    kinds = {type(problem.wanted[at]) for at in problem.live} & {int, float}
    if len(kinds) != 1 or fit.node[0] == "lit":
        return fit
    made = [
        value for value in problem.scope.evaluate(fit.node, np.flatnonzero(fit.hits).tolist()) if value is not ABSENT
    ]
    if all(map(is_number, made)) and set(map(type, made)) - kinds:
        return fit._replace(node=call("float" if float in kinds else "round", fit.node))
    return fit
