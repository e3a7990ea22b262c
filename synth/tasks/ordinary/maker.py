"""Ordinary tasks: a short walk or a question, drafted and put through the gate."""

from __future__ import annotations

import contextlib
import random

from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.ordinary.factory import TaskFactory
from toolfarm.synth.tasks.walks.walk import Stuck, Walk
from toolfarm.synth.tasks.walks.walker import Shape

_STEPS = 4, 8
_WRITES = 4
_QUESTIONS = 0.1
_ALSO_ASKS = 0.2
_TOLD_EVERYTHING = 0.1
"""How often a request is kept although it gives every id, so that nothing has to be found."""
_FRUITLESS = 5
"""After this many such requests in a row, the farm's records are taken to go by their names."""


class OrdinaryMaker:
    def __init__(self, factory: TaskFactory, draw: random.Random, *, lenient: bool) -> None:
        self.factory, self.draw, self.lenient = factory, draw, lenient
        self.walker = factory.walker.afresh(draw)
        self._fruitless = 0

    def make(self) -> Task:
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
        return task


def needs_discovery(walk: Walk) -> bool:
    """Whether some write takes a value that the request does not give."""
    return any(not found.stated for goal in walk.goals if not goal.answer.refused for found in goal.founds())
