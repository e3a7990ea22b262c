"""Run a search for each of several operations, on other cores or machines where that pays."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

from toolfarm.distributed.pools import spread
from toolfarm.synth.learn.dataset import Dataset, Op

T = TypeVar("T")
_WORTHWHILE = 400
"""The number of calls from which on starting processes is quicker than not."""


def _survived(job: tuple[Dataset, Callable[[Op], T], Sequence[Op]], at: int) -> tuple[T | None, int]:
    """Recordings can hold anything. A search that trips on one operation costs that rule, and not the whole build."""
    dataset, search, op = job[0], job[1], job[2][at]
    dataset.searches.clear()
    try:
        found = search(op)
    except Exception as error:
        warnings.warn(f"The search for {op.name} failed with {error!r}, which is a bug in toolfarm.", stacklevel=1)
        found = None
    return found, sum(one.work for one in dataset.searches)


def in_parallel(dataset: Dataset, search: Callable[[Op], T], ops: Sequence[Op]) -> list[T | None]:
    """A search changes nothing, so the results and the work that they count are the same wherever it runs."""
    job = dataset, search, ops
    if sys.platform != "linux" or sum(min(len(op.events), 200) for op in ops) < _WORTHWHILE:
        found = {at: _survived(job, at) for at in range(len(ops))}
    else:
        heavy_first = sorted(range(len(ops)), key=lambda at: -len(ops[at].outcomes) * (1 + ops[at].writes))
        found = dict(zip(heavy_first, spread(_survived, job, heavy_first), strict=True))
    dataset.work += sum(work for _, work in found.values())
    return [found[at][0] for at in range(len(ops))]
