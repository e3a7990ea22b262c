"""What the judge finds, and the score: the symbols that it takes to state a model and to correct its answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from toolfarm.common.values import JsonObject, leaves
from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.signatures import SIGNATURES
from toolfarm.environments.rules.syntax import Node, walk
from toolfarm.environments.store.state import Key, Row
from toolfarm.synth.learn.judge.equivalence import Difference

Rows: TypeAlias = Mapping[str, Mapping[Key, Row]]
"""The initial records, by table and key."""

WRONG_CALL = 20
"""The cost of a wrong answer, however small the error: about that of the guard or write that would mend it."""
WRONG_LEAF = 3
"""The cost of one correction: the field, its place and its value. Storing a value in a row costs 1."""


class Played(NamedTuple):
    """One recorded call, as the rules answered it."""

    episode: int
    position: int
    operation: str
    kind: str
    """`answer`, `refuse` or `miss`."""
    doubt: bool
    """The rule itself called its answer a guess."""
    written: tuple[tuple[str, Key], ...]
    """The table and key of each record that it put or deleted."""
    differences: tuple[Difference, ...]
    """Every place where the answer differs from the recording, in order."""
    judged: bool = True
    """False for a damaged recording, which is played since it may write, but is not compared."""
    result: JsonObject | None = None
    """What the rule answered, if the judge was asked to keep that."""
    other_times: tuple[tuple[str, str], ...] = ()
    """The path and value of each time that it gave in place of one that the service made up."""

    @property
    def right(self) -> bool:
        return not self.differences

    @property
    def difference(self) -> Difference | None:
        return self.differences[0] if self.differences else None

    @property
    def leaves(self) -> int:
        """How many scalars, or lines of text, are wrong, missing or extra."""
        return sum(difference.leaves for difference in self.differences)

    @property
    def cost(self) -> int:
        return WRONG_CALL + WRONG_LEAF * self.leaves if self.differences else 0


@dataclass(frozen=True)
class Verdict:
    episodes: dict[int, list[Played]]
    """By the episode's number, an entry for each of its calls."""
    length: int
    """The description length of the tables, rows and rules."""

    @cached_property
    def calls(self) -> list[Played]:
        return [call for calls in self.episodes.values() for call in calls if call.judged]

    @cached_property
    def wrong(self) -> list[Played]:
        return [call for call in self.calls if call.differences]

    @cached_property
    def errors(self) -> int:
        return sum(call.cost for call in self.wrong)

    @property
    def score(self) -> int:
        """Lower is better. Two scores compare only if they are of the same episodes."""
        return self.errors + self.length

    @property
    def call_share(self) -> float:
        return 1 - len(self.wrong) / len(self.calls) if self.calls else 1.0

    @property
    def episode_share(self) -> float:
        judged = {call.episode for call in self.calls}
        return 1 - len({call.episode for call in self.wrong}) / len(judged) if judged else 1.0


def description_length(model: Model, rows: Rows) -> int:
    """One for each table, key field, stored scalar and node, or an operator's own cost. A helper counts once."""
    rules = [statement for operation in model.operations.values() for statement in operation.rule]
    stored = sum(1 for table in model.tables for row in rows.get(table, {}).values() for _ in leaves(row))
    return sum(1 + len(spec.key) for spec in model.tables.values()) + stored + sum(map(_size, walk(rules)))


def _size(node: Node) -> int:
    if node[0] == "lit" and type(node[1]) in (dict, list):
        return 1 + (1 + (type(node[1]) is dict)) * sum(1 for _ in leaves(node[1]))
    return SIGNATURES[node[1]].cost if node[0] == "call" else 1
