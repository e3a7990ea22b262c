"""`toolfarm serve`: a process that serves until it is told to stop, with further workers if it is asked for them."""

from __future__ import annotations

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from toolfarm.environments.farm import Farm
from toolfarm.environments.task import Task
from toolfarm.errors import ServerError, ToolfarmError
from toolfarm.server.logs import log, log_to_stderr, logger
from toolfarm.server.settings import Settings, http_url
from toolfarm.server.worker import DRAIN_SECONDS, FarmLike, SuiteLike, Worker, listen, load

_SPAWN = multiprocessing.get_context("spawn")
_RESTART_PAUSE = 1.0


def serve(
    farm: FarmLike,
    suite: SuiteLike = None,
    settings: Settings | None = None,
    *,
    workers: int = 1,
    on_ready: Callable[[Worker], object] = lambda _: None,
) -> None:
    """Serve from the main thread until SIGINT or SIGTERM. Worker n listens on the nth port after `settings.port`."""
    settings = settings or Settings()
    if workers < 1 or settings.port + workers > 65536:
        raise ServerError(f"Cannot run {workers} workers from port {settings.port}.", "Check --workers and --port.")
    opened, tasks = load(farm, suite)
    with contextlib.ExitStack() as stack:
        ports = [settings.port and settings.port + index for index in range(workers)]
        listeners = [stack.enter_context(listen(settings.host, port)) for port in ports]
        urls = [http_url(settings.host, listener.getsockname()[1]) for listener in listeners]
        first = Worker(opened, tasks, settings, listeners[0], 0, urls)
        stack.enter_context(_tuned_and_stopped_by_signals(first))
        children = [
            stack.enter_context(_Child((opened, tasks, settings, listeners[index], index, urls)))
            for index in range(1, workers)
        ]
        for child in children:
            child.supervise()
        first.run(lambda: on_ready(first))


@contextlib.contextmanager
def _tuned_and_stopped_by_signals(worker: Worker) -> Iterator[None]:
    if sys.platform != "win32":
        import resource

        # Thousands of clients each hold a connection, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard if hard > 0 else 10_240), hard))
    # What was imported lives for good, and walking it in each full collection would pause calls.
    gc.freeze()
    previous = {stop: signal.signal(stop, lambda *_: worker.stop()) for stop in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)


class _Child:
    """A worker in a process of its own, which is started again if it dies.

    The parent keeps its socket open, so requests wait for the new process instead of being refused.
    """

    def __init__(self, arguments: tuple[Farm, Sequence[Task], Settings, socket.socket, int, Sequence[str]]) -> None:
        self._arguments = arguments
        self._leaving = threading.Event()
        self._lock = threading.Lock()
        self._process, self._pipe = self._start()

    def __enter__(self) -> _Child:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._leaving.set()
        self._process.terminate()
        self._process.join(DRAIN_SECONDS + 5)
        self._process.kill()

    def supervise(self) -> None:
        """Wait until it is ready, and watch it from then on."""
        try:
            failure = self._pipe.recv()
        except EOFError:
            failure = ServerError("A worker ended before it was ready.", "The log above says why.")
        if failure:
            raise failure
        threading.Thread(target=self._restart_when_dead, daemon=True).start()

    def _start(self) -> tuple[BaseProcess, Connection]:
        ours, theirs = _SPAWN.Pipe()
        level = logging.getLevelName(logger.getEffectiveLevel())
        process = _SPAWN.Process(target=_work, args=(self._arguments, theirs, level))
        process.start()
        theirs.close()
        return process, ours

    def _restart_when_dead(self) -> None:
        while wait([self._process.sentinel]) and not self._leaving.wait(_RESTART_PAUSE):
            with self._lock:
                if not self._leaving.is_set():
                    log(logging.ERROR, "worker died", worker=self._arguments[4], exit_code=self._process.exitcode)
                    self._process, self._pipe = self._start()


def _work(arguments: tuple[Any, ...], parent: Connection, log_level: str) -> None:
    log_to_stderr(log_level)
    try:
        worker = Worker(*arguments)
    except ToolfarmError as error:
        log(logging.ERROR, "worker cannot start", cause=error.cause)
        parent.send(error)
        return

    def leave_with_parent() -> None:
        wait([parent])
        # The parent was killed. Every answered call is already saved, and a new server needs the port at once.
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    with _tuned_and_stopped_by_signals(worker):
        worker.run(lambda: parent.send(None))
