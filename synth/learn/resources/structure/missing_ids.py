"""Places that show a resource's records without their id. A name that they do show says which record each is."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from toolfarm.common.values import Json, key_text
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import Place, Resource, Service, is_identifier


def merge_views_without_ids(service: Service) -> None:
    by_noun: dict[str, list[Resource]] = {}
    for resource in [one for one in service.resources if priors.is_id(one.id) and not one.places[0].links]:
        for noun in resource.nouns:
            by_noun.setdefault(noun, []).append(resource)
    for view in [one for one in service.resources if one.id and not priors.is_id(one.id) and not one.places[0].links]:
        for resource in [one for noun in sorted(view.nouns) for one in by_noun.get(noun, ())]:
            ids = _ids_by_name(resource, view.id)
            names = {value[place.id] for place in view.places for _, value in place.records}
            is_likely = 2 * len(names & ids.keys()) > min(len(names), len(ids)) and not any(map(_is_keyed, view.places))
            if is_likely and service.choices.decide(f"{view.name} are {resource.name} without their id", True):
                _merge(view, resource, ids)
                service.resources.remove(view)
                break


def _is_keyed(place: Place) -> bool:
    return bool(place.section) or any(priors.key_likeness(name, "") > 3 for name in place.objects[0][1])


def _ids_by_name(resource: Resource, name: str) -> dict[Json, Json]:
    shown = [(event, value, place.id) for place in resource.places for event, value in place.records]
    shown.sort(key=lambda one: (one[0].trace, one[0].index), reverse=True)
    return {value[name]: value[id_] for _, value, id_ in shown if is_identifier(value.get(name))}


def _merge(view: Resource, resource: Resource, ids: dict[Json, Json]) -> None:
    spare = _unused(ids)
    for place in view.places:
        for _, value in place.objects:
            if value[place.id] not in ids:
                ids[value[place.id]] = next(spare)
        place.objects = [(event, value | {resource.id: ids[value[place.id]]}) for event, value in place.objects]
        place.id, place.resource, place.hides_id = resource.id, resource, True
        resource.places.append(place)


def _unused(ids: dict[Json, Json]) -> Iterator[Json]:
    """Ids for the records that no result gives one: the lowest that are free."""
    taken, kind = set(map(key_text, ids.values())), type(next(iter(ids.values())))
    return (kind(number) for number in count(1) if str(number) not in taken)
