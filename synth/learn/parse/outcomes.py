"""Decode each operation's results, and group them into outcomes: each kind of success and of refusal."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Hashable

from toolfarm.common.values import Json, leaves
from toolfarm.common.words import words
from toolfarm.environments.codecs import Layout
from toolfarm.environments.rules.filters import wildcard
from toolfarm.replay.refusals import opens_as_failure
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Event, Op, Outcome
from toolfarm.synth.learn.parse.layouts import Vocabulary, learn_layouts
from toolfarm.synth.learn.parse.layouts.names import Field, agree_on_names

_REFUSAL = re.compile(
    r"\b(not found|does ?n.?t exist|no such|already|cannot|can't|not allowed|invalid|unknown|denied|must be|"
    r"is required|not authenticated|unauthori[sz]ed|insufficient|not valid|not provided|please provide|"
    r"^missing \w+|^no [\w ]+ provided)\b",
    re.I,
)
_VERDICT = re.compile(r"(?i)message|success|status|result|detail|found|^ok$|deleted|removed")
_TOKEN = re.compile(r"[\w@#$][\w@#$./:+\-]*[\w/]|\w|\W")
_QUOTED = re.compile(r"""(?<!\w)(['"`]).*?\1(?!\w)""")
_MESSAGE = 400


def decode(dataset: Dataset) -> None:
    """Give every event its value and, for now, an outcome for each layout."""
    calls = {event: dataclasses.replace(event.call, arguments=event.args) for event in dataset.events()}
    vocabulary = Vocabulary.of(calls.values())
    readings: dict[Op, list[tuple[Layout, Json]]] = {}
    fields: dict[Op, list[Field]] = {}
    for op in dataset.ops:
        vocabulary.fields = fields[op] = []
        readings[op] = learn_layouts([calls[one] for one in op.events], vocabulary)
    for service in dict.fromkeys(op.operation.service for op in dataset.ops):
        own = [op for op in dataset.ops if op.operation.service == service]
        vocabulary.agreed = agree_on_names([one for op in own for one in fields[op]])
        vocabulary.fields = []
        for op in [op for op in own if any(one.texts in vocabulary.agreed for one in fields[op])]:
            readings[op] = learn_layouts([calls[one] for one in op.events], vocabulary)
    for op in dataset.ops:
        layouts = op.operation.layouts
        for event, (layout, value) in zip(op.events, readings[op]):
            if layout not in layouts:
                layouts.append(layout)
                op.outcomes.append(Outcome(op, len(op.outcomes), refused=bool(layout["error"])))
            event.value, event.outcome = value, op.outcomes[layouts.index(layout)]


def group_outcomes(dataset: Dataset) -> None:
    known: dict[str, set[int]] = defaultdict(set)
    data: set[str] = set()
    names = {name for event in dataset.events() for name in event.args}
    for event in dataset.events():
        shown = event.value if not _is_message(event.value) else None
        for leaf in leaves([event.args, shown]):
            if type(leaf) is str and 2 < len(leaf) < 200 and leaf not in data and leaf not in names:
                data.add(leaf)
                known[leaf[:3]].add(len(leaf))
    masker = _Masker(data, {start: sorted(lengths, reverse=True) for start, lengths in known.items()})
    for op in dataset.ops:
        _group(op, masker)
    _share_refusals(dataset, masker)


def _is_message(value: Json) -> bool:
    """A text, or an object so small that it can only be a verdict."""
    if type(value) is list and len(value) == 1:
        return type(value[0]) is dict and _names_error(value[0])
    if type(value) is dict:
        is_small = len(value) <= 3 and not any(type(item) in (dict, list) for item in value.values())
        is_record = (
            len(value) > 1 and priors.key_likeness(next(iter(value)), "") and not any(map(_VERDICT.search, value))
        )
        return _names_error(value) or (is_small and not is_record)
    return type(value) is bool or (type(value) is str and value.count("\n") < 4)


def _names_error(value: dict[str, Json]) -> bool:
    for name, item in value.items():
        if words(name)[:1] == ("error",) and item and len(value) <= 6:
            return True
        if (name.lower() in ("success", "ok") and item is False) or (name == "status" and item == "error"):
            return True
    return False


def _refuses(event: Event) -> bool:
    value = event.value
    if event.outcome.refused:
        return True
    if type(value) is str and opens_as_failure(value):
        return len(value) < 3 * _MESSAGE
    if not _is_message(value):
        return False
    if type(value) is list or (type(value) is dict and _names_error(value)):
        return True
    texts = [leaf for leaf in leaves(value) if type(leaf) is str and len(leaf) < _MESSAGE and "\n" not in leaf.strip()]
    own = [leaf for leaf in leaves(event.args) if type(leaf) is str and " " in leaf]
    found = [match[0] for text in texts if (match := _REFUSAL.search(text))]
    return any(not any(phrase in text for text in own) for phrase in found)


class _Masker:
    """Reduces a message to its wording, with `*` where it quotes data."""

    def __init__(self, data: set[str], lengths: dict[str, list[int]]) -> None:
        self.data, self.lengths = data, lengths

    def wording(self, text: str, event: Event) -> str:
        inner = [name for value in event.args.values() if type(value) is dict for name in value]
        for leaf in sorted({leaf for leaf in leaves([event.args, inner]) if type(leaf) is str}, key=_longest_first):
            if len(leaf) > 1 and leaf in text:
                text = re.sub(rf"(?<![A-Za-z]){re.escape(leaf)}(?![A-Za-z])", "*", text)
        text = _QUOTED.sub("*", text[:_MESSAGE])
        parts, position = [], 0
        for token in _TOKEN.finditer(text):
            start = token.start()
            if start < position:
                continue
            ends = (start + length for length in self.lengths.get(text[start : start + 3], ()))
            end = next((e for e in ends if text[start:e] in self.data and not text[e : e + 1].isalnum()), 0)
            is_data = start > 0 and end and end - start < len(text) - 8
            position = end if is_data else token.end()
            parts.append("*" if is_data or re.search(r"[\d@/]", token[0]) else token[0])
        return re.sub(r"-?\*(?:[\s,.\-]*\*)*", "*", "".join(parts))

    def signature(self, value: Json, event: Event) -> Hashable:
        if type(value) is dict:
            # Of several flags, the first is the verdict and the others are data.
            flags = [name for name, item in value.items() if type(item) is bool][1:]
            return tuple((name, "*" if name in flags else self.signature(item, event)) for name, item in value.items())
        if type(value) is list:
            return tuple(self.signature(item, event) for item in value[:1])
        if type(value) is str:
            return self.wording(value, event) if " " in value else "*"
        return value if type(value) is bool else "*"


def _longest_first(text: str) -> tuple[int, str]:
    return -len(text), text


def _switch(op: Op) -> str:
    """A flag that gives a write quite another kind of answer, as a trial run does."""
    events = [event for event in op.events if type(event.value) is dict and not _refuses(event)]
    for name in dict.fromkeys(name for event in events for name, value in event.args.items() if type(value) is bool):
        on, off = (
            {field for e in events if bool(e.args.get(name)) is way for field in e.value} for way in (True, False)
        )
        if op.hint >= 0 and on - off and off - on and all(type(e.args.get(name)) is bool for e in events):
            return name
    return ""


def _group(op: Op, masker: _Masker) -> None:
    groups: dict[Hashable, list[Event]] = defaultdict(list)
    by_text: dict[str, Hashable] = {}
    switch = _switch(op)
    for event in op.events:
        refused, value = _refuses(event), event.value
        worded = refused or (_is_message(value) and (op.hint >= 0 or bool in map(type, leaves(value))))
        kind = by_text.setdefault(repr(value), masker.signature(value, event)) if worded else type(value).__name__
        kind = (kind, event.args.get(switch)) if switch and not refused and not worded else kind
        groups[event.outcome.layout, refused, worded, kind if kind != "int" else "float"].append(event)
    _absorb_rare(groups)
    op.outcomes = []
    for events in sorted(groups.values(), key=len, reverse=True):
        first = events[0]
        outcome = Outcome(
            op, first.outcome.layout, _refuses(first), sorted(events, key=lambda event: (event.trace, event.index))
        )
        op.outcomes.append(outcome)
        for event in events:
            event.outcome = outcome


def _absorb_rare(groups: dict[Hashable, list[Event]]) -> None:
    """A wording seen once or twice is most likely a commoner one, with data that was not recognised."""
    names: list[Json] = sorted(groups, key=lambda name: -len(groups[name]))
    for position, name in reversed(list(enumerate(names))):
        events = groups[name]
        if len(events) > 2 or not name[2]:
            continue
        peers = [other for other in names[:position] if other[:3] == name[:3]]
        said = [leaf for leaf in leaves(events[0].value) if type(leaf) is str]
        host = next((other for other in peers if _has_wording(said, other[3])), None)
        if host is None and not name[1] and bool not in map(type, leaves(events[0].value)):
            host = next((other for other in peers if type(other[3]) is type(name[3])), None)
        if host is not None:
            groups[host] += groups.pop(name)


def _has_wording(said: list[str], signature: Json) -> bool:
    def texts(part: Json) -> list[str]:
        return [found for item in part for found in texts(item)] if type(part) is tuple else [part]

    wording = max((part for part in texts(signature) if type(part) is str and "*" in part), key=len, default="")
    return len(wording) > 12 and any(wildcard(text, wording) for text in said)


def mark_soft_refusals(op: Op) -> None:
    """A write that says false where it otherwise says true has refused."""
    flags = {one: [leaf for leaf in leaves(one.events[0].value) if type(leaf) is bool] for one in op.outcomes}
    verdicts = [one for one in op.outcomes if flags[one] and _is_message(one.events[0].value)]
    if any(all(flags[one]) for one in verdicts):
        for outcome in verdicts:
            value, given = outcome.events[0].value, list(leaves(outcome.events[0].args))
            is_fruitful = type(value) is dict and any(
                priors.is_id(n) and v and v not in given for n, v in value.items()
            )
            outcome.refused = outcome.refused or not (any(flags[outcome]) or is_fruitful)


def _share_refusals(dataset: Dataset, masker: _Masker) -> None:
    """Move the refusals that a dispatcher words itself, which name the operation, to the dispatcher."""
    behind: dict[Op, list[Op]] = defaultdict(list)
    for op in dataset.ops:
        if op.front is not None:
            behind[op.front].append(op)
    for front, ops in behind.items():
        moved = False
        for op in ops:
            names = [value for value in op.operation.selector.values() if len(value) > 8]
            own = [e for e in op.events if e.outcome.refused and any(name in str(e.value) for name in names)]
            for event in own:
                layout, layouts = op.operation.layouts[event.outcome.layout], front.operation.layouts
                layouts += [layout] * (layout not in layouts)
                event.op, event.args = front, event.call.arguments
                event.outcome.events.remove(event)
                event.outcome = Outcome(front, layouts.index(layout), refused=True)
                front.events.append(event)
                moved = True
            op.events = [event for event in op.events if event.op is op]
            op.outcomes = [outcome for outcome in op.outcomes if outcome.events]
        if moved:
            _group(front, masker)
