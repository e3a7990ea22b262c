"""All that one process needs to make tasks for one farm."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from toolfarm.common.values import Json
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.ordinary.drafting import Drafter
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.verify.gate import Gate
from toolfarm.synth.tasks.walks.execute import Chooser, Turns
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import Stuck, Walk
from toolfarm.synth.tasks.walks.walker import Walker


class TaskFactory:
    def __init__(self, farm: Farm, settings: Settings) -> None:
        self.farm, self.settings = farm, settings
        self.catalog = Catalog(farm)
        self.samples = Samples(self.catalog)
        self.walker = Walker(self.samples)
        self._drafter = Drafter(self.samples)
        self._gate = Gate(farm, self.samples.traces)

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskFactory, (self.farm, self.settings)

    def finish(
        self,
        walk: Walk,
        draw: random.Random,
        *,
        turns: Turns | None = None,
        choose: Chooser | None = None,
        distractors: Sequence[str] = (),
        faults: Json = None,
    ) -> Task:
        """The walk's task, if it passes the gate."""
        faults = self.settings.faults or faults
        task = self._drafter.draft(walk, draw, turns=turns, choose=choose, distractors=distractors, faults=faults)
        if len(task.reference) > (self.settings.max_steps or len(task.reference)):
            raise Stuck("the walk outgrew its limits")
        if flaw := self._gate.flaw(task):
            raise Stuck(flaw.reason)
        return task
