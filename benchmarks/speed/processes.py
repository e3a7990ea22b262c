"""Servers under measurement, each in a process of its own."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil


class Server:
    def __init__(self, process, port):
        self.process, self.port = psutil.Process(process.pid), port
        self.launched = time.perf_counter()

    def cpu(self):
        """Seconds used so far, by all of its threads."""
        if sys.platform == "linux":
            # The id that clock_getcpuclockid(3) gives. It counts in nanoseconds, where /proc counts in hundredths.
            return time.clock_gettime(~self.process.pid << 3 | 2)
        return sum(self.process.cpu_times()[:2])

    def megabytes(self):
        return self.process.memory_info().rss / 1e6


@contextlib.contextmanager
def started(*command):
    """The command with a free port added to it, once that port takes connections."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            server = Server(process, port)
            while True:
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                if process.poll() is not None:
                    raise RuntimeError(f"{command} ended before it listened")
                time.sleep(0.01)
            yield server
        finally:
            process.kill()


@contextlib.contextmanager
def farm_server(farm, *flags, state=None):
    """`toolfarm serve`, always with durability on."""
    with tempfile.TemporaryDirectory() as temporary:
        state = state or temporary
        command = sys.executable, "-m", "toolfarm", "serve", farm, "--state-dir", state, "--log-level", "warning"
        with started(*command, *flags, "--port") as server:
            yield server


def peer_server(name, python=None, tools=1):
    return started(python or sys.executable, Path(__file__).with_name("peers.py"), name, tools)
