"""The two agents that need no model. On a sound suite, one passes every task and the other none."""

from __future__ import annotations

from collections.abc import Iterable

from toolfarm.environments.episode.episode import FAULT
from toolfarm.environments.tasks.claims import undone_work
from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.agent import Agent, Session


class IdleAgent(Agent):
    name = "idle"

    async def respond(self, session: Session) -> str:
        return ""


class ReferenceAgent(Agent):
    """Sends each task's reference calls."""

    name = "reference"

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks = {task.id: task for task in tasks}

    async def respond(self, session: Session) -> str:
        task = self._tasks[session.task]
        # The reference's own answer may hold a question mark, and so draw a reply within the turn.
        if session.notes.get("played") != session.turn:
            session.notes["played"] = session.turn
            for step in task.reference:
                if step.turn == session.turn:
                    result = await session.call(step.tool, step.arguments)
                    # A task's own faults are retried by its reference. Those that the run adds are not.
                    if not task.faults and result.get("_meta", {}).get(FAULT):
                        await session.call(step.tool, step.arguments)
        return reference_reply(task, session.turn)


def reference_reply(task: Task, turn: int) -> str:
    if task.answer and turn == len(task.turns):
        return task.answer
    return "I have done what I could, but some of this is not possible." if undone_work(task) else "Done."
