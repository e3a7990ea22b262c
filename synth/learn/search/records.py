"""The places in a result that show a table's records: which records, and how each is shown."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from toolfarm.environments.rules.syntax import SPREAD, TRUE, Node, call, get, lit, var, walk
from toolfarm.environments.state import Row, State
from toolfarm.environments.values import ABSENT, dig, key_text
from toolfarm.replay.trace import Json
from toolfarm.synth.learn.search import lists
from toolfarm.synth.learn.search.objects import solve_fields
from toolfarm.synth.learn.search.problem import Fit, Problem
from toolfarm.synth.learn.search.queries import Choice, find_query, mapped
from toolfarm.synth.learn.search.terms import spread
from toolfarm.synth.learn.spots import BARE, MAP_KEY
from toolfarm.synth.learn.study import ENTRY, ITEM, Site


def shown(problem: Problem) -> Iterator[Fit]:
    for path, site in problem.sites.items():
        if not path:
            yield from _single(problem, site)
        elif path in ((ITEM,), (ENTRY,)):
            yield from _listed(problem, site, path[0])


def _keys(problem: Problem, site: Site, at: int, items: list[Json]) -> list[str] | None:
    """The key of the record that each item shows."""
    seen = [one for one in problem.scope.events[at].sightings if one.site is site]
    names = [(name, stored) for name, stored in site.fields.items() if stored in site.table.key]
    names = [(name, stored) for name, stored in names if name[:1] != "$" or name == MAP_KEY]
    if not names and len(seen) == len(items):
        return [one.key for one in seen]
    keys = {tuple(key_text(one.row.get(stored)) for _, stored in names): one.key for one in seen}
    records = [{BARE: item} if site.scalar and MAP_KEY not in site.fields else item for item in items]
    if any(type(record) is not dict for record in records):
        return None
    records = [site.section.flatten(one) for one in records] if site.section else records
    found = [keys.get(tuple(key_text(record.get(name)) for name, _ in names)) for record in records]
    return None if None in found else [key for key in found if key is not None]


def _view(site: Site, row: Node, names: list[str], variant: str) -> Node:
    def column(name: str) -> Node:
        stored = site.fields[name]
        if_absent = "!" if (variant, name) in site.nulls else "" if name in site.required else "?"
        return lit((name if stored == name else f"{name}={stored}") + if_absent)

    return call("view", row, *map(column, names))


def _expanded(site: Site, row: Node, name: str) -> Node:
    """A field that is stored as keys and shown as records."""
    shown, is_mixed = site.embeds[name]
    stored, is_list = get(row, site.fields[name]), shown.path[-1] == ITEM
    item = var("part") if is_list else stored
    key = get(item, shown.table.key[0]) if is_mixed else item
    node = _view(shown, ("row", "after" if site.outcome.op.writes else "db", shown.table.name, key), shown.order, "")
    node = ("if", call("exists", key), node, item) if is_mixed or not is_list else node
    return call("default", ("each", "part", stored, TRUE, node), stored) if is_list else node


def _presented(
    problem: Problem, site: Site, row: Node, items: dict[int, Json]
) -> tuple[Node, list[tuple[Problem, Fit]]]:
    """The record as this site shows it. What is shown but not stored is worked out."""
    if site.scalar and BARE not in site.fields:
        part = problem.part(items)
        fit = part.solve()
        return fit.node, [(part, fit)]
    if site.scalar:
        return get(row, site.fields[BARE]), []
    items = {at: site.section.flatten(item) for at, item in items.items()} if site.section else items
    parts = {
        name: problem.part({at: item.get(name, ABSENT) for at, item in items.items()}, name, step=name)
        for name in site.order
        if name not in site.fields
    }
    fits = solve_fields(parts)

    def showing(names: list[str], variant: str = "") -> Node:
        pieces: list[Node] = []
        run: list[str] = []
        for name in [*names, ""]:
            if name in site.fields and name not in site.embeds:
                run.append(name)
                continue
            pieces += [SPREAD, _view(site, row, run, variant)] if run else []
            pieces += [lit(name), fits[name].node if name in fits else _expanded(site, row, name)] if name else []
            run = []
        return pieces[1] if len(pieces) == 2 and pieces[0] == SPREAD else ("dict", *pieces)

    node = showing(site.order)
    node = call("in_order_of", node, row) if site.keeps_order else node
    if site.section:
        inside = [name for name in site.order if name in site.section.fields]
        outside = [name for name in site.order if name not in inside]
        node = ("dict", lit(site.section.name), showing(inside), SPREAD, showing(outside))
    if site.variants:
        argument, by_value = site.variants
        given = get(var("args"), argument)
        for value, names in by_value.items():
            if names != site.order:
                test = call("alike", given, lit(value)) if value else call("not", call("exists", given))
                node = ("if", test, showing(names, value), node)
    return node, [(parts[name], fits[name]) for name in parts]


def _current(site: Site, row: Node) -> Node:
    """The same record after the call's changes."""
    key = row[3:] if row[0] == "row" else [get(row, name) for name in site.table.key]
    return ("row", "after", site.table.name, *key)


