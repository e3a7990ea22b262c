"""The last stage for any model, whoever wrote its rules: replay tables, labels, forecast and advice.

steps = finish(model, rows, traces, tools)
trial = try_out(traces, continuous, learn, (model, rows))  # learns once more, without a quarter of the episodes
report |= take_in(trial, model, traces)

docs/trust.md describes the method.
"""

from toolfarm.synth.learn.splitting import set_aside
from toolfarm.synth.learn.trust.finishing import finish
from toolfarm.synth.learn.trust.forecasting import Trial, trial_of, try_out
from toolfarm.synth.learn.trust.lessons import carry_over, take_in
from toolfarm.synth.learn.trust.readings import Reading, Readings
from toolfarm.synth.learn.trust.replay_tables import Step

__all__ = [
    "Reading",
    "Readings",
    "Step",
    "Trial",
    "carry_over",
    "finish",
    "set_aside",
    "take_in",
    "trial_of",
    "try_out",
]
