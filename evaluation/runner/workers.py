"""Running a run's missing trials side by side in this process."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor

from toolfarm.evaluation.run.records import Run, Trial
from toolfarm.evaluation.runner.trial import REFUSED, Examiner
from toolfarm.llm.client import ModelSetupError

_ENOUGH_REFUSALS = 3


class Refusals:
    """Tells a request that the model's endpoint refuses in every trial from one that only some tasks make."""

    def __init__(self) -> None:
        self._errors: list[str] = []
        self._accepted = False

    def note(self, trial: Trial) -> None:
        if trial.stop == REFUSED:
            self._errors.append(trial.error or "")
        else:
            self._accepted = True

    def are_all(self, at_least: int = _ENOUGH_REFUSALS) -> bool:
        return not self._accepted and len(self._errors) >= at_least

    def error(self) -> ModelSetupError:
        return ModelSetupError(f"The run stopped, since every trial's first request was refused. {self._errors[0]}")


def fill(run: Run, examiner: Examiner, concurrency: int, refusals: Refusals, watch: Callable[[Trial], None]) -> None:
    """Returns early if every trial so far was refused."""
    waiting = iter(run.unfinished())
    under_way: set[tuple[str, int]] = set()

    async def work(ended: asyncio.Condition) -> None:
        for task, number in waiting:
            under_way.add((task, number))
            trial, transcript = await examiner.examine(task, number)
            under_way.remove((task, number))
            run.save(trial, transcript)
            refusals.note(trial)
            watch(trial)
            # A refusal comes sooner than a reply, so the trials that are under way get their say.
            async with ended:
                ended.notify_all()
                await ended.wait_for(lambda: not (refusals.are_all() and under_way))
            if refusals.are_all():
                return

    async def work_together() -> None:
        ended = asyncio.Condition()
        async with examiner.agent, examiner.user or contextlib.nullcontext():
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(concurrency):
                        workers.create_task(work(ended))
            except ExceptionGroup as group:
                raise group.exceptions[0] from None

    _complete(work_together())


def _complete(work: Coroutine[None, None, None]) -> None:
    """As `asyncio.run`, which refuses a thread that already runs a loop, as a notebook's does."""
    if not _loop_is_running():
        asyncio.run(work)
        return
    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, task).result()
        finally:
            # An interruption reaches only this thread.
            loop.call_soon_threadsafe(task.cancel)


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False
