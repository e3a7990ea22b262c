"""Match the ids and times that a rule made up with those that the service made up."""

from __future__ import annotations

import re
from collections.abc import Collection

from toolfarm.common.values import Json


def unify(predicted: Json, observed: Json, made_up: Collection[Json], found: dict[Json, Json]) -> None:
    """Add to `found` what stands in `observed` where a made-up value stands in `predicted`."""
    if type(predicted) is dict and type(observed) is dict:
        strangers = iter([name for name in observed if name not in predicted])
        for name, item in predicted.items():
            other = next(strangers, None) if name in made_up else name
            if other in observed:
                unify(name, other, made_up, found)
                unify(item, observed[other], made_up, found)
    elif type(predicted) is list and type(observed) is list:
        for pair in zip(predicted, observed):
            unify(*pair, made_up, found)
    elif type(predicted) in (str, int, float) and type(predicted) is type(observed):
        if predicted in made_up:
            found.setdefault(predicted, observed)
        elif type(predicted) is str and predicted != observed:
            _unify_text(predicted, observed, made_up, found)


def _unify_text(predicted: str, observed: str, made_up: Collection[Json], found: dict[Json, Json]) -> None:
    inside = {str(value): value for value in made_up if str(value) in predicted}
    if not inside:
        return
    pieces = re.split(f"({'|'.join(map(re.escape, inside))})", predicted)
    slots = [f"(.{{{max(1, len(piece) - 8)},{len(piece) + 4}}}?)" for piece in pieces]
    pattern = "".join(slots[at] if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))
    matched = re.fullmatch(pattern, observed) if len(pieces) < 16 else None
    for piece, real in zip(pieces[1::2], matched.groups() if matched else ()):
        found.setdefault(inside[piece], int(real) if type(inside[piece]) is int and real.isdecimal() else real)


def substitute(value: Json, found: dict[Json, Json]) -> Json:
    if type(value) is dict:
        return {found.get(name, name): substitute(item, found) for name, item in value.items()}
    if type(value) is list:
        return [substitute(item, found) for item in value]
    return found.get(value, value) if type(value) in (str, int, float) else value
