"""One name for a field that several tools show in prose without a label, such as a record's heading."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx

from toolfarm.synth.learn.priors import key_likeness

_CODE = re.compile(r"[\w-]+")
_NAMELESS = ("text", "number", "tag")
_HEADINGS = ("name", "title", "subject", "summary", "description", "content", "message", "path")


class Field(NamedTuple):
    """A slot of one tool's template."""

    name: str
    texts: frozenset[str]
    labels: frozenset[str]
    """The labelled fields of its record."""
    place: int | None
    """Its position among the record's unlabelled fields that vary, or None if it has a label."""


def agree_on_names(fields: Sequence[Field]) -> dict[frozenset[str], str]:
    """For each unlabelled field that should have another name, by its texts, that name."""
    graph: nx.Graph[Field] = nx.Graph()
    bare = [one for one in fields if one.place is not None]
    graph.add_nodes_from(bare)
    graph.add_edges_from((one, other) for one in bare for other in fields if _is_same(one, other))
    names: dict[frozenset[str], str] = {}
    for group in nx.connected_components(graph):
        name = _name(sorted(group, key=fields.index))
        names |= {one.texts: name for one in group if one.place is not None and one.name != name not in one.labels}
    return names


def _is_same(one: Field, other: Field) -> bool:
    """Like records show it in the same place or with the same values. In others, those may be a reference to it."""
    shared, values = len(one.labels & other.labels), len(one.texts & other.texts)
    if one.place == other.place == 0 and shared >= max(2, 0.7 * len(one.labels | other.labels)):
        return True
    if other.name in one.labels or values < max(2, min(len(one.texts), len(other.texts)) / 2):
        return False
    is_own = key_likeness(other.name, "") >= 1 or (other.place is not None and other.name in _NAMELESS)
    fewest = min(len(one.labels), len(other.labels))
    return shared >= 0.8 * fewest if fewest > 1 else is_own or one.labels == other.labels


def _name(group: Sequence[Field]) -> str:
    if labelled := Counter(one.name for one in group if one.place is None):
        return labelled.most_common(1)[0][0]
    texts = {text for one in group for text in one.texts}
    is_code = all(map(_CODE.fullmatch, texts)) and 2 * sum(any(map(str.isdigit, text)) for text in texts) > len(texts)
    votes = Counter(one.name for one in group)
    name = max(votes, key=lambda name: (name not in _NAMELESS, name in _HEADINGS, votes[name]))
    labels = {label for one in group for label in one.labels}
    if not all(one.place == 0 for one in group) or not labels:
        return name
    # What heads a record is its id or its name, whichever argument happened to take such values.
    if is_code and "id" not in labels and len(labels) > 1:
        return "id"
    return name if name in _HEADINGS or key_likeness(name, "") >= 1 or labels & {"name", "title"} else "name"
