"""The bundled farm and its suites. The suites are made when they are needed, so they always match the farm."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from importlib.resources import as_file, files
from pathlib import Path

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite, write_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.synth.source.applying import apply
from toolfarm.synth.source.folder import SourceFolder, edit
from toolfarm.synth.source.reading import read_files
from toolfarm.synth.tasks.authoring.compiling import PlanFactory, compile_plans, draw_tasks, read_folder
from toolfarm.synth.tasks.synthesis import synthesize

SEED = 1
COUNT = 50
SHOWCASE = "cover_for_leave"
BUNDLED = files("toolfarm.environments") / "bundled"


def finish_bundled(learned: Farm) -> Farm:
    """Apply the source that was written for the bundled servers, as `toolfarm edit` and `toolfarm apply` would."""
    with tempfile.TemporaryDirectory() as scratch, as_file(BUNDLED / "source") as source:
        edit(learned, Path(scratch), sealed=0)
        apply(learned, SourceFolder.open(Path(scratch)), read_files(source))
    return Farm.open(learned.path)


def showcase(farm: Farm) -> Task:
    """One task of the Pro suite, for the demo to end on."""
    factory = _bundled_plans(farm)
    plan = next(plan for plan in factory.plans if plan.name == SHOWCASE)
    return _required(farm, draw_tasks(factory.compiler, plan, 1, SEED).tasks)[0]


def _bundled_plans(farm: Farm) -> PlanFactory:
    with as_file(BUNDLED / "plans") as plans:
        return PlanFactory(farm, read_folder(plans))


def _required(farm: Farm, tasks: list[Task]) -> list[Task]:
    if not tasks:
        raise SuiteError(f"{farm.path} gave no task that passes the gate.", "Delete it, and run the demo again.")
    return tasks


def bundled_suite(
    farm: Farm, folder: Path, *, pro: bool = False, progress: Callable[[str, int, int], None] | None = None
) -> Path:
    """The path of a suite in `folder`. One that is there already is kept if it fits the farm.

    The Pro suite is compiled from the bundled plans, which need the farm that `finish_bundled` gives.
    """
    path = folder / ("pro.jsonl" if pro else "tasks.jsonl")
    with contextlib.suppress(SuiteError):
        read_suite(path, farm)
        return path
    if pro:
        outcomes = compile_plans(_bundled_plans(farm), seed=SEED, progress=progress)
        tasks = [task for outcome in outcomes for task in outcome.tasks]
    else:
        tasks = synthesize(farm, COUNT, seed=SEED, progress=progress).tasks
    write_suite(path, _required(farm, tasks), farm)
    return path
