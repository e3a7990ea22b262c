"""The last stage for any model, whoever wrote its rules: replay tables, labels and advice. See docs/trust.md."""

from toolfarm.synth.learn.trust.finishing import finish
from toolfarm.synth.learn.trust.readings import Reading, Readings
from toolfarm.synth.learn.trust.replay_tables import Step

__all__ = ["Reading", "Readings", "Step", "finish"]
