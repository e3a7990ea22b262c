"""Find the places in results that show records, and which of them show records of one resource."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, JsonObject, Path, key_text, leaves
from toolfarm.common.words import free_name, plural, words
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM, Event, Op
from toolfarm.synth.learn.resources.schema import Place, Resource, Service, is_identifier, value_at
from toolfarm.synth.learn.resources.structure.relations import link_paths
from toolfarm.synth.learn.resources.tools import nouns_of
from toolfarm.synth.learn.schema.candidates import is_map

_Profile = dict[str, dict[str, set[Json]]]
"""For each id, the telling values that each field has held."""
_PERSON = "\0person"
_WORLDS = "\0"
"""In a profile: the episodes that show the id, with -1 for the initial world."""


@dataclass(eq=False)
class _Cluster:
    id: str
    places: list[Place] = field(default_factory=list)
    profile: _Profile = field(default_factory=dict)
    shapes: set[frozenset[str]] = field(default_factory=set)
    nouns: Counter[str] = field(default_factory=Counter)


class _Clusters:
    """Indexed, so that a place is compared only with clusters that share a value or a noun with it."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.all: list[_Cluster] = []
        self.inner: set[Place] = set()
        """The places inside what may be a record. Their field's name says what they are to it, not what they are."""
        self.by_value: dict[tuple[str, str, Json], dict[_Cluster, None]] = defaultdict(dict)
        self.by_name: dict[str, dict[_Cluster, None]] = defaultdict(dict)

    def add(self, cluster: _Cluster, place: Place, id_: str, profile: _Profile) -> None:
        place.id = id_
        cluster.places.append(place)
        cluster.shapes.add(_shape(place))
        cluster.nouns[_noun(place)] += 1 if _inner_name(place) else 3
        for name in (_noun(place), *_shape(place), *[_PERSON] * _is_person(place)):
            self.by_name[name][cluster] = None
        for key, fields in profile.items():
            for name, values in fields.items():
                cluster.profile.setdefault(key, {}).setdefault(name, set()).update(values)
                for value in values if name != _WORLDS else ():
                    self.by_value[key, name, value][cluster] = None

    def join_by_values(self, place: Place, profiles: dict[str, _Profile]) -> bool:
        found: list[tuple[tuple[int, bool], _Cluster, str]] = []
        for id_, profile in profiles.items():
            near = Counter(
                cluster
                for key, fields in profile.items()
                for name, values in fields.items()
                for value in values
                for cluster in self.by_value.get((key, name, value), ())
            )
            for cluster, _ in near.most_common(4):
                same, other = _agreement(profile, cluster.profile)
                own = _shape(place) - {id_}
                overlap = max(len(own & one) / max(1, min(len(own), len(one) - 1)) for one in cluster.shapes)
                if (
                    overlap <= 0.5
                    and (same < 3 or other > 0)
                    and not any("" in fields for fields in profile.values())
                    and _noun(place) not in cluster.nouns
                ):
                    continue
                # An id under another name is most likely a reference.
                if id_ != cluster.id and not _is_renamed(id_, cluster.id, profiles):
                    continue
                is_named = _noun(place) in cluster.nouns
                if same and self.service.choices.decide(
                    f"{_label(place)} shows the records of {_label(cluster.places[0])}",
                    same > other,
                    is_close=other > 0 or (same == 1 and not is_named),
                ):
                    found.append(((same - other, id_ == cluster.id), cluster, id_))
        if found:
            _, cluster, id_ = max(found, key=lambda one: one[0])
            self.add(cluster, place, id_, profiles[id_])
            # A place that shows the records of two clusters shows that they are one.
            for (agreed, _), twin, twin_id in found:
                is_twin = twin is not cluster and twin_id == id_ and agreed > 1 and twin.places
                if is_twin and not _agreement(twin.profile, cluster.profile)[1]:
                    self._merge(twin, cluster)
        return bool(found)

    def _merge(self, other: _Cluster, cluster: _Cluster) -> None:
        for place in other.places:
            self.add(cluster, place, place.id, other.profile)
        self.all.remove(other)
        other.places, other.profile, other.id = [], {}, ""

    def join_by_shape(self, place: Place, profiles: dict[str, _Profile]) -> bool:
        """Records that no other place shows belong with those that look the same, unless an id says otherwise."""
        shape = _shape(place)
        rarest = sorted(shape, key=lambda name: len(self.by_name[name]) or len(self.all))[:3]
        near = [*self.by_name[_noun(place)], *(one for name in rarest for one in list(self.by_name[name])[:8])]
        near += list(self.by_name[_PERSON])[: 8 * _is_person(place)]
        found = []
        for cluster in dict.fromkeys(near):
            if cluster.id not in profiles:
                continue
            same, other = _agreement(profiles[cluster.id], cluster.profile)
            likeness = max(len(shape & one) / len(shape | one) for one in cluster.shapes)
            inside = max(len(shape & one) / len(shape) for one in cluster.shapes)
            is_named = _noun(place) in cluster.nouns or (_is_person(place) and any(map(_is_person, cluster.places)))
            # A write may change the few fields that it shows, and episodes give one new id to different records.
            if (other > same and not place.op.writes) or not (likeness > 0.75 or (is_named and inside > 0.7)):
                continue
            is_likely = is_named or (len(shape) > 3 and (place in self.inner or place.op.writes))
            name = f"{_label(place)} looks like {_label(cluster.places[0])}"
            if self.service.choices.decide(name, is_likely, is_close=not is_named and len(shape) > 3):
                found.append((is_named + likeness, cluster))
        if found:
            cluster = max(found, key=lambda one: one[0])[1]
            self.add(cluster, place, cluster.id, profiles[cluster.id])
        return bool(found)

    def shapes(self) -> Iterator[frozenset[str]]:
        return (shape for cluster in self.all for shape in cluster.shapes)

    def open(self, place: Place, id_: str, profile: _Profile) -> None:
        self.all.append(_Cluster(id_))
        self.add(self.all[-1], place, id_, profile)


