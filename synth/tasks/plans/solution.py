"""The second part of a plan: it states the request and solves it, rightly or with one careless reading."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.environments.tasks.grading import Diff
from toolfarm.environments.tasks.task import DeclinedAssertion
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.catalog import Action, trusted
from toolfarm.synth.tasks.plans.calling import Caller
from toolfarm.synth.tasks.plans.forms import Forms
from toolfarm.synth.tasks.plans.interpreter import Fact
from toolfarm.synth.tasks.plans.language import fail
from toolfarm.synth.tasks.plans.scene import Scene
from toolfarm.synth.tasks.profile.records import members
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import text_of

Reads = Sequence[Sequence[tuple[Action, JsonObject]]]
"""For each turn, the calls that open it."""


@dataclass
class Turn:
    instruction: str
    start: Caller
    facts: list[Fact] = field(default_factory=list)
    diff: Diff = field(default_factory=list)
    """At its end."""


@dataclass(frozen=True, slots=True)
class Told:
    """A value of the final answer."""

    about: str
    spellings: list[Json]


class Solution(Forms):
    """One run. `trap` names the careless reading to follow, and a `terse` run words its messages differently."""

    def __init__(
        self, scene: Scene, seed: int, reads: Reads = (), *, trap: str | None = None, terse: bool = False
    ) -> None:
        world = scene.world
        self.caller = Caller(world, world.farm.episode(seed=seed, records=scene.planted))
        super().__init__(scene.plan, world, world.records.on(self.caller.episode))
        self.names, self.origins = dict(scene.names), dict(scene.origins)
        self._reads, self._trap, self._terse, self.is_careless = reads, trap, terse, trap is not None
        self.turns: list[Turn] = []
        self.traps: dict[str, None] = {}
        self.prose: dict[str, list[list[Json]]] = {}
        """Each text that the agent is to word for itself, with the spellings of each fact in it."""
        self.told: list[Told] = []
        self.declined: list[DeclinedAssertion] = []
        self.run(scene.plan.solution)
        self._end_turn()

    @property
    def answer(self) -> str | None:
        facts: dict[str, list[str]] = {}
        for each in self.told:
            facts.setdefault(each.about, []).append(text_of(each.spellings[0]))
        parts = ["That could not be done, so I left it as it is."] * bool(self.declined)
        parts += [f"{about[:1].upper()}{about[1:]}: {'; '.join(texts)}." for about, texts in facts.items()]
        return " ".join(parts) or None

    def form(self, name: str, node: ast.Call) -> Json:
        match name, node.args:
            case "trap", [ast.Constant(str() as label), right, careless]:
                self.traps[label] = None
                return self.value(careless if label == self._trap else right)
            case "ask", [text]:
                self._end_turn()
                self._begin_turn(" ".join(self.text(text)[0].split()))
            case "prose", [text]:
                return self._prose(*self.text(text))
            case "tell", [value, about]:
                label, found = self.text(about)[0], self.value(value)
                if found is ABSENT and not self.is_careless:
                    raise Stuck("a value that it needs is not there", f"line {node.lineno}")
                self.told += [Told(label, self.spellings(each)) for each in members(found)]
            case "decline", [ast.Constant(str() as verb), *subjects]:
                names = [text_of(each) for subject in subjects for each in self.spellings(self.value(subject))]
                self.declined.append(DeclinedAssertion(kind="declined", verbs=[verb], subjects=names))
            case "trap" | "ask" | "prose" | "tell" | "decline", _:
                fail(node, f"`{name}` has the wrong arguments")
            case _:
                return super().form(name, node)
        return None

    def operation(self, caller: str, name: str, arguments: dict[str, Json]) -> Json:
        if caller == "plant":
            raise Stuck("planting comes after the request", f"use `do.{name}` after the first `ask`")
        answer = self.caller.call(self.world.catalog.actions[name], arguments)
        if not self.is_careless and (answer.refused or not trusted(answer)):
            reason = "the service refused a step" if trusted(answer) else "the farm is unsure of an answer"
            raise Stuck(reason, f"{caller}.{name}({arguments}): {result_text(answer.result)[:200]}")
        return ABSENT if answer.refused else answer.value

    def _prose(self, text: str, quoted: list[Json]) -> str:
        facts = [self.spellings(each) for each in quoted]
        if self._terse:
            text = f"Please note {'; '.join(text_of(fact[-1]) for fact in reversed(facts)) or 'this'}."
        self.prose[text] = facts
        return text

    def _begin_turn(self, instruction: str) -> None:
        self.caller.turn = number = len(self.turns)
        self.turns.append(Turn(instruction, self.caller.fork()))
        for action, arguments in self._reads[number] if number < len(self._reads) else ():
            self.caller.call(action, arguments)
        self.facts = self.turns[-1].facts

    def _end_turn(self) -> None:
        if self.turns:
            self.turns[-1].diff = self.caller.episode.diff()
            self.facts = []
