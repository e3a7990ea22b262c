"""`toolfarm tasks --author` and `--plans`."""

from __future__ import annotations

import shlex
from pathlib import Path

from toolfarm.cli.output import out, print_json, print_table, progress
from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import write_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import PlanError
from toolfarm.llm.client import ChatModel
from toolfarm.synth.tasks.authoring.compiling import (
    PROFILE,
    Outcome,
    PlanFactory,
    compile_plans,
    read_folder,
    read_profile,
)
from toolfarm.synth.tasks.authoring.folder import BRIEF, write_folder
from toolfarm.synth.tasks.authoring.writing import state_policy, write_plans
from toolfarm.synth.tasks.jobs.maker import JobFactory
from toolfarm.synth.tasks.settings import Settings

_ASKED_OF_A_MODEL = 10


def make_folder(farm: Farm, folder: Path, model: ChatModel | None, count: int | None, as_json: bool) -> None:
    with progress() as advance:
        advance("Reading the recordings", 0, 0)
        factory = JobFactory(farm, Settings(pro=True))
        examples = write_folder(factory, folder)
        summary: JsonObject = {"folder": str(folder), "examples": len(examples)}
        if model is not None:
            advance("Asking for the policy's conditions", 0, 0)
            summary["conditions_dropped"] = state_policy(factory.world, model, folder)
            summary["conditions"] = sum(len(write.only_if) for write in factory.world.profile.writes.values())
            summary["plans"] = write_plans(factory.world, model, folder, examples, count or _ASKED_OF_A_MODEL, advance)
    if as_json:
        return print_json(summary)
    out.print(f"Wrote the brief, the profile and {len(examples)} example plans to {folder}.")
    if model is not None:
        out.print(f"{model} wrote {len(summary['plans'])} plans that compile, and {summary['conditions']} conditions.")
        for objection in summary["conditions_dropped"]:
            out.print(f"  Left out: {objection}")
    where, plans = shlex.quote(str(farm.path)), shlex.quote(str(folder))
    out.print(f"\nNext: read {folder / BRIEF}, or have a coding agent do so. Then:")
    out.print(f"  toolfarm tasks {where} --plans {plans} --out suite.jsonl")


def make_suite(
    farm: Farm, folder: Path, suite: Path, count: int | None, seed: int, excluded: list[Task], faults: float
) -> list[Outcome]:
    """Write the tasks that the plans give, if they give any."""
    with progress() as advance:
        advance("Reading the recordings", 0, 0)
        factory = PlanFactory(farm, read_folder(folder), read_profile(folder / PROFILE, farm), faults)
        if not factory.plans:
            raise PlanError(f"{folder} holds no plan.", "Write some in a .txt file there. `--author DIR` has a brief.")
        outcomes = compile_plans(factory, count=count, seed=seed, exclude=excluded, progress=advance)
    if tasks := [task for outcome in outcomes for task in outcome.tasks]:
        write_suite(suite, tasks, farm)
    return outcomes


def report(outcomes: list[Outcome], suite: Path, count: int | None, as_json: bool) -> None:
    """Say what came of each plan, and fail if one gave nothing or the count was not met."""
    total, barren = sum(len(each.tasks) for each in outcomes), [each for each in outcomes if not each.tasks]
    if as_json:
        plans = [vars(each) | {"tasks": len(each.tasks)} for each in outcomes]
        print_json({"tasks": total, "suite": str(suite), "plans": plans})
    else:
        rows = [(each.plan, str(len(each.tasks)), str(each.rejected.total())) for each in outcomes]
        print_table(["plan", "tasks", "draws dropped"], rows)
        for each in outcomes:
            for reason, number in each.rejected.most_common(0 if each.tasks else 3):
                out.print(f"{each.plan}: {number} draws: {reason}. {each.examples[reason]}".rstrip())
            for name in each.idle_traps:
                out.print(f"{each.plan}: the trap “{name}” changed no outcome.")
        out.print(f"\nWrote {total} verified tasks to {suite}." * bool(total))
    if barren:
        raise PlanError(f"{len(barren)} of {len(outcomes)} plans gave no task.", f"Mend {barren[0].plan} first.")
    if count is not None and total < count:
        raise PlanError(f"Only {total} of {count} tasks could be made.", "Give the plans more to `pick` from.")
