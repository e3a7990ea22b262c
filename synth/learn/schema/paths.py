"""Find listings that show bare names, where other calls take the name joined to the listed folder."""

from __future__ import annotations

from typing import NamedTuple

from toolfarm.environments.rules.paths import ancestors, joined
from toolfarm.synth.learn.dataset import ITEM
from toolfarm.synth.learn.schema.candidates import CandidatePath

FULL = "$/"
"""The whole path of a listed record."""


class Listing(NamedTuple):
    folder: str
    """The argument that names the folder."""
    name: str
    """The field that holds each record's own name."""


def listing_of(candidate: CandidatePath, asked: set[str]) -> Listing | None:
    """`asked` holds every argument's value."""
    if candidate.outcome.op.writes or candidate.path.count(ITEM) != 1:
        return None
    paths = {path for text in asked if "/" in text and "\n" not in text for path in (text, *ancestors(text[:1000]))}
    texts = [
        name for name in candidate.names if all(type(one.shown.get(name, "")) is str for one in candidate.instances)
    ]
    best, most = None, 0.0
    for folder in (name for name in texts if name[:1] == "$"):
        for name in (name for name in texts if name[:1] != "$" and candidate.names[name] == len(candidate.instances)):
            made = {joined(one.shown.get(folder, ""), one.shown[name]) for one in candidate.instances}
            made -= {one.shown[name] for one in candidate.instances}
            hits = len(made & paths)
            if hits >= max(2, 0.15 * len(made)) and hits > most:
                best, most = Listing(folder, name), hits
    return best


def add_full_paths(candidate: CandidatePath, listing: Listing) -> None:
    for instance in candidate.instances:
        instance.shown[FULL] = joined(instance.shown.get(listing.folder, ""), instance.shown[listing.name])
    candidate.names[FULL] = len(candidate.instances)
