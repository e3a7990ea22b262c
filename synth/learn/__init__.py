"""The learner: from recorded calls to tables, rules and replay tables. docs/architecture.md describes the method."""

from toolfarm.synth.learn.loop import Learned, learn
from toolfarm.synth.learn.trust import Step

__all__ = ["Learned", "Step", "learn"]
