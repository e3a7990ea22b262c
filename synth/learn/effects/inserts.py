"""The records that a write makes."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.syntax import Node, call, get, lit, negate, operator_of, variables, walk
from toolfarm.synth.learn.dataset import UNKNOWN, RowId, Table, texts_in
from toolfarm.synth.learn.effects.edits import Edit
from toolfarm.synth.learn.schema import trees
from toolfarm.synth.learn.search.conditions import separate
from toolfarm.synth.learn.search.problem import Problem, present
from toolfarm.synth.learn.search.scope import UNSEEN, Scope
from toolfarm.synth.learn.search.solver import solve
from toolfarm.synth.learn.search.terms import NEAR, Fit
from toolfarm.synth.learn.state.tracking import History


def inserts(scope: Scope, examples: list[int], history: History) -> Iterator[Edit]:
    born: dict[str, dict[int, list[RowId]]] = defaultdict(dict)
    for at in examples:
        for place in dict.fromkeys(scope.events[at].born):
            if not trees.is_implied(history.dataset, scope.events[at], place):
                born[place[0]].setdefault(at, []).append(place)
    for name, made in sorted(born.items(), key=lambda one: -len(one[1])):
        table = history.dataset.tables.get(name)
        if table is None or len(made) < min(4, 0.06 * len(examples)):
            continue
        batch = _batch(scope, table, made, history)
        if batch is not None:
            yield batch
            continue
        for slot in _slots(scope, made):
            edit = _insert(scope, table, slot, history)
            edit.condition = _condition(scope, examples, table, slot)
            yield edit


def _slots(scope: Scope, made: dict[int, list[RowId]]) -> list[dict[int, RowId]]:
    """Several records of one table are told apart by where the result shows them, or else by their order."""
    slots: dict[Json, dict[int, RowId]] = defaultdict(dict)
    for at, places in made.items():
        paths = {one.place: one.projection.path for one in scope.events[at].observations}
        unshown = [place for place in places if place not in paths]
        for place in places:
            slots[paths[place] if place in paths else unshown.index(place)].setdefault(at, place)
    most = max(map(len, slots.values()))
    return [slot for slot in slots.values() if len(slot) >= 0.3 * most][:4]


def _batch(scope: Scope, table: Table, made: dict[int, list[RowId]], history: History) -> Edit | None:
    """A record for each item of a list argument."""
    for source in scope.near(list):
        pairs: list[tuple[int, Json]] = []
        places: dict[int, RowId] = {}
        for at, born in made.items():
            rows = {
                one: texts_in([v for f in table.fields if present(v := history.after(scope.events[at], one, f))])
                for one in born
            }
            for item in source.values[at] if type(source.values[at]) is list else ():
                own = texts_in(item)
                best = max(rows, key=lambda one: len(own & rows[one]), default=None)
                if best is not None and own and len(own & rows[best]) >= 0.7 * len(own):
                    places[len(pairs)] = best
                    del rows[best]
                pairs.append((at, item))
        several = sum(count > 1 for count in Counter(pairs[number][0] for number in places).values())
        is_keyed = sum(place[1].split(" | ")[-1] in texts_in(pairs[number][1]) for number, place in places.items())
        if len(places) >= 0.7 * sum(map(len, made.values())) and (
            several > 0.05 * len(made) or is_keyed > 0.8 * len(places)
        ):
            inner = scope.inside(pairs, source.name)
            _advance(inner, table, places, history)
            edit = _insert(inner, table, places, history)
            edit.loop = source.node
            return edit
    return None


def _advance(inner: Scope, table: Table, places: dict[int, RowId], history: History) -> None:
    """Let each turn of the loop see the records that earlier turns made."""
    for number, run in enumerate(inner.runs):
        if number and inner.origin[number - 1] == inner.origin[number]:
            run.after = inner.runs[number - 1].after.fork()
            if (place := places.get(number - 1)) is not None:
                run.after.put(*place, {name: history.after(inner.events[number], place, name) for name in table.key})


def _insert(scope: Scope, table: Table, places: dict[int, RowId], history: History) -> Edit:
    def problem(name: str) -> Problem:
        wanted = [
            history.after(event, places[at], name) if at in places else UNKNOWN for at, event in enumerate(scope.events)
        ]
        return Problem(scope, wanted, solve, name)

    fields = history.field_order(table, [(scope.events[at], place) for at, place in places.items()])
    parts = {name: problem(name) for name in dict.fromkeys((*fields, *table.key)) if name not in table.derived}
    parts = {name: part for name, part in parts.items() if any(part.wanted[at] is not ABSENT for at in part.live)}
    _offer_counters(scope, table, parts)
    edit = Edit(scope, table, parts)
    for name in table.key:
        if name not in parts:
            continue
        scope.search.allow()
        fit = edit.fits[name] = _key(parts[name], table)
        if any(node[0] == "rows" or node[:2] in (("call", "added"), ("call", "fresh")) for node in walk(fit.node)):
            made = scope.evaluate(fit.node)
            values = [made[at] if value is UNKNOWN else value for at, value in enumerate(parts[name].wanted)]
            edit.fits[name] = fit._replace(node=scope.mint(fit.node, values, name, cost=1))
    return edit


def _key(part: Problem, table: Table) -> Fit:
    """A call that makes a record on the side numbers it as the calls do that show what they made."""
    op = part.scope.search.op
    others = [
        projection.outcome
        for projection in table.projections
        if projection.outcome.op.writes and projection.outcome.op is not op
    ]
    if not any(projection.outcome.op is op for projection in table.projections):
        for outcome in sorted(others, key=lambda one: -len(one.events)):
            counters = {one[1]: one[2] for one in outcome.effects if one[0] == "let" and not variables(one[2])}
            rows = [node[2] for node in walk(outcome.effects) if node[:2] == ("put", table.name)]
            keys = [row[at + 1] for row in rows for at in range(1, len(row) - 1, 2) if row[at] == lit(part.name)]
            for node in [counters[key[1]] for key in keys if key[0] == "var" and key[1] in counters]:
                if (fit := part.judge(node, 2)).errors < 0.5 * len(part.live):
                    return fit._replace(errors=0)
    return _counted(part.solve(), table, part.scope)


def _counted(fit: Fit, table: Table, scope: Scope) -> Fit:
    """A new key that was always the same number is the first of a series, in traces that each made one record."""
    found = re.fullmatch(r"(\D*)(\d{1,9})", str(fit.node[1])) if fit.node[0] == "lit" and len(table.key) == 1 else None
    if found is None:
        return fit
    node = call("+", call("added", lit(table.name), *[lit(True)] * bool(scope.level)), lit(int(found[2])))
    is_text = type(fit.node[1]) is str
    return fit._replace(
        node=call("text", lit(found[1]), call("spell", node, lit(f"0{len(found[2])}d"))) if is_text else node
    )


def reuse(edit: Edit) -> None:
    """Where a repeated call gets the same new id, the record is made only if there is none with some field's value."""
    scope, table = edit.scope, edit.table
    key = edit.fits.get(table.key[0]) if len(table.key) == 1 and edit.base is None and edit.loop is None else None
    if key is None or key.node[0] != "var" or key.node[1] not in scope.search.mints:
        return
    maker, loop = scope.search.mints[key.node[1]]
    ids = [run.names.get(key.node[1], UNSEEN) for run in scope.runs]
    seen = [at for at, made in enumerate(ids) if not str(made).startswith(UNSEEN) and scope.events[at].wrote]
    pairs = [(a, b) for a, b in combinations(seen, 2) if scope.events[a].trace == scope.events[b].trace]
    if operator_of(maker) != "fresh" or not any(ids[a] == ids[b] for a, b in pairs):
        return
    for name, fit in edit.fits.items():
        values = scope.evaluate(fit.node)
        if variables(fit.node) == {"args"} and all((values[a] == values[b]) == (ids[a] == ids[b]) for a, b in pairs):
            found = get(call("select", ("rows", "db", table.name), lit(name), fit.node), 0)
            scope.search.mints[key.node[1]] = call("default", get(found, table.key[0]), maker), loop
            edit.condition = negate(call("exists", found))
            return


