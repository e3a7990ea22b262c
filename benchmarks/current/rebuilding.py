"""The CPU time of adding a tenth more recordings with `rebuild`, beside that of building from them all.

python benchmarks/current/rebuilding.py FOLDER...

A folder holds learn.jsonl.gz and tools.json, as those of benchmarks/fidelity do.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import toolfarm


def measure(folder: Path, scratch: Path) -> str:
    def read() -> list[toolfarm.Trace]:
        return list(toolfarm.read_traces(folder / "learn.jsonl.gz"))

    tools, cut = folder / "tools.json", len(read()) * 10 // 11
    toolfarm.build(read()[:cut], scratch / "kept", tools=tools)
    new, everything = read()[cut:], read()
    started = time.process_time()
    done = toolfarm.rebuild(scratch / "kept", new)
    between = time.process_time()
    toolfarm.build(everything, scratch / "whole", tools=tools)
    part, whole = between - started, time.process_time() - between
    again = "; ".join(done.learning.relearned.values()) or "nothing"
    return f"| {folder.name} | {cut} + {len(new)} | {whole:.1f} | {part:.1f} | {part / whole:.0%} | {again} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    folders = parser.parse_args().folders
    print(
        "| recordings | episodes | build, CPU s | rebuild, CPU s | share | learned again |\n|---|---|---|---|---|---|"
    )
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch, toolfarm.parallel(1):
            print(measure(folder, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
