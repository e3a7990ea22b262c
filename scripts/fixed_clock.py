"""Run a Python stdio server on a clock that starts at a fixed time and moves only when a message arrives.

    python fixed_clock.py 2026-03-02T09:00:00+00:00 SECONDS_PER_MESSAGE MODULE:FUNCTION [ARGUMENT...]

Servers that seed their data relative to today, or refuse dates in the past, then behave the same on any day.
With FIXED_IDS set, its random ids are the same on every run too.
It runs in the server's own virtual environment, which needs time-machine.
"""

import os
import pkgutil
import random
import sys
import threading
from datetime import datetime

import time_machine


def main() -> None:
    start, step, entry, *arguments = sys.argv[1:]
    sys.argv = [entry, *arguments]
    if "FIXED_IDS" in os.environ:
        os.urandom = random.Random(0).randbytes
    clock = time_machine.travel(datetime.fromisoformat(start), tick=False).start()
    # Imported before the first message can move the clock, since a server may seed its data on import.
    serve = pkgutil.resolve_name(entry)
    client = os.dup(0)
    reader, writer = os.pipe()
    os.dup2(reader, 0)

    def relay() -> None:
        with open(client, "rb") as messages, open(writer, "wb") as server:
            for message in messages:
                clock.shift(float(step))
                server.write(message)
                server.flush()

    threading.Thread(target=relay, daemon=True).start()
    serve()


if __name__ == "__main__":
    main()
