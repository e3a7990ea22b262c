"""Playing the recorded sessions on the farm, each from the records that the sessions before it left."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Answer
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.compare.replaying import responder
from toolfarm.synth.learn.judge.equivalence import Matcher
from toolfarm.synth.learn.judge.generated import find_fresh


@dataclass(frozen=True, slots=True)
class Played:
    """A recorded call, as the farm answered it."""

    call: Call
    arguments: JsonObject
    """With the farm's ids in place of those that the service made up."""
    answer: Answer
    is_exact: bool
    """It is the recorded result, apart from new ids and times."""


@dataclass(frozen=True, slots=True)
class Session:
    trace: Trace
    seed: int
    records: list[JsonObject]
    """How its world differed from the farm's initial one, in the form of a task's `records`."""
    ids: Matcher
    """Knows the ids that the sessions before it made up."""

    @property
    def messages(self) -> list[str]:
        return [self.ids.carried(text.strip()) for text in self.trace.user_messages if text.strip()]

    def play(self, episode: Episode) -> list[Played]:
        return list(_play(self.trace.calls, episode, self.ids.fork()))


def sessions(farm: Farm, traces: list[Trace]) -> Iterator[Session]:
    """Only services whose episodes continue one another carry anything from one session to the next."""
    continuing = {name for name, kind in farm.report().get("continuity", {}).items() if kind == "continuous"}
    if not continuing:
        for trace, fresh in zip(traces, find_fresh(traces)):
            yield Session(trace, 0, [], Matcher(fresh))
        return
    joined = Trace("", [call for trace in traces for call in trace.calls])
    world, ids = farm.episode(), Matcher(find_fresh([joined])[0])
    for number, trace in enumerate(traces):
        records = list(_records(world))
        # With a seed of its own, a session does not make up again the ids that its records have.
        yield Session(trace, number if records else 0, records, ids.fork())
        for _ in _play([call for call in trace.calls if call.service in continuing], world, ids):
            pass


def _play(calls: list[Call], episode: Episode, ids: Matcher) -> Iterator[Played]:
    respond = responder(episode)
    for call in calls:
        arguments = ids.carried(call.arguments)
        answer = respond(call.service, call.tool, arguments)
        assert isinstance(answer, Answer)
        yield Played(call, arguments, answer, call.damaged or ids.difference(call.result, answer.result) is None)


def _records(world: Episode) -> Iterator[JsonObject]:
    """Incidental rows count too, since a login lasts from one session to the next."""
    for environment in world.environments:
        state = world.state(environment)
        for table, layer in state.layers.items():
            for key in dict.fromkeys([*layer.changed, *sorted(layer.gone)]):
                if (row := state.get(table, key)) != state.base.rows(table).get(key):
                    yield {"environment": environment, "table": table, "key": key, "row": row}
