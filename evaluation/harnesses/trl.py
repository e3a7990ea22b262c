"""A suite as the dataset and environments of TRL's GRPOTrainer.

TRL makes a tool of each public method of an environment's class, and reads its schema from the signature and the
docstring. So a class is made for each set of environments that the tasks use.
"""

from __future__ import annotations

import inspect
import json
import keyword
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.run.messages import opening
from toolfarm.evaluation.stepping import TaskEnv

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_HOW_TO_REPLY = "The user sees only what you send with reply_to_user. Call it when a request is done, or to ask."
_ENDED = "The conversation is over."


class _Environment:
    """TRL never closes an environment, so it holds nothing that needs closing."""

    def __init__(self, template: TaskEnv) -> None:
        self._env, self._ended = template, False

    def reset(self, task: str, **_: Any) -> None:
        self._env.reset(task)
        self._ended = False

    def get_reward(self) -> float:
        return self._env.reward(self._env.grade())

    def reply_to_user(self, message: str) -> str:
        """Send the user your answer or a question. This ends your turn, and gives the user's next message.

        Args:
            message: What to say.
        """
        return self._step({"content": str(message)})

    def _step(self, action: JsonObject) -> str:
        if self._ended:
            return _ENDED
        outcome = self._env.step(action)
        self._ended = outcome.terminated or outcome.truncated
        return str(outcome.messages[0]["content"]) if outcome.messages else _ENDED


def dataset_rows(tasks: Iterable[Task]) -> list[JsonObject]:
    """Rows for `datasets.Dataset.from_list`. They hold nothing of a task's solution."""
    return [
        {
            "prompt": opening("\n\n".join(filter(None, [task.context, _HOW_TO_REPLY])), task.instruction),
            "task": task.id,
            "environment": _name(task),
        }
        for task in tasks
    ]


def environment_factory(farm: Farm, tasks: Iterable[Task], **options: Any) -> dict[str, Callable[[], Any]]:
    """The value for GRPOTrainer's argument of this name. `options` are TaskEnv's."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(_name(task), []).append(task)
    return {name: _factory(name, farm, group, options) for name, group in groups.items()}


def _name(task: Task) -> str:
    return "+".join(sorted(task.served_environments))


def _factory(name: str, farm: Farm, tasks: Sequence[Task], options: dict[str, Any]) -> Callable[[], Any]:
    tools = farm.episode(tasks[0].served_environments).tools
    aliases = _identifiers(tools, reserved=dir(_Environment))
    made = type(name, (_Environment,), {alias: _method(alias, tools[tool]) for alias, tool in aliases.items()})
    return lambda: made(TaskEnv(farm, tasks, **options))


def _method(alias: str, tool: JsonObject) -> Callable[..., str]:
    schema = tool.get("inputSchema") or {}
    properties = {name: it if isinstance(it, dict) else {} for name, it in schema.get("properties", {}).items()}
    names = _identifiers(properties, reserved=["self"])

    def method(self: _Environment, /, **given: Any) -> str:
        arguments = {names.get(name, name): value for name, value in given.items()}
        return self._step({"tool_calls": [{"name": tool["name"], "arguments": arguments}]})

    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=_annotation(properties[original]),
            default=inspect.Parameter.empty if original in schema.get("required", ()) else None,
        )
        for name, original in names.items()
    ]
    lines = [f"    {name}: {_describe(properties[original], schema) or name}" for name, original in names.items()]
    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__ = method.__qualname__ = alias
    method.__doc__ = "\n".join([_one_line(tool.get("description") or alias), *(["", "Args:", *lines] if lines else [])])
    method.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    method.__dict__["__signature__"] = inspect.Signature([receiver, *parameters])
    return method


def _annotation(schema: JsonObject) -> Any:
    kinds = [option.get("type") for option in schema.get("anyOf") or [schema] if isinstance(option, dict)]
    flat = [name for kind in kinds for name in (kind if isinstance(kind, list) else [kind])]
    return next((_TYPES[name] for name in flat if name in _TYPES), Any)


def _describe(schema: JsonObject, whole: JsonObject) -> str:
    """A signature cannot hold nested shapes or choices, so the description does."""
    rest = {key: value for key, value in schema.items() if key not in ("type", "title", "description")}
    if "$ref" in json.dumps(rest):
        rest |= {key: whole[key] for key in ("$defs", "definitions") if key in whole}
    return _one_line(f"{schema.get('description') or ''} {json.dumps(rest) if rest else ''}")


def _one_line(text: str) -> str:
    """Text that the docstring's reader will not take for a heading or for a list of choices."""
    return re.sub(r"(Args|Returns|Raises|\([Cc]hoices):", r"\1 -", " ".join(text.split()))


def _identifiers(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """Each name by a Python identifier that stands for it."""
    taken, found = set(reserved), {}
    for name in names:
        alias = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")
        alias = alias if alias[:1].isalpha() else f"x{alias}"
        while alias in taken or keyword.iskeyword(alias):
            alias += "_"
        taken.add(alias)
        found[alias] = name
    return found
