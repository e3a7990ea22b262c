"""An episode as a server holds it: with an address, a log in the database, and perhaps a task."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.server.episodes.storedlog import StoredLog

Play: TypeAlias = Episode | Attempt
Loading: TypeAlias = Generator[None, None, None]


def episode_of(play: Play) -> Episode:
    return play.episode if isinstance(play, Attempt) else play


class Session:
    """Its rows may or may not be in memory. Whatever needs them loads them, so a session never goes stale."""

    __slots__ = (
        "__weakref__",
        "_episode",
        "_load",
        "_loading",
        "_play",
        "deleted",
        "id",
        "log",
        "origin",
        "path",
        "used",
    )

    def __init__(
        self, id: str, path: str, origin: JsonObject, log: StoredLog, used: float, load: Callable[[Session], Loading]
    ) -> None:
        self.id = id
        self.path = path
        """Of its MCP URL."""
        self.origin = origin
        """How it began: `environments`, `task`, `task_digest`, `seed`, `faults` and perhaps `max_calls`.

        `capped` is added once a call has been refused for being over the limit.
        """
        self.log = log
        self.used = used
        self.deleted = False
        self._load = load
        self._loading: Loading | None = None
        self._play: Play | None = None
        self._episode: Episode | None = None

    @property
    def is_loaded(self) -> bool:
        return self._episode is not None

    @property
    def play(self) -> Play:
        while self._play is None:
            for _ in self.load():
                pass
        return self._play

    @property
    def episode(self) -> Episode:
        return self._episode or episode_of(self.play)

    @property
    def attempt(self) -> Attempt | None:
        return play if isinstance(play := self.play, Attempt) else None

    def load(self) -> Iterator[None]:
        """Bring the rows into memory, pausing now and then. Those who ask at the same time share the work."""
        while self._play is None:
            loading = self._loading = self._loading or self._load(self)
            try:
                next(loading, None)
            except BaseException:
                self._loading = None
                raise
            if self._play is None:
                yield

    def hold(self, play: Play) -> None:
        """Take this as the episode that the log leads to."""
        self._play, self._episode, self._loading = play, episode_of(play), None
        self._episode.log = self.log
        self._episode.call_count, self._episode.doubtful_calls = self.log.calls, self.log.doubtful_calls

    def unload(self) -> None:
        self._play = self._episode = self._loading = None
