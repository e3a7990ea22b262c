"""Align the lines of many results: which are always there, which are optional, and which repeat.

Lines that every sample has once cut the samples into shorter stretches. A stretch in which something repeats is a
list, whose items are samples in their turn.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeAlias

from toolfarm.synth.learn.parse.layouts.prose.budget import Budget
from toolfarm.synth.learn.parse.layouts.prose.kinds import Kind, classify, masked, punctuation
from toolfarm.synth.learn.parse.layouts.prose.lines import Line
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary

Samples: TypeAlias = dict[int, list[Line]]
"""A stretch of lines from each record, by the record's number."""
_Kinds: TypeAlias = dict[Line, Kind]

_TEXTUAL = re.compile(r"\b(?:description|content|body|notes?|text|message|summary|details|comment|output)\W*$", re.I)
_MAX_DEPTH = 24


@dataclass(slots=True)
class Single:
    """A line that a record has at most once."""

    lines: dict[int, Line]

    @property
    def free(self) -> bool:
        return any(line.free for line in self.lines.values())


@dataclass(slots=True)
class Repeat:
    """A list. Its items are records with numbers of their own."""

    items: dict[int, list[int]]
    body: list[Node] = field(default_factory=list)


@dataclass(slots=True)
class Unordered:
    """Labelled lines whose order differs between records."""

    fields: list[Single]
    samples: Samples


Node: TypeAlias = Single | Repeat | Unordered


def components(samples: Samples, kinds: _Kinds) -> list[Samples]:
    """Groups of samples that have no kind of line in common, the largest first."""
    groups: list[tuple[set[Kind], Samples]] = []
    for number, lines in samples.items():
        own, members = {kinds[line] for line in lines}, {number: lines}
        touching = [group for group in groups if group[0] & own]
        if touching:
            groups = [group for group in groups if not any(group is other for other in touching[1:])]
            for shared, others in [*touching[1:], (own, members)]:
                touching[0][0].update(shared)
                touching[0][1].update(others)
        else:
            groups.append((own, members))
    return sorted((members for _, members in groups), key=lambda group: -sum(map(len, group.values())))


