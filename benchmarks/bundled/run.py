"""Audit farms of the bundled servers on held-out episodes that scripts/errands.py played.

    python benchmarks/bundled/run.py                      the farm of the bundled recordings
    python benchmarks/bundled/run.py --transfer           the same, then its suite's references on the real servers
    python benchmarks/bundled/run.py --explore NAME...    farms that `toolfarm explore` makes from no traces

The last two need the real servers: python scripts/servers.py install
"""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import toolfarm
from toolfarm.synth.compare import Compared, agreement
from toolfarm.synth.tasks.bundled import bundled_suite, finish_bundled

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RECORDINGS = ROOT / "environments/bundled/recordings.jsonl.gz"
SERVERS = [sys.executable, str(ROOT / "scripts/servers.py")]


def figures(compared: list[Compared]) -> str:
    shares = (sum(getattr(one, mark) for one in compared) / len(compared) for mark in ("exact", "doubted"))
    return " | ".join([str(len(compared)), *(f"{100 * share:.1f}" for share in shares)])


def server(action: str, name: str) -> str:
    return shlex.join([*SERVERS, action, name])


def bundled(farm: toolfarm.Farm, held_out: list[toolfarm.Trace]) -> None:
    compared = [one for episode in agreement(farm, held_out) for one in episode]
    print("| server | held-out calls | exact | doubt |\n|---|---|---|---|")
    for name in sorted({one.call.service for one in compared}):
        print(f"| {name} | {figures([one for one in compared if one.call.service == name])} |")
    print(f"| all | {figures(compared)} |\n", flush=True)


def transfer(farm: toolfarm.Farm, names: list[str], scratch: Path, pro: bool) -> None:
    options = ["--suite", bundled_suite(farm, scratch, pro=pro), "--allow-writes", "--keep-running"]
    for name in names:
        options += ["--reference", f"{name}={server('start', name)}"]
        options += ["--reference-reset", f"{name}={server('reset', name)}"]
    subprocess.run([sys.executable, "-m", "toolfarm", "audit", farm.path, *options], check=True)


def explored(name: str, held_out: list[toolfarm.Trace], scratch: Path, seed: int, budget: int) -> None:
    """It is given the names of the tools that the errands use, and nothing else of them."""
    own = [toolfarm.Trace(trace.id, [call for call in trace.calls if call.service == name]) for trace in held_out]
    tools = sorted({call.tool for trace in own for call in trace.calls})
    options = ["--out", scratch / f"{name}.jsonl", "--farm", scratch / name, "--service", name, "--seed", str(seed)]
    options += ["--allow-writes", "--reset", server("reset", name), "--keep-running", "--json"]
    options += ["--budget", str(budget)]
    options += [word for tool in tools for word in ("--only", tool)]
    command = [sys.executable, "-m", "toolfarm", "explore", *options, "--", *SERVERS, "start", name]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    compared = [one for episode in agreement(toolfarm.Farm.open(scratch / name), own) for one in episode]
    estimate = 100 * report["checks"][-1]["agreement"]
    print(f"| {name} | {report['calls']} | {estimate:.1f} | {figures(compared)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--explore", nargs="+", default=[], metavar="NAME", help="explore these servers")
    parser.add_argument("--transfer", action="store_true", help="try the bundled suite on the real servers")
    parser.add_argument("--pro", action="store_true", help="with --transfer, the Pro suite on the finished farm")
    parser.add_argument("--farm", type=Path, help="a farm of the bundled recordings that is already built")
    parser.add_argument("--seed", type=int, default=0, help="for exploring")
    parser.add_argument("--budget", type=int, default=2000, help="calls for exploring each server")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="make this folder, and leave what is built in it")
    options = parser.parse_args()
    held_out = list(toolfarm.read_traces(HERE / "held-out.jsonl.gz"))
    known = sorted({call.service for trace in held_out for call in trace.calls})
    if not set(options.explore) <= set(known):
        parser.error(f"choose servers from {', '.join(known)}")
    with tempfile.TemporaryDirectory() as scratch:
        if options.keep:
            options.keep.mkdir()
        folder = options.keep or Path(scratch)
        if not options.explore:
            farm = toolfarm.Farm.open(options.farm) if options.farm else toolfarm.build(RECORDINGS, folder / "farm")
            bundled(farm, held_out)
            if options.transfer:
                transfer(finish_bundled(farm) if options.pro else farm, known, folder, options.pro)
            return
        print("| server | calls made | its last check | held-out calls | exact | doubt |\n|---|---|---|---|---|---|")
        for name in options.explore:
            explored(name, held_out, folder, options.seed, options.budget)


if __name__ == "__main__":
    main()
