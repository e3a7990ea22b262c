"""Attribute new records to the writes that made them without showing them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

from toolfarm.common.values import Json, Path, is_number, key_text, leaves
from toolfarm.common.words import singular
from toolfarm.environments.rules.filters import alike
from toolfarm.environments.rules.syntax import Node, call, lit, var
from toolfarm.environments.store.state import Key, Row
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import (
    Effect,
    Resource,
    Service,
    Tool,
    argument,
    is_identifier,
    value_at,
)
from toolfarm.synth.learn.resources.structure.roles import Memory
from toolfarm.synth.learn.resources.tools import nouns_of, variable_for
from toolfarm.synth.learn.resources.values.questions import information

_TOKEN = re.compile(r"\w[\w\-]*")
_EXTRA: tuple[Path, ...] = ((),)
_CONVINCING = 6
"""Bits of agreement between a call and a record that make it the call's."""


class _Newcomer(NamedTuple):
    resource: Resource
    key: Key
    first_shown: int
    row: Row


def find_upserts(service: Service, memory: Memory) -> None:
    """A write that succeeds with names that nothing has shown makes those records, if its verb allows that."""
    for tool in [tool for tool in service.tools.values() if tool.op.writes and not tool.effects]:
        verb = tool.op.verb
        for referent in tool.parents if len(tool.parents) == 1 and verb not in priors.UPDATES | priors.UNLINKS else ():
            resource, role = referent.resource, tool.roles[referent.argument]
            paths = referent.scope | {referent.column: referent.argument}
            if not {*resource.key} <= paths.keys() or not {*nouns_of(tool.op)[-1:]} <= resource.nouns:
                continue
            made: dict[tuple[int, Key], Event] = {}
            rows = {e: {name: value_at(e.args, path) for name, path in paths.items()} for e in tool.successes}
            for event, row in rows.items():
                if not memory.was_shown(row[referent.column], role, event):
                    made.setdefault((event.trace, resource.key_of(row)), event)
            is_likely = len(made) > len(rows) / 2 or (bool(made) and verb in priors.CREATES)
            if made and service.choices.decide(f"{tool.op.name} makes missing {resource.name}", is_likely):
                effect = Effect("create", resource, variable_for(tool, "new_" + singular(resource.name)))
                effect.made = {event: rows[event] for event in made.values()}
                effect.condition = call("not", call("exists", var(referent.name)))
                tool.effects.append(effect)


def find_insertions(service: Service) -> None:
    old = {(resource, key) for resource in service.resources for key in _initial_keys(resource)}
    by_noun = {noun: resource for resource in service.resources for noun in sorted(resource.nouns) if resource.id}
    said = {
        tool: resource
        for tool in service.tools.values()
        if (resource := by_noun.get("".join(nouns_of(tool.op)[-1:]))) and tool.successes and not tool.places
        if _says_create(tool, resource)
    }
    for tool, resource in said.items():
        if not tool.effects and not resource.is_link and _are_new(resource, _reported_ids(tool, resource, {})):
            _add(tool, resource, {})
    made: dict[tuple[Tool, Resource, tuple[Path, ...]], dict[Event, Row]] = defaultdict(dict)
    for trace in service.traces:
        taken: set[tuple[Resource, Key]] = set()
        newcomers, makers = _newcomers(service, trace, old), dict[tuple[Resource, str], Event]()
        for _, event, newcomer in sorted(_matches(service, trace, newcomers), key=lambda one: one[0]):
            tool, resource = service.tools[event.op], newcomer.resource
            own = made[tool, resource, _parents(tool, event, newcomer)]
            if (resource, newcomer.key) not in taken and event not in own:
                taken.add((resource, newcomer.key))
                own[event] = newcomer.row
                makers[resource, _numbered(newcomer.key, 0)] = event
        # A record that no call accounts for, with the id after one that a call made, came with that one.
        for (resource, key), newcomer in newcomers.items():
            if (resource, key) not in taken and (maker := makers.get((resource, _numbered(key, -1)))):
                made[service.tools[maker.op], resource, _EXTRA][maker] = newcomer.row
    for (tool, resource, parents), rows in sorted(made.items(), key=lambda one: (one[0][2] == _EXTRA, -len(one[1]))):
        if parents == _EXTRA:
            if len(rows) > 2 and (condition := _condition(tool, rows)):
                _add(tool, resource, rows)
                tool.effects[-1].condition = condition
            continue
        is_first = not any(effect.resource is resource for effect in tool.effects)
        is_said = is_first and _says_create(tool, resource)
        is_likely = is_said or (len(rows) >= max(2, len(tool.successes) / 5) and not _are_many(service, tool, resource))
        if rows and service.choices.decide(
            f"{tool.op.name} adds to {resource.name}", is_likely, not is_said and 2 * len(rows) > len(tool.successes)
        ):
            _add(tool, resource, rows)
    for tool in service.tools.values():
        if tool in said and not tool.effects:
            _add(tool, said[tool], {})
        if len(tool.effects) > 1:
            tool.effects = sorted(tool.effects, key=partial(_turn, tool))


