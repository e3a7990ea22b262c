"""A suite as an Inspect AI task: `inspect eval toolfarm/suite -T farm=FARM -T tasks=SUITE --model ...`."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from toolfarm.errors import RunError
from toolfarm.evaluation.run.users import scripted_reply
from toolfarm.extras import require
from toolfarm.llm.messages import provider_names

require("inspect_ai", "inspect")

from inspect_ai import Task, task  # noqa: E402
from inspect_ai.dataset import MemoryDataset, Sample  # noqa: E402
from inspect_ai.model import (  # noqa: E402
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    execute_tools,
)
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr  # noqa: E402
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver  # noqa: E402
from inspect_ai.tool import MCPServer, ToolCall, ToolDef, mcp_connection, mcp_server_http  # noqa: E402

if TYPE_CHECKING:
    from toolfarm.client import FarmClient, RemoteEpisode

_TURN, _REPLIES = "toolfarm:turn", "toolfarm:replies"


class _Host:
    """A farm that is served from the first sample on. Inspect has no hook for a task's end, so it lasts until exit."""

    def __init__(self, farm: str, tasks: str) -> None:
        # Inspect imports this module at every start, whether or not a suite is to be run.
        from toolfarm.server.workers.worker import load

        self.farm, listed = load(farm, tasks)
        self.tasks = {each.id: each for each in listed}
        self.episodes: dict[str, RemoteEpisode] = {}
        self.servers: dict[str, MCPServer] = {}
        self.aliases: dict[tuple[str | int, str], str] = {}
        """For a task and a tool, the name that a model knows it by."""

    @cached_property
    def client(self) -> FarmClient:
        from toolfarm.evaluation.run.serving import served

        stack = contextlib.ExitStack()
        atexit.register(stack.close)
        return stack.enter_context(served(self.farm, self.tasks.values()))


@task
def suite(farm: str, tasks: str, agent: str | Solver = "model", message_limit: int = 300) -> Task:
    """Each sample gets its own episode, over MCP.

    Args:
        farm: The farm's folder.
        tasks: The suite's file.
        agent: `model`, `reference`, `idle`, or a solver, which is run once for each of the user's messages.
        message_limit: Messages after which a sample is graded as it stands.
    """
    host = _Host(farm, tasks)
    agents: dict[str, Callable[[], Solver]] = {"model": generate, "reference": lambda: _reference(host), "idle": _idle}
    if isinstance(agent, str) and agent not in agents:
        raise RunError(f"There is no agent {agent!r}.", f"Give one of {', '.join(agents)}, or a solver.")
    samples = []
    for each in host.tasks.values():
        context: list[ChatMessage] = [ChatMessageSystem(content=each.context)] if each.context else []
        metadata = {"environments": each.environments, "patterns": each.patterns, "steps": len(each.reference)}
        samples.append(Sample([*context, ChatMessageUser(content=each.instruction)], id=each.id, metadata=metadata))

    async def close(state: TaskState) -> None:
        host.servers.pop(state.uuid, None)
        if episode := host.episodes.pop(state.uuid, None):
            await asyncio.to_thread(episode.close)

    return Task(
        dataset=MemoryDataset(samples, name=Path(tasks).name),
        setup=_episode(host),
        solver=_turns(host, agents[agent]() if isinstance(agent, str) else agent),
        scorer=_assertions(host),
        cleanup=close,
        message_limit=message_limit,
        # By default Inspect cuts a result at 16 kB, which could hide the record that a task is about.
        config=GenerateConfig(max_tool_output=1 << 24),
        metadata={"farm": host.farm.fingerprint},
    )


def _episode(host: _Host) -> Solver:
    @solver(name="episode")
    def make() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            episode = await asyncio.to_thread(host.client.episode, task=str(state.sample_id))
            host.episodes[state.uuid] = episode
            server = host.servers[state.uuid] = mcp_server_http(name="toolfarm", url=episode.mcp_url, timeout=60)
            tools = [ToolDef(tool) for tool in await server.tools()]
            for tool, name in zip(tools, provider_names([tool.name for tool in tools])):
                host.aliases[state.sample_id, tool.name], tool.name = name, name
            state.tools = [tool.as_tool() for tool in tools]
            return state

        return solve

    return make()


def _turns(host: _Host, agent: Solver) -> Solver:
    @solver(name="turns")
    def make() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            # Outside this block, Inspect connects and lists the tools anew for every call.
            async with mcp_connection(host.servers[state.uuid]):
                return await converse(state, generate)

        async def converse(state: TaskState, generate: Generate) -> TaskState:
            episode, withheld = host.episodes[state.uuid], host.tasks[str(state.sample_id)].withheld
            state.store.set(_REPLIES, [])
            while True:
                state = await agent(state, generate)
                reply = state.messages[-1].text if state.messages[-1].role == "assistant" else ""
                state.store.set(_REPLIES, [*state.store.get(_REPLIES), reply])
                said = scripted_reply(withheld, [{"role": it.role, "content": it.text} for it in state.messages])
                if said is None:
                    if (said := await asyncio.to_thread(episode.turn)) is None:
                        return state
                    state.store.set(_TURN, state.store.get(_TURN, 0) + 1)
                    state.store.set(_REPLIES, [])
                state.messages.append(ChatMessageUser(content=said))

        return solve

    return make()


def _assertions(host: _Host) -> Scorer:
    @scorer(metrics=[accuracy(), stderr()], name="assertions")
    def make() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            answer = "\n".join(state.store.get(_REPLIES, [state.output.completion]))
            verdict = await asyncio.to_thread(host.episodes[state.uuid].grade, answer or None)
            failed = [check["message"] for check in verdict["checks"] if not check["passed"]]
            return Score(
                value=CORRECT if verdict["passed"] else INCORRECT,
                answer=answer,
                explanation="\n".join(failed) or "Every assertion holds.",
                metadata={name: verdict[name] for name in ("reward", "turns", "doubtful_calls")},
            )

        return score

    return make()


def _reference(host: _Host) -> Solver:
    """Its calls take the path that a model's do: Inspect's own checks, then its MCP client."""
    from toolfarm.evaluation.agents.scripted import reference_reply

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        given, turn = host.tasks[str(state.sample_id)], state.store.get(_TURN, 0)
        for number, step in enumerate(given.reference):
            if step.turn == turn and not state.store.get(_REPLIES):
                name = host.aliases.get((state.sample_id, step.tool), step.tool)
                call = ToolCall(f"call{number:05}", name, dict(step.arguments))
                state.messages.append(ChatMessageAssistant(content="", tool_calls=[call]))
                state.messages.extend((await execute_tools(state.messages, state.tools)).messages)
        state.messages.append(ChatMessageAssistant(content=reference_reply(given, turn)))
        return state

    return solve


def _idle() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.messages.append(ChatMessageAssistant(content=""))
        return state

    return solve
