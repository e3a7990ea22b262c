"""The learner: from recorded calls to tables, rules and replay tables. docs/fidelity.md describes the method."""

from toolfarm.synth.learn.learner import Learned, learn
from toolfarm.synth.learn.rehearsal import Step

__all__ = ["Learned", "Step", "learn"]
