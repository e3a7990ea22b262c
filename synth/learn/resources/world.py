"""Estimate the initial records, and the state at every call."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.environments.rules.compiler import Expression, expression
from toolfarm.environments.rules.run import UNSURE, Run, Unanswerable
from toolfarm.environments.rules.syntax import arguments_used, walk
from toolfarm.environments.store.state import Base, Key, Row, State, TableSpec
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.resources.lookups import named
from toolfarm.synth.learn.resources.schema import (
    Effect,
    Membership,
    Observation,
    Resource,
    Service,
    value_at,
)

_CLEAN, _UNTOUCHED, _UNDONE, _TOUCHED = range(4)
_Votes = dict[str, list[tuple[int, Json]]]


def evaluate(compiled: Expression, state: State, names: dict[str, Json]) -> Json:
    try:
        return compiled(Run(state, names))
    except Unanswerable:
        return ABSENT


def estimate_initial_rows(service: Service) -> None:
    """Each column of a record that no call made starts with the first value that was seen of it."""
    votes: dict[tuple[Resource, Key], _Votes] = defaultdict(dict)
    for trace in service.traces:
        made: set[tuple[Resource, Key]] = set()
        assigned: dict[tuple[Resource, Key], set[str]] = defaultdict(set)
        seen: dict[tuple[Resource, Key], set[str]] = defaultdict(set)
        for event in trace:
            for effect in service.tools[event.op].effects:
                if event in effect.made:
                    made.add((effect.resource, effect.resource.key_of(effect.made[event])))
            for record, names in service.assigned.get(event, {}).items():
                assigned[record] |= names
            for one in service.observations[event]:
                record = one.resource, one.key
                if record in made or record in service.excluded or seen[record] >= one.row.keys():
                    continue
                for name in [name for name in one.row if name not in seen[record]]:
                    rank = _CLEAN if event.clean else _TOUCHED if name in assigned[record] else _UNTOUCHED
                    value, edits = one.row[name], service.edited.get((event.trace, *record, name))
                    if rank == _TOUCHED and edits and type(value) is list:
                        rank, value = _UNDONE, _undone(value, [edit[1:] for edit in edits if edit[0] <= event.index])
                    votes[record].setdefault(name, []).append((rank, value))
                seen[record] |= one.row.keys()
    service.rows = {resource.name: {} for resource in service.resources}
    service.certain = {}
    for (resource, key), columns in votes.items():
        if all(name in columns for name in resource.key):
            service.rows[resource.name][key] = {name: _winner(found) for name, found in columns.items()}
            service.certain[resource, key] = {name for name, found in columns.items() if min(r for r, _ in found) == 0}
    for (resource, key), columns in votes.items():
        overwritten = [name for name, found in columns.items() if all(rank == _TOUCHED for rank, _ in found)]
        if overwritten and key in service.rows[resource.name]:
            _guess_earlier(service.rows[resource.name], key, overwritten)
    _add_members(service)
    _add_deleted_links(service)
    for resource in service.resources:
        rows = service.rows[resource.name]
        service.rows[resource.name] = {key: rows[key] for key in _stored_order(service, resource, rows)}


def _undone(items: list[Json], edits: list[tuple[bool, Json]]) -> list[Json]:
    """A list as it was before these items were added or removed. Callers seldom add what is there already."""
    for is_added, item in reversed(edits):
        items = [one for one in items if one != item] + [item] * (not is_added)
    return items


def _winner(votes: list[tuple[int, Json]]) -> Json:
    best = min(rank for rank, _ in votes)
    values = [value for rank, value in votes if rank == best]
    return values[0] if values.count(values[0]) * 2 >= len(values) else max(values, key=values.count)


def _guess_earlier(rows: dict[Key, Row], key: Key, names: list[str]) -> None:
    """A value that was only seen once a write had set it was most likely another before: the column's usual one."""
    row = rows[key]
    for name in names:
        others = [other[name] for other in list(rows.values())[:200] if name in other and other[name] != row[name]]
        usual = max(others, key=others.count, default=row[name])
        if 2 * others.count(usual) > len(others) and (len(others) > 1 or type(usual) is bool):
            row[name] = usual
    row[UNSURE] = names


