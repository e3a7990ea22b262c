"""Imports a large JSON Lines file, and prints the time and peak memory beside a plain JSON copy of the same file.

python benchmarks/import_traces.py [--megabytes 1024]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from toolfarm.replay.reading import read_traces
from toolfarm.replay.trace import result_text

RECORDINGS = Path(__file__).resolve().parents[1] / "environments/bundled/recordings.jsonl.gz"
COPY = """
import json, sys
with open(sys.argv[1]) as lines, open(sys.argv[2], "w") as out:
    for line in lines:
        out.write(json.dumps(json.loads(line)) + "\\n")
"""


def as_messages(calls):
    messages = []
    for number, (tool, arguments, output) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": output})
    return messages


def write_log(path, size):
    """The bundled episodes over and over as OpenAI chat messages. One in a hundred logs in with a new password."""
    episodes = [
        as_messages(
            (f"mcp__{call.service}__{call.tool}", call.arguments, result_text(call.result)) for call in trace.calls
        )
        for trace in read_traces(RECORDINGS)
    ]
    draw, calls = random.Random(0), 0
    with path.open("wb") as log:
        while log.tell() < size:
            messages = draw.choice(episodes)
            if draw.random() < 0.01:
                messages = as_messages([("login", {"password": draw.randbytes(8).hex()}, "ok")]) + messages
            log.write(json.dumps({"id": f"e{calls}", "messages": messages}).encode() + b"\n")
            calls += len(messages) // 2
    return calls


def measure(*command):
    """The command's output, CPU seconds and peak resident megabytes."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env={**os.environ, "TOOLFARM_REDACTION_KEY": "k"}
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "log.jsonl"), Path(folder, "out.jsonl")
        calls = write_log(log, megabytes << 20)
        print(f"{megabytes:,} MB, {calls:,} calls\n\n| | CPU seconds | MB/s | peak memory, MB |\n|---|--:|--:|--:|")
        for name, command in {
            "`toolfarm import`": ["-m", "toolfarm", "import", log, "--out", out, "--json"],
            "`json.loads` and `json.dumps` of each line": ["-c", COPY, log, out],
        }.items():
            output, seconds, peak = measure(sys.executable, *command)
            if output and json.loads(output)["calls"] != calls:
                raise SystemExit(f"Calls were lost: {output.decode()}")
            print(f"| {name} | {seconds:.0f} | {megabytes / seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
