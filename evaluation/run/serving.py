"""A farm served for agents under test."""

from __future__ import annotations

import contextlib
import math
import secrets
from collections.abc import Iterator

from toolfarm.client import FarmClient
from toolfarm.server.settings import Limits, Settings
from toolfarm.server.workers.worker import FarmLike, SuiteLike, running


def guarded(max_calls: int = Limits.max_calls) -> Settings:
    """The token lives in this process alone, and without standing episodes an agent has nowhere to rehearse."""
    limits = Limits(max_calls=max_calls, idle_timeout=math.inf)
    return Settings(token=secrets.token_urlsafe(32), standing=False, limits=limits)


@contextlib.contextmanager
def served(farm: FarmLike, suite: SuiteLike, max_calls: int = Limits.max_calls) -> Iterator[FarmClient]:
    """The only client that can reach the control API."""
    with running(farm, suite, guarded(max_calls)) as server, server.client() as client:
        yield client
