"""Values that were recognised once, and so are replaced wherever else they turn up."""

from __future__ import annotations

import re
from collections import defaultdict

from toolfarm.replay.redaction.credentials import START

_WORD = re.compile("[A-Za-z0-9]+")
_ESCAPE = re.compile(r"\\[nrt]")
_FEW = 40


class KnownValues:
    def __init__(self) -> None:
        self.stand_ins: dict[str, str] = {}
        self._by_word: dict[str, list[str]] = defaultdict(list)

    def add(self, value: str, stand_in: str) -> None:
        if value not in self.stand_ins:
            self.stand_ins[value] = stand_in
            self._by_word[max(_WORD.findall(value), key=len, default="")].append(value)

    def pattern_for(self, text: str) -> str:
        """A pattern for the values that are in this text, or ""."""
        candidates = list(self.stand_ins) if len(self.stand_ins) <= _FEW else self._sharing_a_word(text)
        present = sorted((value for value in candidates if value in text), key=lambda value: (-len(value), value))
        return rf"{START}(?:{'|'.join(map(re.escape, present))})(?![A-Za-z0-9])" if present else ""

    def _sharing_a_word(self, text: str) -> list[str]:
        words = {"", *_WORD.findall(_ESCAPE.sub(" ", text))}
        return [value for word in words & self._by_word.keys() for value in self._by_word[word]]
