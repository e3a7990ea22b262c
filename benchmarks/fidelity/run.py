"""Build a farm from each exam's learn episodes, and audit it on the exam episodes.

python benchmarks/fidelity/run.py [NAME...] [--learn N]

A name is an exam in this folder, or the path of a folder with the same files.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import toolfarm
from toolfarm.evaluation.audit import audit

HERE = Path(__file__).resolve().parent
FIGURES = ("exact", "episodes", "silent", "doubt")


def score(exam: Path, limit: int | None) -> list[float]:
    """The figures as percentages, then the build's CPU seconds."""
    learn = list(islice(toolfarm.read_traces(exam / "learn.jsonl.gz"), limit))
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        farm = toolfarm.build(learn, Path(scratch, "farm"), tools=exam / "tools.json")
        seconds = time.process_time() - started
        found = audit(farm, list(toolfarm.read_traces(exam / "exam.jsonl.gz"))).to_json()
    return [*(100 * found[figure] for figure in FIGURES), seconds]


def main() -> None:
    known = sorted(path.parent.name for path in HERE.glob("*/exam.jsonl.gz"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=known, help=", ".join(known))
    parser.add_argument("--learn", type=int, metavar="N", help="build from the first N episodes only")
    options = parser.parse_args()
    exams = [HERE / name if name in known else Path(name) for name in options.names]
    for exam in exams:
        if not (exam / "exam.jsonl.gz").is_file():
            parser.error(f"{exam} is not an exam; choose from {', '.join(known)}")
    print("| exam | calls | episodes | silent | doubt | build, CPU s |\n|---|---|---|---|---|---|")
    for exam in exams:
        print(f"| {exam.name} |", *(f"{figure:.1f} |" for figure in score(exam, options.learn)), flush=True)


if __name__ == "__main__":
    main()
