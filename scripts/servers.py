"""The real MCP servers behind the bundled recordings: how to install, start and reset each.

    python scripts/servers.py install [NAME...]   into .servers/, or $TOOLFARM_SERVERS
    python scripts/servers.py start NAME          reset the server's world, then serve it on stdio
    python scripts/servers.py reset NAME          put the world back, also under a running server

A server has one live world, so run one copy of it at a time. `todo` needs git, and `memory` needs Node.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent
HOME = Path(os.environ.get("TOOLFARM_SERVERS", SCRIPTS.parent / ".servers")).resolve()
NOW = "2026-03-02T09:00:00+00:00"
SECONDS_PER_MESSAGE = 3
TIME_MACHINE = "time-machine>=2.16"

Caller = Callable[..., Any]


@dataclass(frozen=True)
class Server:
    name: str
    entry: tuple[str, ...]
    """A Python server's MODULE:FUNCTION or a Node server's program, then its arguments."""
    pip: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    paths: dict[str, str] = field(default_factory=dict)
    """The environment variables that say where the server keeps its data, as paths within its world."""
    held_open: str | None = None
    """A SQLite file that the server keeps open, so that a reset must write into it."""
    data: str | None = None
    """A file beside this script that is the server's initial data, where its tools cannot make that."""
    seeding_clock: tuple[str, int] = (NOW, 0)
    """When the world is seeded, and the seconds between seeding calls."""

    @property
    def home(self) -> Path:
        return HOME / self.name

    def install(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        if self.pip:
            subprocess.run([sys.executable, "-m", "venv", self.home / "venv"], check=True)
            subprocess.run([self.home / "venv/bin/pip", "install", "--quiet", TIME_MACHINE, *self.pip], check=True)
        else:
            subprocess.run(
                ["npm", "install", "--silent", "--ignore-scripts", "--prefix", self.home, *self.npm], check=True
            )
        self.seed()

    def seed(self) -> None:
        """Make the initial world through the server's own tools, from the calls in worlds.json.

        There, `$id` stands for the `id` in the answer before.
        """
        for world in ("initial", "live"):
            shutil.rmtree(self.home / world, ignore_errors=True)
        (self.home / "initial").mkdir()
        calls = json.loads((SCRIPTS / "worlds.json").read_text()).get(self.name, [])
        if self.data:
            shutil.copy(SCRIPTS / self.data, self.home / "initial")
        with connect(self.command(*self.seeding_clock), self.environment("initial") | {"FIXED_IDS": "1"}) as call:
            result = None
            for tool, given in calls:
                arguments = {k: json.loads(result.content[0].text)["id"] if v == "$id" else v for k, v in given.items()}
                if (result := call(tool, arguments)).is_error:
                    sys.exit(f"{self.name} refused the seeding call {tool}: {result.content}")

    def command(self, start: str = NOW, step: int = SECONDS_PER_MESSAGE) -> list[str]:
        if self.npm:
            return [str(self.home / "node_modules/.bin" / self.entry[0]), *self.entry[1:]]
        return [str(self.home / "venv/bin/python"), str(SCRIPTS / "fixed_clock.py"), start, str(step), *self.entry]

    def environment(self, world: str = "live") -> dict[str, str]:
        paths = {variable: str(self.home / world / path) for variable, path in self.paths.items()}
        return {"TZ": "UTC", **paths}

    def reset(self) -> None:
        initial, live = self.home / "initial", self.home / "live"
        if not initial.is_dir():
            sys.exit(f"{self.name} is not installed in {HOME}. Run: python {__file__} install {self.name}")
        if self.held_open and live.is_dir():
            with (
                closing(sqlite3.connect(initial / self.held_open)) as source,
                closing(sqlite3.connect(live / self.held_open)) as target,
            ):
                source.backup(target)
        else:
            shutil.rmtree(live, ignore_errors=True)
            shutil.copytree(initial, live)

    def start(self) -> None:
        self.reset()
        command = self.command()
        os.execve(command[0], command, os.environ | self.environment())


SERVERS = {
    server.name: server
    for server in [
        Server(
            "crm",
            entry=("finamatik_ops_mcp.server:main",),
            pip=("finamatik-ops-mcp==0.1.1", "mcp==1.30.0"),
            paths={"OPS_MCP_HOME": "."},
            held_open="ops.db",
        ),
        Server(
            "todo",
            entry=("cadence.cli:main", "mcp"),
            pip=("cadence-todo==0.2.41", "mcp==1.30.0"),
            paths={"CADENCE_HOME": ".", "CADENCE_CONFIG_HOME": "config"},
            seeding_clock=("2026-02-23T08:00:00+00:00", 4127),
        ),
        Server(
            "memory",
            entry=("mcp-server-memory",),
            npm=("@modelcontextprotocol/server-memory@2026.8.31",),
            paths={"MEMORY_FILE_PATH": "memory.jsonl"},
        ),
        Server(
            "planner",
            entry=("src.server:main",),
            pip=("mcp-personal-assistant==0.2.2", "mcp==1.30.0"),
            paths={"HOME": ".", "MCP_LOCAL_DATABASE_PATH": "planner.db"},
            held_open="planner.db",
            seeding_clock=("2026-02-24T08:00:00+00:00", 3907),
        ),
        Server(
            "payables",
            entry=("invoice_intake_mcp.server:main", "--role", "read"),
            pip=("invoice-intake-mcp==0.1.1", "mcp==2.4.1"),
            paths={"INVOICE_INTAKE_STATE": "payables.json", "INVOICE_INTAKE_AUDIT": "audit.jsonl"},
            data="payables.json",
        ),
        Server("time", entry=("mcp_server_time:main", "--local-timezone", "UTC"), pip=("mcp-server-time==2026.10.19",)),
    ]
}


@contextmanager
def connect(command: list[str], environment: dict[str, str]) -> Iterator[Caller]:
    """Start a stdio server and give a blocking `call(tool, arguments)`, through the MCP SDK's client."""
    # Imported here because `reset` may run before every episode, and the SDK takes over a second to load.
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters, stdio_client

    transport = stdio_client(StdioServerParameters(command=command[0], args=command[1:], env=environment))
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(transport, mode="legacy")) as client,
    ):
        portal.call(client.list_tools)
        yield lambda *call, **options: portal.call(partial(client.call_tool, *call, **options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["install", "start", "reset"])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SERVERS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(SERVERS):
        parser.error(f"no server is named {', '.join(sorted(unknown))}; choose from {', '.join(SERVERS)}")
    if options.action == "start" and len(options.names) != 1:
        parser.error("start takes one server")
    for name in options.names or SERVERS:
        getattr(SERVERS[name], options.action)()


if __name__ == "__main__":
    main()