def find_resources(service: Service) -> None:
    places = [
        place
        for tool in service.tools.values()
        for place in _places(tool.op, (), [(event, event.value) for event in tool.successes])
    ]
    places = _with_bodies(_with_sections(_without_envelopes(service, places)))
    clusters = _Clusters(service)
    for place in places:
        place.links = [] if place.section or place.body else link_paths(place)
    profiles = {place: {name: _profile(place, name) for name in _ids(place) if not place.links} for place in places}
    holders = {(place.op, place.path[:end]) for place in places if profiles[place] for end in range(len(place.path))}
    keyed = {(place.op, place.path) for place in places if any(map(priors.is_id, profiles[place])) or place.links}
    for place in places:
        if any((place.op, place.path[:end]) in keyed for end in range(len(place.path))):
            clusters.inner.add(place)
    waiting = []
    for place in sorted(places, key=lambda one: (one.op.writes, not one.many, bool(_inner_name(one)), -_size(one))):
        own = profiles[place]
        # What a deletion answers may be the record, or only a note that names it.
        if place.op.verb in priors.REMOVES and not any(_shape(place) <= one for one in clusters.shapes()):
            continue
        if own and not clusters.join_by_values(place, own) and not clusters.join_by_shape(place, own):
            id_ = next(iter(own))
            if _stands_alone(place, id_, (place.op, place.path) in holders):
                clusters.open(place, id_, own[id_])
            else:
                waiting.append(place)
    for place in waiting:
        clusters.join_by_values(place, profiles[place])
    for cluster in clusters.all:
        _drop_line_items(cluster)
    linking: dict[tuple[Path, ...], _Cluster] = {}
    for place in [one for one in places if one.links and one not in clusters.inner]:
        cluster = linking.setdefault(tuple(place.links), _Cluster("link", nouns=Counter([_noun(place)])))
        cluster.places.append(place)
    clusters.all += linking.values()
    taken = {(place.op, place.path[:end]) for one in clusters.all for place in one.places for end in range(9)}
    clusters.all += _single_records(service, [one for one in places if (one.op, one.path) not in taken])
    names: set[str] = set()
    for cluster in clusters.all:
        noun = max(cluster.nouns, key=lambda one: (one == "user", cluster.nouns[one]))
        name = free_name(priors.identifier(plural(noun) if cluster.id else noun), names)
        names.add(name)
        resource = Resource(name, cluster.id, set(cluster.nouns), cluster.places)
        service.resources.append(resource)
        for place in cluster.places:
            place.resource = resource


