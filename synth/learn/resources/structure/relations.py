"""Link tables: listed objects that have no id of their own, and only say that some records belong together."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import filterfalse

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, Path, key_text
from toolfarm.common.words import singular, words
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM
from toolfarm.synth.learn.resources.schema import Effect, Place, Referent, Resource, Service, value_at
from toolfarm.synth.learn.resources.tools import nouns_of, variable_for


def link_paths(place: Place) -> list[Path]:
    """The paths of the ids that together identify each object of a listing, if it takes several."""
    if place.path.count(ITEM) != 1 or place.path[-1] != ITEM or place.op.writes:
        return []
    first, context = place.objects[0][1], f"{place.op.name} {' '.join(place.path)}"
    paths = list(_id_paths(first, ()))
    if len(paths) < 2 and all(priors.key_likeness(name, context) < 2 and name != "name" for name in first):
        # With no id at all, as for the entries of a log, a record is known by what it says.
        paths = [(name,) for name, value in first.items() if type(value) in (str, int) and read_time(value) is None]
        columns = {repr([value.get(path[0]) for _, value in place.objects]): path for path in reversed(paths)}
        paths = [path for path in paths if path in columns.values()]
        paths = [] if any(priors.key_likeness(path[0], context) == 1 for path in paths) else paths
    paths = [path for path in paths if all(type(value_at(value, path)) in (str, int) for _, value in place.objects)]
    keys = {(event, *(key_text(value_at(value, path)) for path in paths)) for event, value in place.objects}
    noun = "".join([*nouns_of(place.op), *filterfalse(priors.is_filler, words(" ".join(place.names)))][-1:])
    has_own = any(len(path) == 1 and _is_own_id(path[0], noun) for path in paths)
    # An id that never comes with other ids than the same ones is the object's own, whatever its name.
    distinct = {key[1:] for key in keys}
    alone = [at for at, path in enumerate(paths) if len(path) == 1 and priors.is_id(path[0])]
    has_own |= len(distinct) > 7 and any(len({key[at] for key in distinct}) == len(distinct) for at in alone)
    return paths if len(paths) > 1 and len(keys) > 0.95 * len(place.objects) and not has_own else []


def _is_own_id(name: str, noun: str) -> bool:
    return priors.is_generic(name) or (priors.is_id(name) and priors.key_likeness(name, noun) >= 3)


def _id_paths(value: Json, prefix: Path) -> Iterator[Path]:
    for name, item in value.items():
        if type(item) is dict and len(prefix) < 2 and not any(map(priors.is_id, value if prefix else ())):
            yield from _id_paths(item, (*prefix, name))
        elif priors.is_id(name) and words(name)[-1] != "key":
            yield (*prefix, name)


def key_by_links(resource: Resource) -> None:
    place = resource.places[0]
    columns = [place.shown.get(path) or place.shown.get(path[:-1]) for path in place.links]
    resource.key = tuple(column.name for column in columns if column is not None)
    *resource.scope, resource.id = resource.key or [""]
    resource.is_link = True


def find_link_writes(service: Service) -> None:
    """A write that names every end of a link makes it, or, if its verb says so, removes it."""
    for resource in [one for one in service.resources if one.is_link and one.key]:
        for tool in [tool for tool in service.tools.values() if tool.op.writes and tool.successes]:
            found = {name: tool.argument_for(resource.columns[name].role) for name in resource.key}
            paths = {name: path for name, path in found.items() if path is not None and path in tool.required}
            if (
                len(set(paths.values())) < len(resource.key)
                or tool.effects
                or not all(resource.columns[name].role for name in resource.key)
            ):
                continue
            path, name = paths.pop(resource.id), variable_for(tool, singular(resource.name))
            if tool.op.verb in priors.UNLINKS:
                tool.referents.append(Referent(path, resource, resource.id, False, False, name, paths))
                tool.unlinks = tool.referents[-1]
                continue
            effect = Effect("create", resource, name)
            for event in tool.successes:
                effect.made[event] = {
                    own: value_at(event.args, at) for own, at in (paths | {resource.id: path}).items()
                }
            tool.effects.append(effect)
