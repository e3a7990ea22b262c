"""Conditions that no recorded call of an operation has met, and under which its rule is therefore a guess."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.common.values import ABSENT
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import (
    ARGS,
    Node,
    arguments_used,
    call,
    get,
    lit,
    negate,
    operator_of,
    tables_read,
    variables,
    walk,
)
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Op, Outcome
from toolfarm.synth.learn.schema.candidates import is_map

_FEW = 40
"""The number of calls below which a refusal may well have gone unrecorded."""


class UntestedCondition(NamedTuple):
    condition: Node
    refusal: Outcome | None = None
    """Another operation's refusal, if that is likelier than this one's usual answer."""


def unrecorded(op: Op) -> list[str]:
    """The optional arguments that no call has given a value of its own."""
    defaults = op.operation.defaults
    used = {name for e in op.events for name, value in e.args.items() if value != defaults.get(name, ABSENT)}
    return [name for name in op.properties if name not in used]


def novelties(op: Op) -> Iterator[Node]:
    """Arguments of a kind that the recordings do not have."""
    defaults = op.operation.defaults
    for name in unrecorded(op):
        given = get(ARGS, name)
        yield call("exists", given) if defaults.get(name) is None else call("!=", given, lit(defaults[name]))
    for name in dict.fromkeys(name for event in op.events for name in event.args) if len(op.events) < _FEW else ():
        values = [event.args[name] for event in op.events if name in event.args]
        if all(type(value) is dict for value in values) and not is_map(values):
            yield call("without", call("keys", get(ARGS, name)), lit(sorted({key for one in values for key in one})))
        elif priors.is_session(op.name) and all(type(value) is str for value in values):
            yield negate(call("in", get(ARGS, name), lit(sorted(set(values)))))


def _is_never_met(op: Op, caution: UntestedCondition) -> bool:
    """A borrowed refusal comes before the operation's own, so it must not have applied to those calls either."""
    test = expression(caution.condition)
    events = [event for event in op.events if caution.refusal or not event.outcome.refused]
    try:
        return not any(test(Run(event.state, {"args": event.args})) for event in events)
    except Unanswerable:
        return False


def _is_missing(condition: Node) -> bool:
    return operator_of(condition) == "not" and operator_of(condition[2]) == "exists" and condition[2][2][0] == "row"


def cautions(dataset: Dataset, op: Op) -> list[UntestedCondition]:
    """What makes the service's other operations refuse, and a record that this one needs and does not find."""
    if op.main is None or op.main.refused:
        return []
    given = set.intersection(*({*event.args} for event in op.main.events))
    found: dict[str, UntestedCondition] = {}
    for other in dataset.ops if len(op.events) < _FEW else ():
        for condition, outcome in other.guards if other.operation.service == op.operation.service else ():
            used, read = arguments_used(condition), tables_read(condition)
            is_gate = not used and bool(read) and all(map(priors.is_session, read))
            if not outcome.refused or outcome.response is None or not (is_gate or (used and read and used <= given)):
                continue
            is_intricate = sum(1 for _ in walk(condition)) > 30
            if is_intricate or (len(outcome.events) < 2 and not _is_missing(condition)):
                continue
            is_shared = (is_gate and op.writes) or _is_missing(condition)
            if (is_shared or is_gate or op.writes) and not priors.is_session(op.name):
                is_sayable = arguments_used(outcome.response) <= given and not outcome.effects
                found.setdefault(
                    repr(condition), UntestedCondition(condition, outcome if is_shared and is_sayable else None)
                )
    for node in walk([*op.main.effects, *([op.main.response] if op.main.response else [])]):
        is_named = node[:2] == ("row", "db") and variables(node) == {"args"} and arguments_used(node) <= given
        if is_named and op.writes and not any(part[0] == "row" for part in walk(list(node[3:]))):
            condition = negate(call("exists", node))
            found.setdefault(repr(condition), UntestedCondition(condition))
    own = [guard.condition for guard in op.guards]
    usable = [one for one in found.values() if one.condition not in own and _is_never_met(op, one)]
    return sorted(usable, key=lambda one: (one.refusal is None, _is_missing(one.condition)))[:6]
