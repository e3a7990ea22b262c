"""What a trial teaches about the model that was then learned from all the episodes."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.branches import is_ending
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.replay.canonical import canonical
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.learn.trust.advice import advice_for
from toolfarm.synth.learn.trust.bounds import TOLERATED, wilson
from toolfarm.synth.learn.trust.forecasting import Trial, Tried
from toolfarm.synth.learn.trust.novelty import Novelty

_MEASURES = ("held_out", "held_out_calls", "held_out_interval")


def take_in(trial: Trial, model: Model, traces: Sequence[Trace]) -> JsonObject:
    """Add the trial to each operation's evidence and labels. Returns the `forecast` and `advice` of report.json."""
    by_operation: dict[str, list[Tried]] = defaultdict(list)
    misled: dict[str, list[Tried]] = defaultdict(list)
    astray: set[int] = set()
    unproven = []
    for one in trial.calls:
        by_operation[one.operation].append(one)
        if not one.right and one.episode not in astray and one.novelty is not Novelty.UNSEEN:
            unproven.append({"episode": traces[one.episode].id, "call": one.position + 1, "operation": one.operation})
        if not one.right and not one.doubted and _is_fitted(model, traces[one.episode].calls[one.position]):
            misled[one.operation].append(one)
        astray |= set() if one.right else {one.episode}
    for name, operation in model.operations.items():
        if tried := by_operation[name]:
            share = sum(one.right for one in tried) / len(tried)
            interval = [round(end, 4) for end in wilson(share, len(tried))]
            operation.evidence |= dict(zip(_MEASURES, (round(share, 4), len(tried), interval)))
        failed = [kind for kind in ("answer", "refuse") if _has_failed(kind, tried, misled[name])]
        if failed:
            operation.evidence["failed_trial"] = {"rule": _digest(operation), "endings": failed}
            _demote(operation)
    forecast = trial.forecast | ({"unproven": unproven} if unproven else {})
    return {"forecast": forecast, "advice": advice_for(model, trial)}


def carry_over(earlier: Mapping[str, JsonObject], model: Model) -> None:
    """Keep what an earlier trial showed of the rules that have not changed since. `earlier` is evidence by name."""
    for name, operation in model.operations.items():
        evidence = earlier.get(name, {})
        operation.evidence |= {part: evidence[part] for part in _MEASURES if part in evidence}
        if evidence.get("failed_trial", {}).get("rule") == _digest(operation):
            operation.evidence["failed_trial"] = evidence["failed_trial"]
            _demote(operation)


def _is_fitted(model: Model, call: Call) -> bool:
    """Whether the final rule gets the call right. If not, its labels have already allowed for that."""
    operation = model.operation_for(call.service, call.tool, call.arguments)
    if operation is None:
        return False
    key = canonical(operation.unwrap(call.arguments), operation.defaults)
    return all(one.explained for one in operation.replay.find(key))


def _has_failed(kind: str, tried: Sequence[Tried], misled: Sequence[Tried]) -> bool:
    """The final rule has seen these calls and may fit them, but one that needed them may well need more."""
    # A repeat is answered by its recording, and says nothing for the rule.
    new = [one for one in tried if one.novelty is not Novelty.REPEAT or not one.right]
    sure = sum(not one.doubted and one.refused == (kind == "refuse") for one in new)
    wrong = [one.episode for one in misled if one.refused == (kind == "refuse")]
    return len(wrong) > TOLERATED * sure and len(set(wrong)) > 1


def _digest(operation: Operation) -> int:
    """Of the rule but for its layouts, which are numbered in a farm and named in its source."""
    lines = (line.partition("layout=")[0].rstrip(" ,)") for line in operation.text().splitlines())
    return zlib.crc32("".join(lines).encode(errors="replace"))


def _demote(operation: Operation) -> None:
    limits, evidence = operation.limits, operation.evidence
    assert limits is not None
    kinds = evidence["failed_trial"]["endings"]
    endings = {branch["branch"] for branch in evidence["branches"]} | set(filter(is_ending, limits.sure))
    lost = {ending for ending in endings if ending.split()[-2] in kinds}
    operation.limits = limits.without(lost)
    evidence["trusted"] = evidence["trusted"] and "answer" not in kinds
    evidence["volatile"] = evidence["volatile"] or not limits.may_change
    for branch in evidence["branches"]:
        branch["sure"] = branch["sure"] and branch["branch"] not in lost
    said = "In the trial, a rule that fitted the other episodes was wrong on new ones. Record more varied calls."
    evidence["advice"] = list(dict.fromkeys([said, *evidence["advice"]]))
