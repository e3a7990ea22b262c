"""`toolfarm tasks --from-traces`."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from toolfarm.cli.output import out, print_json, print_table, progress
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import write_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.replay.report import counted
from toolfarm.synth.tasks.sessions.maker import tasks_from_traces


def make_suite(farm: Farm, suite: Path, excluded: Sequence[Task], as_json: bool) -> None:
    with progress() as advance:
        made = tasks_from_traces(farm, excluded, advance)
    if made.tasks:
        write_suite(suite, made.tasks, farm)
    sessions = len(made.tasks) + len(made.skipped)
    ranked = Counter(why.reason for why in made.skipped.values()).most_common()
    if as_json:
        skipped = {session: str(why) for session, why in made.skipped.items()}
        print_json({"sessions": sessions, "tasks": len(made.tasks), "suite": str(suite), "skipped": skipped})
    elif ranked:
        print_table(["no task, because (--json names them)", "sessions"], [(why, str(n)) for why, n in ranked])
    if not made.tasks:
        raise SuiteError(
            f"None of the {counted(sessions, 'session')} gave a task, mostly because {ranked[0][0]}.",
            "A session needs a user's message and a write that the farm is sure of. `toolfarm show FARM` has advice.",
        )
    if not as_json:
        out.print(f"\nWrote {counted(len(made.tasks), 'task')} from {counted(sessions, 'session')} to {suite}.")
        out.print("Each expects what the recorded agent did, right or wrong, so read them before you rely on them.")
        given = f"{shlex.quote(str(farm.path))} --suite {shlex.quote(str(suite))}"
        out.print(f"Next: `toolfarm eval {given} --agent AGENT --out run`.")
