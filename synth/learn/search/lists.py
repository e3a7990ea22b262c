"""Lists: another one reworked or extended, a query with something made of each item, or an item for each place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json, dig, is_number, key_text, leaves
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import TRUE, Node, call, get, lit, operator_of, var
from toolfarm.synth.learn.dataset import ITEM, NESTED
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.queries import Choice, find_query, mapped
from toolfarm.synth.learn.search.terms import NEAR, Fit, Term, spread

_BODY_EXAMPLES = 250


class _Form(NamedTuple):
    node: Node
    cost: float
    values: list[Json]


def _given_lists(problem: Problem) -> list[_Form]:
    """The lists that the arguments give, or can be read as."""
    scope = problem.scope
    forms = [_Form(term.node, term.cost, term.values) for term in scope.near(list) if not term.table]
    for term in scope.near(str) + scope.near(int):
        forms.append(_Form(("list", term.node), term.cost + 1, [[v] * (v is not ABSENT) for v in term.values]))
        for separator in (",", "\n", ";", " "):
            if any(type(value) is str and separator in value for value in term.values):
                values = [total("split")(value, separator) for value in term.values]
                forms.append(_Form(call("split", term.node, lit(separator)), term.cost + 0.9, values))
    return forms


def reworked(problem: Problem) -> Iterator[Fit]:
    wanted = problem.of_kind(list)
    old = problem.old
    telling = [at for at in wanted if (wanted[at] if old is None else wanted[at] != old.values[at])]
    probes = spread(telling, 6)
    given = _given_lists(problem)
    held = [_Form(t.node, t.cost, t.values) for t in problem.scope.terms if list in t.kinds and NEAR < t.cost < 8]
    if old is not None:
        held = [_Form(old.node, 0.5, old.values), *held]

    def tried(function: str, *forms: _Form) -> Iterator[Fit]:
        apply = total(function)
        if not all(any(form.values[at] for at in probes) for form in forms[-1:]):
            return
        problem.scope.search.work += len(probes)
        if 2 * sum(apply(*(form.values[at] for form in forms)) == wanted[at] for at in probes) >= max(1, len(probes)):
            node = call(function, *(form.node for form in forms))
            yield problem.judge(node, 1 + sum(form.cost for form in forms))

    found = [
        problem.judge(form.node, form.cost, form.values)
        for form in given
        if any(form.values[at] == wanted[at] for at in probes)
    ]
    for form in given + held:
        for function in ("sort", "unique", "reverse"):
            found += tried(function, form)
    for first in held[:25] + given:
        for second in given if len(found) < 12 else ():
            for function in ("+", "union", "without", "remove"):
                found += tried(function, first, second)
            if first not in given:
                found += [*tried("without", second, first), *tried("+", second, first)]
    if old is not None and all(fit.errors for fit in found):
        found += _in_table_order(problem, old, given)
    yield from sorted(found, key=lambda fit: fit.loss)[:1]


def _in_table_order(problem: Problem, old: Term, given: list[_Form]) -> Iterator[Fit]:
    """A list of keys that gains some, and is kept in the order of the table that they belong to."""
    wanted, tables = problem.of_kind(list), problem.scope.search.dataset.tables
    items = [item for one in wanted.values() for item in one]
    if not items or any(type(item) not in (str, int) for item in items):
        return
    owners = [(table, path) for table, path in columns_holding(problem, items) if tables[table].key == (path,)]
    for (table, path), form in product(owners[:2], given[:6]):
        order = call("pluck", ("rows", "db", table), lit(path))
        yield problem.judge(call("sort", call("union", old.node, form.node), lit(""), order), 4 + form.cost)


def upserted(problem: Problem) -> Iterator[Fit]:
    """The old list with one item put in place of its namesake, or added."""
    wanted, old, scope = problem.of_kind(list), problem.old, problem.scope
    if old is None or problem.is_piece:
        return
    olds: dict[int, list[Json]] = {at: old.values[at] if type(old.values[at]) is list else [] for at in wanted}
    news = {at: [item for item in items if item not in olds[at]] for at, items in wanted.items()}
    items = {at: some[0] for at, some in news.items() if len(some) == 1 and type(some[0]) is dict}
    whole = call("default", old.node, lit([]))
    for path, is_sorted in product(_paths(list(items.values())) if items else (), (False, True)):
        made = {at: total("upsert")(olds[at], item, path) for at, item in items.items()}
        right = [at for at in made if (total("sort")(made[at], path) if is_sorted else made[at]) == wanted[at]]
        is_inserted = is_sorted and any(wanted[at][-1] != items[at] for at in right)
        replaced = sum(len(olds[at]) == len(wanted[at]) for at in right)
        if len(right) < 0.85 * sum(map(bool, news.values())) or not (0 < replaced < len(right) or is_inserted):
            continue
        key = problem.part({at: items[at][path] for at in right}, path).solve()
        before = scope.learn(get(call("select", whole, lit(path), key.node), 0), NEAR, name=problem.name, limit=12)
        part = problem.part({at: items[at] for at in right})
        if any(before.values[at] is not ABSENT for at in right):
            for name, value in items[right[0]].items():
                if is_number(value):
                    scope.learn(call("default", get(before.node, name), lit(0)), NEAR, name=name, limit=1)
        item = part.solve()
        node = call("upsert", whole, item.node, lit(path))
        fit = problem.judge(call("sort", node, lit(path)) if is_sorted else node, 3 + item.cost)
        yield min(fit, problem.assembled(fit.node, 3, right, [(part, item)]), key=lambda one: one.errors)
        return


def extended(problem: Problem) -> Iterator[Fit]:
    """A known list with more at its end or its start, or with its last or first item gone."""
    wanted = problem.of_kind(list)
    if problem.is_piece or problem.projections:
        return
    bases = (
        [problem.old] if problem.old is not None else [t for t in problem.scope.terms if list in t.kinds and t.cost < 7]
    )
    for base in bases:
        olds: dict[int, list[Json]] = {at: base.values[at] if type(base.values[at]) is list else [] for at in wanted}
        if problem.old is None and sum(map(bool, olds.values())) < 0.5 * len(wanted):
            continue
        whole = (
            base.node if all(type(base.values[at]) is list for at in wanted) else call("default", base.node, lit([]))
        )
        for at_end in (True, False):
            rests = {
                at: items[len(olds[at]) :] if at_end else items[: len(items) - len(olds[at])]
                for at, items in wanted.items()
                if olds[at] == (items[: len(olds[at])] if at_end else items[len(items) - len(olds[at]) :])
            }
            if len(rests) >= (0.85 if problem.old is None else 0.4) * len(wanted) and any(rests.values()):
                part = problem.part(rests, is_piece=True)
                rest = part.solve()
                node = call("+", whole, rest.node) if at_end else call("+", rest.node, whole)
                yield problem.assembled(node, 1 if base is problem.old else base.cost, rests, [(part, rest)])
                if problem.old is None:
                    return
        longest = max(map(len, wanted.values()))
        latest = {at: items[:1] for at, items in wanted.items() if items and items[1:] == olds[at][: longest - 1]}
        if base is problem.old and longest > 1 and len(latest) >= 0.85 * len(wanted):
            # Only the most recent few are kept.
            part = problem.part(latest, is_piece=True)
            rest = part.solve()
            node = call("slice", call("+", rest.node, whole), lit(0), lit(longest))
            yield problem.assembled(node, 3, latest, [(part, rest)])
        if base is problem.old:
            for bounds in ((0, -1), (1, None)):
                yield problem.judge(call("slice", base.node, *map(lit, bounds)), 4)


def columns_holding(problem: Problem, values: Sequence[Json]) -> list[tuple[str, str]]:
    """The tables and fields that hold nearly all of these values."""
    search = problem.scope.search
    texts = spread(list(dict.fromkeys(key_text(value).lower() for value in values)), 40)
    held = Counter(owner for text in texts for owner in search.dataset.owners.get(text, ()))
    usable = [
        (table, path)
        for (table, path), times in held.items()
        if times >= 0.6 * len(texts)
        and NESTED not in path
        and table in search.dataset.tables
        and table not in search.hidden
    ]
    return sorted(usable, key=lambda one: search.penalty(one[0]) - 4 * held[one] / len(texts))


def _paths(items: Sequence[Json]) -> list[str]:
    if any(type(item) is not dict for item in items):
        return [""]
    names = Counter(name for item in items for name, value in item.items() if type(value) in (str, int))
    shared = [name for name, times in names.items() if times == len(items)]
    return sorted(shared, key=lambda name: -len({item[name] for item in items}))[:8]


def _align(wanted: list[Json], pool: list[Json], ours: str, theirs: str) -> list[int] | None:
    """For each wanted item, the place in the pool of the one that it comes from."""
    places: dict[str, list[int]] = defaultdict(list)
    for place, item in enumerate(pool):
        places[key_text(dig(item, theirs))].append(place)
    chosen = []
    for item in wanted:
        left = places.get(key_text(dig(item, ours)))
        if not left:
            return None
        chosen.append(left.pop(next((at for at, place in enumerate(left) if pool[place] == item), 0)))
    return chosen


def _sources(problem: Problem, wanted: dict[int, list[Json]]) -> Iterator[tuple[Term, dict[int, Choice]]]:
    """The lists that the wanted ones could be made from, item by item."""
    scope = problem.scope
    probes = spread([at for at in wanted if wanted[at]], 8)
    items = [item for at in probes for item in wanted[at][:8]]
    own = _paths(items)
    terms = [term for term in problem.terms if term is problem.old or (list in term.kinds and term.cost < 9)]
    terms.sort(key=lambda term: 0 if term is problem.old else term.cost)
    is_varied = len({len(one) for one in wanted.values()}) > 1
    parallel = []
    for term in terms:
        even = [at for at in wanted if type(term.values[at]) is list and len(term.values[at]) == len(wanted[at])]
        if len(even) >= (0.3 if term is problem.old else 0.9) * len(wanted) and (
            is_varied or term is problem.old or term.cost <= NEAR
        ):
            if term is not problem.old and term.cost > 1.5 and max(map(len, wanted.values())) == 1:
                continue
            if operator_of(term.node) == "pluck" and any(dict in map(type, items) for items in wanted.values()):
                continue
            kept = [{*leaves(term.values[at])} <= {*leaves(wanted[at])} for at in spread(even, 30)]
            parallel.append((len(even) / len(wanted) + 0.5 * (sum(kept) > 0.9 * len(kept)), term, even))
    for _, term, even in sorted(parallel, key=lambda one: -one[0])[:2]:
        yield term, {at: Choice(term.values[at], list(range(len(wanted[at])))) for at in even}
    if len(wanted) > 4 and {len(one) for one in wanted.values()} <= ({0, 1} if scope.search.op.writes else {1}):
        return
    if problem.is_piece and scope.search.op.writes and sum(len(one) > 1 for one in wanted.values()) < 0.1 * len(wanted):
        return
    keyed = []
    for term in terms[:40]:
        pools = [term.values[at] for at in probes if type(term.values[at]) is list]
        theirs = _paths([item for pool in pools for item in pool[:8]]) if len(pools) == len(probes) else []
        keyed += [(term, ours, path) for ours in own[:3] for path in theirs]
    for ours in own[:3]:
        for table, path in columns_holding(problem, [dig(item, ours) for item in items])[:2]:
            node = ("rows", "db", table)
            rows = Term(
                node, 2 + scope.search.penalty(table), scope.evaluate(node, wanted), scope.terms[0].ids, table, table
            )
            keyed.append((rows, ours, path))
    done: list[Node] = []
    for term, ours, path in sorted(keyed, key=lambda one: 0 if one[0] is problem.old else one[0].cost):
        scope.search.work += 20 * len(probes)
        is_aligned = sum(_align(wanted[at], term.values[at], ours, path) is not None for at in probes)
        if term.node not in done and is_aligned >= 0.8 * len(probes):
            done.append(term.node)
            lists = {at: term.values[at] for at in wanted if type(term.values[at]) is list}
            aligned = {at: _align(wanted[at], pool, ours, path) for at, pool in lists.items()}
            yield term, {at: Choice(lists[at], chosen) for at, chosen in aligned.items() if chosen is not None}


def derived(problem: Problem) -> Iterator[Fit]:
    wanted, scope = problem.of_kind(list), problem.scope
    if scope.level > 1 or not any(wanted.values()):
        return
    for _, (source, choices) in zip(range(3), _sources(problem, wanted)):
        if scope.search.exhausted:
            return
        query = find_query(problem, source.node, choices, source.table)
        right = [at for at in choices if query.hits[at]]
        if len(right) < 0.3 * len(choices):
            continue
        step = 1 + sum(len(choices[at].chosen) for at in right) // _BODY_EXAMPLES
        made = [
            (at, choices[at].pool[p], item) for at in right[::step] for p, item in zip(choices[at].chosen, wanted[at])
        ]
        cost = query.cost + (0.5 if source is problem.old else source.cost)
        if all(origin == item for _, origin, item in made):
            yield problem.assembled(query.node, cost, right, [])
            continue
        inner = scope.inside([(at, origin) for at, origin, _ in made], source.name, source.table)
        old = inner.term(var(inner.variable), 0.5) if source is problem.old else None
        part = problem.part(dict(enumerate(item for _, _, item in made)), scope=inner, old=old, step=ITEM)
        body = part.solve()
        if query.node[0] == "each" and query.node[3] != TRUE:
            scope.remember(query.node, source.name, source.table)
        yield problem.assembled(mapped(inner.variable, query.node, body.node), cost + 1, right, [(part, body)])


def by_position(problem: Problem) -> Iterator[Fit]:
    wanted = problem.of_kind(list)
    lengths = {len(items) for items in wanted.values()}
    if max(lengths) > (12 if len(lengths) == 1 else 3):
        return
    parts = [
        problem.part({at: items[place] if place < len(items) else ABSENT for at, items in wanted.items()}, step=ITEM)
        for place in range(max(lengths))
    ]
    fits = [part.solve() for part in parts]
    yield problem.assembled(("list", *(fit.node for fit in fits)), 1, wanted, list(zip(parts, fits)))
