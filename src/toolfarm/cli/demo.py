"""`toolfarm demo`: the whole job on the bundled recordings, which fails if any step does not do what it says."""

from __future__ import annotations

import contextlib
import json
import shlex
import textwrap
from collections.abc import Callable, Iterator
from importlib.resources import as_file
from pathlib import Path
from typing import Annotated

import typer

from toolfarm import server
from toolfarm.cli.output import JsonFlag, out, print_json, print_table, progress
from toolfarm.cli.serve import announce, runs_in
from toolfarm.client import FarmClient, RemoteEpisode
from toolfarm.common.values import JsonObject
from toolfarm.distributed.pools import parallel
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import SOURCE
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import ToolfarmError
from toolfarm.server.logs import log_to_stderr
from toolfarm.server.settings import DEFAULT_PORT, Settings
from toolfarm.synth.build import build
from toolfarm.synth.tasks.bundled import BUNDLED, SHOWCASE, bundled_suite, finish_bundled, showcase
from toolfarm.synth.tasks.values import joined

_FOLDER = Path("toolfarm-demo")
_BUDGET = 5
"""The search is kept short, since the written source takes the place of its rules."""
NEW_ITEM = {"title": "Water the office fern", "due": "2026-06-21"}
"""No recording has this title or this date."""


def command(
    folder: Annotated[Path, typer.Option("--out", help="Where to leave the farm and its tasks.")] = _FOLDER,
    pro: Annotated[bool, typer.Option("--pro", help="Make the hard suite, from the bundled plans.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Leave the farm up afterwards, until Ctrl+C.")] = False,
    port: Annotated[int, typer.Option(help="The port for --serve. 0 takes any free one.")] = DEFAULT_PORT,
    as_json: JsonFlag = False,
) -> None:
    """Build a farm from bundled recordings, use it through an MCP client, and solve and grade a task."""
    settings = Settings(port=port, runs=runs_in(folder) if serve else None)
    if serve:
        from toolfarm.server.workers.worker import listen

        listen(settings.host, port).close()  # A port in use is better reported before the build than after it.
    with out.capture() if as_json else contextlib.nullcontext():
        farm = _build(folder / "farm")
        with progress() as advance, parallel():
            suite = bundled_suite(farm, folder, pro=pro, progress=advance)
        tasks = read_suite(suite, farm)
        shown = next((task for task in tasks if getattr(task, "plan", "") == SHOWCASE), None) or showcase(farm)
        with server.running(farm, [shown]) as running, running.client() as client:
            written = _write_and_read_back(client, farm)
            graded = _solve_and_grade(client, shown)
        _suggest(folder, suite, serving=serve)
    report = {"farm": str(folder / "farm"), "suite": str(suite), "write": written, "task": graded}
    if serve:
        log_to_stderr("warning")
        server.serve(farm, tasks, settings, on_ready=lambda it: _report(report, it.url) if as_json else announce(it))
    elif as_json:
        _report(report, None)


def _build(path: Path) -> Farm:
    out.print("1. Learn a farm from recordings of real MCP servers\n", style="bold")
    with as_file(BUNDLED / "recordings.jsonl.gz") as recordings, progress() as advance, parallel():
        farm = build(recordings, path, budget=_BUDGET, forecast=False, progress=advance)
        advance("Applying the written source", 0, 0)
        farm = finish_bundled(farm)
    rows = [
        (name, each.kind, str(len(each.members)), str(sum(each.record_counts.values())))
        for name, each in farm.environments.items()
    ]
    print_table(["environment", "kind", "tools", "records"], rows)
    read = farm.report()["input"]
    out.print(
        f"\nLearned from {read['calls']:,} calls in {read['episodes']} episodes, in a short search with no model."
    )
    out.print("Rules that a model wrote then replaced the learned ones, as with `toolfarm edit` and `toolfarm apply`.")
    out.print("An environment of the kind `operation` has records that its tools change.", style="dim")
    return farm


