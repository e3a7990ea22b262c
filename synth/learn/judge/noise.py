"""Finding the parts of results that differ in every answer, such as a duration or a request id.

The evidence is a read that was sent twice. If nothing was written in between, any field that nearly always differs is
noise, unless it counts up or down, as a polled job's progress does. Across writes and episodes the world may have
changed, so there it also takes a name that suggests noise, and an answer that is otherwise the same.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from toolfarm.common.values import Json, JsonObject, is_number
from toolfarm.common.words import words
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.learn.priors import READS, verb

Field: TypeAlias = tuple[str, ...]
"""The names that lead to a scalar. For a value within a text, the words before it follow."""

_SUGGESTIVE = re.compile(
    r"\b(took|elapsed|latency|duration|nonce|ms|milli|millisecond|ray id"
    r"|(request|req|trace|span|correlation) ?id|(query|response|execution|processing|run) ?time|(completed|done) in)\b"
)
_IN_TEXT = re.compile(r"((?:[A-Za-z_]+[^\w\n]{1,4}){1,2})([\w.-]*\d[\w-]*(?:\.\d+\w*)?)")
_LEAST_PAIRS, _MOST_PAIRS = 3, 40
_SUGGESTED_SHARE, _OTHER_SHARE = 0.5, 0.9
"""Of the pairs, how many must differ. A short duration is often the same twice."""


class _Pair(NamedTuple):
    first: Call
    second: Call
    is_quiet: bool
    """They are of one episode, with only reads in between."""


class Noise:
    """The noisy fields of each tool."""

    def __init__(self, traces: Sequence[Trace] = ()) -> None:
        self.fields: dict[tuple[str, str], set[Field]] = {}
        calls = [call for trace in traces for call in trace.calls]
        sent = {(call.service, name) for call in calls for name in call.arguments}
        tools = {(call.service, call.tool) for call in calls}
        for (service, tool), pairs in _repeats(traces).items():
            for field in _noisy(pairs):
                if (service, field[-1]) not in sent:
                    # Writes are never repeated, but carry the same request id as the reads do.
                    alike = [one for one in tools if one[0] == service] if _is_suggestive(field) else [(service, tool)]
                    for member in alike:
                        self.fields.setdefault(member, set()).add(field)

    def names(self) -> list[str]:
        """The last name of each field, for a report."""
        return sorted({field[-1] for fields in self.fields.values() for field in fields})

    def masked(self, call: Call, said: JsonObject) -> JsonObject:
        """The meaning of a result of this call, with only the type of each noisy value left."""
        fields: Collection[Field] = self.fields.get((call.service, call.tool), ())
        if not fields:
            return said

        def mask(field: Field, value: Json) -> Json:
            if field not in fields:
                return value
            return 0 if is_number(value) else "..." if type(value) is str else value

        return {part: _mapped(value, (part,), mask) for part, value in said.items()}


def _mapped(value: Json, field: Field, change: Callable[[Field, Json], Json]) -> Json:
    if isinstance(value, dict):
        return {name: _mapped(item, (*field, name), change) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, field, change) for item in value]
    if isinstance(value, str) and " " in value:
        return _IN_TEXT.sub(lambda found: found[1] + change((*field, " ".join(words(found[1]))), found[2]), value)
    return change(field, value)


def _repeats(traces: Sequence[Trace]) -> dict[tuple[str, str], list[_Pair]]:
    pairs: dict[tuple[str, str], list[_Pair]] = defaultdict(list)
    last: dict[bytes, tuple[Call, int]] = {}
    period = 0
    for trace in traces:
        period += 1
        for call in trace.calls:
            if verb(call.tool) not in READS:
                period += 1
            elif not call.damaged and len(own := pairs[call.service, call.tool]) < _MOST_PAIRS:
                question = encoded([call.service, call.tool, call.arguments])
                if question in last:
                    own.append(_Pair(last[question][0], call, last[question][1] == period))
                last[question] = call, period
    return pairs


def _noisy(pairs: Sequence[_Pair]) -> Iterator[Field]:
    suggested: list[Collection[Field]] = []
    quiet: list[dict[Field, tuple[Json, Json]]] = []
    for pair in pairs:
        changes = {} if pair.first.result == pair.second.result else _changes(pair)
        if changes is not None:
            suggested += [changes] * all(map(_is_suggestive, changes))
            quiet += [changes] * pair.is_quiet
    for field in {field for changes in suggested for field in changes}:
        if sum(field in changes for changes in suggested) >= max(_LEAST_PAIRS, _SUGGESTED_SHARE * len(suggested)):
            yield field
    for field in {field for changes in quiet for field in changes}:
        steps = [changes[field] for changes in quiet if field in changes]
        if len(steps) >= max(_LEAST_PAIRS, _OTHER_SHARE * len(quiet)) and _is_erratic(steps):
            yield field


def _changes(pair: _Pair) -> dict[Field, tuple[Json, Json]] | None:
    """The values that differ, or None if the results differ in shape or have no value in common."""
    (shape, ours), (other_shape, theirs) = _taken_apart(pair.first), _taken_apart(pair.second)
    changes = {field: (one, other) for (field, one), (_, other) in zip(ours, theirs) if one != other}
    return changes if shape == other_shape and changes.keys() < {field for field, _ in ours} else None


def _taken_apart(call: Call) -> tuple[Json, list[tuple[Field, Json]]]:
    values: list[tuple[Field, Json]] = []

    def take(field: Field, value: Json) -> str:
        if value is not None and field != ("isError",):
            values.append((field, value))
        return ""

    return _mapped(meaning(call.result), (), take), values


def _is_erratic(steps: Sequence[tuple[Json, Json]]) -> bool:
    """Numbers go both up and down. Texts hold digits and never recur, which a status does."""
    try:
        return len({float(one) < float(other) for one, other in steps}) == 2
    except (TypeError, ValueError):
        return len({other for _, other in steps}) == len(steps) and all(re.search(r"\d", str(it)) for _, it in steps)


def _is_suggestive(field: Field) -> bool:
    return bool(_SUGGESTIVE.search(" ".join(words(field[-1]))))
