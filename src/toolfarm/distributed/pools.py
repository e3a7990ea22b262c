"""Spreading pure work over cores, or over a Ray cluster, with the same results as in one process.

    with parallel(jobs=8):  # or parallel(ray="auto")
        toolfarm.build("traces.jsonl", "farm")

Code that has independent pieces of work calls `spread`. Outside such a block they run in the caller's process.
"""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextvars import ContextVar
from multiprocessing.connection import wait
from typing import Any

from toolfarm.distributed.interface import AHEAD, Item, Pool, Result, Shared, WorkerError

_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


def spread(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
) -> Generator[Result, None, None]:
    """`work(shared, item)` for each item, in order.

    `work` is a module's own function. Its result must depend on its arguments alone, since it may be run twice, and
    after any of the other items. All three must pickle, though on Linux `shared` may hold closures; it travels once to
    each process. Items that are not in a list are drawn from a little ahead of the results, so they may be endless:
    stop reading, and the rest is never begun.
    """
    rest = iter(items)
    first = list(itertools.islice(rest, 2))
    items = items if isinstance(items, list) else itertools.chain(first, rest)
    pool = _pool.get()
    if pool is None or len(first) < 2:
        yield from (work(shared, item) for item in items)
    else:
        yield from pool.map(work, shared, items)


@contextlib.contextmanager
def parallel(jobs: int | None = None, *, ray: str | None = None) -> Iterator[None]:
    """Within the block, use `jobs` processes ($TOOLFARM_JOBS, or else one a core), or the Ray cluster at `ray`."""
    if jobs is not None and jobs < 1:
        raise WorkerError(f"Cannot work in {jobs} processes.", "Give --jobs a number from 1 up.")
    with contextlib.ExitStack() as stack:
        if ray is None:
            jobs = jobs or _default_jobs()
            pool: Pool | None = _Processes(jobs) if jobs > 1 else None
        else:
            from toolfarm.distributed.cluster import Cluster

            pool = stack.enter_context(Cluster(ray, jobs))
        stack.callback(_pool.reset, _pool.set(pool))
        yield


def _default_jobs() -> int:
    if given := os.environ.get("TOOLFARM_JOBS"):
        if not given.isdecimal() or int(given) < 1:
            raise WorkerError(f"TOOLFARM_JOBS is {given!r}.", "Set it to a number from 1 up, or unset it.")
        return int(given)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Processes:
    def __init__(self, count: int) -> None:
        self._count = count

    def map(
        self, work: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        # A fork starts in milliseconds with `shared` already in it. It is safe only on Linux.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        count = min(self._count, len(items)) if isinstance(items, list) else self._count
        executor = ProcessPoolExecutor(count, context, _begin, (work, shared))
        begun: deque[Future[Any]] = deque()
        try:
            for item in items:
                begun.append(executor.submit(_do, item))
                if len(begun) > AHEAD * self._count and not isinstance(items, list):
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        except BrokenProcessPool:
            raise WorkerError(
                "A worker process was killed, perhaps for want of memory.", "Try again with a smaller --jobs."
            ) from None
        finally:
            executor.shutdown(cancel_futures=True)


_job: list[Any] = []
"""In a worker process, its function and what all its items share."""


def _begin(*job: Any) -> None:
    _job[:] = job
    _pool.set(None)
    # Ctrl+C reaches every process of the terminal, and only the parent has anything to say about it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)


def _do(item: Any) -> Any:
    work, shared = _job
    return work(shared, item)
