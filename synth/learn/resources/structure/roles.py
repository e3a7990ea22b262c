"""Find which tools create their subject, and which record each argument names."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, Path, key_text, leaves
from toolfarm.common.words import singular, words
from toolfarm.environments.rules.filters import alike
from toolfarm.environments.store.state import Row
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import (
    Effect,
    Observation,
    Place,
    Referent,
    Resource,
    Role,
    Service,
    Tool,
    given,
    is_identifier,
    value_at,
)
from toolfarm.synth.learn.resources.tools import nouns_of, variable_for


def shown_at(service: Service, place: Place) -> list[Observation]:
    events = dict.fromkeys(event for event, _ in place.objects)
    return [one for event in events for one in service.observations[event] if one.place is place]


def bound_columns(found: list[Observation], path: Path) -> list[str]:
    """The columns that always equal this argument."""
    asked = [one for one in found if is_identifier(value_at(one.event.args, path))]
    names = [name for name, value in asked[0].row.items() if is_identifier(value)] if asked else []
    return [name for name in names if all(alike(one.row.get(name), value_at(one.event.args, path)) for one in asked)]


def is_same_record(first: Row, second: Row, varying: set[str]) -> bool:
    shared = [name for name in varying if first.get(name) and second.get(name)]
    return 2 * sum(first[name] == second[name] for name in shared) >= len(shared)


def varying_columns(resource: Resource) -> set[str]:
    """Those that tell records apart, other than by their id."""
    values: dict[str, set[str]] = defaultdict(set)
    for row in _samples(resource):
        for name, value in row.items():
            if value and name != resource.id and not resource.columns[name].hidden:
                values[name].add(key_text(value))
    return {name for name, found in values.items() if len(found) > 1}


def _samples(resource: Resource) -> list[Row]:
    rows = {(one.key, one.place): one.row for one in resource.observations}
    return [*(one.row for one in resource.observations[:200]), *rows.values()]


def find_naming_columns(resource: Resource) -> None:
    if resource.is_link:
        return
    rows = {one.key: one.row for one in sorted(resource.observations, key=lambda one: len(one.row))}
    listings: dict[tuple[Event, Place | None, int], list[Row]] = defaultdict(list)
    for one in resource.observations:
        if one.place is not None and one.place.many and not one.place.parent:
            listings[one.event, one.place, id(one.parent)].append(one.row)
    for name, column in resource.columns.items():
        values = [row[name] for row in rows.values() if is_identifier(row.get(name))]
        if name == resource.id or column.target or not values or any(map(read_time, values)):
            continue
        if sum(row.get(name, "") is None for row in rows.values()) > len(values):
            continue  # Most records have none.
        likeness = priors.key_likeness(name, resource.name)
        is_plain = all(type(value) is str and " " not in value and "://" not in value for value in values)
        if (likeness >= 1 or (is_plain and len(values) > 1)) and 3 * len(set(values)) > len(values):
            listed = [[row[name] for row in one if is_identifier(row.get(name))] for one in listings.values()]
            if sum(len(set(one)) < len(one) for one in listed) <= (likeness >= 1) * len(listed) / 5:
                resource.naming.append(name)
    resource.naming.sort(key=lambda name: -priors.key_likeness(name, resource.name))
    resource.naming[:0] = [resource.id] * bool(resource.id)


class Memory:
    """When each value that could name a record was first shown."""

    def __init__(self, service: Service) -> None:
        self.first: dict[str, dict[Role, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        self.records: dict[tuple[Resource, str, int], list[Observation]] = defaultdict(list)
        for resource in service.resources:
            roles = [Role(resource, name) for name in resource.naming]
            for one in resource.observations:
                event = one.event
                self.records[resource, one.key, -1 if event.clean else event.trace].append(one)
                for role in roles:
                    if is_identifier(value := one.row.get(role.column)):
                        times = self.first[key_text(value).lower()][role]
                        times.setdefault(-1 if event.clean else event.trace, event.index)

    def was_shown(self, value: Json, role: Role, event: Event) -> bool:
        times = self.first.get(key_text(value).lower(), {}).get(role, {})
        return -1 in times or times.get(event.trace, event.index) < event.index

    def is_new(self, one: Observation, varying: set[str]) -> bool:
        own = self.records[one.resource, one.key, one.event.trace]
        earlier = [other for other in own if other.event.index < one.event.index][-20:]
        earlier += self.records.get((one.resource, one.key, -1), [])[:40]
        return not any(is_same_record(one.row, other.row, varying) for other in earlier)


def find_creations(service: Service, memory: Memory) -> None:
    """Find the tools whose result shows the record that they made."""
    varying = {resource: varying_columns(resource) for resource in service.resources}
    for tool in service.tools.values():
        for place in tool.places if tool.op.writes else ():
            resource, found, verb = place.resource, shown_at(service, place), tool.op.verb
            if len(found) > len({one.event for one in found}) or not resource.id:
                continue
            naming = [name for name in resource.naming if priors.key_likeness(name, resource.name) >= 2]
            named = {name for path in tool.arguments for name in bound_columns(found, path)} & {resource.id, *naming}
            new = [one for one in found if memory.is_new(one, set() if resource.id in named else varying[resource])]
            is_said = verb in priors.CREATES and (not named or {*nouns_of(tool.op)[-1:]} <= resource.nouns)
            is_likely = len(new) > 0.8 * len(found) and verb not in priors.UPDATES | priors.REMOVES
            is_likely |= not named and verb in priors.CREATES and 2 * len(new) >= len(found)
            is_likely = (is_likely and (is_said or not named)) or (is_said and bool(named) and verb != "set")
            is_likely &= not place.many or len(new) == len(found)
            is_close = not is_said and len(new) == len(found)
            if new and service.choices.decide(f"{tool.op.name} creates {resource.name}", is_likely, is_close):
                effect = Effect("create", resource, variable_for(tool, "new_" + singular(resource.name)))
                again = [] if named else [one for one in found if not memory.is_new(one, set()) and one not in new]
                effect.made = {one.event: one.row for one in (new if named else found) if one not in again}
                tool.effects.append(effect)
                _add_nested_creations(service, tool, place, memory)


def _add_nested_creations(service: Service, tool: Tool, place: Place, memory: Memory) -> None:
    """A new record may hold another that is new each time, as a page does its first revision."""
    made = tool.effects[-1].made
    for inner in [one for one in place.nested.values() if one.resource is not place.resource]:
        found = [one for one in shown_at(service, inner) if one.event in made]
        is_single = len(found) == len({one.event for one in found}) == len(made) > 1
        if is_single and all(memory.is_new(one, set()) for one in found) and not _is_asked_for(found):
            effect = Effect("create", inner.resource, variable_for(tool, "new_" + singular(inner.resource.name)))
            effect.made = {one.event: one.row for one in found}
            tool.effects.append(effect)


def _is_asked_for(found: list[Observation]) -> bool:
    """Whether the calls name these records, which then were there although nothing had shown them."""
    names = found[0].resource.naming
    return all(
        any(alike(one.row.get(name), leaf) for name in names[:2] for leaf in leaves(one.event.args)) for one in found
    )


def find_roles(service: Service, memory: Memory) -> None:
    usual: dict[str, Counter[Role]] = defaultdict(Counter)
    for tool in service.tools.values():
        for path, role in _shown_roles(service, tool, memory):
            tool.roles[path] = role
            usual[path[-1]][role] += 1
    by_noun: dict[str, list[Resource]] = defaultdict(list)
    for resource in service.resources:
        for noun in sorted(resource.nouns):
            by_noun[noun].append(resource)
    for tool in service.tools.values():
        ranked = [
            (score, path, role)
            for path in tool.arguments
            if path not in tool.roles
            for score, role in _likely_roles(service, tool, path, memory, usual, by_noun)
        ]
        for _, path, role in sorted(ranked, key=lambda one: -one[0]):
            is_taken = any(other.resource is role.resource for other in tool.roles.values())
            if path not in tool.roles and not (is_taken and priors.is_generic(path[-1])):
                tool.roles[path] = role
        for path in tool.required:
            values = [value_at(event.args, path) for event in tool.successes]
            if all(is_identifier(value) and "\n" not in str(value) for value in values):
                tool.roles.setdefault(path, Role(None, path[-1]))
    for resource in service.resources:
        _refer_columns(resource, by_noun, memory)


def _shown_roles(service: Service, tool: Tool, memory: Memory) -> Iterator[tuple[Path, Role]]:
    """Roles that the result itself shows: the argument is the subject's own name, or a reference that it holds."""
    place = tool.subject
    if place is None:
        return
    resource, found = place.resource, shown_at(service, place)
    made = {event for effect in tool.effects for event in effect.made}
    own = []
    for path in tool.arguments:
        for name in bound_columns(found, path):
            column, values = resource.columns[name], {key_text(value_at(one.event.args, path)) for one in found}
            is_named = priors.related(path[-1], name) or words(path[-1])[-1:] == words(name)[-1:]
            if column.target is not None and (len(values - {""}) > 2 or is_named):
                yield path, Role(column.target, column.target.id)
            elif name in resource.naming and not place.many:
                old = [one.event for one in found if one.event not in made and given(one.event, path)]
                likeness = priors.key_likeness(name, resource.name)
                is_known = any(memory.was_shown(value_at(e.args, path), Role(resource, name), e) for e in old)
                if old and (is_known or likeness >= 2 or not tool.op.writes):
                    own.append(((path in tool.required, len(old), is_named, likeness), path, name))
    if own:
        _, path, name = max(own, key=lambda one: one[0])
        yield path, Role(resource, name)


