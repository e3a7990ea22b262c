"""The agents that `toolfarm eval` can run."""

from toolfarm.evaluation.agents.command import CommandAgent
from toolfarm.evaluation.agents.model import ModelAgent
from toolfarm.evaluation.agents.scripted import IdleAgent, ReferenceAgent

__all__ = ["CommandAgent", "IdleAgent", "ModelAgent", "ReferenceAgent"]
