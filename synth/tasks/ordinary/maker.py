"""Ordinary tasks: a short walk or a question, drafted and put through the gate."""

from __future__ import annotations

import contextlib
import random
from typing import Any

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.ordinary.drafting import Drafter
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.verify.gate import Gate
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import Walk
from toolfarm.synth.tasks.walks.walker import Shape, Walker

_STEPS = 4, 8
_WRITES = 4
_QUESTIONS = 0.1
_ALSO_ASKS = 0.2
_TOLD_EVERYTHING = 0.1
"""How often a request is kept although it gives every id, so that nothing has to be found."""
_FRUITLESS = 5
"""After this many such requests in a row, the farm's records are taken to go by their names."""


class OrdinaryFactory:
    """All that one process needs to make ordinary tasks for one farm."""

    def __init__(self, farm: Farm, settings: Settings) -> None:
        self.farm, self.settings = farm, settings
        self.world = World(farm)
        self.catalog = self.world.catalog
        self.samples = Samples(self.catalog, self.world.traces, self.world.recorded)
        self.walker = Walker(self.samples)
        self._drafter = Drafter(self.world, self.samples)
        self._gate = Gate(farm, self.samples.traces)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrdinaryFactory, (self.farm, self.settings)

    def maker(self, draw: random.Random, *, lenient: bool) -> OrdinaryMaker:
        return OrdinaryMaker(self, draw, lenient=lenient)

    def finish(self, walk: Walk, draw: random.Random) -> Task:
        """The walk's task, if it passes the gate."""
        task = self._drafter.draft(walk, draw, self.settings.faults or None)
        if len(task.reference) > (self.settings.max_steps or len(task.reference)):
            raise Stuck("the walk outgrew its limits")
        if flaw := self._gate.flaw(task):
            raise Stuck(flaw.reason)
        return task


class OrdinaryMaker:
    def __init__(self, factory: OrdinaryFactory, draw: random.Random, *, lenient: bool) -> None:
        self.factory, self.draw, self.lenient = factory, draw, lenient
        self.walker = factory.walker.afresh(draw)
        self._fruitless = 0

    def make(self) -> list[Task]:
        settings, draw, walker = self.factory.settings, self.draw, self.walker
        low, high = settings.steps(*_STEPS)
        cross = 0.4 if settings.cross is None else settings.cross
        most, writes = settings.max_steps or high + 6, None if settings.min_steps else _WRITES
        shape = Shape(draw.randint(low, high), most, settings.environments or 3, cross, writes=writes)
        seed = draw.randrange(1 << 31)
        questions = _QUESTIONS if settings.questions is None else settings.questions
        if draw.random() < questions or not walker.samples.writes:
            walk = walker.question(seed, shape)
        else:
            walk = walker.walk(seed, shape)
            if draw.random() < _ALSO_ASKS:
                with contextlib.suppress(Stuck):
                    walk = walker.ask(walk, shape)
            self._fruitless = 0 if needs_discovery(walk) else self._fruitless + 1
            if not self.lenient and 0 < self._fruitless < _FRUITLESS and draw.random() >= _TOLD_EVERYTHING:
                raise Stuck("the request leaves nothing to find")
        length = len(walk.needed())
        if length < (settings.min_steps or 0) or (walk.goals and length < low - 1 and not self.lenient):
            raise Stuck("the walk ended too soon")
        task = self.factory.finish(walk, draw)
        walker.uses.update(move.action for move in walk.goals or walk.needed()[-1:])
        return [task]


def needs_discovery(walk: Walk) -> bool:
    """Whether some write takes a value that the request does not give."""
    return any(not found.stated for goal in walk.goals for found in goal.founds())
