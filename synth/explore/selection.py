"""Choosing, among possible calls, the one that the farm has most to learn from."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Answer
from toolfarm.replay.trace import Call, result_text

_TOKEN = re.compile(r"[\w-]+")


class Shadow:
    """An episode of a farm that keeps step with the real one, so that a call can be tried on it first."""

    def __init__(self, farm: Farm, service: str) -> None:
        self._episode = farm.episode()
        self._names = {route.tool: name for name, route in self._episode.routes.items() if route.service == service}
        self._own_ids: dict[str, str] = {}
        self._followed = 0

    def follow(self, calls: Sequence[Call]) -> None:
        """Catch up with these calls, the first of which it may have followed already."""
        for call in calls[self._followed :]:
            if call.tool in self._names:
                answer = self._episode.call(self._names[call.tool], self._translated(call.arguments))
                minted = set(map(str, answer.minted))
                pairs = zip(*(_TOKEN.findall(result_text(result)) for result in (call.result, answer.result)))
                self._own_ids |= {real: own for real, own in pairs if own in minted}
        self._followed = len(calls)

    def foresee(self, tool: str, arguments: JsonObject) -> Answer | None:
        return (
            self._episode.fork().call(self._names[tool], self._translated(arguments)) if tool in self._names else None
        )

    def _translated(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {name: self._translated(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._translated(item) for item in value]
        return self._own_ids.get(value, value) if isinstance(value, str) else value


class Aim:
    """One episode's sense of what is worth asking. The rival is the build before, whose rules fitted as well then."""

    def __init__(
        self, farm: Farm, rival: Farm | None, service: str, errors: Mapping[str, float], past: Sequence[Call] = ()
    ) -> None:
        """`errors` gives each tool's share of wrong answers, and `past` the calls that this episode goes on from."""
        self._shadows = [Shadow(each, service) for each in (farm, rival) if each]
        self._errors, self._past = errors, past

    def weight(self, tool: str) -> float:
        return 1 + 6 * self._errors.get(tool, 0.5)

    def follow(self, calls: Sequence[Call]) -> None:
        for shadow in self._shadows:
            shadow.follow([*self._past, *calls])

    def doubt(self, tool: str, arguments: JsonObject) -> int:
        """0 where the farm is sure, and more where it guesses, cannot answer, or is contradicted by its rival."""
        answer, *others = (shadow.foresee(tool, arguments) for shadow in self._shadows)
        if answer is None or answer.source == "miss":
            return 3
        rivals = [other for other in others if other and other.source != "miss" and answer.source != "replay"]
        return 2 * (answer.source == "guess") + any(_gist(other) != _gist(answer) for other in rivals)


def _gist(answer: Answer) -> str:
    text = result_text(answer.result)
    for value in answer.minted:
        text = text.replace(str(value), "")
    return text
