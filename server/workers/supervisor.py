"""`toolfarm serve`: a process that serves until it is told to stop, with further workers if it is asked for them."""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeAlias

from toolfarm.distributed.cluster import Cluster
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import ServerError, ToolfarmError
from toolfarm.server.http.listener import DRAIN_SECONDS
from toolfarm.server.http.relay import Relay
from toolfarm.server.logs import log, log_to_stderr, logger
from toolfarm.server.settings import Settings, http_url
from toolfarm.server.workers.placement import Placement
from toolfarm.server.workers.worker import FarmLike, SuiteLike, Worker, listen, load, tune_process

_SPAWN = multiprocessing.get_context("spawn")
_RESTART_PAUSE = 1.0
_Post: TypeAlias = tuple[Farm, Sequence[Task], Settings, socket.socket, int, Sequence[str | None]]
"""What a child serves, its socket and number, and the URLs of all the workers."""


def serve(
    farm: FarmLike,
    suite: SuiteLike = None,
    settings: Settings | None = None,
    *,
    workers: int = 1,
    ray: str | None = None,
    on_ready: Callable[[Worker], object] = lambda _: None,
) -> None:
    """Serve from the main thread until SIGINT or SIGTERM. Worker n listens on the nth port after `settings.port`.

    Worker 0 is this process. The others run on this machine, or on the Ray cluster at the address `ray`.
    """
    settings = settings or Settings()
    if workers < 1 or settings.port + workers > 65536:
        raise ServerError(f"Cannot run {workers} workers from port {settings.port}.", "Check --workers and --port.")
    if ray is not None and workers == 1:
        raise ServerError("The first worker runs here, which leaves none for Ray.", "Give --workers 2 or more.")
    opened, tasks = load(farm, suite)
    with contextlib.ExitStack() as stack:
        ports = [settings.port and settings.port + index for index in range(workers if ray is None else 1)]
        listeners = [stack.enter_context(listen(settings.host, port)) for port in ports]
        urls: list[str | None] = [http_url(settings.host, listener.getsockname()[1]) for listener in listeners]
        urls += [None] * (workers - len(urls))
        relay = Relay(0, urls, same_host=ray is None) if workers > 1 else None
        first = Worker(opened, tasks, settings, listeners[0], 0, workers, relay)
        stack.callback(first.registry.close)
        # Joining a cluster installs Ray's signal handlers, so ours come after.
        if ray is not None:
            stack.enter_context(Placement(stack.enter_context(Cluster(ray)), opened, tasks, settings, urls))
        stack.enter_context(_tuned_and_stopped_by_signals(first))
        children = [
            stack.enter_context(_Child((opened, tasks, settings, listeners[index], index, urls)))
            for index in range(1, len(listeners))
        ]
        for child in children:
            child.supervise()
        first.run(lambda: on_ready(first))


@contextlib.contextmanager
def _tuned_and_stopped_by_signals(worker: Worker) -> Iterator[None]:
    tune_process()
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

    def __init__(self, arguments: _Post) -> None:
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


def _work(arguments: _Post, parent: Connection, log_level: str) -> None:
    log_to_stderr(log_level)
    farm, tasks, settings, listener, index, urls = arguments
    try:
        worker = Worker(farm, tasks, settings, listener, index, len(urls), Relay(index, urls))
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
