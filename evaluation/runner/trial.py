"""One trial: a fresh episode, the task's turns one by one, and the grade."""

from __future__ import annotations

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

from toolfarm.client import FarmClient, RemoteEpisode
from toolfarm.common.values import Json
from toolfarm.errors import ToolfarmError
from toolfarm.evaluation.agent import Agent, Budget, OutOfBudget, Session
from toolfarm.evaluation.run import users
from toolfarm.evaluation.run.keys import without_secrets
from toolfarm.evaluation.run.records import Transcript, Trial
from toolfarm.llm.client import BadRequestError, ChatModel, ModelSetupError

REFUSED = "first request refused"


@dataclass(frozen=True)
class Examiner:
    """Puts tasks to an agent."""

    client: FarmClient
    agent: Agent
    budget: Budget
    user: ChatModel | None = None
    withheld: dict[str, str] = field(default_factory=dict)
    faults: dict[str, Json] = field(default_factory=dict)

    async def examine(self, task: str, number: int) -> tuple[Trial, Transcript]:
        """Any failure but the agent's own is returned as the trial's error, unless every trial would meet it."""
        trial, transcript, began = Trial(task=task, trial=number), Transcript(), time.monotonic()
        episode = None
        try:
            episode = await asyncio.to_thread(
                self.client.episode, task=task, faults=self.faults.get(task), max_calls=self.budget.calls
            )
            answer = await self._converse(episode, trial, transcript)
            verdict = await asyncio.to_thread(episode.grade, answer or None)
            trial.passed, trial.reward, trial.checks = verdict["passed"], verdict["reward"], verdict["checks"]
            trial.turns, trial.doubtful_calls = verdict["turns"], verdict["doubtful_calls"]
        except ModelSetupError:
            raise
        except Exception as error:
            trial.stop = REFUSED if isinstance(error, BadRequestError) and trial.input_tokens is None else "error"
            trial.error = without_secrets(str(error) if isinstance(error, ToolfarmError) else repr(error))
        finally:
            if episode:
                with contextlib.suppress(ToolfarmError):
                    await asyncio.to_thread(episode.close)
        trial.seconds = round(time.monotonic() - began, 3)
        return trial, transcript

    async def _converse(self, episode: RemoteEpisode, trial: Trial, transcript: Transcript) -> str:
        """The answer, which is all that the agent replied in the last turn that it reached."""
        tools = await asyncio.to_thread(episode.tools)
        clock, replies = asyncio.timeout(self.budget.seconds), list[str]()
        session = Session(trial.task, episode, self.budget, clock)
        session.tools = tools
        try:
            with session.cleanup:
                async with clock:
                    await self._turn(session, replies)
                    while (instruction := await asyncio.to_thread(episode.turn)) is not None:
                        session.turn += 1
                        session.messages.append({"role": "user", "content": instruction, "_turn": session.turn})
                        replies.clear()
                        await self._turn(session, replies)
        except OutOfBudget as limit:
            trial.stop = str(limit)
        except Exception as error:
            if isinstance(error, TimeoutError) and clock.expired():
                trial.stop = "time limit"
            elif await session.is_capped():  # A program may well crash when the farm refuses it a call.
                trial.stop = "call limit"
            else:
                raise
        finally:
            with contextlib.suppress(ToolfarmError):
                if not self.agent.keeps_messages:
                    await session.transcribe()
            transcript.messages, transcript.tools = session.messages, session.tools
            trial.input_tokens, trial.output_tokens = session.input_tokens, session.output_tokens
            trial.calls = session.calls
        # JSON cannot carry half of a surrogate pair, which a model may write.
        return "\n".join(replies).encode(errors="replace").decode()

    async def _turn(self, session: Session, replies: list[str]) -> None:
        while True:
            replies.append(await self.agent.respond(session))
            if not self.agent.keeps_messages:
                await session.transcribe()
                session.messages.append({"role": "assistant", "content": replies[-1]})
            if await session.is_capped():
                raise OutOfBudget("call limit")
            said = await self._user_says(session) if len(replies) <= users.MOST_QUESTIONS else None
            if said is None:
                return
            session.messages.append({"role": "user", "content": said})

    async def _user_says(self, session: Session) -> str | None:
        withheld = self.withheld.get(session.task)
        if not withheld or not self.user:
            return users.scripted_reply(withheld, session.messages)
        reply = await session.off_the_clock(self.user, users.user_prompt(withheld, session.messages))
        return users.user_reply(reply.text)
