"""The trace formats. To add one, write a Reader and list it here."""

from toolfarm.replay.formats.messages import Messages
from toolfarm.replay.formats.native import Native
from toolfarm.replay.formats.reader import Reader
from toolfarm.replay.formats.tau import Tau2, TauBench

# A record goes to the first that matches, so formats with loose marks come last.
FORMATS: tuple[type[Reader], ...] = (Native, TauBench, Tau2, Messages)