def _drop_line_items(cluster: _Cluster) -> None:
    """Objects in a record's list that add something to what they name, such as a quantity, are no copies of it."""
    main = [
        place for place in cluster.places if not place.op.writes and _noun(place) in (*nouns_of(place.op), "record")
    ]
    main = [place for place in main if len(place.names) <= 1 + place.many]
    inner = [place for place in cluster.places if main and place.many and len(place.names) > 1 and place not in main]
    outer = {name for place in main for name in _shape(place)}
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for place in inner:
        for _, value in place.records:
            for name in [name for name in value.keys() - outer if type(value[name]) in (int, float)]:
                seen[name, key_text(value[place.id])].add(key_text(value[name]))
    own = {name for (name, _), values in seen.items() if len(values) > 1}
    for place in [place for place in inner if own & _shape(place)]:
        cluster.places.remove(place)
        cluster.nouns -= Counter({_noun(place): 1 if _inner_name(place) else 3})


def _places(op: Op, path: Path, values: list[tuple[Event, Json]]) -> Iterator[Place]:
    if items := [(event, item) for event, value in values if type(value) is list for item in value]:
        yield from _places(op, (*path, ITEM), items)
    objects = [(event, value) for event, value in values if type(value) is dict and value]
    if objects and not is_map([value for _, value in objects]):
        yield Place(op, path, objects)
        inner: dict[str, list[tuple[Event, Json]]] = defaultdict(list)
        for event, value in objects:
            for name, item in value.items():
                if type(item) is dict or type(item) is list:
                    inner[name].append((event, item))
        for name, found in inner.items():
            yield from _places(op, (*path, name), found)


def _without_envelopes(service: Service, places: list[Place]) -> list[Place]:
    """An outermost object that has the same fields around quite different contents, for several tools, is no record."""
    contents: dict[frozenset[str], set[tuple[str, str]]] = defaultdict(set)
    roots = [place for place in places if not place.path]
    by_op = {op: list(own) for op, own in groupby(places, key=lambda place: place.op)}
    for place in roots:
        inner = [(one.path, sorted(_shape(one))) for one in by_op[place.op] if 0 < len(one.path) <= 2]
        if inner and len({path[0] for path, _ in inner}) < 3:
            contents[_shape(place)].add((_noun(place), repr(min(inner))))
    shared = {shape for shape, found in contents.items() if min(len({*side}) for side in zip(*found)) > 2}
    for place in roots:
        service.tools[place.op].is_wrapped = _shape(place) in shared
    for place in places:
        place.is_wrapped = service.tools[place.op].is_wrapped
    return [place for place in places if place.path or not place.is_wrapped]


