"""One Pro task: a long walk with decisions, evolved, staged, and put through the gate."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Callable

from toolfarm.common.values import Json
from toolfarm.environments.tasks.task import Task
from toolfarm.synth.tasks.ordinary.drafting import TooLong
from toolfarm.synth.tasks.ordinary.factory import TaskFactory
from toolfarm.synth.tasks.ordinary.maker import needs_discovery
from toolfarm.synth.tasks.pro.copying import can_copy, with_a_copy
from toolfarm.synth.tasks.pro.decisions import Decisions
from toolfarm.synth.tasks.pro.evolution import with_a_decoy, with_a_false_fact, with_a_forbidden_wish
from toolfarm.synth.tasks.pro.loops import for_each, reach
from toolfarm.synth.tasks.pro.sampler import Interleaver, Sampler
from toolfarm.synth.tasks.pro.stages import stages
from toolfarm.synth.tasks.walks.execute import asked_order
from toolfarm.synth.tasks.walks.walk import Stuck, Walk
from toolfarm.synth.tasks.walks.walker import Shape

_MOST_STEPS = 40
_USUAL_STEPS = 12, 21
_MOST_QUESTIONS = 2
_CALCULATES = 0.25
_DECISIONS = frozenset({"calculation", "condition", "reconcile", "for each"})
_COPIES = 0.5
_TELLING = 0, 0, 0.3, 0.6
"""How often a request gives a record's id in place of facts, so that tasks do not all start with the same search."""
_MISSES = 4
"""After this many short walks in a row, walks are built around a "for each"."""
_IN_TURNS = 0.35
_DISTRACTED = 0.5
_FAULTY = 0.3
_FAULT_RATE = 0.2


