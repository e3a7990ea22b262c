"""Choose the format of an operation's texts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from toolfarm.common.values import JsonObject
from toolfarm.environments.codecs.styles import Style
from toolfarm.synth.learn.parse.layouts.delimited import read_delimited
from toolfarm.synth.learn.parse.layouts.notations import Readings, note_sorted_keys, read_notations
from toolfarm.synth.learn.parse.layouts.prose import read_prose
from toolfarm.synth.learn.parse.layouts.rows import name_columns
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary
from toolfarm.synth.learn.parse.layouts.yaml_styles import read_yaml

TEXT: Style = {"format": "text"}
_REFUSAL = re.compile(
    r"\s*(?:[❌⛔🚫]|\W*(?:\w*error|\w*exception|mcp error|failed|invalid|cannot|could not|unable|traceback)"
    r"\b(?!\s+\w+:))",
    re.IGNORECASE,
)


def is_refusal(text: str) -> bool:
    """Whether a text opens as a failure does. Many services never set isError."""
    return _REFUSAL.match(text) is not None


def read_texts(texts: Mapping[str, JsonObject], known: Vocabulary, *, errors: bool = False) -> Readings:
    """A style and a value for every text. Each text comes with the arguments of a call that gave it."""
    plain: Readings = {text: (TEXT, text) for text in texts}
    answers = [text for text in texts if errors or not is_refusal(text)]
    # An object whose first key is "error" may be a refusal or the envelope of every answer. Either way it is data.
    plain |= read_notations([text for text in texts if not errors and text[:1] in "{[" and is_refusal(text)])
    found = read_notations(answers)
    if any(_is_json_lines(text) for text in answers if text not in found):
        found = {text: reading for text, reading in found.items() if "\n" in text.strip()}
    numbers = {text for text, (_, value) in found.items() if type(value) in (int, float)}
    if len(numbers) < len(answers):
        found = {text: reading for text, reading in found.items() if text not in numbers}
    if len(found) < len(answers):
        containers = [text for text, (_, value) in found.items() if isinstance(value, dict | list)]
        if not containers:
            found = {}
        if not errors and _are_documents([text for text in answers if text not in found], len(found), known):
            return {text: (TEXT, text) for text in texts}
    if errors or len(found) == len(answers):
        return plain | name_columns(note_sorted_keys(found), known)
    # An empty list is JSON too, but belongs with the operation's other lists.
    rest = [text for text in answers if text not in found or found[text][1] in ([], {})]
    if serialized := note_sorted_keys(read_yaml(rest)) or read_delimited(rest):
        return plain | found | serialized
    return (
        plain
        | name_columns(found, known)
        | read_prose({text: texts[text] for text in answers if text not in found}, known)
    )


def _is_json_lines(text: str) -> bool:
    lines = text.strip().split("\n")
    return len(lines) > 1 and all(line.startswith('{"') and line.endswith("}") for line in lines)


def _are_documents(texts: list[str], structured: int, known: Vocabulary) -> bool:
    """Whether the operation hands back stored text, such as files, some of which may happen to be JSON."""
    long = [text for text in texts if "\n" in text]
    if len(long) < 0.25 * (len(long) + structured):
        return False
    if sum(text in known.strings for text in long) > 0.1 * len(long):
        return True
    openings = Counter(re.sub(r"\d+", "0", re.split(r"(?<=\W)", text, maxsplit=1)[0]) for text in long)
    return structured > 1 and len(openings) > 3 and max(openings.values()) < 0.7 * len(long)
