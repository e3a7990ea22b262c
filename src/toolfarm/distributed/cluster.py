"""A Ray cluster as a place to work. Its nodes need toolfarm installed, but no folder in common with this machine."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import pickle
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from importlib.metadata import version
from typing import Any, Self

from toolfarm.distributed.interface import AHEAD, Item, Result, Shared, WorkerError
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model import folder
from toolfarm.errors import ToolfarmError
from toolfarm.extras import require

_FARM_PARTS = folder.MANIFEST, folder.GRAPH, folder.REPORT, folder.TRACES
_DEPTH = 20_000
_SAME_VERSION = "Install this version of toolfarm on every node."


def pack(value: object) -> bytes:
    """A value for another machine. It may hold closures, and a farm in it travels with its files, not as a path."""

    class Packer(require("ray.cloudpickle", "ray").CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            return (_unzip, (_zip(value),)) if isinstance(value, Farm) else super().reducer_override(value)

    parcel, usual = io.BytesIO(), sys.getrecursionlimit()
    pickle.dump(version("toolfarm"), parcel)
    # What the learner knows is a web, and pickling follows it from one operation into the next.
    sys.setrecursionlimit(max(usual, _DEPTH))
    try:
        Packer(parcel).dump(value)
    finally:
        sys.setrecursionlimit(usual)
    return parcel.getvalue()


@functools.lru_cache(maxsize=1)
def unpack(parcel: bytes) -> Any:
    """Ray reuses a process for many items of one job, which then share one copy."""
    stream = io.BytesIO(parcel)
    if (wanted := pickle.load(stream)) != version("toolfarm"):
        raise WorkerError(f"A node has toolfarm {version('toolfarm')}, and this machine {wanted}.", _SAME_VERSION)
    return pickle.load(stream)


def _zip(farm: Farm) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as zipped:
        for path in [*(farm.path / name for name in _FARM_PARTS), *(farm.path / folder.ENVIRONMENTS).rglob("*")]:
            zipped.write(path, path.relative_to(farm.path))
    return archive.getvalue()


def _unzip(archive: bytes) -> Farm:
    folder = tempfile.TemporaryDirectory(prefix="toolfarm-copy-")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder.name)
    farm = Farm.open(folder.name)
    weakref.finalize(farm, folder.cleanup)
    return farm


def _do(parcel: bytes, item: object) -> Any:
    work, shared = unpack(parcel)
    return work(shared, item)


class Cluster:
    """A connection for the length of a `with` block. One that the program already has is used, and left open."""

    def __init__(self, address: str, jobs: int | None = None) -> None:
        self.ray = require("ray", "ray")
        self._address = address
        self._jobs = jobs
        self._ours = not self.ray.is_initialized()

    def __enter__(self) -> Self:
        if self._ours:
            try:
                self.ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError, self.ray.exceptions.RayError) as error:
                raise WorkerError(
                    f"Cannot join a Ray cluster at {self._address} ({error}).",
                    "Start one with `ray start --head`, and run this on one of its nodes.",
                ) from None
        return self

    def __exit__(self, *_: object) -> None:
        if self._ours:
            self.ray.shutdown()

    def map(
        self, work: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item], *, ordered: bool = True
    ) -> Generator[Result, None, None]:
        """Ray runs again, on another node, whatever was under way on one that it loses."""
        parcel = self.ray.put(pack((work, shared)))
        remote = self.ray.remote(num_cpus=1, max_retries=5, scheduling_strategy="SPREAD")(_do)
        begun: list[Any] = []

        def take() -> Any:
            call = begun[0] if ordered else self.ray.wait(begun)[0][0]
            result = self.ray.get(call)
            begun.remove(call)
            return result

        # If the reader stops early, what was begun runs on until it ends or the connection does. Cancelling a task just
        # as it finishes makes Ray abort this process.
        with self.explained():
            for item in items:
                begun.append(remote.remote(parcel, item))
                while len(begun) >= (self._jobs or AHEAD * max(1, self.ray.cluster_resources().get("CPU", 1))):
                    yield take()
            while begun:
                yield take()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Raise a node's error as it would be raised here, and Ray's own as a WorkerError."""
        try:
            yield
        except self.ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, ToolfarmError):
                raise cause from None
            if "No module named 'toolfarm" in str(error):
                raise WorkerError("A node of the cluster cannot import toolfarm.", _SAME_VERSION) from None
            if isinstance(error, self.ray.exceptions.RayTaskError):
                raise
            said = str(error).strip().partition("\n")[0]
            raise WorkerError(f"The Ray cluster failed: {said}", "Check `ray status`, and try again.") from None
