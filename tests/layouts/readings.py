"""Learn layouts from results, and hold every one of them to an exact way back."""

import json

from toolfarm.environments.codecs import encoder
from toolfarm.replay.trace import Call, result_text, text_result
from toolfarm.synth.learn.parse.layouts import learn_layouts


def read(results, arguments=None, vocabulary=None):
    """The layouts and the values. A result may be given as its text."""
    results = [text_result(result) if isinstance(result, str) else result for result in results]
    calls = [Call("tool", own, result) for own, result in zip(arguments or [{}] * len(results), results)]
    # Both go through JSON, as they do when a farm is stored.
    readings = json.loads(json.dumps(learn_layouts(calls, vocabulary)))
    for result, (layout, value) in zip(results, readings, strict=True):
        assert {"isError": False} | encoder(layout)(value) == {"isError": False} | result
    return [layout for layout, _ in readings], [value for _, value in readings]


def only(layouts):
    assert all(layout == layouts[0] for layout in layouts)
    return layouts[0]


def written(layout, value):
    return result_text(encoder(layout)(value))
