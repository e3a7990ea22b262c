"""The bundled suites. They are made from the bundled farm when needed, so they always match the farm as it is built."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite, write_suite
from toolfarm.errors import SuiteError
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.synthesis import synthesize

SEED = 1
COUNT = 50


def bundled_suite(
    farm: Farm, folder: Path, *, pro: bool = False, progress: Callable[[str, int, int], None] | None = None
) -> Path:
    """The path of the farm's standard suite in `folder`. One that is there already is kept if it fits the farm."""
    path = folder / ("pro.jsonl" if pro else "tasks.jsonl")
    with contextlib.suppress(SuiteError):
        read_suite(path, farm)
        return path
    made = synthesize(farm, COUNT, seed=SEED, settings=Settings(pro=pro), progress=progress)
    if not made.tasks:
        raise SuiteError(f"{farm.path} gave no task that passes the gate.", made.limit or "")
    write_suite(path, made.tasks, farm)
    return path
