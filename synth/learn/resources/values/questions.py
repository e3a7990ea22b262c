"""A value to explain, its examples, and how well an expression fits them. Costs are counted in wrong examples."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import ABSENT, Json, Path, key_text, same
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import Node, call, lit
from toolfarm.environments.store.state import State
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import Column, Tool, given, value_at
from toolfarm.synth.learn.resources.values.forms import Form

EXAMPLES = 80
_EARLIEST_CLOCK = 946684800
"""A time before the year 2000 is a placeholder, and never the time of a call."""


@dataclass(slots=True)
class Example:
    event: Event
    state: State
    names: dict[str, Json]
    wanted: Json
    weight: float = 1
    is_stale: bool = False
    """The value is the one that the record had before the episode, so this call's clock cannot have given it."""


@dataclass
class Question:
    tool: Tool
    name: str
    sources: dict[str, Node] = field(default_factory=dict)
    """Values at hand other than arguments, each under a name that describes it."""
    old: Node | None = None
    """For an update: the value as it was."""
    column: Column | None = None
    hints: list[Form] = field(default_factory=list)
    """What names suggest, and so wins where the examples leave it open."""
    tests: list[Node] = field(default_factory=list)
    """Conditions on which the value may depend, such as whether anything was found."""
    trusts_names: bool = True
    sample: Json = None
    """A value of the right kind."""
    fallback: Json = None
    """The value where an argument that every example gives is left out."""


def errors(question: Question, node: Node, examples: Sequence[Example], limit: float = math.inf) -> float:
    compiled, total = expression(node), 0.0
    is_set = question.column is not None and question.column.many and question.column.target is not None
    for one in examples:
        run = Run(one.state, one.names)
        try:
            value = compiled(run)
        except Unanswerable:
            value = ABSENT
        if node[:2] == ("call", "fresh"):
            total += one.weight * (one.is_stale or type(one.wanted) is not str or len(one.wanted) < 16)
            continue
        if run.minted and value == run.minted[-1]:
            # A time that moves when the service's does not is a wrong answer, and one that stays is hardly noticed.
            total += one.weight * (2 if one.is_stale else not is_clock(one.wanted))
        elif is_set and type(value) is list and type(one.wanted) is list:
            total += one.weight * ({*map(key_text, value)} != {*map(key_text, one.wanted)})
        elif not same(value, one.wanted):
            total += one.weight * (0.3 if node == question.old and is_clock(value) and is_clock(one.wanted) else 1)
        if total >= limit:
            break
    return total


def cheapest(question: Question, candidates: Iterable[Form], examples: Sequence[Example]) -> Form:
    best: Form = (lit(None), math.inf)
    for node, cost in candidates:
        if cost < best[1] and (total := cost + errors(question, node, examples, best[1] - cost)) < best[1]:
            best = node, total
    return best


def is_clock(value: Json) -> bool:
    return read_time(value) is not None and seconds(value) > _EARLIEST_CLOCK


def clock(values: Iterable[Json]) -> Node | None:
    moments = [(seconds(value), found[1]) for value in values if is_clock(value) and (found := read_time(value))]
    if not moments:
        return None
    spellings = [spelling for _, spelling in moments]
    return call("now", lit(max(spellings, key=spellings.count)), lit(int(max(moments)[0]) + 1))


def information(values: Iterable[Json]) -> float:
    """Roughly how many bits of coincidence it would take for something unrelated to have these values."""
    distinct = {key_text(value): value for value in values if value is not None and value is not ABSENT}
    return sum(1 if type(value) is bool or not value else min(8, 2.5 * len(text)) for text, value in distinct.items())


def name_likeness(first: str, second: str) -> int:
    """2 if they are the same but for a word such as `id`, 1 if they share a word, else 0."""
    ignored = ("id", "uid", "is", "new", "add", "remove")
    one, other = (
        [word for word in words(name) if word not in ignored] or list(words(name)) for name in (first, second)
    )
    return 2 if one == other else int(priors.related(first, second))


def is_choice(tool: Tool, path: Path) -> bool:
    """Whether an argument takes one of a few words or flags. What was refused does not count."""
    values = [value_at(event.args, path) for event in tool.successes if given(event, path)]
    if "enum" in tool.arguments[path] or all(type(value) is bool for value in values):
        return all(type(value) in (str, int, bool) for value in values)
    is_word = all(type(value) is str and len(value) <= 24 and " " not in value for value in values)
    role = tool.roles.get(path)
    is_word = is_word and not priors.is_id(path[-1]) and not any(map(read_time, values))
    return is_word and len(set(values)) <= max(2, min(8, len(values) / 2)) and (role is None or not role.resource)


def spread_out(examples: list[Example]) -> list[Example]:
    return examples if len(examples) <= EXAMPLES else examples[:: math.ceil(len(examples) / EXAMPLES)]