def _write_and_read_back(client: FarmClient, farm: Farm) -> JsonObject:
    out.print("\n2. Serve it, and make a write that was never recorded, with the MCP SDK's client\n", style="bold")
    add, show = (farm.episode().served_name("todo", tool) for tool in ("add_task", "show_task"))
    with client.episode() as mine, client.episode() as other:
        with _connected(mine) as call:
            wanted = {"id": json.loads(call(add, NEW_ITEM)).get("task", {}).get("id")}
            _expect(NEW_ITEM["title"] in call(show, wanted), "the write did not read back")
        out.print("\nAnother episode has its own copy of the world:\n")
        with _connected(other) as call:
            _expect(NEW_ITEM["title"] not in call(show, wanted), "the write showed in another episode")
        return {"calls": mine.calls(), "diff": mine.diff()}


def _solve_and_grade(client: FarmClient, task: Task) -> JsonObject:
    out.print("\n3. Solve a task with its reference calls, and grade it", style="bold")
    with client.episode(task=task.id) as episode, _connected(episode) as call:
        idle = episode.grade()
        for turn, instruction in enumerate(task.instructions):
            out.print(f"\n{textwrap.indent(textwrap.fill(instruction, min(out.width, 100) - 2), '> ')}\n")
            for step in task.reference:
                if step.turn == turn:
                    call(step.tool, step.arguments, brief=True)
            episode.turn()
        verdict = episode.grade(task.answer)
    _expect(verdict["passed"] and not idle["passed"], f"task {task.id} was graded wrongly")
    out.print(f"\nPassed: reward {verdict['reward']:g} on {len(verdict['checks'])} checks.", style="green", end=" ")
    out.print(f"Before these calls it failed, with reward {idle['reward']:g}.")
    out.print("It also fails an agent that " + joined((trap.name for trap in task.traps), "or") + ".")
    return {"id": task.id, "instruction": task.instruction, **verdict}


def _suggest(folder: Path, suite: Path, *, serving: bool) -> None:
    farm, tasks, run = (shlex.quote(str(path)) for path in (folder / "farm", suite, folder / "run"))
    steps = {
        f"show {farm} add_task": "the rule that answered",
        f"serve {farm} --suite {tasks} --runs {shlex.quote(str(folder))}": "the farm, with its console",
        f"config {farm} --client claude-code": "your own agent on it",
        f"eval {farm} --suite {tasks} --agent reference --out {run}": "a scored run",
        "record --out traces.jsonl -- YOUR_MCP_SERVER": "recordings of your own, for `toolfarm build`",
    }
    out.print("\nTry next\n", style="bold")
    for step, purpose in steps.items():
        if not (serving and step.startswith("serve")):
            out.print(f"  # {purpose}", style="dim")
            out.print(f"  toolfarm {step}")
    out.print()


@contextlib.contextmanager
def _connected(episode: RemoteEpisode) -> Iterator[Callable[..., str]]:
    """A function that calls a tool over MCP, shows the exchange, and gives the result's text."""
    # These take a second to load, which `toolfarm --help` should not pay.
    import httpx2
    from anyio.from_thread import start_blocking_portal
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    def call(tool: str, arguments: JsonObject, *, brief: bool = False) -> str:
        result = portal.call(mcp.call_tool, tool, arguments)
        text = "\n".join(block.text for block in result.content if block.type == "text")
        _line(f"  {tool} {json.dumps(arguments, ensure_ascii=False)}")
        if not brief:
            _line(f"    [{(result.meta or {})[SOURCE]}] {' '.join(text.split())}", style="dim")
        return text

    # A proxy named in the environment cannot reach this machine's loopback.
    http = httpx2.AsyncClient(trust_env=False, timeout=60)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(http),
        portal.wrap_async_context_manager(Client(streamable_http_client(episode.mcp_url, http_client=http))) as mcp,
    ):
        yield call


def _line(text: str, style: str | None = None) -> None:
    out.print(text, style=style, soft_wrap=False, no_wrap=True, overflow="ellipsis")


def _report(report: JsonObject, url: str | None) -> None:
    print_json(report | {"url": url})
    out.file.flush()


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ToolfarmError(f"The demo failed: {otherwise}.", "This is a bug in toolfarm. Please report it.")