class Outliner:
    def __init__(self, known: Vocabulary, budget: Budget) -> None:
        self._known = known
        self._budget = budget

    def outline(self, samples: Samples, depth: int = 0, before: Node | None = None) -> list[Node]:
        """`before` is the line above the stretch, which stored text may continue."""
        samples = {number: lines for number, lines in samples.items() if lines}
        if not samples:
            return []
        if depth > _MAX_DEPTH or not self._budget.spend(10 * sum(map(len, samples.values()))):
            return _free(samples, None)
        kinds = classify(list(samples.values()), self._known)
        if _is_free(samples, kinds, before):
            return _free(samples, before)
        if _gather_continuations(samples, kinds):
            return self.outline(samples, depth + 1, before)
        counts = [Counter(kinds[line] for line in lines) for lines in samples.values()]
        if _is_boilerplate(samples) and (depth or before):
            return [Single(dict(zip(samples, column))) for column in zip(*samples.values())]
        repeated = {kind for count in counts for kind, times in count.items() if times > 1}
        repeated |= {kind for kind in kinds.values() if kind.marker in ("1.", "|", "-", "*", "•") and not kind.key}
        if not repeated and all(len(lines) == 1 and not lines[0].label for lines in samples.values()):
            return [Single({number: lines[0] for number, lines in samples.items()})]
        if anchors := _anchors(samples, kinds, counts, repeated):
            return self._around(samples, kinds, anchors, depth, before)
        if len(groups := components(samples, kinds)) > 1:
            lone = [group for group in groups if all(len(lines) == 1 for lines in group.values())]
            lone = [group for group in lone if all(kinds[line].family == "sentence" for [line] in group.values())]
            nodes = [node for group in groups if group not in lone for node in self.outline(group, depth + 1, before)]
            return nodes + self.outline({n: lines for group in lone for n, lines in group.items()}, depth + 1)
        if pivot := _pivot(samples, kinds, repeated):
            return self._around(samples, kinds, [pivot], depth, before)
        if repeated:
            return self._list(samples, kinds, repeated, depth, before)
        return _optional_lines(samples, kinds) or _free(samples, before)

    def _around(self, samples: Samples, kinds: _Kinds, cuts: list[Kind], depth: int, before: Node | None) -> list[Node]:
        stretches: list[Samples] = [defaultdict(list) for _ in range(len(cuts) + 1)]
        singles = [Single({}) for _ in cuts]
        for number, lines in samples.items():
            index = 0
            for line in lines:
                if index < len(cuts) and kinds[line] == cuts[index]:
                    singles[index].lines[number] = line
                    index += 1
                else:
                    stretches[index][number].append(line)
        _move_strays(stretches[0], stretches[1], kinds, set(singles[0].lines))
        nodes = self.outline(stretches[0], depth + 1, before)
        for single, stretch in zip(singles, stretches[1:]):
            nodes += [single, *self.outline(stretch, depth + 1, single)]
        return nodes

    def _list(self, samples: Samples, kinds: _Kinds, repeated: set[Kind], depth: int, above: Node | None) -> list[Node]:
        head = _head(samples, kinds, repeated)
        starts = {n: [i for i, line in enumerate(lines) if kinds[line] == head] for n, lines in samples.items()}
        later = [samples[number][index].spaced for number, own in starts.items() for index in own[1:]]
        if not head.key and not head.marker and len(set(later)) > 1:
            starts = {n: own[:1] + [i for i in own[1:] if samples[n][i].spaced] for n, own in starts.items()}
        inside = {kinds[line] for n, own in starts.items() if own for line in samples[n][own[0] : own[-1]]}
        inside |= {kind._replace(key="") for kind in inside if kind.family == "sentence"}
        before: Samples = {}
        after: Samples = {}
        items: list[list[Line]] = []
        repeat = Repeat({})
        for number, lines in samples.items():
            own = starts[number]
            end = _item_end(lines, own[-1], kinds, inside) if own else len(lines)
            before[number], after[number] = lines[: own[0] if own else end], lines[end:]
            repeat.items[number] = list(range(len(items), len(items) + len(own)))
            items += [lines[start:stop] for start, stop in pairwise([*own, end])]
        _move_strays(before, after, kinds, {number for number, own in starts.items() if own})
        first = Single({number: lines[0] for number, lines in enumerate(items)})
        repeat.body = [first, *self.outline({n: lines[1:] for n, lines in enumerate(items)}, depth + 1, first)]
        return [*self.outline(before, depth + 1, above), repeat, *self.outline(after, depth + 1)]


def _move_strays(left: Samples, right: Samples, kinds: _Kinds, divided: set[int]) -> None:
    """Where a sample lacks the dividing line, its lines go to the side on which other samples have them."""
    seen_left = {kinds[line] for number in divided for line in left.get(number, ())}
    only_right = {kinds[line] for number in divided for line in right.get(number, ())} - seen_left
    for number in [number for number in left if number not in divided]:
        lines = left[number]
        cut = next((index for index, line in enumerate(lines) if kinds[line] in only_right), len(lines))
        left[number], right[number] = lines[:cut], lines[cut:]


def _item_end(lines: list[Line], start: int, kinds: _Kinds, inside: set[Kind]) -> int:
    head = lines[start]
    for index in range(start + 1, len(lines)):
        line, kind = lines[index], kinds[lines[index]]
        belongs = kind in inside or kind._replace(key="") in inside or line.indent > head.indent
        several = len(inside) > 1 or (not inside and head.marker == "1.") or head.is_header
        if not belongs and (line.spaced or not several or not line.label):
            return index
    return len(lines)


def _head(samples: Samples, kinds: _Kinds, repeated: set[Kind]) -> Kind:
    """The kind of line that opens each item of the first list."""
    votes: Counter[Kind] = Counter()
    overtaken: Counter[Kind] = Counter()
    for lines in samples.values():
        order = list(dict.fromkeys(kinds[line] for line in lines if kinds[line] in repeated))
        votes.update(order[:1])
        overtaken.update(order[1:])
    return max(votes, key=lambda kind: (not overtaken[kind], votes[kind]))


