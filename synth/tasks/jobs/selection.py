"""TASTE's selection: K-medoids under the weighted edit distance, so that the suite spreads over the pool."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.coverage import distances

_STEPS, _TRAPS = 8.5, 3
"""What a suite aims for, on average."""
_TWINS = 8
"""One task in so many is another's twin, where there are enough."""
_APART = 0.5
_RUNS = range(2, 7)
_MOST_CLUSTERED = 2000


def select_suite(families: Sequence[list[Task]], count: int, seed: int, questions: float) -> list[Task]:
    """A varied suite from tasks and their twins. `questions` is the share that should change nothing."""
    idle = [family for family in families if "no write" in family[0].patterns]
    busy = sorted((family for family in families if family not in idle), key=lambda family: -_worth(family[0]))
    chosen = _spread(idle, max(round(questions * count), count - sum(map(len, busy))), seed)
    wanted = count - len(chosen)
    # The clusters are drawn from the harder tasks, as far down the ranking as keeps the suite hard enough.
    for size in range(len(busy), wanted - 1, -max(1, wanted // 8)):
        rest = _spread(busy[:size], wanted, seed)
        steps, traps = zip(*((len(task.reference), len(task.traps)) for task in (*chosen, *rest)))
        if fmean(steps) >= _STEPS and fmean(traps) >= _TRAPS:
            break
    else:
        rest = _spread(busy[:wanted], wanted, seed)
    order = {id(task): at for at, task in enumerate(task for family in families for task in family)}
    return sorted([*chosen, *rest], key=lambda task: order[id(task)])


def _worth(task: Task) -> int:
    return min(len(task.reference), 14) + 2 * len(task.traps)


def _spread(families: Sequence[list[Task]], count: int, seed: int) -> list[Task]:
    """Medoids, and the twins of some of them in place of the last few."""
    twins = {id(family[0]): family[1:] for family in families}
    firsts = select([family[0] for family in families], count, seed) if count else []
    paired = [task for task in firsts if twins[id(task)]][: max(count // _TWINS, count - len(firsts))]
    single = [task for task in firsts if task not in paired][: max(0, count - 2 * len(paired))]
    return [*single, *(each for task in paired for each in (task, *twins[id(task)]))][:count]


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
    found = kmedoids.fasterpam(table, seeds, n_cpu=1)
    medoids = [int(index) for index in found.medoids]
    clusters = [[medoid] for medoid in medoids]
    for index, cluster in enumerate(found.labels):
        clusters[cluster] += [index] * (index not in medoids)
    return [pool[index] for index in sorted(_freshest(clusters, sequences, table.mean(axis=1) / (table.mean() or 1)))]


def _freshest(clusters: list[list[int]], sequences: list[list[str]], apart: NDArray[np.float64]) -> list[int]:
    """Each cluster's first member, or another that lies further from the rest and has more unused runs of tools."""
    runs = [[tuple(each[at : at + n]) for n in _RUNS for at in range(len(each) - n + 1)] for each in sequences]
    chosen = [cluster[0] for cluster in clusters]
    used = Counter(run for index in chosen for run in runs[index])

    def worth(index: int) -> float:
        return sum(not used[run] for run in {*runs[index]}) / (len(runs[index]) or 1) + _APART * float(apart[index])

    for position, cluster in [*enumerate(clusters)] * 2:
        used.subtract(runs[chosen[position]])
        chosen[position] = max(cluster, key=worth)
        used.update(runs[chosen[position]])
    return chosen


def _seeds(table: NDArray[np.float64], count: int, draw: random.Random) -> list[int]:
    """The ++ seeding: each next seed is drawn by its squared distance from the nearest so far."""
    seeds = [draw.randrange(len(table))]
    nearest = table[seeds[0]] + 1e-6
    while len(seeds) < count:
        nearest[seeds] = 0
        seeds.append(draw.choices(range(len(table)), (nearest**2).tolist())[0])
        nearest = np.minimum(nearest, table[seeds[-1]] + 1e-6)
    return seeds
