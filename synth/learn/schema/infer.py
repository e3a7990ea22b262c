"""Sort the recorded calls by operation, decode their results, and find the refusals and the writes."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from toolfarm.environments.model.model import Model
from toolfarm.replay.canonical import canonical
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.learn.dataset import Dataset, Event, Op
from toolfarm.synth.learn.parse.dispatch import operations_of
from toolfarm.synth.learn.parse.outcomes import decode, group_outcomes
from toolfarm.synth.learn.schema.writes import find_writes, hint_of
from toolfarm.synth.learn.splitting import request_numbers

HELD_OUT = 3
"""One trace in this many is kept back when a rule is first fitted."""


def _is_held_out(number: int) -> bool:
    """One of each few, but not at a fixed step: scripts often take turns among their kinds of episode."""
    block, place = divmod(number, HELD_OUT)
    return place == (1 + int(HELD_OUT * (block * 0.6180339887 % 1))) % HELD_OUT


def _open_dataset(traces: Sequence[Trace], tools: Tools, only: Collection[tuple[str, str]] | None) -> Dataset:
    calls: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for trace in traces:
        for call in trace.calls:
            calls[call.service, call.tool].append(call)
    uses = Counter(tool["name"] for definitions in tools.values() for tool in definitions)
    ops: dict[str, Op] = {}
    for service in tools:
        for tool in [tool for tool in tools[service] if only is None or (service, tool["name"]) in only]:
            operations = operations_of(service, tool, calls[service, tool["name"]])
            if uses[tool["name"]] > 1:
                operations = [dataclasses.replace(one, name=f"{service}__{one.name}") for one in operations]
            front = Op(operations[-1], tool)
            for inner in operations[:-1]:
                while inner.name in ops:
                    inner.name += "_"
                ops[inner.name] = Op(inner, tool, front=front)
                front.behind.append(ops[inner.name])
            ops[front.name] = front
    model = Model({}, {name: op.operation for name, op in ops.items()})
    dataset = Dataset(list(ops.values()), [])
    request = request_numbers(traces)
    for number, trace in enumerate(traces):
        events: list[Event] = []
        for position, call in enumerate(trace.calls):
            operation = None if call.damaged else model.operation_for(call.service, call.tool, call.arguments)
            if operation is not None:
                own, op = operation.unwrap(call.arguments), ops[operation.name]
                key = canonical(own, operation.defaults)
                events.append(Event(number, len(events), op, call, {**operation.defaults, **own}, key, position))
                events[-1].request = request[number]
                events[-1].held_out = _is_held_out(number if len(traces) >= 2 * HELD_OUT else len(op.events))
                op.events.append(events[-1])
        dataset.traces.append(events)
    return dataset


def read_dataset(traces: Sequence[Trace], tools: Tools, only: Collection[tuple[str, str]] | None = None) -> Dataset:
    """The calls of every tool, or `only` those of some, by service and name."""
    dataset = _open_dataset(traces, tools, only)
    for op in dataset.ops:
        op.hint = hint_of(op)
    decode(dataset)
    group_outcomes(dataset)
    find_writes(dataset)
    return dataset
