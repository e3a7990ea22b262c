"""The forecast of a farm whose source a person has edited."""

from __future__ import annotations

from collections.abc import Collection

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.model import Model
from toolfarm.synth.learn.judge import Rows
from toolfarm.synth.learn.trust import Trial, carry_over, take_in, trial_of
from toolfarm.synth.source.recordings import Recordings

_OF_LABELS = ("doubt", "sure_and_wrong")


def forecast_edited(
    model: Model, rows: Rows, recordings: Recordings, edited: Collection[str], earlier: JsonObject
) -> JsonObject:
    """The `forecast` and `advice` of report.json, from the sealed episodes. `earlier` is the farm's last report.

    The author never saw those episodes, but the learner did. So where a rule is still the learner's, the calls that it
    got wrong in the build's trial count as wrong here too.
    """
    carry_over({name: one for name, one in earlier.get("operations", {}).items() if name not in edited}, model)
    if not recordings.sealed:
        return take_in(Trial.none("the author of its rules has seen every episode"), model, recordings.traces)
    numbers = {trace.id: number for number, trace in enumerate(recordings.traces)}
    unproven = [one for one in (earlier.get("forecast") or {}).get("unproven", []) if one["operation"] not in edited]
    failed = {(numbers.get(one["episode"], -1), one["call"] - 1) for one in unproven}
    verdict = recordings.play_sealed(model, rows)
    trial = trial_of(recordings.judge, verdict, is_continuous=bool(recordings.continuous), failed=failed)
    report = take_in(trial, model, recordings.traces)
    # The rules were played without their labels, so this tells nothing of those.
    report["forecast"] = {name: value for name, value in report["forecast"].items() if name not in _OF_LABELS}
    report["forecast"]["unproven"] = unproven
    return report
