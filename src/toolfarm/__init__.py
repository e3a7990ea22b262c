"""Turn recordings of tool calls into live MCP environments.

farm = toolfarm.build("traces.jsonl", "farm")   # or toolfarm.Farm.open("farm")
episode = farm.episode()
episode.call("get_order", {"id": 7}).result
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from toolfarm.errors import ToolfarmError

if TYPE_CHECKING:
    from toolfarm.client import FarmClient
    from toolfarm.distributed.pools import parallel
    from toolfarm.environments.episode.episode import Episode
    from toolfarm.environments.farm.farm import Farm
    from toolfarm.environments.model.environment import Environment
    from toolfarm.environments.model.model import Answer
    from toolfarm.environments.tasks.attempt import Attempt
    from toolfarm.environments.tasks.suite import read_suite
    from toolfarm.environments.tasks.task import Task
    from toolfarm.replay.reading import read_traces
    from toolfarm.replay.redaction import Redactor
    from toolfarm.replay.trace import Call, Trace
    from toolfarm.synth.build import build
    from toolfarm.synth.rebuild import rebuild

__all__ = [
    "Answer",
    "Attempt",
    "Call",
    "Environment",
    "Episode",
    "Farm",
    "FarmClient",
    "Redactor",
    "Task",
    "ToolfarmError",
    "Trace",
    "build",
    "parallel",
    "read_suite",
    "read_traces",
    "rebuild",
]

# Each name is imported on first use: the learner and the HTTP stack are slow to load, and few callers need both.
_MODULES = {
    "Answer": "environments.model.model",
    "Attempt": "environments.tasks.attempt",
    "Call": "replay.trace",
    "Environment": "environments.model.environment",
    "Episode": "environments.episode.episode",
    "Farm": "environments.farm.farm",
    "FarmClient": "client",
    "Redactor": "replay.redaction",
    "Task": "environments.tasks.task",
    "Trace": "replay.trace",
    "build": "synth.build",
    "parallel": "distributed.pools",
    "read_suite": "environments.tasks.suite",
    "read_traces": "replay.reading",
    "rebuild": "synth.rebuild",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'toolfarm' has no attribute {name!r}")
        return getattr(importlib.import_module(f"toolfarm.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
