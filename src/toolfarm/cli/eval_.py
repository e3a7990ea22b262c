"""`toolfarm eval`."""

from __future__ import annotations

import contextlib
import json
import signal
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from setproctitle import setproctitle

from toolfarm.cli.output import JsonFlag, err, print_json, progress
from toolfarm.cli.parallel_options import RayAddress
from toolfarm.cli.report import print_summaries, warn_of_the_farm
from toolfarm.client import FarmClient
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import RunError
from toolfarm.evaluation.agent import Agent, Budget
from toolfarm.evaluation.agents import CommandAgent, IdleAgent, ModelAgent, ReferenceAgent
from toolfarm.evaluation.report import summarize, tables
from toolfarm.evaluation.run.records import Run, Trial
from toolfarm.evaluation.runner import evaluate
from toolfarm.llm.client import PROVIDERS, chat_model

_AGENTS = "reference, idle, command, openai/MODEL (any compatible endpoint) or anthropic/MODEL"
_BUDGET = Budget()


def _option(text: str, panel: str, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **rules)


def command(
    farm: Annotated[str, typer.Argument(help="A farm's folder, or the URL of one that is being served.")],
    agent: Annotated[str, typer.Option(help=f"One of {_AGENTS}.")],
    out: Annotated[Path, typer.Option(help="The run's folder. If it exists, only what is missing is run.")],
    suite: Annotated[Path | None, typer.Option(help="The tasks. A served farm's own are the default.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="Attempts at each task.")] = 1,
    task: Annotated[list[str] | None, typer.Option(help="Run only this task. May be repeated.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Run only the first so many tasks.")] = None,
    faults: Annotated[float | None, typer.Option(min=0, max=1, help="The share of calls that fail once.")] = None,
    token: Annotated[str | None, typer.Option(envvar="TOOLFARM_TOKEN", help="A served farm's token.")] = None,
    fail_under: Annotated[float, typer.Option(min=0, max=1, help="Exit with 1 below this pass rate.")] = 0,
    concurrency: Annotated[int, _option("Trials at once.", "Limits", min=1)] = 8,
    max_calls: Annotated[int, _option("Tool calls in a trial.", "Limits", min=1)] = _BUDGET.calls,
    timeout: Annotated[float, _option("Seconds for a trial, not counting retries.", "Limits")] = _BUDGET.seconds,
    program: Annotated[
        str | None,
        _option("What to run. It may use {prompt}, {mcp_config} and {mcp_url}.", "Command agents", "--command"),
    ] = None,
    model: Annotated[str | None, _option("The model, if --agent names only its provider.", "Models")] = None,
    base_url: Annotated[str | None, _option("The endpoint, such as http://localhost:8000/v1.", "Models")] = None,
    api: Annotated[str | None, _option("chat or responses. By default, responses at OpenAI only.", "Models")] = None,
    key_env: Annotated[str | None, _option("The key's variable, if not the provider's usual one.", "Models")] = None,
    option: Annotated[list[str] | None, _option("NAME=VALUE for each request, as in temperature=0.", "Models")] = None,
    system: Annotated[str | None, _option("A system prompt, put ahead of each task's context.", "Models")] = None,
    retries: Annotated[int, _option("Retries of a rate limit or an outage.", "Models", min=0)] = 5,
    user: Annotated[str | None, _option("A model to play the user where a task withholds facts.", "Models")] = None,
    user_base_url: Annotated[str | None, _option("That model's endpoint.", "Models")] = None,
    ray: RayAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Run an agent on a suite over MCP, each trial in an episode of its own, and report the result."""
    opened = None if "://" in farm else Farm.open(farm)
    tasks = read_suite(suite, opened) if suite else None
    name = f"{agent}/{model}" if model else agent
    if (name == "command") != (program is not None):
        raise RunError("--agent command and --command go together.", "Give both, or neither.")
    if program is not None:
        player: Agent = CommandAgent(program, hidden=filter(None, [token, suite, out]))
        # Any process can read this one's command line, which names the suite.
        setproctitle("toolfarm eval")
    elif name.partition("/")[0] in PROVIDERS:
        options = _request_options(option or ())
        player = ModelAgent(
            chat_model(name, base_url=base_url, options=options, key_variable=key_env, api=api, retries=retries), system
        )
    else:
        player = _scripted(name, tasks)
    with contextlib.ExitStack() as stack:
        run = evaluate(
            opened or stack.enter_context(FarmClient(farm, token=token)),
            tasks,
            player,
            out,
            trials=trials,
            only=task or (),
            limit=limit,
            concurrency=concurrency,
            budget=Budget(max_calls, timeout),
            user=chat_model(user, base_url=user_base_url, retries=retries) if user else None,
            faults=faults,
            suite_name=suite.name if suite else "",
            ray=ray,
            watch=stack.enter_context(_watching(out)),
        )
    _conclude(run, fail_under, as_json)


def _scripted(name: str, tasks: Sequence[Task] | None) -> Agent:
    if name == "idle":
        return IdleAgent()
    if name != "reference":
        raise RunError(f"There is no agent {name!r}.", f"Give --agent one of {_AGENTS}.")
    if tasks is None:
        raise RunError("The reference agent needs the tasks' solutions.", "Give --suite.")
    return ReferenceAgent(tasks)


def _request_options(pairs: Sequence[str]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise RunError(f"--option {pair!r} is not NAME=VALUE.", "Write it like temperature=0.")
        try:
            options[name] = json.loads(value)
        except ValueError:
            options[name] = value
    return options


@contextlib.contextmanager
def _watching(out: Path) -> Iterator[Any]:
    """Shows progress and each new kind of error, and says how to go on after an interruption."""
    counts, errors = Counter[bool | None](), set[str]()

    def watch(run: Run, trial: Trial | None) -> None:
        planned = len(run.plan.tasks) * run.plan.trials
        if trial is None:
            counts.update(earlier.passed for earlier in run.trials.values() if earlier.passed is not None)
            if counts:
                err.print(f"Resuming: {counts.total()} of {planned} trials are graded already.")
        else:
            counts[trial.passed] += 1
            if trial.error and trial.error not in errors and len(errors) < 5:
                errors.add(trial.error)
                err.print(f"{trial.task}: {trial.error}")
        show(f"{counts[True]} passed, {counts[False]} failed, {counts[None]} errored", counts.total(), planned)

    with progress() as show, contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # Ending as on Ctrl-C also ends the agents' processes.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        try:
            yield watch
        except KeyboardInterrupt:
            err.print(f"Stopped, with {counts.total()} trials saved in {out}. Run the same command to go on.")
            raise typer.Exit(130) from None


def _conclude(run: Run, fail_under: float, as_json: bool) -> None:
    summary = summarize(run)
    if as_json:
        print_json(asdict(summary))
        warn_of_the_farm([summary])
    else:
        print_summaries([summary])
    if not summary.complete:
        raise RunError(
            f"{summary.errored} of {summary.planned} trials ended in an error.", "Run the same command to retry them."
        )
    if summary.pass_rate < fail_under:
        raise RunError(
            f"The pass rate, {tables.rate(summary)}, is under {tables.percent(fail_under)}.",
            f"`toolfarm report {run.path} --html report.html` shows why each trial failed.",
        )
