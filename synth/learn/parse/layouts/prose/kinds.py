"""Decide which lines play the same part in a result: the same field, the same fixed wording, or items of one list."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from toolfarm.synth.learn.parse.layouts.prose.lines import Line
from toolfarm.synth.learn.parse.layouts.vocabulary import EMOJI, Vocabulary

_Samples: TypeAlias = Sequence[Sequence[Line]]
_WORD = re.compile(r"[\w@./-]*\w")
_BADGE = re.compile(r"\[\w+\] ")
_DIGIT = re.compile(r"\d")
_LEAD = re.compile(rf"(?P<e>{EMOJI})|(?P<p>\*\*|[\[(<§`\"'@#])|(?P<w>)")
_PUNCTUATION = re.compile(r"[()\[\]<>|*`\"#@=$%:\t—→·•]| - ")


class Kind(NamedTuple):
    indent: int
    marker: str
    family: str
    """`label`, `header`, `sentence`, `nothing`, `columns`, or how an ordinary line opens."""
    key: str = ""
    """The label or the fixed wording. Empty when the line is mostly data."""


def masked(line: Line) -> str:
    """A line's wording, without its numbers, ids, arguments and plurals."""
    if line.wording is None:
        body = line.body[:200]
        for value in line.arguments:
            if len(value) > 2 and value in body and not _WORD.fullmatch(value):
                body = body.replace(value, "0")
        line.wording = _WORD.sub(
            lambda word: "0" if word[0] in line.arguments or _DIGIT.search(word[0]) else word[0].rstrip("s"), body
        )
    return line.wording


def punctuation(text: str) -> frozenset[str]:
    return frozenset(_PUNCTUATION.findall(text))


def classify(samples: _Samples, known: Vocabulary) -> dict[Line, Kind]:
    """Start from what each line looks like, then correct that by how the lines of all the samples go together."""
    _unlabel_titles(samples)
    kinds = {line: _first_guess(line) for sample in samples for line in sample}
    for sample in samples:
        for line, following in pairwise(sample):
            if line.marker == "|" and following.marker == "|" and "--" in following.gap:
                kinds[line] = Kind(line.indent, "|", "columns", line.body)
    _join_sentences(samples, kinds)
    _join_badged(kinds)
    families = {kind: kind._replace(key="") for kind in set(kinds.values())}
    by_family = _runs(samples, lambda line: families[kinds[line]])
    for family, runs in sorted(by_family.items(), key=lambda entry: entry[0].family == "label"):
        if family.family == "label":
            opened = _data_labels(runs, known) or _labels_among_items(samples, runs, kinds)
        elif family.family in ("header", "sentence"):
            opened = _data_wordings(samples, runs, kinds, known)
        else:
            continue
        kinds.update({line: _ordinary(line) for run in runs for line in run if kinds[line].key in opened})
    for refine in (_fixed_among_ordinary, _fields_by_lead):
        for kind, runs in _runs(samples, kinds.__getitem__).items():
            if not kind.key and not kind.marker:
                kinds.update(refine(kind, runs, len(samples)))
    if len(samples) > 3:
        _number_fixed_repeats(samples, kinds)
    return kinds


def _unlabel_titles(samples: _Samples) -> None:
    """Among headings that are mostly plain, one such as `## Bug: no login` has no label either."""
    headings = [line for sample in samples for line in sample if line.marker.startswith("#")]
    labels = Counter((line.marker, line.label) for line in {line.text: line for line in headings}.values())
    for line in headings:
        if 2 * labels[line.marker, line.label] < labels[line.marker, ""]:
            line.label = ""


def _join_sentences(samples: _Samples, kinds: dict[Line, Kind]) -> None:
    """Sentences that open alike, vary, and come once in most samples are one sentence with blanks in it."""

    def opening(line: Line) -> Kind:
        kind = kinds[line]
        return kind._replace(key=f"{kind.key.partition(' ')[0]} …") if kind.family == "sentence" else kind

    for kind, runs in _runs(samples, opening).items():
        lines = [run[0] for run in runs if len(run) == 1]
        if len(lines) == len(runs) > len(samples) / 2 and len({kinds[line] for line in lines}) > 2:
            kinds.update(dict.fromkeys(lines, kind))


def _join_badged(kinds: dict[Line, Kind]) -> None:
    """Lines such as `[LOW] #7 - Paint` are of a kind with those that lack the badge and are otherwise alike."""
    shapes = {(kind, punctuation(line.body)) for line, kind in kinds.items() if kind.family == "word"}
    for line, kind in kinds.items():
        plain = kind._replace(family="word")
        if kind.family == "[" and (badge := _BADGE.match(line.body)):
            kinds[line] = plain if (plain, punctuation(line.body[badge.end() :])) in shapes else kind


