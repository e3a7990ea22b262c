"""`toolfarm serve`"""

from __future__ import annotations

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from toolfarm import server
from toolfarm.cli.output import JsonFlag, err, out, print_json
from toolfarm.cli.parallel_options import RayAddress
from toolfarm.errors import RunError
from toolfarm.server.logs import log_to_stderr
from toolfarm.server.settings import DEFAULT_PORT, Limits, Runs, Settings

if TYPE_CHECKING:
    from toolfarm.server.workers.worker import Worker

FarmArgument = Annotated[Path, typer.Argument(metavar="FARM", help="The folder that `toolfarm build` wrote.")]
_LIMITS = Limits()
_LISTED = 12


def _access(meaning: str, **more: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=meaning, rich_help_panel="Access", envvar=more.get("envvar"))
    return option


def _limit(meaning: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=meaning, rich_help_panel="Limits, for each worker")
    return option


def command(
    farm: FarmArgument,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs --token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = DEFAULT_PORT,
    suite: Annotated[Path | None, typer.Option(help="Tasks to offer and grade.")] = None,
    runs: Annotated[Path | None, typer.Option(help="A folder of evaluation runs, for the console to show.")] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Keep episodes here, so that they outlive the server.")] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Wait for the disk before answering, to outlast a loss of power too.")
    ] = False,
    workers: Annotated[int, typer.Option(help="Processes to serve from, on consecutive ports.")] = 1,
    ray: RayAddress = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], typer.Option(help="`debug` logs every episode and call.")
    ] = "info",
    as_json: JsonFlag = False,
    token: Annotated[str | None, _access("Guards the control API and the console.", envvar="TOOLFARM_TOKEN")] = None,
    public_url: Annotated[str | None, _access("What MCP URLs start with. {port} is the worker's port.")] = None,
    allow_host: Annotated[list[str] | None, _access("Another name that this server goes by, or *.")] = None,
    allow_origin: Annotated[list[str] | None, _access("A site whose pages may use this server, or *.")] = None,
    standing: Annotated[bool, _access("Serve a standing episode of each environment.")] = True,
    max_episodes: Annotated[int, _limit("Episodes held at once.")] = _LIMITS.max_episodes,
    idle_timeout: Annotated[float, _limit("Seconds without use until an episode expires.")] = _LIMITS.idle_timeout,
    max_calls: Annotated[int, _limit("Calls in an episode between resets.")] = _LIMITS.max_calls,
    max_body: Annotated[int, _limit("Bytes in a request.")] = _LIMITS.max_body,
    max_depth: Annotated[int, _limit("Levels of nesting in a call's arguments.")] = _LIMITS.max_depth,
    max_call_seconds: Annotated[float, _limit("CPU time for one call.")] = _LIMITS.max_call_seconds,
    cache_mb: Annotated[float, _limit("Memory for the episodes in use.")] = _LIMITS.cache_mb,
) -> None:
    """Serve every environment of a farm over HTTP, until stopped."""
    settings = Settings(
        host=host,
        port=port,
        token=token,
        public_url=public_url,
        allow_hosts=tuple(allow_host or ()),
        allow_origins=tuple(allow_origin or ()),
        standing=standing,
        state_dir=state_dir,
        sync=sync,
        runs=runs_in(runs) if runs else None,
        limits=Limits(
            max_episodes=max_episodes,
            idle_timeout=idle_timeout,
            max_calls=max_calls,
            max_body=max_body,
            max_depth=max_depth,
            max_call_seconds=max_call_seconds,
            cache_mb=cache_mb,
        ),
    )
    if public_url and not token:
        err.print("warning: whoever reaches --public-url can use the control API. Give --token to prevent that.")
    log_to_stderr(log_level)
    gc.disable()  # until the server is loaded: collecting during its imports adds a tenth to the start
    try:
        server.serve(farm, suite, settings, workers=workers, ray=ray, on_ready=_describe if as_json else announce)
    finally:
        gc.enable()


def runs_in(folder: Path) -> Runs:
    from toolfarm.evaluation.report.store import RunStore  # A server without runs need not load the reports.

    if folder.is_file():
        raise RunError(
            f"{folder} is a file.", "Give --runs the folder that `toolfarm eval --out` wrote, or its parent."
        )
    return RunStore(folder.resolve())


def _describe(worker: Worker) -> None:
    registry = worker.registry
    print_json({"url": worker.url, "environments": list(registry.farm.environments), "tasks": len(registry.tasks)})
    out.file.flush()


def announce(worker: Worker) -> None:
    registry = worker.registry
    names = list(registry.farm.environments)
    out.print(
        f"Serving {registry.farm.path} at {worker.url} (environments: {len(names)}, tasks: {len(registry.tasks)})"
    )
    # Beyond loopback these URLs are secrets, and this output may be a log.
    if registry.settings.standing and registry.standing_path(None) == "/mcp":
        width = max(map(len, ["every tool", *names[:_LISTED]]))
        for name in [None, *names[:_LISTED]]:
            out.print(f"  {name or 'every tool':{width}}  {worker.url}{registry.standing_path(name)}")
    out.print(f"The console is at {worker.url}/")
    out.print("GET /environments lists the MCP URLs, and POST /episodes makes a private one. Ctrl+C stops the server.")
