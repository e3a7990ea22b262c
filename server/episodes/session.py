"""An episode as a server holds it: with an address, a journal, and perhaps a task."""

from __future__ import annotations

import math
from typing import TypedDict

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.task import Task
from toolfarm.server.episodes.journal import Journal
from toolfarm.server.refusals import RefusalError

TURN = "turn"
"""In a journal, the end of a turn. Every other event is a call: `[tool, arguments]`."""


class Origin(TypedDict):
    """How an episode began: the header of its journal."""

    id: str
    path: str
    farm: str
    environments: list[str] | None
    task: str | None
    task_digest: str | None
    seed: int
    faults: Json


class Session:
    __slots__ = ("attempt", "episode", "id", "journal", "origin", "used")

    def __init__(self, origin: Origin, journal: Journal, play: Episode | Attempt) -> None:
        self.id = origin["id"]
        self.origin = origin
        self.journal = journal
        self.used = 0.0
        self.hold(play)

    def hold(self, play: Episode | Attempt) -> None:
        self.attempt = play if isinstance(play, Attempt) else None
        self.episode = play.episode if isinstance(play, Attempt) else play

    @property
    def play(self) -> Episode | Attempt:
        return self.attempt or self.episode

    @property
    def task(self) -> Task | None:
        return self.attempt.task if self.attempt else None

    def end_turn(self) -> str | None:
        if self.attempt is None or self.attempt.turn == len(self.attempt.task.turns):
            return None
        self.journal.append(TURN)
        return self.attempt.end_turn()

    def reset(self) -> None:
        self.journal.truncate(self.journal.start)
        self.play.reset()


def check_arguments(arguments: JsonObject, max_depth: int) -> None:
    """Refuse what is nested too deeply, and numbers that JSON has no way to write into a journal."""
    level: list[Json] = list(arguments.values())
    for _ in range(max_depth):
        below: list[Json] = []
        for value in level:
            kind = type(value)
            if kind is dict:
                below += value.values()
            elif kind is list:
                below += value
            elif kind is float and not math.isfinite(value):
                raise RefusalError(422, f"The arguments hold {value}, which is no JSON number.", "Send a finite one.")
        if not below:
            return
        level = below
    raise RefusalError(
        422,
        f"The arguments are nested more than {max_depth} levels deep.",
        "Flatten them, or start the server with a larger --max-depth.",
    )