def _single(problem: Problem, site: Site) -> Iterator[Fit]:
    scope, table = problem.scope, site.table
    items = {at: problem.wanted[at] for at in problem.live if site.scalar or type(problem.wanted[at]) is dict}
    keys = {at: found[0] for at, item in items.items() if (found := _keys(problem, site, at, [item]))}
    if not keys or table.name in scope.search.hidden:
        return

    def right(rows: list[Json]) -> list[int]:
        return [at for at, key in keys.items() if type(rows[at]) is dict and table.spec.key_of(rows[at]) == key]

    options = [(term.node, term.cost, right(term.values)) for term in scope.terms if term.table == table.name]
    if not any(len(examples) == len(keys) for _, _, examples in options):
        options += [(node, cost, right(scope.evaluate(node, keys))) for node, cost in _finders(problem, site, keys)]
    if not options:
        return
    row, cost, examples = min(options, key=lambda option: option[1] - 3 * len(option[2]))
    if site.outcome.op.writes and len(right(scope.evaluate(_current(site, row), examples))) >= 0.5 * len(examples):
        row = _current(site, row)
    elif site.outcome.op.writes and not site.scalar:
        # A record on its way out may be shown changed, and no stored record ever holds that change.
        rows = scope.evaluate(row, examples)
        fields = {
            name: stored
            for name, stored in site.fields.items()
            if name in site.embeds or any(items[at].get(name) in (None, rows[at].get(stored)) for at in examples)
        }
        site = dataclasses.replace(site, fields=fields) if len(examples) > 2 else site
    scope.learn(row, 1.5, name=table.name, table=table.name, limit=150)
    scope.search.found += [row] * (row not in scope.search.found and scope.parent is None)
    node, parts = _presented(problem, site, row, {at: items[at] for at in examples})
    if parts and any(type(problem.wanted[at]) is not dict for at in problem.live):
        node = ("if", call("exists", row), node, lit(ABSENT))
    yield problem.judge(site.window(node), cost) if site.window else problem.assembled(node, cost, examples, parts)


def _finders(problem: Problem, site: Site, keys: dict[int, str]) -> Iterator[tuple[Node, float]]:
    """Ways to a record that no term holds: by a key that is worked out, or as the first that a query finds."""
    table = site.table
    when = "after" if site.outcome.op.writes else "db"
    rows = {at: row for at, key in keys.items() if (row := _state(problem, at, when).get(table.name, key))}
    if not rows:
        return
    if table.is_view:
        arguments = {stored: name[1:] for name, stored in site.fields.items() if name[:1] == "$"}
        if all(name in arguments for name in table.key):
            yield ("row", when, table.name, *(get(var("args"), arguments[name]) for name in table.key)), 1
            return
    if when == "after" or not table.key:
        fits = [
            problem.part({at: row.get(name, ABSENT) for at, row in rows.items()}, name).solve() for name in table.key
        ]
        yield ("row", when, table.name, *(fit.node for fit in fits)), 1 + sum(fit.cost for fit in fits)
    if table.key and when == "db":
        found = _first(problem, table.name, rows)
        yield found.node, found.cost


def _state(problem: Problem, at: int, when: str) -> State:
    run = problem.scope.runs[at]
    return run.db if when == "db" else run.after


def _first(problem: Problem, table: str, rows: dict[int, Row]) -> Fit:
    pools = {at: list(problem.scope.runs[at].db.rows(table).values()) for at in rows}
    choices = {
        at: Choice(pool, [next(p for p, row in enumerate(pool) if row is rows[at])]) for at, pool in pools.items()
    }
    query = find_query(problem, ("rows", "db", table), choices, table, first=True)
    return query._replace(node=get(query.node, 0))


