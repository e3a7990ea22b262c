"""Group an operation's texts by the template that wrote them, learn each template, and check it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from toolfarm.common.values import JsonObject
from toolfarm.environments.codecs.prose import START
from toolfarm.environments.codecs.styles import Style, writer
from toolfarm.synth.learn.parse.layouts.notations import Readings
from toolfarm.synth.learn.parse.layouts.prose.budget import Budget
from toolfarm.synth.learn.parse.layouts.prose.kinds import Kind, classify, masked, punctuation
from toolfarm.synth.learn.parse.layouts.prose.lines import Line, Page, Span, find_pointers, read_page
from toolfarm.synth.learn.parse.layouts.prose.outline import Node, Outliner, Repeat, Single, components
from toolfarm.synth.learn.parse.layouts.prose.phrases import Phraser
from toolfarm.synth.learn.parse.layouts.prose.records import Context, Scope
from toolfarm.synth.learn.parse.layouts.prose.sections import join_sections
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary
from toolfarm.synth.learn.parse.layouts.yaml_styles import read_yaml

_COMPLAINT = re.compile(
    r"\b(?:not found|no such|not exist|n't exist|already|denied|must|required|unknown|invalid|not allowed|cannot)\b",
    re.I,
)
_YAML_BODY = re.compile(r"\A[A-Z][^\n]*\n+(?=(?:- )?[a-z_]\w*:)")
_MAX_TEXT = 200_000
_MAX_TEMPLATES = 6
_END = "end"


def read_prose(texts: Mapping[str, JsonObject], known: Vocabulary, budget: Budget | None = None) -> Readings:
    """The texts that a template explains. Each comes with the arguments of a call that gave it."""
    budget = budget or Budget()
    embedded = _yaml_bodies(list(texts))
    found: Readings = {}
    # What the first templates could not write exactly gets one more try, by itself.
    for _ in range(2):
        rest = [text for text in texts if text not in found and len(text) <= _MAX_TEXT and budget.spend(len(text) // 4)]
        pages = [read_page(text, texts[text], known, embedded.get(text)) for text in rest]
        find_pointers(pages)
        before = len(found)
        for group in _groups(pages, known):
            found |= _learn(group, known, budget)
        if len(found) == before:
            break
    return found


def _yaml_bodies(texts: Sequence[str]) -> dict[str, Span]:
    starts = {text: found.end() for text in texts if (found := _YAML_BODY.match(text))}
    bodies = {text: text[start:] for text, start in starts.items()}
    if not any(re.search(r": '|:\n *- |:\n +\w+: ", body) for body in bodies.values()):
        return {}
    exact = len(read_yaml(list(bodies.values()))) == len(set(bodies.values()))
    return {text: (start, len(text)) for text, start in starts.items()} if exact else {}


def _groups(pages: list[Page], known: Vocabulary) -> list[list[Page]]:
    long = [page for page in pages if len(page.lines) > 1 or any(line.spans for line in page.lines)]
    seen = {line.text for page in long for line in page.lines}
    short = [page for page in pages if len(page.lines) == 1 and not page.lines[0].spans]
    empty = [page for page in short if page.lines[0].says_nothing and page.lines[0].text not in seen]
    short = [p for p in short if p.lines[0].text in seen or not (p.lines[0].says_nothing or _COMPLAINT.search(p.text))]
    kinds = classify([page.lines for page in long + short], known)
    marks: dict[Kind, frozenset[str]] = {}
    for line in (line for page in long for line in page.lines):
        marks[kinds[line]] = marks.get(kinds[line], punctuation(line.body)) & punctuation(line.body)
    widest = max((line.body.count(" ") for page in long for line in page.lines), default=0)

    def is_akin(line: Line) -> bool:
        usual = marks.get(kinds[line])
        return usual is not None and usual <= punctuation(line.body) and line.body.count(" ") <= 2 * widest + 1

    members = long + [page for page in short if is_akin(page.lines[0])] if long else _inline_lists(short)
    groups = [
        [members[n] for n in sorted(group)] for group in components(dict(enumerate(p.lines for p in members)), kinds)
    ]
    # Results that have little in common are documents, and a template that only one of them has is no template.
    if len(groups) > 2 and 2 * sum(map(len, groups[:2])) <= len(members) + len(groups[0]) // 2:
        return []
    groups = [group for group in groups[:_MAX_TEMPLATES] if len(group) > 1 or len(groups) <= 2]
    if groups and any(len({kinds[line] for line in p.lines}) < len(p.lines) or _lists(p) for p in groups[0]):
        groups[0] += _empty_results(empty, groups[0]) or [page for page in pages if not page.lines][:1]
    return groups


def _inline_lists(pages: list[Page]) -> list[Page]:
    """One-line results are left to the learner's text templates, unless they list things after a plural label."""
    labels = {page.lines[0].label for page in pages}
    listed = len(labels) == 1 and labels.pop().endswith("s") and len({page.text.count(", ") for page in pages}) > 1
    return pages if listed else []


