"""Find listings that show bare names, where other calls take the name joined to the listed folder."""

from __future__ import annotations

from typing import NamedTuple

from toolfarm.environments.rules.paths import ancestors, joined
from toolfarm.synth.learn.spots import Spot
from toolfarm.synth.learn.study import ITEM

FULL = "$/"
"""The whole path of a listed record."""


class Listing(NamedTuple):
    folder: str
    """The argument that names the folder."""
    name: str
    """The field that holds each record's own name."""


def listing_of(spot: Spot, asked: set[str]) -> Listing | None:
    """`asked` holds every argument's value."""
    if spot.outcome.op.writes or spot.path.count(ITEM) != 1:
        return None
    paths = {path for text in asked if "/" in text and "\n" not in text for path in (text, *ancestors(text[:1000]))}
    texts = [name for name in spot.names if all(type(one.shown.get(name, "")) is str for one in spot.instances)]
    best, most = None, 0.0
    for folder in (name for name in texts if name[:1] == "$"):
        for name in (name for name in texts if name[:1] != "$" and spot.names[name] == len(spot.instances)):
            made = {joined(one.shown.get(folder, ""), one.shown[name]) for one in spot.instances}
            made -= {one.shown[name] for one in spot.instances}
            hits = len(made & paths)
            if hits >= max(2, 0.15 * len(made)) and hits > most:
                best, most = Listing(folder, name), hits
    return best


def add_full_paths(spot: Spot, listing: Listing) -> None:
    for instance in spot.instances:
        instance.shown[FULL] = joined(instance.shown.get(listing.folder, ""), instance.shown[listing.name])
    spot.names[FULL] = len(spot.instances)
