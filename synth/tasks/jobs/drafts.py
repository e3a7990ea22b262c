"""A plan in the making, and the parts of its request."""

from __future__ import annotations

import copy
import random
from dataclasses import dataclass, field

from toolfarm.synth.tasks.jobs.code import constant
from toolfarm.synth.tasks.plans.language import Plan, parse_plans
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.words import sentence

_THANKS = ("Thanks. Now", "Good. Now", "Thanks. Next,", "Great. Please also")


@dataclass(eq=False)
class Part:
    """Something that is asked for, and the code that does it."""

    words: str
    """Whole sentences in the first part. In the others, a clause that can follow "Then"."""
    code: list[str]
    operation: str | None = None
    needs: list[Part] = field(default_factory=list)


@dataclass
class Draft:
    job: str
    setup: list[str] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    """The last may be a question, since only the final answer is graded."""
    patterns: list[str] = field(default_factory=list)

    def twin(self) -> Draft:
        return copy.deepcopy(self)

    def text(self, stages: list[list[int]] | None = None) -> str:
        """The plan. `stages` has the positions of each turn's parts."""
        lines = [f"hard({', '.join(map(constant, [self.job, *self.patterns]))})", *self.setup]
        for stage in stages or [list(range(len(self.parts)))]:
            said = []
            for at in stage:
                lead = _THANKS[len(self.parts[0].words) % len(_THANKS)] if at == stage[0] else "Then"
                lead = "Finally," if at > 1 and at - 1 in stage[1:] else lead
                said.append(sentence(f"{lead} {self.parts[at].words}") if at else self.parts[0].words)
            lines += [f"ask({constant(' '.join(said))})", *(line for at in stage for line in self.parts[at].code)]
        return f"def {self.job.replace(' ', '_')}():\n" + "".join(f"    {line}\n" for line in lines)


def parsed(world: World, text: str) -> Plan:
    return parse_plans(text, "job", world.records.specs, world.catalog.actions)[0]


def unlocked(parts: list[Part], draw: random.Random) -> list[list[int]]:
    """ToolVerse's dynamic unlocking: each turn asks for some of the parts whose prerequisites are met."""
    waiting, stages = list(parts), []
    while waiting:
        ready = [part for part in waiting if not any(each in waiting for each in part.needs)]
        stages.append([parts.index(part) for part in ready[: draw.randint(1, len(ready))]])
        waiting = [part for part in waiting if parts.index(part) not in stages[-1]]
    return stages


def indented(lines: list[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line for line in lines]
