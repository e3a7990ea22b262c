"""Whether a farm or a server answers recorded calls as they were answered. `audit`, `explore` and `repair` share it."""

from toolfarm.synth.agreement.fresh import find_fresh
from toolfarm.synth.agreement.matching import Difference
from toolfarm.synth.agreement.replaying import Compared, Respond, agreement, replay, responder, served_name

__all__ = ["Compared", "Difference", "Respond", "agreement", "find_fresh", "replay", "responder", "served_name"]
