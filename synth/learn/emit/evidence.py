"""What stands behind each rule, and what to record to improve it."""

from __future__ import annotations

from toolfarm.common.values import JsonObject, leaves
from toolfarm.synth.learn.dataset import Event, Op, Outcome
from toolfarm.synth.learn.emit.codegen import is_trusted
from toolfarm.synth.learn.emit.untested import unrecorded

_FEW = 10


def _said(outcome: Outcome) -> str:
    texts = [leaf for leaf in leaves(outcome.events[0].value) if type(leaf) is str]
    text = max(texts, key=len, default=str(outcome.events[0].value))
    return repr(text if len(text) <= 70 else text[:67] + "...")


def varies(op: Op) -> bool:
    """Whether the same call has had different answers."""
    first: dict[bytes, Event] = {}
    return any(first.setdefault(event.key, event).value != event.value for event in op.events)


def _is_volatile(op: Op) -> bool:
    """Whether a read's answers may follow writes in some way that its rule does not know."""
    if op.writes or op.main is None or is_trusted(op.main):
        return False
    distinct = len({event.key for event in op.events})
    return varies(op) or (distinct < 0.5 * len(op.events) and len(op.events) - distinct < _FEW)


def evidence_of(op: Op) -> JsonObject:
    right, tested = op.held_out
    advice = []
    if not op.events and not op.behind:
        advice.append("Record some calls to it: there are none.")
    guarded = {op.main, *(guard.outcome for guard in op.guards)}
    for outcome in op.outcomes:
        what = f"calls that are refused with {_said(outcome)}" if outcome.refused else "calls that succeed"
        if outcome not in guarded:
            advice.append(f"Record more {what}, and like ones that are not: no condition explains when that happens.")
        elif not is_trusted(outcome):
            advice.append(f"Record more {what}, with varied arguments: the rule for them is a guess.")
    if op.events and (names := unrecorded(op)):
        advice.append(f"Record calls that give {', '.join(names)}.")
    successes = [event for event in op.events if event.wrote]
    if len(successes) >= _FEW and sum(event.blamed for event in successes) > 0.2 * len(successes):
        advice.append("Read the records that it changes just before and just after it.")
    if op.events and not any(outcome.refused for outcome in op.outcomes) and op.properties:
        advice.append("Record a call that it refuses, if there is such a call.")
    return {
        "held_out": round(right / tested, 4) if tested else None,
        "held_out_calls": tested,
        "trusted": op.main is not None and is_trusted(op.main),
        "volatile": _is_volatile(op),
        "advice": list(dict.fromkeys(advice)),
    }