def _initial_keys(resource: Resource) -> set[Key]:
    """The records that were shown before any write, and, where ids count up, those with a lower id than one of them."""
    clean = {one.key for one in resource.observations if one.event.clean}
    keys = {one.key for one in resource.observations}
    if (
        not clean
        or not all(key.isdecimal() for key in keys)
        or max(map(int, keys)) - min(map(int, keys)) > 50 * len(keys)
    ):
        return clean
    highest = max(map(int, clean))
    return {key for key in keys if int(key) <= highest}


def _are_new(resource: Resource, ids: dict[Event, Json]) -> bool:
    """Whether these ids are neither the calls' own arguments nor those of records that were there already."""
    first: dict[tuple[int, str], int] = {}
    for one in resource.observations:
        first.setdefault(
            (-1 if one.event.clean else one.event.trace, key_text(one.row.get(resource.id))), one.event.index
        )
    old = sum(
        (-1, key_text(value)) in first
        or first.get((event.trace, key_text(value)), event.index) < event.index
        or key_text(value) in map(key_text, leaves(event.args))
        for event, value in ids.items()
    )
    return 2 * old < len(ids)


def _are_many(service: Service, tool: Tool, resource: Resource) -> bool:
    """Whether the record that the tool makes has several such children, which then arrive with it."""
    made = {effect.resource: effect for effect in tool.effects}
    for name, column in resource.columns.items():
        if column.role and not column.many and column.role.resource and (effect := made.get(column.role.resource)):
            keys = {(event.trace, key_text(row.get(column.role.column))) for event, row in effect.made.items()}
            own = {
                (one.event.trace, one.key)
                for one in resource.observations
                if (one.event.trace, key_text(one.row.get(name))) in keys
            }
            return len(own) > 1.5 * len(keys)
    return False


def _says_create(tool: Tool, resource: Resource) -> bool:
    is_named = any(one.resource is resource and one.required for one in tool.referents)
    is_main = {*nouns_of(tool.op)[-1:]} <= resource.nouns
    return tool.op.writes and tool.op.verb in priors.CREATES and is_main and not is_named


def _turn(tool: Tool, effect: Effect) -> int:
    """How many of the call's other new records of its kind have lower ids."""
    name = effect.resource.id
    return sum(
        any(key_text(other.made[e].get(name)).zfill(40) < key_text(row.get(name)).zfill(40) for e, row in shared[:1])
        for other in tool.effects
        if other.resource is effect.resource
        for shared in [[(event, row) for event, row in effect.made.items() if event in other.made]]
    )


def _numbered(key: Key, step: int) -> str:
    prefix = key.rstrip("0123456789")
    return f"{prefix}{int(key[len(prefix) :]) + step}" if prefix != key and len(key) < 30 else f"{key} {step}"


def _condition(tool: Tool, making: Collection[Event]) -> Node | None:
    """A test of one argument that tells these calls from the others whose new records were seen."""
    others = {event for effect in tool.effects for event in effect.made} - {*making}
    for path in tool.arguments:
        own, rest = ([value_at(event.args, path) for event in events] for events in (making, others))
        if all(own) and not any(rest):
            return call("bool", argument(path))
        if all(map(is_number, own + rest)) and rest:
            # A later page may hide the record, so a few of the others may have made one too.
            below = [value for value in rest if value < min(own)]
            if len(below) > 0.9 * len(rest):
                limits = (round(min(own) - 0.5, -places) for places in (3, 2, 1, 0))
                limit = next((one for one in limits if max(below) <= one < min(own)), max(below))
                return call(">", argument(path), lit(int(limit) if limit == int(limit) else limit))
    return None


def _newcomers(
    service: Service, trace: list[Event], old: set[tuple[Resource, Key]]
) -> dict[tuple[Resource, Key], _Newcomer]:
    """The records that an episode shows, that were not there at its start and that no result showed being made."""
    newcomers: dict[tuple[Resource, Key], _Newcomer] = {}
    known = {
        (effect.resource, effect.resource.key_of(effect.made[event]))
        for event in trace
        for effect in service.tools[event.op].effects
        if event in effect.made
    }
    for event in trace:
        for one in service.observations[event]:
            if one.resource.id and (record := (one.resource, one.key)) not in old and record not in known:
                row = newcomers.setdefault(record, _Newcomer(*record, event.index, {})).row
                row |= {name: value for name, value in one.row.items() if name not in row}
    return newcomers


