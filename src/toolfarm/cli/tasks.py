"""`toolfarm tasks`."""

from __future__ import annotations

import shlex
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from toolfarm.cli import tasks_from_plans, tasks_from_traces
from toolfarm.cli.output import JsonFlag, out, print_json, print_table, progress
from toolfarm.cli.parallel_options import Jobs, RayAddress
from toolfarm.common.values import JsonObject
from toolfarm.distributed.pools import parallel
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite, write_suite
from toolfarm.errors import SuiteError
from toolfarm.llm.client import chat_model
from toolfarm.synth.tasks.authoring.compiling import read_profile
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.synthesis import Synthesis, synthesize
from toolfarm.synth.tasks.wording.rewriting import rewrite


def _shape(text: str, **rules: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="The shape of tasks", **rules)


def _plans(text: str, **rules: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Plans", **rules)


def _models(text: str, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Models: openai/MODEL or anthropic/MODEL", **rules)


def command(
    farm: Annotated[Path, typer.Argument(help="A farm's folder.")],
    suite: Annotated[Path | None, typer.Option("--out", metavar="SUITE", help="The file to write.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="How many tasks: 50, or with --plans 4 for each.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same suite.")] = 0,
    pro: Annotated[bool, typer.Option("--pro", help="Hard tasks that state a goal and hold traps.")] = False,
    from_traces: Annotated[
        bool, typer.Option("--from-traces", help="A task of each recorded session, in the user's own words.")
    ] = False,
    exclude: Annotated[
        list[Path] | None, typer.Option(metavar="SUITE", help="Share no task with this suite. May be repeated.")
    ] = None,
    author: Annotated[Path | None, _plans("Write a folder in which to author plans.", metavar="DIR")] = None,
    plans: Annotated[Path | None, _plans("Compile the plans in this folder.", metavar="DIR")] = None,
    profile: Annotated[Path | None, _plans("A corrected profile, for --pro.", metavar="FILE", exists=True)] = None,
    planner: Annotated[
        str | None, _models("Writes plans into the --author folder: 10, or --count.", "--model", metavar="MODEL")
    ] = None,
    min_steps: Annotated[int | None, _shape("The fewest calls in a reference.", min=1)] = None,
    max_steps: Annotated[int | None, _shape("The most calls in a reference.", min=1)] = None,
    environments: Annotated[int | None, _shape("The most environments in a task: 3, or 6 with --pro.", min=1)] = None,
    cross: Annotated[
        float | None, _shape("The pull towards other environments: 0.4, or 0.6 with --pro.", min=0, max=1)
    ] = None,
    questions: Annotated[
        float | None, _shape("The share of tasks that change nothing: 0.1, or 0.12 with --pro.", min=0, max=1)
    ] = None,
    faults: Annotated[float, _shape("The share of calls that fail once, in every task.", min=0, max=1)] = 0,
    model: Annotated[str | None, _models("Rewords the requests.", "--rewrite", metavar="MODEL")] = None,
    base_url: Annotated[str | None, _models("The endpoint, such as http://localhost:8000/v1.")] = None,
    key_env: Annotated[str | None, _models("The key's variable, if not the provider's usual one.")] = None,
    jobs: Jobs = None,
    ray: RayAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Synthesize a suite of verified tasks. If the farm has too few, write those and exit with 1."""
    opened = Farm.open(farm)
    settings = Settings(pro, min_steps, max_steps, environments, cross, questions, faults)
    excluded = [task for path in exclude or () for task in read_suite(path)]
    if sum(map(bool, (pro, from_traces, author, plans))) > 1 or (planner and not author) or (profile and not pro):
        hint = "Choose one of --pro, --from-traces, --author and --plans. --model needs --author, and --profile --pro."
        raise SuiteError("These options do not go together.", hint)
    if author and (suite or model or settings != Settings()):
        raise SuiteError("--author only writes a folder.", "Compile it afterwards, with --plans DIR --out SUITE.")
    if author:
        writer = chat_model(planner, base_url=base_url, key_variable=key_env) if planner else None
        return tasks_from_plans.make_folder(opened, author, writer, count, as_json)
    if suite is None:
        raise SuiteError("There is no file to write the suite to.", "Give --out SUITE.")
    if suite.is_dir() or any(path.resolve() == suite.resolve() for path in exclude or ()):
        raise SuiteError(f"{suite} is a folder, or the excluded suite.", "Give --out another file.")
    if from_traces:
        if settings != Settings() or model:
            raise SuiteError("--from-traces takes the sessions as they are.", "Give it only --out and --exclude.")
        return tasks_from_traces.make_suite(opened, suite, excluded, as_json)
    if plans:
        if settings != Settings(faults=faults) or model:
            raise SuiteError(
                "Plans say how their tasks go.", "Give --plans only --count, --seed, --exclude and --faults."
            )
        with parallel(jobs, ray=ray):
            outcomes = tasks_from_plans.make_suite(opened, plans, suite, count, seed, excluded, faults)
        return tasks_from_plans.report(outcomes, suite, count, as_json)
    count, corrected = count or 50, read_profile(profile, opened) if profile else None
    writer = chat_model(model, base_url=base_url, key_variable=key_env) if model else None
    dropped = Counter[str]()
    with progress() as advance:
        with parallel(jobs, ray=ray):
            made = synthesize(
                opened, count, seed=seed, settings=settings, exclude=excluded, profile=corrected, progress=advance
            )
        if not made.tasks:
            raise SuiteError(f"{farm} gave no task that passes the gate.", made.limit or "")
        write_suite(suite, made.tasks, opened)
        if writer is not None:
            reworded, dropped = rewrite(opened, made.tasks, writer, advance)
            write_suite(suite, reworded, opened)
    summary = _summary(made) | {"suite": str(suite)}
    if writer is not None:
        summary |= {"reworded": len(made.tasks) - dropped.total(), "rewordings_dropped": dict(dropped.most_common())}
    if as_json:
        print_json(summary)
    else:
        _print(summary)
        out.print(f"\nNext: `toolfarm serve {shlex.quote(str(farm))} --suite {shlex.quote(str(suite))}`.")
    if made.limit is not None:
        raise SuiteError(f"Only {len(made.tasks)} of {count} tasks could be made. They are in {suite}.", made.limit)


def _summary(made: Synthesis) -> JsonObject:
    return {
        "asked": made.asked,
        "tasks": len(made.tasks),
        "steps": round(fmean(len(task.reference) for task in made.tasks), 1),
        "writes": round(fmean(sum(step.write for step in task.reference) for task in made.tasks), 1),
        "patterns": dict(Counter(name for task in made.tasks for name in task.patterns).most_common()),
        "rejected": dict(made.rejected.most_common()),
        "limit": made.limit,
    }


def _print(summary: JsonObject) -> None:
    out.print(
        f"Wrote {summary['tasks']} verified tasks to {summary['suite']}: "
        f"{summary['steps']} steps and {summary['writes']} writes on average."
    )
    if "reworded" in summary:
        out.print(f"The model reworded {summary['reworded']} of them.")
    tables = {
        "patterns": "tasks that have",
        "rejected": "drafts dropped on the way (this is normal)",
        "rewordings_dropped": "rewording dropped because",
    }
    for key, heading in tables.items():
        if summary.get(key):
            out.print()
            print_table([heading, "count"], [(name, str(number)) for name, number in summary[key].items()])
