"""A run: what was planned, and how each trial ended.

On disk it is a folder: `run.json` (the plan), `trials.jsonl` (a line for each finished trial), `transcripts/` (a file
for each trial's messages) and `tools/` (each distinct list of tool definitions, once).
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import RunError

_LOCK = ".lock"
_ELSEWHERE = "Give another --out folder."


class PlannedTask(BaseModel):
    """What a report groups a task by."""

    id: str
    digest: str
    """Of the whole task, so that an edited task is not taken for the same one."""
    environments: list[str] = []
    length: int = 0
    patterns: list[str] = []


class Plan(BaseModel):
    format: Literal[1] = 1
    agent: str
    suite: str = ""
    settings: JsonObject = {}
    """Everything else that bears on the scores. Never a key."""
    forecast: JsonObject | None = None
    """The shares of `calls` and of `episodes` that the farm expects to get right."""
    trials: int = Field(ge=1)
    tasks: list[PlannedTask]


class Trial(BaseModel):
    """One attempt at one task."""

    task: str
    trial: int
    passed: bool | None = None
    """None when something other than the agent failed: `error` says what."""
    error: str | None = None
    reward: float = 0.0
    turns: list[bool] = []
    """Whether each turn's assertions were met."""
    checks: list[JsonObject] = []
    stop: str = "done"
    calls: int = 0
    doubtful_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None


@dataclass(slots=True)
class Transcript:
    """What an agent saw and did: OpenAI chat messages, and the MCP definitions of the tools that it had."""

    messages: list[JsonObject] = field(default_factory=list)
    tools: list[JsonObject] = field(default_factory=list)


@dataclass(slots=True)
class Run:
    path: Path
    plan: Plan
    trials: dict[tuple[str, int], Trial] = field(default_factory=dict)

    @classmethod
    def open(cls, path: str | Path) -> Run:
        """The run in a folder, finished or not."""
        path = Path(path)
        try:
            run = cls(path, Plan.model_validate_json((path / "run.json").read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            raise RunError(f"{path} is not a run.", "Give a folder that `toolfarm eval --out` wrote.") from None
        except ValidationError:
            raise RunError(
                f"{path / 'run.json'} is damaged, or was written by a newer toolfarm.", "Upgrade, or run eval anew."
            ) from None
        log = path / "trials.jsonl"
        lines = log.read_bytes().split(b"\n") if log.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                trial = Trial.model_validate_json(line)
            except ValidationError:
                # A last line with no line break is what a killed process leaves.
                if line.strip() and number < len(lines):
                    raise RunError(f"Line {number} of {log} is damaged.", "Delete it and run eval again.") from None
            else:
                run.trials[trial.task, trial.trial] = trial
        return run

    def trials_of(self, task: str) -> list[Trial]:
        return [self.trials[task, number] for number in range(self.plan.trials) if (task, number) in self.trials]

    def unfinished(self) -> list[tuple[str, int]]:
        """The trials with no grade. Every task's first comes before any second, so a part of a run is a fair sample."""
        planned = [(task.id, number) for number in range(self.plan.trials) for task in self.plan.tasks]
        return [key for key in planned if key not in self.trials or self.trials[key].passed is None]

    def transcript(self, trial: Trial) -> Transcript:
        path = self._transcript_path(trial)
        try:
            stored = json.loads(path.read_bytes())
            tools = json.loads((self.path / "tools" / Path(stored["tools"]).name).read_bytes())
            return Transcript(stored["messages"], tools)
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            raise RunError(
                f"The transcript {path} is missing or damaged.",
                f'Delete the line of {trial.task} with "trial": {trial.trial} from trials.jsonl and run eval again.',
            ) from None

    def save(self, trial: Trial, transcript: Transcript) -> None:
        """Keep a finished trial. Its line is written last, so a trial that is listed is whole."""
        tools = self.path / "tools" / f"{digest(transcript.tools)}.json"
        if not tools.exists():
            _write_whole(tools, json.dumps(transcript.tools))
        stored = {"task": trial.task, "trial": trial.trial, "tools": tools.name, "messages": transcript.messages}
        _write_whole(self._transcript_path(trial), json.dumps(stored, indent=1))
        with (self.path / "trials.jsonl").open("a", encoding="utf-8", newline="\n") as log:
            log.write(json.dumps(trial.model_dump()) + "\n")
        self.trials[trial.task, trial.trial] = trial

    def _transcript_path(self, trial: Trial) -> Path:
        return self.path / "transcripts" / f"{file_name(trial.task)}.{trial.trial}.json"


@contextlib.contextmanager
def start_run(path: Path, plan: Plan) -> Iterator[Run]:
    """A new run, or the one already in `path` if it has the same settings. More tasks and trials extend it."""
    if not (path / "run.json").exists() and path.exists():
        leftovers = {_LOCK, "trials.jsonl", "run.json.part"}
        if not path.is_dir() or any(child.name not in leftovers for child in path.iterdir()):
            raise RunError(f"{path} already exists and is not a run.", _ELSEWHERE)
    path.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        run = Run(path, plan)
        if (path / "run.json").exists():
            earlier = Run.open(path)
            run = Run(path, _extended(earlier, plan), earlier.trials)
        _mend(path / "trials.jsonl")
        _write_whole(path / "run.json", run.plan.model_dump_json(indent=1))
        yield run


def _extended(earlier: Run, plan: Plan) -> Plan:
    old = earlier.plan
    if all(trial.passed is None for trial in earlier.trials.values()):
        # Nothing was graded, as after a wrong model name, so there are no scores to mix up.
        return plan
    before, now = {"agent": old.agent, **old.settings}, {"agent": plan.agent, **plan.settings}
    for name in before | now:
        if before.get(name) != now.get(name):
            raise RunError(
                f"{earlier.path} was run with {name} {before.get(name)!r}, not {now.get(name)!r}.",
                "Repeat the earlier settings to resume it, or give another --out folder.",
            )
    digests = {task.id: task.digest for task in plan.tasks}
    for task in old.tasks:
        if digests.get(task.id) != task.digest:
            how = "has changed" if task.id in digests else "is no longer chosen"
            raise RunError(f"Task {task.id} of the run in {earlier.path} {how}.", _ELSEWHERE)
    return plan.model_copy(update={"trials": max(old.trials, plan.trials)})


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        held = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise RunError(f"Another eval is writing to {path}.", f"Wait for it to end. {_ELSEWHERE}") from None
    with held:
        yield


def _mend(log: Path) -> None:
    """End the last line if it is whole, and else drop it."""
    with log.open("a+b") as file:
        file.seek(0)
        written = file.read()
        last = written.rpartition(b"\n")[2]
        try:
            Trial.model_validate_json(last)
            file.write(b"\n")
        except ValidationError:
            file.truncate(len(written) - len(last))


def _write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    part = path.with_name(path.name + ".part")
    part.write_text(text, encoding="utf-8")
    os.replace(part, path)


def digest(value: Json) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_name(task: str) -> str:
    """A name for a task that is safe on any file system, and that no other task shares."""
    safe = "".join(char if char.isascii() and char.isalnum() else "-" for char in task.lower())[:60].strip("-")
    return task if safe == task else f"{safe or 'task'}-{digest(task)[:8]}"
