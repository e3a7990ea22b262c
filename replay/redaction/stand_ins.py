"""Making stand-ins: equal values get equal ones, and without the key none can be traced to its value."""

from __future__ import annotations

import hashlib
import hmac
import re
from collections.abc import Callable
from functools import cached_property

PREFIX = "redacted_"
TOKEN = re.compile(PREFIX + "[0-9a-zA-Z]{16}")
NUMBERS = range(9_090_000_000_000, 9_091_000_000_000)
"""Stand-ins for credentials that are numbers, which have to stay numbers to satisfy a tool's schema."""

_KEY_ID = slice(len(PREFIX), len(PREFIX) + 4)
_LETTERS = re.compile(r"[^\W\d_]+")
_DIGIT = re.compile("[0-9]")
_ROUNDS = 8


def key_id(token: str) -> str:
    """A token's first characters tell which key made it."""
    return token[_KEY_ID]


def _spelled(digest: bytes) -> str:
    """Letters only, so that all tokens have one shape, and a learner finds no rule in where their digits fall."""
    return "".join(chr(ord("a") + byte % 26) for byte in digest)


class StandIns:
    def __init__(self, load_key: Callable[[], bytes]) -> None:
        self._load_key = load_key

    @cached_property
    def _key(self) -> bytes:
        # Loaded late, so that a user with nothing to redact never gets a key file.
        return self._load_key()

    @cached_property
    def key_id(self) -> str:
        return _spelled(self._digest("key", "")[:4])

    def _digest(self, purpose: str, text: str) -> bytes:
        return hmac.digest(self._key, f"{purpose}\0{text}".encode(errors="replace"), "sha256")

    def token(self, secret: str) -> str:
        return f"{PREFIX}{self.key_id}{_spelled(self._digest('token', secret)[:12])}"

    def number(self, secret: int) -> int:
        return NUMBERS[self.offset(str(secret), len(NUMBERS))]

    def offset(self, label: str, size: int) -> int:
        return int.from_bytes(self._digest("offset", label)) % size

    def shaped(self, text: str, valid: Callable[[str], bool] = bool) -> str:
        """Other letters and digits in the same places. `valid` is a rule that the text obeys and its stand-in must.

        Each word is replaced by itself, whatever its case, so "Mia" in a name and "mia" in an address stay alike.
        The digits are replaced as one number, so a phone number's punctuation makes no difference.
        """
        text = _LETTERS.sub(lambda word: self._word(word[0]), text)
        digits = list(map(int, _DIGIT.findall(text)))
        if not digits:
            return text
        pieces, leading_zero = _DIGIT.split(text), digits[0] == 0
        # Repeating a permutation until it lands in a subset permutes that subset, so no two values collide.
        while True:
            digits = self._permuted(digits, 10)
            candidate = "".join(f"{piece}{digit}" for piece, digit in zip(pieces, digits)) + pieces[-1]
            if (digits[0] == 0) == leading_zero and valid(candidate):
                return candidate

    def _word(self, word: str) -> str:
        places = self._permuted([(ord(letter.lower()[0]) - ord("a")) % 26 for letter in word], 26)
        return "".join(chr(ord("A" if old.isupper() else "a") + place) for old, place in zip(word, places))

    def _permuted(self, places: list[int], radix: int) -> list[int]:
        """A Feistel network, which is one-to-one at any length, where a hash would merge short values."""
        left, right = places[: len(places) // 2], places[len(places) // 2 :]
        for number in range(_ROUNDS):
            seed = self._digest("shape", f"{radix} {len(places)} {number} {right}")
            noise = hashlib.shake_256(seed).digest(len(left))
            left, right = right, [(place + shift) % radix for place, shift in zip(left, noise)]
        return left + right