def _with_sections(places: list[Place]) -> list[Place]:
    """Listed objects without an id, but with a part such as `metadata` that has one, are read as one with that part."""
    by_path = {(place.op, place.path): place for place in places}
    patterns = []
    for place in [one for one in places if one.path[-1:] == (ITEM,) and _likeness(one) < 2]:
        inner = [by_path.get((place.op, (*place.path, name))) for name in place.objects[0][1]]
        keyed = [one for one in inner if one and len(one.objects) == len(place.objects) and _likeness(one, place) >= 1]
        if keyed and priors.is_section(keyed[0].path[-1]):
            patterns.append((keyed[0].path[-1], _shape(place)))
    for place in places:
        shape = _shape(place)
        for name, model in patterns:
            if len(shape & model) > 0.6 * len(shape | model) and all(
                type(one.get(name)) is dict for _, one in place.objects
            ):
                place.section = name
                by_path.pop((place.op, (*place.path, name)), None)
    return list(by_path.values())


def _with_bodies(places: list[Place]) -> list[Place]:
    """An id beside a part such as `attributes` that has none is read as one record with that part."""
    by_path = {(place.op, place.path): place for place in places}
    for place in [one for one in places if not one.section and _likeness(one) > 3]:
        for name in filter(priors.is_body, place.objects[0][1]):
            inner = by_path.get((place.op, (*place.path, name)))
            is_whole = inner and all(type(value.get(name)) is dict for _, value in place.objects)
            if inner and is_whole and _likeness(inner) < 4 and 2 * len(_shape(inner)) >= len(_shape(place)):
                place.body = name
                del by_path[place.op, inner.path]
                break
    return list(by_path.values())


def _likeness(place: Place, named_after: Place | None = None) -> float:
    context = f"{_noun(named_after or place)} {place.op.name}"
    return max((priors.key_likeness(name, context) for name in place.objects[0][1]), default=0)


def _key_likeness(place: Place, name: str) -> float:
    """A field by which a read is always asked for its one record identifies it, whatever the field is called."""
    likeness = priors.key_likeness(name, f"{_noun(place)} {place.op.name}")
    is_asked = all(
        len(event.call.arguments) == 1 and value[name] in event.args.values() for event, value in place.records
    )
    return max(likeness, 1.75 * (is_asked and not place.many and not place.op.writes))


def _ids(place: Place) -> list[str]:
    """The fields that could identify its objects, the likeliest first."""
    first = place.records[0][1]
    names = [
        name
        for name in first
        if all(is_identifier(value.get(name) or "-") and name in value for _, value in place.records)
    ]
    names = [name for name in names if not any(type(value[name]) not in (str, int) for _, value in place.records)]
    names = [name for name in names if any(value[name] for _, value in place.records)]
    # An envelope may repeat the id of the record that it holds.
    for part in [part for part, item in first.items() if type(item) is dict and len(item) > len(first) < 7]:
        names = [name for name in names if any(one[name] != value_at(one, (part, name)) for _, one in place.records)]
    names.sort(key=lambda name: -_key_likeness(place, name) - (_noun(place) in words(name)) / 4)
    if place.path.count(ITEM) == 1 and place.path[-1] == ITEM:
        count = len(place.objects)
        names = [name for name in names if len({(event, value[name]) for event, value in place.records}) == count]
    return names[:3]


def _profile(place: Place, id_: str) -> _Profile:
    profile: _Profile = {}
    last: dict[str, JsonObject] = {}
    for event, value in place.records:
        key = key_text(value[id_])
        profile.setdefault(key, {}).setdefault(_WORLDS, set()).add(-1 if event.clean else event.trace)
        if last.get(key) != value:
            last[key], fields = value, profile.setdefault(key, {})
            for name, item in value.items():
                if (
                    name != id_
                    and item
                    and not read_time(item)
                    and (type(item) is str or (type(item) in (int, float) and abs(item) > 1))
                ):
                    fields.setdefault(name, set()).add(item)
            # A long id tells as much as any other field.
            if len(key) > 5 and priors.is_id(id_):
                fields[""] = {key}
    return profile


def _is_renamed(id_: str, known: str, profiles: dict[str, _Profile]) -> bool:
    """Whether a place's id may be a cluster's under another name."""
    is_like = all(priors.key_likeness(name, name) >= 1 for name in (id_, known))
    return is_like and known not in profiles and id_ == next(iter(profiles))


