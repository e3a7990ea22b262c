"""Rules proposed by a model, for tools that the learner could only guess at. Its text is parsed, and never run."""

from toolfarm.synth.repair.loop import Repair, repair

__all__ = ["Repair", "repair"]
