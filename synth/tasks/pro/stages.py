"""ToolVerse's dynamic unlocking: each turn asks for some of the writes whose prerequisites are met."""

from __future__ import annotations

import random

from toolfarm.synth.tasks.values import last_name
from toolfarm.synth.tasks.walks.execute import Turns, asked_order, prerequisites
from toolfarm.synth.tasks.walks.walk import Move, Walk


def stages(walk: Walk, most: int, draw: random.Random) -> Turns:
    """Turns of up to `most` writes. Those of one "for each" stay together."""
    goals = asked_order(walk)
    before = prerequisites(goals)
    units = [next((body for body in walk.loops.values() if goal in body), [goal]) for goal in goals]
    units = [unit for goal, unit in zip(goals, units) if goal is unit[0]]

    def waits(unit: list[Move], other: list[Move]) -> bool:
        return any(each in before[goal] or _interfere(walk, each, goal) for goal in unit for each in other)

    turns: Turns = []
    while units:
        stage: list[Move] = []
        # A write that a turn unlocks may join that turn, or a chain of writes would take a turn each.
        while units and len(stage) < most:
            ready = [unit for at, unit in enumerate(units) if not any(waits(unit, other) for other in units[:at])]
            unit = draw.choices(ready, [1 / (1 + position) for position in range(len(ready))])[0]
            stage += unit
            units.remove(unit)
        turns.append(stage)
    return turns


def _interfere(walk: Walk, earlier: Move, later: Move) -> bool:
    """Whether the later write would change what the earlier one's words refer to."""
    facts = {last_name(fact.field) for ref in earlier.lineage() for fact in walk.facts_of(ref)}
    is_alike = earlier.action is later.action or bool(earlier.places & later.places)
    return is_alike or any(name in facts for _, _, name, _ in later.altered)
