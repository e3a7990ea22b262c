"""A model or a coding agent edits a farm's source. Its text is parsed and never run, and sealed episodes judge it."""

from toolfarm.synth.repair.by_command import repair_by_command
from toolfarm.synth.repair.by_model import repair_by_model
from toolfarm.synth.repair.workspace import Repair, Workspace

__all__ = ["Repair", "Workspace", "repair_by_command", "repair_by_model"]
