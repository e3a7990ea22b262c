"""A model in a plain tool loop."""

from __future__ import annotations

from typing import Self

from toolfarm.common.values import JsonObject
from toolfarm.evaluation.agent import Agent, OutOfBudget, Session
from toolfarm.evaluation.run.messages import malformed, tool_message
from toolfarm.llm.client import ChatModel, ContextFullError
from toolfarm.llm.messages import call_arguments, provider_names

_STOPS = dict.fromkeys(["length", "max_tokens", "max_output_tokens"], "output limit")


class ModelAgent(Agent):
    """Calls tools until it writes a message with no call. `system` goes ahead of each task's own context."""

    keeps_messages = True

    def __init__(self, model: ChatModel, system: str | None = None) -> None:
        self.model, self.system = model, system
        self.name = str(model)

    @property
    def settings(self) -> JsonObject:
        api = self.model.chosen_api
        return {"options": self.model.options, "system": self.system} | ({"api": api} if api else {})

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
            if reply.stop:
                raise OutOfBudget(_STOPS.get(reply.stop) or reply.stop.replace("_", " "))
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
