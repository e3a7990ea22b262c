"""Record a real service as an exam: 300 episodes to learn from and 100 others to be scored on.

Each NAME/record.py describes one service and runs in a virtual environment of its own: see README.md.
"""

from __future__ import annotations

import gzip
import inspect
import json
import os
import random
import re
import sys
import tempfile
import types
import typing
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import time_machine

TODAY = date(2026, 3, 2)
COUNTS = {"learn": 300, "exam": 100}
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
INSTANT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?"
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object", list: "array"}

Json = Any


class Service:
    """A real service. Its methods marked `@errand` are what the episodes do."""

    writes: str
    """A pattern that matches the start of every write tool's name."""
    made_up = f"{UUID}|{INSTANT}"
    """A pattern for what could be an id or a time. Those that differ between two runs of an episode are `minted`."""

    def start(self, scratch: Path, stack: ExitStack) -> None:
        """Bring the service up, with its files in `scratch`."""

    def seed(self, e: Episode) -> None:
        """Fill the initial world."""

    def save(self) -> None:
        """Keep the initial world for `reset`."""

    def reset(self) -> None:
        raise NotImplementedError

    def tools(self) -> list[Json]:
        raise NotImplementedError

    def call(self, tool: str, arguments: Json) -> Json:
        raise NotImplementedError

    def refused(self, value: Json) -> bool:
        """Whether an answer is a refusal although `isError` is not set."""
        return False


def errand(weight: float) -> Callable[[Any], Any]:
    def mark(method: Any) -> Any:
        method.weight = weight
        return method

    return mark


def tool(method: Any) -> Any:
    method.is_tool = True
    return method


class Refusal(Exception):
    """What an adapted service said when it refused."""


class Adapter(Service):
    """A library or REST service behind `@tool` methods, whose answers are passed on as JSON."""

    def tools(self) -> list[Json]:
        return [definition(method) for method in vars(type(self)).values() if hasattr(method, "is_tool")]

    def call(self, tool: str, arguments: Json) -> Json:
        try:
            value, refused = getattr(self, tool)(**json.loads(json.dumps(arguments))), False
        except Refusal as refusal:
            value, refused = refusal.args[0], True
        text = value if isinstance(value, str) else json.dumps(value, default=str)
        return {"content": [{"type": "text", "text": text}], "isError": refused}


def given(**arguments: Any) -> Json:
    return {name: value for name, value in arguments.items() if value is not None}


def definition(method: Any) -> Json:
    hints, parameters = typing.get_type_hints(method), list(inspect.signature(method).parameters.values())[1:]
    properties = {
        p.name: schema(hints[p.name]) | ({} if p.default in (p.empty, None) else {"default": p.default})
        for p in parameters
    }
    required = [p.name for p in parameters if p.default is p.empty]
    inputs = {"type": "object", "properties": properties, "required": required}
    return {"name": method.__name__, "description": inspect.getdoc(method), "inputSchema": inputs}


def schema(hint: Any) -> Json:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return schema(members[0])
    if origin is typing.Literal:
        return {"type": "string", "enum": list(members)}
    return {"type": JSON_TYPES[origin or hint]} | ({"items": schema(members[0])} if origin is list else {})


class McpServer(Service):
    """An MCP server, reached through the SDK's client: in process for Python servers, else over stdio."""

    def connect(self, server: Any, stack: ExitStack) -> None:
        import mcp
        from anyio.from_thread import start_blocking_portal

        if hasattr(mcp, "Client"):
            client = mcp.Client(server, mode="legacy")
        else:
            from mcp.shared.memory import create_connected_server_and_client_session

            client = create_connected_server_and_client_session(server)
        self.portal = stack.enter_context(start_blocking_portal())
        self.client = stack.enter_context(self.portal.wrap_async_context_manager(client))

    def tools(self) -> list[Json]:
        return on_the_wire(self.portal.call(self.client.list_tools))["tools"]

    def call(self, tool: str, arguments: Json) -> Json:
        result = on_the_wire(self.portal.call(self.client.call_tool, tool, arguments))
        return {key: result[key] for key in ("content", "structuredContent", "isError") if key in result}


def on_the_wire(message: Any) -> Json:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)


class Episode(random.Random):
    """An episode in the making, and the source of its choices. `e(tool, ...)` gives the answer, or None if refused."""

    def __init__(self, recorder: Recorder, seed: str) -> None:
        super().__init__(seed)
        self.recorder, self.calls, self.refusals = recorder, [], []

    def __call__(self, tool: str, /, **arguments: Any) -> Any:
        result = self.recorder.call(tool, arguments)
        call = {"service": self.recorder.folder.name, "tool": tool, "arguments": arguments, "result": result}
        self.calls.append(json.loads(json.dumps(call)))
        values = [decode(block["text"]) for block in result["content"]]
        value = values[0] if len(values) == 1 else values
        self.refusals.append(bool(result.get("isError") or self.recorder.service.refused(value)))
        return None if self.refusals[-1] else value

    def chance(self, share: float) -> bool:
        return self.random() < share

    def maybe(self, share: float, /, **arguments: Any) -> Json:
        return arguments if self.chance(share) else {}

    def slip(self, share: float, tool: str, arguments: Json, *mistakes: Json) -> Any:
        """Make a call, with some chance of first making it with one of the mistakes."""
        if self.chance(share):
            self(tool, **arguments | self.choice(mistakes))
        return self(tool, **arguments)

    def day(self, first: int, last: int) -> str:
        return (TODAY + timedelta(self.randint(first, last))).isoformat()

    def word(self, alphabet: str, length: int) -> str:
        return "".join(self.choices(alphabet, k=length))


