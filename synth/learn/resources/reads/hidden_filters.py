"""Listings that choose their records by something that no result shows, such as a category or a star.

What they list is then the only evidence of it, and is stored on the records like any other column.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import product

from toolfarm.common.values import Json, Path, key_text
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.run import UNSURE
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.lookups import Link
from toolfarm.synth.learn.resources.reads.selections import Selection, fit_selection, is_wildcard, keys_shown
from toolfarm.synth.learn.resources.schema import (
    Column,
    Membership,
    Observation,
    Place,
    Resource,
    Service,
    Tool,
    is_identifier,
    sample_of,
    value_at,
)
from toolfarm.synth.learn.resources.structure.roles import shown_at
from toolfarm.synth.learn.resources.tools import nouns_of
from toolfarm.synth.learn.resources.values.questions import name_likeness
from toolfarm.synth.learn.resources.world import evaluate, targets
from toolfarm.synth.learn.resources.writes.history import History

_SAMPLED = 50


def find_hidden_filters(service: Service, below: Mapping[Resource, list[Link]]) -> None:
    history = History(service)
    for tool in service.tools.values():
        place = tool.subject
        if place is None or not place.many or tool.op.writes or place.resource.is_link:
            continue
        if not tool.arguments and not _qualifier(tool, place):
            continue
        every = list(keys_shown(service, place).items())
        shown = dict(every[:: 1 + len(every) // _SAMPLED])
        selection = fit_selection(service, history, below.get(place.resource, []), tool, place.resource, shown)
        for path in tool.arguments:
            asked = [event for event in selection.is_right if _narrows(value_at(event.args, path))]
            is_varied = len({key_text(value_at(event.args, path)) for event in tool.successes}) > 1
            is_unexplained = is_varied and path in selection.unexplained and not priors.is_bookkeeping(path[-1])
            is_wrong = 2 * sum(selection.is_right[event] for event in asked) < len(asked)
            name = f"{tool.op.name} chooses {place.resource.name} by a hidden {path[-1]}"
            if is_unexplained and is_wrong and service.choices.decide(name, True):
                _add_memberships(service, tool, place, path)
        is_wrong = 2 * sum(selection.is_right.values()) < len(selection.is_right)
        word = _qualifier(tool, place) if is_wrong and not tool.required else ""
        if word and service.choices.decide(f"{tool.op.name} shows the {place.resource.name} that are {word}", True):
            _add_flag(service, place, word, selection)


def observe_filtered_columns(service: Service) -> bool:
    """A brief listing says of its records what it was filtered by, though only a fuller view shows that column.

    Returns whether any did.
    """
    implied: list[tuple[Observation, str, Json]] = []
    for tool in service.tools.values():
        place = tool.subject
        if place is None or not place.many or tool.op.writes:
            continue
        unshown = [one for one in place.resource.columns.values() if all(one is not it for it in place.shown.values())]
        for column, path in product(unshown, tool.arguments):
            if not (column.hidden or column.many) and name_likeness(path[-1], column.name):
                implied += _implied(service, tool, place, column, path)
    for one, name, value in implied:
        one.row.setdefault(name, value)
    return bool(implied)


def _implied(
    service: Service, tool: Tool, place: Place, column: Column, path: Path
) -> list[tuple[Observation, str, Json]]:
    """Nothing, unless the records whose value is known bear it out."""
    role = column.role
    referent = next((one for one in tool.referents if one.argument == path and role and one.resource is role[0]), None)
    found, votes = [], Counter[bool]()
    for one in shown_at(service, place):
        value = value_at(one.event.args, path)
        if referent and role:
            value = value_at(service.names[one.event][referent.name], (role.column,))
        if _narrows(value):
            row = service.before[one.event].get(one.resource.name, one.key) or {}
            if column.name in row and column.name not in row.get(UNSURE, ()):
                votes[row[column.name] == value] += 1
            found.append((one, column.name, value))
    return found if votes[True] > 10 * votes[False] else []


def _narrows(value: object) -> bool:
    return is_identifier(value) and not is_wildcard(value)


def _add_memberships(service: Service, tool: Tool, place: Place, path: Path) -> None:
    """Each listed record holds the argument in a list: one of that name, or else a new one."""
    resource = place.resource
    asked = {event: value for event in tool.successes if _narrows(value := value_at(event.args, path))}
    alike = [name for name in resource.columns if words(name)[-1:] == words(path[-1])[-1:]]
    name = next((one for one in alike if type(sample_of(resource, one)) is list), "")
    if name and resource.columns[name].target:
        return
    if not name:
        column = resource.add_column("_" + path[-1])
        column.hidden, name = True, column.name
        resource.samples[name] = [[value] for value in dict.fromkeys(asked.values())]
    for event, keys in keys_shown(service, place).items():
        found = [Membership(resource, key, name, asked[event]) for key in keys] if event in asked else []
        service.memberships.setdefault(event, []).extend(found)


def _qualifier(tool: Tool, place: Place) -> str:
    """The word in a listing's name that says which of a resource's records it shows, where another tool shows more."""
    others = {noun for one in place.resource.places if one.op is not tool.op for noun in nouns_of(one.op)}
    is_shared = any(one.op is not tool.op and one.many and not one.op.writes for one in place.resource.places)
    return next((word for word in nouns_of(tool.op) if word not in others), "") if is_shared else ""


def _add_flag(service: Service, place: Place, word: str, selection: Selection) -> None:
    """It is true of what the listing shows, and false of the rest that a listing of everything would have shown."""
    resource, compiled = place.resource, expression(selection.rows)
    column = resource.add_column("_" + word)
    column.hidden = True
    for event, keys in keys_shown(service, place).items():
        known = targets(evaluate(compiled, service.after[event], service.names[event]))
        for one in [one for one in service.observations[event] if one.place is place]:
            one.row[column.name] = True
        for row in [row for row in known if resource.key_of(row) not in keys and not selection.paging.arguments]:
            said = {name: row[name] for name in resource.key} | {column.name: False}
            service.observations[event].append(Observation(event, resource, said, key=resource.key_of(row)))
            resource.observations.append(service.observations[event][-1])
    resource.observations.sort(key=lambda one: (one.event.trace, one.event.index))
    resource.samples[column.name] = [True, False]
