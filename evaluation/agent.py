"""What an agent is, and what it is given in one trial."""

from __future__ import annotations

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from toolfarm.client import RemoteEpisode
from toolfarm.common.values import JsonObject
from toolfarm.errors import ModelError, NotFoundError, RunError
from toolfarm.evaluation.run.messages import exchange, opening
from toolfarm.llm.client import ChatModel
from toolfarm.llm.messages import Reply
from toolfarm.replay.trace import text_result


@dataclass(frozen=True, slots=True)
class Budget:
    """What one trial may use. A trial that runs out is graded as it stands."""

    calls: int = 150
    seconds: float = 900.0

    def __post_init__(self) -> None:
        if not (self.calls > 0 and self.seconds > 0):
            raise RunError("A trial's limits must be above zero.", "Check --max-calls and --timeout.")


class OutOfBudget(Exception):
    """Ends a trial early. Its argument names the limit, or the reason why the model did not finish."""


class Session:
    """One trial, as its agent sees it. Nothing public here leads to the task's answers."""

    def __init__(self, task: str, episode: RemoteEpisode, budget: Budget, clock: asyncio.Timeout) -> None:
        self.task = task
        self.mcp_url = episode.mcp_url
        self.tools: list[JsonObject] = []
        self.messages = opening(episode.context, episode.instruction or "")
        """The conversation so far. It ends with the message that the agent is to act on."""
        self.turn = 0
        self.calls = 0
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.notes: JsonObject = {}
        """For whatever the agent carries from one message to the next."""
        self.cleanup = contextlib.ExitStack()
        """Closed when the trial ends."""
        self._episode, self._budget, self._clock = episode, budget, clock
        self._transcribed = 0

    async def call(self, tool: str, arguments: JsonObject) -> JsonObject:
        """Call a tool over MCP. An unknown tool gives an error result, as any other mistake does."""
        self.count_call()
        try:
            return await asyncio.to_thread(self._episode.call, tool, arguments)
        except NotFoundError as error:
            # If it is the episode that has gone, grading will say so.
            return text_result(str(error), is_error=True)

    def count_call(self) -> None:
        if self.calls >= self._budget.calls:
            raise OutOfBudget("call limit")
        self.calls += 1

    async def is_capped(self) -> bool:
        """Whether the farm has refused a call over the limit, as it does for an agent that uses `mcp_url`."""
        return bool((await asyncio.to_thread(self._episode.summary)).get("capped"))

    async def ask(self, model: ChatModel, tools: Sequence[JsonObject]) -> Reply:
        """The model's next message, added to the conversation and charged to the trial."""
        reply = await self.off_the_clock(model, self.messages, tools)
        self.messages.append(reply.message)
        self.input_tokens = (self.input_tokens or 0) + reply.input_tokens
        self.output_tokens = (self.output_tokens or 0) + reply.output_tokens
        self._clock.reschedule((self._clock.when() or 0) - reply.seconds)
        return reply

    async def off_the_clock(
        self, model: ChatModel, messages: Sequence[JsonObject], tools: Sequence[JsonObject] = ()
    ) -> Reply:
        """A reply for which the trial's clock stops, so that waiting out a rate limit cannot fail the agent."""
        now = asyncio.get_running_loop().time
        left = (self._clock.when() or 0) - now()
        if left <= 0:
            raise OutOfBudget("time limit")
        self._clock.reschedule(None)
        try:
            async with asyncio.timeout(self._budget.seconds):
                return await model.reply(messages, tools)
        except TimeoutError:
            raise ModelError(
                f"{model} gave no reply in {self._budget.seconds:g} seconds.", "Check the server, or raise --timeout."
            ) from None
        finally:
            self._clock.reschedule(now() + left)

    async def transcribe(self) -> None:
        """Add the calls that the farm has logged since last time, for an agent that keeps no messages itself."""
        for entry in await asyncio.to_thread(self._episode.calls):
            if entry["index"] >= self._transcribed:
                self.messages += exchange(entry["index"], entry["tool"], entry["arguments"], entry["result"])
                # The log drops the oldest calls of a very long episode, and the bulk of a very large one.
                if entry["index"] > self._transcribed or entry.get("omitted"):
                    self.messages[-1]["_incomplete"] = True
                self._transcribed = entry["index"] + 1
        self.calls = max(self.calls, self._transcribed)


class Agent(ABC):
    """Subclass it to evaluate an agent written in Python. One instance serves many trials at once."""

    name = "custom"
    keeps_messages = False
    """Whether it adds its own calls and replies to `session.messages`. If not, the farm's log fills them in."""

    @property
    def settings(self) -> JsonObject:
        """What bears on its scores. A run is resumed only with the same."""
        return {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    @abstractmethod
    async def respond(self, session: Session) -> str:
        """Act on the user's last message, and reply. An exception counts as an error, not as a failure."""
