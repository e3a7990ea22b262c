"""Suite files: JSON Lines, one task a line, each stamped with the format and the farm that it was verified on."""

from __future__ import annotations

import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from toolfarm.common.values import Json
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.spelling import as_number
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import NotFoundError, SuiteError

FORMAT = 2
_SHAPE = "A suite has one JSON object a line, as `toolfarm tasks` writes; docs/tasks.md lists the fields."


def read_suite(path: str | os.PathLike[str], farm: Farm | None = None) -> list[Task]:
    """The tasks of a suite. Given a farm, a suite that was made for another is refused."""
    tasks: dict[str, Task] = {}
    for place, line in _lines(Path(path)):
        if not isinstance(line, dict):
            raise SuiteError(f"{place} is not a task.", _SHAPE)
        version, stamp = line.pop("format", FORMAT), line.pop("farm", None)
        if not 0 < (as_number(version) or 0) <= FORMAT:
            raise SuiteError(
                f"{place} has suite format {version!r}, and this toolfarm reads up to {FORMAT}.", "Upgrade toolfarm."
            )
        try:
            task = Task.model_validate(line)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ")
            raise SuiteError(f"{place}: {f'`{field}`: ' if field else ''}{problem}.", _SHAPE) from error
        if task.id in tasks:
            raise SuiteError(f"{place} repeats the task id {task.id!r}.", "Give each task its own id.")
        if farm is not None:
            _require_fit(task, stamp, farm, place)
        tasks[task.id] = task
    if not tasks:
        raise SuiteError(f"{path} holds no task.", _SHAPE)
    return list(tasks.values())


def write_suite(path: str | os.PathLike[str], tasks: Iterable[Task], farm: Farm) -> None:
    """Write a whole suite or, on failure, leave the file as it was."""
    path = Path(path)
    stamp = {"format": FORMAT, "farm": farm.fingerprint}
    data = "".join(json.dumps(task.to_json() | stamp) + "\n" for task in tasks).encode()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SuiteError(f"{path} cannot be written ({error.strerror}).", "Choose another --out.") from error


def find_task(tasks: Iterable[Task], task_id: str) -> Task:
    tasks = list(tasks)
    for task in tasks:
        if task.id == task_id:
            return task
    some = ", ".join(task.id for task in tasks[:3])
    raise NotFoundError(f"The suite has no task {task_id!r}.", f"Its first tasks are {some}." if some else "")


def _require_fit(task: Task, stamp: Json, farm: Farm, place: str) -> None:
    if stamp is not None and stamp != farm.fingerprint:
        raise SuiteError(
            f"{place} was verified on another farm (fingerprint {str(stamp)[:12]}; "
            f"{farm.path} has {farm.fingerprint[:12]}).",
            "Make the suite again, or keep the tasks that still hold with `toolfarm verify FARM SUITE --out NEW`.",
        )
    for name in task.served_environments:
        if name not in farm.environments:
            raise SuiteError(
                f"{place} names the environment {name!r}, which the farm lacks.", "`toolfarm show FARM` lists them."
            )


def _lines(path: Path) -> Iterator[tuple[str, Json]]:
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, ValueError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SuiteError(f"{path} cannot be read ({reason}).", "Make a suite with `toolfarm tasks`.") from error
    try:
        whole = json.loads(text)  # People write a task, or a list of them, over many lines.
    except (ValueError, RecursionError):
        pass
    else:
        for number, item in enumerate(whole if isinstance(whole, list) else [whole], 1):
            yield f"{path}, task {number}", item
        return
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if line.strip():
            try:
                yield f"{path}, line {number}", json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                raise SuiteError(f"{path}, line {number} is not JSON ({error}).", _SHAPE) from error