def decode(text: str) -> Json:
    try:
        return json.loads(text)
    except ValueError:
        return text


def refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        address = arguments[0] if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple) or event == "socket.getaddrinfo":
            raise OSError(f"a recorded service must not use the network, but tried {address}")


class Recorder:
    """Starts and seeds a service. Its clock stands still within a call and moves 2 to 6 seconds between calls."""

    def __init__(self, service: Service, folder: Path, stack: ExitStack) -> None:
        self.service, self.folder, self.chance = service, folder, random.Random(0)
        sys.addaudithook(refuse_network)
        # Seeded, so that the initial world gets the same ids whenever it is made.
        random.seed(0)
        os.urandom = random.Random(0).randbytes
        self.clock = stack.enter_context(time_machine.travel(datetime(2026, 2, 23, 9, tzinfo=UTC), tick=False))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["HOME"] = str(scratch)
        self.pace = (600, 3600)
        service.start(scratch, stack)
        service.seed(seeding := Episode(self, "world"))
        assert not any(seeding.refusals), seeding.calls[seeding.refusals.index(True)]
        service.save()
        self.pace = (2, 6)
        self.clock.move_to(datetime(TODAY.year, TODAY.month, TODAY.day, 6, tzinfo=UTC))

    def call(self, tool: str, arguments: Json) -> Json:
        self.clock.shift(timedelta(seconds=self.chance.uniform(*self.pace)))
        return self.service.call(tool, arguments)

    def play(self, name: str) -> Episode:
        self.service.reset()
        errands = [method for method in vars(type(self.service)).values() if hasattr(method, "weight")]
        episode = Episode(self, name)
        least = episode.randint(8, 12)
        while len(episode.calls) < least:
            episode.choices(errands, [method.weight for method in errands])[0](self.service, episode)
        return episode

    def minted(self, episode: Episode, twin: Episode) -> tuple[list[str], bool]:
        """What the service made up in an episode, and whether its second run was otherwise the same."""
        pattern = re.compile(f"(?<![0-9A-Za-z])(?:{self.service.made_up})(?![0-9A-Za-z])")
        texts = [json.dumps(run.calls).replace("\\n", "\n") for run in (episode, twin)]
        own, other = (dict.fromkeys(pattern.findall(text)) for text in texts)
        masked = [pattern.sub(lambda m: m[0] if m[0] in own and m[0] in other else "*", text) for text in texts]
        return [token for token in own if token not in other], masked[0] == masked[1]

    def record(self, description: str) -> None:
        rows, used, repeated = [], set(), 0
        for part, count in COUNTS.items():
            episodes = {name: self.play(name) for name in (f"{part}-{n + 1:04}" for n in range(count))}
            lines = [{"id": name, "calls": episode.calls} for name, episode in episodes.items()]
            for line in lines if part == "exam" else ():
                line["minted"], same = self.minted(episodes[line["id"]], self.play(line["id"]))
                repeated += same
            text = "".join(json.dumps(line) + "\n" for line in lines)
            (self.folder / f"{part}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
            calls = [(c["tool"], refused) for e in episodes.values() for c, refused in zip(e.calls, e.refusals)]
            used |= {name for name, _ in calls}
            writes = sum(bool(re.match(self.service.writes, name)) and not refused for name, refused in calls)
            refusals = sum(refused for _, refused in calls)
            rows.append(
                f"| {part} | {count} | {len(calls)} | {writes / len(calls):.1%} | {refusals / len(calls):.1%} |"
            )
        offered = self.service.tools()
        tools = {self.folder.name: [tool for tool in offered if tool["name"] in used]}
        (self.folder / "tools.json").write_text(json.dumps(tools, indent=1) + "\n")
        summary = [
            "| set | episodes | calls | successful writes | refusals |\n|---|---|---|---|---|\n" + "\n".join(rows),
            f"tools.json holds the {len(used)} tools that were called, of {len(offered)}. {repeated} of "
            f"{COUNTS['exam']} exam episodes, run again later with other random ids,\n"
            "gave the same results, minted values aside.",
        ]
        parts = [f"# {self.folder.name}: source", description.strip(), *summary]
        (self.folder / "SOURCE.md").write_text("\n\n".join(parts) + "\n")
        print(*summary, sep="\n")


def record(service: Service) -> None:
    """Write the exam beside the script that defines the service. The script's docstring opens SOURCE.md."""
    script = sys.modules[type(service).__module__]
    with ExitStack() as stack:
        Recorder(service, Path(inspect.getfile(script)).resolve().parent, stack).record(script.__doc__ or "")
