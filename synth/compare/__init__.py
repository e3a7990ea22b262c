"""Whether a farm or a server answers recorded calls as they were answered. `audit`, `explore` and `repair` share it."""

from toolfarm.synth.compare.replaying import Compared, Respond, agreement, replay, responder, served_name
from toolfarm.synth.learn.judge.equivalence import Difference
from toolfarm.synth.learn.judge.generated import find_fresh
from toolfarm.synth.learn.judge.noise import Noise

__all__ = [
    "Compared",
    "Difference",
    "Noise",
    "Respond",
    "agreement",
    "find_fresh",
    "replay",
    "responder",
    "served_name",
]
