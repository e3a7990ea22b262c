"""Fit the columns that a write changes in records that exist."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from toolfarm.common.values import ABSENT, Json
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import Node, call, get, lit, var, variables
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.lookups import scalar_sources
from toolfarm.synth.learn.resources.schema import Column, Effect, Resource, Service, Tool, distinct_values
from toolfarm.synth.learn.resources.values.explaining import explain
from toolfarm.synth.learn.resources.values.forms import Form
from toolfarm.synth.learn.resources.values.questions import EXAMPLES, Example, errors, name_likeness, spread_out
from toolfarm.synth.learn.resources.world import evaluate, targets
from toolfarm.synth.learn.resources.writes.columns import question_about, sources_of, stored_columns
from toolfarm.synth.learn.resources.writes.history import History


def fit_update(service: Service, history: History, tool: Tool, effect: Effect, trusts_names: bool) -> None:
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
    sources = sources_of(tool) | scalar_sources(resource, var(effect.name))
    for column in stored_columns(resource):
        name = column.name
        if column.is_total and name in changed:
            _fit_offset(service, tool, effect, column, by_column[name], sources)
        if name in resource.key or column.derived is not None or not (trusts_names or name in changed):
            continue
        old = get(var(effect.name), name)
        question = question_about(service, tool, resource, column, sources if name in changed else {})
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


def _fit_offset(
    service: Service, tool: Tool, effect: Effect, column: Column, examples: list[Example], sources: dict[str, Node]
) -> None:
    """A write may move a total without making a record that accounts for it."""
    question = question_about(service, tool, effect.resource, column, sources)
    question.old, question.trusts_names = call("default", get(var(effect.name), column.name), lit(0)), False
    examples = [replace(one, wanted=one.wanted or 0) for one in spread_out(examples)]
    node, cost = explain(question, examples)
    if "args" in variables(node) and cost + 0.9 < errors(question, question.old, examples):
        effect.fields[column.name] = node


def _is_memorised(node: Node) -> bool:
    return node[0] == "lit" and type(node[1]) in (dict, list) and bool(node[1])


def _was_shown(service: Service, history: History, event: Event, resource: Resource, key: str) -> bool:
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
    said = [word for word in words(tool.op.title) if word not in nouns and word not in ("update", "edit", "set")]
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
