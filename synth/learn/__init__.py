"""The learner: from recorded calls to tables, rules and replay tables. docs/fidelity.md describes the method."""

from toolfarm.synth.learn.emit.replay_tables import Step
from toolfarm.synth.learn.loop import Learned, learn

__all__ = ["Learned", "Step", "learn"]
