"""Fit the ids that a service makes up: random ones, and numbers that count up."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

from toolfarm.common.values import Json, key_text
from toolfarm.environments.rules.syntax import Node, call, get, join, lit, var, variables
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import Effect, Resource, Service, Tool
from toolfarm.synth.learn.resources.world import generated_name
from toolfarm.synth.learn.resources.writes.counters import NUMBERED, CounterFit, IdSequence, made_ids, number_in
from toolfarm.synth.learn.search.generated import pattern_of


def fit_sequences(service: Service) -> None:
    sequences: dict[tuple[Resource, str], IdSequence] = {}
    for tool, effect in service.effects():
        for name in effect.generated:
            sequences.setdefault((effect.resource, name), IdSequence(effect.resource, name, [])).makers.append(
                (tool, effect)
            )
    for sequence in sequences.values():
        made = [value for _, effect in sequence.makers for value in made_ids(service, effect, sequence.column).values()]
        known = made or [
            one.row[sequence.column] for one in sequence.resource.observations if sequence.column in one.row
        ]
        parts = [NUMBERED.fullmatch(key_text(value)) for value in known]
        prefixes = {part[1] for part in parts if part}
        if all(parts) and len(prefixes) == 1 and _counts_up(service, sequence):
            _fit_counted(service, sequence, known)
            continue
        node = call("fresh", lit(pattern_of(list(map(key_text, known)))[0]), *[lit(True)] * (type(known[0]) is int))
        for _, effect in sequence.makers:
            effect.generated[sequence.column] = node


def _counts_up(service: Service, sequence: IdSequence) -> bool:
    """Random numbers lie far apart."""
    numbers = sorted({number_in(one.row.get(sequence.column)) or 0 for one in sequence.resource.observations})
    gaps = sorted(second - first for first, second in pairwise(numbers))
    return not gaps or gaps[len(gaps) // 2] < 200


def _fit_counted(service: Service, sequence: IdSequence, known: list[Json]) -> None:
    resource = sequence.resource
    shared = [
        name for name in resource.columns if all(_is_given(tool, effect, name) for tool, effect in sequence.makers)
    ]
    own = [name for name in resource.scope if name in shared]
    scopes = [tuple(own[:end]) for end in range(len(own), 0, -1)]
    scopes += [(name,) for name in shared if resource.columns[name].role and not resource.columns[name].many]
    rows = list(service.rows[resource.name].values())
    repeats = len({key_text(row.get(sequence.column)) for row in rows}) < len(rows)
    options: list[tuple[float, int, tuple[str, ...], CounterFit | None]] = []
    for scope in dict.fromkeys([*scopes, ()] if repeats else [(), *scopes]):
        sequence.scope = scope
        counter = CounterFit(service, sequence)
        options += [(counter.cost + 0.1 * bool(scope), len(options), scope, counter)]
        options += [(_highest_errors(service, sequence) + 0.05, len(options), scope, None)]
        if min(options)[0] < 0.5:
            break
    _, _, sequence.scope, best = min(options)
    for tool, effect in sequence.makers:
        number = _next_highest(sequence, effect) if best is None else best.next(tool, effect)
        effect.generated[sequence.column] = _spelled(number, known)
    if best is not None:
        best.write_counting()


def _is_given(tool: Tool, effect: Effect, column: str) -> bool:
    """Whether a new record's column is known before its ids are: it comes from the call, or from an earlier record."""
    later = tool.effects[tool.effects.index(effect) :]
    ids = {generated_name(one, name) for one in later for name in one.generated}
    return column in effect.fields and not ids & variables(effect.fields[column])


def _spelled(number: Node, known: list[Json]) -> Node:
    found = NUMBERED.fullmatch(key_text(known[0]))
    if type(known[0]) is int or found is None:
        return number
    digits = call("spell", number, lit(f"0{len(found[2])}d")) if found[2].startswith("0") else number
    return call("text", *[lit(found[1])] * bool(found[1]), digits)


def _next_highest(sequence: IdSequence, effect: Effect) -> Node:
    rows: Node = ("rows", "after", sequence.resource.name)
    tests = [call("alike", get(var("each"), name), effect.fields[name]) for name in sequence.scope]
    rows = ("each", "each", rows, join("and", tests), var("each")) if tests else rows
    return call("+", call("highest", rows, lit(sequence.column)), lit(1))


def _highest_errors(service: Service, sequence: IdSequence) -> int:
    errors, earlier = 0, Counter[Event]()
    for _, effect in sequence.makers:
        for event, value in list(made_ids(service, effect, sequence.column).items())[:100]:
            scope = sequence.scope_of(service.names[event][effect.name])
            rows = service.before[event].rows(sequence.resource.name).values()
            numbers = [number_in(row.get(sequence.column)) for row in rows if sequence.scope_of(row) == scope]
            earlier[event] += 1
            errors += number_in(value) != max(filter(None, numbers), default=0) + numbers.count(None) + earlier[event]
    return errors
