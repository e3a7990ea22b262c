"""Normalise results: give each resource its columns, and read every result as observations of flat records."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from toolfarm.common.values import ABSENT, Json, JsonObject, Path, key_text, leaves
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM, Event, Op
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.resources.schema import Column, Observation, Place, Resource, Role, Service, value_at
from toolfarm.synth.learn.resources.structure.relations import key_by_links
from toolfarm.synth.learn.schema.candidates import is_map

_Places = dict[tuple[Op, Path], Place]
_Writes = dict[int, list[tuple[int, tuple[str, ...]]]]
"""For each episode, the index and the argument values of each write."""
_LAST = ("\U0010ffff",)
_BLANKS = ("", None, (list, False), (dict, False))
_SCALARS = (str, int, float)


def normalise(service: Service) -> None:
    _drop_parts(service)
    places = {(place.op, place.path): place for resource in service.resources for place in resource.places}
    loose = {resource: set(_loose_objects(resource)) for resource in service.resources}
    paths: dict[Place, list[Path]] = {}

    def open_place(place: Place) -> None:
        paths[place] = list(_paths(place, [value for _, value in place.objects], (), places, loose[place.resource]))
        for inner in place.nested.values():
            inner.parent = place
            open_place(inner)

    for (op, path), place in places.items():
        if ITEM not in path[:-1] and not any((op, path[:end]) in places for end in range(len(path))):
            service.tools[op].places.append(place)
            place.chooser = _chooser(place)
            open_place(place)
    for resource in service.resources:
        resource.places = [place for place in resource.places if place in paths]
    service.resources = [resource for resource in service.resources if resource.places]
    writes: _Writes = defaultdict(list)
    for event in (event for trace in service.traces for event in trace if event.wrote):
        writes[event.trace].append((event.index, tuple(map(key_text, leaves(event.args)))))
    for resource in service.resources:
        _add_columns(resource, paths, writes)
    for trace in service.traces:
        for event in trace:
            service.observations[event] = []
    for tool in service.tools.values():
        for place in tool.places:
            for event, value in place.objects:
                _observe(place, event, value, None, service.observations[event])
    for found in service.observations.values():
        for observation in found:
            observation.resource.observations.append(observation)


def _drop_parts(service: Service) -> None:
    """Objects that only ever appear inside records, under ids that repeat from one to the next, are mere parts."""
    records = {(place.op, place.path) for resource in service.resources for place in resource.places}

    def is_inside(place: Place) -> bool:
        return any((place.op, place.path[:end]) in records for end in range(len(place.path)))

    def is_part(resource: Resource) -> bool:
        if not all(map(is_inside, resource.places)):
            return False
        versions: dict[tuple[Place, Event, str], JsonObject] = {}
        return (
            not resource.id
            or any(
                versions.setdefault((place, event, key_text(value_at(value, place.id_path))), value) != value
                for place in resource.places
                for event, value in place.objects
            )
            or not any(
                priors.key_likeness(place.id, resource.name) >= 3 and place.id.lower() != "key"
                for place in resource.places
            )
        )

    service.resources = [resource for resource in service.resources if not is_part(resource)]


def _loose_objects(resource: Resource) -> Iterator[Path]:
    """The objects inside its records that may be missing, null or free in form. Each is stored whole."""

    def search(objects: list[JsonObject], prefix: Path) -> Iterator[Path]:
        for name in dict.fromkeys(name for value in objects for name in value):
            inner = [value[name] for value in objects if type(value.get(name)) is dict]
            if any(value.get(name) is None for value in objects) or (
                inner
                and (is_map([one for one in inner if one] or [{"0": 0}]) or not set.intersection(*map(set, inner)))
            ):
                yield (*prefix, name)
            elif inner:
                yield from search(inner, (*prefix, name))

    for place in resource.places:
        if not _chooser(place):
            yield from search([value for _, value in place.objects], ())


def _paths(place: Place, objects: list[JsonObject], prefix: Path, places: _Places, loose: set[Path]) -> Iterator[Path]:
    orders = list(dict.fromkeys(map(tuple, objects)))
    for name in merge_orders(orders, list(dict.fromkeys(name for order in orders for name in order))):
        path, values = (*prefix, name), [value[name] for value in objects if name in value]
        if len(values) < len(objects):
            place.optional.add(path)
        kinds = set(map(type, values)) - {type(None)}
        inner = places.get((place.op, place.path + path + ((ITEM,) if kinds == {list} else ())))
        items = [item for value in values if value for item in value] if inner and kinds == {list} else []
        if inner and len(kinds) == 1 and {} not in values and all(type(item) is dict and item for item in items):
            place.nested[path] = inner
            yield path
        elif kinds == {dict} and path not in loose and path not in place.optional and None not in values:
            yield from _paths(place, values, path, places, loose)
        else:
            yield path


def _chooser(place: Place) -> str:
    """An argument that lists field names, when the fields that are shown follow it."""
    shapes = {event: value.keys() for event, value in place.objects}
    always = set.intersection(*map(set, shapes.values()))
    for name in dict.fromkeys(name for event in shapes for name in event.args):
        asked = {event: field_names(event.args.get(name)) for event in shapes if event.args.get(name)}
        is_followed = all(shapes[event] <= always | wanted for event, wanted in asked.items())
        if is_followed and any(shapes[event] & wanted - always for event, wanted in asked.items()):
            return name
    return ""


def field_names(value: Json) -> set[str]:
    if type(value) is str:
        return {part.strip() for part in value.split(",")}
    return {item for item in value if type(item) is str} if type(value) is list else set()


def _add_columns(resource: Resource, paths: dict[Place, list[Path]], writes: _Writes) -> None:
    holders: dict[Path, dict[Place, Path]] = defaultdict(dict)
    for place in resource.places:
        for path in paths[place]:
            is_lifted = path[0] in (place.section, place.body) and path[1:] and path[1:] not in paths[place]
            name = path[1:] if is_lifted else path
            # Where the id goes by another name, a field with the id's usual name is something else.
            name = (resource.id,) if path == place.id_path else (*name, "shown") if name == (resource.id,) else name
            holders[name][place] = path
    columns: dict[tuple[Place, Path], Column] = {}
    for name, shown in sorted(holders.items(), key=lambda one: one[0] != (resource.id,)):
        is_id = name == (resource.id,)
        for group in [list(shown)] if is_id else _groups(shown, writes):
            column = resource.add_column(re.sub(r"[=?!.]", "_", "_".join(name)) or "_")
            inner = next((place.nested[shown[place]] for place in group if shown[place] in place.nested), None)
            if inner is not None:
                column.target, column.many = inner.resource, inner.path[-1] == ITEM
            columns |= {(place, shown[place]): column for place in group}
            resource.id = column.name if is_id else resource.id
    resource.key = (resource.id,) if resource.id else ()
    for place in resource.places:
        place.shown = {path: columns[place, path] for path in paths[place]}
    if resource.places[0].links:
        key_by_links(resource)
    _find_quoted_ids(resource)
    _share_optional(resource)
    _spell_empty_lists(resource)
    _find_omitted_nulls(resource)


def _groups(paths: dict[Place, Path], writes: _Writes) -> Iterator[list[Place]]:
    """The places that show the same thing at this path: copies of the same records, or the same values."""
    kinds: dict[Json, list[Place]] = defaultdict(list)
    blank = []
    for place, path in paths.items():
        if path in place.nested:
            kinds[place.nested[path].resource, place.nested[path].path[-1] == ITEM].append(place)
        elif all(value_at(value, path) in (None, [], ABSENT) for _, value in place.objects):
            blank.append(place)
        else:
            kinds[None].append(place)
    largest = max(kinds, key=lambda kind: len(kinds[kind]), default=None)
    kinds[largest] += blank
    for kind, group in kinds.items():
        yield from _variants(paths, group, writes) if kind is None and len(group) > 1 else [group]


def _variants(paths: dict[Place, Path], places: list[Place], writes: _Writes) -> list[list[Place]]:
    """Split the places if one record, at one time, has different values here depending on where it is shown."""
    values: dict[Place, dict[Json, Json]] = {place: {} for place in places}
    moments: dict[tuple[int, Json], list[tuple[int, Json, Place, JsonObject]]] = defaultdict(list)
    for place in places:
        for event, shown in place.objects:
            value, key = value_at(shown, paths[place]), value_at(shown, place.id_path)
            if value is not ABSENT:
                value = values[place][key] = (
                    value if type(value) in _SCALARS or value is None else (type(value), bool(value))
                )
                moments[event.trace, key].append((event.index, value, place, shown))
                moments[-1, key] += [(0, value, place, shown)] * event.clean
    clashes: Counter[bool] = Counter()
    for (trace, _), found in moments.items():
        for first, second in pairwise(sorted(found, key=lambda one: one[0])):
            if first[1] != second[1]:
                named = {key_text(value) for value in second[3].values() if type(value) in (str, int)}
                between = writes[trace][
                    bisect_right(writes[trace], (first[0], _LAST)) : bisect_right(writes[trace], (second[0], _LAST))
                ]
                is_written = any(not given or named & {*given} for _, given in between)
                clashes[first[2] is not second[2] and not is_written] += 1
    # A narrow view may leave a field blank for every record.
    blank = [
        place for place in places if len(values[place]) > 2 and all(one in _BLANKS for one in values[place].values())
    ]
    if 0 < len(blank) < len(places) and clashes[True] > clashes[False] / 4:
        rest = [place for place in places if place not in blank]
        if any(one not in _BLANKS for place in rest for one in values[place].values()):
            return [*_variants(paths, rest, writes), blank]
    # A value that also changes with time is one column, whatever else is amiss.
    if not clashes[True] or any(
        len({value for _, value, own, _ in found if own is place}) > 1
        for found in moments.values()
        if len({one[1] for one in found}) > 1
        for place in {one[2] for one in found}
    ):
        return [places]
    groups: list[tuple[dict[Json, Json], list[Place]]] = []
    for place in sorted(places, key=lambda one: -len(values[one])):
        own = values[place]
        fitting = [one for one in groups if all(one[0].get(key, value) == value for key, value in own.items())]
        if not fitting:
            groups.append(({}, []))
        known, group = max(
            fitting or groups[-1:],
            key=lambda one: (len(own.keys() & one[0].keys()), any(other.within == place.within for other in one[1])),
        )
        known.update(own)
        group.append(place)
    return [group for _, group in groups]


def _find_quoted_ids(resource: Resource) -> None:
    ids = {place: [value_at(value, place.id_path) for _, value in place.objects] for place in resource.places}
    if any(type(own[0]) is int for own in ids.values()):
        for place, own in ids.items():
            place.quotes_id = all(type(one) is str and one.isdecimal() for one in own)


def _share_optional(resource: Resource) -> None:
    """A place that shows all that another always does will also show what that one sometimes does."""
    for model in [place for place in resource.places if place.optional and not place.chooser]:
        always = model.shown.keys() - model.optional
        for place in resource.places:
            if place is not model and always <= place.shown.keys() and not place.chooser:
                place.optional |= model.optional
                orders = [[repr(path) for path in one.shown] for one in (place, model)]
                merged = model.shown | place.shown
                by_text = {repr(path): path for path in (*place.shown, *model.shown)}
                place.shown = {by_text[text]: merged[by_text[text]] for text in merge_orders(orders, list(by_text))}


def _find_omitted_nulls(resource: Resource) -> None:
    """One place may leave out a field that another shows as null."""
    nulls = {
        (place, column)
        for place in resource.places
        for path, column in place.shown.items()
        if any(value_at(value, path) is None for _, value in place.objects[:500])
    }
    nullable = {column for _, column in nulls}
    for place in [place for place in resource.places if not place.chooser]:
        own = [path for path in place.optional if path in place.shown and place.shown[path] in nullable]
        place.omits_null = {path for path in own if (place, place.shown[path]) not in nulls}


def _spell_empty_lists(resource: Resource) -> None:
    usual: dict[Column, Counter[Json]] = defaultdict(Counter)
    spellings = {"null": None, "[]": [], "": ABSENT}
    for place in resource.places:
        for path, column in place.shown.items():
            empty = (
                [value_at(value, path) for _, value in place.objects if not value_at(value, path)]
                if column.many
                else []
            )
            if empty:
                place.empty[path] = empty[0]
                usual[column][key_text(empty[0])] += 1
    for place in resource.places:
        for path, column in place.shown.items():
            if column.many and path not in place.empty:
                place.empty[path] = spellings[usual[column].most_common(1)[0][0]] if usual[column] else []
            if column.target is not None:
                column.role = Role(column.target, column.target.id)


def _observe(
    place: Place, event: Event, value: JsonObject, parent: Observation | None, found: list[Observation]
) -> Json:
    observation = Observation(event, place.resource, {}, place, parent)
    found.append(observation)
    row = observation.row
    for path, column in place.shown.items():
        shown = value.get(path[0], ABSENT) if len(path) == 1 else value_at(value, path)
        if shown is ABSENT and place.chooser:
            continue
        if column.many:
            shown = [_observe(place.nested[path], event, item, observation, found) for item in shown or ()]
        elif column.target is not None and shown:
            shown = _observe(place.nested[path], event, shown, observation, found)
        elif place.quotes_id and path == place.id_path:
            shown = int(str(shown))
        row[column.name] = None if shown is ABSENT and path in place.omits_null else shown
    observation.key = place.resource.key_of(row)
    return row.get(place.resource.id)
