"""Recording a server that speaks over standard input and output."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from toolfarm.errors import ServerError
from toolfarm.replay import limits
from toolfarm.replay.record.recorder import Recorder
from toolfarm.replay.redaction.credentials import is_secret

_GRACE_SECONDS = 3


def record_stdio(command: Sequence[str], recorder: Recorder) -> int:
    """Runs a server on this process's standard input and output, byte for byte, and returns its exit status."""
    try:
        # On Windows only `which` finds the scripts, such as npx.cmd, that most servers start from.
        program = shutil.which(command[0]) or command[0]
        server = subprocess.Popen([program, *command[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise ServerError(
            f"The server {command[0]!r} cannot be started: {error.strerror}.",
            "Check the command after `--`. Desktop clients often need its full path.",
        ) from None
    assert server.stdin and server.stdout
    recorder.watch(value for name, value in os.environ.items() if is_secret(name, ""))
    exchange = recorder.connect()
    # Streams of our own, since Python cannot shut down while a thread is blocked on sys.stdin.
    client_out, client_in = os.fdopen(0, "rb", closefd=False), os.fdopen(1, "wb", closefd=False)
    requests = _pump(client_out, server.stdin, lambda line: recorder.from_client(exchange, line))
    responses = _pump(server.stdout, client_in, lambda line: recorder.from_server(exchange, line))
    with _passing_signals(server):
        requests.start()
        responses.start()
        status = server.wait()
        # A process that the server left behind may hold the pipe open for good.
        responses.join(_GRACE_SECONDS)
        recorder.close()
    return 128 - status if status < 0 else status


def _pump(source: IO[bytes], sink: IO[bytes], observe: Callable[[bytes], None]) -> threading.Thread:
    longest = limits.max_record()

    def run() -> None:
        with contextlib.suppress(OSError), source, sink:
            while line := source.readline(longest):
                observe(line)
                sink.write(line)
                sink.flush()

    return threading.Thread(target=run, daemon=True)


@contextlib.contextmanager
def _passing_signals(server: subprocess.Popen[bytes]) -> Iterator[None]:
    """A client stops its server with a signal, which is meant for the real one."""

    def forward(number: int, _: object) -> None:
        server.send_signal(number if os.name == "posix" else signal.SIGTERM)
        timer = threading.Timer(_GRACE_SECONDS, server.kill)
        timer.daemon = True
        timer.start()

    on_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM) if on_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
