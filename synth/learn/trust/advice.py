"""What would improve a farm most: the cause of each trial episode's first wrong answer, and its remedy."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.model import STEP, Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import tables_read
from toolfarm.replay.report import counted
from toolfarm.synth.learn.trust.forecasting import Trial
from toolfarm.synth.learn.trust.novelty import Novelty

_FEW_CALLS = 6
_POOR = 0.8
"""A rule fits badly if it agrees with less than this share of its own recordings."""
_SHOWN = 10


class _Cause(NamedTuple):
    kind: str
    about: str
    """A table or an operation."""


def advice_for(model: Model, trial: Trial) -> list[JsonObject]:
    """Ranked by `episodes`, the share of the trial's episodes that first went wrong for that cause."""
    misfits = _misfits(model)
    firsts: Counter[_Cause] = Counter()
    wrong: Counter[_Cause] = Counter()
    operations: dict[_Cause, dict[str, None]] = defaultdict(dict)
    astray: set[int] = set()
    for one in trial.calls:
        if not one.right and one.operation in model.operations:
            cause = _cause(model, model.operations[one.operation], misfits, is_new=one.novelty is Novelty.UNSEEN)
            operations[cause][one.operation] = None
            wrong[cause] += 1
            firsts[cause] += one.episode not in astray
            astray.add(one.episode)
    # A later wrong call may only follow from the first, so its cause needs support in the recordings.
    causes = [cause for cause in wrong if firsts[cause] or cause.kind != "overfit"]
    for operation in sorted(model.operations.values(), key=lambda one: one.evidence["agrees"] - one.evidence["calls"]):
        if not operation.evidence["trusted"] and not any(operation.name in names for names in operations.values()):
            cause = _cause(model, operation, misfits, is_new=False)
            operations[cause][operation.name] = None
            causes += [cause] * (cause not in causes and cause.kind != "overfit")
    tried = len({one.episode for one in trial.calls})
    return [
        {
            "cause": cause.kind,
            "operations": list(operations[cause]),
            "episodes": round(firsts[cause] / tried, 4) if tried else None,
            "says": _says(model, cause, list(operations[cause])),
        }
        for cause in sorted(causes, key=lambda cause: (-firsts[cause], -wrong[cause]))[:_SHOWN]
    ]


def _fit(operation: Operation) -> float:
    return float(operation.evidence["agrees"] / max(1, operation.evidence["calls"]))


def _misfits(model: Model) -> dict[str, str]:
    """For an operation, a table that most of its users fit badly, which points at the table and not at their rules."""
    found: dict[str, str] = {}
    for table, spec in model.tables.items():
        users = [one for one in model.operations.values() if table in one.reads | one.writes]
        users = [one for one in users if one.evidence["calls"] >= _FEW_CALLS]
        poor = [one.name for one in users if _fit(one) < _POOR]
        if len(poor) > max(1, len(users) / 2) and spec.key != (STEP,):
            found = dict.fromkeys(poor, table) | found
    return found


def _cause(model: Model, operation: Operation, misfits: dict[str, str], *, is_new: bool) -> _Cause:
    calls, read = operation.evidence["calls"], tables_read(operation.rule)
    partial = [table for table in sorted(read) if not model.tables[table].complete or model.tables[table].unseen]
    if is_new and partial and _fit(operation) >= _POOR:
        return _Cause("records", max(partial, key=lambda table: (table in operation.shows, table in operation.writes)))
    if calls < _FEW_CALLS:
        return _Cause("few calls" if calls else "uncalled", "")
    if is_new and not read and _fit(operation) < 0.5:
        return _Cause("memorised", "")
    if operation.name in misfits:
        return _Cause("table", misfits[operation.name])
    if operation.limits is not None and operation.limits.varies:
        return _Cause("conflicts", "")
    if operation.evidence["agrees"] < calls:
        return _Cause("rule", operation.name)
    return _Cause("records", partial[0]) if partial else _Cause("overfit", operation.name)


def _says(model: Model, cause: _Cause, names: Sequence[str]) -> str:
    listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    evidence = model.operations[names[0]].evidence
    if cause.kind == "records":
        unseen = len(model.tables[cause.about].unseen)
        known = f" ({unseen:,} are referred to by other records)" if unseen else ""
        return (
            f"New calls to {listed} need records that no recording shows, in the table `{cause.about}`{known}. "
            "Give an export of them with `build --state`, or fetch them with `toolfarm explore --fill`."
        )
    if cause.kind == "memorised":
        return (
            f"Each answer of {listed} holds data that nothing else shows, so only the recorded calls are answered "
            "rightly. Record the very calls that your episodes will make, or write a rule with `toolfarm edit`."
        )
    if cause.kind == "uncalled":
        return f"No recording calls {listed}. Record some calls, or write the rules with `toolfarm edit`."
    if cause.kind == "few calls":
        counts = ", ".join(f"{name} ({model.operations[name].evidence['calls']})" for name in names[:4])
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        return f"Too few calls were recorded of {counts}{more}. Record about ten of each, with different arguments."
    if cause.kind == "table":
        return (
            f"The table {cause.about} fits badly: the rules of {listed} all get many of their own recordings wrong. "
            "Check its key and its fields with `toolfarm edit`. More recordings will not help."
        )
    if cause.kind == "conflicts":
        return (
            f"The recordings answer the same calls to {listed} in conflicting ways. "
            "Build from episodes that start from one world, or name the right one with --continuity."
        )
    if cause.kind == "rule":
        return (
            f"The rule of {cause.about} gets {evidence['calls'] - evidence['agrees']:,} of its "
            f"{counted(evidence['calls'], 'recorded call')} wrong, starting with {evidence['first_disagreement']}. "
            "Correct it with `toolfarm edit` or `toolfarm repair`."
        )
    return (
        f"The rule of {cause.about} fits its {counted(evidence['calls'], 'recorded call')}, but did not carry over to "
        f"new ones. Record more varied calls, or read the rule with `toolfarm show FARM {cause.about}`."
    )
