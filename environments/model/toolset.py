"""The tools of several environments under the names that they are served by. Episodes of one choice share it."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.environment import Environment, join_instructions
from toolfarm.environments.model.memo import Memo


class Route(NamedTuple):
    """Where a served name leads."""

    environment: str
    service: str
    tool: str


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The opening of a hint for a name that was not found, or nothing if no known name is close."""
    close = difflib.get_close_matches(name[:200], list(known), n=3)
    return f"Did you mean {' or '.join(close)}? " if close else ""


def served_names(members: Sequence[tuple[str, str]]) -> list[str]:
    """For each service and recorded name: that name, or `SERVICE__NAME` where two services share it."""
    uses = Counter(name for _, name in members)
    served: dict[str, None] = {}
    for service, name in members:
        if uses[name] > 1:
            # Model providers accept only these characters in a tool's name, and a service's name may hold any.
            name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', service)}__{name}"
            while name in uses or name in served:
                name += "_"
        served[name] = None
    return list(served)


class Toolset:
    def __init__(
        self, environments: Sequence[Environment], redact: Callable[[JsonObject], JsonObject], memo: Memo
    ) -> None:
        self.memo = memo
        self.redact = redact
        """Gives incoming arguments the stand-ins that the recordings have."""
        self.environments = {environment.name: environment for environment in environments}
        routes = [Route(each.name, *member) for each in environments for member in each.members]
        self.routes = dict(zip(served_names([(route.service, route.tool) for route in routes]), routes))

    @cached_property
    def served_names(self) -> dict[tuple[str, str], str]:
        return {(route.service, route.tool): name for name, route in self.routes.items()}

    @cached_property
    def tools(self) -> dict[str, JsonObject]:
        definitions = (tool for environment in self.environments.values() for tool in environment.tools)
        return {name: _advertised(definition, name) for name, definition in zip(self.routes, definitions)}

    @cached_property
    def instructions(self) -> str:
        by_service: dict[str, str] = {}
        for environment in self.environments.values():
            by_service |= environment.instructions_by_service
        return join_instructions(by_service)


def _advertised(definition: JsonObject, name: str) -> JsonObject:
    """A farm answers every call at once, so no tool of it takes part in MCP's tasks."""
    return {field: value for field, value in definition.items() if field != "execution"} | {"name": name}
