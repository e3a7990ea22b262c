"""Fit what each write does: the columns of the records that it makes, and the records that it changes or deletes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.common.times import seconds
from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.common.words import singular, words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import NOTHING, Node, call, get, lit, var, variables
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.forms import Form
from toolfarm.synth.learn.resources.history import History
from toolfarm.synth.learn.resources.lookups import Link, children, follow, scalar_sources
from toolfarm.synth.learn.resources.roles import shown_at
from toolfarm.synth.learn.resources.schema import (
    Column,
    Effect,
    Resource,
    Service,
    Tool,
    argument,
    distinct_values,
    sample_of,
)
from toolfarm.synth.learn.resources.tools import nouns_of, title_of, variable_for, verb_of
from toolfarm.synth.learn.resources.values import (
    EXAMPLES,
    Example,
    Question,
    clock,
    errors,
    explain,
    is_clock,
    name_likeness,
    spread_out,
)
from toolfarm.synth.learn.resources.world import evaluate, generated_name, targets, usual_values

_RANDOM = re.compile(r"(?=.*\d)[\w\-+/=]{8,}|[A-Za-z_\-]{12,}")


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
        _fit_creation(service, history, below, tool, effect)
    if tool.unlinks is not None:
        link = tool.unlinks
        return [Effect("delete", link.resource, link.name, var(link.name), is_optional=True)]
    if undone := _undoing(service, tool):
        return [undone]
    found = list(_targets(service, tool, below))
    main = _main_target(tool, found)
    changes = []
    for target in [one for one in found if not is_first or (main and one.is_named and one.resource is main.resource)]:
        is_variable = target.node[0] == "var" and not target.many
        name = (
            target.node[1]
            if is_variable
            else variable_for(tool, f"{'each' if target.many else 'its'}_{singular(target.resource.name)}")
        )
        if target is main and _deletes(service, history, tool, target, found):
            changes += _cascade(tool, target, below)
            changes.append(Effect("delete", target.resource, name, target.node, target.many))
            break
        effect = Effect("update", target.resource, name)
        effect.target, effect.many = target.node, target.many
        is_upsert = target is main and any(one.resource is target.resource for one in creations)
        _fit_update(service, history, tool, effect, trusts_names=target is main and (is_upsert or not creations))
        effect.is_optional = is_upsert or all(var(one.name) != target.node for one in tool.referents if one.required)
        changes += [effect] * bool(effect.fields)
        for creation in creations if is_upsert and _is_sometimes_found(service, tool, target) else ():
            creation.condition = call("not", call("exists", target.node))
    return creations + changes


def _undoing(service: Service, tool: Tool) -> Effect | None:
    """A tool that takes the same arguments as one that makes a link, under a verb such as `remove`, deletes it."""
    for other, effect in service.effects() if verb_of(tool.op) in priors.UNLINKS else ():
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


def _stored(resource: Resource) -> list[Column]:
    return [one for one in resource.columns.values() if one.derived is None or not (one.many or one.target)]


def _sources(tool: Tool, made: Resource | None = None) -> dict[str, Node]:
    """The values at hand. The record that an upsert looks for is not there when it makes one."""
    sources: dict[str, Node] = {}
    for referent in [one for one in reversed(tool.referents) if one.name != "existing" or one.resource is not made]:
        own = {} if referent.many else scalar_sources(referent.resource, var(referent.name))
        sources |= {f"{referent.name} {name}" if name in sources else name: own[name] for name in own}
    for effect in tool.effects:
        sources |= {f"{effect.resource.name} {name}": var(generated_name(effect, name)) for name in effect.generated}
    return sources


def _question(service: Service, tool: Tool, resource: Resource, column: Column, sources: dict[str, Node]) -> Question:
    usual = list(usual_values(service, resource, column.name))
    sample = sample_of(resource, column.name)
    fallback = next((value for value in usual if not value), usual[0] if usual else None)
    if fallback and (len(usual) > 3 or (type(fallback) is str and " " in fallback)):
        fallback = type(fallback)() if type(fallback) in (str, list, dict) else None
    return Question(tool, column.name, sources, column=column, sample=sample, fallback=[] if column.many else fallback)


def _fit_creation(
    service: Service, history: History, below: dict[Resource, list[Link]], tool: Tool, effect: Effect
) -> None:
    resource = effect.resource
    events = sorted(effect.made, key=lambda event: (event.trace, event.index))[:: 1 + len(effect.made) // EXAMPLES]
    later = {event: history.later(event, resource, resource.key_of(effect.made[event])) for event in events}
    effect.fields, effect.generated, effect.fetched = {}, {}, {}
    names = {event: dict(service.names[event]) for event in events}
    for column in sorted(_stored(resource), key=lambda one: (one.name != resource.id, one.name not in resource.naming)):
        name = column.name
        shown = {event: (effect.made[event][name], 1.0) for event in events if name in effect.made[event]}
        shown |= {event: later[event][name] for event in events if name in later[event]}
        examples = [Example(event, service.before[event], names[event], *shown[event]) for event in shown]
        question = _question(service, tool, resource, column, _sources(tool, resource))
        question.hints = list(_first_children(tool, column, below))
        if column.derived is not None and all(one.wanted is ABSENT for one in examples):
            continue
        node, cost = explain(question, examples)
        if column.is_total and "args" not in variables(node):
            continue
        if _is_generated(resource, column, examples, node, cost):
            effect.generated[name], node = NOTHING, var(generated_name(effect, name))
            for one in examples:
                one.names[node[1]] = one.wanted
        elif not examples and node[0] == "lit" and is_clock(question.sample):
            node = (clock([question.sample]) if _is_always_set(resource, name) else None) or lit(None)
        elif _is_named_by_caller(tool, effect) and (cost >= 1 or _is_past(examples)) and len(examples) > 1:
            for one in examples:
                own = {part: effect.made[one.event].get(part, ABSENT) for part in resource.key}
                effect.fetched.setdefault(resource.key_of(own), own).setdefault(name, one.wanted)
        if node != NOTHING and (examples or node[0] != "lit" or not column.hidden or column.many):
            effect.fields[name] = node
    effect.fields = {name: effect.fields[name] for name in resource.columns if name in effect.fields}


def _first_children(tool: Tool, column: Column, below: dict[Resource, list[Link]]) -> Iterator[Form]:
    """A new record may start in the first of its parent's groups, as a card does in the first lane of its board."""
    for parent in tool.parents:
        for link in below.get(parent.resource, ()):
            if column.role is not None and link.child is column.role.resource and not column.many:
                yield get(get(children(link, var(parent.name)), 0), column.role.column), 0.27


