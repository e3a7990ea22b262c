"""Pro tasks: draw a job, have it write a plan, and compile that."""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Callable
from typing import Any

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.jobs import choosing, declining, handover, items, reconciling, sweeps
from toolfarm.synth.tasks.jobs.code import constant
from toolfarm.synth.tasks.jobs.drafts import Draft, parsed, unlocked
from toolfarm.synth.tasks.jobs.sampler import Sampler
from toolfarm.synth.tasks.jobs.workbench import Materials, Workbench
from toolfarm.synth.tasks.plans.compiler import Compiler
from toolfarm.synth.tasks.profile.profile import Profile
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.settings import Settings

JOBS: dict[str, tuple[Callable[[Workbench], list[Draft]], float]] = {
    "sweep": (sweeps.sweep, 3),
    "rule": (sweeps.rule, 4),
    "two tables": (reconciling.two_tables, 1.5),
    "agreed list": (reconciling.agreed_list, 1.5),
    "moved": (reconciling.moved, 1.5),
    "handover": (handover.handover, 2),
    "best": (choosing.best, 2),
    "fallback": (choosing.fallback, 2),
    "report": (choosing.report, 1.5),
    "progress report": (choosing.progress_report, 1),
    "policy": (declining.policy, 4),
    "item sweep": (items.item_sweep, 3),
    "best replacement": (items.best_replacement, 4),
}
"""Each job with its weight. A job that does not fit a farm gives up at once."""
_MOST_WORDS = 110
_STAGED = 0.25
_TWINNED = 0.4


class JobFactory:
    """All that one process needs to make Pro tasks for one farm."""

    def __init__(self, farm: Farm, settings: Settings, profile: Profile | None = None) -> None:
        self.settings, self.world = settings, World(farm, profile)
        self.materials, self.compiler = Materials(self.world), Compiler(self.world, settings.faults)
        # No job can be checked against a policy that exists only as prose, so none may be refusable under one.
        has_a_policy = any("policy" in each.instructions.casefold() for each in farm.environments.values())
        approval = ", even where it is an exception to the policy" * has_a_policy
        self.briefing = [f"brief({constant(f'What you are asked for is confirmed and approved{approval}.')})"]

    def __reduce__(self) -> tuple[Any, ...]:
        return JobFactory, (self.world.farm, self.settings, self.world.profile)

    def maker(self, draw: random.Random, *, lenient: bool) -> JobMaker:
        return JobMaker(self, draw, lenient=lenient)


class JobMaker:
    """Makes one batch. A lenient one also keeps tasks with fewer traps and steps."""

    def __init__(self, factory: JobFactory, draw: random.Random, *, lenient: bool) -> None:
        self.factory, self.draw, self.lenient = factory, draw, lenient
        self._sampler = Sampler(len(factory.world.catalog.actions) + len(JOBS))
        self._uses = Counter[str]()
        self.plans: list[str] = []
        """The text of each plan that gave a task."""

    def make(self) -> list[Task]:
        """A task, and perhaps its twin: the same words, with other records and another outcome."""
        cross = self.factory.settings.cross
        bench = Workbench(self.factory.materials, self.draw, self._sampler, self._uses, 0.6 if cross is None else cross)
        job = JOBS[bench.choose(list(JOBS), str, lambda name: JOBS[name][1])][0]
        try:
            first, *twins = job(bench)
            for draft in (first, *twins):
                draft.setup += self.factory.briefing * (draft.job != "policy")
            stages = unlocked(first.parts, self.draw) if self.draw.random() < _STAGED else None
            tasks = [self._compile(first.text(stages))]
        except Stuck:
            self._sampler.learn(bench.chosen, is_plausible=False)
            raise
        self._sampler.learn(bench.chosen, is_plausible=True)
        self._uses.update(bench.chosen)
        for twin in twins[: self.draw.random() < _TWINNED]:
            with contextlib.suppress(Stuck):
                tasks.append(self._compile(twin.text(stages)))
        return tasks

    def _compile(self, text: str) -> Task:
        settings, plan = self.factory.settings, parsed(self.factory.world, text)
        task = self.factory.compiler.compile(plan, self.draw, traps=1 if self.lenient else 2)
        least = settings.min_steps or (0 if self.lenient or "no write" in task.patterns else 5)
        if not least <= len(task.reference) <= (settings.max_steps or 40):
            raise Stuck("the task has too few steps" if len(task.reference) < least else "the task has too many steps")
        if len(task.environments) > (settings.environments or 6):
            raise Stuck("the task spans too many environments")
        if len(" ".join(task.instructions).split()) > _MOST_WORDS:
            raise Stuck("the request is too long")
        self.plans.append(text)
        return task
