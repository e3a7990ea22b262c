"""Dividing the tools into environments.

Tools that share a table always stay together, and nothing else joins two services. Within a service, the graph's
communities become environments if the service is too large to offer whole, or if few episodes use them together.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias, TypeVar

import networkx as nx

from toolfarm.common.values import JsonObject
from toolfarm.common.words import words
from toolfarm.replay.trace import Trace

Member: TypeAlias = tuple[str, str]
"""A service and one of its tools. A dispatcher is one tool, so its operations are never parted."""
Group: TypeAlias = list[Member]
T = TypeVar("T")

SEED = 0
WHOLE_SERVICE = 24
"""The most tools that stay together merely because the same episodes use them."""
TOGETHER = 0.2
"""Two communities are used together if this share of the rarer one's episodes also use the other."""


@dataclass(frozen=True, slots=True)
class Cluster:
    name: str
    members: Group


def find_clusters(tables: Mapping[Member, frozenset[str]], graph: JsonObject, traces: Sequence[Trace]) -> list[Cluster]:
    """The environments, given the tables that each tool touches. Tools keep the order that they have in `tables`."""
    units = _join(list(tables), tables)
    services = [frozenset(service for service, _ in unit) for unit in units]
    usage = _Usage(graph, traces)
    groups = []
    for family in _join(list(range(len(units))), dict(enumerate(services))):
        groups += _divide([units[number] for number in family], usage)
    position = {member: number for number, member in enumerate(tables)}
    groups = sorted((sorted(group, key=position.__getitem__) for group in groups), key=lambda g: position[g[0]])
    return [Cluster(name, group) for name, group in zip(_names(groups), groups)]


def _join(items: list[T], tags: Mapping[T, Iterable[str]]) -> list[list[T]]:
    """The groups of items that common tags connect, in their given order."""
    sets = nx.utils.UnionFind(items)
    first: dict[str, T] = {}
    for item in items:
        for tag in tags[item]:
            sets.union(item, first.setdefault(tag, item))
    groups = defaultdict(list)
    for item in items:
        groups[sets[item]].append(item)
    return list(groups.values())


class _Usage:
    """How the recordings use the tools together."""

    def __init__(self, graph: JsonObject, traces: Sequence[Trace]) -> None:
        members = {node["name"]: (node["service"], node["tool"]) for node in graph["nodes"]}
        self.weights: dict[Member, dict[Member, float]] = defaultdict(lambda: defaultdict(float))
        for edge in graph["edges"]:
            self.weights[members[edge["source"]]][members[edge["target"]]] += edge["weight"]
        self.neighbours: dict[Member, Counter[Member]] = defaultdict(Counter)
        self.episodes: dict[Member, set[int]] = defaultdict(set)
        for number, trace in enumerate(traces):
            called = [(call.service, call.tool) for call in trace.calls]
            for member in called:
                self.episodes[member].add(number)
            for first, second in pairwise(called):
                self.neighbours[first][second] += 1
                self.neighbours[second][first] += 1

    def episodes_of(self, group: Group) -> set[int]:
        return set().union(*(self.episodes[member] for member in group))

    def affinity(self, group: Group, other: Group) -> tuple[int, int, int]:
        """Calls side by side count first, then words that the names share, then size."""
        side_by_side = sum(self.neighbours[member][neighbour] for member in group for neighbour in other)
        return side_by_side, len(_nouns(group).keys() & _nouns(other).keys()), len(other)


def _divide(units: list[Group], usage: _Usage) -> list[Group]:
    """Cluster the tools of one service, or of services that share a table."""
    if len(units) == 1:
        return units
    unit_of = {member: number for number, unit in enumerate(units) for member in unit}
    network: nx.Graph[int] = nx.Graph()
    network.add_nodes_from(range(len(units)))
    for member, number in unit_of.items():
        for target, weight in usage.weights[member].items():
            if target in unit_of and weight:
                before = network.get_edge_data(number, unit_of[target], {"weight": 0})["weight"]
                network.add_edge(number, unit_of[target], weight=before + weight)
    communities = sorted(map(sorted, nx.community.louvain_communities(network, seed=SEED)))
    groups = [[member for number in community for member in units[number]] for community in communities]

    # A lone tool makes a poor environment: it joins the community that it is used beside.
    cores = [group for group in groups if len(group) > 1]
    homes = []
    for group in (group for group in groups if len(group) == 1):
        home = max(cores, key=lambda core: usage.affinity(group, core), default=None)
        if home is None or (usage.episodes_of(group) and not any(usage.affinity(group, home)[:2])):
            cores.append(group)
        else:
            homes.append((home, group))
    for home, group in homes:
        home += group
    return _reunite(cores, usage, whole=len(unit_of) <= WHOLE_SERVICE)


def _reunite(groups: list[Group], usage: _Usage, *, whole: bool) -> list[Group]:
    """Merge the communities that the same episodes use, and those that are too small to stand alone."""
    merged: list[tuple[Group, set[int]]] = []
    for group in sorted(groups, key=len, reverse=True):
        episodes = usage.episodes_of(group)
        small = len(group) < 3
        homes = [
            (other, others)
            for other, others in merged
            if (whole or small) and len(episodes & others) >= TOGETHER * min(len(episodes), len(others))
        ]
        if small and whole:
            homes = homes or merged
        if homes:
            home, its_episodes = max(homes, key=lambda pair: usage.affinity(group, pair[0]))
            home += group
            its_episodes |= episodes
        else:
            merged.append((group, episodes))
    return [group for group, _ in merged]


def _nouns(group: Group) -> Counter[str]:
    """The words of the tools' names, less the verb that a name usually starts with."""
    return Counter(word for _, tool in group for word in dict.fromkeys(words(tool)[1:] or words(tool)) if len(word) > 2)


def _names(groups: Sequence[Group]) -> list[str]:
    """An environment is named for its services, and for its subject too where a service has several."""
    services = [tuple(dict.fromkeys(service for service, _ in group)) for group in groups]
    siblings: dict[tuple[str, ...], list[Counter[str]]] = defaultdict(list)
    for own, group in zip(services, groups):
        siblings[own].append(_nouns(group))
    names: dict[str, None] = {}
    for own, group in zip(services, groups):
        parts = list(own[:3])
        if len(siblings[own]) > 1 and (nouns := _nouns(group)):
            scores = {noun: count**2 / sum(other[noun] for other in siblings[own]) for noun, count in nouns.items()}
            parts.append(max(scores, key=lambda noun: (noun not in words(own[0]), scores[noun])))
        # The name is also a folder and a part of URLs, on file systems that may ignore case.
        stem = re.sub(r"[^a-z0-9_]+", "-", "-".join(parts).lower())[:60].strip("-") or "tools"
        name, number = stem, 1
        while name in names:
            number += 1
            name = f"{stem}-{number}"
        names[name] = None
    return list(names)
