"""Run a search for each of several operations, on all cores where that pays."""

from __future__ import annotations

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any, TypeVar

from toolfarm.synth.learn.study import Op

T = TypeVar("T")
_WORTHWHILE = 1200
"""The number of calls from which on starting processes is quicker than not."""
_jobs: list[Callable[[], Any]] = []


def _run(number: int) -> Any:
    return _jobs[number]()


def _survived(search: Callable[[Op], T], op: Op) -> T | None:
    """Recordings can hold anything. A search that trips on one operation costs that rule, and not the whole build."""
    try:
        return search(op)
    except Exception as error:
        warnings.warn(f"The search for {op.name} failed with {error!r}, which is a bug in toolfarm.", stacklevel=1)
        return None


def in_parallel(search: Callable[[Op], T], ops: Sequence[Op]) -> list[T | None]:
    """Forked workers share the study without copying it. A search changes nothing, so the result is the same."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(int(os.environ.get("TOOLFARM_JOBS") or cores), len(ops), 8)
    is_free = not _jobs and not multiprocessing.current_process().daemon
    if workers > 1 and is_free and sum(min(len(op.events), 200) for op in ops) >= _WORTHWHILE:
        _jobs[:] = [partial(_survived, search, op) for op in ops]
        try:
            with warnings.catch_warnings(), ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
                warnings.simplefilter("ignore", DeprecationWarning)
                heavy_first = sorted(range(len(ops)), key=lambda at: -len(ops[at].outcomes) * (1 + ops[at].writes))
                found = dict(zip(heavy_first, pool.map(_run, heavy_first), strict=True))
                return [found[at] for at in range(len(ops))]
        except (BrokenProcessPool, OSError):
            pass
        finally:
            _jobs.clear()
    return [_survived(search, op) for op in ops]
