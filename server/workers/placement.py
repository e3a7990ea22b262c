"""Workers on a Ray cluster. Ray only places and watches them: calls go straight to each worker's own URL."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Sequence
from typing import Any

from toolfarm.distributed.cluster import Cluster, pack, unpack
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import ServerError, ToolfarmError
from toolfarm.extras import require
from toolfarm.server.http.listener import DRAIN_SECONDS
from toolfarm.server.logs import log, log_to_stderr, logger
from toolfarm.server.settings import Settings
from toolfarm.server.workers.worker import Worker, in_background, listen, tune_process

_PLACING_SECONDS = 120
_LOOK_SECONDS = 1.0


class _Actor:
    def start(self, parcel: bytes, index: int) -> str:
        farm, tasks, settings, workers, level = unpack(parcel)
        log_to_stderr(level)
        host = require("ray", "ray").util.get_node_ip_address()
        settings = dataclasses.replace(settings, host=host, standing=False)
        listener = listen(host, settings.port and settings.port + index)
        worker = Worker(farm, tasks, settings, listener, index, workers)
        tune_process()
        self._serving = contextlib.ExitStack()
        self._serving.enter_context(in_background(worker))
        return worker.url

    def look(self) -> None:
        """Ray fails this call if the process or its node is lost."""

    def stop(self) -> None:
        self._serving.close()


class Placement:
    """Workers 1 and up. One that is lost is placed again, and `urls`, which the relay reads, follows it."""

    def __init__(
        self, cluster: Cluster, farm: Farm, tasks: Sequence[Task], settings: Settings, urls: list[str | None]
    ) -> None:
        self._cluster, self._ray, self._urls = cluster, cluster.ray, urls
        level = logging.getLevelName(logger.getEffectiveLevel())
        self._parcel = self._ray.put(pack((farm, tasks, settings, len(urls), level)))
        self._class = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Actor)
        self._actors: dict[int, Any] = {}
        self._leaving = threading.Event()
        self._watchers: list[threading.Thread] = []

    def __enter__(self) -> Placement:
        starts = {index: self._place(index) for index in range(1, len(self._urls))}
        _, waiting = self._ray.wait(list(starts.values()), num_returns=len(starts), timeout=_PLACING_SECONDS)
        if waiting:
            raise ServerError(
                f"Ray found no room for {len(waiting)} of the workers in {_PLACING_SECONDS} s.",
                "Each needs a free CPU: lower --workers, or add a node.",
            )
        with self._cluster.explained():
            self._urls[1:] = self._ray.get(list(starts.values()))
        for index in starts:
            self._watchers.append(threading.Thread(target=self._watch, args=(index,), daemon=True))
            self._watchers[-1].start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        for watcher in self._watchers:
            watcher.join()
        stops = [actor.stop.remote() for index, actor in self._actors.items() if self._urls[index]]
        self._ray.wait(stops, num_returns=len(stops), timeout=DRAIN_SECONDS + 5)
        # Ray ends an actor once nothing refers to it.
        self._actors.clear()

    def _place(self, index: int) -> Any:
        self._actors[index] = self._class.remote()
        return self._actors[index].start.remote(self._parcel, index)

    def _watch(self, index: int) -> None:
        while not self._leaving.wait(_LOOK_SECONDS):
            try:
                if self._urls[index]:
                    self._outcome(self._actors[index].look.remote())
                elif url := self._outcome(self._place(index)):
                    self._urls[index] = url
                    log(logging.INFO, "worker placed", worker=index, url=url)
            except ToolfarmError as error:
                event = "worker died" if self._urls[index] else "worker cannot start"
                self._urls[index] = None
                log(logging.ERROR, event, worker=index, cause=error.cause)

    def _outcome(self, call: Any) -> Any:
        """The call's result however long it takes, or None if the server stops first."""
        with self._cluster.explained():
            while not self._leaving.is_set():
                if self._ray.wait([call], timeout=_LOOK_SECONDS)[0]:
                    return self._ray.get(call)
        return None
