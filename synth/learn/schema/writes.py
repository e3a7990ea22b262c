"""Decide which operations write.

Two identical calls with different answers have a write between them. Most calls in such a window are innocent, since
agents read before they write, so the blame is shared out by how well each operation predicts a difference.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from toolfarm.common.values import Json, key_text, leaves
from toolfarm.common.words import words
from toolfarm.replay.trace import result_text
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Event, Op, texts_in
from toolfarm.synth.learn.parse.outcomes import mark_soft_refusals
from toolfarm.synth.learn.schema.verbs import is_silent, name_verbs

WINDOW = 60
"""How many earlier calls are ever suspected."""
_PRIORS = {1: 0.5, 0: 0.1, -1: 0.005}
_DONE = re.compile(r"(?i)^[^{\[]*(?:ed successfully|successfully \w+ed\b|\bconfirmed\W*$)")
_FETCHED = re.compile(r"(?i)retrieved|fetched|loaded|listed|searched|queried|executed|completed")


def hint_of(op: Op) -> int:
    annotations = {} if op.operation.selector else op.definition.get("annotations") or {}
    if annotations.get("readOnlyHint") is True:
        return -1
    # A description may tell of work on a mere value, as "Put a text in capitals" does, so its verb makes no write.
    action = op.verb if op.operation.selector or op.verb in {*priors.READS, *words(op.operation.tool)} else ""
    if (action and action not in priors.READS) or annotations.get("readOnlyHint") is False:
        return 1
    return -1 if action in priors.READS and action != "convert" else 0


def share_blame(
    windows: Sequence[Sequence[Hashable]], exposures: Counter[Hashable], weights: dict[Hashable, float]
) -> dict[Hashable, float]:
    """For each cause, the chance that it makes a difference: a noisy OR, fitted by expectation maximisation.

    `windows` holds the causes present at each difference, and `exposures` how often each was present at all.
    """
    rates = dict(weights)
    for _ in range(12):
        blame: dict[Hashable, float] = defaultdict(float)
        for causes in windows:
            innocent = 0.998
            for cause in causes:
                innocent *= 1 - rates[cause]
            for cause in causes:
                blame[cause] += rates[cause] / (1 - innocent)
        rates = {cause: min(0.99, (blame[cause] + prior) / (exposures[cause] + 1)) for cause, prior in weights.items()}
    return rates


def find_writes(dataset: Dataset) -> None:
    attributions, altered, creating = _attributions(dataset), _alterations(dataset), _creators(dataset)
    for op in dataset.ops:
        successes = [event for event in op.events if not event.outcome.refused]
        groups = [outcome.events for outcome in op.outcomes if not outcome.refused]
        if op.hint == -1:
            op.writes = attributions[op] >= max(4, 0.08 * len(successes)) or _uses_up(dataset, op)
        elif op.hint == 0:
            op.writes = (
                attributions[op] >= max(1, 0.03 * len(successes))
                or _acts(op, successes)
                or _mints(max(groups, key=len, default=[]))
            )
            op.writes = op.writes or op in creating or altered[op][True] > 1 + altered[op][False] / 4
            op.writes = op.writes or is_silent(dataset, op)
        else:
            op.writes = True
        if op.writes:
            mark_soft_refusals(op)
    name_verbs(dataset, creating)
    for trace in dataset.traces:
        for event in trace:
            if event.wrote and not priors.is_session(event.op.name):
                break
            event.clean = True
            dataset.old_values |= texts_in(event.value) if not event.outcome.refused else set()
    _add_old_values(dataset)


def _add_old_values(dataset: Dataset) -> None:
    """What reads show in several traces before any write has mentioned it was there from the start."""
    unprompted: Counter[str] = Counter()
    for trace in dataset.traces:
        mentioned: set[str] = set()
        shown: set[str] = set()
        for event in trace:
            if event.wrote:
                mentioned |= texts_in([event.args, event.value])
            elif not event.outcome.refused:
                shown |= texts_in(event.value) - mentioned
        unprompted.update(shown)
    dataset.old_values |= {
        text for text, times in unprompted.items() if times > 1 and (len(text) > 8 or not text[-1].isdigit())
    }


def _uses_up(dataset: Dataset, op: Op) -> bool:
    """Whether a call always finds nothing the second time, as one that marks what it shows as seen does."""
    emptied = []
    for trace in dataset.traces:
        for first, second in pairwise(event for event in trace if event.op is op and not event.outcome.refused):
            if first.key == second.key and len(own := texts_in(first.value)) > 3:
                emptied.append(len(own & texts_in(second.value)) <= 1)
    return len(emptied) > 1 and sum(emptied) > 0.8 * len(emptied)


def _identified(value: Json) -> Iterator[tuple[str, Json]]:
    """The outermost objects that have an id, each under that id and the names of its fields."""
    name = next((name for name in value if priors.is_id(name)), None) if type(value) is dict else None
    if name is not None and len(value) > 2:
        yield f"{name}={key_text(value[name])}", value
    elif type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _identified(item)


def _alterations(dataset: Dataset) -> dict[Op, Counter[bool]]:
    """How often an operation shows a record otherwise than it was just shown, with only reads in between."""
    counts: dict[Op, Counter[bool]] = defaultdict(Counter)
    for trace in dataset.traces:
        last: dict[str, Json] = {}
        for event in [event for event in trace if not event.outcome.refused]:
            shown = dict(_identified(event.value))
            for key in shown.keys() & last.keys() if len(shown) == 1 else ():
                shared = shown[key].keys() & last[key].keys()
                if len(shared) > 0.6 * len(shown[key]):
                    counts[event.op][any(shown[key][name] != last[key][name] for name in shared)] += 1
            last = shown if event.op.hint >= 0 else last | shown
    return counts


def _creators(dataset: Dataset) -> set[Op]:
    """The operations that always show one record, which repeats their arguments and which nothing showed before."""
    votes: dict[Op, Counter[bool]] = defaultdict(Counter)
    for trace in dataset.traces:
        seen: dict[str, set[frozenset[str]]] = defaultdict(set)
        for event in [event for event in trace if not event.outcome.refused]:
            shown = {(key, frozenset(value)): value for key, value in _identified(event.value)}
            if event.op.hint == 0:
                (record, value), given = next(iter(shown.items()), (("", frozenset()), {})), texts_in(event.args)
                own = record[0].partition("=")[2]
                is_given = own in given and sum(key_text(leaf) == own for leaf in leaves(value)) == 1
                is_seen = any(2 * len(fields & record[1]) > len(fields | record[1]) for fields in seen[record[0]])
                is_new = len(shown) == 1 and not is_seen and not is_given
                votes[event.op][is_new and len(given & texts_in(value)) > max(1, len(given) / 3)] += 1
            for key, fields in shown:
                seen[key].add(fields)
    return {op for op, found in votes.items() if found[True] > 1 + 4 * found[False]}


def _mints(successes: list[Event]) -> bool:
    """Whether each call shows one id that it was not given and that no other call shows."""

    def ids(value: Json) -> set[str]:
        inside = value.values() if type(value) is dict else value if type(value) is list else ()
        own = [item for name, item in value.items() if priors.is_id(name)] if type(value) is dict else []
        own = [item for item in own if type(item) is str and sum(item == other for other in inside) == 1]
        return {*own} or set().union(*map(ids, inside))

    made = [ids(event.value) - texts_in(event.args) for event in successes]
    return all(len(one) == 1 for one in made) and len(set().union(*made)) == len(made) > 7


def _attributions(dataset: Dataset) -> Counter[Op]:
    """How often each operation alone explains a difference."""
    untouched: dict[tuple[Op, bytes], Event] = {}
    for trace in dataset.traces:
        for event in trace:
            if event.op.hint >= 0 and not event.outcome.refused:
                if event.op.hint == 1 and not priors.is_session(event.op.name):
                    break
                continue
            untouched.setdefault((event.op, event.key), event)
    windows: list[list[Hashable]] = []
    exposures: Counter[Hashable] = Counter()
    weights: dict[Hashable, float] = {}
    for trace in dataset.traces:
        last: dict[tuple[Op, bytes], Event] = {}
        given = [texts_in(event.args) for event in trace]
        for position, event in enumerate(trace):
            earlier = last.get((event.op, event.key)) or untouched.get((event.op, event.key))
            last[event.op, event.key] = event
            if event.op.hint == 1 or earlier is None or earlier is event:
                continue
            start = max(earlier.index if earlier.trace == event.trace else 0, position - WINDOW)
            differs = earlier.value != event.value
            about = given[position] | (texts_in(earlier.value) ^ texts_in(event.value) if differs else set())
            suspects = [other for other in trace[start:position] if not other.outcome.refused]
            causes = {(other.op, event.op, bool(given[other.index] & about)): other.op.hint for other in suspects}
            weights.update({cause: _PRIORS[hint] for cause, hint in causes.items()})
            exposures.update(causes.keys())
            if differs:
                windows.append(list(causes))
    rates = share_blame(windows, exposures, weights)
    attributions: Counter[Op] = Counter()
    for window in windows:
        ranked: list[Json] = sorted(window, key=rates.__getitem__, reverse=True)
        if ranked and rates[ranked[0]] > 0.4 and not any(rates[cause] > 0.2 for cause in ranked[1:]):
            attributions[ranked[0][0]] += ranked[0][0] is not ranked[0][1] or ranked[0][0].hint == 0
    return attributions


def _acts(op: Op, successes: list[Event]) -> bool:
    """With no difference to go by: it makes up ids, merely acknowledges, or describes itself as a write."""
    if successes and all(map(_respells, successes)):
        return False
    described = "" if op.operation.selector else str(op.definition.get("description") or "")
    action = priors.verb(" ".join(described.split()[:2]))
    if action:
        return action in priors.WRITES
    openings = [result_text(event.call.result)[:200].partition("\n")[0] for event in successes]
    if openings and all(_DONE.search(text) and not _FETCHED.search(text) for text in openings):
        return True
    said = [str(event.value) for event in successes]
    return bool(said) and all(
        len(text) < 200 and re.search(r"(?i)success|\bsent\b|\bdone\b|\bok\b", text) for text in said
    )


def _respells(event: Event) -> bool:
    given, shown = texts_in(event.args), texts_in(event.value)
    return bool(shown - given) and {*map(str.lower, shown)} <= {*map(str.lower, given)}
