"""Whether a farm or a server answers recorded calls as they were answered. `audit`, `explore` and `repair` share it."""

from toolfarm.synth.compare.equivalence import Difference
from toolfarm.synth.compare.generated import find_fresh
from toolfarm.synth.compare.replaying import Compared, Respond, agreement, replay, responder, served_name

__all__ = ["Compared", "Difference", "Respond", "agreement", "find_fresh", "replay", "responder", "served_name"]
