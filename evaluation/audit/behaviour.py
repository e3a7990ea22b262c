"""Layers 3 and 4: recorded calls as unit tests, and recorded episodes as tasks."""

from __future__ import annotations

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject, leaves
from toolfarm.replay.refusals import reads_as_refusal
from toolfarm.synth.compare import Compared
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.learn.priors import READS, verb


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A call that was answered wrongly, and the first place where the answers part."""

    episode: str
    position: int
    tool: str
    arguments: JsonObject
    source: str | None
    path: str
    expected: Json
    actual: Json


@dataclass(frozen=True, slots=True)
class ToolScore:
    calls: int
    exact: float
    soft: float
    refusals: float | None
    doubt: float
    first_wrong: int
    """Episodes that went wrong at this tool first. Later mistakes may only follow from that one."""
    differences: list[Mismatch]


def share(flags: Iterable[float]) -> float | None:
    values = list(flags)
    return statistics.fmean(values) if values else None


def is_refusal(result: JsonObject) -> bool:
    said = meaning(result)
    return bool(said["isError"]) or reads_as_refusal(next(iter(said["content"]), None))


def soft(one: Compared) -> float:
    """The mean of key-path F1 and word F1, or for plain text the latter alone. An unexpected error scores 0."""
    if one.exact:
        return 1.0
    if one.source == "miss" or (is_refusal(one.result) and not is_refusal(one.call.result)):
        return 0.0
    contents = [meaning(result)["content"] for result in (one.call.result, one.result)]
    wording = _f1(*(Counter(re.findall(r"\w+", " ".join(_texts(content)))) for content in contents))
    paths = [Counter(set(_paths(content, ""))) for content in contents]
    return (wording + _f1(*paths)) / 2 if any(paths) else wording


def refusals(compared: Iterable[Compared]) -> float | None:
    return share(one.exact for one in compared if is_refusal(one.call.result))


def is_silent(episode: Sequence[Compared]) -> bool:
    """Whether its first wrong answer came unannounced: not as a guess or a miss, nor after a write that was one."""
    for one in episode:
        if not one.exact:
            return not one.doubted
        if one.doubted and one.answer and one.answer.changes:
            return False
    return False


def succeeded(episode: Sequence[Compared]) -> bool:
    """Each call was accepted or refused as recorded, and the answers from the last write on are exact."""
    writes = [at for at, one in enumerate(episode) if verb(one.call.tool) not in READS and not is_refusal(one.result)]
    outcomes = all(one.source != "miss" and is_refusal(one.result) == is_refusal(one.call.result) for one in episode)
    return outcomes and all(one.exact for one in episode[max(writes, default=0) :])


def mismatches(name: str, episode: Sequence[Compared]) -> Iterator[Mismatch]:
    for position, one in enumerate(episode):
        if at := one.difference:
            yield Mismatch(name, position, one.call.tool, one.arguments, one.source, at.path, at.expected, at.actual)


def by_tool(names: Sequence[str], episodes: Sequence[Sequence[Compared]], kept: int) -> dict[str, ToolScore]:
    """Worst first, with up to `kept` differences each. A dispatcher's operations count apart, if a farm names them."""
    calls: dict[str, list[Compared]] = defaultdict(list)
    first: dict[str, list[Mismatch]] = defaultdict(list)
    later: dict[str, list[Mismatch]] = defaultdict(list)
    for name, episode in zip(names, episodes):
        labels = [one.answer.operation if one.answer else one.call.tool for one in episode]
        for label, one in zip(labels, episode):
            calls[label].append(one)
        for number, mismatch in enumerate(mismatches(name, episode)):
            (later if number else first)[labels[mismatch.position]].append(mismatch)
    return {
        label: ToolScore(
            calls=len(own),
            exact=statistics.fmean(one.exact for one in own),
            soft=statistics.fmean(map(soft, own)),
            refusals=refusals(own),
            doubt=statistics.fmean(one.doubted for one in own),
            first_wrong=len(first[label]),
            differences=[*first[label], *later[label]][:kept],
        )
        for label, own in sorted(calls.items(), key=lambda it: (-len(first[it[0]]), -len(later[it[0]]), it[0]))
    }


def _f1(one: Counter[str], other: Counter[str]) -> float:
    total = one.total() + other.total()
    return 2 * (one & other).total() / total if total else 1.0


def _texts(value: Json) -> Iterator[str]:
    return (leaf if isinstance(leaf, str) else json.dumps(leaf) for leaf in leaves(value))


def _paths(value: Json, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
