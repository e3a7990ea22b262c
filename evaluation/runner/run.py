"""`evaluate`: serve the farm, plan the run, and have its missing trials made."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from toolfarm.client import FarmClient
from toolfarm.common.values import Json
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import RunError, ServerError
from toolfarm.evaluation.agent import Agent, Budget
from toolfarm.evaluation.agents import CommandAgent
from toolfarm.evaluation.run.records import Plan, Run, Trial, start_run
from toolfarm.evaluation.run.serving import served
from toolfarm.evaluation.runner.batches import examine_on_cluster
from toolfarm.evaluation.runner.plan import chosen, planned_tasks, served_farm
from toolfarm.evaluation.runner.trial import Examiner
from toolfarm.evaluation.runner.workers import Refusals, fill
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
        about = served_farm(client)
        planned = chosen(planned_tasks(about, tasks, client.url), only)[:limit]
        settings = {
            **agent.settings,
            "farm": about["fingerprint"],
            "max-calls": budget.calls,
            "timeout": budget.seconds,
            "user": user and str(user),
            "faults": faults,
        }
        own_faults = {task["id"] for task in about["tasks"] if task.get("faults")}
        examiner = Examiner(
            client,
            agent,
            budget,
            user,
            withheld={task.id: task.withheld for task in tasks or () if task.withheld},
            faults={task.id: faults for task in planned if task.id not in own_faults},
        )
        plan = Plan(agent=agent.name, suite=suite_name, settings=settings, trials=trials, tasks=planned)
        plan.forecast = about["forecast"]
        with start_run(Path(out), plan) as run:
            watch(run, None)
            refusals = Refusals()
            if ray is None:
                fill(run, examiner, concurrency, refusals, lambda trial: watch(run, trial))
            else:
                for ended in examine_on_cluster(ray, farm, tasks or (), examiner, run.unfinished(), concurrency):
                    run.save(*ended)
                    refusals.note(ended[0])
                    watch(run, ended[0])
                    if refusals.are_all(2 * concurrency + 1):
                        break
    if refusals.are_all(1):
        raise refusals.error()
    return run


def _require_guard(client: FarmClient) -> None:
    with FarmClient(client.url, token="not-the-token") as stranger, contextlib.suppress(ServerError):
        stranger.tasks()
        raise RunError(
            f"The farm at {client.url} has no token, so a command could read its grades.",
            "Serve it with --token and set TOOLFARM_TOKEN here, or give eval the farm's folder.",
        )
