"""What results say about a record without showing it: the members that they list, and values beside its fields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from toolfarm.common.values import ABSENT, Json, Path, is_number, key_text
from toolfarm.common.words import singular
from toolfarm.environments.rules.filters import alike
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import (
    Column,
    Observation,
    Place,
    Referent,
    Resource,
    Role,
    Service,
    Tool,
    given,
    value_at,
)
from toolfarm.synth.learn.resources.structure.roles import shown_at
from toolfarm.synth.learn.resources.tools import nouns_of
from toolfarm.synth.learn.schema.candidates import is_map


def attach_to_parents(service: Service) -> None:
    """Store on a record what other reads say about it: the members that they list, and values beside its fields."""
    for tool in sorted(service.tools.values(), key=lambda tool: (tool.op.writes, -len(tool.successes))):
        parents, place = tool.parents, tool.subject
        if tool.op.writes and not tool.places:
            _attach_reported(service, tool)
        if len(parents) != 1:
            continue
        if place is not None and place.many:
            _attach_members(service, tool, parents[0], place)
        elif not tool.op.writes and len(tool.required) == 1 + len(parents[0].scope):
            _attach_values(service, tool, parents[0])
    for resource in service.resources:
        resource.observations.sort(key=lambda one: (one.event.trace, one.event.index))


def _attach_members(service: Service, tool: Tool, parent: Referent, place: Place) -> None:
    resource, owner = place.resource, parent.resource
    if resource.is_link or any(resource.columns[name].role == tool.roles[parent.argument] for name in resource.scope):
        return
    inverse = next((one for one in resource.columns.values() if one.many and one.target is owner), None)
    if inverse is not None and resource is not owner:
        service.inverses[tool.op] = inverse
        return
    listed: dict[Event, list[Json]] = {event: [] for event in tool.successes if not _is_narrowed(tool, event)}
    for one in shown_at(service, place):
        if one.event in listed:
            listed[one.event].append(one.row[resource.id])
    # A list that holds the very record that was named is a search, and no list of its members.
    if resource is owner and any(value_at(event.args, parent.argument) in keys for event, keys in listed.items()):
        return
    known = _directory(owner, parent)
    shown = {(one.event.trace, one.key, name): one.row[name] for one in owner.observations for name in one.row}

    def agreement(column: Column) -> float:
        pairs = [(shown.get((e.trace, _key(known, parent, e), column.name)), keys) for e, keys in listed.items()]
        votes = [bool({*map(key_text, own)} & {*map(key_text, keys)}) for own, keys in pairs if own and keys]
        is_named = priors.related(column.name, " ".join(nouns_of(tool.op)[-1:]))
        return (sum(votes) + is_named + tool.op.writes) / (len(votes) + 1)

    column = max(
        (one for one in owner.columns.values() if one.many and one.target is resource), key=agreement, default=None
    )
    if column is None or agreement(column) < 0.5:
        if tool.op.writes:
            return
        column = owner.add_column(f"_{'_'.join(nouns_of(tool.op)[-1:]) or singular(resource.name)}s")
        column.target, column.many, column.hidden, column.role = resource, True, True, Role(resource, resource.id)
    tool.members = parent, column
    for event, keys in listed.items():
        _note(service, known, parent, event, {column.name: keys})


def _is_narrowed(tool: Tool, event: Event) -> bool:
    defaults = tool.op.operation.defaults
    return not tool.op.writes and any(
        given(event, path) and path not in tool.required and event.args[path[0]] != defaults.get(path[0])
        for path in tool.arguments
    )


def _attach_values(service: Service, tool: Tool, parent: Referent) -> None:
    owner, skipped = parent.resource, {place.path for place in tool.places}
    events = [event for event in tool.successes if not _is_narrowed(tool, event)]
    if not events or (tool.places and tool.places[0].resource is not owner):
        return
    known = _directory(owner, parent)
    latest: dict[str, dict[str, Json]] = defaultdict(dict)
    for one in reversed(owner.observations):
        latest[one.key].update(one.row)
    for path in _envelope([event.value for event in events], (), skipped):
        values = [value_at(event.value, path) for event in events]
        is_echo = any(all(value_at(e.args, own) == value for e, value in zip(events, values)) for own in tool.arguments)
        is_noise = (
            tool.is_wrapped and len(path) == 1 and type(values[0]) not in (list, dict) and not priors.is_filler(path[0])
        )
        if is_echo or is_noise or (all(value == values[0] for value in values) and (len(values) > 2 or tool.places)):
            continue
        rows = [next((one.row for one in service.observations[event] if one.resource is owner), {}) for event in events]
        rows = [latest.get(_key(known, parent, event), {}) | row for event, row in zip(events, rows)]
        name = next((one for one in (path[-1:] and [path[-1]]) if one in owner.columns), "")
        votes = [row[name] == value for row, value in zip(rows, values) if name in row]
        if not name or owner.columns[name].target or 2 * sum(votes) < len(votes):
            column = owner.add_column("_" + "_".join(path or nouns_of(tool.op)[-1:]).replace(".", "_"))
            column.hidden, name = True, column.name
        tool.attached[path] = parent, name
        for event, value in zip(events, values):
            _note(service, known, parent, event, {name: value})


def _attach_reported(service: Service, tool: Tool) -> None:
    """A write may report a column of a record that it names, as the reads that follow it confirm."""
    for path in _envelope([event.value for event in tool.successes], (), set()) if tool.successes else ():
        name, best = "".join(path[-1:]), (0.0, tool.parents[:1])
        for parent in [one for one in tool.parents if name in one.resource.columns and name not in one.resource.key]:
            known, votes = _directory(parent.resource, parent), []
            for event in tool.successes:
                key, following = _key(known, parent, event), service.traces[event.trace][event.index + 1 :]
                reads = takewhile(lambda later: not later.wrote, following)
                shown = (
                    one for later in reads for one in service.observations[later] if one.resource is parent.resource
                )
                row = next((one.row for one in shown if one.key == key and name in one.row), None)
                votes += [row[name] == value_at(event.value, path)] if row else []
            # An amount under the column's own name needs no more than that nothing contradicts it.
            amounts = {value for event in tool.successes if is_number(value := value_at(event.value, path))}
            support = sum(votes) / len(votes) if len(votes) > 1 else 0.91 * (all(votes) and len(amounts) > 2)
            if support > max(0.9, best[0]):
                best = support, [parent]
        for parent in best[1] if best[0] and not best[1][0].resource.columns[name].target else ():
            known = _directory(parent.resource, parent)
            for event in tool.successes:
                _note(service, known, parent, event, {name: value_at(event.value, path)})


def _envelope(values: list[Json], prefix: Path, skipped: set[Path]) -> Iterator[Path]:
    """The paths in these results that lie outside the records."""
    if prefix in skipped:
        return
    if all(type(value) is dict and value for value in values) and not is_map(values):
        for name in dict.fromkeys(name for value in values for name in value):
            yield from _envelope([value.get(name, ABSENT) for value in values], (*prefix, name), skipped)
    elif not any(path[: len(prefix)] == prefix for path in skipped):
        yield prefix


_Directory = dict[tuple[int, str], list[Observation]]


def _directory(owner: Resource, parent: Referent) -> _Directory:
    known: _Directory = defaultdict(list)
    for one in owner.observations:
        for trace in (one.event.trace, -1):
            known[trace, key_text(one.row.get(parent.column)).lower()].append(one)
    return known


def _named(known: _Directory, parent: Referent, event: Event) -> Observation | None:
    value = key_text(value_at(event.args, parent.argument)).lower()
    scope = {name: value_at(event.args, path) for name, path in parent.scope.items()}
    found = (one for trace in (event.trace, -1) for one in known.get((trace, value), ()))
    return next((one for one in found if all(alike(one.row.get(n, v), v) for n, v in scope.items())), None)


def _key(known: _Directory, parent: Referent, event: Event) -> str:
    return one.key if (one := _named(known, parent, event)) else ""


def _note(service: Service, known: _Directory, parent: Referent, event: Event, row: dict[str, Json]) -> None:
    owner, seen = parent.resource, _named(known, parent, event)
    said = {parent.column: value_at(event.args, parent.argument)} | {
        n: value_at(event.args, p) for n, p in parent.scope.items()
    }
    source = seen.row if seen else said
    if source.keys() >= {*owner.key}:
        one = Observation(event, owner, {name: source[name] for name in owner.key} | row)
        one.key = owner.key_of(one.row)
        service.observations[event].append(one)
        owner.observations.append(one)
