"""Values that were recognised once, and so are replaced wherever else they turn up."""

from __future__ import annotations

import re
from collections import defaultdict

from toolfarm.replay.redaction.credentials import START

_ESCAPE = re.compile(r"\\(?:[nrtbf]|x[0-9a-f]{2}|u[0-9a-fA-F]{4}|U[0-9a-f]{8})")
_SPACED = bytes(code if code < 128 and chr(code).isalnum() else ord(" ") for code in range(256))


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_SPACED).split()


class KnownValues:
    """Each value is filed under its longest word, so that a search does not slow down as they grow in number."""

    def __init__(self) -> None:
        self.stand_ins: dict[str, str] = {}
        self._by_word: dict[bytes, list[str]] = defaultdict(list)

    def add(self, value: str, stand_in: str) -> None:
        if value not in self.stand_ins:
            self.stand_ins[value] = stand_in
            self._by_word[max(_words(value), key=len, default=b"")].append(value)

    def candidates(self, text: str) -> list[str]:
        """The values that may be in this text, however many times it was quoted."""
        if not self.stand_ins:
            return []
        words = {b"", *_words(text), *(_words(_ESCAPE.sub(" ", text)) if "\\" in text else ())}
        return [value for word in self._by_word.keys() & words for value in self._by_word[word]]

    def pattern_for(self, text: str) -> str:
        """A pattern for the values that are in this text, or ""."""
        present = sorted(filter(text.__contains__, self.candidates(text)), key=lambda value: (-len(value), value))
        return rf"{START}(?:{'|'.join(map(re.escape, present))})(?![A-Za-z0-9])" if present else ""