def _likely_roles(
    service: Service,
    tool: Tool,
    path: Path,
    memory: Memory,
    usual: dict[str, Counter[Role]],
    by_noun: dict[str, list[Resource]],
) -> Iterator[tuple[float, Role]]:
    name, nouns = path[-1], nouns_of(tool.op)
    uses = [(event, item) for event in tool.successes for item in _items(value_at(event.args, path))][:300]
    about = priors.subject_words(name)[-1:]
    is_generic = priors.is_generic(name)
    if (is_generic and path not in tool.required) or (not uses and any(given(e, path) for e in tool.successes)):
        return
    named = [one for noun in (nouns if is_generic else about) for one in by_noun.get(noun, ())]
    seen = Counter(role for _, item in uses[:20] for role in list(memory.first.get(key_text(item).lower(), ()))[:40])
    roles = [*usual[name]][:40] + [Role(one, column) for one in named for column in one.naming] + [*seen]
    for role in dict.fromkeys(roles):
        resource = role.resource
        assert resource is not None
        known = sum(role in memory.first.get(key_text(item).lower(), ()) for _, item in uses) / max(1, len(uses))
        flow = sum(memory.was_shown(item, role, event) for event, item in uses) / max(1, len(uses))
        if is_generic and uses and not known and resource not in named:
            continue
        is_main = {*nouns[-1:]} <= resource.nouns
        made = [(e, row) for effect in tool.effects if effect.resource is resource for e, row in effect.made.items()]
        if made and all(any(alike(row.get(one), value_at(e.args, path)) for one in resource.naming) for e, row in made):
            continue
        is_own = any(effect.resource is resource for effect in tool.effects) or (is_main and tool.op.writes)
        if (is_own and words(name) == words(role.column) and tool.op.verb in priors.CREATES) and (
            tool.effects or flow < 0.9 or not priors.is_id(name)
        ):
            continue
        # What a creation calls its record is new, however often later results show it.
        if is_own and tool.op.verb in ("create", "add", "register") and flow < 0.5 and not priors.is_id(name):
            continue
        naming = (1.5 if is_main else 1) * (resource in named) if is_generic else 2 * (resource in named)
        naming += 2 * (role in usual[name] and (not is_generic or (len(usual[name]) == 1 and not priors.is_id(name))))
        # A listing is not asked for by one of its own records.
        naming -= is_generic and tool.subject is not None and tool.subject.resource is resource
        is_long = bool(uses) and all(len(key_text(item)) > 4 for _, item in uses)
        is_telling = is_long or (priors.is_id(name) and flow == 1 and len({key_text(item) for _, item in uses}) > 3)
        is_suited = words(name)[-1:] == words(role.column)[-1:] or (priors.is_id(name) and role.column == resource.id)
        if naming > 0 and (
            known > 0.4
            or (is_suited and naming >= 1.5 and priors.is_generic(role.column))
            or (not uses and role in usual[name])
        ):
            yield naming + 2 * known + flow + is_suited / 2, role
        elif (
            is_telling
            and max(flow, known * (is_long and priors.is_id(name))) > 0.7
            and (path in tool.required or priors.is_id(name))
        ) and (not priors.is_option(name) and not any(" " in key_text(item) for _, item in uses)):
            yield 2 * known + flow + is_suited / 2 - 1, role


