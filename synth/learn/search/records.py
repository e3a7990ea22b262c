"""The places in a result that show a table's records: which records, and how each is shown."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from toolfarm.common.values import ABSENT, Json, dig, key_text
from toolfarm.environments.rules.syntax import SPREAD, TRUE, Node, call, get, lit, var, walk
from toolfarm.environments.store.state import Row, State
from toolfarm.synth.learn.dataset import ENTRY, ITEM, Projection
from toolfarm.synth.learn.schema.candidates import BARE, MAP_KEY
from toolfarm.synth.learn.search import lists
from toolfarm.synth.learn.search.objects import solve_fields
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.queries import Choice, find_query, mapped
from toolfarm.synth.learn.search.terms import Fit, spread


def shown(problem: Problem) -> Iterator[Fit]:
    for path, projection in problem.projections.items():
        if not path:
            yield from _single(problem, projection)
        elif path in ((ITEM,), (ENTRY,)):
            yield from _listed(problem, projection, path[0])


def _keys(problem: Problem, projection: Projection, at: int, items: list[Json]) -> list[str] | None:
    """The key of the record that each item shows."""
    seen = [one for one in problem.scope.events[at].observations if one.projection is projection]
    names = [(name, stored) for name, stored in projection.fields.items() if stored in projection.table.key]
    names = [(name, stored) for name, stored in names if name[:1] != "$" or name == MAP_KEY]
    if not names and len(seen) == len(items):
        return [one.key for one in seen]
    keys = {tuple(key_text(one.row.get(stored)) for _, stored in names): one.key for one in seen}
    records = [{BARE: item} if projection.scalar and MAP_KEY not in projection.fields else item for item in items]
    if any(type(record) is not dict for record in records):
        return None
    records = [projection.section.flatten(one) for one in records] if projection.section else records
    found = [keys.get(tuple(key_text(record.get(name)) for name, _ in names)) for record in records]
    return None if None in found else [key for key in found if key is not None]


def _view(projection: Projection, row: Node, names: list[str], variant: str) -> Node:
    def column(name: str) -> Node:
        stored = projection.fields[name]
        if_absent = "!" if (variant, name) in projection.nulls else "" if name in projection.required else "?"
        return lit((name if stored == name else f"{name}={stored}") + if_absent)

    return call("view", row, *map(column, names))


def _expanded(projection: Projection, row: Node, name: str) -> Node:
    """A field that is stored as keys and shown as records."""
    shown, is_mixed = projection.embeds[name]
    stored, is_list = get(row, projection.fields[name]), shown.path[-1] == ITEM
    item = var("part") if is_list else stored
    key = get(item, shown.table.key[0]) if is_mixed else item
    node = _view(
        shown, ("row", "after" if projection.outcome.op.writes else "db", shown.table.name, key), shown.order, ""
    )
    node = ("if", call("exists", key), node, item) if is_mixed or not is_list else node
    return call("default", ("each", "part", stored, TRUE, node), stored) if is_list else node


def _presented(
    problem: Problem, projection: Projection, row: Node, items: dict[int, Json]
) -> tuple[Node, list[tuple[Problem, Fit]]]:
    """The record as this projection shows it. What is shown but not stored is worked out."""
    if projection.scalar and BARE not in projection.fields:
        part = problem.part(items)
        fit = part.solve()
        return fit.node, [(part, fit)]
    if projection.scalar:
        return get(row, projection.fields[BARE]), []
    items = {at: projection.section.flatten(item) for at, item in items.items()} if projection.section else items
    parts = {
        name: problem.part({at: item.get(name, ABSENT) for at, item in items.items()}, name, step=name)
        for name in projection.order
        if name not in projection.fields
    }
    fits = solve_fields(parts)

    def showing(names: list[str], variant: str = "") -> Node:
        pieces: list[Node] = []
        run: list[str] = []
        for name in [*names, ""]:
            if name in projection.fields and name not in projection.embeds:
                run.append(name)
                continue
            pieces += [SPREAD, _view(projection, row, run, variant)] if run else []
            pieces += [lit(name), fits[name].node if name in fits else _expanded(projection, row, name)] if name else []
            run = []
        return pieces[1] if len(pieces) == 2 and pieces[0] == SPREAD else ("dict", *pieces)

    node = showing(projection.order)
    node = call("in_order_of", node, row) if projection.keeps_order else node
    if projection.section:
        inside = [name for name in projection.order if name in projection.section.fields]
        outside = [name for name in projection.order if name not in inside]
        node = ("dict", lit(projection.section.name), showing(inside), SPREAD, showing(outside))
    if projection.variants:
        argument, by_value = projection.variants
        given = get(var("args"), argument)
        for value, names in by_value.items():
            if names != projection.order:
                test = call("alike", given, lit(value)) if value else call("not", call("exists", given))
                node = ("if", test, showing(names, value), node)
    return node, [(parts[name], fits[name]) for name in parts]


def _current(projection: Projection, row: Node) -> Node:
    """The same record after the call's changes."""
    key = row[3:] if row[0] == "row" else [get(row, name) for name in projection.table.key]
    return ("row", "after", projection.table.name, *key)


