"""The runs in a folder, as the console shows them. They are read anew each time, so a run can be watched as it goes."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.errors import NotFoundError, RunError
from toolfarm.evaluation.report.summary import summarize
from toolfarm.evaluation.report.tables import caveats
from toolfarm.evaluation.run.records import Run


@dataclass(frozen=True)
class RunStore:
    folder: Path
    """A run, or a folder with runs up to two levels below it. It need not exist yet."""

    def summaries(self) -> list[JsonObject]:
        """The newest first. One that cannot be read has only its `name`, `error` and `hint`."""
        summaries = []
        for name, path in self._paths().items():
            try:
                summaries.append(dataclasses.asdict(summarize(Run.open(path), name)))
            except RunError as error:
                summaries.append({"name": name, "error": error.cause, "hint": error.hint})
        return summaries

    def run(self, name: str) -> JsonObject:
        run = self._open(name)
        rows = []
        for task in run.plan.tasks:
            trials = run.trials_of(task.id)
            failures = [check["message"] for trial in trials for check in trial.checks if not check["passed"]]
            failures += [trial.error for trial in trials if trial.error]
            verdicts = [trial.model_dump(include={"trial", "passed", "doubtful_calls"}) for trial in trials]
            rows.append(task.model_dump() | {"trials": verdicts, "failure": next(iter(failures), None)})
        summary = summarize(run, name)
        return dataclasses.asdict(summary) | {"rows": rows, "notes": caveats([summary])}

    def trial(self, name: str, task: str, number: int) -> JsonObject:
        run = self._open(name)
        if (task, number) not in run.trials:
            raise NotFoundError(
                f"The run {name} has no trial {number + 1} of {task!r}.", "Choose one on the run's page."
            )
        trial = run.trials[task, number]
        return trial.model_dump() | {"messages": run.transcript(trial).messages}

    def _paths(self) -> dict[str, Path]:
        plans = [plan for depth in range(3) for plan in self.folder.glob("*/" * depth + "run.json")]
        folders = [plan.parent for plan in sorted(plans, key=lambda plan: -plan.stat().st_mtime)]
        return {
            path.name if path == self.folder else path.relative_to(self.folder).as_posix(): path for path in folders
        }

    def _open(self, name: str) -> Run:
        paths = self._paths()
        if name not in paths:
            raise NotFoundError(f"There is no run {name!r} in {self.folder}.", "Choose one from the list of runs.")
        return Run.open(paths[name])