def _lists(page: Page) -> bool:
    return any(line.marker in ("1.", "|") or (line.marker in ("-", "*", "•") and not line.label) for line in page.lines)


def _empty_results(candidates: list[Page], group: list[Page]) -> list[Page]:
    """The one wording that most likely stands for the empty list. "No user 7" may well be a refusal."""
    wordings: dict[str, list[Page]] = defaultdict(list)
    for page in candidates:
        wordings[masked(page.lines[0])].append(page)
    nouns = {word for page in group for word in re.findall(r"[a-z]{4,}", masked(page.lines[0]).lower())} - {"found"}

    def likelihood(wording: str) -> tuple[bool, bool, int]:
        first = re.findall(r"[a-z]{4,}", wording.lower())[:1]
        plural = re.search(r"(?i)\bno \w+s\b", wordings[wording][0].text) is not None
        return plural, bool(nouns.intersection(first)), len(wordings[wording])

    return wordings[max(wordings, key=likelihood)] if wordings else []


def _learn(pages: list[Page], known: Vocabulary, budget: Budget) -> Readings:
    nodes = Outliner(known, budget).outline({number: page.lines for number, page in enumerate(pages)})
    _keep_own_newlines(nodes, pages)
    context = Context(known, Phraser(budget))
    template, values = Scope(context, dict(enumerate(page.arguments for page in pages)), None).build(nodes)
    if all(value == {} or (isinstance(value, str) and len(nodes) == 1) for value in values.values()):
        return {}
    values = join_sections(template, values)
    style: Style = {"format": "prose", **template}
    _add_gaps(style, context.lines, pages)
    write = writer(style)
    return {page.text: (style, values[n]) for n, page in enumerate(pages) if write(values[n]) == page.text}


def _singles(nodes: Sequence[Node]) -> Iterator[Single]:
    for node in nodes:
        if isinstance(node, Repeat):
            yield from _singles(node.body)
        elif isinstance(node, Single):
            yield node


def _keep_own_newlines(nodes: Sequence[Node], pages: list[Page]) -> None:
    """Stored text may end in newlines of its own, which then are no part of the gap below it."""
    owner = {line: index for index, node in enumerate(_singles(nodes)) for line in node.lines.values()}
    free = {index for index, node in enumerate(_singles(nodes)) if node.free}
    below: dict[tuple[int, int], list[tuple[Line, Line | Page]]] = defaultdict(list)
    for page in pages:
        lines = [line for line in page.lines if not line.absorbed]
        for line, following in zip(lines, [*lines[1:], None]):
            if owner.get(line) in free:
                below[owner[line], owner.get(following, -1) if following else -2].append((line, following or page))
    for pairs in below.values():
        gaps = [following.gap if isinstance(following, Line) else following.end for _, following in pairs]
        least = min(gaps, key=len)
        for (line, holder), gap in zip(pairs, gaps):
            if gap.endswith(least):
                line.text += gap[: len(gap) - len(least)]
                setattr(holder, "gap" if isinstance(holder, Line) else "end", least)


def _add_gaps(style: Style, lines: dict[str, JsonObject], pages: list[Page]) -> None:
    seen: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for page in pages:
        last = START
        for line in page.lines:
            if not line.absorbed:
                seen[line.node][last][line.gap] += 1
                last = line.node
        seen[_END][last][page.end] += 1
    style[_END] = {}
    for name, by_previous in seen.items():
        gaps = {previous: counts.most_common(1)[0][0] for previous, counts in by_previous.items()}
        votes = Counter(gap for previous, gap in gaps.items() if previous != START)
        assumed = "" if name == _END else "\n"
        usual = max(votes, key=lambda gap: (votes[gap], -len(gap)), default=assumed)
        unusual = {
            previous: gap
            for previous, gap in gaps.items()
            if gap != ("" if previous == START and name != _END else usual)
        }
        target = style[_END] if name == _END else lines[name]
        target.update(({"gap": usual} if usual != assumed else {}) | ({"after": unusual} if unusual else {}))
