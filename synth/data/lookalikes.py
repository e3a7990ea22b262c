"""Making up values in the shape of recorded ones."""

from __future__ import annotations

import random
import re
import string
from collections.abc import Iterable, Sequence
from itertools import takewhile

from toolfarm.common.values import Json, key_text

COUNTER_ROOM = 1000
"""Made-up numbers leave this many free above the highest recorded one, for the ids that the service counts out."""

_PIECE = re.compile(r"[^\W_]+|[\W_]+")
_RUN = re.compile(r"[0-9]+|[^0-9]+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d")


def is_date(value: Json) -> bool:
    return isinstance(value, str) and _DATE.search(value) is not None


class Lookalikes:
    """New values for the fields of a world. None of them equals a value that it has, or one made before."""

    def __init__(self, taken: Iterable[Json], draw: random.Random) -> None:
        self._taken = set(map(key_text, taken))
        self._draw = draw
        self._columns: dict[object, dict[tuple[str, ...], list[list[str]]]] = {}

    def make(self, field: object, model: Json, recorded: Sequence[Json]) -> Json:
        """A value of the model's type and shape, out of the pieces of the field's `recorded` values."""
        if field not in self._columns:
            by_shape: dict[tuple[str, ...], list[list[str]]] = {}
            for pieces in (_pieces(key_text(value)) for value in recorded):
                by_shape.setdefault(_shape(pieces), []).append(pieces)
            self._columns[field] = {shape: [*map(list, zip(*peers))] for shape, peers in by_shape.items()}
        pieces = _pieces(key_text(model))
        columns = self._columns[field].get(_shape(pieces), [[piece] for piece in pieces])
        if any(piece.isdigit() or _mixes_digits(piece) for piece in pieces):
            # The words of an id such as `gift_card_12` say something about its record.
            columns = [[piece] if piece.isalpha() else column for piece, column in zip(pieces, columns)]
        tries = 0
        while True:
            made = [self._piece(column, tries) for column in columns]
            if tries >= 10 and not any(piece.isdigit() for piece in made):
                # The words are used up, so a number tells the values apart.
                place = made.index("@") if "@" in made else made.index(".") if made[-2:-1] == ["."] else len(made)
                made.insert(place, str(self._draw.randrange(2, 10 * 2 ** (tries - 10))))
            text = "".join(made)
            if text not in self._taken:
                self._taken.add(text)
                return text if isinstance(model, str) else int(text)
            tries += 1

    def _piece(self, recorded: Sequence[str], tries: int) -> str:
        piece = self._draw.choice(recorded)
        sample = recorded[:200]
        if piece.isascii() and piece.isdigit() and len(piece) < 40:
            if len(set(sample)) == 1 and len(sample) > 1 and tries < 10:
                return piece
            numbers = [int(other) for other in recorded if other.isascii() and other.isdigit() and len(other) < 40]
            low, high = min(numbers), max(numbers)
            if high - low > 20 * len(numbers) and tries < 10:
                return str(self._draw.randint(low, high)).zfill(len(piece) if piece[0] == "0" else 0)
            start = high + COUNTER_ROOM
            return str(self._draw.randint(start, start + 9 * 2**tries)).zfill(len(piece))
        if not _is_random(sample):
            return piece
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*sample))
        prefix = "".join(letters[0] for letters in shared) if len(set(sample)) > 1 else ""
        letters = sorted({letter for other in sample for letter in other[len(prefix) :]}) or list(string.digits)
        return prefix + "".join(self._draw.choices(letters, k=max(1, len(piece) - len(prefix)) + tries // 10))


def _is_random(pieces: Sequence[str]) -> bool:
    return 2 * sum(_mixes_digits(piece) for piece in pieces) >= len(pieces)


def _mixes_digits(piece: str) -> bool:
    return len(_RUN.findall(piece)) > 2 or (piece[0].isdigit() and not piece.isdigit() and len(piece) > 3)


def _pieces(text: str) -> list[str]:
    """Words, numbers, random-looking codes and what stands between them: `W123-9f3a` gives W, 123, -, 9f3a."""
    return [run for piece in _PIECE.findall(text) for run in ([piece] if _mixes_digits(piece) else _RUN.findall(piece))]


def _shape(pieces: Sequence[str]) -> tuple[str, ...]:
    return tuple("9" if p.isdigit() else "x" if _mixes_digits(p) else "a" if p.isalnum() else p for p in pieces)
