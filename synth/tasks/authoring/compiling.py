"""Compile a folder of plans into a suite."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from toolfarm.distributed.pools import spread
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import PlanError
from toolfarm.synth.tasks.plans.compiler import Compiler
from toolfarm.synth.tasks.plans.language import Helpers, Plan, parse_plans
from toolfarm.synth.tasks.profile.profile import Profile
from toolfarm.synth.tasks.profile.records import stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.verify.gate import Register

PROFILE = "profile.json"
_TRIES = 15
"""Draws for each task that is wanted of a plan."""


@dataclass
class Outcome:
    """What came of one plan."""

    plan: str
    tasks: list[Task] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """For each reason, what one such draw said."""
    idle_traps: list[str] = field(default_factory=list)
    """Those that changed the outcome of none of its tasks."""


def read_folder(folder: Path) -> dict[str, str]:
    """The text of each plan file, by name."""
    if not folder.is_dir():
        raise PlanError(f"{folder} is not a folder.", "`toolfarm tasks FARM --author DIR` makes one for plans.")
    texts = {}
    for path in sorted(folder.glob("*.txt")):
        try:
            texts[path.name] = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise PlanError(f"{path} cannot be read ({error}).", "Save it as UTF-8.") from None
    return texts


def read_profile(path: Path, farm: Farm) -> Profile | None:
    """The profile in a file, if there is such a file."""
    hint = "Mend it, or delete it to have it inferred again."
    if not path.exists():
        return None
    try:
        profile = Profile.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        raise PlanError(f"{path}: {'.'.join(map(str, first['loc'])) or 'it'}: {first['msg']}.", hint) from None
    except (OSError, UnicodeError) as error:
        raise PlanError(f"{path} cannot be read ({error}).", "Save it as UTF-8.") from None
    models = [environment.model for environment in farm.environments.values()]
    tables = [*profile.tables, profile.subject, *(write.table for write in profile.writes.values())]
    tables += [read.table for read in profile.reads]
    operations = [*profile.writes, *(read.operation for read in profile.reads)]
    operations += [setup.operation for setup in profile.setups]
    unknown = [name for name in tables if name and not any(stored(name) in model.tables for model in models)]
    unknown += [name for name in operations if not any(name in model.operations for model in models)]
    if unknown:
        raise PlanError(f"{path} names {unknown[0]!r}, which this farm lacks.", hint)
    return profile


def plans_in(texts: Mapping[str, str], world: World) -> list[Plan]:
    """The helpers of a file whose name starts with `_` can be used in all the others."""
    shared: Helpers = {}
    plans: dict[str, Plan] = {}
    for name in sorted(texts, key=lambda name: (not name.startswith("_"), name)):
        helpers = shared if name.startswith("_") else dict(shared)
        for plan in parse_plans(texts[name], name, world.records.specs, world.catalog.actions, helpers):
            if plan.name in plans:
                raise PlanError(f"{name} and {plans[plan.name].source} both have a plan {plan.name}.", "Rename one.")
            plans[plan.name] = plan
    return list(plans.values())


class PlanFactory:
    """All that one process needs to compile some plans for one farm."""

    def __init__(self, farm: Farm, texts: Mapping[str, str], profile: Profile | None = None, faults: float = 0) -> None:
        self.world, self._texts = World(farm, profile), dict(texts)
        self.compiler, self.plans = Compiler(self.world, faults), plans_in(texts, self.world)

    def __reduce__(self) -> tuple[Any, ...]:
        return PlanFactory, (self.world.farm, self._texts, self.world.profile, self.compiler.faults)


def draw_tasks(compiler: Compiler, plan: Plan, count: int, seed: int, exclude: Iterable[Task] = ()) -> Outcome:
    """Up to `count` different tasks. Draws in which more of the plan's traps bite come first."""
    outcome, register, names = Outcome(plan.name), Register(exclude), plan.trap_names()
    tries = _TRIES * count
    for number in range(tries):
        least = min(len(names), 3 if number < tries / 2 else 2 if number < tries * 5 / 6 else 1)
        try:
            task = compiler.compile(plan, random.Random(f"{plan.name} {seed} {number}"), traps=least)
            if flaw := register.enter(task):
                raise Stuck(flaw.reason)
            outcome.tasks.append(task.model_copy(update={"id": f"{plan.name}-{seed}-{len(outcome.tasks) + 1}"}))
        except Stuck as stuck:
            outcome.rejected[stuck.reason] += 1
            outcome.examples.setdefault(stuck.reason, stuck.detail)
        if len(outcome.tasks) == count:
            break
    bitten = {trap.name for task in outcome.tasks for trap in task.traps}
    outcome.idle_traps = [name for name in names if name not in bitten] if outcome.tasks else []
    return outcome


def compile_plans(
    factory: PlanFactory,
    *,
    count: int | None = None,
    seed: int = 0,
    exclude: Iterable[Task] = (),
    progress: Callable[[str, int, int], None] | None = None,
) -> list[Outcome]:
    """What came of each plan. `count` is shared out among them."""
    plans, excluded = factory.plans, list(exclude)
    shares = [plan.draws for plan in plans]
    if count is not None:
        # Each next task goes to the plan that has had the least for its draws.
        turns = sorted((given / plan.draws, at) for at, plan in enumerate(plans) for given in range(count))
        shares = [sum(turn == at for _, turn in turns[:count]) for at in range(len(plans))]
    register, outcomes = Register(), []
    for outcome in spread(_draw, factory, [(at, share, seed, excluded) for at, share in enumerate(shares) if share]):
        outcome.tasks = [task for task in outcome.tasks if register.enter(task) is None]
        outcomes.append(outcome)
        if progress:
            progress("Compiling plans", len(outcomes), len(plans))
    return outcomes


def _draw(factory: PlanFactory, work: tuple[int, int, int, list[Task]]) -> Outcome:
    return draw_tasks(factory.compiler, factory.plans[work[0]], *work[1:])