def _items(value: Json) -> list[Json]:
    return [item for item in (value if type(value) is list else [value]) if is_identifier(item) and item != 0]


def _refer_columns(resource: Resource, by_noun: dict[str, list[Resource]], memory: Memory) -> None:
    """A plain column refers to a resource if it is named after it and holds its ids, or holds its long ids."""
    rows = _samples(resource)
    for name, column in resource.columns.items():
        values = {key_text(item).lower() for row in rows for item in _items(row.get(name))}
        if column.role is not None or (name == resource.id and not resource.is_link) or not values:
            continue
        # A number under a plural is a count.
        if singular(name.lower()) != name.lower() and all(type(row.get(name, 0)) is int for row in rows):
            continue
        about = priors.subject_words(name)[-1:]
        named = [resource] if about == ["parent"] else by_noun.get(about[0], []) if about else []
        # Slim results show a record by its name alone.
        by_name = named if len(words(name)) == 1 else []
        if is_long := min(map(len, values)) > 7 and name not in resource.naming:
            named = [*named, *(role.resource for role in memory.first.get(min(values), ()) if role.resource)]
        found = [
            (sum(Role(other, key) in memory.first.get(value, ()) for value in values), Role(other, key))
            for other in named
            for key in (other.naming if priors.is_id(name) or not is_long or other in by_name else other.naming[:1])
            if other is not resource or about == ["parent"] or (is_long and key == other.id)
            if priors.is_id(key) or key == other.id or other in by_name
        ]
        hits, role = max(found, key=lambda one: one[0], default=(0, None))
        if 2 * hits >= len(values) and (priors.is_id(name) or is_long or len(words(name)) == 1):
            column.role, column.many = role, any(type(row.get(name)) is list for row in rows)


