"""Cut a text into lines and the gaps between them, keeping embedded JSON and stored text in one piece."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from toolfarm.common.values import JsonObject
from toolfarm.synth.learn.parse.layouts.vocabulary import EMOJI, Vocabulary, leaves

Span: TypeAlias = tuple[int, int]

_RULER = re.compile(r"\s*(?:`{3,}[\w+-]*|[-=_*~#─━═]{3,}|\|?(?:\s*:?-{2,}:?\s*[|+])+(?:\s*:?-{2,}:?)?|\+[-=+]+\+)?\s*")
_MARKER = re.compile(r"([ \t]*)(?:([-*+•·◦‣>]|#{1,6}|[├└]─+) +|(\**\d{1,4}[.)]\**)(?: +|$)|(\|))?")
_LABEL = re.compile(
    rf"(?:{EMOJI} *)?(?:\*\*)?((?:[^\W\d]\w*)(?:[ /&'.-]{{1,3}}[^\W\d]\w*){{0,5}}(?: \([^\W\d]+\))?\??)"
    r"(?:\*\*)?(?::(?:\*\*)?[ \t]| = |：)"
)
_DATA_START = re.compile(r"""(?<![^\s(=])(?:\{\s*["']|\[\s*["'{\[]|\[\(|\[\n)""")
_DIFF = re.compile(r"^(?:diff --git |Index: |--- .*\n\+\+\+ |@@ -\d)", re.MULTILINE)
_FENCE = re.compile(r"^(`{3,})[\w+-]*\n(.+?)\n\1$", re.MULTILINE | re.DOTALL)
_NOTHING = re.compile(
    r"\W*(?:(?:no(?! such)|nothing|none|empty|0|zero)\b|.{0,60}\b(?:(?:are|is|have|has|found|contains) (?:no|0)"
    r"|(?:is|are) empty|(?:n't|not) (?:have|find) any|no (?:\w+ ){1,3}(?:found|yet))\b)",
    re.IGNORECASE,
)
_DECODER = json.JSONDecoder()
_MAX_ATTEMPTS = 200


@dataclass(slots=True, eq=False)
class Line:
    """One line of one result. It holds newlines only inside its protected spans."""

    text: str
    gap: str
    """Whatever stands between the line before and this one."""
    arguments: Mapping[str, str]
    """The name of each argument of the call, by the text of its value."""
    spans: list[Span] = field(default_factory=list)
    indent: int = 0
    marker: str = ""
    """A bullet, the hashes of a heading, `1.` for any ordinal, or `|` for a table row."""
    label: str = ""
    body: str = ""
    """What follows the marker, with each protected span reduced to `§`."""
    node: str = ""
    """The id of the template's line that stands for it."""
    free: bool = False
    """What follows its label is stored text, perhaps of many lines."""
    absorbed: bool = False
    pointed: bool = False
    """Its margin has a mark, where the other items of its list have a space."""
    wording: str | None = None
    """Remembers what `masked` found."""

    @property
    def spaced(self) -> bool:
        return self.gap not in ("\n", "\r\n", "")

    @property
    def is_header(self) -> bool:
        ending = self.body.rstrip("*_ ").endswith(":") and not self.label
        bold = self.body.startswith("**") and self.body.endswith("**") and not self.marker
        return self.marker.startswith("#") or (self.marker in ("", ">") and (ending or bold or self.body[:3] == "==="))

    @property
    def is_sentence(self) -> bool:
        return not self.label and self.body.endswith((".", "!", "?", "。"))

    @property
    def says_nothing(self) -> bool:
        return not self.label and says_nothing(self.body)

    @property
    def is_aside(self) -> bool:
        return self.body.startswith("(") and self.body.endswith(")") and self.body.count(" ") >= 3

    def absorb(self, other: Line) -> None:
        self.text += other.gap + other.text
        other.absorbed = True


@dataclass(slots=True)
class Page:
    """One result's text."""

    text: str
    arguments: JsonObject
    lines: list[Line]
    end: str


def says_nothing(text: str) -> bool:
    """Whether it reads like the wording for an empty list."""
    return len(text) < 160 and _NOTHING.match(text) is not None


def read_page(text: str, arguments: JsonObject, known: Vocabulary, embedded: Span | None = None) -> Page:
    names: dict[str, str] = {}
    for name, value in leaves(arguments):
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            names.setdefault(str(value), name)
    spans = _disjoint([embedded] if embedded else [*_blocks(text), *_data(text), *_passages(text, known)])
    lines: list[Line] = []
    start = gap_start = upcoming = 0
    while start < len(text):
        end, own = _line_end(text, start), []
        while upcoming < len(spans) and spans[upcoming][0] <= end:
            own.append((spans[upcoming][0] - start, spans[upcoming][1] - start))
            end = _line_end(text, spans[upcoming][1])
            upcoming += 1
        stop = end - 1 if text[start:end].endswith("\r") and not own else end
        if own or stop - start > 400 or not _RULER.fullmatch(text, start, stop):
            lines.append(_described(Line(text[start:stop], text[gap_start:start], names, own)))
            gap_start = stop
        start = end + 1
    return Page(text, arguments, lines, text[gap_start:])


def find_pointers(pages: Sequence[Page]) -> None:
    """A mark that wanders among the lines of a list points at one of them, and is no bullet."""
    marked = [[line for line in page.lines if line.marker in ("*", ">")] for page in pages]
    pairs = [(page, lines[0]) for page, lines in zip(pages, marked) if len(lines) == 1]

    def follows_item(page: Page, line: Line) -> bool:
        above = page.lines[: page.lines.index(line)][-1:]
        return any(one.indent == line.indent + 2 and not one.marker for one in above)

    if max(map(len, marked), default=0) == 1 and any(follows_item(*pair) for pair in pairs):
        for _, line in pairs:
            line.pointed, line.marker, line.indent = True, "", line.indent + 2


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _described(line: Line) -> Line:
    visible = line.text
    for start, end in reversed(line.spans):
        visible = f"{visible[:start]}§{visible[end:]}"
    found = _MARKER.match(visible)
    assert found
    line.indent, line.body = len(found[1].expandtabs(4)), visible[found.end() :]
    line.marker = "1." if found[3] else (found[2] or found[4] or "").replace("└", "├")
    if line.marker not in ("1.", "|") and (label := _LABEL.match(line.body[:120])):
        line.label = label[1]
    return line


def _disjoint(spans: list[Span]) -> list[Span]:
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def _blocks(text: str) -> Iterator[Span]:
    fenced = [found.span(2) for found in _FENCE.finditer(text)] if 0 < text.count("```") < _MAX_ATTEMPTS else []
    yield from fenced
    diff = _DIFF.search(text) if "@@ -" in text else None
    if diff and not any(start <= diff.start() < end for start, end in fenced):
        yield diff.start(), len(text)


def _data(text: str) -> Iterator[Span]:
    position = failures = 0
    while failures < _MAX_ATTEMPTS and (found := _DATA_START.search(text, position)):
        start = found.start()
        try:
            position = _DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            failures += 1
            line = text[start : _line_end(text, start)].rstrip(". ")
            if not (line.endswith(("]", "}")) and re.match(r"[\[{(]+'|\[\(", line)):
                position = start + 1
                continue
            position = start + len(line)
        yield start, position


def _passages(text: str, known: Vocabulary) -> Iterator[Span]:
    for found in re.finditer(r"(?<!\S)(\S+)[^\S\n]*\n", text) if known.passages else ():
        for passage in known.passages.get(found[1], ())[:_MAX_ATTEMPTS]:
            start = text.find(passage, max(0, found.start() - len(passage)), found.end() + len(passage))
            if 0 <= start < found.end():
                yield start, start + len(passage)
                break