def _number_fixed_repeats(samples: _Samples, kinds: dict[Line, Kind]) -> None:
    """A kind that every sample has just twice or three times is that many lines, unless a whole record repeats."""
    runs = {kind: own for kind, own in _runs(samples, kinds.__getitem__).items() if len(own) == len(samples)}
    counts = {kind: len(own[0]) for kind, own in runs.items() if len(set(map(len, own))) == 1}
    twice = [kind for kind, times in counts.items() if times in (2, 3) and not kind.marker]
    labels = [times for kind, times in counts.items() if kind.family == "label"]
    for kind in twice if len(twice) == 1 else ():
        if labels.count(1) > 1 if kind.key else len({punctuation(line.body) for line in runs[kind][0]}) > 1:
            for run in runs[kind]:
                kinds.update({line: kind._replace(key=f"{kind.key} {index}") for index, line in enumerate(run)})


def _runs(samples: _Samples, group: Callable[[Line], Kind]) -> dict[Kind, list[list[Line]]]:
    """For each group, its lines in each sample that has any."""
    runs: dict[Kind, list[list[Line]]] = defaultdict(list)
    for sample in samples:
        own: dict[Kind, list[Line]] = defaultdict(list)
        for line in sample:
            own[group(line)].append(line)
        for kind, lines in own.items():
            runs[kind].append(lines)
    return runs


def _ordinary(line: Line) -> Kind:
    lead = _LEAD.match(line.body)
    assert lead
    return Kind(line.indent, line.marker, "" if line.marker else lead["p"] or ("emoji" if lead["e"] else "word"))


def _first_guess(line: Line) -> Kind:
    if line.label:
        return Kind(line.indent, line.marker, "label", line.label)
    if line.is_header:
        return Kind(line.indent, line.marker, "header", masked(line))
    if line.is_aside and not line.marker and not line.says_nothing:
        return Kind(line.indent, "", "sentence", masked(line))
    if line.is_sentence and not line.marker and _ordinary(line).family in ("word", "emoji"):
        return Kind(line.indent, "", "nothing" if line.says_nothing else "sentence", masked(line))
    return _ordinary(line)


def _mostly_known(words: Iterable[str], known: Vocabulary) -> bool:
    found = [word.strip("*_: ") in known.strings for word in set(words)]
    return sum(found) >= max(2, 0.4 * len(found))


def _data_labels(runs: _Samples, known: Vocabulary) -> set[str]:
    """The labels of a family if they are data, as in `alice: hello`, and not the names of fields."""
    presence = Counter(label for run in runs for label in {line.label for line in run})
    if len(presence) < 2:
        return set()
    stable = min(presence.values()) == len(runs)
    repeats = any(a.label == b.label for run in runs for a, b in pairwise(run))
    if repeats and len({run[0].label for run in runs}) > 1 and max(presence.values()) < len(runs) + stable:
        return set(presence)
    shapes: dict[str, frozenset[str]] = {}
    for line in (line for run in runs for line in run):
        if line.label not in shapes:
            value = line.body.partition(":")[2]
            shapes[line.label] = punctuation(value.strip("*")) | (
                {"0"} if re.match(r"\W*[\d.,]+\W*$", value) else set()
            )
    shape, alike = Counter(shapes.values()).most_common(1)[0]
    uniform = bool(shape) and alike >= 0.8 * len(shapes)
    rare = sum(count < len(runs) / 2 for count in presence.values())
    widest = max(len({line.label for line in run}) for run in runs)
    if (
        (len(presence) >= 6 and len(presence) > 2 * widest)
        or (len(presence) >= 5 and uniform and 3 * rare >= len(presence))
        or (len(presence) >= 3 and uniform and len(shape) >= 2 and shape != {"$", "0"} and "@" not in shape)
        or (not stable and _mostly_known((label for label in presence if uniform or not label.islower()), known))
    ):
        return set(presence)
    return set()


def _labels_among_items(samples: _Samples, runs: _Samples, kinds: dict[Line, Kind]) -> set[str]:
    """Labels that are only the start of an item, as in `- Fix: the login page`: they stand where other items do."""
    by_label: dict[str, list[Line]] = defaultdict(list)
    for line in (line for run in runs for line in run):
        by_label[line.label].append(line)
    present = set(kinds.values())
    suspects = {label: kind for label, lines in by_label.items() if (kind := _ordinary(lines[0])) in present}
    if not suspects:
        return set()
    around: dict[Line, tuple[Line | None, Line | None]] = {}
    for sample in samples:
        around.update(zip(sample, zip([None, *sample], [*sample[1:], None])))
    found = set()
    for kind in set(suspects.values()):
        items = [line for line in kinds if kinds[line] == kind]
        texts = {line.text for line in items}
        marks = frozenset.intersection(*map(punctuation, texts)) - {":", "#", "*"}
        sides = [{other and kinds[other][:3] for other in (around[line][side] for line in items)} for side in (0, 1)]
        for label in (label for label in suspects if suspects[label] == kind):
            lines = by_label[label]
            fitting = sum(
                all(
                    (other and (kind if other.label == label else kinds[other])[:3]) in seen
                    for other, seen in zip(around[line], sides)
                )
                for line in lines
            )
            pinned = len(lines) == len(samples) > 1 and any(
                all(not around[line][side] for line in lines) for side in (0, 1)
            )
            rare = 3 * len({masked(line) for line in lines}) <= len(texts) and (kind.marker or not pinned)
            alike = bool(marks) and all(marks <= punctuation(line.text) for line in lines)
            if fitting >= 0.7 * len(lines) and (rare or alike):
                found.add(label)
    return found


