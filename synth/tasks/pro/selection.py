"""TASTE's selection: K-medoids under the weighted edit distance, so that the suite spreads over the pool."""

from __future__ import annotations

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toolfarm.environments.task import Task
from toolfarm.synth.tasks.coverage import distances

_POOL = 3
_MOST_CLUSTERED = 2000


def pool_size(count: int) -> int:
    """How many verified tasks to choose `count` from."""
    return max(count, min(_POOL * count, count + _MOST_CLUSTERED // 2))


def select(pool: Sequence[Task], count: int, seed: int) -> list[Task]:
    """One task from each of `count` clusters, in the pool's order."""
    if len(pool) > _MOST_CLUSTERED:  # The table of distances grows with the square.
        half, share = len(pool) // 2, count // 2
        return [*select(pool[:half], share, seed), *select(pool[half:], count - share, seed)]
    if len(pool) <= count:
        return list(pool)
    import kmedoids  # type: ignore[import-untyped]  # Slow to import, and ordinary suites do not need it.

    sequences = [[step.tool for step in task.reference] for task in pool]
    table = distances(sequences, {step.tool for task in pool for step in task.reference if step.write})
    seeds = np.array(_seeds(table, count, random.Random(seed)))
    medoids = kmedoids.fasterpam(table, seeds, n_cpu=1).medoids
    return [pool[index] for index in sorted(map(int, medoids))]


def _seeds(table: NDArray[np.float64], count: int, draw: random.Random) -> list[int]:
    """The ++ seeding: each next seed is drawn by its squared distance from the nearest so far."""
    seeds = [draw.randrange(len(table))]
    nearest = table[seeds[0]] + 1e-6
    while len(seeds) < count:
        nearest[seeds] = 0
        seeds.append(draw.choices(range(len(table)), (nearest**2).tolist())[0])
        nearest = np.minimum(nearest, table[seeds[-1]] + 1e-6)
    return seeds
