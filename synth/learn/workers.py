"""Run a search for each of several operations, on other cores or machines where that pays."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

from toolfarm.distributed.pools import spread
from toolfarm.synth.learn.dataset import Op

T = TypeVar("T")
_WORTHWHILE = 400
"""The number of calls from which on starting processes is quicker than not."""


def _survived(job: tuple[Callable[[Op], T], Sequence[Op]], at: int) -> T | None:
    """Recordings can hold anything. A search that trips on one operation costs that rule, and not the whole build."""
    search, op = job[0], job[1][at]
    try:
        return search(op)
    except Exception as error:
        warnings.warn(f"The search for {op.name} failed with {error!r}, which is a bug in toolfarm.", stacklevel=1)
        return None


def in_parallel(search: Callable[[Op], T], ops: Sequence[Op]) -> list[T | None]:
    """A search changes nothing, so the results are the same wherever it runs."""
    if sys.platform != "linux" or sum(min(len(op.events), 200) for op in ops) < _WORTHWHILE:
        return [_survived((search, ops), at) for at in range(len(ops))]
    heavy_first = sorted(range(len(ops)), key=lambda at: -len(ops[at].outcomes) * (1 + ops[at].writes))
    found = dict(zip(heavy_first, spread(_survived, (search, ops), heavy_first), strict=True))
    return [found[at] for at in range(len(ops))]
