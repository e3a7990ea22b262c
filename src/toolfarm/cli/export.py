"""`toolfarm export`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from toolfarm.cli.output import JsonFlag, out, print_json
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.evaluation.exports.harbor import export_harbor
from toolfarm.evaluation.exports.training import rollout_groups, trajectories, write_lines
from toolfarm.evaluation.run.records import Run

command = typer.Typer(no_args_is_help=True, help="Write training data from a run, or a suite as Harbor tasks.")

RunArgument = Annotated[Path, typer.Argument(help="A folder that eval wrote.")]
LinesOption = Annotated[Path, typer.Option("--out", help="The JSON Lines file to write.")]
DoubtfulFlag = Annotated[bool, typer.Option(help="Keep trials in which the farm guessed or missed a call.")]
ObjectsFlag = Annotated[
    bool, typer.Option("--object-arguments", help="Write calls' arguments as objects, for Hugging Face templates.")
]


@command.command("trajectories")
def _trajectories(
    run: RunArgument,
    path: LinesOption,
    doubtful: DoubtfulFlag = False,
    objects: ObjectsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Passing trials as `messages` and `tools`, for supervised training."""
    left_out = Counter[str]()
    lines = trajectories(Run.open(run), doubtful=doubtful, object_arguments=objects, left_out=left_out)
    _announce(write_lines(path, lines), "trajectories", path, as_json, left_out)


@command.command("rollouts")
def _rollouts(
    run: RunArgument,
    path: LinesOption,
    doubtful: DoubtfulFlag = True,
    objects: ObjectsFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Each task's trials as a group, with rewards and advantages, whole and by turn."""
    groups = rollout_groups(Run.open(run), doubtful=doubtful, object_arguments=objects)
    _announce(write_lines(path, groups), "groups", path, as_json, Counter())


@command.command("harbor")
def _harbor(
    farm: Annotated[Path, typer.Argument(help="The farm's folder.")],
    suite: Annotated[Path, typer.Option(help="The tasks.")],
    path: Annotated[Path, typer.Option("--out", help="A new folder, which gets one for each task.")],
    image: Annotated[str, typer.Option(help="The image built from toolfarm's Dockerfile.")] = "toolfarm",
    as_json: JsonFlag = False,
) -> None:
    """A suite as Harbor task folders."""
    opened = Farm.open(farm)
    _announce(
        len(export_harbor(opened, read_suite(suite, opened), path, image=image)), "tasks", path, as_json, Counter()
    )


def _announce(count: int, noun: str, path: Path, as_json: bool, left_out: Counter[str]) -> None:
    if as_json:
        print_json({"out": str(path), noun: count, "left_out": left_out})
        return
    out.print(f"Wrote {count} {noun} to {path}.")
    if left_out:
        out.print(f"Left out: {', '.join(f'{number} that {reason}' for reason, number in left_out.most_common())}.")
