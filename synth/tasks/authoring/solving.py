"""A blind solver: a model that sees only what an agent would, and so shows which tasks are unclear or too easy."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.task import Task
from toolfarm.llm.client import ChatModel
from toolfarm.llm.messages import call_arguments, provider_names
from toolfarm.replay.trace import result_text, text_result
from toolfarm.synth.tasks.verify.gate import play

TRIALS = 2
_MOST_REPLIES = 80
_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Finding:
    task: str
    verdict: str
    """`too easy` if every trial passed, and `ambiguous` if all failed in the same way, which is none of its traps."""
    detail: str = ""


def solve_blind(
    farm: Farm, tasks: Sequence[Task], model: ChatModel, progress: Callable[[str, int, int], None] | None = None
) -> list[Finding]:
    """A finding for each task. One that is neither too easy nor ambiguous is `hard`."""
    done: list[str] = []

    async def examine(task: Task, places: asyncio.Semaphore) -> Finding:
        async with places:
            failures = [await _trial(farm, task, model) for _ in range(TRIALS)]
        done.append(task.id)
        if progress:
            progress("Solving blind", len(done), len(tasks))
        if not any(failures):
            return Finding(task.id, "too easy")
        known = {_failure(play(Attempt.start(farm, task), each.steps), each.answer): each.name for each in task.traps}
        first = next(filter(None, failures))
        if first not in known and len(set(failures)) == 1:
            return Finding(task.id, "ambiguous", first)
        return Finding(task.id, "hard", known.get(first, first))

    async def examine_all() -> list[Finding]:
        places = asyncio.Semaphore(_AT_ONCE)
        async with model:
            return await asyncio.gather(*(examine(task, places) for task in tasks))

    return asyncio.run(examine_all())


def _failure(attempt: Attempt, answer: str | None) -> str:
    """Which checks failed, in a form that does not depend on new ids or on wording. Empty if none did."""
    failed = [check for check in attempt.grade(answer)["checks"] if not check["passed"]]
    parts = ((check["kind"], check.get("table"), check.get("field"), check.get("assertion")) for check in failed)
    return "; ".join(" ".join(str(part) for part in each if part is not None) for each in parts)


async def _trial(farm: Farm, task: Task, model: ChatModel) -> str:
    attempt = Attempt.start(farm, task)
    names = provider_names(list(attempt.episode.tools))
    tools = [tool | {"name": name} for tool, name in zip(attempt.episode.tools.values(), names)]
    messages: list[JsonObject] = [{"role": "system", "content": task.context}] if task.context else []
    messages.append({"role": "user", "content": task.instruction})
    for _ in range(_MOST_REPLIES):
        reply = await model.reply(messages, tools)
        messages.append(reply.message)
        for call in reply.message.get("tool_calls") or ():
            name, arguments = names.get(call["function"]["name"]), call_arguments(call)
            if name is None or arguments is None:
                result = text_result("There is no such tool, or the arguments are not JSON.", is_error=True)
            else:
                result = attempt.episode.call(name, arguments).result
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result_text(result)})
        if not reply.message.get("tool_calls"):
            if (following := attempt.end_turn()) is None:
                return _failure(attempt, reply.text)
            messages.append({"role": "user", "content": following})
    return "it did not finish"
