"""Records that results show only in part: without their key, as in a key-value store, or as nothing but a name."""

from __future__ import annotations

from collections import defaultdict

from toolfarm.common.values import Json, Path, key_text
from toolfarm.common.words import free_name, plural
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import Observation, Resource, Role, Service, Tool, is_identifier, value_at
from toolfarm.synth.learn.resources.tools import nouns_of


def find_addressed_records(service: Service) -> None:
    """Add a resource for each thing that is both read and written by one argument."""
    sharing: dict[tuple[str, Path], list[Tool]] = defaultdict(list)
    for tool in [tool for tool in service.tools.values() if tool.successes and tool.required]:
        path = tool.required[0]
        if tool.roles.get(path) == Role(None, path[-1]) and not priors.is_option(path[-1]):
            sharing["".join(nouns_of(tool.op)[:1]), path].append(tool)
    taken = {noun for resource in service.resources for noun in resource.nouns}
    for (noun, path), tools in sharing.items():
        reads = [one for one in tools if not one.op.writes and not one.places and len(one.required) == 1]
        reads = [one for one in reads if one.op.verb not in ("search", "list")]
        if reads and noun not in taken and any(tool.op.writes for tool in tools):
            _add_resource(service, noun or "value", path, tools, reads)


def _add_resource(service: Service, noun: str, path: Path, tools: list[Tool], reads: list[Tool]) -> None:
    name = free_name(priors.identifier(plural(noun)), {one.name for one in service.resources})
    resource = Resource(name, path[-1], {noun}, key=(path[-1],), naming=[path[-1]])
    resource.add_column(path[-1])
    service.resources.append(resource)
    for tool in tools:
        tool.roles[path] = Role(resource, resource.id)
    for event in sorted((event for tool in reads for event in tool.successes), key=lambda one: (one.trace, one.index)):
        key = value_at(event.args, path)
        resource.observations.append(Observation(event, resource, {resource.id: key}, key=key_text(key)))
        service.observations[event].append(resource.observations[-1])


def observe_name_listings(service: Service) -> None:
    """A list of bare names shows that those records of the tool's resource exist."""
    by_noun = {noun: resource for resource in service.resources for noun in sorted(resource.nouns) if resource.id}
    for tool in [tool for tool in service.tools.values() if not (tool.op.writes or tool.places or tool.required)]:
        resource = by_noun.get("".join(nouns_of(tool.op)[-1:]))
        listed = {event: _only_list(event.value) for event in tool.successes}
        if resource is None or len(resource.key) != 1 or not any(listed.values()):
            continue
        names = {name for own in listed.values() for name in own}
        column = max(resource.naming, key=lambda one: len(names & _ids_by(resource, one).keys()), default="")
        known = _ids_by(resource, column)
        if not names & known.keys():
            continue
        for event, own in listed.items():
            for name in own:
                # Where no result gives its id, the name stands in.
                row = {resource.id: known.get(name, name), column: name}
                resource.observations.append(Observation(event, resource, row, key=resource.key_of(row)))
                service.observations[event].append(resource.observations[-1])
        resource.observations.sort(key=lambda one: (one.event.trace, one.event.index))


def _only_list(value: Json) -> list[str]:
    if type(value) is dict:
        return max(map(_only_list, value.values()), key=len, default=[])
    return value if type(value) is list and all(type(item) is str for item in value) else []


def _ids_by(resource: Resource, column: str) -> dict[Json, Json]:
    rows = [one.row for one in resource.observations if is_identifier(one.row.get(column))]
    return {row[column]: row.get(resource.id) for row in reversed(rows)}
