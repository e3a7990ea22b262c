"""A verb for each operation whose name and description give none, from what its calls do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from toolfarm.common.values import Json
from toolfarm.common.words import words
from toolfarm.synth.learn.dataset import Dataset, Event, Op, texts_in

_RECENT = 40
"""How many calls before and after one are looked at."""


def is_silent(dataset: Dataset, op: Op) -> bool:
    """Whether it is told of a known record and says nothing back, as only a write would."""
    successes = [event for event in op.events if not event.outcome.refused]
    said = {frozenset(texts_in(event.value) - texts_in(event.args)) for event in successes}
    if len(said) != 1 or sum(map(len, *said)) > 30 or any(event.value in ([], {}) for event in successes):
        return False
    return 2 * sum(bool(_known(dataset, event)) for event in successes) > len(successes)


def name_verbs(dataset: Dataset, creating: Collection[Op]) -> None:
    """The first word of such a name is its own verb, unless arguments or other names have that word too."""
    names = {name for op in dataset.ops for event in op.events[:20] for name in event.args}
    nouns = {word for name in names for word in words(name)} | {w for op in dataset.ops for w in words(op.title)[1:]}
    for op in [op for op in dataset.ops if not op.verb]:
        if successes := [event for event in op.events if not event.outcome.refused]:
            own = words(op.title)
            verb = _write_verb(dataset, successes) if op.writes else _read_verb(successes)
            verb = "create" if op in creating else verb
            op.title = " ".join([verb, *own[len(own) > 1 and own[0] not in nouns :]]) if verb else op.title


def _read_verb(successes: list[Event]) -> str:
    return "list" if 2 * sum(_holds_a_list(event.value) for event in successes) > len(successes) else "get"


def _holds_a_list(value: Json) -> bool:
    parts = list(value.values()) if type(value) is dict and len(value) <= 5 else [value]
    return any(type(part) is list for part in parts)


def _write_verb(dataset: Dataset, successes: list[Event]) -> str:
    """A write that takes only names deletes what is never seen again, or else links the records."""
    named = [_known(dataset, event) for event in successes]
    if not all(known and known == texts_in(event.args) for event, known in zip(successes, named)):
        return ""
    fates = Counter(
        any(all(text not in texts_in(later.value) for later in _later(dataset, event)) for text in known)
        for event, known in zip(successes, named)
    )
    is_gone = not fates[False] and any(_hides(dataset, event, known) for event, known in zip(successes, named))
    if is_gone and len({event.key for event in successes}) > len(successes) / 2:
        return "delete"
    return "add" if all(len(known) > 1 for known in named) else ""


def _hides(dataset: Dataset, event: Event, names: set[str]) -> bool:
    """Whether a read that would have shown one of the names no longer does. Silence at an episode's end is no sign."""
    calls = dataset.traces[event.trace]
    shown = {one.key: texts_in(one.value) & names for one in calls[: event.index][-_RECENT:]}
    return any(
        shown.get(one.key, set()) - texts_in(one.value) or (one.outcome.refused and texts_in(one.args) & names)
        for one in calls[event.index + 1 :][:_RECENT]
        if not one.op.writes
    )


def _known(dataset: Dataset, event: Event) -> set[str]:
    """The values among its arguments that a result has shown earlier in the episode."""
    earlier = dataset.traces[event.trace][: event.index][-_RECENT:]
    return texts_in(event.args) & set().union(*(texts_in(one.value) for one in earlier))


def _later(dataset: Dataset, event: Event) -> list[Event]:
    later = dataset.traces[event.trace][event.index + 1 :][:_RECENT]
    return [one for one in later if not one.outcome.refused]
