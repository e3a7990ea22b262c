"""Records that a write makes by mentioning them, as new tags often are."""

from __future__ import annotations

from toolfarm.common.values import Json, key_text
from toolfarm.environments.rules.syntax import Node, call, lit, var
from toolfarm.synth.learn.resources.lookups import is_implied, named
from toolfarm.synth.learn.resources.schema import Referent, Resource, Service, argument, value_at
from toolfarm.synth.learn.resources.values.questions import clock
from toolfarm.synth.learn.resources.world import present
from toolfarm.synth.learn.search.generated import pattern_of


def fit_implied(service: Service) -> None:
    """Listings show which records were not there at first. If writes named them, naming a record makes it."""
    naming = [
        (tool, one)
        for tool in service.tools.values()
        for one in tool.referents
        if tool.op.writes and one.many and not one.resource.scope
    ]
    implied: set[Resource] = set()
    for tool, one in naming:
        late = [own for own in one.resource.observations if (one.resource, own.key) in service.excluded]
        asked = {key_text(item) for event in tool.successes for item in value_at(event.args, one.argument) or ()}
        is_late = one.column != one.resource.id and asked & {key_text(own.row.get(one.column)) for own in late}
        if is_late or is_implied(service, one.resource):
            implied.add(one.resource)
    for tool, one in [(tool, one) for tool, one in naming if one.resource in implied]:
        tool.counting.insert(0, _making(one))
        tool.implied.append(one)


def _making(referent: Referent) -> Node:
    resource, item = referent.resource, var("item")
    model = present(resource.observations[-1].row)
    fields: dict[str, Node] = {name: clock([value]) or lit(value) for name, value in model.items()}
    latest: list[Json] = [one.row.get(name) for one in resource.observations[-50:] for name in model]
    fields |= {name: clock(latest) or node for name, node in fields.items() if node[0] != "lit"}
    rows = ("rows", "after", resource.name)
    is_counted = type(model.get(resource.id)) is int
    fresh = call("fresh", lit(pattern_of([one.key for one in resource.observations[-50:]])[0]))
    fields[resource.id] = call("+", call("highest", rows, lit(resource.id)), lit(1)) if is_counted else fresh
    fields = {name: node for name, node in fields.items() if not resource.columns[name].derived}
    fields[referent.column] = item
    row = ("dict", *(node for name, value in fields.items() for node in (lit(name), value)))
    making: Node = ("when", call("not", call("exists", named(referent, item))), [("put", resource.name, row)], [])
    return ("for", "item", argument(referent.argument), [making])
