"""The edge of the evidence for a read that lists records: an empty list, and the place of a new record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from toolfarm.common.values import Json, dig, key_text
from toolfarm.environments.model.facts import NO, YES, Fact, Situation
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import operator_of, walk
from toolfarm.synth.learn.trust.bounds import FEWEST

_NEIGHBOURS = 7
"""With fewer pairs of neighbours than this, one of a record's fields may well be in order by chance."""


def conditions(model: Model, operation: Operation, calls: Sequence[Situation]) -> Iterator[tuple[Fact, list[str]]]:
    """Each fact, with the values for which the rule is sure."""
    lengths: Counter[str] = Counter()
    for at in calls:
        lengths.update(dict(_lists(at.value)))
    if not lengths or not any(at.reads.scanned or at.reads.searched for at in calls):
        return
    [(path, _)] = lengths.most_common(1)
    lists = [items for at in calls if type(items := dig(at.value, path)) is list]
    # Agents look for what is there, so a rare empty answer more likely means a record that no recording shows.
    if lists.count([]) < min(FEWEST, len(lists) / 10):
        yield ("finds", path), [YES]
    for field in _sorted_by(operation):
        values = [[key_text(dig(item, field)) for item in items] for items in lists]
        neighbours = {pair for own in values for pair in pairwise(own) if pair[0] != pair[1]}
        if len(neighbours) < _NEIGHBOURS or _is_made_up(model, operation, field):
            yield ("places", path), [NO]
            return


def _lists(value: Json, path: str = "") -> Iterator[tuple[str, int]]:
    """The path and length of each list that is the answer, or stands in its envelope."""
    if type(value) is list:
        yield path, len(value)
    elif type(value) is dict and "." not in path and "id" not in value:
        for name in filter(str.isidentifier, value):
            yield from _lists(value[name], f"{path}.{name}".lstrip("."))


def _sorted_by(operation: Operation) -> list[str]:
    sorts = (node for node in walk(operation.rule) if operator_of(node) == "sort" and len(node) > 3)
    return [node[3][1].lstrip("-") for node in sorts if node[3][0] == "lit" and node[2][0] in ("var", "rows")]


def _is_made_up(model: Model, operation: Operation, field: str) -> bool:
    """Whether it is a key that the service draws at random."""
    tables = {table for table in operation.consults if model.tables[table].key[-1:] == (field,)}
    writers = (one for one in model.operations.values() if one.writes & tables) if tables else ()
    return any(operator_of(node) == "fresh" for one in writers for node in walk(one.rule))
