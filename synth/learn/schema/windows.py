"""Reads that show a stretch of a stored list. The arguments that bound the stretch are no part of the list's key."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import ARGS, Node, call, get, lit
from toolfarm.replay.canonical import encoded
from toolfarm.synth.learn.dataset import Event


class Window(NamedTuple):
    operator: str
    first: str
    """The argument that holds the first bound. With none, the stretch starts where the list does."""
    last: str

    def node(self, items: Node) -> Node:
        return call(self.operator, items, get(ARGS, self.first) if self.first else lit(0), get(ARGS, self.last))

    def of(self, items: list[Json], event: Event) -> Json:
        first = event.args.get(self.first, ABSENT) if self.first else 0
        return total(self.operator)(items, first, event.args.get(self.last, ABSENT))

    def is_whole(self, event: Event) -> bool:
        """Whether the call would have shown more, had there been more."""
        longer = [*event.value, None]
        return bool(self.of(longer, event) == longer)


def _candidates(events: list[Event]) -> Iterator[Window]:
    numbers = list(dict.fromkeys(name for event in events for name, value in event.args.items() if type(value) is int))
    for first, last in [*permutations(numbers[:4], 2), *(("", name) for name in numbers[:4])]:
        yield from (Window(operator, first, last) for operator in ("slice", "span", "page"))


def _support(window: Window, events: list[Event]) -> int:
    """How many cut answers are that stretch of the list's usual whole answer."""

    def key(event: Event) -> bytes:
        return encoded({name: value for name, value in event.args.items() if name not in window[1:]})

    wholes: dict[bytes, list[Json]] = defaultdict(list)
    for event in filter(window.is_whole, events):
        wholes[key(event)].append(event.value)
    usual = {}
    for name, lists in wholes.items():
        text = Counter(map(encoded, lists)).most_common(1)[0][0]
        usual[name] = next(items for items in lists if encoded(items) == text)
    cut = [event for event in events if not window.is_whole(event)]
    right = sum(window.of(usual.get(key(event), []), event) == event.value != usual.get(key(event)) for event in cut)
    return right if right >= max(2, 0.2 * len(cut)) else 0


def find_window(events: list[Event]) -> Window | None:
    if not all(type(event.value) is list for event in events):
        return None
    supports = {window: _support(window, events) for window in _candidates(events)}
    return max((window for window in supports if supports[window]), key=supports.__getitem__, default=None)
