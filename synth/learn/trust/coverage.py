"""Which answers from a table that is known only in part can be believed all the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

from toolfarm.common.values import leaves
from toolfarm.environments.model.branches import ending_of
from toolfarm.environments.store.state import Base
from toolfarm.synth.learn.trust.bounds import FEWEST
from toolfarm.synth.learn.trust.playing import Played

_ENOUGH = 10
_RARE = 0.03
"""The share of calls that may need a record which no other episode shows."""
_BY_CHANCE = 0.25
"""The same for calls that show no such record, whose answers hold its values only by chance."""
_SESSION = 20
"""A longer trace, such as a continuous log, counts as an episode for each this many calls."""


class Coverage:
    def __init__(self, calls: Sequence[Played], requests: Mapping[int, int]) -> None:
        """`calls` are those of all operations. Runs of one of the `requests` count as one episode."""
        self._calls, self._requests = calls, requests
        self._stored: dict[str, set[Hashable]] = {}

    def covered(self, played: Sequence[Played]) -> list[str]:
        """The endings of one operation to which it is no matter that some records were never seen."""
        # Where a record's being there has led to a refusal, one that was never seen may too.
        refusals = (one for one in played if one.refused)
        clashes = {table for one in refusals for table, asked in one.reads.asked.items() if any(asked.values())}
        by_ending: dict[str, list[Played]] = defaultdict(list)
        for one in played:
            if one.run.partial and one.returned.kind == "answer":
                by_ending[ending_of(one.run)].append(one)
        return sorted(
            ending
            for ending, own in by_ending.items()
            if not any(_lacks(one, clashes) for one in own)
            and (all(map(_pinpoints, own)) or self._seldom_needs_more(own))
        )

    def _seldom_needs_more(self, played: Sequence[Played]) -> bool:
        """By Good and Turing: new calls need unseen records as often as these needed ones that only they showed."""
        episodes, enough, rare = len({self._episode(one) for one in played}), _ENOUGH, _RARE
        added = {change.table for one in played for change in one.at.changes if change.before is None}
        if not any(_may_show(one, added) for one in played):
            enough, rare = FEWEST, _BY_CHANCE
        return episodes >= enough and sum(map(self._is_sole_witness, played)) <= rare * len(played)

    def _is_sole_witness(self, one: Played) -> bool:
        base, own = one.before.base, {self._episode(one)}
        stored = [self._values(base, table) for table in _partial(one)]
        return any(self._shown[leaf] == own and any(leaf in values for values in stored) for leaf in leaves(one.value))

    def _values(self, base: Base, table: str) -> set[Hashable]:
        if table not in self._stored:
            self._stored[table] = set(leaves(base.rows(table)))
        return self._stored[table]

    @cached_property
    def _shown(self) -> dict[Hashable, set[tuple[int, int]]]:
        """The episodes whose results hold each value."""
        shown: dict[Hashable, set[tuple[int, int]]] = defaultdict(set)
        for one in self._calls:
            episode = self._episode(one)
            for leaf in set(leaves(one.value)):
                shown[leaf].add(episode)
        return shown

    def _episode(self, one: Played) -> tuple[int, int]:
        return self._requests[one.place[0]], one.place[1] // _SESSION


def _partial(one: Played) -> set[str]:
    return {table for table in one.reads.tables() if not one.before.base.specs[table].complete}


def _may_show(one: Played, added: set[str]) -> bool:
    """Whether it lists or changes such records. One that only counts them, or adds one, can lack far less."""
    return bool(_partial(one) & {*one.operation.shows} - added)


def _lacks(one: Played, clashes: set[str]) -> bool:
    """Whether it took a key to have no record, other than to make sure that a record which it adds is new."""
    added = {(table, key) for table, key in one.run.written if table not in clashes}
    asked = ((table, key, row) for table in _partial(one) for key, row in one.reads.asked.get(table, {}).items())
    return any(key and row is None and (table, key) not in added for table, key, row in asked)


def _pinpoints(one: Played) -> bool:
    """Whether it only searched for single records, by fields that no two share, and found them."""
    partial = _partial(one)
    return not partial & one.reads.scanned and all(
        len(found) == 1 and type(one.value) is not list and _is_unique(one.before.base, table, path)
        for table in partial
        for path, _, found in one.reads.searched.get(table, ())
    )


def _is_unique(base: Base, table: str, path: str) -> bool:
    sizes = [len(keys) for value, keys in base.index(table, path).items() if value]
    return len(sizes) >= _ENOUGH and sum(sizes) <= 1.02 * len(sizes)