def _agreement(first: _Profile, second: _Profile) -> tuple[int, int]:
    """How many of the ids that both show stand for the same record, and how many for different ones."""
    votes: Counter[bool] = Counter()
    for key in first.keys() & second.keys():
        shared = [first[key][name] & second[key][name] for name in first[key].keys() & second[key].keys() - {_WORLDS}]
        agreed = sum(map(bool, shared))
        is_same = 2 * agreed > len(shared) or ("" in first[key] and agreed > 1)
        # Two episodes may give one new id to different records.
        worlds = first[key][_WORLDS], second[key][_WORLDS]
        if shared and (is_same or worlds[0] & worlds[1] or -1 in worlds[0] | worlds[1]):
            votes[is_same] += 1
    return votes[True], votes[False]


def _stands_alone(place: Place, id_: str, holds_records: bool) -> bool:
    """Whether its objects are records, and not envelopes, verdicts or parts of another record."""
    likeness = _key_likeness(place, id_)
    content = [name for name in _shape(place) if name != id_ and not priors.is_bookkeeping(name)]
    if place.path[-1:] == (ITEM,):
        return not place.op.writes or (likeness >= 1 and len(content) > 1)
    if likeness < 3 and (ITEM in place.path or (holds_records and len(content) < 4)):
        return False
    if place.op.writes:
        return likeness >= 3 and len(content) > 1
    # A part of a result that is about something else needs an id of its own, and not just a reference.
    if likeness < 2 and _noun(place) not in nouns_of(place.op) and _inner_name(place):
        return False
    # A mere name identifies a record that was asked for only if it was asked for by that name.
    is_asked = any(event.call.arguments for event, _ in place.objects)
    if likeness < 2 and is_asked and not any(value[id_] in leaves(event.args) for event, value in place.records):
        return False
    if likeness < 3 and (priors.is_section(place.path[-1]) and place.path[-1] != "data" if place.path else False):
        return False
    return bool(content) and likeness >= (2 if holds_records and not place.path else 1)


def _single_records(service: Service, places: list[Place]) -> list[_Cluster]:
    """Settings and the like: an object that a read without arguments shows."""
    roots = [place for place in places if not place.names and not place.many]
    # Fields that come with the results of most tools, such as a status, belong to no record.
    shared = Counter(name for place in roots for name in _shape(place))
    verdicts = {name for name, times in shared.items() if times > max(3, len(service.tools) / 2)}
    clusters = [
        _Cluster("", [place], nouns=Counter([_noun(place)]))
        for place in roots
        if not place.op.writes and all(not event.call.arguments for event, _ in place.objects)
        if place.op.verb != "list" or len(_shape(place) - verdicts) > 1
    ]
    for place in roots:
        shape = _shape(place) - verdicts
        alike = [one for one in clusters if place.op.writes and len(shape & _shape(one.places[0])) > 0.75 * len(shape)]
        if alike:
            alike[0].places.append(place)
    return clusters


def _shape(place: Place) -> frozenset[str]:
    return frozenset(name for _, value in place.records[:50] for name in value)


def _size(place: Place) -> int:
    return len(place.objects) * len(place.objects[0][1])


def _inner_name(place: Place) -> str:
    """The noun in the name of the field that holds it, unless that is a word such as `data`."""
    said = [word for step in place.names for word in words(step)]
    return next((word for word in reversed(said) if not priors.is_filler(word)), "")


def _noun(place: Place) -> str:
    return _inner_name(place) or next(reversed(nouns_of(place.op)), "record")


def _is_person(place: Place) -> bool:
    return priors.is_person(
        "_".join(place.path[-2:] if place.path[-1:] == (ITEM,) else place.path[-1:]) or _noun(place)
    )


def _label(place: Place) -> str:
    return ".".join([place.op.name, *place.path])
