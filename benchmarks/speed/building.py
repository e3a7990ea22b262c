"""The time to build from the usual number of recordings, and from ten times as many, all of them different."""

import os
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

from toolfarm.replay.reading import write_traces

SHOP = Path(__file__).resolve().parents[2] / "tests" / "shop.py"


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(setup):
    record = runpy.run_path(str(SHOP))["record"]
    yield "episodes", "calls", "--jobs", "seconds", "CPU seconds"
    for count, jobs in [(300, os.cpu_count()), (3000, os.cpu_count()), (3000, 1)]:
        traces, path = record(count), setup.scratch / "traces.jsonl"
        write_traces(traces, path)
        began, cpu = time.perf_counter(), children_cpu()
        command = [sys.executable, "-m", "toolfarm", "build", path, "--out", setup.scratch / "built", f"--jobs={jobs}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, calls = time.perf_counter() - began, sum(len(trace.calls) for trace in traces)
        yield f"{count:,}", f"{calls:,}", str(jobs), f"{seconds:.1f}", f"{children_cpu() - cpu:.1f}"
