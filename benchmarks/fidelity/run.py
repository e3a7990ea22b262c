"""Build a farm from each exam's learn episodes, and audit it on the exam episodes.

python benchmarks/fidelity/run.py [NAME...] [--learn N]

A name is an exam in this folder or in ../first-sight, or the path of a folder with the same files.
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
    # A stand-in for a credential would count as a wrong answer.
    keeping = toolfarm.Redactor(credentials=False)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        farm = toolfarm.build(learn, Path(scratch, "farm"), tools=exam / "tools.json", redactor=keeping)
        seconds = time.process_time() - started
        found = audit(farm, list(toolfarm.read_traces(exam / "exam.jsonl.gz"))).to_json()
        forecast = farm.report()["forecast"]["calls"] or 0
    return [*(100 * found[figure] for figure in FIGURES), 100 * forecast, seconds]


def main() -> None:
    folders = [HERE.with_name("first-sight"), HERE]
    known = {path.parent.name: path.parent for folder in folders for path in sorted(folder.glob("*/exam.jsonl.gz"))}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(known), help=", ".join(known))
    parser.add_argument("--learn", type=int, metavar="N", help="build from the first N episodes only")
    options = parser.parse_args()
    exams = [known.get(name, Path(name)) for name in options.names]
    for exam in exams:
        if not (exam / "exam.jsonl.gz").is_file():
            parser.error(f"{exam} is not an exam; choose from {', '.join(known)}")
    print("| exam | calls | episodes | silent | doubt | forecast | CPU s |\n" + "|---" * 7 + "|")
    for exam in exams:
        print(f"| {exam.name} |", *(f"{figure:.1f} |" for figure in score(exam, options.learn)), flush=True)


if __name__ == "__main__":
    main()
