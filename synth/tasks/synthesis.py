"""Make a suite: seeded batches of walks, in any number of processes, gathered in order and without duplicates."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from toolfarm.distributed.pools import spread
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.synth.tasks.ordinary.factory import TaskFactory
from toolfarm.synth.tasks.ordinary.maker import OrdinaryMaker
from toolfarm.synth.tasks.pro.maker import ProMaker
from toolfarm.synth.tasks.pro.selection import is_enough, select
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.verify.gate import Register
from toolfarm.synth.tasks.walks.walk import Stuck

_BATCH = 20
"""Walks in one batch. A batch depends on nothing but its number, so a suite does not depend on how they are spread."""
_PATIENCE = 10
"""After this many batches with nothing new, the farm is taken to have no more."""


@dataclass
class Synthesis:
    """A suite, and what was turned away in making it."""

    asked: int
    tasks: list[Task] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    """How many walks ended for each reason."""
    limit: str | None = None
    """If there are fewer tasks than were asked for, what stands in the way and what would help."""


def synthesize(
    farm: Farm,
    count: int,
    *,
    seed: int = 0,
    settings: Settings | None = None,
    exclude: Iterable[Task] = (),
    progress: Callable[[str, int, int], None] | None = None,
) -> Synthesis:
    """Up to `count` verified tasks, none shared with `exclude`. The same farm, seed and settings give the same."""
    if count < 1:
        raise SuiteError(f"Cannot make {count} tasks.", "Give --count a number from 1 up.")
    settings, advance = settings or Settings(), progress or (lambda *_: None)
    advance("Reading the recordings", 0, 0)
    factory, register, made = TaskFactory(farm, settings), Register(exclude), Synthesis(count)
    # Easier tasks fill the suite only once the farm has no more of the usual kind.
    for lenient in (False, True):
        if len(made.tasks) < count:
            _gather(made, factory, register, (seed, lenient), advance)
    if len(made.tasks) > count:
        advance("Choosing the most varied", 0, 0)
        made.tasks = select(made.tasks, count, seed)
    prefix, width = "pro" if settings.pro else "task", len(str(count))
    made.tasks = [
        task.model_copy(update={"id": f"{prefix}-{seed}-{number:0{width}}"})
        for number, task in enumerate(made.tasks, 1)
    ]
    if len(made.tasks) < count:
        made.limit = _limit(made.rejected)
    return made


def _gather(
    made: Synthesis,
    factory: TaskFactory,
    register: Register,
    series: tuple[int, bool],
    advance: Callable[[str, int, int], None],
) -> None:
    gains: list[int] = []
    count, selects = made.asked, factory.settings.pro and not series[1]
    with contextlib.closing(spread(_batch, factory, ((*series, number) for number in itertools.count()))) as batches:
        for batch in batches:
            before = len(made.tasks)
            for outcome in batch:
                if isinstance(outcome, str):
                    made.rejected[outcome] += 1
                elif flaw := register.enter(outcome):
                    made.rejected[flaw.reason] += 1
                else:
                    made.tasks.append(outcome)
                    advance("Verifying tasks", len(made.tasks), max(len(made.tasks), count * (1 + selects)))
                    if is_enough(made.tasks, count) if selects else len(made.tasks) == count:
                        return
            gains.append(len(made.tasks) - before)
            if len(gains) >= _PATIENCE and sum(gains[-_PATIENCE:]) < (1 if series[1] or selects else _PATIENCE // 2):
                return


def _batch(factory: TaskFactory, name: tuple[int, bool, int]) -> list[Task | str]:
    """For each walk, its verified task or the reason why there is none."""
    draw = random.Random(repr(name))
    maker = (ProMaker if factory.settings.pro else OrdinaryMaker)(factory, draw, lenient=name[1])
    outcomes: list[Task | str] = []
    for _ in range(_BATCH):
        try:
            outcomes.append(maker.make())
        except Stuck as stuck:
            outcomes.append(str(stuck))
    return outcomes


def _limit(rejected: Counter[str]) -> str:
    reason = rejected.most_common(1)[0][0]
    if "duplicates" in reason or "excluded" in reason:
        advice = "The farm has few records to ask about: record more, or build with --state or --grow."
    elif "sure" in reason or "never recorded" in reason:
        advice = "`toolfarm show FARM` says which tools need more recordings."
    elif "walk" in reason:
        advice = "Widen --min-steps, --max-steps or --environments, or leave out --pro."
    else:
        advice = "Record episodes in which tools pass values to one another, and build again."
    return f"Most walks were rejected because {reason}. {advice}"
