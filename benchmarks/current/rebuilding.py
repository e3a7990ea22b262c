"""The CPU time of adding a tenth more recordings with `rebuild`, beside that of the build before it.

python benchmarks/current/rebuilding.py FOLDER... [--episodes N]

A folder holds learn.jsonl.gz, exam.jsonl.gz and tools.json, as those of benchmarks/fidelity do. The share of the exam's
calls that the farm gets right is given before and after.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import toolfarm
import toolfarm.synth.rebuild  # Loaded now, so that no import is timed.
from toolfarm.evaluation.audit import audit

COLUMNS = ["recordings", "episodes", "build, CPU s", "rebuild, CPU s", "share", "exam calls", "learned again"]
HEADER = f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"


def measure(name: str, traces: list[toolfarm.Trace], folder: Path | None, scratch: Path) -> tuple[float, float]:
    """Prints a row, and returns both times."""
    cut, tools = len(traces) * 10 // 11, folder and folder / "tools.json"
    exam = list(toolfarm.read_traces(folder / "exam.jsonl.gz")) if folder else []
    # A stand-in for a credential would count as a wrong answer.
    keeping = toolfarm.Redactor(credentials=False)
    started = time.process_time()
    farm = toolfarm.build(traces[:cut], scratch / "farm", tools=tools, redactor=keeping)
    whole, before = time.process_time() - started, _score(farm, exam)
    started = time.process_time()
    done = toolfarm.rebuild(farm, traces[cut:])
    part, after = time.process_time() - started, _score(done.farm, exam)
    again = "; ".join(done.learning.relearned.values()) or "nothing"
    again += " (not mended)" * bool(done.learning.unmended)
    cells = [name, f"{cut} + {len(traces) - cut}", f"{whole:.1f}", f"{part:.1f}", f"{part / whole:.0%}"]
    print("|", " | ".join([*cells, f"{before} → {after}", again]), "|", flush=True)
    return whole, part


def _score(farm: toolfarm.Farm, exam: list[toolfarm.Trace]) -> str:
    return f"{100 * audit(farm, exam).to_json()['exact']:.1f}" if exam else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--episodes", type=int, metavar="N", help="use only the first N episodes")
    options = parser.parse_args()
    print(HEADER)
    times = []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as scratch, toolfarm.parallel(1):
            traces = list(islice(toolfarm.read_traces(folder / "learn.jsonl.gz"), options.episodes))
            times.append(measure(folder.name, traces, folder, Path(scratch)))
    whole, part = map(sum, zip(*times))
    print(f"| all | | {whole:.1f} | {part:.1f} | {part / whole:.0%} | | |")


if __name__ == "__main__":
    main()
