"""Making an episode in memory: a new one from its origin, or an old one from its stored rows. No rule runs."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.task import Task
from toolfarm.replay.canonical import encoded
from toolfarm.server.episodes.database import Database
from toolfarm.server.episodes.session import Loading, Play, Session, episode_of
from toolfarm.server.episodes.storedlog import TURN
from toolfarm.server.refusals import RefusalError

_SHARED_POINTS = 16
_WORTH_SHARING = 1 << 16


class _Point(NamedTuple):
    """An episode as it was after some steps of a branch."""

    length: int
    play: Play
    weight: int


class Loader:
    def __init__(self, farm: Farm, tasks: Mapping[str, Task]) -> None:
        self.farm = farm
        self.tasks = tasks
        self._digests: dict[str, str] = {}
        # Where long episodes were forked. Their other forks load from here at once, and share its rows in memory.
        self._points: dict[tuple[Database, int], _Point] = {}

    def task_digest(self, task: str | None) -> str | None:
        if task is None or task not in self.tasks:
            return None
        if task not in self._digests:
            content = encoded(self.tasks[task].model_dump(exclude_defaults=True))
            self._digests[task] = hashlib.sha256(content).hexdigest()[:32]
        return self._digests[task]

    def start(self, origin: JsonObject) -> Play:
        task = origin["task"]
        if task is None:
            return self.farm.episode(origin["environments"], seed=origin["seed"], faults=origin["faults"])
        if origin["task_digest"] != self.task_digest(task):
            raise task_changed(task)
        return Attempt.start(self.farm, self.tasks[task], faults=origin["faults"])

    def load(self, session: Session) -> Loading:
        """Give the session its episode, pausing between batches of steps."""
        log, database = session.log, session.log.database
        play, weight, spans = self.start(session.origin), 0, []
        for span in database.spans(log.branch, log.length):
            point = self._points.get((database, span.branch))
            if point and point.length <= span.stop:
                play, weight = point.play.fork(), point.weight
                spans.append(span._replace(start=point.length))
                break
            spans.append(span)
        pause = False
        for span in reversed(spans):
            for steps, more in log.batches(span):
                if pause:
                    yield
                try:
                    _restore(play, steps)
                except (LookupError, TypeError, ValueError, AttributeError) as error:
                    raise database.damaged(f"a step does not fit the rows before it ({error!r})") from None
                pause, weight = True, weight + more
            if span.branch != log.branch and weight > _WORTH_SHARING:
                self._points.pop((database, span.branch), None)
                self._points[database, span.branch] = _Point(span.stop, play.fork(), weight)
                if len(self._points) > _SHARED_POINTS:
                    del self._points[next(iter(self._points))]
        log.weight = weight
        session.hold(play)


def _restore(play: Play, steps: list[JsonObject]) -> None:
    for is_turn, some in groupby(steps, TURN.__eq__):
        if not is_turn:
            episode_of(play).restore(list(some))
        elif isinstance(play, Attempt):
            for _ in some:
                play.end_turn()


def task_changed(task: str) -> RefusalError:
    return RefusalError(
        410,
        f"The episode cannot be restored: the server's --suite lacks its task, {task!r}, or has changed it.",
        "Serve that suite, or delete the episode. No other is affected.",
    )
