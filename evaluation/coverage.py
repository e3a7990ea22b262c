"""The coverage of a suite's file, or of a tau2 task file."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.evaluation.documents import read_objects
from toolfarm.synth.tasks.coverage import Coverage, GraphCoverage, graph_coverage, measure

_HINT = "Give a suite that `toolfarm tasks` wrote, or a tau2 task file."
# Only for files that do not say which calls write. Handing over to a person changes no record.
_READS = re.compile(r"(get|list|find|search|read|look|query|check|calculate|think|view|show|fetch|can)(_|up|$)|.*human")


@dataclass(frozen=True, slots=True)
class SuiteCoverage:
    name: str
    figures: Coverage
    writes: list[str]
    guessed_writes: bool
    graph: GraphCoverage | None

    def to_json(self) -> JsonObject:
        described = {"writes": self.writes, "guessed_writes": self.guessed_writes}
        return {"name": self.name, **asdict(self.figures), **described, "graph": self.graph and asdict(self.graph)}


def suite_coverage(path: str | Path, *, writes: Sequence[str] | None = None, farm: Farm | None = None) -> SuiteCoverage:
    """`writes` are names or patterns such as `update_*`. With a farm, the shares of its graph are measured too."""
    path = Path(path)
    objects = read_objects(path, SuiteError, _HINT)
    objects = objects[0]["tasks"] if isinstance(objects[0].get("tasks"), list) and objects[0]["tasks"] else objects
    ours = isinstance(objects[0], dict) and "reference" in objects[0]
    steps = [_steps(task, f"{path}, task {number}", ours) for number, task in enumerate(objects, 1)]
    sequences = [[name for name, _ in task] for task in steps]
    names = sorted({name for sequence in sequences for name in sequence})
    written = [name for task in steps for name, write in task if write]
    if writes is not None:
        chosen = {name for name in names if any(fnmatch.fnmatchcase(name, pattern) for pattern in writes)}
        if writes and not chosen:
            raise SuiteError(f"No tool in {path} matches --writes.", f"Its tools are {', '.join(names)}.")
    else:
        chosen = set(written) if ours else {name for name in names if not _READS.match(name)}
    graph = None
    if farm:
        recorded = farm.graph()
        graph = graph_coverage(
            [_operations(farm, task) for task in read_suite(path, farm)] if ours else sequences,
            [node["name"] for node in recorded["nodes"]],
            {(edge["source"], edge["target"]): edge["count"] for edge in recorded["edges"]},
        )
    figures = measure(sequences, chosen, len(written) if ours and writes is None else None)
    return SuiteCoverage(path.name, figures, sorted(chosen), writes is None and not ours, graph)


def _steps(task: JsonObject, place: str, ours: bool) -> list[tuple[str, bool]]:
    try:
        if ours:
            return [(str(step["tool"]), step.get("write") in (True, "true")) for step in task["reference"]]
        return [(str(action["name"]), False) for action in (task["evaluation_criteria"] or {}).get("actions") or ()]
    except (LookupError, TypeError, AttributeError):
        raise SuiteError(
            f"{place} has neither a `reference` nor `evaluation_criteria` that list calls.", _HINT
        ) from None


def _operations(farm: Farm, task: Task) -> list[str]:
    """The graph's nodes are operations, and only the farm can tell which one a dispatcher's call selects."""
    episode = Attempt.start(farm, task).episode
    return [episode.call(step.tool, step.arguments).operation for step in task.reference]
