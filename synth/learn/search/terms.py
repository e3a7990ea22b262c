"""Terms: expressions with their value on each example, numbered so that whole columns compare at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.syntax import Node, variables
from toolfarm.replay.canonical import encoded

Mask: TypeAlias = NDArray[np.bool_]
Ids: TypeAlias = NDArray[np.int32]
NEAR = 2.5
"""The cost up to which a term is an argument, a part of one, or as good."""
PROBES = 20
ASIDE = 0
"""Among a term's sources: it comes by way of a record that the call is probably not about."""


class Interner:
    """Gives equal values the same number. Absent is 0."""

    def __init__(self) -> None:
        self._numbers: dict[Json, int] = {ABSENT: 0}
        self._containers: dict[int, tuple[Json, int]] = {}

    def one(self, value: Json) -> int:
        kind, numbers = type(value), self._numbers
        if kind is dict or kind is list:
            known = self._containers.get(id(value))
            if known is None:
                whole = encoded(value) if kind is dict else tuple(map(self.one, value))
                known = self._containers[id(value)] = value, numbers.setdefault(whole, len(numbers))
            return known[1]
        key = round(value, 6) if kind is float else (None, value) if kind is bool else value
        return numbers.setdefault(key, len(numbers))

    def many(self, values: Sequence[Json]) -> Ids:
        known, one = self._numbers.get, self.one
        numbers = [0 if value is ABSENT else (type(value) is str and known(value)) or one(value) for value in values]
        return np.array(numbers, dtype=np.int32)


class Term:
    def __init__(self, node: Node, cost: float, values: list[Json], ids: Ids, name: str = "", table: str = "") -> None:
        self.node, self.cost, self.values, self.ids = node, cost, values, ids
        self.name = name
        self.table = table
        """The table whose row, or list of rows, it is."""
        self.kinds = frozenset(map(type, values))
        self.sources: frozenset[int] = frozenset()
        """The positions in the scope of the terms that it is made from."""

    @cached_property
    def probes(self) -> frozenset[tuple[int, str]]:
        """Its value on a few examples, as text."""
        values = ((at, self.values[at]) for at in spread(range(len(self.values)), PROBES))
        return frozenset((at, str(value)) for at, value in values if type(value) in (str, int))

    @cached_property
    def members(self) -> frozenset[tuple[int, str]]:
        """Its items, or its keys, on the same examples."""
        values = ((at, self.values[at]) for at in spread(range(len(self.values)), PROBES))
        held = ((at, item) for at, value in values if type(value) in (list, dict) for item in value)
        return frozenset((at, str(item)) for at, item in held if type(item) in (str, int))

    @cached_property
    def variables(self) -> set[str]:
        return variables(self.node)

    @property
    def is_key(self) -> bool:
        return str in self.kinds or int in self.kinds

    @property
    def is_number(self) -> bool:
        return int in self.kinds or float in self.kinds

    @property
    def is_container(self) -> bool:
        return dict in self.kinds or list in self.kinds


def spread(items: Sequence[Json], count: int) -> list[Json]:
    """Up to `count` items from all over a sequence."""
    return list(items) if len(items) <= count else [items[at * len(items) // count] for at in range(count)]


MISTAKE = 6.0
"""What one wrong example costs, on the scale on which an argument costs 1."""


class Fit(NamedTuple):
    node: Node
    cost: float
    hits: Mask
    errors: float
    """The wrong examples. One that is partly right counts for less."""

    @property
    def loss(self) -> float:
        return self.cost + MISTAKE * self.errors
