"""The bound on a build's search. It is counted in work and not in time, so that a build repeats on any machine."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from toolfarm.common.values import Json
from toolfarm.synth.learn.dataset import Op
from toolfarm.synth.learn.schema.candidates import is_map

DEFAULT_BUDGET = 240
"""A unit is about a second of one core."""
VALUES_PER_UNIT = 250_000
"""How many values the search computes in a unit of work."""
_PASSES = 2
"""A build learns twice: once for the forecast, and once from everything."""

_limit: ContextVar[float] = ContextVar("budget", default=DEFAULT_BUDGET)


@contextlib.contextmanager
def limited_to(work: float) -> Iterator[None]:
    token = _limit.set(work)
    try:
        yield
    finally:
        _limit.reset(token)


class Budget:
    """What one pass of learning may still spend. Each proposal is priced before it is made."""

    def __init__(self) -> None:
        self.left = _limit.get() / _PASSES

    def spend(self, work: float) -> bool:
        """Take the work, if that much is left."""
        if work > self.left:
            return False
        self.left -= work
        return True


def resource_work(ops: Sequence[Op]) -> float:
    """Normalising is linear in the fields that are shown, and in the calls that show them."""
    return sum(0.1 + _width(op) * (0.005 + len(op.events) / 16_000) for op in ops)


def search_work(ops: Sequence[Op]) -> float:
    """The search tries pairs of fields within a result, and every table of a service for each of its operations."""
    used = [op for op in ops if op.events]
    services = Counter(op.operation.service for op in used)
    return sum(0.5 + _width(op) ** 2 / 300 for op in used) + sum(count**2 / 80 for count in services.values())


def _width(op: Op) -> int:
    return _fields([event.value for event in op.events[:40]])


def _fields(values: list[Json]) -> int:
    items = [item for value in values if type(value) is list for item in value[:5]]
    objects = [value for value in values if type(value) is dict and value]
    if objects and is_map(objects):
        items, objects = items + [item for value in objects for item in list(value.values())[:5]], []
    names = {name for value in objects for name in value}
    inner = sum(_fields([value[name] for value in objects if name in value]) for name in names)
    return max(1, inner + (_fields(items) if items else 0))