def _data_wordings(samples: _Samples, runs: _Samples, kinds: dict[Line, Kind], known: Vocabulary) -> set[str]:
    """The headings or sentences of a family that are titles or other stored text."""
    presence = Counter(key for run in runs for key in {kinds[line].key for line in run})
    widest = max(len({kinds[line].key for line in run}) for run in runs)
    edges = Counter(key for sample in samples for key in {kinds[sample[0]].key, kinds[sample[-1]].key})
    if not runs[0][0].is_header:
        everywhere = {key for key in presence if key.endswith(" …")}
        many = len(presence) >= 8 or _mostly_known((line.body for run in runs for line in run), known)
        return {key for key in presence.keys() - everywhere if edges[key] < max(3, len(samples) / 2)} if many else set()
    followed: dict[Kind, set[str]] = defaultdict(set)
    for sample in samples:
        for line, following in pairwise(sample):
            if kinds[line].key in presence and kinds[line][:3] == kinds[runs[0][0]][:3]:
                followed[kinds[following]].add(kinds[line].key)
    if widest < 2 or not followed:
        return set()
    follower, keys = max(followed.items(), key=lambda entry: len(entry[1]))
    varies = any(presence[key] < len(runs) for key in keys)
    titles = _mostly_known((line.body for run in runs for line in run if kinds[line].key in keys), known)
    fields = follower.family == "label" and len(keys) > (1 if varies else 2)
    if not (titles or fields or (varies and len(keys) >= 6)):
        return set()
    return keys | {key for key in presence if presence[key] < len(runs) and not edges[key]}


def _fixed_among_ordinary(kind: Kind, runs: _Samples, total: int) -> dict[Line, Kind]:
    """Titles, footers and "nothing found" lines that have no closing punctuation to give them away."""
    places: dict[str, list[tuple[Sequence[Line], int]]] = defaultdict(list)
    for run in runs:
        for index, line in enumerate(run):
            places[masked(line)].append((run, index))
    once = {form for form, found in places.items() if len({id(run) for run, _ in found}) == len(found)}
    bare = (_BADGE.sub("", form, count=1) if kind.family == "word" else form for form in places)
    marks = Counter(mark for form in bare for mark in punctuation(form))
    usual = {mark for mark, count in marks.items() if count >= max(2, 0.6 * len(places))}
    tight = any(not line.spaced for run in runs for line in run[1:])
    few = len(places) <= 4 and len(once) == len(places) and total > 1 and not usual
    fixed = {}
    for form in once:
        found = places[form]
        if all(len(run) == 1 and run[0].says_nothing for run, _ in found):
            family = "nothing"
        else:
            first = all(index == 0 for _, index in found)
            last = all(index == len(run) - 1 for run, index in found)
            neighbours = [run[index + first] for run, index in found if len(run) > 1] if first or last else []
            apart = tight and all(line.spaced for line in neighbours) and len(found) >= len(runs) / 2
            odd = bool(usual - punctuation(form)) or (not usual and form.startswith("0 ") and len(found) == total > 2)
            if not ((few and form.count(" ") > 1) or (neighbours and (apart or odd))):
                continue
            family = "sentence"
        fixed.update({run[index]: kind._replace(family=family, key=form) for run, index in found})
    return fixed


def _fields_by_lead(kind: Kind, runs: _Samples, total: int) -> dict[Line, Kind]:
    """Fields that an emoji or a first word names, with no colon: `📍 Room 4`, or `commit 1a2b`."""
    leads = [[(line.body.split() or [""])[0] for line in run] for run in runs]
    counts = Counter(lead for run in leads for lead in run)
    if not 2 <= len(counts) <= 8 or len({run[0] for run in leads}) > 1 or any(map(_DIGIT.search, counts)):
        return {}
    if any(a == b and (a != run[0] or kind.family != "emoji") for run in leads for a, b in pairwise(run)):
        return {}
    values = Counter(
        line.body.split()[0] for line in {line.body: line for run in runs for line in run}.values() if line.body.strip()
    )
    if min(values.values()) < 2 and kind.family != "emoji":
        return {}
    return {line: kind._replace(key=lead) for run, own in zip(runs, leads) for line, lead in zip(run, own)}
