"""How well a farm answers new chores about today's records: as built, with --start end, and once filled.

pip install roundup==2.6.0
python benchmarks/current/today.py

Forty sessions use one real tracker, and look mostly at its newest issues. Thirty new chores are then recorded, each on
a copy of the tracker as those left it, and about any of its issues. Last, the sessions time a rebuild.
"""

from __future__ import annotations

import json
import random
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from rebuilding import HEADER, measure

import toolfarm
from toolfarm.replay.live import LiveServer
from toolfarm.replay.trace import result_text
from toolfarm.synth.compare import agreement
from toolfarm.synth.explore.fill import fill

TOPICS = ["backups", "invoices", "the mobile app", "dark mode", "webhooks", "the audit log"]


def chore(name: str, server: LiveServer, draw: random.Random, pages: list[int]) -> toolfarm.Trace:
    calls = []

    def call(tool: str, **arguments: Any) -> Any:
        calls.append(toolfarm.Call(tool, arguments, server.call(tool, arguments), "tracker"))
        return json.loads(result_text(calls[-1].result))

    page = draw.choice(pages)
    issue = draw.choice(call("list_issues", **{"page": page} if page > 1 else {}))
    if draw.random() < 0.4:
        call("get_issue", issue_id=issue["id"])
    if draw.random() < 0.4:
        call("get_user", user_id=issue["assignedto"]["id"])
    change = draw.choice([{"status": draw.choice("3568")}, {"assignedto": str(draw.randint(3, 14))}])
    call("update_issue", issue_id=issue["id"], **change)
    if draw.random() < 0.4:
        title, priority = f"Follow up on {draw.choice(TOPICS)}", str(draw.randint(1, 5))
        call("create_issue", title=title, priority=priority, assignedto=issue["assignedto"]["id"])
    if draw.random() < 0.25:
        call("list_issues")
    return toolfarm.Trace(name, calls, {"tracker": server.tools})


def copy(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def report(label: str, farm: toolfarm.Farm, chores: list[toolfarm.Trace]) -> None:
    episodes = [[one.exact for one in episode] for episode in agreement(farm, chores, farm.traces())]
    calls = [exact for episode in episodes for exact in episode]
    print(f"| {label} | {sum(calls)} of {len(calls)} | {sum(map(all, episodes))} of {len(episodes)} |", flush=True)


def main(scratch: Path) -> None:
    draw, live = random.Random(0), scratch / "tracker/db/db"
    with LiveServer([sys.executable, str(Path(__file__).with_name("tracker.py")), str(scratch / "tracker")]) as server:
        sessions = [chore(f"session-{number}", server, draw, [1, 1, 1, 2]) for number in range(40)]
        copy(live, scratch / "today")
        chores = []
        for number in range(30):
            chores.append(chore(f"chore-{number}", server, draw, [1, 2, 3, 4, 5, 6, 7]))
            copy(scratch / "today", live)
        print("| farm | calls right | chores right |\n|---|---|---|")
        report("as built", toolfarm.build(sessions, scratch / "first"), chores)
        farm = toolfarm.rebuild(shutil.copytree(scratch / "first", scratch / "end"), start="end").farm
        report("with `--start end`", farm, chores)
        filled = fill(server, farm)
        assert filled.rebuilt
        report(f"and filled, with {filled.calls.total()} calls", filled.rebuilt.farm, chores)
    with toolfarm.parallel(1):
        print("", HEADER, sep="\n")
        measure("tracker", sessions, None, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