def _single(problem: Problem, projection: Projection) -> Iterator[Fit]:
    scope, table = problem.scope, projection.table
    items = {at: problem.wanted[at] for at in problem.live if projection.scalar or type(problem.wanted[at]) is dict}
    keys = {at: found[0] for at, item in items.items() if (found := _keys(problem, projection, at, [item]))}
    if not keys or table.name in scope.search.hidden:
        return

    def right(rows: list[Json]) -> list[int]:
        return [at for at, key in keys.items() if type(rows[at]) is dict and table.spec.key_of(rows[at]) == key]

    options = [(term.node, term.cost, right(term.values)) for term in scope.terms if term.table == table.name]
    if not any(len(examples) == len(keys) for _, _, examples in options):
        options += [
            (node, cost, right(scope.evaluate(node, keys))) for node, cost in _finders(problem, projection, keys)
        ]
    if not options:
        return
    row, cost, examples = min(options, key=lambda option: option[1] - 3 * len(option[2]))
    if projection.outcome.op.writes and len(right(scope.evaluate(_current(projection, row), examples))) >= 0.5 * len(
        examples
    ):
        row = _current(projection, row)
    elif projection.outcome.op.writes and not projection.scalar:
        # A record on its way out may be shown changed, and no stored record ever holds that change.
        rows = scope.evaluate(row, examples)
        fields = {
            name: stored
            for name, stored in projection.fields.items()
            if name in projection.embeds or any(items[at].get(name) in (None, rows[at].get(stored)) for at in examples)
        }
        projection = dataclasses.replace(projection, fields=fields) if len(examples) > 2 else projection
    scope.learn(row, 1.5, name=table.name, table=table.name, limit=150)
    scope.search.found += [row] * (row not in scope.search.found and scope.parent is None)
    node, parts = _presented(problem, projection, row, {at: items[at] for at in examples})
    if parts and any(type(problem.wanted[at]) is not dict for at in problem.live):
        node = ("if", call("exists", row), node, lit(ABSENT))
    yield (
        problem.judge(projection.window(node), cost)
        if projection.window
        else problem.assembled(node, cost, examples, parts)
    )


def _finders(problem: Problem, projection: Projection, keys: dict[int, str]) -> Iterator[tuple[Node, float]]:
    """Ways to a record that no term holds: by a key that is worked out, or as the first that a query finds."""
    table = projection.table
    when = "after" if projection.outcome.op.writes else "db"
    rows = {at: row for at, key in keys.items() if (row := _state(problem, at, when).get(table.name, key))}
    if not rows:
        return
    if table.is_view:
        arguments = {stored: name[1:] for name, stored in projection.fields.items() if name[:1] == "$"}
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
        if len(rows) > 0.5 * len(wanted) and not scope.search.dataset.tables[table].is_log:
            first = _first(problem, table, rows)
            node = first.node
            for name in path.split("."):
                node = get(node, name)
            if first.hits.sum() > 0.8 * len(rows):
                scope.remember(first.node, table, table)
            yield problem.judge(node, first.cost + 2)


def _listed(problem: Problem, projection: Projection, step: str) -> Iterator[Fit]:
    scope, table = problem.scope, projection.table.name
    wanted = problem.of_kind(list)
    if step == ENTRY:
        wanted = {
            at: [{**({BARE: value} if projection.scalar else value), MAP_KEY: key} for key, value in one.items()]
            for at, one in problem.of_kind(dict).items()
        }
    keys = {at: found for at, items in wanted.items() if (found := _keys(problem, projection, at, items)) is not None}
    sources: list[Node] = [("rows", "db", table)]
    if projection.outcome.op.writes:
        after = ("rows", "after", table)
        sources = [call("without", after, sources[0]), after, *sources]
    given = [term for term in scope.terms if list in term.kinds and not term.table and term.cost < 6]
    given = [term for term in given if ("rows", "db", table) not in walk(term.node)]
    for source in sources + _looked_up(problem, projection, given, keys):
        pools, choices = scope.evaluate(source, keys), {}
        for at, chosen in keys.items():
            places = {projection.table.spec.key_of(row): p for p, row in enumerate(pools[at] or ())}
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
        if any(field not in projection.fields for field in projection.order):
            made = spread(made, 200)
            inner = scope.inside([(at, row) for at, row, _ in made], table, table)
            part = problem.part({}, scope=inner, step=step)
        row = (
            _current(projection, var(name))
            if source == sources[-1] and _is_kept(problem, projection, keys)
            else var(name)
        )
        body, parts = _presented(part, projection, row, {number: item for number, (_, _, item) in enumerate(made)})
        if step == ENTRY:
            body = (
                "dict",
                lit("key"),
                get(row, projection.fields.get(MAP_KEY, projection.table.key[-1])),
                lit("value"),
                body,
            )
        node = mapped(name, query.node, body)
        yield problem.assembled(call("object", node) if step == ENTRY else node, query.cost, right, parts)


def _is_kept(problem: Problem, projection: Projection, keys: dict[int, list[str]]) -> bool:
    """Whether a write shows records that still exist after it."""
    kept = [problem.scope.runs[at].after.get(projection.table.name, key) for at, some in keys.items() for key in some]
    return projection.outcome.op.writes and any(kept)


def _looked_up(problem: Problem, projection: Projection, given: list[Json], keys: dict[int, list[str]]) -> list[Node]:
    """The records that a list of keys names, in that list's order."""
    probes = spread([at for at in keys if keys[at]], 8)
    name, when = (
        f"item{problem.scope.level + 1 if problem.scope.level else ''}",
        "after" if projection.outcome.op.writes else "db",
    )
    sources = []
    for term in given if len(projection.table.key) == 1 and probes else ():
        first = next((value[0] for at in probes if type(value := term.values[at]) is list and value), None)
        for path in first if type(first) is dict else [""]:
            named = {
                at: {key_text(dig(item, path)) for item in term.values[at] or ()}
                for at in probes
                if type(term.values[at]) is list
            }
            if sum(set(keys[at]) <= some for at, some in named.items()) > 0.7 * len(probes):
                key = get(var(name), path) if path else var(name)
                sources.append(mapped(name, term.node, ("row", when, projection.table.name, key), merge=False))
    return sources[:2]
