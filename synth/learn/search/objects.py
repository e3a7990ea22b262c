"""Objects: a changed copy of another, a value for each field, or entries keyed by data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from toolfarm.common.values import ABSENT, Json, JsonObject, same
from toolfarm.environments.rules.syntax import SPREAD, TRUE, Node, call, get, lit, var
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.schema.candidates import is_map
from toolfarm.synth.learn.search import lists
from toolfarm.synth.learn.search.entries import changed_entries
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.subsets import narrowed
from toolfarm.synth.learn.search.terms import Fit, Term, spread

_WIDEST = 120


def solve_fields(parts: dict[str, Problem], share: float = 0) -> dict[str, Fit]:
    """Containers come first, since counts and totals are made from them. What fails gets a second try.

    With a `share` of the budget for each, they are a write's edits, and keep their order.
    """

    def is_scalar(name: str) -> bool:
        return not share and not parts[name].of_kind(dict, list)

    def solve(part: Problem) -> Fit:
        if share:
            part.scope.search.allow(share)
        return part.solve()

    fits, sizes = {}, {}
    for name in sorted(parts, key=is_scalar):
        fits[name], sizes[name] = solve(parts[name]), len(parts[name].scope.search.found)
    for name, part in parts.items():
        if fits[name].errors >= max(1, 0.03 * len(part.live)) and len(part.scope.search.found) > sizes[name]:
            fits[name] = min(fits[name], solve(part), key=lambda fit: fit.loss)
    return {name: fits[name] for name in parts}


def field_of(problem: Problem, base: Term, name: str) -> Term:
    values = [value.get(name, ABSENT) if type(value) is dict else ABSENT for value in base.values]
    return problem.scope.learn(get(base.node, name), min(base.cost + 1, 3), values, name, limit=40)


def field_names(objects: list[JsonObject]) -> list[str]:
    orders = list(dict.fromkeys(tuple(one) for one in objects))
    return merge_orders(orders, list(dict.fromkeys(name for order in orders for name in order)))


def by_field(problem: Problem) -> Iterator[Fit]:
    objects = problem.of_kind(dict)
    names = field_names(list(objects.values()))
    if len(names) > _WIDEST or (names and is_map(list(objects.values())) and len(objects) > 1):
        return
    parts = {
        name: problem.part({at: one.get(name, ABSENT) for at, one in objects.items()}, name, step=name)
        for name in names
    }
    fits = solve_fields(parts)
    node = ("dict", *(part for name in names for part in (lit(name), fits[name].node)))
    yield problem.assembled(node, 0.5, objects, [(parts[name], fits[name]) for name in names])


def named_field(problem: Problem) -> Iterator[Fit]:
    """An object with one entry: the field of a record that an argument names."""
    objects, scope = problem.of_kind(dict), problem.scope
    for name in scope.near(str) if problem.old is None else ():
        if all([*one] == [name.values[at]] for at, one in objects.items()):
            for row in [term for term in scope.terms if term.node[0] == "row" and term.cost < 5]:
                entry = ("dict", lit("key"), name.node, lit("value"), call("get", row.node, name.node))
                yield problem.judge(call("object", ("list", entry)), 1 + name.cost + row.cost)


def _likeness(term: Term, objects: list[tuple[int, JsonObject]]) -> float:
    """The fields that a term has right, less those that it would bring in wrongly."""
    score = 0.0
    for at, wanted in objects:
        held = term.values[at]
        for name, value in held.items() if type(held) is dict else ():
            score += -1 if name not in wanted else 1 if wanted[name] == value else 0
    return score / len(objects)


def patched(problem: Problem) -> Iterator[Fit]:
    objects = problem.of_kind(dict)
    sample = spread(list(objects.items()), 12)
    base = problem.old if problem.old is not None and dict in problem.old.kinds else None
    if problem.projections:
        return
    if base is None:
        rated = [(_likeness(term, sample), term) for term in problem.scope.terms if dict in term.kinds and term.cost]
        score, base = max(rated, key=lambda one: one[0] - 0.2 * one[1].cost, default=(0, None))
        if base is None or score < 1.5:
            return
    olds: dict[int, JsonObject] = {at: base.values[at] if type(base.values[at]) is dict else {} for at in objects}
    for other in problem.scope.near(dict):
        if other.cost and other.node != base.node and _likeness(other, sample) > 0.2:
            yield problem.judge(("dict", SPREAD, base.node, SPREAD, other.node), base.cost + other.cost)
    changes = {
        at: [name for name in {**olds[at], **one} if not same(one.get(name, ABSENT), olds[at].get(name, ABSENT))]
        for at, one in objects.items()
    }
    names = Counter(name for changed in changes.values() for name in changed)
    is_keyed = is_map([*objects.values(), *olds.values()])
    is_single = len(names) > 2 and sum(len(changed) > 1 for changed in changes.values()) <= 0.05 * len(changes)
    if names and (is_keyed or is_single):
        yield changed_entries(problem, base, olds, changes)
    if is_keyed:
        if sum(map(len, changes.values())) > 0.5 * sum(map(len, olds.values())):
            yield from _each_entry(problem, base, olds)
    elif len(names) <= _WIDEST:
        parts = {
            name: problem.part(
                {at: one.get(name, ABSENT) for at, one in objects.items()}, name, old=field_of(problem, base, name)
            )
            for name in field_names(list(objects.values())) + list(names)
            if name in names
        }
        fits = solve_fields(parts)
        fields = [
            part for name, fit in fits.items() if fit.node != get(base.node, name) for part in (lit(name), fit.node)
        ]
        node = ("dict", SPREAD, base.node, *fields) if fields else base.node
        cost = 0.5 if base is problem.old else base.cost
        yield problem.assembled(node, cost, objects, [(parts[name], fits[name]) for name in parts])


def _each_entry(problem: Problem, base: Term, olds: dict[int, JsonObject]) -> Iterator[Fit]:
    """Every entry is kept, changed or dropped by one rule."""
    objects = {at: one for at, one in problem.of_kind(dict).items() if one.keys() <= olds[at].keys()}
    pairs = [(at, {"key": key, "value": value}) for at in objects for key, value in olds[at].items()]
    if not pairs or len(pairs) > 1500 or problem.scope.level > 1:
        return
    inner = problem.scope.inside(pairs, problem.name)
    entry = var(inner.variable)
    old = inner.learn(get(entry, "value"), 1, name=problem.name)
    wanted = {number: objects[at].get(one["key"], ABSENT) for number, (at, one) in enumerate(pairs)}
    part = problem.part(wanted, scope=inner, old=old)
    value = part.solve()
    body: Node = ("dict", lit("key"), get(entry, "key"), lit("value"), value.node)
    node = call("object", ("each", inner.variable, call("entries", base.node), TRUE, body))
    yield problem.assembled(node, 3, objects, [(part, value)])


def tallied(problem: Problem) -> Iterator[Fit]:
    """How many records have each value of a field."""
    objects = problem.of_kind(dict)
    keys = list(dict.fromkeys(name for one in objects.values() for name in one))
    if problem.old is not None or not keys or any(type(n) is not int for one in objects.values() for n in one.values()):
        return
    for table, path in lists.columns_holding(problem, keys)[:2]:
        rows = ("rows", "db", table)
        yield problem.judge(call("tally", rows, lit(path)), 5)
        for source in islice(narrowed(problem.scope, table), 12):
            yield problem.judge(call("tally", source, lit(path)), 9)
    for term in [term for term in problem.scope.terms if term.table and list in term.kinds and term.cost < 5][:4]:
        for table, path in lists.columns_holding(problem, keys):
            if table == term.table:
                yield problem.judge(call("tally", term.node, lit(path)), term.cost + 3)


def keyed(problem: Problem) -> Iterator[Fit]:
    """An object whose keys are data is a list of entries, which may be a table's rows grouped by a field."""
    objects = problem.of_kind(dict)
    keys = list(dict.fromkeys(name for one in objects.values() for name in one))
    if problem.old is not None or not keys or problem.is_piece:
        return
    for table, path in lists.columns_holding(problem, keys)[:2]:
        problem.scope.learn(call("entries", call("group", ("rows", "db", table), lit(path))), 4, name=path, limit=1)
    if is_map(list(objects.values())) or lists.columns_holding(problem, keys):
        entries: dict[int, Json] = {at: [{"key": k, "value": v} for k, v in one.items()] for at, one in objects.items()}
        part = problem.part(entries, is_piece=True)
        fit = part.solve()
        yield problem.assembled(call("object", fit.node), 1, objects, [(part, fit)])
