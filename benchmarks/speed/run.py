"""Measure speed and memory beside peers, and print the tables of docs/performance.md."""

import argparse
import compileall
import glob
import os
import platform
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import building
import calls
import episodes
import memory
import startup

import toolfarm

PARTS = {module.__name__: module for module in (calls, episodes, memory, startup, building)}
PAYMENTS = Path(__file__).resolve().parents[1] / "fidelity" / "payments"


@dataclass
class Setup:
    scratch: Path
    recordings: Path
    built: Path | None
    fastmcp: Path | None
    short: bool

    @cached_property
    def farm(self):
        if self.built:
            return toolfarm.Farm.open(self.built)
        with toolfarm.parallel():
            learn, tools = self.recordings / "learn.jsonl.gz", self.recordings / "tools.json"
            return toolfarm.build(learn, self.scratch / "farm", tools=tools)

    @cached_property
    def traces(self):
        return list(toolfarm.read_traces([self.recordings / "exam.jsonl.gz"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "recordings",
        nargs="?",
        type=Path,
        default=PAYMENTS,
        help="a folder with learn.jsonl.gz and tools.json to build from, and exam.jsonl.gz to play",
    )
    parser.add_argument("--farm", type=Path, help="a farm that was built from them already")
    parser.add_argument("--fastmcp", type=Path, help="a Python that has fastmcp, httptools and uvloop")
    parser.add_argument("--short", action="store_true", help="in `memory`, play a read and a write of each episode")
    parser.add_argument("--only", action="append", choices=PARTS)
    options = parser.parse_args()
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    # The peers are installed with their bytecode, as toolfarm is from a wheel. A checkout may have none.
    for source in glob.glob(f"{toolfarm.__path__[0]}/**/*.py", recursive=True):
        compileall.compile_file(source, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(Path(scratch), options.recordings, options.farm, options.fastmcp, options.short)
        for name in options.only or PARTS:
            print(f"\n## {name} (load average {os.getloadavg()[0]:.1f})\n\n{PARTS[name].__doc__}\n")
            for number, row in enumerate(PARTS[name].measure(setup)):
                print(f"| {' | '.join(row)} |" + ("" if number else f"\n{'|---' * len(row)}|"), flush=True)


if __name__ == "__main__":
    main()
