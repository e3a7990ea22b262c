"""The recordings, played into episodes of the farm, so that their results and changes have the farm's own shape."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.model.model import Answer
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.tasks.catalog import Action, Catalog, trusted
from toolfarm.synth.tasks.values import Path, folded, leaves, replaced, text_of, unpack

_MOST_CALLS = 4000
_TOKEN = re.compile(r"[\w:+.-]*\w")


@dataclass(frozen=True, slots=True)
class Played:
    """A recorded call that worked, with the farm's answer to it."""

    action: Action
    arguments: JsonObject
    """Behind a dispatcher, the inner ones; JSON inside strings is decoded."""
    packed: list[Path]
    """Where JSON was decoded."""
    answer: Answer


def play_recordings(catalog: Catalog, traces: list[Trace]) -> list[list[Played]]:
    """For each episode, the calls that worked and that the farm is sure of."""
    return [list(_play(catalog, trace)) for trace in _affordable(traces)]


def fresh_values(answer: Answer, arguments: Json) -> set[str]:
    """The ids and times that a call made up, the keys of its new records included."""
    given = {folded(value) for _, value in leaves(arguments)}
    keys = [change.key for change in answer.changes if change.before is None and change.after is not None]
    shown = {folded(value) for _, value in leaves(answer.value)} if keys else set()
    return {folded(value) for value in answer.minted} | ({*map(folded, keys)} & shown) - given


def translated(arguments: JsonObject, ours: dict[str, str]) -> JsonObject:
    """The arguments with each id of another run replaced by this run's."""
    for path, value in list(leaves(arguments)) if ours else ():
        if type(value) in (str, int) and any(old in str(value) for old in ours):
            new = _TOKEN.sub(lambda token: ours.get(token[0], token[0]), str(value))
            arguments = replaced(arguments, path, int(new) if type(value) is int and new.isdigit() else new)
    return arguments


def _play(catalog: Catalog, trace: Trace) -> Iterator[Played]:
    episode = catalog.farm.episode()
    names = {(route.service, route.tool): name for name, route in episode.routes.items()}
    ours: dict[str, str] = {}
    for call in trace.calls:
        if (name := names.get((call.service, call.tool))) is None:
            continue
        arguments = translated(call.arguments, ours)
        answer = episode.call(name, arguments)
        action = catalog.actions.get(answer.operation)
        if answer.minted:
            ours |= _aligned(result_text(call.result), answer)
        if action is not None and not answer.refused and trusted(answer) and not call.by_user:
            yield Played(action, *unpack(action.operation.unwrap(arguments)), answer)


def _affordable(traces: list[Trace]) -> Iterator[Trace]:
    """Enough recordings to show every tool, when there are more than are worth playing."""
    total, counts = 0, Counter[str]()
    for trace in traces:
        if total < _MOST_CALLS or any(counts[call.tool] < 20 for call in trace.calls):
            total += len(trace.calls)
            counts.update(call.tool for call in trace.calls)
            yield trace


def _aligned(recorded: str, answer: Answer) -> dict[str, str]:
    """The ids in a recorded result, each with the one that the farm made up in its place."""
    theirs, ours = _TOKEN.findall(recorded), _TOKEN.findall(result_text(answer.result))
    pairs = list(zip(theirs, ours))
    if len(theirs) != len(ours):
        blocks = difflib.SequenceMatcher(None, theirs[:300], ours[:300]).get_opcodes()
        pairs = [pair for _, a, b, c, d in blocks if b - a == d - c for pair in zip(theirs[a:b], ours[c:d])]
    minted = {text_of(value) for value in answer.minted}
    return {old: new for old, new in pairs if new in minted and old != new and len(old) >= 4}
