"""A model in a plain tool loop."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Self

from toolfarm.common.values import JsonObject
from toolfarm.evaluation.agent import Agent, OutOfBudget, Session
from toolfarm.evaluation.run.messages import malformed, tool_message
from toolfarm.llm.client import ChatModel, ContextFullError, call_arguments

_PROVIDER_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ModelAgent(Agent):
    """Calls tools until it writes a message with no call. `system` goes ahead of each task's own context."""

    keeps_messages = True

    def __init__(self, model: ChatModel, system: str | None = None) -> None:
        self.model, self.system = model, system
        self.name = str(model)

    @property
    def settings(self) -> JsonObject:
        return {"options": self.model.options, "system": self.system}

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.model.__aexit__()

    async def respond(self, session: Session) -> str:
        if "served" not in session.notes:
            self._prepare(session)
        while True:
            try:
                reply = await session.ask(self.model, session.tools)
            except ContextFullError:
                # A prompt that never fitted says nothing about the agent. One that the agent filled does.
                if session.input_tokens is None:
                    raise
                raise OutOfBudget("context limit") from None
            if not reply.message.get("tool_calls"):
                return reply.text
            # Parallel calls run in the order written, so that a trial can be repeated.
            for call in reply.message["tool_calls"]:
                session.messages.append(tool_message(call["id"], await _outcome(session, call)))

    def _prepare(self, session: Session) -> None:
        served = session.notes["served"] = provider_names([tool["name"] for tool in session.tools])
        session.tools = [tool | {"name": name} for tool, name in zip(session.tools, served)]
        if self.system:
            context = [session.messages.pop(0)["content"]] if session.messages[0]["role"] == "system" else []
            session.messages.insert(0, {"role": "system", "content": "\n\n".join([self.system, *context])})


async def _outcome(session: Session, call: JsonObject) -> JsonObject:
    name, arguments = call["function"]["name"], call_arguments(call)
    if arguments is not None:
        return await session.call(session.notes["served"].get(name, name), arguments)
    session.count_call()
    return malformed(call["function"]["arguments"])


def provider_names(names: Sequence[str]) -> dict[str, str]:
    """Each tool's name by the name that a model knows it by. MCP allows dots and lengths that providers refuse."""
    served: dict[str, str] = {}
    for name in names:
        alias, number = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64], 1
        while not _PROVIDER_NAME.fullmatch(name) and (alias in served or alias in names):
            number += 1
            alias = f"{alias[:58]}_{number}"
        served[alias] = name
    return served
