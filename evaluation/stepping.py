"""Tasks as a reset/step loop in this process, with no server, for reinforcement learning."""

from __future__ import annotations

import copy
import json
import random
from collections.abc import Iterable
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import find_task
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import NotFoundError, RunError, SuiteError
from toolfarm.evaluation.run.messages import malformed, opening, tool_message
from toolfarm.evaluation.run.users import scripted_reply
from toolfarm.llm.messages import call_arguments, function_tool
from toolfarm.replay.trace import text_result


class Outcome(NamedTuple):
    """What `step` returns, in Gymnasium's order."""

    messages: list[JsonObject]
    """The new ones: tool results, or the user's next message."""
    reward: float
    terminated: bool
    truncated: bool
    info: JsonObject
    """At the end, the grade."""


class TaskEnv:
    """One rollout at a time. Make one for each rollout in flight: they share the farm, and cost little.

    Observations are chat messages and an action is an assistant message. The reward comes at the end: 1 for a pass
    and else 0, or with `partial` the share of assertions met.
    """

    def __init__(
        self, farm: Farm, tasks: Iterable[Task], *, max_calls: int = 150, partial: bool = False, faults: Json = None
    ) -> None:
        self.farm, self.tasks = farm, {task.id: task for task in tasks}
        if not self.tasks:
            raise SuiteError("There are no tasks.", "Give those that `read_suite` returns.")
        self.max_calls, self.partial, self.faults = max_calls, partial, faults
        self.messages: list[JsonObject] = []
        """The whole conversation since `reset`."""
        self._draw = random.Random(0)
        self._attempt: Attempt | None = None
        self._replies: list[str] = []
        self._calls, self._over = 0, False

    @property
    def attempt(self) -> Attempt:
        if self._attempt is None:
            raise RunError("No task has been started.", "Call reset() first.")
        return self._attempt

    def reset(self, task: str | None = None, *, seed: int | None = None) -> tuple[list[JsonObject], JsonObject]:
        """Start the named task, or one drawn at random. Gives the opening messages, and `task` and `tools`."""
        if seed is not None:
            self._draw.seed(seed)
        name = self._draw.choice(list(self.tasks)) if task is None else task
        chosen = self.tasks.get(name) or find_task(self.tasks.values(), name)
        self._attempt = Attempt.start(self.farm, chosen, faults=chosen.faults or self.faults)
        self.messages = opening(chosen.context, chosen.instruction)
        self._replies, self._calls, self._over = [], 0, False
        tools = [function_tool(tool) for tool in self._attempt.episode.tools.values()]
        return list(self.messages), {"task": chosen.id, "tools": tools}

    def step(self, action: JsonObject | str) -> Outcome:
        """Run a message's tool calls, whose arguments may be JSON text or objects. A plain reply ends the turn."""
        attempt = self.attempt
        if self._over:
            raise RunError("This rollout has ended.", "Call reset() to start another.")
        message = {"role": "assistant", **({"content": action} if isinstance(action, str) else action)}
        self.messages.append(message)
        if calls := message.get("tool_calls"):
            allowed = calls[: self.max_calls - self._calls]
            observed, finished, truncated = list(map(self._run, allowed)), False, len(allowed) < len(calls)
        else:
            self._replies.append(message.get("content") or "")
            said = scripted_reply(attempt.task.withheld, self.messages)
            if said is None and (said := attempt.end_turn()) is not None:
                self._replies = []
            observed, finished, truncated = [{"role": "user", "content": said}] if said else [], said is None, False
        self.messages += observed
        self._over = finished or truncated
        if not self._over:
            return Outcome(observed, 0.0, False, False, {"turn": attempt.turn})
        verdict = self.grade()
        return Outcome(observed, self.reward(verdict), finished, truncated, verdict)

    def grade(self) -> JsonObject:
        """The verdict on the rollout as it stands: `passed`, `reward`, `turns`, `checks` and `doubtful_calls`."""
        return self.attempt.grade("\n".join(self._replies) or None)

    def reward(self, verdict: JsonObject) -> float:
        return float(verdict["reward" if self.partial else "passed"])

    def fork(self) -> TaskEnv:
        """An independent rollout that goes on from here, for tree search and branching rollouts."""
        twin = copy.copy(self)
        twin._attempt, twin._draw = self.attempt.fork(), copy.copy(self._draw)
        twin.messages, twin._replies = list(self.messages), list(self._replies)
        return twin

    def _run(self, call: JsonObject) -> JsonObject:
        self._calls += 1
        function = call.get("function", call)
        given = function.get("arguments")
        written = given if isinstance(given, str) else json.dumps(given or {})
        arguments = call_arguments({"function": {"arguments": written}})
        if arguments is None:
            result = malformed(written)
        else:
            try:
                result = self.attempt.episode.call(str(function.get("name")), arguments).result
            except NotFoundError as error:
                result = text_result(str(error), is_error=True)
        message = tool_message(call.get("id") or f"call{self._calls:05}", result)
        return {key: value for key, value in message.items() if not key.startswith("_")}
