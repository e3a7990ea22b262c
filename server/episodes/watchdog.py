"""Stops a call that works for too long, so that one episode cannot stall the others."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Overrun(BaseException):
    """Raised inside the call. It is no Exception, so that the rule being run cannot mistake it for its own failure."""


def _raise_in(thread: int, exception: type[BaseException] | None) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception and ctypes.py_object(exception))


def _cpu_seconds(thread: int) -> float:
    """The thread's own where the system tells it, so that work in other threads counts against no call."""
    if sys.platform == "linux":
        return time.clock_gettime(time.pthread_getcpuclockid(thread))
    return time.process_time()


class Watchdog:
    """A thread that looks at the running call now and then. A timer for each call would cost two system calls,
    and signals reach only the main thread. It counts CPU time, so a busy machine fails no call."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._serial = 0
        self._thread: int | None = None
        self._fired = False
        threading.Thread(target=self._watch, name="toolfarm-watchdog", daemon=True).start()

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        self._serial += 1
        self._thread = thread = threading.get_ident()
        try:
            return work(*arguments)
        finally:
            with self._lock:
                self._thread = None
                if self._fired:
                    # The work may have ended just before the exception reached it.
                    self._fired = False
                    _raise_in(thread, None)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        watched, since = 0, 0.0
        while not self._closed.wait(min(0.1, self._seconds / 20)):
            with self._lock:
                if self._thread is None:
                    continue
                if self._serial != watched:
                    watched, since = self._serial, _cpu_seconds(self._thread)
                elif _cpu_seconds(self._thread) - since > self._seconds:
                    thread, self._thread, self._fired = self._thread, None, True
                    _raise_in(thread, Overrun)
