"""Make a suite: seeded batches of drafts, in any number of processes, gathered in order and without duplicates."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from toolfarm.distributed.pools import spread
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.rules.syntax import databases
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.synth.tasks.factory import Factory
from toolfarm.synth.tasks.jobs.maker import JobFactory
from toolfarm.synth.tasks.jobs.selection import select_suite
from toolfarm.synth.tasks.jobs.workbench import THIN, UNFIT
from toolfarm.synth.tasks.ordinary.maker import OrdinaryFactory
from toolfarm.synth.tasks.profile.profile import Profile
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.verify.gate import Register

_BATCH = 20
"""Drafts in one batch. A batch depends on nothing but its number, so a suite does not depend on how they are spread."""
_POOL = 2
"""A Pro suite is chosen from this many times as many tasks."""
_NO_WRITE = 0.12
_PATIENCE = 10
"""After this many batches with nothing new, the farm is taken to have no more."""


@dataclass
class Synthesis:
    """A suite, and what was turned away in making it."""

    asked: int
    tasks: list[Task] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    """How many drafts were given up for each reason."""
    limit: str | None = None
    """If there are fewer tasks than were asked for, what stands in the way and what would help."""


def synthesize(
    farm: Farm,
    count: int,
    *,
    seed: int = 0,
    settings: Settings | None = None,
    exclude: Iterable[Task] = (),
    profile: Profile | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Synthesis:
    """Up to `count` verified tasks, none shared with `exclude`. The same farm, seed and settings give the same."""
    if count < 1:
        raise SuiteError(f"Cannot make {count} tasks.", "Give --count a number from 1 up.")
    settings, advance = settings or Settings(), progress or (lambda *_: None)
    advance("Reading the recordings", 0, 0)
    factory = JobFactory(farm, settings, profile) if settings.pro else _ordinary_factory(farm, settings)
    made, register, families = Synthesis(count), Register(exclude), list[list[Task]]()
    # Easier tasks fill the suite only once the farm has no more of the usual kind.
    for lenient in (False, True):
        if sum(map(len, families)) < count:
            wanted = min(_POOL * count, count + 1000) if settings.pro and not lenient else count
            for family in _gather(factory, register, (seed, lenient), made.rejected):
                families.append(family)
                advance("Verifying tasks", min(wanted, sum(map(len, families))), wanted)
                if sum(map(len, families)) >= wanted:
                    break
    tasks = [task for family in families for task in family]
    if len(tasks) > count:
        advance("Choosing the most varied", 0, 0)
        tasks = select_suite(families, count, seed, _NO_WRITE if settings.questions is None else settings.questions)
    prefix, width = "pro" if settings.pro else "task", len(str(count))
    made.tasks = [task.model_copy(update={"id": f"{prefix}-{seed}-{at:0{width}}"}) for at, task in enumerate(tasks, 1)]
    if len(made.tasks) < count:
        made.limit = _limit(made.rejected)
    return made


def _ordinary_factory(farm: Farm, settings: Settings) -> Factory:
    """No call's arguments can be read as a request where they are SQL, so a database has tasks of its own kind."""
    schemas = {
        name: schema
        for name, environment in farm.environments.items()
        for operation in environment.model.operations.values()
        for schema in databases(operation.rule, ("sql", "sql_read"))
    }
    if not schemas:
        return OrdinaryFactory(farm, settings)
    from toolfarm.synth.tasks.databases.maker import DatabaseFactory  # It needs sqlglot, which is slow to import.

    has_others = any(one.kind != "stateless" for name, one in farm.environments.items() if name not in schemas)
    return DatabaseFactory(farm, settings, schemas, OrdinaryFactory(farm, settings) if has_others else None)


def _gather(
    factory: Factory, register: Register, series: tuple[int, bool], rejected: Counter[str]
) -> Iterator[list[Task]]:
    """Each new task with its twins, until batches stop giving any."""
    gains: list[int] = []
    patience = _PATIENCE * (3 if factory.settings.pro else 1)
    with contextlib.closing(spread(_batch, factory, ((*series, number) for number in itertools.count()))) as batches:
        for batch in batches:
            gains.append(0)
            for outcome in batch:
                flaws = (
                    [outcome] if isinstance(outcome, str) else [(f := register.enter(t)) and f.reason for t in outcome]
                )
                rejected.update(flaw for flaw in flaws if flaw)
                if not isinstance(outcome, str) and (family := [t for t, flaw in zip(outcome, flaws) if not flaw]):
                    gains[-1] += 1
                    yield family
            if len(gains) >= patience and sum(gains[-patience:]) < (1 if series[1] else _PATIENCE // 2):
                return


def _batch(factory: Factory, name: tuple[int, bool, int]) -> list[list[Task] | str]:
    """For each draft, its verified task and any twin, or the reason why there is none."""
    maker = factory.maker(random.Random(repr(name)), lenient=name[1])
    outcomes: list[list[Task] | str] = []
    for _ in range(_BATCH):
        try:
            outcomes.append(maker.make())
        except Stuck as stuck:
            outcomes.append(stuck.reason)
    return outcomes


def _limit(rejected: Counter[str]) -> str:
    reason = rejected.most_common(1)[0][0]
    if reason in (THIN, UNFIT):
        advice = "It is too thin for Pro tasks: record more, build with --state or --grow, or write plans (--author)."
    elif "duplicates" in reason or "excluded" in reason:
        advice = "The farm has few records to ask about: record more, or build with --state or --grow."
    elif "sure" in reason or "never recorded" in reason:
        advice = "`toolfarm show FARM` says which tools need more recordings."
    elif "walk" in reason or "too" in reason:
        advice = "Widen --min-steps, --max-steps or --environments, or leave out --pro."
    else:
        advice = "Record episodes in which tools pass values to one another, and build again."
    return f"Most drafts were rejected because {reason}. {advice}"
