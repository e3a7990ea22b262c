"""Fit the columns of the records that a write makes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from toolfarm.common.times import seconds
from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.environments.rules.syntax import NOTHING, Node, get, lit, var, variables
from toolfarm.synth.learn.resources.lookups import Link, children
from toolfarm.synth.learn.resources.schema import Column, Effect, Resource, Service, Tool, argument, sample_of
from toolfarm.synth.learn.resources.values.explaining import explain
from toolfarm.synth.learn.resources.values.forms import Form
from toolfarm.synth.learn.resources.values.questions import EXAMPLES, Example, clock, is_clock
from toolfarm.synth.learn.resources.world import generated_name
from toolfarm.synth.learn.resources.writes.columns import question_about, sources_of, stored_columns
from toolfarm.synth.learn.resources.writes.history import History

_RANDOM = re.compile(r"(?=.*\d)[\w\-+/=]{8,}|[A-Za-z_\-]{12,}")
_CODE = re.compile(r"[\w\-+/=]{4,}")


def fit_creation(
    service: Service, history: History, below: dict[Resource, list[Link]], tool: Tool, effect: Effect
) -> None:
    resource = effect.resource
    events = sorted(effect.made, key=lambda event: (event.trace, event.index))[:: 1 + len(effect.made) // EXAMPLES]
    later = {event: history.later(event, resource, resource.key_of(effect.made[event])) for event in events}
    effect.fields, effect.generated, effect.fetched = {}, {}, {}
    names = {event: dict(service.names[event]) for event in events}
    for column in sorted(stored_columns(resource), key=partial(_turn, resource)):
        name = column.name
        shown = {event: (effect.made[event][name], 1.0) for event in events if name in effect.made[event]}
        shown |= {event: later[event][name] for event in events if name in later[event]}
        examples = [Example(event, service.before[event], names[event], *shown[event]) for event in shown]
        question = question_about(service, tool, resource, column, sources_of(tool, resource))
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


def _turn(resource: Resource, column: Column) -> tuple[bool, ...]:
    """Ids and short codes come first, since links are made of them."""
    return column.name != resource.id, "/" in str(sample_of(resource, column.name)), column.name not in resource.naming


def _first_children(tool: Tool, column: Column, below: dict[Resource, list[Link]]) -> Iterator[Form]:
    """A new record may start in the first of its parent's groups, as a card does in the first lane of its board."""
    for parent in tool.parents:
        for link in below.get(parent.resource, ()):
            if column.role is not None and link.child is column.role.resource and not column.many:
                yield get(get(children(link, var(parent.name)), 0), column.role.column), 0.27


def _is_named_by_caller(tool: Tool, effect: Effect) -> bool:
    return (
        effect.fields.get(effect.resource.id, NOTHING) in map(argument, tool.required) and not effect.resource.is_link
    )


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
    is_counted = all(
        type(value) is int or (type(value) is str and value[-1:].isdigit() and " " not in value) for value in values
    )
    is_random = all(type(value) is str and _RANDOM.fullmatch(value) for value in values)
    # However short they are, codes of one length that never repeat are made up.
    codes = {value for value in values if type(value) is str and _CODE.fullmatch(value)}
    is_random |= len(codes) == len(values) > 2 and len({*map(len, codes)}) == 1
    is_counted = is_counted and (column.name in resource.naming or _spread(values) < 2 * len(values) + 20)
    return is_varied and (is_counted or is_random) and not any(map(is_clock, values))


def _spread(values: list[Json]) -> int:
    numbers = [value for value in values if type(value) is int]
    return max(numbers, default=0) - min(numbers, default=0)
