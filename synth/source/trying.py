"""Calls that no recording holds, answered by a source, so that its author can see what new arguments do."""

from __future__ import annotations

import json
from collections.abc import Sequence

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.store.state import Base, State
from toolfarm.errors import RuleError
from toolfarm.synth.learn.judge.playing import run_call
from toolfarm.synth.source.checking import choose_operations
from toolfarm.synth.source.folder import describe_result
from toolfarm.synth.source.source import Source


def try_calls(source: Source, calls: Sequence[str]) -> list[JsonObject]:
    """Each is `OPERATION {"argument": ...}`. They are one episode, which starts from the initial rows."""
    model = source.model()
    state = State(Base(model.tables, lambda table: source.rows.get(table, {})))
    tried = []
    for operation, arguments in [_read_call(model, text) for text in calls]:
        before = state.fork()
        run, returned = run_call(operation, state, operation.wrap(arguments))
        is_miss = returned.kind == "miss"
        tried.append(
            {
                "operation": operation.name,
                "arguments": arguments,
                "actual": None if is_miss else describe_result(operation.encoders[returned.layout](returned.value)),
                "miss": returned.value if is_miss else None,
                "doubt": run.doubt or run.partial,
                "changes": [
                    {"table": table, "key": key, "before": before.get(table, key), "after": state.get(table, key)}
                    for table, key in run.written
                ],
            }
        )
    return tried


def _read_call(model: Model, text: str) -> tuple[Operation, JsonObject]:
    name, brace, rest = text.partition("{")
    form = """Give one as --try 'NAME {"argument": "value"}'."""
    try:
        arguments = json.loads(brace + rest or "{}")
    except ValueError as error:
        raise RuleError(f"The arguments of {name.strip()} are not JSON ({error}).", form) from None
    names = [name.strip()] if name.strip() in model.operations else choose_operations(model, [name.strip()])
    if len(names) > 1:
        raise RuleError(f"{name.strip()} has several operations: {', '.join(names)}.", form)
    return model.operations[names[0]], arguments