def _anchors(samples: Samples, kinds: _Kinds, counts: list[Counter[Kind]], repeated: set[Kind]) -> list[Kind]:
    """The kinds that every sample has once, in one order, outside its lists."""
    candidates = {kind for kind in counts[0] if kind not in repeated and all(kind in count for count in counts)}
    # One item of a list might be the only one with some field, but would not keep changing its value.
    spellings = Counter(kind for kind, _ in {(kind, line.text) for line, kind in kinds.items() if kind in candidates})
    varied = {kind for kind, times in spellings.items() if times > 3 and kind.family == "label"}
    orders = {tuple(kinds[line] for line in lines if kinds[line] not in repeated) for lines in samples.values()}
    for lines in samples.values():
        looping = [index for index, line in enumerate(lines) if kinds[line] in repeated]
        if looping:
            head = lines[looping[0]]
            lone = len(looping) == 1 and head.marker == "1."
            end = _item_end(lines, looping[0], kinds, set()) if lone else looping[-1] + 1
            while end < len(lines) and lines[end].indent > head.indent:
                end += 1
            dividers = (line for line in lines[looping[0] : end] if not line.is_header or line.indent > head.indent)
            candidates -= {kinds[line] for line in dividers} - (set() if lone else varied)
    for anchor in list(candidates):
        above = {kind for order in orders for kind in order[: order.index(anchor)]}
        below = {kind for order in orders for kind in order[order.index(anchor) + 1 :]}
        if any(kind in counts[0] if anchor.family != "label" else kind.family == "label" for kind in above & below):
            candidates.discard(anchor)
    agreed = {tuple(kind for kind in order if kind in candidates) for order in orders}
    return list(agreed.pop()) if len(agreed) == 1 else []


def _pivot(samples: Samples, kinds: _Kinds, repeated: set[Kind]) -> Kind | None:
    """The optional heading of a section that would otherwise run together with the one before it."""
    for lines in samples.values():
        first = next((line for line in lines if kinds[line] in repeated), None)
        if first is None:
            continue
        for line in lines[lines.index(first) :]:
            if line.is_header and kinds[line] not in repeated and line.indent <= first.indent:
                outranks = not first.marker.startswith("#") or "" < line.marker < first.marker
                if outranks and not (first.label and not first.marker and first.indent == line.indent):
                    return kinds[line]
    return None


def _optional_lines(samples: Samples, kinds: _Kinds) -> list[Node]:
    singles: dict[Kind, Single] = defaultdict(lambda: Single({}))
    sorter: TopologicalSorter[Kind] = TopologicalSorter()
    for number, lines in samples.items():
        for index, line in enumerate(lines):
            singles[kinds[line]].lines[number] = line
            sorter.add(kinds[line], *(kinds[earlier] for earlier in lines[index - 1 : index] if index))
    try:
        order = list(sorter.static_order())
    except CycleError:
        labelled = all(kind.family == "label" for kind in singles)
        return [Unordered(list(singles.values()), samples)] if labelled else []
    nodes: list[Node] = [singles[order[0]]]
    for previous, kind in pairwise(order):
        last = nodes[-1]
        assert isinstance(last, Single)
        wordings = not {kind.family, previous.family} & {"label", "nothing"} and kind[:2] == previous[:2]
        if wordings and not last.lines.keys() & singles[kind].lines.keys():
            last.lines.update(singles[kind].lines)
        else:
            nodes.append(singles[kind])
    return nodes


def _is_boilerplate(samples: Samples) -> bool:
    """The same advice in every sample is not a list, even when it has bullets."""
    first = next(iter(samples.values()))
    wordy = all(not line.label and (line.body.count(" ") >= 3 or line.is_header) for line in first)
    if len(samples) < 3 or not wordy or any(punctuation(line.body) - {":", "`"} for line in first):
        return False
    texts = [line.text for line in first]
    return all([line.text for line in lines] == texts for lines in samples.values())