def _memberships(service: Service, event: Event) -> Iterator[Membership]:
    yield from service.memberships.get(event, ())
    # A listing from the other side shows members too.
    column, tool = service.inverses.get(event.op), service.tools[event.op]
    if column and column.target and (member := service.names.get(event, {}).get(tool.parents[0].name)):
        for one in [one for one in service.observations[event] if one.place is tool.subject]:
            yield Membership(one.resource, one.key, column.name, member[column.target.id])


def _add_members(service: Service) -> None:
    """A list held from the start what a listing implies or a call removed, unless an earlier call had added it."""
    found = [(e.trace, e.index, one) for trace in service.traces for e in trace for one in _memberships(service, e)]
    for (trace, resource, key, name), edits in service.edited.items():
        found += [(trace, at, Membership(resource, key, name, item)) for at, is_added, item in edits if not is_added]
    for trace, index, (resource, key, name, item) in found:
        row, target = service.rows[resource.name].get(key), resource.columns[name].target
        if row is None or name in service.certain[resource, key] or item in (row.get(name) or ()):
            continue
        edits = service.edited.get((trace, resource, key, name), [])
        is_initial = target is None or len(target.key) > 1 or key_text(item) in service.rows[target.name]
        if is_initial and not any(own == item and at < index for at, _, own in edits):
            if name not in row:
                row[UNSURE] = [*row.get(UNSURE, ()), name]
            row[name] = [*(row.get(name) or ()), item]


def _add_deleted_links(service: Service) -> None:
    """A link that a call removed, and that none had made, was there from the start."""
    made: set[tuple[int, Resource, Key]] = set()
    for event in (event for trace in service.traces for event in trace if event.wrote):
        tool = service.tools[event.op]
        made |= {
            (event.trace, one.resource, one.resource.key_of(one.made[event]))
            for one in tool.effects
            if event in one.made
        }
        if link := tool.unlinks:
            row = {
                name: value_at(event.args, path) for name, path in (link.scope | {link.column: link.argument}).items()
            }
            if (event.trace, link.resource, link.resource.key_of(row)) not in made:
                service.rows[link.resource.name].setdefault(link.resource.key_of(row), row)


def _stored_order(service: Service, resource: Resource, rows: dict[Key, Row]) -> list[Key]:
    """The order of creation: by id where ids count up, and otherwise as the listings have them."""
    if all(type(row.get(resource.id)) is int for row in rows.values()):
        return sorted(rows, key=lambda key: rows[key][resource.id])
    written = {
        (event.trace, key): event.index
        for event in reversed(service.assigned)
        for owner, key in service.assigned[event]
        if owner is resource
    }
    listings: dict[tuple[Event, object, int], list[Key]] = defaultdict(list)
    for one in resource.observations:
        # A write may have moved a record.
        is_moved = written.get((one.event.trace, one.key), math.inf) < one.event.index
        if one.place is not None and one.place.many and one.parent is None and not is_moved:
            listings[one.event, one.place, id(one.parent)].append(one.key)
    newest_first = sum((keys[0] not in rows) - (keys[-1] not in rows) for keys in listings.values()) > 0
    return merge_orders([keys[::-1] if newest_first else keys for keys in listings.values()], list(rows))


def base_of(service: Service) -> Base:
    specs = {resource.name: TableSpec(resource.name, resource.key) for resource in service.resources}
    rows = {name: {key: present(row) for key, row in found.items()} for name, found in service.rows.items()}
    return Base(specs, rows.__getitem__)