def _matches(
    service: Service, trace: list[Event], newcomers: dict[tuple[Resource, Key], _Newcomer]
) -> Iterator[tuple[tuple[float, int, str], Event, _Newcomer]]:
    """Each call and record that may belong together, with a rank that puts the likeliest first."""
    holding: dict[str, list[tuple[Resource, Key]]] = defaultdict(list)
    for record, newcomer in newcomers.items():
        for text in {key_text(value).lower() for value in newcomer.row.values() if type(value) in (str, int, float)}:
            holding[text].append(record)
    for event in [event for event in trace if event.wrote]:
        tool = service.tools[event.op]
        naming = {one.argument for one in tool.referents}
        said = {
            path: value_at(event.args, path)
            for path in tool.arguments
            if type(value_at(event.args, path)) in (str, int, float)
        }
        bits: Counter[tuple[Resource, Key]] = Counter()
        for path, value in said.items():
            texts = {key_text(value).lower(), *([] if type(value) is str else [key_text(-value)])}
            for record in [record for text in sorted(texts) for record in holding.get(text, ())[:50]]:
                bits[record] += 1 if path in naming else int(information([value]))
        for token in sorted(_tokens(event.value) - {key_text(value) for value in said.values()}):
            for record in holding.get(token.lower(), ())[:50] if not tool.places else ():
                is_id = alike(newcomers[record].row.get(record[0].id), token)
                bits[record] += is_id * (_CONVINCING if len(token) > 3 or _says_create(tool, record[0]) else 3)
        for record, total in bits.items():
            newcomer = newcomers[record]
            is_named = any(
                one.resource is record[0] and alike(newcomer.row.get(one.column), value_at(event.args, one.argument))
                for one in tool.referents
            )
            is_made = any(effect.resource is record[0] for effect in tool.effects) or tool.op.verb in priors.UNLINKS
            for name, column in record[0].columns.items():
                own = [said[path] for path in said if column.role and tool.roles.get(path) == column.role]
                total *= (
                    not own
                    or column.many
                    or not newcomer.row.get(name)
                    or any(alike(newcomer.row[name], one) for one in own)
                )
            is_made |= tool.op.verb in priors.UPDATES and any(one.resource is record[0] for one in tool.referents)
            if record[0].is_link:
                # Its key is all that it says, so one value in common is no sign.
                own = [newcomer.row.get(name) for name in record[0].key]
                given = [*said.values(), *(-value for value in said.values() if is_number(value))]
                matched = sum(any(alike(part, value) for value in given) for part in own)
                total = _CONVINCING + matched if matched >= max(2, min(len(own) - 1, len(said))) else 0
            if total >= _CONVINCING and newcomer.first_shown >= event.index and not is_named and not is_made:
                yield (-total, event.index, newcomer.key.zfill(40)), event, newcomer


def _tokens(value: Json) -> set[str]:
    texts = [key_text(leaf) for leaf in leaves(value) if is_identifier(leaf)]
    return {*texts, *(token for text in texts for token in _TOKEN.findall(text))}


def _parents(tool: Tool, event: Event, newcomer: _Newcomer) -> tuple[Path, ...]:
    """Where a call names two records of one resource: those that the new record refers to."""
    roles = Counter(tool.roles[one.argument] for one in tool.parents)
    return tuple(
        one.argument
        for one in tool.parents
        if roles[tool.roles[one.argument]] > 1
        and any(alike(value, value_at(event.args, one.argument)) for value in newcomer.row.values())
    )


def _add(tool: Tool, resource: Resource, rows: dict[Event, Row]) -> None:
    effect = Effect("create", resource, variable_for(tool, "new_" + singular(resource.name)))
    effect.made = {event: {name: row[name] for name in resource.key if name in row} for event, row in rows.items()}
    for event, value in {} if resource.is_link else _reported_ids(tool, resource, rows).items():
        scope = {name: tool.argument_for(resource.columns[name].role) for name in resource.key[:-1]}
        row = {name: value_at(event.args, path) for name, path in scope.items() if path}
        effect.made.setdefault(event, row | {resource.id: value})
    tool.effects.append(effect)


def _reported_ids(tool: Tool, resource: Resource, rows: dict[Event, Row]) -> dict[Event, Json]:
    """The ids that results report, found where they stand in the results of the calls whose record is known."""
    pieces = {event: dict(_pieces(event.value, ())) for event in tool.successes}
    votes = Counter(
        spot for event, row in rows.items() for spot, value in pieces[event].items() if alike(value, row[resource.id])
    )
    if not rows:
        spots = [spot for spot in pieces[tool.successes[0]] if not spot or priors.is_id(spot[-1])]
        # An envelope's own id may never change, and a parent's is an argument.
        for spot in sorted(spots, key=lambda spot: -len({key_text(own.get(spot)) for own in pieces.values()})):
            is_echo = all(key_text(own.get(spot)) in map(key_text, leaves(e.args)) for e, own in pieces.items())
            votes[spot] = int(not is_echo)
    spot, count = next(iter(votes.most_common(1)), ((), 0))
    if 2 * count <= len(rows):
        return {}
    is_number = type(resource.observations[0].row.get(resource.id)) is int
    found = {event: key_text(own[spot]) for event, own in pieces.items() if spot in own}
    return {
        event: int(text) if is_number else text for event, text in found.items() if text.isdecimal() or not is_number
    }


def _pieces(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    """Each scalar under its path, and each word of a text under the word before it."""
    if type(value) is dict:
        for name, item in value.items():
            yield from _pieces(item, (*path, name))
    elif type(value) is list and len(value) == 1:
        yield from _pieces(value[0], path)
    elif is_identifier(value):
        tokens = _TOKEN.findall(value) if type(value) is str else []
        if len(tokens) > 1:
            yield from (((*path, " ", before), token) for before, token in zip(["", *tokens], tokens))
        else:
            yield path, value
