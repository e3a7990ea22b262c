"""What every source of tasks offers."""

from __future__ import annotations

import random
from typing import Protocol

from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.settings import Settings


class Maker(Protocol):
    def make(self) -> list[Task]: ...


class Factory(Protocol):
    settings: Settings

    def maker(self, draw: random.Random, *, lenient: bool) -> Maker: ...
