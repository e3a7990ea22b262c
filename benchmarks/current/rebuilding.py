"""The CPU time of adding a tenth more recordings with `rebuild`, beside that of the build before it.

python benchmarks/current/rebuilding.py FOLDER... [--episodes N]

A folder holds learn.jsonl.gz and tools.json, as those of benchmarks/fidelity do.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import toolfarm
import toolfarm.synth.rebuild  # Loaded now, so that no import is timed.


def measure(folder: Path, limit: int | None, scratch: Path) -> str:
    traces = list(islice(toolfarm.read_traces(folder / "learn.jsonl.gz"), limit))
    cut = len(traces) * 10 // 11
    started, new = time.process_time(), traces[cut:]
    farm = toolfarm.build(traces[:cut], scratch / "farm", tools=folder / "tools.json")
    between = time.process_time()
    done = toolfarm.rebuild(farm, new)
    whole, part = between - started, time.process_time() - between
    again = "; ".join(done.learning.relearned.values()) or "nothing"
    return f"| {folder.name} | {cut} + {len(new)} | {whole:.1f} | {part:.1f} | {part / whole:.0%} | {again} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--episodes", type=int, metavar="N", help="use only the first N episodes")
    options = parser.parse_args()
    print(
        "| recordings | episodes | build, CPU s | rebuild, CPU s | share | learned again |\n|---|---|---|---|---|---|"
    )
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as scratch, toolfarm.parallel(1):
            print(measure(folder, options.episodes, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
