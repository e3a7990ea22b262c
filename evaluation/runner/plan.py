"""What a run will do: its tasks, and all that has to stay the same if it is resumed."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.client import FarmClient
from toolfarm.common.values import JsonObject
from toolfarm.environments.model.toolset import did_you_mean
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import NotFoundError, RunError
from toolfarm.evaluation.run.records import PlannedTask


def served_farm(client: FarmClient) -> JsonObject:
    """The farm's `fingerprint`, `forecast` and `tasks`."""
    try:
        return client.farm()
    except NotFoundError:
        raise RunError(f"{client.url} is not a farm, or an older toolfarm serves it.", "Check the URL.") from None


def planned_tasks(served: JsonObject, own: Sequence[Task] | None, url: str) -> list[PlannedTask]:
    """The served tasks, or those of them that are in a suite of the caller's."""
    listed = {entry["id"]: entry for entry in served["tasks"]}
    if not listed:
        raise RunError(f"The farm at {url} has no tasks.", "Serve it with --suite.")
    if own is None:
        return list(map(PlannedTask.model_validate, listed.values()))
    for task in own:
        if task.id not in listed:
            raise RunError(f"The farm at {url} does not have task {task.id}.", "Serve it with the same suite.")
        if listed[task.id]["digest"] != task.outline()["digest"]:
            raise RunError(f"The farm at {url} has another version of task {task.id}.", "Serve it with the same suite.")
    return [PlannedTask.model_validate(task.outline()) for task in own]


def chosen(tasks: list[PlannedTask], only: Sequence[str]) -> list[PlannedTask]:
    known = {task.id for task in tasks}
    for id in only:
        if id not in known:
            raise NotFoundError(f"The suite has no task {id!r}.", f"{did_you_mean(id, known)}Check --task.")
    return [task for task in tasks if not only or task.id in only]