def _is_twin(first: Table, second: Table) -> bool:
    """Tables with the same key and fields may take their ids from one sequence."""
    return len(first.key) == 1 and first.key == second.key and first.fields.keys() == second.fields.keys()


def _offer_counters(scope: Scope, table: Table, parts: dict[str, Problem]) -> None:
    when = "after" if scope.level else "db"
    rows = ("rows", when, table.name)
    scope.learn(call("added", lit(table.name), *[lit(True)] * bool(scope.level)), 2, limit=1)
    scope.learn(call("len", rows), 3, limit=1)
    for other in scope.search.dataset.tables.values():
        if other is not table and other.service == table.service and _is_twin(other, table):
            counts = (call("added", lit(one.name), *[lit(True)] * bool(scope.level)) for one in (table, other))
            scope.learn(call("+", *counts), 2.5, limit=1)
    groups = [term for term in scope.terms if term.table == table.name and list in term.kinds and term.cost < 5][:3]
    for name, part in parts.items():
        values = part.of_kind(int, str)
        is_numbered = bool(values) and all(
            str(value)[-1:].isdigit() and len(str(value)) < 24 for value in values.values()
        )
        if is_numbered and (name in table.key or int in map(type, values.values())):
            for source, cost in [(rows, 4.8), *((term.node, term.cost + 1) for term in groups)]:
                scope.learn(call("highest", source, lit(name)), cost, name=name, limit=1)


def _condition(scope: Scope, examples: list[int], table: Table, places: dict[int, RowId]) -> Node | None:
    """Where results do not show the record, its absence from some calls is weak evidence: it may not have been read."""
    yes, no = np.zeros(scope.size, dtype=bool), np.zeros(scope.size, dtype=bool)
    no[examples] = True
    yes[list(places)], no[list(places)] = True, False
    shown = sum(any(one.place == place for one in scope.events[at].observations) for at, place in places.items())
    if shown > 0.8 * len(places):
        found = separate(scope, yes, no) if no.sum() > 0.04 * len(places) else None
        return found.node if found else None
    best, strongest = None, 9.0
    for term in scope.terms:
        if variables(term.node) <= {"args"} and (term.cost <= NEAR or (term.table == table.name and term.cost < 6)):
            truth = np.array(list(map(bool, term.values)), dtype=bool)
            for node, holds in [(term.node, truth)] * (term.cost <= NEAR) + [(negate(term.node), ~truth)] * bool(
                term.table
            ):
                if holds[yes].all():
                    rate = yes.sum() / (1 + (holds & (yes | no)).sum())
                    strength = -math.log2(1 - rate) * (no & ~holds).sum() - term.cost
                    best, strongest = (node, strength) if strength > strongest else (best, strongest)
    return best
