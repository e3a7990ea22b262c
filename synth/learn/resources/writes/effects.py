"""Find the records that each write makes, changes or deletes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolfarm.common.words import singular, words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import NOTHING, TRUE, Node, call, get, lit, var, variables
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.lookups import Link, children, follow, is_implied
from toolfarm.synth.learn.resources.schema import Effect, Referent, Resource, Role, Service, Tool
from toolfarm.synth.learn.resources.structure.roles import shown_at
from toolfarm.synth.learn.resources.tools import nouns_of, variable_for
from toolfarm.synth.learn.resources.world import evaluate, targets
from toolfarm.synth.learn.resources.writes.columns import stored_columns
from toolfarm.synth.learn.resources.writes.creations import fit_creation
from toolfarm.synth.learn.resources.writes.history import History
from toolfarm.synth.learn.resources.writes.updates import fit_update

_CHILD = "child_row"


class _Target(NamedTuple):
    resource: Resource
    node: Node
    many: bool
    is_named: bool
    """An argument names it, or the result shows it."""


def fit_effects(
    service: Service, history: History, below: dict[Resource, list[Link]], tool: Tool, is_first: bool
) -> list[Effect]:
    """The first time, only the main record is looked at: what else changed may be the work of any other write."""
    creations = [effect for effect in tool.effects if effect.kind == "create"]
    tool.effects = list(creations)
    for effect in creations:
        fit_creation(service, history, below, tool, effect)
    if tool.renames is not None:
        return creations + _refitted(service, history, tool, _renaming(tool.renames, creations[0], below))
    if tool.unlinks is not None:
        link = tool.unlinks
        return [Effect("delete", link.resource, link.name, var(link.name), is_optional=True)]
    if undone := _undoing(service, tool):
        return [undone]
    found = list(_targets(service, tool, below))
    main = _main_target(tool, found)
    changes: list[Effect] = []
    for target in [one for one in found if not is_first or (main and one.is_named and one.resource is main.resource)]:
        is_variable = target.node[0] == "var" and not target.many
        name = (
            target.node[1]
            if is_variable
            else variable_for(tool, f"{'each' if target.many else 'its'}_{singular(target.resource.name)}")
        )
        if target is main and _deletes(service, history, tool, target, found):
            changes += _refitted(service, history, tool, _cascade(target, below))
            changes.append(Effect("delete", target.resource, name, target.node, target.many))
            break
        effect = Effect("update", target.resource, name)
        effect.target, effect.many = target.node, target.many
        is_upsert = target is main and any(one.resource is target.resource for one in creations)
        fit_update(service, history, tool, effect, trusts_names=target is main and (is_upsert or not creations))
        effect.is_optional = is_upsert or all(var(one.name) != target.node for one in tool.referents if one.required)
        changes += [effect] * bool(effect.fields)
        for creation in creations if is_upsert and _is_sometimes_found(service, tool, target) else ():
            creation.condition = call("not", call("exists", target.node))
    return creations + changes


def _refitted(service: Service, history: History, tool: Tool, effects: Iterable[Effect]) -> list[Effect]:
    """A record that a cascade changes may change in other columns too, such as the time of its last edit."""
    effects = list(effects)
    for effect in [one for one in effects if one.kind == "update"]:
        implied = dict(effect.fields)
        fit_update(service, history, tool, effect, trusts_names=False)
        effect.fields |= implied
    return effects


def _renaming(old: Referent, copy: Effect, below: dict[Resource, list[Link]]) -> Iterator[Effect]:
    """The new record is a copy of the old, and what referred to that one now refers to it."""
    resource, row = old.resource, var(old.name)
    kept = {one.name: get(row, one.name) for one in stored_columns(resource)}
    copy.fields, copy.generated = kept | {resource.id: copy.fields[resource.id]}, {}
    before, after = get(row, resource.id), get(var(copy.name), resource.id)
    for link in below.get(resource, ()):
        if link.column.role == Role(resource, resource.id) and link.column.name not in link.child.key:
            listed = ("if", call("==", var("item"), before), after, var("item"))
            listed = call("unique", ("each", "item", get(var(_CHILD), link.column.name), TRUE, listed))
            fields = {link.column.name: listed if link.column.many else after}
            yield Effect("update", link.child, _CHILD, children(link, row), many=True, fields=fields)
    yield Effect("delete", resource, old.name, row, condition=call("!=", before, after))


def _undoing(service: Service, tool: Tool) -> Effect | None:
    """A tool that takes the same arguments as one that makes a link, under a verb such as `remove`, deletes it."""
    for other, effect in service.effects() if tool.op.verb in priors.UNLINKS else ():
        resource = effect.resource
        if effect.kind == "create" and resource.is_link and other.required == tool.required:
            key = [effect.fields.get(name, NOTHING) for name in resource.key]
            if variables(key) <= {"args", *(one.name for one in tool.referents)}:
                return Effect("delete", resource, variable_for(tool, "link"), ("row", "db", resource.name, *key))
    return None


def _is_sometimes_found(service: Service, tool: Tool, target: _Target) -> bool:
    """Whether calls that name an existing record make none."""
    shown = {event for place in tool.places if place.resource is target.resource for event, _ in place.objects}
    made = {event for effect in tool.effects for event in effect.made}
    return any(service.names[event].get(target.node[1]) for event in shown - made)


def _targets(service: Service, tool: Tool, below: dict[Resource, list[Link]]) -> Iterator[_Target]:
    """The records that a call may change: those that it names or shows, what they refer to, and their children."""
    for referent in reversed(tool.referents):
        yield _Target(referent.resource, var(referent.name), referent.many, True)
    taken = {one.resource for one in tool.referents} | {one.resource for one in tool.effects if one.kind == "create"}
    nouns = {*nouns_of(tool.op)}
    for resource in service.resources:
        is_shown = any(place.resource is resource and not place.many for place in tool.places)
        is_said = bool(resource.nouns & nouns) or is_shown
        if resource in taken or not (is_said or not resource.id):
            continue
        keys = {one.key for place in tool.places if place.resource is resource for one in shown_at(service, place)}
        if not resource.id or (is_shown and len(keys) == 1 and len(resource.key) == 1):
            yield _Target(resource, ("row", "db", resource.name, *map(lit, keys - {""})), False, is_said)
        elif not tool.parents and not tool.effects:
            yield _Target(resource, ("rows", "db", resource.name), True, False)
    for referent in tool.parents:
        for link in below.get(referent.resource, ()):
            if not link.column.many and link.child not in taken:
                taken.add(link.child)
                yield _Target(link.child, children(link, var(referent.name)), True, False)
        for column in referent.resource.columns.values():
            parent = column.role.resource if column.role and not column.many and not column.derived else None
            if parent is not None and parent not in taken:
                yield _Target(parent, follow(referent.resource, column, var(referent.name)), False, False)


def _main_target(tool: Tool, found: list[_Target]) -> _Target | None:
    subject, nouns = tool.subject, nouns_of(tool.op)
    required = {var(one.name) for one in tool.referents if one.required}
    deepest = {var(one.name) for one in tool.parents}
    named = [one.resource for one in found if one.node in required]

    def rank(target: _Target) -> tuple[bool, ...]:
        holds_other = any(one.target in named for one in target.resource.columns.values() if one.many)
        return (
            subject is not None and not subject.many and subject.resource is target.resource,
            target.node in deepest and holds_other and bool(target.resource.nouns & {*nouns}),
            target.node in deepest and holds_other and len(deepest) > 1,
            {*nouns[-1:]} <= target.resource.nouns and (target.node in required or target.node[0] != "var"),
            target.node in deepest and bool(target.resource.nouns & {*nouns}),
            target.node in deepest,
            target.node in required,
        )

    return max((one for one in found if one.is_named), key=rank, default=None)


def _deletes(service: Service, history: History, tool: Tool, target: _Target, found: list[_Target]) -> bool:
    resource, compiled = target.resource, expression(target.node)
    if not resource.id or any(effect.kind == "create" for effect in tool.effects):
        return False
    gone = [
        not history.is_seen_again(event, resource, row)
        for event in tool.successes
        for row in targets(evaluate(compiled, service.before[event], service.names[event]))
    ]
    about = nouns_of(tool.op)[-1:]
    is_about = {*about} <= resource.nouns or not any(
        {*about} <= {*words(name), *(one.target.nouns if one.target else ())} for name, one in resource.columns.items()
    )
    is_said = tool.op.verb in priors.REMOVES and is_about
    is_said = is_said and (len(tool.parents) < 2 or {*about} <= resource.nouns)
    # A tag is back as soon as any record is given it.
    is_likely = is_said and (sum(gone) >= 0.7 * len(gone) or is_implied(service, resource))
    is_close = all(gone) and bool(gone) and (not is_said or len(tool.parents) > 1) and not tool.places
    return service.choices.decide(f"{tool.op.name} deletes from {resource.name}", is_likely, is_close)


def _cascade(target: _Target, below: dict[Resource, list[Link]]) -> Iterator[Effect]:
    """The records that live in the scope of a deleted one go with it, and lists of names lose its name."""
    for link in below.get(target.resource, ()) if not target.many else ():
        column, rows = link.column, children(link, target.node)
        if column.name in link.child.scope and link.child is not target.resource:
            yield Effect("delete", link.child, _CHILD, rows, many=True)
        elif column.many and column.role and not column.target:
            rest = call("without", get(var(_CHILD), column.name), ("list", get(target.node, column.role.column)))
            yield Effect("update", link.child, _CHILD, rows, many=True, fields={column.name: rest})
