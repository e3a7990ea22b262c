"""Trials on a Ray cluster, a few to a batch. Each batch serves the farm for itself, so no call crosses the network."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from toolfarm.client import FarmClient
from toolfarm.distributed.cluster import Cluster
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.run.records import Transcript, Trial
from toolfarm.evaluation.run.serving import served
from toolfarm.evaluation.runner.trial import Examiner

_BATCH = 4
"""Trials mostly wait for a model, so several share a CPU. But a batch lasts as long as its slowest."""


def examine_on_cluster(
    address: str,
    farm: Farm | FarmClient,
    tasks: Sequence[Task],
    examiner: Examiner,
    trials: Sequence[tuple[str, int]],
    concurrency: int,
) -> Iterator[tuple[Trial, Transcript]]:
    """The trials as they end, with at most `concurrency` under way."""
    size = min(_BATCH, concurrency)
    batches = (trials[start : start + size] for start in range(0, len(trials), size))
    # The examiner's client stays behind, because its server may listen on this machine's loopback.
    rest = {field.name: getattr(examiner, field.name) for field in dataclasses.fields(examiner)}
    del rest["client"]
    shared = farm, {task.id: task for task in tasks}, rest
    with Cluster(address, concurrency // size) as cluster:
        for batch in cluster.map(_examine_batch, shared, batches, ordered=False):
            yield from batch


def _examine_batch(
    shared: tuple[Farm | FarmClient, dict[str, Task], dict[str, Any]], batch: Sequence[tuple[str, int]]
) -> list[tuple[Trial, Transcript]]:
    farm, tasks, rest = shared

    async def examine(examiner: Examiner) -> list[tuple[Trial, Transcript]]:
        async with examiner.agent, examiner.user or contextlib.nullcontext():
            return await asyncio.gather(*(examiner.examine(task, number) for task, number in batch))

    if isinstance(farm, FarmClient):
        return asyncio.run(examine(Examiner(farm, **rest)))
    with served(farm, [tasks[id] for id in dict(batch)], rest["budget"].calls) as client:
        return asyncio.run(examine(Examiner(client, **rest)))
