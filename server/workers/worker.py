"""Starting and stopping a farm's server: in the foreground until a signal, or in a thread for a `with` block."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import gc
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeAlias

from toolfarm.client import FarmClient
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.suite import read_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import ServerError
from toolfarm.server.console import add_console
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.http.app import FarmApp
from toolfarm.server.http.listener import BACKLOG, HttpServer
from toolfarm.server.http.relay import Relay
from toolfarm.server.logs import log
from toolfarm.server.settings import Settings, http_url

FarmLike: TypeAlias = Farm | str | os.PathLike[str]
SuiteLike: TypeAlias = Iterable[Task] | str | os.PathLike[str] | None


def load(farm: FarmLike, suite: SuiteLike) -> tuple[Farm, list[Task]]:
    opened = farm if isinstance(farm, Farm) else Farm.open(farm)
    return opened, list(read_suite(suite, opened) if isinstance(suite, str | os.PathLike) else suite or ())


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause, hint = f"Port {port} is in use.", "Stop what is using it, or choose another with --port (0 for any)."
        else:
            cause, hint = f"Cannot listen on {host}, port {port}: {error.strerror}.", "Check --host and --port."
        raise ServerError(cause, hint) from None


def tune_process() -> None:
    """For a process that does nothing but serve."""
    if sys.platform != "win32":
        import resource

        # Thousands of clients each hold a connection, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard if hard > 0 else 10_240), hard))
    # What was imported lives for good, and walking it in each full collection would pause calls.
    gc.freeze()
    # Calls make next to no cycles, and each collection walks rows that were only just written.
    gc.set_threshold(20_000)
    gc.enable()


class Worker:
    """One event loop that serves a farm on one socket. It is number `index` of `workers`."""

    def __init__(
        self,
        farm: Farm,
        tasks: Sequence[Task],
        settings: Settings,
        listener: socket.socket,
        index: int = 0,
        workers: int = 1,
        relay: Relay | None = None,
    ) -> None:
        self.url = http_url(settings.host, listener.getsockname()[1])
        self.registry = Registry(farm, tasks, settings, worker=index, workers=workers)
        self.app = FarmApp(self.registry, relay)
        add_console(self.app.api)
        self._listener = listener
        self._server = HttpServer(self.app)

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        """Serve until `stop`, then finish the requests that have begun."""
        try:
            with asyncio.Runner(loop_factory=_new_loop) as runner:
                runner.run(self._serve(on_ready))
        finally:
            self._listener.close()
            self.registry.close()

    def stop(self) -> None:
        """May be called from any thread, or from a signal handler."""
        self._server.stop()

    async def _serve(self, on_ready: Callable[[], object]) -> None:
        async with self.app.running():
            log(logging.INFO, "started", url=self.url, episodes=len(self.registry))
            # The socket is already listening, so whatever arrives from now on is served.
            on_ready()
            await self._server.serve(self._listener)
        log(logging.INFO, "stopped", url=self.url, episodes=len(self.registry))


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


@dataclass(frozen=True)
class RunningFarm:
    url: str
    token: str | None = field(default=None, repr=False)

    def client(self) -> FarmClient:
        return FarmClient(self.url, token=self.token)


@contextlib.contextmanager
def in_background(worker: Worker) -> Iterator[None]:
    ready: Future[None] = Future()

    def run() -> None:
        try:
            worker.run(lambda: ready.set_result(None))
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    thread = threading.Thread(target=run, name="toolfarm-server", daemon=True)
    thread.start()
    try:
        ready.result()
        yield
    finally:
        worker.stop()
        thread.join()


@contextlib.contextmanager
def running(farm: FarmLike, suite: SuiteLike = None, settings: Settings | None = None) -> Iterator[RunningFarm]:
    """Serve a farm from a thread while the block lasts, by default on a free port of 127.0.0.1."""
    settings = settings or Settings()
    opened, tasks = load(farm, suite)
    with listen(settings.host, settings.port) as listener:
        worker = Worker(opened, tasks, settings, listener)
        with in_background(worker):
            yield RunningFarm(worker.url, settings.token)
