"""The trace model: what every format is read into, and what the builder learns from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from toolfarm.common.values import JsonObject

LOOKUP_METHODS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "resources/read": "contents",
    "prompts/list": "prompts",
    "prompts/get": "messages",
    "completion/complete": "completion",
}
"""The MCP requests that are recorded beside tool calls, each with the field that its result must have."""
LOOKUP_PARAMS = ("uri", "name", "arguments", "cursor", "ref", "argument", "context")


@dataclass(slots=True)
class Call:
    """One finished tool call."""

    tool: str
    arguments: JsonObject
    result: JsonObject
    """An MCP CallToolResult."""
    service: str = ""
    """Empty when the recording does not say."""
    batch: int | None = None
    """Calls of one trace that were sent in parallel share a number."""
    damaged: bool = False
    """The client cut the result short or replaced it, so it is no evidence of how the service answers."""
    by_user: bool = False
    """The person made this call, not the agent."""


class Overruled(Call):
    """A call that other recordings contradict. Learners skip it as damaged, but it still casts doubt on them."""

    __slots__ = ()


@dataclass(slots=True)
class Lookup:
    """One answered request for a server's resources or prompts."""

    method: str
    """A key of LOOKUP_METHODS."""
    params: JsonObject
    result: JsonObject
    """The method's MCP result, or `{"error": ...}` with the JSON-RPC error."""
    service: str = ""
    after: int = 0
    """How many of the trace's calls came before it."""


@dataclass(slots=True)
class Trace:
    """One recorded episode."""

    id: str
    calls: list[Call]
    tools: dict[str, list[JsonObject]] = field(default_factory=dict)
    """MCP tool definitions by service."""
    instructions: dict[str, str] = field(default_factory=dict)
    """A server's instructions, or a benchmark's policy prompt, by service."""
    user_messages: list[str] = field(default_factory=list)
    stand_ins: set[str] = field(default_factory=set)
    """Values that redaction made up in the shape of real ones, which nothing else would tell apart."""
    lookups: list[Lookup] = field(default_factory=list)

    def drop_calls(self, is_unwanted: Callable[[Call], bool]) -> int:
        """Takes calls out, leaves the lookups in their places among the others, and returns how many went."""
        dropped = {position for position, call in enumerate(self.calls) if is_unwanted(call)}
        if dropped:
            self.calls = [call for position, call in enumerate(self.calls) if position not in dropped]
            self.lookups = [
                replace(each, after=each.after - sum(n < each.after for n in dropped)) for each in self.lookups
            ]
        return len(dropped)

    def origin(self, position: int) -> tuple[str, int]:
        """The id of the episode in which a call was recorded, and its position there."""
        return self.id, position


@dataclass(slots=True)
class Joined(Trace):
    """Sessions that go on from one another, as one trace."""

    origins: list[tuple[str, int]] = field(default_factory=list)

    def origin(self, position: int) -> tuple[str, int]:
        return self.origins[position]


def text_result(text: str, *, is_error: bool = False) -> JsonObject:
    """A CallToolResult that holds one text."""
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def result_text(result: JsonObject) -> str:
    """The text blocks of a CallToolResult, joined by newlines."""
    return "\n".join(block["text"] for block in result.get("content", ()) if isinstance(block.get("text"), str))
