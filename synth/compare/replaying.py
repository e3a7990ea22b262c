"""Sending a recorded episode's calls to a farm or a server, and comparing the answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import SOURCE, Answer
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.judge.equivalence import Difference, Matcher
from toolfarm.synth.learn.judge.generated import find_fresh
from toolfarm.synth.learn.judge.noise import Noise
from toolfarm.synth.learn.judge.values import meaning

Respond: TypeAlias = Callable[[str, str, JsonObject], Answer | JsonObject]
"""From a service, a tool and arguments to a farm's answer or a server's CallToolResult."""


@dataclass(frozen=True, slots=True)
class Compared:
    """A recorded call, and how it was answered this time."""

    call: Call
    arguments: JsonObject
    """As they were sent, with this episode's own ids."""
    result: JsonObject
    difference: Difference | None
    answer: Answer | None = None
    """Only a farm gives one."""

    @property
    def exact(self) -> bool:
        return self.difference is None

    @property
    def source(self) -> str | None:
        source: str | None = self.result.get("_meta", {}).get(SOURCE)
        return source

    @property
    def doubted(self) -> bool:
        return self.source in ("guess", "miss")


def agreement(farm: Farm, traces: Sequence[Trace], evidence: Sequence[Trace] = ()) -> list[list[Compared]]:
    """Each episode on a new copy of the farm. `evidence` is more recordings, to tell fresh values from old ones."""
    fresh, noise = find_fresh([*traces, *evidence]), Noise([*traces, *evidence])
    return [replay(trace, own, responder(farm.episode()), noise) for trace, own in zip(traces, fresh)]


def replay(trace: Trace, fresh: Iterable[str], respond: Respond, noise: Noise | None = None) -> list[Compared]:
    """A call whose recorded result is damaged is sent, since it may write, but is not compared."""
    matcher, noise, compared = Matcher(fresh), noise or Noise(), []
    for call in trace.calls:
        arguments = matcher.carried(call.arguments)
        reply = respond(call.service, call.tool, arguments)
        answer, result = (reply, reply.result) if isinstance(reply, Answer) else (None, reply)
        if not call.damaged:
            found = matcher.differences(*(noise.masked(call, meaning(one)) for one in (call.result, result)))
            compared.append(Compared(call, arguments, result, next(iter(found), None), answer))
    return compared


def served_name(episode: Episode, service: str, tool: str) -> str | None:
    """A recording may know a service by another name than the farm does, or by none."""
    try:
        return episode.served_name(service, tool)
    except KeyError:
        return tool if tool in episode.routes else None


def responder(episode: Episode) -> Respond:
    def respond(service: str, tool: str, arguments: JsonObject) -> Answer:
        if name := served_name(episode, service, tool):
            return episode.call(name, arguments)
        result = text_result(f"Unknown tool: {tool}.", is_error=True) | {"_meta": {SOURCE: "miss"}}
        return Answer(result, "miss", tool)

    return respond