def _gather_continuations(samples: Samples, kinds: _Kinds) -> bool:
    """Join a field such as `Description:` with the further lines of its text, up to the next line of the template."""
    hosts = {
        kinds[line]
        for lines in samples.values()
        for line, following in pairwise(lines)
        if kinds[line].family == "label" and _TEXTUAL.search(line.label) and not line.free
        if not (following.label or following.marker or following.is_header or following.spaced or following.spans)
    }
    counts = [Counter(kinds[line] for line in lines) for lines in samples.values()]
    spellings = Counter(kind for kind, _ in {(kind, line.text) for line, kind in kinds.items()}) if hosts else {}
    gathered = False
    for host in sorted(hosts):
        stops = {
            kind
            for kind, times in spellings.items()
            if (kind.family == "label" and times > 2)
            or (kind.key and all(kind in count for count in counts if host in count))
            or ((kind.key or kind.marker) and all(count[kind] >= count[host] for count in counts))
        }
        stops |= {
            kinds[following]
            for lines in samples.values()
            for line, following in pairwise(lines)
            if kinds[line] in stops - {host} and kinds[following].key
        }
        for lines in samples.values():
            current: Line | None = None
            for line in lines:
                if kinds[line] in stops:
                    current = line if kinds[line] == host else None
                    line.free |= kinds[line] == host
                elif current:
                    current.absorb(line)
                    gathered = True
            lines[:] = [line for line in lines if not line.absorbed]
    return gathered


def _announces_text(before: Node | None) -> bool:
    if not isinstance(before, Single):
        return False
    line = next(iter(before.lines.values()))
    return _TEXTUAL.search(line.label or (line.body if line.is_header else "")) is not None


def _is_free(samples: Samples, kinds: _Kinds, before: Node | None) -> bool:
    """Whether a stretch is somebody's text, in which bullets and colons mean nothing."""
    distinct = list({tuple(line.text for line in lines): lines for lines in samples.values()}.values())
    presence = Counter(kind for lines in distinct for kind in {kinds[line] for line in lines})
    structural = (n for kind, n in presence.items() if kind.key or kind.marker or kind.family not in ("word", "§"))
    if max(structural, default=0) >= 0.7 * len(distinct):
        return False
    lines = list({line.text: line for lines in distinct for line in lines}.values())
    if all(line.label for line in lines) or all(line.body == "§" and line.text.strip()[0] in "[{" for line in lines):
        return False
    plain = [line for line in lines if not line.label and not line.marker]
    if any(line.body == "§" for line in plain) or (_announces_text(before) and 2 * len(plain) >= len(lines)):
        return True
    if max(map(len, distinct)) == 1:
        return False
    if len({kinds[lines[0]][:3] for lines in distinct if not lines[0].says_nothing}) >= 4:
        return True
    loose = [line for line in plain if line.body.count(" ") >= 3 and not punctuation(line.body)]
    if len({masked(line) for line in loose}) < 5 or len(loose) < 0.3 * len(lines):
        return False
    paragraphs = any(line.spaced for lines in distinct for line in lines[1:])
    return paragraphs or 3 * sum(line.is_sentence for line in loose) > len(loose) or len(plain) < 0.9 * len(lines)


def _free(samples: Samples, before: Node | None) -> list[Node]:
    if isinstance(before, Single) and _announces_text(before) and samples.keys() <= before.lines.keys():
        hosts = {number: before.lines[number] for number in samples}
        if all(host.label and not host.body.rstrip().endswith(":") for host in hosts.values()):
            for number, lines in samples.items():
                for line in lines:
                    hosts[number].absorb(line)
            for host in before.lines.values():
                host.free = True
            return []
    for first, *rest in samples.values():
        first.free, first.label = True, ""
        for line in rest:
            first.absorb(line)
    return [Single({number: lines[0] for number, lines in samples.items()})]
