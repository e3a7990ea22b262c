"""Writes that give a record another key. Each makes a copy under the new key, and deletes the old one."""

from __future__ import annotations

from itertools import product

from toolfarm.common.values import Path
from toolfarm.common.words import singular, words
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import Effect, Resource, Role, Service, Tool, sample_of, value_at
from toolfarm.synth.learn.resources.structure.roles import Memory, add_referents
from toolfarm.synth.learn.resources.tools import nouns_of, variable_for


def find_renamings(service: Service, memory: Memory) -> None:
    for tool in service.tools.values():
        if not tool.op.writes or not tool.successes or tool.op.verb not in {"move", *priors.UPDATES}:
            continue
        named = [one for one in service.resources if one.nouns & {*nouns_of(tool.op)[-1:]} and not one.is_link]
        for resource, old, new in product(named, tool.required, tool.required):
            is_likely = _is_new_key(resource, old, new) and _names_records(tool, resource, old, memory)
            if is_likely and service.choices.decide(f"{tool.op.name} renames {resource.name}", True):
                _add_renaming(service, tool, resource, old, new)
                break


def _is_new_key(resource: Resource, old: Path, new: Path) -> bool:
    first, *rest = words(new[-1]) or ("",)
    is_about_key = not rest or rest[-1:] in ([*words(resource.id)[-1:]], [*words(old[-1])[-1:]])
    is_chosen = type(sample_of(resource, resource.id)) is str and not priors.is_id(resource.id)
    return old != new and first in ("new", "to") and is_about_key and is_chosen


def _names_records(tool: Tool, resource: Resource, path: Path, memory: Memory) -> bool:
    role = Role(resource, resource.id)
    known = sum(memory.was_shown(value_at(event.args, path), role, event) for event in tool.successes)
    return 2 * known >= len(tool.successes)


def _add_renaming(service: Service, tool: Tool, resource: Resource, old: Path, new: Path) -> None:
    tool.effects = []
    tool.roles.pop(new, None)
    tool.roles[old] = Role(resource, resource.id)
    add_referents(service, tool)
    tool.renames = next(one for one in tool.referents if one.argument == old)
    paths = tool.renames.scope | {resource.id: new}
    effect = Effect("create", resource, variable_for(tool, "renamed_" + singular(resource.name)))
    effect.made = {event: {name: value_at(event.args, at) for name, at in paths.items()} for event in tool.successes}
    tool.effects.append(effect)
