"""Record a real database MCP server as an exam. README.md has the setup."""

from __future__ import annotations

import argparse
import contextlib
import gzip
import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from library import Script, setup

Json = Any
CATALOGUE = {
    "postgres": (
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY table_name",
        "SELECT column_name, data_type, is_nullable, column_default FROM information_schema.columns "
        "WHERE table_name = '{}' ORDER BY ordinal_position",
    ),
    "mysql": ("SHOW TABLES", "DESCRIBE {}"),
    "duckdb": ("SHOW TABLES", "DESCRIBE {}"),
}
"""How an agent lists and describes tables where the server has no tool for it."""


@dataclass
class Server:
    dialect: str
    tool: str
    argument: str
    listing: tuple[str, Json] | None = None
    describing: Callable[[str], tuple[str, Json]] | None = None

    def call_for(self, step: str) -> tuple[str, Json]:
        tables, columns = CATALOGUE[self.dialect]
        if step == "list":
            return self.listing or (self.tool, {self.argument: tables})
        if step.startswith("describe "):
            return (
                self.describing(step[9:]) if self.describing else (self.tool, {self.argument: columns.format(step[9:])})
            )
        return self.tool, {self.argument: step}


SERVERS = {
    "postgres-mcp": Server(
        "postgres",
        "execute_sql",
        "sql",
        ("list_objects", {"schema_name": "public"}),
        lambda table: ("get_object_details", {"schema_name": "public", "object_name": table}),
    ),
    "server-postgres": Server("postgres", "query", "sql"),
    "mysql-mcp-server": Server("mysql", "execute_sql", "query"),
    "mcp-server-motherduck": Server(
        "duckdb", "execute_query", "sql", ("list_tables", {}), lambda table: ("list_columns", {"table": table})
    ),
    "mcp-server-mysql": Server("mysql", "mysql_query", "sql"),
    "mcp-alchemy": Server(
        "postgres",
        "execute_query",
        "query",
        ("all_table_names", {}),
        lambda table: ("schema_definitions", {"table_names": [table]}),
    ),
    "dbhub": Server(
        "postgres",
        "execute_sql",
        "sql",
        ("search_objects", {"object_type": "table"}),
        lambda table: (
            "search_objects",
            {"object_type": "column", "schema": "public", "table": table, "detail_level": "full"},
        ),
    ),
}


@contextlib.contextmanager
def connected(command: str) -> Iterator[Callable[[str, Json], Json]]:
    """A function that sends one request to the server over stdio."""
    with subprocess.Popen(
        shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdin and process.stdout

        def request(method: str, params: Json, **more: Json) -> Json:
            print(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | more),
                file=process.stdin,
                flush=True,
            )
            for line in process.stdout or () if more else ():
                if line.startswith("{") and "id" in (reply := json.loads(line)):
                    failure = {"content": [{"type": "text", "text": reply.get("error", {}).get("message")}]}
                    return reply.get("result") or failure | {"isError": True}

        client = {"name": "recorder", "version": "1"}
        request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=1)
        request("notifications/initialized", {})
        try:
            yield lambda method, params: request(method, params, id=1)
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=SERVERS)
    parser.add_argument("--command", required=True, help="starts the MCP server on stdio")
    parser.add_argument("--client", help="runs the SQL on its standard input; without it, the server resets the world")
    parser.add_argument("--episodes", type=int, nargs=2, default=(150, 60), metavar=("LEARN", "EXAM"))
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    server, called = SERVERS[options.server], set()
    reset = [f"DROP TABLE IF EXISTS {name}" for name in ("holds", "reviews", "fees", "loans", "books", "members")]
    reset += [
        f"DROP SEQUENCE IF EXISTS {name}_id" for name in ("loans", "books", "members") if server.dialect == "duckdb"
    ]
    reset += setup(server.dialect)
    options.out.mkdir(parents=True, exist_ok=True)
    with connected(options.command) as request:
        for name, count in zip(("learn", "exam"), options.episodes):
            with gzip.open(options.out / f"{name}.jsonl.gz", "wt") as file:
                for number in range(count):
                    if options.client:
                        script = ";\n".join(reset).encode() + b";"
                        subprocess.run(shlex.split(options.client), input=script, check=True, capture_output=True)
                    for statement in () if options.client else reset:
                        request("tools/call", {"name": server.tool, "arguments": {server.argument: statement}})
                    calls = []
                    for step in Script(f"{options.server}/{name}/{number}", server.dialect).steps():
                        tool, arguments = server.call_for(step)
                        result = request("tools/call", {"name": tool, "arguments": arguments})
                        calls.append({"service": "library", "tool": tool, "arguments": arguments, "result": result})
                        called.add(tool)
                    timings = sorted(set(re.findall(r"\d+\.\d+(?= ?ms\b)", json.dumps(calls))))
                    print(json.dumps({"id": f"{name}-{number}", "calls": calls, "minted": timings}), file=file)
        tools = [tool for tool in request("tools/list", {})["tools"] if tool["name"] in called]
    (options.out / "tools.json").write_text(json.dumps({"library": tools}, indent=1) + os.linesep)


if __name__ == "__main__":
    main()
