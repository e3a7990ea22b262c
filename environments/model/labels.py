"""Whether a rule's answer is `state`, a `guess` or a `miss`, and why."""

from __future__ import annotations

from dataclasses import dataclass

from toolfarm.environments.model import doubt
from toolfarm.environments.model.branches import ending_of
from toolfarm.environments.model.facts import HARMFUL, Situation
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.run import Run

UNSEEN = "it rests on records or values that the recordings may lack"
AFTER = "it reads what an earlier call to {} may have changed"
THIN = "too few calls of this kind were recorded"
_ABOUT_THE_STATE = frozenset({"exists", "field", "size", "agrees", "follows"})
_NEW_ARGUMENT = frozenset({"kind", "extra"})


@dataclass(slots=True)
class Label:
    source: str
    reason: str = ""
    understood: bool = True
    """If the call is a write, the service does either what the rule does, or nothing."""
    wants_a_recording: bool = False
    """Only unseen records speak against the answer, so a recording of the same answer would settle it."""
    is_new_state: bool = False
    """The operation was never seen to succeed from such a state."""
    is_harmful: bool = False
    rival: Run | None = None
    """What the rule does instead if some earlier doubtful change was never made."""


def label_of(operation: Operation, run: Run, returned: Returned, at: Situation) -> Label:
    limits = operation.limits
    if returned.kind == "miss":
        return Label("miss", returned.value, understood=False)
    if limits is None:
        return _own_doubt(run, is_covered=False)
    unmet = limits.unmet(at, ending_of(run) if returned.kind == "refuse" else "")
    is_new_state = any(one.fact[0] in _ABOUT_THE_STATE for one in unmet)
    if harmful := [one for one in unmet if one.fact[0] in HARMFUL]:
        reason = f"its rule would break what held in all recorded calls: {harmful[0].says}"
        return Label("miss", reason, understood=False, is_new_state=is_new_state, is_harmful=True)
    unsure = [part for part in run.path if part not in limits.sure_parts]
    is_refuted = any(part in limits.refuted for part in unsure)
    if cause := doubt.cast_by(at.state, operation.name, at.reads):
        reason = AFTER.format(cause)
    elif unmet:
        reason = f"it is only known for when {unmet[0].says}"
    elif is_refuted:
        reason = "its rule gets some recorded calls of this kind wrong"
    else:
        label = _own_doubt(run, is_covered=run.partial and ending_of(run) in limits.covered)
        # A rule that doubts its own answer may be giving a recorded one only as a fallback.
        is_fallback = run.doubt and not run.blind and returned.kind == "answer"
        label.wants_a_recording &= not unsure and not is_fallback
        return Label("guess", THIN) if unsure and label.source == "state" else label
    is_astray = any(part in limits.refuted and part not in limits.overeager for part in unsure)
    is_understood = not is_astray and not any(one.fact[0] in _NEW_ARGUMENT for one in unmet)
    return Label("guess", reason, understood=is_understood, is_new_state=is_new_state)


def _own_doubt(run: Run, *, is_covered: bool) -> Label:
    if run.unsure:
        return Label("guess", "it shows values that were inferred, not seen")
    if run.doubt or (run.partial and not is_covered):
        return Label("guess", UNSEEN, wants_a_recording=True)
    return Label("state")
