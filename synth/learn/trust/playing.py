"""Run the rules along a recorded episode with the service's own ids and times, and compare each answer.

The state follows the recording as far as the call's own result shows it: a refused write changes nothing, and a record
that the result shows otherwise than the rule does is corrected. Nothing is corrected from later calls.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject, key_text, leaves, same
from toolfarm.environments.model.facts import Situation
from toolfarm.environments.model.model import Model, attempt, replayed
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.model.watching import Reads, Watched
from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.run import Run
from toolfarm.environments.store.state import Change, Key, Row, State, TableSpec
from toolfarm.replay.canonical import canonical
from toolfarm.replay.trace import Call, Overruled, Trace
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.learn.state.unify import substitute, unify
from toolfarm.synth.learn.trust.readings import Place, Reader

Changes: TypeAlias = list[tuple[str, Key, Row | None]]

_PATIENCE = 40
"""For how many calls a made-up value may wait for a result that shows the service's own."""
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?")


@dataclass(slots=True)
class Played:
    """A recorded call, and what its rule made of it."""

    place: Place
    call: Call
    operation: Operation
    args: JsonObject
    key: bytes
    before: State
    run: Run
    reads: Reads
    returned: Returned
    right: bool = False
    """The rule answers as recorded, apart from ids and times that the service made up."""
    value: Json = None
    refused: bool = False
    changes: Changes = field(default_factory=list)
    at: Situation = field(init=False)
    """What it did as far as that is known: the recorded value, and the corrected changes."""

    @property
    def is_explained(self) -> bool:
        """Whether its changes are known as well as the rule can know them. A refusal is taken to change nothing."""
        return self.right or self.refused or not self.is_judged

    @property
    def is_judged(self) -> bool:
        return not self.call.damaged or isinstance(self.call, Overruled)


def play(model: Model, initial: State, number: int, trace: Trace, reader: Reader) -> list[Played]:
    """A made-up value that only a later result shows is put right by playing again from the call that made it."""
    played: list[Played] = []
    given: dict[int, dict[int, Json]] = {}
    calls = [
        (position, call, operation)
        for position, call in enumerate(trace.calls)
        if (operation := model.operation_for(call.service, call.tool, call.arguments)) is not None
        and not (call.damaged and call.result.get("isError") and not isinstance(call, Overruled))
    ]
    state = initial
    while len(played) < len(calls):
        at = len(played)
        position, call, operation = calls[at]
        one = _attempt((number, position), call, operation, state, given.get(at, {}))
        played.append(one)
        said = _said(one) if one.is_judged else None
        one.right = said is not None and same(said, meaning(call.result))
        if said is not None and not one.right and (shown := _newly_shown(played, said)):
            for (maker, index), value in shown.items():
                given.setdefault(maker, {})[index] = value
            first = min(maker for maker, _ in shown)
            state = played[first].before
            del played[first:]
            continue
        _settle(one, said, reader)
        changes = [Change(table, key, state.get(table, key), row) for table, key, row in one.changes]
        one.at = Situation(one.args, state, one.reads, one.value, changes)
        state = state.fork()
        state.commit(replayed(state, one.changes).after, operation.name.encode() + one.key)
    return played


def _attempt(place: Place, call: Call, operation: Operation, state: State, given: dict[int, Json]) -> Played:
    own, reads = operation.unwrap(call.arguments), Reads()
    args = {**operation.defaults, **own}
    run = Run(Watched(state, reads), {"args": args}, operation.name)
    run.given = given
    key = canonical(own, operation.defaults)
    return Played(place, call, operation, args, key, state, run, reads, attempt(operation, run))


def _said(one: Played) -> JsonObject | None:
    kind, layout, value = one.returned
    if kind == "miss":
        return None
    said = meaning(one.operation.encoders[layout](value))
    return said | {"structuredContent": None} if one.call.result.get("structuredContent") is None else said


def _newly_shown(played: list[Played], said: JsonObject) -> dict[tuple[int, int], Json]:
    """The service's values that the last result shows in place of made-up ones, by maker and position."""
    waiting = {
        value: (at, index)
        for at in range(max(0, len(played) - _PATIENCE), len(played))
        for index, value in enumerate(played[at].run.minted)
        if index not in played[at].run.given
    }
    if not waiting:
        return {}
    found: dict[Json, Json] = {}
    unify(said, meaning(played[-1].call.result), waiting, found)
    if any(waiting[value][0] < len(played) - 1 for value in found):
        # An answer that is wrong in other ways too may hold some other record's id in that place.
        is_aligned = _alike(_respelled(said, found), meaning(played[-1].call.result), set())
        found = {value: real for value, real in found.items() if is_aligned or waiting[value][0] == len(played) - 1}
    return {waiting[value]: real for value, real in found.items()}


