"""The resource learner's stages, in order. They make one hypothesis, which the judge may accept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from toolfarm.common.values import key_text
from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.syntax import Node, lit, rewrite, walk
from toolfarm.environments.store.state import Key, TableSpec
from toolfarm.synth.learn.dataset import Event, Op
from toolfarm.synth.learn.hypothesis import Hypothesis
from toolfarm.synth.learn.resources.derived import derive_columns, fill_unseen_columns
from toolfarm.synth.learn.resources.lookups import Link, links
from toolfarm.synth.learn.resources.reads.hidden_filters import find_hidden_filters, observe_filtered_columns
from toolfarm.synth.learn.resources.reads.refusals import Lender, fit_refusals
from toolfarm.synth.learn.resources.reads.responses import Responder
from toolfarm.synth.learn.resources.reads.views import Views
from toolfarm.synth.learn.resources.rules import write_operation
from toolfarm.synth.learn.resources.schema import Choices, Resource, Service, is_identifier, value_at
from toolfarm.synth.learn.resources.structure.addresses import find_addressed_records, observe_name_listings
from toolfarm.synth.learn.resources.structure.arrivals import arrival_tables, exclude_latecomers, find_arrivals
from toolfarm.synth.learn.resources.structure.attachments import attach_to_parents
from toolfarm.synth.learn.resources.structure.columns import normalise
from toolfarm.synth.learn.resources.structure.insertions import find_insertions, find_upserts
from toolfarm.synth.learn.resources.structure.missing_ids import merge_views_without_ids
from toolfarm.synth.learn.resources.structure.places import find_resources
from toolfarm.synth.learn.resources.structure.relations import find_link_writes
from toolfarm.synth.learn.resources.structure.renamings import find_renamings
from toolfarm.synth.learn.resources.structure.roles import (
    Memory,
    add_referents,
    find_creations,
    find_naming_columns,
    find_roles,
)
from toolfarm.synth.learn.resources.structure.scopes import find_scopes
from toolfarm.synth.learn.resources.tools import describe_tool
from toolfarm.synth.learn.resources.world import estimate_initial_rows, present, track
from toolfarm.synth.learn.resources.writes.counters import COUNTERS
from toolfarm.synth.learn.resources.writes.effects import fit_effects
from toolfarm.synth.learn.resources.writes.history import History
from toolfarm.synth.learn.resources.writes.implied import fit_implied
from toolfarm.synth.learn.resources.writes.polling import fit_polling
from toolfarm.synth.learn.resources.writes.sequences import fit_sequences
from toolfarm.synth.learn.schema.describe import NOVELTY


def learn_resources(
    ops: Sequence[Op],
    traces: list[list[Event]],
    stated: Sequence[TableSpec] = (),
    reversed_: frozenset[str] = frozenset(),
) -> Hypothesis:
    """`reversed_` names the close decisions to take the other way."""
    service = Service({op: describe_tool(op) for op in ops}, traces, Choices(reversed_))
    _find_structure(service, stated)
    _settle(service)
    if observe_filtered_columns(service):
        _settle(service)
    _fit_writes(service, is_first=True)
    find_hidden_filters(service, _below(service))
    derive_columns(service, _below(service))
    _settle(service)
    _fit_writes(service, is_first=False)
    fit_sequences(service)

    history, below = History(service), _below(service)
    for tool in service.tools.values():
        fit_polling(service, history, tool)
    views = Views({effect.resource for _, effect in service.effects() if effect.kind == "delete"})
    responders = [Responder(service, history, below, views, tool) for tool in service.tools.values()]
    fit_implied(service)
    refusals = {one.tool: fit_refusals(one, below) for one in responders}
    lender = Lender(refusals)
    operations = {one.tool.op.name: write_operation(one, refusals[one.tool], lender, below) for one in responders}
    start = max((node[3][1] for one in operations.values() for node in walk(one.rule) if _is_clock(node)), default=0)
    for one in operations.values():
        one.rule = [
            rewrite(step, lambda node: (*node[:3], lit(start)) if _is_clock(node) else None) for step in one.rule
        ]

    tables = {resource.name: _table(service, resource, below[resource]) for resource in service.resources}
    rows = {
        resource.name: {
            key: present(row)
            for key, row in service.rows[resource.name].items()
            if (resource, key) not in service.excluded
        }
        for resource in service.resources
    }
    for spec, found in (*arrival_tables(service), *service.series.values()):
        tables[spec.name], rows[spec.name] = spec, found
    if service.counters:
        tables[COUNTERS], rows[COUNTERS] = TableSpec(COUNTERS, ("name", "scope"), incidental=True), service.counters
    return Hypothesis(Model(tables, operations), rows, service.choices.close, frozenset(_memorised(service)))


def _memorised(service: Service) -> Iterator[tuple[int, int]]:
    """The calls of each write that nearly always shows an initial record that nothing else has shown before."""
    first: dict[tuple[Resource, Key], Event] = {}
    for one in (one for trace in service.traces for event in trace for one in service.observations[event]):
        if one.key in service.rows[one.resource.name]:
            first.setdefault((one.resource, one.key), one.event)
    revealing = set(first.values())
    for tool in [tool for tool in service.tools.values() if tool.op.writes]:
        own = [event for event in tool.successes if event in revealing]
        if len(own) > max(5, 0.8 * len(tool.successes)):
            yield from ((event.trace, event.position) for event in own)


def _is_clock(node: Node) -> bool:
    return node[:2] == ("call", "now")


def _find_structure(service: Service, stated: Sequence[TableSpec]) -> None:
    find_resources(service)
    merge_views_without_ids(service)
    normalise(service)
    for resource in service.resources:
        find_naming_columns(resource)
    memory = Memory(service)
    find_creations(service, memory)
    find_roles(service, memory)
    find_scopes(service, {spec.name: spec.key for spec in stated})
    find_addressed_records(service)
    observe_name_listings(service)
    memory = Memory(service)
    for tool in service.tools.values():
        add_referents(service, tool)
    attach_to_parents(service)
    find_link_writes(service)
    find_renamings(service, memory)
    find_upserts(service, memory)
    find_insertions(service)
    find_arrivals(service)
    exclude_latecomers(service)


def _below(service: Service) -> dict[Resource, list[Link]]:
    found = defaultdict(list)
    for link in links(service):
        found[link.parent].append(link)
    return found


def _settle(service: Service) -> None:
    estimate_initial_rows(service)
    fill_unseen_columns(service)
    track(service)


def _fit_writes(service: Service, is_first: bool) -> None:
    """Better effects give a better estimate of the state, and that gives better examples the next time."""
    history, below = History(service), _below(service)
    for tool in service.tools.values():
        if tool.op.writes and tool.successes:
            tool.effects = fit_effects(service, history, below, tool, is_first)
    track(service)
    _settle(service)


def _table(service: Service, resource: Resource, below: list[Link]) -> TableSpec:
    rows = service.rows[resource.name]
    references = {
        name: column.role.resource.name
        for name, column in resource.columns.items()
        if column.role and column.role.resource and column.role.resource.key == (column.role.column,)
        if column.derived is None
    }
    met = Counter(
        key for key, _ in {(one.key, (one.event.request, one.event.index // 8)) for one in resource.observations}
    )
    counts = [times for key, times in met.items() if key in rows]
    unseen = _unseen(service, resource, below) - met.keys() if len(resource.key) == 1 else set()
    is_complete = not resource.id or (counts.count(1) < NOVELTY * max(1, sum(counts)) and not unseen)
    return TableSpec(
        resource.name,
        resource.key,
        complete=is_complete,
        references=references,
        unseen=frozenset(unseen),
        marks=tuple(sorted(resource.marks)),
    )


def _unseen(service: Service, resource: Resource, below: list[Link]) -> set[Key]:
    """Keys that calls used with success, or that records refer to, but whose record no result shows."""
    values = [
        value_at(event.args, referent.argument)
        for tool in service.tools.values()
        for referent in tool.referents
        if referent.resource is resource and referent.column == resource.id and referent.required
        for event in tool.successes
        if not service.names[event][referent.name]
    ]
    for link in below:
        if link.column.role and link.column.role.column == resource.id and not link.column.many:
            values += [row.get(link.column.name) for row in service.rows[link.child.name].values()]
    return {key_text(value) for value in values if is_identifier(value) and value}
