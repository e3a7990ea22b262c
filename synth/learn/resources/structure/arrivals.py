"""Records and values that come from outside when a record is made, as a page's title does with its bookmark.

Nothing can predict them. But where the new record's key is an argument, a call that gives the same key again can be
given what arrived the first time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from toolfarm.common.times import seconds
from toolfarm.environments.rules.syntax import SPREAD, Block, call, get, lit, var
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.lookups import links
from toolfarm.synth.learn.resources.schema import Effect, Resource, Service
from toolfarm.synth.learn.resources.values.questions import is_clock
from toolfarm.synth.learn.resources.world import present


def find_arrivals(service: Service) -> None:
    """The children of a record that a call made were not there before it, even if no tool makes such records."""
    makers = {effect.resource: effect for _, effect in service.effects() if effect.kind == "create"}
    for link in links(service):
        effect, role = makers.get(link.parent), link.column.role
        if effect is None or link.child in makers or link.column.many or role is None:
            continue
        made = {(event.trace, row.get(role.column)): event for event, row in effect.made.items()}
        old = {one.key for one in link.child.observations if one.event.clean}
        first: dict[Key, Row] = {}
        seen: set[tuple[int, Key]] = set()
        for one in [one for one in link.child.observations if one.key not in old]:
            parent = one.row.get(link.column.name)
            event = made.get((one.event.trace, parent)) if type(parent) in (str, int) else None
            if event is not None and event.index <= one.event.index and (one.event.trace, one.key) not in seen:
                first.setdefault(one.key, one.row)
            seen.add((one.event.trace, one.key))
        if first:
            service.excluded |= {(link.child, key) for key in first}
            effect.arrivals.append((link.child, link.column.name, role.column, first))


def exclude_latecomers(service: Service) -> None:
    """A record that says it was made after the first one that a recorded call made was not there at the start."""

    def made_at(row: Row) -> list[float]:
        return [seconds(value) for name, value in row.items() if priors.is_creation_time(name) and is_clock(value)]

    made = [row for _, effect in service.effects() for row in effect.made.values()]
    start = min((max(times) for times in map(made_at, made) if times), default=math.inf)
    for resource in service.resources:
        old = {one.key for one in resource.observations if one.event.clean}
        rows = {one.key: one.row for one in reversed(resource.observations) if one.key not in old}
        service.excluded |= {(resource, key) for key, row in rows.items() if min(made_at(row), default=0) >= start}


def table_of(resource: Resource) -> str:
    return f"arriving_{resource.name}"


def arrival_tables(service: Service) -> Iterator[tuple[TableSpec, dict[Key, Row]]]:
    for _, effect in service.effects():
        found = [(child, rows) for child, _, _, rows in effect.arrivals]
        for resource, rows in found + [(effect.resource, effect.fetched)] * bool(effect.fetched):
            spec = TableSpec(table_of(resource), resource.key, incidental=True, complete=False)
            yield spec, {key: present(row) for key, row in rows.items()}


def arrival_statements(effect: Effect) -> Block:
    """They follow the statement that names the new record."""
    row, resource = var(effect.name), effect.resource
    statements: Block = []
    if effect.fetched:
        recorded = ("row", "db", table_of(resource), *(get(row, name) for name in resource.key))
        statements.append(("let", effect.name, ("dict", SPREAD, row, SPREAD, recorded)))
    for child, column, parent_column, _ in effect.arrivals:
        own = call("select", ("rows", "db", table_of(child)), lit(column), get(row, parent_column))
        statements.append(("for", "arrival", own, [("put", child.name, var("arrival"))]))
    return statements