def picked(problem: Problem) -> Iterator[Fit]:
    """A bare value that is the key of the one record that a query finds."""
    wanted, scope = problem.of_kind(str, int), problem.scope
    if problem.depth or scope.level or problem.is_piece or scope.search.op.writes or len(set(wanted.values())) < 2:
        return
    for table, path in lists.columns_holding(problem, list(wanted.values()))[:2]:
        found = {at: scope.runs[at].db.having(table, path, value) for at, value in wanted.items()}
        rows = {at: some[0] for at, some in found.items() if len(some) == 1}
        if len(rows) > 0.5 * len(wanted) and not scope.search.study.tables[table].is_log:
            first = _first(problem, table, rows)
            node = first.node
            for name in path.split("."):
                node = get(node, name)
            if first.hits.sum() > 0.8 * len(rows):
                scope.remember(first.node, table, table)
            yield problem.judge(node, first.cost + 2)


def _listed(problem: Problem, site: Site, step: str) -> Iterator[Fit]:
    scope, table = problem.scope, site.table.name
    wanted = problem.of_kind(list)
    if step == ENTRY:
        wanted = {
            at: [{**({BARE: value} if site.scalar else value), MAP_KEY: key} for key, value in one.items()]
            for at, one in problem.of_kind(dict).items()
        }
    keys = {at: found for at, items in wanted.items() if (found := _keys(problem, site, at, items)) is not None}
    sources: list[Node] = [("rows", "db", table)]
    if site.outcome.op.writes:
        after = ("rows", "after", table)
        sources = [call("without", after, sources[0]), after, *sources]
    given = [term for term in scope.terms if list in term.kinds and not term.table and term.cost < 6]
    given = [term for term in given if ("rows", "db", table) not in walk(term.node)]
    for source in sources + _looked_up(problem, site, given, keys):
        pools, choices = scope.evaluate(source, keys), {}
        for at, chosen in keys.items():
            places = {site.table.spec.key_of(row): p for p, row in enumerate(pools[at] or ())}
            if all(key in places for key in chosen):
                choices[at] = Choice(pools[at] or [], [places[key] for key in chosen])
        if len(choices) < 0.5 * len(keys) or not choices or scope.search.exhausted:
            continue
        query = find_query(problem, source, choices, table)
        right = [at for at in choices if query.hits[at]]
        if not problem.depth and len(right) > 0.6 * len(choices):
            scope.remember(query.node, problem.name or table, table)
        made = [(at, choices[at].pool[p], item) for at in choices for p, item in zip(choices[at].chosen, wanted[at])]
        name = f"item{scope.level + 1 if scope.level else ''}"
        part = problem.part({}, step=step)
        if any(field not in site.fields for field in site.order):
            made = spread(made, 200)
            inner = scope.inside([(at, row) for at, row, _ in made], table, table)
            part = problem.part({}, scope=inner, step=step)
        row = _current(site, var(name)) if source == sources[-1] and _is_kept(problem, site, keys) else var(name)
        body, parts = _presented(part, site, row, {number: item for number, (_, _, item) in enumerate(made)})
        if step == ENTRY:
            body = ("dict", lit("key"), get(row, site.fields.get(MAP_KEY, site.table.key[-1])), lit("value"), body)
        node = mapped(name, query.node, body)
        yield problem.assembled(call("object", node) if step == ENTRY else node, query.cost, right, parts)


def _is_kept(problem: Problem, site: Site, keys: dict[int, list[str]]) -> bool:
    """Whether a write shows records that still exist after it."""
    kept = [problem.scope.runs[at].after.get(site.table.name, key) for at, some in keys.items() for key in some]
    return site.outcome.op.writes and any(kept)


def _looked_up(problem: Problem, site: Site, given: list[Json], keys: dict[int, list[str]]) -> list[Node]:
    """The records that a list of keys names, in that list's order."""
    probes = spread([at for at in keys if keys[at]], 8)
    name, when = (
        f"item{problem.scope.level + 1 if problem.scope.level else ''}",
        "after" if site.outcome.op.writes else "db",
    )
    sources = []
    for term in given if len(site.table.key) == 1 and probes else ():
        first = next((value[0] for at in probes if type(value := term.values[at]) is list and value), None)
        for path in first if type(first) is dict else [""]:
            named = {
                at: {key_text(dig(item, path)) for item in term.values[at] or ()}
                for at in probes
                if type(term.values[at]) is list
            }
            if sum(set(keys[at]) <= some for at, some in named.items()) > 0.7 * len(probes):
                key = get(var(name), path) if path else var(name)
                sources.append(mapped(name, term.node, ("row", when, site.table.name, key), merge=False))
    return sources[:2]
