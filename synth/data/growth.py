"""Adding synthetic records, by copying recorded ones under new keys.

A copy keeps its model's amounts, dates and states, so whatever holds among them still holds. Records that refer to
one another, such as a customer and the orders that it lists, are copied together. A copy refers to a copy of its
model's parent where there is one, which leaves the recorded records and their children as they were.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import networkx as nx

from toolfarm.common.values import Json, key_text, leaves
from toolfarm.common.words import scalars_at
from toolfarm.environments.rules.paths import joined, parent
from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.store.state import Key, Row
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace
from toolfarm.synth.data.lookalikes import Lookalikes, is_date
from toolfarm.synth.data.staleness import retire_stale
from toolfarm.synth.learn import Learned

SYNTHETIC = "_synthetic"
Address: TypeAlias = tuple[str, Key]

_DISTINCTIVE = 4
"""Texts this long are taken to mean the same thing wherever they stand in a family."""


@dataclass(slots=True)
class Grown:
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Renaming:
    """What one copy of a family calls things."""

    keys: dict[Address, Json] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)


def grow_tables(learned: Learned, count: int, traces: Sequence[Trace]) -> Grown:
    """Give every table of records at least `count` synthetic ones, where its recorded ones allow it."""
    grown = Grown()
    if not count:
        return grown
    before = dict(learned.rows)
    grower = _Grower(learned)
    for table in grower.order():
        grower.grow(table, count)
    for table, rows in grower.made.items():
        if rows:
            learned.rows[table] = {**learned.rows[table], **rows}
            grown.counts[table] = len(rows)
    retire_stale(learned.model, traces, before, learned.rows, same_world=False)
    if grown.counts:
        added = ", ".join(f"{number:,} to {table}" for table, number in grown.counts.items())
        grown.notes.append(f"Added synthetic records, marked `{SYNTHETIC}` in the database: {added}.")
    if short := [table for table in grower.models if len(grower.made[table]) < count]:
        grown.notes.append(f"Could not make {counted(count, 'valid record')} for {', '.join(short)}.")
    if not grower.models:
        grown.notes.append("--grow added nothing: the recordings show no table of records to copy.")
    return grown


class _Grower:
    def __init__(self, learned: Learned) -> None:
        self.specs = learned.model.tables
        self.rows = {table: learned.rows.get(table, {}) for table in self.specs}
        self.models = {
            table: [key for key, row in rows.items() if UNSURE not in row] or list(rows)
            for table, rows in self.rows.items()
            if rows and self.specs[table].key and not self.specs[table].incidental
            if f"__{table}" not in self.specs  # The rows of a SQL database's schema table are definitions.
        }
        nested = {
            table: [key for key in keys if parent(key) in self.rows[table]] for table, keys in self.models.items()
        }
        self._trees = {table for table, keys in nested.items() if 2 * len(keys) > len(self.models[table])}
        """Tables whose keys are paths. A copy stands in its model's folder."""
        self.models |= {table: nested[table] for table in self._trees}
        self.made: dict[str, dict[Key, Row]] = defaultdict(dict)
        self._copies: dict[Address, list[_Renaming]] = defaultdict(list)
        self._draw = random.Random(0)
        self._values: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for table, rows in self.rows.items():
            for row in rows.values():
                for path, value in scalars_at(row):
                    self._values[table, path].append(value)
        self._varied = {place for place, values in self._values.items() if _identifies(place[1], values)}
        self._names = Lookalikes((value for values in self._values.values() for value in values), self._draw)
        self._families = self._find_families()

    def order(self) -> list[str]:
        """Parents before their children, and among tables that refer to each other the smallest first."""
        network: nx.DiGraph[str] = nx.DiGraph()
        network.add_nodes_from(self.specs)
        network.add_edges_from((to, name) for name, spec in self.specs.items() for to in spec.references.values())
        groups = nx.condensation(network)
        members = {n: sorted(groups.nodes[n]["members"], key=lambda t: (len(self.rows.get(t, ())), t)) for n in groups}
        ordered = nx.lexicographical_topological_sort(groups, key=lambda number: members[number][0])
        return [table for number in ordered for table in members[number] if table in self.models]

    def grow(self, table: str, count: int) -> None:
        failures, models = 0, self.models[table]
        while len(self.made[table]) < count and failures < 50:
            # Models whose parents have copies come first, since theirs leave the recorded parents alone.
            drawn = [(table, self._draw.choice(models)) for _ in range(8)]
            address = min(drawn, key=lambda one: sum(to not in self._copies for to in self._parents(one)))
            failures = 0 if self._copy(self._families.get(address, [address])) else failures + 1

    def _references(self, address: Address) -> Iterator[Address]:
        table, key = address
        for path, target in self.specs[table].references.items():
            yield from ((target, key_text(value)) for value in _at(self.rows[table][key], path.split(".")))

    def _parents(self, address: Address) -> list[Address]:
        return [to for to in self._references(address) if to != address and to[1] in self.rows.get(to[0], ())]

    def _find_families(self) -> dict[Address, list[Address]]:
        links = {(table, key): self._parents((table, key)) for table in self.models for key in self.rows[table]}
        network: nx.Graph[Address] = nx.Graph()
        network.add_edges_from((one, to) for one in links for to in links[one] if one in links.get(to, ()))
        families = [sorted(family) for family in nx.connected_components(network)]
        return {address: family for family in families for address in family}

    def _copy(self, family: list[Address]) -> bool:
        renaming = _Renaming()
        for owner in dict.fromkeys(to for address in family for to in self._parents(address) if to not in family):
            if owner in self._copies and owner not in renaming.keys:
                theirs = self._draw.choice(self._copies[owner])
                renaming = _Renaming(theirs.keys | renaming.keys, theirs.texts | renaming.texts)
        own = self._rename(family, renaming)
        copies = {}
        for table, key in family:
            row = self._rewrite(self.rows[table][key], table, "", renaming)
            if (table, key) in own.keys:
                row[self._own_key(table)] = own.keys[table, key]
            new = self.specs[table].key_of(row)
            if new in self.rows[table] or new in self.made[table] or new in self.specs[table].unseen:
                return False
            copies[table, new] = {**row, SYNTHETIC: True}
        for (table, key), row in copies.items():
            self.made[table][key] = row
        for address in family:
            self._copies[address].append(own)
        return True

    def _own_key(self, table: str) -> str:
        """The part of a table's key that is neither a reference nor a date, if any is."""
        spec, sample = self.specs[table], next(iter(self.rows[table].values()))
        fields = [name for name in spec.key if name not in spec.references and type(sample.get(name)) in (str, int)]
        fields = [name for name in fields if not is_date(sample[name])]
        return max(fields, key=lambda name: len(set(self._values[table, name])), default="")

    def _rename(self, family: list[Address], renaming: _Renaming) -> _Renaming:
        """Choose the family's new keys and names. Returns those alone, and adds them to `renaming`."""
        own = _Renaming()
        for table, key in family:
            row, name = self.rows[table][key], self._own_key(table)
            if table in self._trees:
                names = [path.rpartition("/")[2] for path in self.rows[table]]
                own.keys[table, key] = joined(parent(key), self._names.make(table, key.rpartition("/")[2], names))
            elif type(row.get(name)) in (str, int):
                own.keys[table, key] = new = self._names.make((table, name), row[name], self._values[table, name])
                if isinstance(new, str) and len(row[name]) >= _DISTINCTIVE and not row[name].isdigit():
                    own.texts[row[name]] = new
        borrowed = {to[1] for address in family for to in self._references(address)}
        for table, key in family:
            for path, value in scalars_at(self.rows[table][key]):
                known = value in own.texts or value in renaming.texts or value in borrowed
                if (table, path) in self._varied and not known and isinstance(value, str) and len(value) >= 2:
                    own.texts[value] = self._names.make((table, path), value, self._values[table, path])
        renaming.keys |= own.keys
        renaming.texts |= own.texts
        return own

    def _rewrite(self, value: Json, table: str, path: str, renaming: _Renaming) -> Json:
        target = self.specs[table].references.get(path)
        if isinstance(value, dict):
            return {
                renaming.texts.get(name, name) if path and (table, f"{path}.*key") in self._values else name: (
                    self._rewrite(item, table, f"{path}.{name}" if path else name, renaming)
                )
                for name, item in value.items()
            }
        if isinstance(value, list):
            working = [item for item in value if not (target and self._dangles(target, item))]
            return [self._rewrite(item, table, path, renaming) for item in working]
        if target is None or value in (None, ""):
            varies = isinstance(value, str) and (len(value) >= _DISTINCTIVE or (table, path) in self._varied)
            return renaming.texts.get(value, value) if varies else value
        new = renaming.keys.get((target, key_text(value)), value)
        if self._dangles(target, value) and (choices := self.made[target] or self.rows.get(target)):
            new = self._draw.choice(list(choices))
        return key_text(new) if isinstance(value, str) else int(key_text(new)) if key_text(new).isdigit() else new

    def _dangles(self, target: str, value: Json) -> bool:
        return type(value) in (str, int) and key_text(value) not in self.rows.get(target, ())


def _at(value: Json, path: list[str]) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif not path:
        yield from (leaf for leaf in leaves(value) if leaf is not None)
    elif isinstance(value, dict) and path[0] in value:
        yield from _at(value[path[0]], path[1:])


def _identifies(path: str, values: list[Json]) -> bool:
    """Whether a field is a short text that tells records apart, like an email address, so that a copy needs its own.

    What stands in a list is mostly copied from other records, and has to stay in step with them.
    """
    if "*" in path.removesuffix("*key") or not all(isinstance(value, str) or value is None for value in values):
        return False
    texts = [value for value in values if value]
    short = all(len(text) <= 80 and not is_date(text) for text in texts)
    return short and len(texts) > 2 and len(set(texts)) >= 0.9 * len(texts)
