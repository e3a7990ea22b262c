"""Make calls in an episode as a reference does: logins first, and each argument of the type that the tool takes."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.model.model import Answer
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.profile.profile import Setup
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.values import text_of


@dataclass(frozen=True, slots=True)
class Made:
    """A call that was made."""

    action: Action
    arguments: JsonObject
    answer: Answer
    turn: int


class Caller:
    def __init__(self, world: World, episode: Episode) -> None:
        self.world, self.episode = world, episode
        self.made: list[Made] = []
        self.setups: list[Setup] = []
        self.turn = 0

    def fork(self) -> Caller:
        twin = copy.copy(self)
        twin.episode, twin.made, twin.setups = self.episode.fork(), list(self.made), list(self.setups)
        return twin

    def call(self, action: Action, arguments: JsonObject) -> Answer:
        """A call is kept as a step unless it is refused, is a write that changes nothing, or shows nothing new."""
        for setup in self.world.profile.setups:
            if action.name in setup.before and setup not in self.setups:
                self.setups.append(setup)
                self.call(self.world.catalog.actions[setup.operation], setup.arguments)
        arguments = {name: _typed(value, action.parameters.get(name)) for name, value in arguments.items()}
        answer = action.call(self.episode, arguments)
        seen = (made.answer.value for made in self.made if made.action is action and made.arguments == arguments)
        is_idle = not answer.changes and (action.name in self.world.profile.writes or answer.value in seen)
        if not answer.refused and not is_idle:
            self.made.append(Made(action, arguments, answer, self.turn))
        return answer


def _typed(value: Json, schema: Json) -> Json:
    if not isinstance(schema, dict):
        return value
    kinds = {kind for each in schema.get("anyOf", [schema]) if isinstance(kind := each.get("type"), str)} - {"null"}
    if kinds == {"string"} and type(value) in (dict, list):
        return json.dumps(value, ensure_ascii=False)
    if kinds == {"string"} and type(value) in (int, float):
        return text_of(value)
    return int(value) if kinds == {"integer"} and type(value) is str and value.isdecimal() else value
