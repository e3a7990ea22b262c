"""The sessions that are in memory, in the order of their use."""

from __future__ import annotations

import ctypes
import sys
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from weakref import WeakValueDictionary

from toolfarm.server.episodes.session import Session

_SESSION_BYTES = 2500
"""About what an episode takes before it has changed anything."""
_FEWEST = 8
"""So many stay however large they are, since loading one for each of its calls would be no saving."""
_DROPPED_AT_ONCE = 256


def release_memory() -> None:
    """Give freed memory back to the system. glibc would keep it for the process."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Cache:
    def __init__(self, max_bytes: float) -> None:
        self.by_path: dict[str, Session] = {}
        self.by_id: WeakValueDictionary[str, Session] = WeakValueDictionary()
        """With those that were dropped but are still in someone's hands, so that no episode has two sessions."""
        self._weights: OrderedDict[Session, int] = OrderedDict()
        self._weight = 0
        self._max_bytes = max_bytes

    def __len__(self) -> int:
        return len(self._weights)

    def __iter__(self) -> Iterator[Session]:
        return iter(self._weights)

    def touch(self, session: Session) -> None:
        """Hold it as the one used last, at the weight that it has now."""
        weight, before = _SESSION_BYTES + session.log.weight, self._weights.get(session, 0)
        if weight != before:
            self._weights[session] = weight
            self._weight += weight - before
            self.by_path[session.path] = session
        self._weights.move_to_end(session)

    def drop(self, session: Session) -> None:
        self._weight -= self._weights.pop(session, 0)
        self.by_path.pop(session.path, None)
        session.unload()

    def latest(self, limit: int) -> list[Session]:
        return list(islice(reversed(self._weights), limit))

    def is_full(self) -> bool:
        return self._weight > self._max_bytes and len(self._weights) > _FEWEST

    def surplus(self, idle_since: float) -> list[Session]:
        """Some to drop: those that are idle, and enough of the oldest to make room for a while."""
        chosen: list[Session] = []
        excess = self._weight - 0.98 * self._max_bytes if self.is_full() else 0
        for session, weight in islice(self._weights.items(), _DROPPED_AT_ONCE):
            if session.used >= idle_since and (excess <= 0 or len(self) - len(chosen) <= _FEWEST):
                break
            chosen.append(session)
            excess -= weight
        return chosen