def _is_named_by_caller(tool: Tool, effect: Effect) -> bool:
    return effect.fields.get(effect.resource.id) in map(argument, tool.required) and not effect.resource.is_link


def _is_past(examples: list[Example]) -> bool:
    """Whether these times go back from one call to the next, as a clock's do not."""
    times = [
        seconds(one.wanted) for one in examples if is_clock(one.wanted) and one.event.trace == examples[0].event.trace
    ]
    return times != sorted(times)


def _is_always_set(resource: Resource, name: str) -> bool:
    return all(one.row[name] for one in resource.observations if name in one.row)


def _is_generated(resource: Resource, column: Column, examples: list[Example], node: Node, cost: float) -> bool:
    values = [one.wanted for one in examples]
    if resource.is_link or node[:2] == ("call", "fresh"):
        return not resource.is_link
    is_explained = node[0] != "lit" and cost < 0.55 + 0.2 * (len(examples) - 1)
    if column.name == resource.id:
        return not is_explained or (node[0] == "call" and node[1] == "now")
    if is_explained or not values or column.role is not None or column.derived is not None:
        return False
    is_varied = len({*map(key_text, values)}) > 1 or column.name in resource.naming
    is_counted = all(type(value) is int or (type(value) is str and value[-1:].isdigit()) for value in values)
    is_random = all(type(value) is str and _RANDOM.fullmatch(value) for value in values)
    is_counted = is_counted and (column.name in resource.naming or _spread(values) < 2 * len(values) + 20)
    return is_varied and (is_counted or is_random) and not any(map(is_clock, values))


def _spread(values: list[Json]) -> int:
    numbers = [value for value in values if type(value) is int]
    return max(numbers, default=0) - min(numbers, default=0)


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
        not history.is_seen_again(event, resource, resource.key_of(row))
        for event in tool.successes
        for row in targets(evaluate(compiled, service.before[event], service.names[event]))
    ]
    about = nouns_of(tool.op)[-1:]
    is_about = {*about} <= resource.nouns or not any(
        {*about} <= {*words(name), *(one.target.nouns if one.target else ())} for name, one in resource.columns.items()
    )
    is_said = verb_of(tool.op) in priors.REMOVES and is_about
    is_said = is_said and (len(tool.parents) < 2 or {*about} <= resource.nouns)
    is_likely = is_said and sum(gone) >= 0.7 * len(gone)
    is_close = all(gone) and bool(gone) and (not is_said or len(tool.parents) > 1) and not tool.places
    return service.choices.decide(f"{tool.op.name} deletes from {resource.name}", is_likely, is_close)


