"""What a service's arguments reveal about the data in its texts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from toolfarm.common.values import Json
from toolfarm.replay.trace import Call, result_text
from toolfarm.synth.learn.parse.layouts.names import Field

EMOJI = r"(?:[\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\u2139\U0001f000-\U0001faff][\ufe0f\u200d]*)+"
_ICON = re.compile(rf": ({EMOJI} )([^\n]{{1,40}})$", re.MULTILINE)


@dataclass(slots=True)
class Vocabulary:
    """The values that were sent to a service. A text that one tool takes whole is one value when another shows it."""

    strings: dict[str, set[str]] = field(default_factory=dict)
    """Each string, with the names of the arguments that held it."""
    numbers: set[float] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    """The names of all arguments."""
    lists: set[str] = field(default_factory=set)
    """The names of arguments that take lists."""
    phrases: dict[str, list[str]] = field(default_factory=dict)
    """One-line strings of several words by their first word, the longest first."""
    passages: dict[str, list[str]] = field(default_factory=dict)
    """Strings of several lines by the last word of their first line, the longest first."""
    icons: dict[str, str] = field(default_factory=dict)
    """The symbol that results put before a string, as in `Status: ✔ Done`."""
    fields: list[Field] = field(default_factory=list)
    """Those of the prose that has been read with this vocabulary."""
    agreed: dict[frozenset[str], str] = field(default_factory=dict)
    """The name for an unlabelled field with these texts, where another tool's prose suggests one."""

    @classmethod
    def of(cls, calls: Iterable[Call]) -> Vocabulary:
        known = cls()
        adorned: dict[str, set[str]] = {}
        for call in calls:
            if not (text := result_text(call.result)).isascii():
                for icon, word in _ICON.findall(text):
                    adorned.setdefault(word, set()).add(icon)
            known.names.update(call.arguments)
            known.lists.update(name for name, value in call.arguments.items() if isinstance(value, list))
            for name, value in leaves(call.arguments):
                if isinstance(value, str):
                    known.strings.setdefault(value, set()).add(name)
                elif type(value) in (int, float):
                    known.numbers.add(value)
        for text in sorted(known.strings, key=lambda text: (-len(text), text)):
            if "\n" in text.strip():
                known.passages.setdefault(text.strip().partition("\n")[0].split()[-1], []).append(text)
            elif " " in text and text == text.strip():
                known.phrases.setdefault(text.partition(" ")[0], []).append(text)
        known.icons = {word: min(icons) for word, icons in adorned.items() if len(icons) == 1}
        return known


def leaves(value: Json, name: str = "") -> Iterator[tuple[str, Json]]:
    """Every scalar in a value, with its nearest key."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    else:
        yield name, value
