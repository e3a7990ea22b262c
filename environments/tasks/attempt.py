"""An attempt: one task, the episode in which an agent works on it, and the turn that it has reached."""

from __future__ import annotations

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.grading import Diff, grade
from toolfarm.environments.tasks.task import Task


class Attempt:
    """Call tools through `episode`; end turns, grade, reset and fork here."""

    __slots__ = ("_ended", "episode", "task")

    def __init__(self, task: Task, episode: Episode) -> None:
        self.task = task
        self.episode = episode
        self._ended: list[Diff] = []

    @classmethod
    def start(cls, farm: Farm, task: Task, *, faults: Json = None) -> Attempt:
        """A new episode with the task's environments, seed, records and faults. `faults` replaces the task's own."""
        faults = task.faults if faults is None else faults
        return cls(task, farm.episode(task.served_environments, seed=task.seed, records=task.records, faults=faults))

    @property
    def turn(self) -> int:
        """The current turn, from 0."""
        return len(self._ended)

    @property
    def instruction(self) -> str:
        return self.task.instructions[self.turn]

    def end_turn(self) -> str | None:
        """Close the turn and give the next instruction. The last turn has no successor, and stays open."""
        if self.turn == len(self.task.turns):
            return None
        self._ended.append(self.episode.diff())
        return self.instruction

    def grade(self, answer: str | None = None) -> JsonObject:
        """`passed`, `reward`, `checks`, `turns` and `doubtful_calls`. The attempt can go on afterwards."""
        now = self.episode.diff()
        diffs = [*self._ended, *[now] * (len(self.task.turns) + 1 - self.turn)]
        return grade(self.task, self.episode, diffs, answer) | {"doubtful_calls": self.episode.doubtful_calls}

    def reset(self) -> None:
        self.episode.reset()
        self._ended = []

    def fork(self) -> Attempt:
        twin = Attempt(self.task, self.episode.fork())
        twin._ended = list(self._ended)
        return twin
