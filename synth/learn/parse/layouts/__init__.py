"""Learn how an operation writes its results, and read each result as a JSON value."""

from toolfarm.synth.learn.parse.layouts.results import learn_layouts
from toolfarm.synth.learn.parse.layouts.texts import is_refusal
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary

__all__ = ["Vocabulary", "is_refusal", "learn_layouts"]