class ProMaker:
    def __init__(self, factory: TaskFactory, draw: random.Random, *, lenient: bool) -> None:
        self.factory, self.draw, self.lenient = factory, draw, lenient
        self.walker = factory.walker.afresh(draw, Sampler(len(factory.samples.writes) or 1))
        self._decisions = Decisions(factory.samples, draw)
        self._interleave = Interleaver(draw)
        self._calculates = self._copies = False
        self._bar = _MOST_STEPS
        self._misses = self._stalls = 0

    def make(self) -> Task:
        settings, draw, samples = self.factory.settings, self.draw, self.factory.samples
        # With few operations, a longer task could only repeat itself.
        usual = min(max(round(0.7 * len({*samples.reads, *samples.writes})), _USUAL_STEPS[0]), _USUAL_STEPS[1])
        low, high = settings.steps(usual, max(usual + 8, 26))
        most = settings.max_steps or max(min(_MOST_STEPS, 2 * usual), high + 4)
        cross = 0.6 if settings.cross is None else settings.cross
        shape = Shape(
            draw.randint(low, high),
            most,
            settings.environments or 6,
            cross,
            repeats=4,
            tries=usual // 3 - 2,
            patience=40,
        )
        self._calculates = draw.random() < _CALCULATES
        self._copies = draw.random() < _COPIES and can_copy(samples)
        self.walker.telling = draw.choice(_TELLING)
        self._stalls, grow = 0, self._grow_a_loop if self._misses >= _MISSES and draw.random() < 0.7 else self._grow
        self._misses += 1
        walk = self.walker.walk(draw.randrange(1 << 31), shape, grow)
        floor = settings.min_steps or min(4 if self.lenient else usual - 3, low)
        # The bar settles where about one walk in three clears it, so tasks are as long as the farm has work for.
        self._bar = max(floor, min(self._bar, low - 2))
        if len(walk.needed()) < self._bar:
            self._bar -= 1
            raise Stuck("the walk ended too soon")
        self._bar += 2
        self._misses = self._misses if grow == self._grow_a_loop else 0
        if not needs_discovery(walk) and not self.lenient:
            raise Stuck("the request leaves nothing to find")
        *evolved, _ = variants = self._evolve(walk, shape)[::-1]
        self.walker.uses.update(move.action for move in walk.needed())
        for variant in evolved:
            with contextlib.suppress(Stuck):
                return self._finish(variant)
        return self._finish(variants[-1])

    def _grow(self, walk: Walk, shape: Shape) -> Walk:
        walker, luck = self.walker, self.draw.random()
        if not walk.goals:
            return walker.extend(walk, shape, among=walker.successors.leading)
        progress = len(walk.needed()) / shape.steps
        if luck < 0.25 and progress > 0.3 and len(walk.loops) < 2:
            return for_each(walker.samples, walk, self.draw)
        if luck > 0.85 and progress > 0.5 and len(walk.questions) < _MOST_QUESTIONS:
            return walker.ask(walk, shape)
        if self._copies and "copy" not in walk.patterns and self.draw.random() < 0.25:
            return with_a_copy(walker, walk, shape, self.draw)
        if self._calculates and "calculation" not in walk.patterns and luck < 0.5:
            return walker.extend(walk, shape, self._decisions.calculation())
        if 0.25 < luck < (0.4 if _DECISIONS & walk.patterns else 0.6) and self._decisions.deciding:
            subjects = walker.subjects(walk)
            source = self.draw.choice(subjects) if subjects else None
            with contextlib.suppress(Stuck):
                walk, source = walker.look(walk) if self.draw.random() < 0.7 else (walk, source)
            return walker.extend(walk, shape, self._decisions.condition(source), among=self._decisions.deciding)
        return walker.extend(walk, shape)

    def _grow_a_loop(self, walk: Walk, shape: Shape) -> Walk:
        """Gather work for one record that can be repeated for others, and then repeat it."""
        self._stalls += 1
        if walk.loops or self._stalls > 13:
            return self._grow(walk, shape)
        if walk.goals and (self._stalls > 8 or len(walk.needed()) + reach(walk) >= shape.steps):
            return for_each(self.factory.samples, walk, self.draw)
        decides = bool(walk.goals) and self.draw.random() < 0.3
        edit, among = (
            self._decisions.condition(None) if decides else None,
            () if walk.goals else self.walker.successors.leading,
        )
        longer = self.walker.extend(walk, shape, edit, among=among)
        if not reach(longer):
            raise Stuck("the work for one record cannot be repeated")
        self._stalls = 0
        return longer

    def _evolve(self, walk: Walk, shape: Shape) -> list[Walk]:
        """The walk, and then ever harder variants of it."""
        catalog, draw = self.factory.catalog, self.draw
        traps: list[tuple[float, int, Callable[[Walk], Walk]]] = [
            (0.4, 6, lambda each: with_a_forbidden_wish(self.walker, each, shape)),
            (0.4, 1, lambda each: with_a_false_fact(catalog, each, draw)),
            (0.7, 2, lambda each: with_a_decoy(catalog, each, draw)),
        ]
        variants = [walk]
        for chance, tries, trap in traps:
            for _ in range(tries if draw.random() < chance else 0):
                with contextlib.suppress(Stuck):
                    variants.append(trap(variants[-1]))
                    break
        return variants

    def _finish(self, walk: Walk) -> Task:
        draw, writes = self.draw, len(asked_order(walk))
        used = list(dict.fromkeys(move.action.environment for move in walk.needed()))
        distractors = self.factory.catalog.neighbours(used)[:2] if draw.random() < _DISTRACTED else []
        faults = self._recorded_faults(walk, [*used, *distractors]) if draw.random() < _FAULTY else None
        for count in range(2 if writes > 2 and draw.random() < _IN_TURNS else 1, writes + 1):
            turns = stages(walk, math.ceil(writes / count), draw) if count > 1 else None
            with contextlib.suppress(TooLong):
                return self.factory.finish(
                    walk, draw, turns=turns, choose=self._interleave, distractors=distractors, faults=faults
                )
        raise Stuck("the request is too long")

    def _recorded_faults(self, walk: Walk, environments: list[str]) -> Json:
        """Faults for the task's tools whose own services were seen to fail and then recover."""
        farm = self.factory.farm
        episode = farm.episode(environments)
        tools = [
            action.served_name(episode)
            for action in dict.fromkeys(move.action for move in walk.needed())
            if farm.environment(action.environment).recorded_faults(action.service, action.operation.tool)
        ]
        return {"rate": _FAULT_RATE, "tools": sorted(set(tools))} if tools else None
