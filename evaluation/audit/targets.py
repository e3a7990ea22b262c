"""What an audit can question: a farm, or real servers."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.errors import ServerError
from toolfarm.replay.live import LiveServer
from toolfarm.replay.trace import text_result
from toolfarm.synth.compare import Respond, responder

Offered: TypeAlias = list[tuple[str, JsonObject]]
"""Tool definitions, each with its service."""

_STARTS = 3


@dataclass(frozen=True, slots=True)
class Launcher:
    """How to reach a real server. The command may be one URL."""

    command: Sequence[str]
    reset: Sequence[str] | None = None
    keep_running: bool = False
    timeout: float = 30

    def server(self) -> LiveServer:
        return LiveServer(self.command, self.reset, keep_running=self.keep_running, timeout=self.timeout)


class Target(Protocol):
    @property
    def tools(self) -> Offered: ...

    def episode(self) -> Respond:
        """Go back to the initial world. Calls name a service and a tool as `tools` does."""


class FarmTarget:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self.tools: Offered = [
            (service, definition)
            for environment in farm.environments.values()
            for (service, _), definition in zip(environment.members, environment.tools)
        ]

    def episode(self) -> Respond:
        return responder(self._farm.episode())


def farm_launcher(farm: Farm) -> Launcher:
    return Launcher([sys.executable, "-m", "toolfarm", "stdio", str(farm.path)])


class Servers:
    """Real servers by service. Each is reset when an episode first calls it, since that may take seconds."""

    def __init__(self, servers: Mapping[str, LiveServer], *, trusted: bool) -> None:
        """The failure of a `trusted` server raises. Any other's is a wrong answer, until the episode ends."""
        self._servers, self._trusted = servers, trusted
        self._used: set[str] = set()
        self.tools: Offered = [(service, tool) for service, server in servers.items() for tool in server.tools]

    def episode(self) -> Respond:
        stale, failures = set(self._used), dict[str, str]()

        def respond(service: str, tool: str, arguments: JsonObject) -> JsonObject:
            if service in stale:
                stale.remove(service)
                self._reset(service)
            self._used.add(service)
            if service not in failures:
                try:
                    return self._servers[service].call(tool, arguments)
                except ServerError as error:
                    if self._trusted:
                        raise
                    failures[service] = error.cause
            return text_result(failures[service], is_error=True)

        return respond

    def _reset(self, service: str) -> None:
        # A server that starts only now and then has lost its points for that already.
        for _ in range(_STARTS - 1):
            with contextlib.suppress(ServerError):
                return self._servers[service].reset()
        return self._servers[service].reset()


@contextlib.contextmanager
def started(launchers: Mapping[str, Launcher], *, trusted: bool) -> Iterator[Servers]:
    with contextlib.ExitStack() as stack:
        yield Servers({service: _start(stack, each) for service, each in launchers.items()}, trusted=trusted)


def _start(stack: contextlib.ExitStack, launcher: Launcher) -> LiveServer:
    for _ in range(_STARTS - 1):
        with contextlib.suppress(ServerError):
            return stack.enter_context(launcher.server())
    return stack.enter_context(launcher.server())
