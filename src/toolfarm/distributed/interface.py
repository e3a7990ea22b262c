"""What a pool of processes or of machines provides."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Protocol, TypeVar

from toolfarm.errors import ToolfarmError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 4
"""Pieces begun for each core beyond the one that is awaited, so that one slow piece does not idle the others."""


class WorkerError(ToolfarmError):
    """Other processes or machines could not do their share of the work."""


class Pool(Protocol):
    def map(
        self, work: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Generator[Result, None, None]: ...
