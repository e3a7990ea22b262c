"""Find the parent that each record belongs to, from the arguments of the calls that show it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from toolfarm.common.values import Json, Path, key_text
from toolfarm.environments.rules.filters import alike
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import (
    Observation,
    Place,
    Resource,
    Role,
    Service,
    Tool,
    is_identifier,
    value_at,
)
from toolfarm.synth.learn.resources.structure.roles import bound_columns, is_same_record, shown_at, varying_columns
from toolfarm.synth.learn.resources.tools import nouns_of

_Said = list[tuple[Observation, Json]]


def find_scopes(service: Service, keys: Mapping[str, tuple[str, ...]]) -> None:
    """`keys` are those that a person has stated for some tables."""
    creators: dict[Resource, list[Tool]] = defaultdict(list)
    for tool in service.tools.values():
        for effect in tool.effects:
            creators[effect.resource].append(tool)
    by_noun = {noun: resource for resource in service.resources for noun in sorted(resource.nouns)}
    for tool in service.tools.values():
        made = by_noun.get("".join(nouns_of(tool.op)[-1:]))
        if (made and not tool.places and tool.op.verb in priors.CREATES) and (
            all(role.resource is not made for role in tool.roles.values())
        ):
            creators[made].append(tool)
    for resource in service.resources:
        if resource.id and not resource.is_link:
            _find_scope(service, resource, creators[resource])
        key = keys.get(resource.name, ())
        if resource.id in key and {*key} <= resource.columns.keys():
            resource.key = key
            resource.scope += [name for name in key if name not in (resource.id, *resource.scope)]
    for found in service.observations.values():
        for one in found:
            one.key = one.resource.key_of(one.row)
    for resource in service.resources:
        _inherit(service, resource)
        known = {(one.key, name) for one in resource.observations for name in resource.scope if name in one.row}
        seen = {one.key for one in resource.observations}
        resource.unplaced = {name for name in resource.scope if any((key, name) not in known for key in seen)}


def _find_scope(service: Service, resource: Resource, creators: list[Tool]) -> None:
    said: dict[Role, _Said] = defaultdict(list)
    visible: dict[Role, str] = {}
    names: dict[Role, str] = {}
    for place in resource.places:
        tool = service.tools[place.op]
        if place is not tool.subject or (place.op.writes and tool not in creators):
            continue
        found = shown_at(service, place)
        for path in tool.required:
            role, columns = tool.roles.get(path), bound_columns(found, path)
            is_itself = role is not None and role.resource is resource and role.column in columns
            if role is None or is_itself or path != tool.argument_for(role):
                continue
            is_free = place.op.writes or priors.is_option(path[-1]) or "search" in place.op.name
            if role.resource is None and is_free and not _scopes_parent(tool, role):
                continue
            if type(value_at(found[0].event.args, path)) is list:
                continue
            if shown := _visible_column(resource, columns, role, path, found):
                visible[role] = shown
            names.setdefault(role, path[-1])
            said[role] += [(one, value_at(one.event.args, path)) for one in found]
    for tool in creators:
        for role, path in ((role, path) for path, role in tool.roles.items() if path in tool.required):
            if (
                role in said
                and role.resource is None
                and not _scopes_parent(tool, role)
                and tool.subject
                and tool.subject.resource is resource
            ):
                said[role] += [(one, value_at(one.event.args, path)) for one in shown_at(service, tool.subject)]
    varying, is_scoped = varying_columns(resource), False
    freed = {
        (event.trace, key_text(value_at(event.args, path)))
        for tool in service.tools.values()
        for path, role in tool.roles.items()
        if creators and role.resource is resource and tool.op.verb in priors.REMOVES
        for event in tool.successes
    }
    clashes = {role: _clashes(values, varying, bool(creators), freed) for role, values in said.items()}
    # A listing that shows one record under several parents lists members, and says nothing of where they belong.
    shared = [role for role, (same, different, total) in clashes.items() if same > max(different, total / 5)]
    grouping = {one.event.op for role in shared if role not in visible for one, _ in said[role]}
    grouping |= {one.event.op for role in said if role.resource is resource for one, _ in said[role] if not creators}
    is_read = {role: any(not one.event.op.writes for one, _ in values) for role, values in said.items()}
    for role, values in said.items():
        if role not in visible and all(one.event.op in grouping for one, _ in values):
            continue
        if role in visible and not is_read[role] and any(is_read.values()):
            resource.columns[visible[role]].role = role
            continue
        same, different, total = clashes[role]
        can_be_set = not creators or any(role in tool.roles.values() for tool in creators)
        is_listed = any(one.many and one.target is role.resource for one in resource.columns.values() if one.target)
        is_parent = different > same or (same <= total / 5 and can_be_set and not is_listed)
        is_parent = is_parent and (bool(creators) or different > same or not _is_linked(service, resource, role))
        name = f"{resource.name} belong to one {names[role]}"
        if role in visible or service.choices.decide(name, is_parent, is_close=not (same or different or creators)):
            column = resource.columns[visible[role]] if role in visible else resource.add_column("_" + names[role])
            column.role, column.hidden = role, role not in visible
            resource.scope += [column.name] * (column.name not in resource.scope)
            for one, value in values:
                one.row.setdefault(column.name, value)
            name = f"ids of {resource.name} repeat from one {names[role]} to the next"
            is_likely = different > same or (
                (not same or role in visible) and priors.key_likeness(resource.id, resource.name) < 3
            )
            is_scoped |= service.choices.decide(name, is_likely, is_close=bool(same and different))
    if is_scoped:
        resource.key = (*resource.scope, resource.id)
        _inherit(service, resource)


def _scopes_parent(tool: Tool, role: Role) -> bool:
    """Whether the argument says where to find another record that the call names."""
    named = [own.resource for own in tool.roles.values() if own.resource]
    return any(one.columns[name].role == role for one in named for name in one.scope)


def _visible_column(resource: Resource, columns: list[str], role: Role, path: Path, found: list[Observation]) -> str:
    """The column that shows the argument, if that is no coincidence of small numbers."""
    values = {key_text(value_at(one.event.args, path)) for one in found}
    for name in sorted(columns, key=lambda name: not priors.related(name, path[-1])):
        is_named = resource.columns[name].role == role or priors.related(name, path[-1])
        if (name != resource.id and resource.columns[name].role in (None, role)) and (
            is_named or len(values) > 2 or min(map(len, values)) > 3
        ):
            return name
    return ""


def _is_linked(service: Service, resource: Resource, role: Role) -> bool:
    """Whether some tool adds such a record to such a parent, naming both."""
    return any(
        tool.op.verb in ("add", "assign", "attach", "join", "grant")
        and role in tool.roles.values()
        and sum(path in tool.roles for path in tool.required) == 2
        and any(own.resource is resource for own in tool.roles.values())
        for tool in (service.tools[op] for op in service.tools if op.writes)
    )


def _clashes(values: _Said, varying: set[str], can_be_made: bool, freed: set[tuple[int, str]]) -> tuple[int, int, int]:
    """Of the ids that come under two values: how many are one record, and how many two. Then the number of ids."""
    first: dict[tuple[int, str], tuple[Observation, Json]] = {}
    clashes: dict[str, bool] = {}
    for one, value in values:
        # The id of a deleted record may be used again.
        if (one.event.trace, one.key) in freed:
            continue
        for trace in (one.event.trace, -1)[: 1 + (one.event.clean or not can_be_made)]:
            other, earlier = first.setdefault((trace, one.key), (one, value))
            is_same = not alike(earlier, value) and is_same_record(one.row, other.row, varying)
            # Two episodes may give one new id to different records.
            is_comparable = trace >= 0 or one.event.clean or other.event.clean
            if not alike(earlier, value) and (is_comparable or (is_same and one.row == other.row)):
                clashes[one.key] = is_same
    same = sum(clashes.values())
    return same, len(clashes) - same, len({key for _, key in first})


def _inherit(service: Service, resource: Resource) -> None:
    """A record that is shown inside another, or by an update, takes its scope from there, if that never clashes."""
    for name in resource.scope:
        role = resource.columns[name].role
        stated = {one.key: one.row[name] for one in resource.observations if name in one.row and one.event.clean}
        stated |= {f"{one.event.trace}/{one.key}": one.row[name] for one in resource.observations if name in one.row}
        by_place: dict[Place | None, _Said] = defaultdict(list)
        for one in resource.observations:
            if name not in one.row and is_identifier(value := _inherited(service, one, role)):
                by_place[one.place].append((one, value))
        for values in by_place.values():
            votes: Counter[bool] = Counter()
            for one, value in values if len(resource.key) == 1 else ():
                votes[alike(stated.setdefault(f"{one.event.trace}/{one.key}", stated.get(one.key, value)), value)] += 1
            for one, value in values if votes[False] <= votes[True] / 10 else ():
                one.row[name] = value
    for one in resource.observations:
        one.key = resource.key_of(one.row)


def _inherited(service: Service, one: Observation, role: Role | None) -> Json:
    holder = one.parent
    while holder is not None and role is not None:
        if holder.resource is role.resource:
            return holder.row.get(role.column)
        for name in holder.resource.scope:
            if holder.resource.columns[name].role == role and name in holder.row:
                return holder.row[name]
        holder = holder.parent
    tool = service.tools[one.event.op]
    path = tool.argument_for(role)
    return value_at(one.event.args, path) if path in tool.required and path else None