def _natural_key(service: Service, tool: Tool) -> list[Referent]:
    """A tool that makes a record, unless one with the same values in some columns exists, names that one by them."""
    place = tool.subject
    if place is None or not tool.effects or any(one.resource is place.resource for one in tool.referents):
        return []
    found, made = shown_at(service, place), tool.effects[0].made
    bound = {names[0]: path for path in tool.required if (names := bound_columns(found, path))}
    for one in [one for one in found if one.event not in made]:
        earlier = [
            other.row
            for other in place.resource.observations
            if other.key == one.key and (other.event.clean or other.event.trace == one.event.trace)
            if other.event.clean or other.event.index < one.event.index
        ]
        made |= {} if earlier else {one.event: one.row}
        bound = {
            name: path
            for name, path in bound.items()
            if all(row.get(name, one.row[name]) == one.row[name] for row in earlier)
        }
    holders: dict[str, set[str]] = defaultdict(set)
    for one in place.resource.observations:
        if one.row.keys() >= bound.keys():
            holders[repr([one.event.clean or -one.event.trace, *(one.row[name] for name in bound)])].add(one.key)
    if len(made) == len(found) or not bound or sum(len(keys) > 1 for keys in holders.values()) > len(holders) / 10:
        made |= {one.event: one.row for one in found if place.resource.id not in bound}
        return []
    (column, path), *rest = bound.items()
    return [Referent(path, place.resource, column, False, False, variable_for(tool, "existing"), dict(rest))]


def add_referents(service: Service, tool: Tool) -> None:
    """In the order in which a rule looks them up: a scope before what lies in it."""
    tool.referents = []
    for path, (resource, column) in tool.roles.items():
        if resource is None:
            continue
        values = [value_at(event.args, path) for event in tool.op.events if given(event, path)]
        many = any(type(value) is list for value in values) or tool.arguments[path].get("type") == "array"
        scope = {name: tool.argument_for(resource.columns[name].role) for name in resource.scope}
        stored = {one.row[column] for one in resource.observations if is_identifier(one.row.get(column))}
        spelled = {key_text(value).lower() for value in stored}
        items = [item for event in tool.successes for item in _items(value_at(event.args, path))]
        noun = "_".join(priors.subject_words(path[-1])) or singular(resource.name)
        referent = Referent(path, resource, column, many, path in tool.required, variable_for(tool, noun + "s" * many))
        referent.scope = {name: one for name, one in scope.items() if one in tool.required and one and one != path}
        referent.loose = any(item not in stored and key_text(item).lower() in spelled for item in items)
        tool.referents.append(referent)
    tool.referents += _natural_key(service, tool)
    tool.referents.sort(key=lambda one: (not one.required, len(one.scope), [*tool.arguments].index(one.argument)))
