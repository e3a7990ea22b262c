"""The dependencies between the calls of one trace. They come from fixed rules."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import scalars_at, words
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.learn import Step

Scalar: TypeAlias = tuple[bool, str | float]
"""A value, tagged with whether it is text: 7 and "7" are different evidence."""
Constants: TypeAlias = set[tuple[str, str]]
"""Operations, each with the path of an argument that never tells one call from another."""

_ID_IN_TEXT = re.compile(r"(?=[\w#@.-]*[\d@])[\w#][\w@.-]+\w")
_SMALL = 100
"""Below this, equal numbers are usually coincidence unless their fields' names agree."""


@dataclass(frozen=True, slots=True)
class Link:
    """Call number `second` of a trace depends on call number `first`."""

    first: int
    second: int
    distance: int
    """1 for adjacent calls. A batch of parallel calls counts as one step."""
    type: str
    detail: JsonObject


def failed(call: Call, step: Step) -> bool:
    return step.refused or bool(call.result.get("isError"))


def stages(calls: Sequence[Call]) -> list[list[int]]:
    """The calls' numbers in order, with those that were sent in parallel together."""
    grouped: list[list[int]] = []
    for number, call in enumerate(calls):
        if number and call.batch is not None and call.batch == calls[number - 1].batch:
            grouped[-1].append(number)
        else:
            grouped.append([number])
    return grouped


def find_constants(traces: Sequence[Trace], steps: Sequence[Sequence[Step]]) -> Constants:
    """Arguments such as a page size, which have one value in nearly every call."""
    seen: dict[tuple[str, str], Counter[Scalar]] = defaultdict(Counter)
    for trace, trace_steps in zip(traces, steps):
        for call, step in zip(trace.calls, trace_steps):
            for path, scalar in _scalars(call.arguments):
                seen[step.operation, path][scalar] += 1
    constants = set()
    for place, counts in seen.items():
        (_, value), count = counts.most_common(1)[0]
        # A counter gives every episode the same new id, which is passed on all the same.
        is_id = isinstance(value, str) and _ID_IN_TEXT.fullmatch(value)
        if count >= max(3, 0.9 * counts.total()) and not is_id and "id" not in words(place[1]):
            constants.add(place)
    return constants


def find_links(calls: Sequence[Call], steps: Sequence[Step], constants: Constants) -> Iterator[Link]:
    producers: dict[Scalar, tuple[int, list[str]]] = {}
    writers: dict[tuple[str, str], int] = {}
    grouped = stages(calls)
    stage_of = {number: stage for stage, numbers in enumerate(grouped) for number in numbers}
    for stage, numbers in enumerate(grouped):
        for second in numbers:
            call, step = calls[second], steps[second]
            found = [
                *(("data", *link) for link in _data(call, step, steps, producers, constants)),
                *(("state", *link) for link in _state(step, writers)),
                *(("retry", *link) for link in _retries(second, grouped[stage - 1] if stage else [], calls, steps)),
            ]
            for type_, first, detail in found:
                yield Link(first, second, stage - stage_of[first], type_, detail)
        for number in numbers:
            writers |= dict.fromkeys(steps[number].written, number)
            producers |= {value: (number, paths) for value, paths in _products(calls[number], steps[number]).items()}


def _data(
    call: Call,
    step: Step,
    steps: Sequence[Step],
    producers: dict[Scalar, tuple[int, list[str]]],
    constants: Constants,
) -> Iterator[tuple[int, JsonObject]]:
    for path, whole in _scalars(call.arguments):
        if (step.operation, path) in constants:
            continue
        for scalar in [whole] if whole in producers else _ids_within(whole):
            if scalar not in producers:
                continue
            first, origins = producers[scalar]
            named_alike = [origin for origin in origins if _alike(origin, steps[first].operation, path)]
            if named_alike or not _is_small(scalar):
                detail = {"from": (named_alike or origins)[0], "to": path, "value": scalar[1]}
                yield first, detail if scalar == whole else {**detail, "within": True}


def _state(step: Step, writers: dict[tuple[str, str], int]) -> Iterator[tuple[int, JsonObject]]:
    for table, key in sorted(record for record in step.read | step.written if record in writers):
        yield writers[table, key], {"table": table, "key": key}


def _retries(
    second: int, previous: Sequence[int], calls: Sequence[Call], steps: Sequence[Step]
) -> Iterator[tuple[int, JsonObject]]:
    if failed(calls[second], steps[second]):
        return
    for first in previous:
        if failed(calls[first], steps[first]):
            if steps[first].operation != steps[second].operation:
                how = "another tool"
            else:
                how = "unchanged" if calls[first].arguments == calls[second].arguments else "corrected"
            yield first, {"how": how, "error": result_text(calls[first].result)[:200]}


def _products(call: Call, step: Step) -> dict[Scalar, list[str]]:
    """The values that a call brought to light, each with the paths where it stands. An echo is not one."""
    if failed(call, step):
        return {}
    echoes = {part for _, scalar in _scalars(call.arguments) for part in (scalar, *_ids_within(scalar))}
    products: dict[Scalar, list[str]] = defaultdict(list)
    for path, whole in _scalars(result_text(call.result) if step.value is None else step.value):
        for scalar in (whole, *_ids_within(whole)):
            if scalar not in echoes:
                products[scalar].append(path)
    return products


def _scalars(value: Json) -> Iterator[tuple[str, Scalar]]:
    for path, leaf in scalars_at(value):
        if leaf is not None and leaf != "" and not isinstance(leaf, bool):
            yield path, (isinstance(leaf, str), leaf)


def _ids_within(scalar: Scalar) -> list[Scalar]:
    text = scalar[1]
    return [(True, token) for token in _ID_IN_TEXT.findall(text)] if isinstance(text, str) and " " in text else []


def _is_small(scalar: Scalar) -> bool:
    value = scalar[1]
    return len(value) < 3 if isinstance(value, str) else abs(value) < _SMALL and value == int(value)


def _alike(origin: str, operation: str, path: str) -> bool:
    """Whether a field's name, read in its context, says what an argument's name says."""
    wanted = set(words(path.removesuffix(".*").rpartition(".")[2]))
    own = set(words(origin.removesuffix(".*").rpartition(".")[2]))
    return bool(wanted & own) and wanted <= {*words(origin), *words(operation)}
