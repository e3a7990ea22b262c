"""Record a real service as a team would: short sessions on one instance that nobody resets.

Each NAME/record.py describes one service and runs in a virtual environment of its own: see README.md.
"""

from __future__ import annotations

import gzip
import inspect
import json
import os
import random
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx
import time_machine
from harness import TODAY, Adapter, Episode, Json, Recorder, Refusal, Service, given

COUNTS = {"learn": 48, "exam": 24}
MORNING = datetime(TODAY.year, TODAY.month, TODAY.day, 9, tzinfo=UTC)


class Rest(Adapter):
    """A REST service. Each tool is one request and gives the response's body; a status of 400 or more is a refusal."""

    client: httpx.Client

    def request(self, method: str, path: str, body: Json = None, /, **query: Any) -> str:
        response = self.client.request(method, path, json=body, params=given(**query))
        assert response.status_code < 500, response.text
        text = response.text.strip() or f"{response.status_code} {response.reason_phrase}"
        if response.status_code >= 400:
            raise Refusal(text)
        return text


def launch(stack: ExitStack, command: list[Any], port: int, clock: Path | None = None, **options: Any) -> None:
    """Run a server until the recording ends, and wait for its loopback port. It reads the time from `clock`."""
    env = os.environ | options.pop("env", {})
    if clock:
        env |= {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(clock),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
    log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    server = stack.enter_context(subprocess.Popen(command, env=env, stdout=log, stderr=log, **options))
    stack.callback(server.terminate)
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.3)
    log.seek(0)
    raise SystemExit(log.read().decode())


def postgres(scratch: Path, stack: ExitStack, port: int, clock: Path | None = None) -> None:
    """Start an empty PostgreSQL server."""
    data = scratch / "postgres"
    data.mkdir()
    user = {"user": "nobody", "cwd": data} if os.geteuid() == 0 else {}
    if user:
        scratch.chmod(0o755)
        subprocess.run(["chown", "nobody", data], check=True)
    setup = ["initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
    subprocess.run(setup, check=True, capture_output=True, **user)
    command = ["postgres", "-D", data, "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F", "-c", "autovacuum=off"]
    launch(stack, command, port, clock, **user)
    while subprocess.run(["pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres"]).returncode:
        time.sleep(0.3)


def copy_database(source: Path, target: Path) -> None:
    """Overwrite a SQLite database that a server may have open."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


class Sessions(Recorder):
    """Seeds a service, records two days of its use, then further sessions that each start from the seeded world."""

    def __init__(self, service: Service, folder: Path, stack: ExitStack) -> None:
        self.service, self.folder, self.chance = service, folder, random.Random(0)
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.clock = stack.enter_context(time_machine.travel(MORNING - timedelta(days=12), tick=False))
        self.wait(0, 0)
        self.pace = (600, 3600)
        service.start(self.scratch, stack)
        service.seed(seeding := Episode(self, "world"))
        assert not any(seeding.refusals), seeding.calls[seeding.refusals.index(True)]
        service.save()
        self.pace = (2, 6)

    def wait(self, least: float, most: float) -> None:
        self.clock.shift(timedelta(seconds=self.chance.uniform(least, most)))
        (self.scratch / "next").write_text(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}")
        (self.scratch / "next").replace(self.scratch / "clock")

    def call(self, tool: str, arguments: Json) -> Json:
        self.wait(*self.pace)
        return self.service.call(tool, arguments)

    def play(self, name: str) -> Episode:
        self.wait(300, 1200)
        errands = [method for method in vars(type(self.service)).values() if hasattr(method, "weight")]
        episode = Episode(self, name)
        least = episode.randint(3, 5)
        while len(episode.calls) < least:
            episode.choices(errands, [method.weight for method in errands])[0](self.service, episode)
        return episode

    def day(self, number: int, names: list[str], reset: bool) -> dict[str, Episode]:
        self.clock.move_to(MORNING + timedelta(days=number))
        episodes = {}
        for name in names:
            if reset:
                self.service.reset()
            episodes[name] = self.play(name)
        return episodes

    def record(self, description: str) -> None:
        learn, exam = ([f"{part}-{n + 1:04}" for n in range(count)] for part, count in COUNTS.items())
        half = len(learn) // 2
        parts = {"learn": self.day(0, learn[:half], False) | self.day(1, learn[half:], False)}
        parts["exam"], twins = self.day(2, exam, True), self.day(3, exam, True)
        rows, used, repeated = [], set(), 0
        for part, episodes in parts.items():
            lines = [{"id": name, "calls": episode.calls} for name, episode in episodes.items()]
            for line in lines if part == "exam" else ():
                line["minted"], same = self.minted(episodes[line["id"]], twins[line["id"]])
                repeated += same
            text = "".join(json.dumps(line) + "\n" for line in lines)
            (self.folder / f"{part}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
            calls = [(c["tool"], refused) for e in episodes.values() for c, refused in zip(e.calls, e.refusals)]
            used |= {name for name, _ in calls}
            writes = sum(bool(re.match(self.service.writes, name)) and not refused for name, refused in calls)
            shares = f"{writes / len(calls):.1%} | {sum(refused for _, refused in calls) / len(calls):.1%}"
            rows.append(f"| {part} | {len(episodes)} | {len(calls)} | {len(text) // 1000} | {shares} |")
        offered = self.service.tools()
        (self.folder / "tools.json").write_text(json.dumps({self.folder.name: offered}, indent=1) + "\n")
        summary = [
            "| set | sessions | calls | kB | successful writes | refusals |\n|---|---|---|---|---|---|\n"
            + "\n".join(rows),
            f"{len(used)} of the {len(offered)} tools were called. {repeated} of {len(exam)} exam sessions, "
            "run again, gave the same results, minted values aside.",
        ]
        sections = [f"# {self.folder.name}: source", description.strip(), *summary]
        (self.folder / "SOURCE.md").write_text("\n\n".join(sections) + "\n")
        print(*summary, sep="\n")


def record(service: Service) -> None:
    """Write the recordings beside the script that defines the service. The script's docstring opens SOURCE.md."""
    script = sys.modules[type(service).__module__]
    with ExitStack() as stack:
        Sessions(service, Path(inspect.getfile(script)).resolve().parent, stack).record(script.__doc__ or "")
