"""Make environments/bundled/recordings.jsonl.gz by running the errands through `toolfarm record`.

    python scripts/servers.py install
    python scripts/record_bundled.py

Other seeds give other episodes from the same world, such as a held-out set:

    python scripts/record_bundled.py --first 1000 --count 50 --out held-out.jsonl.gz
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from errands import play
from servers import SCRIPTS, SERVERS, Caller, connect

from toolfarm.replay.reading import read_traces, write_traces
from toolfarm.replay.trace import Trace
from toolfarm.synth.prepare.continuity import find_worlds

BUNDLED = SCRIPTS.parent / "environments/bundled/recordings.jsonl.gz"


def ask(callers: dict[str, Caller], episode: str, service: str, tool: str, arguments: dict[str, Any]) -> Any:
    """The decoded answer to a call, or None if `isError` is set."""
    result = callers[service](tool, arguments, meta={"toolfarm/episode": episode})
    if result.is_error:
        return None
    try:
        value = result.structured_content or json.loads(result.content[0].text)
    except ValueError:
        return result.content[0].text
    return value["result"] if list(value) == ["result"] else value


def record(seeds: range, out: Path) -> None:
    with ExitStack() as stack:
        callers = {}
        for name, server in SERVERS.items():
            server.reset()
            recorder = [str(Path(sys.executable).with_name("toolfarm")), "record", "--out", str(out), "--service", name]
            callers[name] = stack.enter_context(connect([*recorder, "--", *server.command()], server.environment()))
        for seed in seeds:
            for server in SERVERS.values():
                server.reset()
            play(partial(ask, callers, f"office-{seed:03}"), seed)


def trimmed(traces: list[Trace]) -> list[Trace]:
    """Keep one copy of the instructions and of the definitions of the tools that were called."""
    called = {(call.service, call.tool) for trace in traces for call in trace.calls}
    offered = {service: tools for trace in traces for service, tools in trace.tools.items()}
    episodes = [Trace(trace.id, trace.calls) for trace in traces if trace.calls]
    episodes[0].tools = {name: [tool for tool in offered[name] if (name, tool["name"]) in called] for name in SERVERS}
    episodes[0].instructions = {service: text for trace in traces for service, text in trace.instructions.items()}
    return episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first episode's seed")
    parser.add_argument("--count", type=int, default=150, help="how many episodes")
    parser.add_argument("--out", type=Path, default=BUNDLED)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        raw = Path(scratch, "traces.jsonl")
        record(range(options.first, options.first + options.count), raw)
        episodes = trimmed(list(read_traces(raw)))
    if unreset := [
        name for name, found in find_worlds(episodes, episodes[0].tools).assumed.items() if found != "reset"
    ]:
        sys.exit(f"The episodes of {', '.join(unreset)} do not all start from one world. Check the reset.")
    write_traces(episodes, options.out)
    print(f"{len(episodes)} episodes, {sum(len(episode.calls) for episode in episodes)} calls, in {options.out}")


if __name__ == "__main__":
    main()
