"""Whether a farm or a server answers recorded calls as they were answered. `audit`, `explore` and `repair` share it."""

from toolfarm.synth.compare.replaying import Compared, Respond, agreement, replay, responder, served_name
from toolfarm.synth.learn.judge.equivalence import Difference
from toolfarm.synth.learn.judge.generated import find_fresh

__all__ = ["Compared", "Difference", "Respond", "agreement", "find_fresh", "replay", "responder", "served_name"]