def _respelled(value: Json, found: dict[Json, Json]) -> Json:
    """The value with these replacements, inside its texts too."""
    if type(value) is dict:
        return {found.get(name, name): _respelled(item, found) for name, item in value.items()}
    if type(value) is list:
        return [_respelled(item, found) for item in value]
    if type(value) is not str or value in found:
        return substitute(value, found)
    for made, real in found.items():
        value = str(real).join(re.split(rf"(?<![0-9A-Za-z]){re.escape(str(made))}(?![0-9A-Za-z])", value))
    return value


def _alike(said: Json, real: Json, instants: set[str]) -> bool:
    """Equality in which a time that either side read off its clock stands for any time, as it does for the judge."""
    if type(said) is dict:
        same_names = type(real) is dict and said.keys() == real.keys()
        return same_names and all(_alike(item, real[name], instants) for name, item in said.items())
    if type(said) is list:
        return type(real) is list and len(said) == len(real) and all(_alike(*two, instants) for two in zip(said, real))
    if same(said, real):
        return True
    if not instants or type(said) is not str or type(real) is not str or _INSTANT.split(said) != _INSTANT.split(real):
        return False
    pairs = zip(*map(_INSTANT.findall, (said, real)))
    return all(ours == theirs or ours in instants or theirs in instants for ours, theirs in pairs)


def _settle(one: Played, said: JsonObject | None, reader: Reader) -> None:
    """Fill in what the recorded call said and did."""
    run, specs = one.run, one.before.base.specs
    if one.returned.kind == "refuse":
        run.roll_back()
    written = {} if one.returned.kind == "miss" else run.written
    changes: Changes = [(table, key, State.get(run.after, table, key)) for table, key in written]
    one.value, one.refused = one.returned.value, one.returned.kind == "refuse"
    if one.call.damaged:
        one.changes = changes
        return
    reading = reader.known(one.place) if one.right else reader.reading(one.operation, one.place)
    if reading is not None:
        one.value, one.refused = reading
    if said is not None and not one.right:
        real, numbered = meaning(one.call.result), dict[Json, Json]()
        unify(said, real, _numbered(one, changes), numbered)
        texts = (*_written_texts(one, changes), *reader.fresh[one.place[0]])
        instants = {found for value in texts for found in _INSTANT.findall(value)}
        one.right = _alike(said, real, instants) or _alike(_respelled(said, numbered), real, instants)
        changes = [_corrected(specs[at[0]], *at[1:], one, numbered) if at[0] in specs else at for at in changes]
    one.changes = [] if one.refused and one.returned.kind != "refuse" else changes


def _numbered(one: Played, changes: Changes) -> set[Json]:
    """The keys of new records that the rule counted out. The service may have counted otherwise."""
    given = {key_text(leaf) for leaf in leaves(one.args)}
    return {
        row[name]
        for table, key, row in changes
        if row is not None and one.before.get(table, key) is None and table in one.before.base.specs
        for name in one.before.base.specs[table].key[-1:]
        if type(row.get(name)) in (str, int) and key_text(row[name]) not in given and not name.startswith("_")
    }


def _written_texts(one: Played, changes: Changes) -> Iterator[str]:
    """The texts that this episode has put in its records, or that this call made up."""
    yield from (value for value in one.run.minted if type(value) is str)
    rows = [(table, key, row) for table, layer in one.before.layers.items() for key, row in layer.changed.items()]
    for table, key, row in [*rows, *changes]:
        old = one.before.base.rows(table).get(key, {})
        yield from (value for name, value in (row or {}).items() if type(value) is str and value != old.get(name))


def _corrected(
    spec: TableSpec, key: Key, row: Row | None, one: Played, numbered: dict[Json, Json]
) -> tuple[str, Key, Row | None]:
    """A written record, with the recorded value wherever the rule's answer shows a field of it wrongly."""
    if row is None:
        return spec.name, key, row
    is_new, fixed = one.before.get(spec.name, key) is None, dict(row)
    for said, real in _aligned(one.returned.value, one.value):
        shared = [name for name in said if name in row]
        if 2 * len(shared) >= min(len(said), len(row)) and all(said[name] == row[name] for name in shared):
            fixed |= {name: real[name] for name in shared if name in real and (is_new or name not in spec.key)}
    if is_new:
        fixed |= {name: substitute(row[name], numbered) for name in spec.key[-1:] if numbered and name in row}
    new_key = spec.key_of(fixed)
    is_taken = new_key != key and one.before.get(spec.name, new_key) is not None
    return (spec.name, key, row) if is_taken else (spec.name, new_key, fixed)


def _aligned(said: Json, real: Json) -> Iterator[tuple[JsonObject, JsonObject]]:
    """The objects that stand at the same place in both values, and differ."""
    if said == real:
        return
    if type(said) is dict and type(real) is dict:
        yield said, real
        for name in said:
            yield from _aligned(said[name], real.get(name))
    elif type(said) is list and type(real) is list and len(said) == len(real):
        for pair in zip(said, real):
            yield from _aligned(*pair)
