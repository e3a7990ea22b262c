"""What a write may set a column from."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.environments.rules.syntax import Node, get, var
from toolfarm.synth.learn.resources.lookups import follow, scalar_sources
from toolfarm.synth.learn.resources.schema import Column, Referent, Resource, Service, Tool, sample_of
from toolfarm.synth.learn.resources.values.questions import Question
from toolfarm.synth.learn.resources.world import generated_name, usual_values


def stored_columns(resource: Resource) -> list[Column]:
    return [one for one in resource.columns.values() if one.derived is None or not (one.many or one.target)]


def sources_of(tool: Tool, made: Resource | None = None) -> dict[str, Node]:
    """The values at hand. The record that an upsert looks for is not there when it makes one."""
    sources: dict[str, Node] = {}
    for referent in [one for one in reversed(tool.referents) if one.name != "existing" or one.resource is not made]:
        own = {} if referent.many else scalar_sources(referent.resource, var(referent.name))
        sources |= {f"{referent.name} {name}" if name in sources else name: own[name] for name in own}
    for referent in tool.parents if made else ():
        sources |= {name: node for name, node in _inherited(referent) if name not in sources}
    for effect in tool.effects:
        sources |= {f"{effect.resource.name} {name}": var(generated_name(effect, name)) for name in effect.generated}
    return sources


def _inherited(referent: Referent) -> Iterator[tuple[str, Node]]:
    """The references of the records that a named one refers to, as a card's lane has its board."""
    for column in referent.resource.columns.values():
        parent = column.role.resource if column.role and not column.many and column.derived is None else None
        for name, other in parent.columns.items() if parent else ():
            if other.role is not None and not other.many and other.derived is None:
                yield name, get(follow(referent.resource, column, var(referent.name)), name)


def question_about(
    service: Service, tool: Tool, resource: Resource, column: Column, sources: dict[str, Node]
) -> Question:
    usual = list(usual_values(service, resource, column.name))
    sample = sample_of(resource, column.name)
    fallback = next((value for value in usual if not value), usual[0] if usual else None)
    if fallback and (len(usual) > 3 or (type(fallback) is str and " " in fallback)):
        fallback = type(fallback)() if type(fallback) in (str, list, dict) else None
    return Question(tool, column.name, sources, column=column, sample=sample, fallback=[] if column.many else fallback)