def _cascade(tool: Tool, target: _Target, below: dict[Resource, list[Link]]) -> list[Effect]:
    """The records that live in the scope of a deleted one go with it."""
    return [
        Effect("delete", link.child, "child_row", children(link, target.node), many=True)
        for link in below.get(target.resource, ())
        if link.column.name in link.child.scope and not target.many and link.child is not target.resource
    ]


def _fit_update(service: Service, history: History, tool: Tool, effect: Effect, trusts_names: bool) -> None:
    resource = effect.resource
    assert effect.target is not None
    compiled, by_column = expression(effect.target), dict[str, list[Example]]()
    changed: set[str] = set()
    made = {event for one in tool.effects if one.resource is resource and one.kind == "create" for event in one.made}
    for event in tool.successes[:: 1 + len(tool.successes) // (2 * EXAMPLES)]:
        state = service.before[event]
        for row in targets(evaluate(compiled, state, service.names[event]))[: 20 * (event not in made)]:
            key, names = resource.key_of(row), service.names[event] | {effect.name: row}
            first = service.rows[resource.name].get(key, {})
            for name, (value, weight) in history.later(event, resource, key).items():
                old = row.get(name, ABSENT)
                is_stale = value == old == first.get(name) and _was_shown(service, history, event, resource, key)
                by_column.setdefault(name, []).append(Example(event, state, names, value, weight, is_stale))
                changed |= {name} if value != old and name in row else set()
    naming = {one.argument for one in tool.referents if var(one.name) == effect.target}
    sources = _sources(tool) | scalar_sources(resource, var(effect.name))
    for column in _stored(resource):
        name = column.name
        if name in resource.key or column.derived is not None or not (trusts_names or name in changed):
            continue
        old = get(var(effect.name), name)
        question = _question(service, tool, resource, column, sources if name in changed else {})
        question.old, question.trusts_names = old, trusts_names
        question.tests = [
            one.condition for one in tool.effects if one.condition and variables(one.condition) == {"args"}
        ]
        question.hints = list(_hints(service, tool, resource, column)) if trusts_names else []
        own = {path for one in tool.referents if var(one.name) == effect.target for path in one.scope.values()}
        if name in changed or _may_be_set(tool, column, by_column.get(name, [])) or question.hints:
            examples = spread_out(by_column.get(name, []))
            node, cost = explain(question, examples, frozenset(naming | own))
            # Other writes may be the cause, so a change to another record than the main one needs more evidence.
            if node != old and (
                trusts_names or (cost + 0.9 < errors(question, old, examples) and not _is_memorised(node))
            ):
                effect.fields[name] = node


def _is_memorised(node: Node) -> bool:
    return node[0] == "lit" and type(node[1]) in (dict, list) and bool(node[1])


def _was_shown(service: Service, history: History, event: Json, resource: Resource, key: str) -> bool:
    earliest = history.shown[event.trace, resource, key][0].event
    return earliest.index < event.index or bool(service.certain.get((resource, key)))


def _may_be_set(tool: Tool, column: Column, examples: list[Example]) -> bool:
    """Whether it is worth asking about a column that no example shows to change."""
    if priors.is_change_time(column.name) or any(name_likeness(path[-1], column.name) for path in tool.arguments):
        return True
    if column.role is not None and any(role.resource is column.role.resource for role in tool.roles.values()):
        return True
    return any(type(one.wanted) is str and one.wanted and one.wanted in one.event.args.values() for one in examples)


def _hints(service: Service, tool: Tool, resource: Resource, column: Column) -> Iterator[Form]:
    """A tool that is named after a flag or a status, as `archive` or `close` are, sets it."""
    nouns = {noun for one in tool.referents for noun in one.resource.nouns}
    said = [word for word in words(title_of(tool.op)) if word not in nouns and word not in ("update", "edit", "set")]
    values = distinct_values(resource, column.name) if said else []
    if "toggle" in said or len(values) > 8:
        return
    for word in said:
        plain = word.removeprefix("un").removeprefix("re") if word.startswith(("un", "reopen", "reactivate")) else word
        if (any(type(value) is bool for value in values) and not any(type(at) is bool for at in _given(tool))) and (
            any(priors.is_inflection(plain, own) for own in words(column.name))
        ):
            yield lit(not word.startswith("un")), -0.1
        for value in values if not word.startswith("un") else ():
            if type(value) is str and priors.is_inflection(plain, value):
                yield lit(value), -0.1


def _given(tool: Tool) -> list[Json]:
    return [value for event in tool.successes[:20] for value in event.args.values()]
