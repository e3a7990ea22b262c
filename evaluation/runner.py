"""Running an agent over a suite, and resuming where an earlier run stopped."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolfarm.client import FarmClient
from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.toolset import did_you_mean
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import NotFoundError, RunError, ServerError
from toolfarm.evaluation.agent import Agent, Budget
from toolfarm.evaluation.agents import CommandAgent
from toolfarm.evaluation.run.batches import examine_on_cluster
from toolfarm.evaluation.run.records import Plan, PlannedTask, Run, Trial, digest, start_run
from toolfarm.evaluation.run.serving import served
from toolfarm.evaluation.run.trial import Examiner
from toolfarm.llm.client import ChatModel


def evaluate(
    farm: Farm | FarmClient,
    tasks: Sequence[Task] | None,
    agent: Agent,
    out: str | os.PathLike[str],
    *,
    trials: int = 1,
    only: Sequence[str] = (),
    limit: int | None = None,
    concurrency: int = 8,
    budget: Budget = Budget(),
    user: ChatModel | None = None,
    faults: Json = None,
    suite_name: str = "",
    ray: str | None = None,
    watch: Callable[[Run, Trial | None], None] = lambda run, trial: None,
) -> Run:
    """Run the trials that the run in `out` has no grade for, saving each as it ends.

    `farm` is served for the occasion, or is the client of a running one, whose own tasks are used if `tasks` is None.
    `only` and `limit` choose tasks by id and from the start. `faults` applies to tasks that have none of their own.
    `watch` is called at the start and after each trial. `ray` is the address of a cluster to run the trials on.
    """
    if trials < 1 or concurrency < 1:
        raise RunError("Trials and concurrency must be at least 1.", "Check --trials and --concurrency.")
    if isinstance(farm, Farm) and not tasks:
        raise RunError("There are no tasks to run.", "Give --suite. `toolfarm tasks FARM` makes one.")
    with served(farm, tasks, budget.calls) if isinstance(farm, Farm) else contextlib.nullcontext(farm) as client:
        if isinstance(agent, CommandAgent):
            _require_guard(client)
        planned = _chosen(_planned(client, tasks), only)[:limit]
        settings = {
            **agent.settings,
            "farm": farm.fingerprint if isinstance(farm, Farm) else "joined",
            "max-calls": budget.calls,
            "timeout": budget.seconds,
            "user": user and str(user),
            "faults": faults,
        }
        own_faults = {task.id for task in tasks or () if task.faults}
        examiner = Examiner(
            client,
            agent,
            budget,
            user,
            withheld={task.id: task.withheld for task in tasks or () if task.withheld},
            faults={task.id: faults for task in planned if task.id not in own_faults},
        )
        plan = Plan(agent=agent.name, suite=suite_name, settings=settings, trials=trials, tasks=planned)
        with start_run(Path(out), plan) as run:
            watch(run, None)
            if ray is None:
                _complete(_fill(run, examiner, concurrency, watch))
            else:
                for ended in examine_on_cluster(ray, farm, tasks or (), examiner, run.unfinished(), concurrency):
                    run.save(*ended)
                    watch(run, ended[0])
    return run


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


async def _fill(run: Run, examiner: Examiner, concurrency: int, watch: Callable[[Run, Trial], None]) -> None:
    waiting = iter(run.unfinished())

    async def work() -> None:
        for task, number in waiting:
            trial, transcript = await examiner.examine(task, number)
            run.save(trial, transcript)
            watch(run, trial)

    async with examiner.agent, examiner.user or contextlib.nullcontext():
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(work())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None


def _require_guard(client: FarmClient) -> None:
    with FarmClient(client.url, token="not-the-token") as stranger, contextlib.suppress(ServerError):
        stranger.tasks()
        raise RunError(
            f"The farm at {client.url} has no token, so a command could read its grades.",
            "Serve it with --token and set TOOLFARM_TOKEN here, or give eval the farm's folder.",
        )


def _planned(client: FarmClient, tasks: Sequence[Task] | None) -> list[PlannedTask]:
    listed: dict[str, JsonObject] = {entry["id"]: entry for entry in client.tasks()}
    if not listed:
        raise RunError(f"The farm at {client.url} has no tasks.", "Serve it with --suite.")
    if tasks is None:
        return [PlannedTask(id=id, digest=digest(it), environments=it["environments"]) for id, it in listed.items()]
    for task in tasks:
        if listed.get(task.id, {}).get("instruction") != task.instruction:
            raise RunError(f"The farm at {client.url} does not have task {task.id}.", "Serve it with the same suite.")
    return [
        PlannedTask(
            id=task.id,
            digest=digest(task.to_json()),
            environments=task.environments,
            length=len(task.reference),
            patterns=task.patterns,
        )
        for task in tasks
    ]


def _chosen(tasks: list[PlannedTask], only: Sequence[str]) -> list[PlannedTask]:
    known = {task.id for task in tasks}
    for id in only:
        if id not in known:
            raise NotFoundError(f"The suite has no task {id!r}.", f"{did_you_mean(id, known)}Check --task.")
    return [task for task in tasks if not only or task.id in only]
