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

HEADER = "| recordings | episodes | build, CPU s | rebuild, CPU s | share | learned again |\n|---|---|---|---|---|---|"


def measure(name: str, traces: list[toolfarm.Trace], tools: Path | None, scratch: Path) -> tuple[float, float]:
    cut = len(traces) * 10 // 11
    started, new = time.process_time(), traces[cut:]
    farm = toolfarm.build(traces[:cut], scratch / "farm", tools=tools)
    between = time.process_time()
    done = toolfarm.rebuild(farm, new)
    whole, part = between - started, time.process_time() - between
    again = "; ".join(done.learning.relearned.values()) or "nothing"
    print(f"| {name} | {cut} + {len(new)} | {whole:.1f} | {part:.1f} | {part / whole:.0%} | {again} |", flush=True)
    return whole, part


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
            times.append(measure(folder.name, traces, folder / "tools.json", Path(scratch)))
    whole, part = map(sum, zip(*times))
    print(f"| all | | {whole:.1f} | {part:.1f} | {part / whole:.0%} | |")


if __name__ == "__main__":
    main()