def track(service: Service) -> None:
    """Play the effects that are known so far, and correct the state wherever a result shows otherwise."""
    base, service.edited = base_of(service), {}
    lookups = {op: [(r.name, expression(named(r))) for r in tool.referents] for op, tool in service.tools.items()}
    players = {op: [_Player(effect) for effect in tool.effects] for op, tool in service.tools.items()}
    for trace in service.traces:
        state = State(base)
        for event in trace:
            if not event.wrote:
                _correct(state, service.observations[event])
                for resource, key, column, item in service.memberships.get(event, ()):
                    if (row := state.get(resource.name, key)) and item not in (row.get(column) or ()):
                        state.put(resource.name, key, row | {column: [*(row.get(column) or ()), item]})
            service.before[event] = before = state.fork()
            names = service.names[event] = {"args": event.args}
            for name, lookup in lookups[event.op]:
                names[name] = evaluate(lookup, before, names)
            if event.wrote:
                service.assigned[event] = {}
                for player in players[event.op]:
                    player.play(service, event, state)
                deleted = {one.resource for one in service.tools[event.op].effects if one.kind == "delete"}
                _correct(state, [one for one in service.observations[event] if one.resource not in deleted])
                for effect in service.tools[event.op].effects:
                    if event in effect.made:
                        key = effect.resource.key_of(effect.made[event])
                        names[effect.name] = state.get(effect.resource.name, key) or effect.made[event]
            service.after[event] = state.fork()


def present(row: Row) -> Row:
    return {name: value for name, value in row.items() if value is not ABSENT}


def _correct(state: State, observations: list[Observation]) -> None:
    for one in observations:
        row = state.get(one.resource.name, one.key)
        if row is None or not one.row.items() <= row.items():
            corrected = present((row or {}) | one.row)
            if corrected != row:
                state.put(one.resource.name, one.key, corrected)


def generated_name(effect: Effect, column: str) -> str:
    return f"{effect.name}_{column.strip('_')}"


def targets(target: Json) -> list[Row]:
    return [row for row in (target if type(target) is list else [target]) if type(row) is dict]


class _Player:
    def __init__(self, effect: Effect) -> None:
        self.effect = effect
        self.target = expression(effect.target) if effect.target else None
        self.condition = expression(effect.condition) if effect.condition else None
        self.fields = {name: expression(node) for name, node in effect.fields.items()}
        self.generated = {name: expression(node) for name, node in effect.generated.items()}
        self.edits = {
            name: (part[1] == "union", expression(part[3]))
            for name, node in effect.fields.items()
            for part in walk(node)
            if part[:2] in (("call", "union"), ("call", "without"))
        }
        self.needs = {name: arguments_used(node) for name, node in effect.fields.items()}

    def play(self, service: Service, event: Event, state: State) -> None:
        effect, names, before = self.effect, service.names[event], service.before[event]
        resource = effect.resource
        if event not in effect.made and self.condition and not evaluate(self.condition, before, names):
            return
        if self.target is None:
            known = effect.made.get(event, {})
            row = {name: known.get(name, f"{event.index}?") for name in (*resource.key, *self.generated)}
            names |= {generated_name(effect, name): value for name, value in row.items()}
            names[effect.name] = present(row | self._values(before, names) | known)
            state.put(resource.name, resource.key_of(names[effect.name]), names[effect.name])
            for child, column, own, rows in effect.arrivals:
                for key in [key for key, row in rows.items() if row[column] == names[effect.name].get(own)]:
                    state.put(child.name, key, present(rows[key]))
            return
        for old in targets(evaluate(self.target, before, names)):
            key = resource.key_of(old)
            row = state.get(resource.name, key) or old
            if effect.kind == "delete":
                state.delete(resource.name, key)
                continue
            values = self._values(before, names | {effect.name: row})
            state.put(resource.name, key, present(row | values))
            for name, (is_added, items) in self.edits.items():
                for item in evaluate(items, before, names) or ():
                    service.edited.setdefault((event.trace, resource, key, name), []).append(
                        (event.index, is_added, item)
                    )
            service.assigned[event].setdefault((resource, key), set()).update(
                name
                for name, value in values.items()
                if value != row.get(name, ABSENT) or not self.needs[name] or self.needs[name] & event.args.keys()
            )

    def _values(self, state: State, names: dict[str, Json]) -> Row:
        return {name: evaluate(compiled, state, names) for name, compiled in self.fields.items()}


def usual_values(service: Service, resource: Resource, name: str) -> Iterator[Json]:
    """The values of a column among the initial records, the commonest first."""
    values = [row[name] for row in service.rows[resource.name].values() if name in row]
    by_text = {repr(value): value for value in values}
    return (by_text[text] for text, _ in Counter(map(repr, values)).most_common())
