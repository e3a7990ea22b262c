"""Results from anywhere as a Run: our own folders, and the files that tau-bench and tau2 write."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.errors import RunError
from toolfarm.evaluation.documents import read_objects
from toolfarm.evaluation.run.records import Plan, PlannedTask, Run, Trial, digest

_HINT = "Give a folder that `toolfarm eval` wrote, or a result file of tau-bench or tau2."
_TAU2_ERRORS = ("infrastructure_error", "unexpected_error", "user_error")
_TAU2_ENDINGS = ("user_stop", "agent_stop")


def read_results(path: str | Path) -> Run:
    path = Path(path)
    if path.is_dir():
        held = [] if (path / "run.json").exists() else sorted(path.glob("*.json*"))
        if len(held) > 1:
            raise RunError(f"{path} is not a run, and holds several files.", f"Name one, such as {held[0]}.")
        return read_results(held[0]) if held and held[0].is_file() else Run.open(path)
    if path.name in ("run.json", "trials.jsonl") and (path.parent / "run.json").exists():
        return Run.open(path.parent)
    objects = read_objects(path, RunError, _HINT)
    try:
        if len(objects) == 1 and objects[0].get("simulations"):
            return _tau2(path, objects[0])
        if "task_id" in objects[0] and "reward" in objects[0]:
            return _tau_bench(path, objects)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"a result has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise RunError(f"{path} cannot be read as results: {problem}.", _HINT) from None
    raise RunError(f"{path} holds no results in a known format.", _HINT)


def _tau_bench(path: Path, results: Sequence[JsonObject]) -> Run:
    tasks: dict[str, JsonObject] = {}
    trials = []
    for result in results:
        name, info = str(result["task_id"]), result.get("info") or {}
        tasks[name] = tasks.get(name) or info.get("task") or {}
        # tau-bench saves a crash as a reward of 0.
        error = str(info["error"]) if info.get("error") else None
        trials.append(_trial(name, result["reward"], result.get("traj") or [], error))
    planned = [
        PlannedTask(id=name, digest=digest(task), length=len(task.get("actions") or ())) for name, task in tasks.items()
    ]
    return _run(path, Plan(agent="", suite="tau-bench", trials=1, tasks=planned), trials)


def _tau2(path: Path, document: JsonObject) -> Run:
    info = document.get("info") or {}
    domain = (info.get("environment_info") or {}).get("domain_name") or ""
    tasks = {str(task["id"]): task for task in document.get("tasks") or ()}
    trials = []
    for simulation in document["simulations"]:
        name, ending = str(simulation["task_id"]), simulation.get("termination_reason") or _TAU2_ENDINGS[0]
        tasks.setdefault(name, {})
        reward = (simulation.get("reward_info") or {}).get("reward")
        trial = _trial(name, reward, simulation.get("messages") or [], ending if ending in _TAU2_ERRORS else None)
        trial.stop = "done" if ending in _TAU2_ENDINGS else ending
        trial.seconds = simulation.get("duration")
        trials.append(trial)
    planned = []
    for name, task in tasks.items():
        actions = (task.get("evaluation_criteria") or {}).get("actions") or []
        identity = digest([domain, [(action["name"], action.get("arguments")) for action in actions]])
        planned.append(PlannedTask(id=name, digest=identity, length=len(actions)))
    agent = (info.get("agent_info") or {}).get("llm") or ""
    plan = Plan(agent=agent, suite=f"tau2 {domain}".strip(), trials=info.get("num_trials") or 1, tasks=planned)
    return _run(path, plan, trials)


def _trial(task: str, reward: float | str | None, messages: Sequence[JsonObject], error: str | None) -> Trial:
    if error or reward is None or not math.isfinite(float(reward)):
        return Trial(task=task, trial=0, error=error or "no reward was recorded")
    own = [message for message in messages if message.get("role") == "assistant"]
    usages = [message["usage"] for message in own if message.get("usage")]
    return Trial(
        task=task,
        trial=0,
        passed=abs(float(reward) - 1) <= 1e-6,
        reward=float(reward),
        calls=sum(len(message.get("tool_calls") or ()) for message in own),
        input_tokens=sum(usage.get("prompt_tokens") or 0 for usage in usages) if usages else None,
        output_tokens=sum(usage.get("completion_tokens") or 0 for usage in usages) if usages else None,
    )


def _run(path: Path, plan: Plan, trials: Sequence[Trial]) -> Run:
    """Trials are numbered afresh, because files that were joined from several runs repeat their numbers."""
    run, counts = Run(path, plan), Counter[str]()
    for trial in trials:
        trial.trial = counts[trial.task]
        counts[trial.task] += 1
        run.trials[trial.task, trial.trial] = trial
    plan.trials = max(plan.trials, *counts.values())
    return run
