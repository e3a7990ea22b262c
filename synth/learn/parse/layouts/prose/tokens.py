"""Cut a line into tokens. Dates, amounts, paths and values known from arguments are never cut further."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from toolfarm.synth.learn.parse.layouts.prose.lines import Line
from toolfarm.synth.learn.parse.layouts.vocabulary import EMOJI, Vocabulary

ZONE = r" \((?:UTC|GMT|[A-Z]{1,2}[SDE]T)\)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d|[ \u202f][AP]M\b)?(?: (?:UTC|GMT|[A-Z]{1,2}[SDE]T)\b)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = rf"\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{4}}|{_MONTH} \d\d?,? \d{{4}}|\d\d? {_MONTH} \d{{4}}"
_JOINED = r"(?![\w/@]|[.:-]\w)"
_TOKEN = re.compile(
    rf"(?P<date>(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?(?:{_DAY})(?:(?:T|,? | at ){_TIME}(?:{ZONE})?)?{_JOINED})"
    rf"|(?P<time>{_TIME}(?!\w))"
    r"|(?P<url>[a-z]{2,12}://[^\s<>()\[\]\"'`|]*[\w/=])"
    r"|(?P<email>\w[\w.+-]{0,63}@\w[\w-]*(?:\.[\w-]+)+)"
    rf"|(?P<amount>[-+]?[$€£¥₹]-?\d+(?:,\d{{3}})*(?:\.\d+)?{_JOINED})"
    rf"|(?P<number>(?:(?<![\w)\]])[-+])?\d+(?:,\d{{3}})*(?:\.\d+)?%?{_JOINED})"
    r"|(?P<word>(?:~?/|\.{1,2}/?(?=\w))?\w+(?:(?:[-./\\@'’+&]|/\.|::)\w+)*(?:/(?!\S)|\(s\))?)"
    rf"|(?P<mark>\*\*|~~|->|=>|→)|(?P<emoji>{EMOJI})|(?P<space>[ \t])|(?P<other>.)",
    re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "<": ">", "**": "**", "~~": "~~", "`": "`", '"': '"', "'": "'", "“": "”"}
_FIRST_WORD = re.compile(r"[^ ]+(?= )")
_MAX_LENGTH = 2000
_MAX_NESTING = 4


class Token(NamedTuple):
    kind: str
    """A group name of the token pattern, `group` for brackets and quotes, or `data` for what must stay whole."""
    text: str
    argument: str = ""
    """The argument of the call that has this value."""
    inner: tuple[Token, ...] = ()
    """A group's tokens, with its opener and closer."""


Row: TypeAlias = tuple[Token, ...]


def spelled(row: Row) -> str:
    return "".join(token.text for token in row)


def tokenize(line: Line, known: Vocabulary, arguments: Mapping[str, str], *, free: bool = False) -> Row:
    text, spans = line.text, dict(line.spans)
    if free:
        start = text.find(line.label) + len(line.label) if line.label else 0
        spans = {start + len(found[0]) if start and (found := re.match(r"\W*? ", text[start:])) else start: len(text)}
    tokens: list[Token] = []
    position = 0
    while position < len(text):
        end = spans.get(position) or (len(text) if len(tokens) > _MAX_LENGTH else _phrase_end(text, position, known))
        kind = "data"
        if not end:
            found = _TOKEN.match(text, position, min((at for at in spans if at > position), default=len(text)))
            assert found
            kind, end = "mark" if found.lastgroup == "other" else str(found.lastgroup), found.end()
            if found[0] in "#@" and (tag := _TOKEN.match(text, end)) and found[0] + tag[0] in known.strings:
                kind, end = "word", tag.end()
        word = text[position:end]
        tokens.append(Token(kind, word, "" if kind in ("space", "mark") else arguments.get(word, "")))
        position = end
    return _grouped(tokens, 0)


def _phrase_end(text: str, position: int, known: Vocabulary) -> int:
    if (position and text[position - 1].isalnum()) or not (first := _FIRST_WORD.match(text, position, position + 80)):
        return 0
    for phrase in known.phrases.get(first[0], ())[:500]:
        end = position + len(phrase)
        # A phrase that runs into a colon is more likely a label that somebody once searched for.
        if (
            text.startswith(phrase, position)
            and not text[end : end + 1].isalnum()
            and (position or text[end:][:1] != ":")
        ):
            return end
    return 0


def _grouped(tokens: list[Token], depth: int) -> Row:
    row: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        end = _closer(tokens, index) if token.kind == "mark" and token.text in _CLOSERS and depth < _MAX_NESTING else 0
        if end:
            inner = (token, *_grouped(tokens[index + 1 : end], depth + 1), tokens[end])
            token = Token("group", spelled(inner), inner=inner)
        row.append(token)
        index = (end or index) + 1
    return tuple(row)


def _closer(tokens: list[Token], start: int) -> int:
    opener, closer = tokens[start].text, _CLOSERS[tokens[start].text]
    if opener == closer and start and tokens[start - 1].kind not in ("space", "mark"):
        return 0
    depth = 1
    for index in range(start + 1, min(len(tokens), start + 400)):
        depth += -1 if tokens[index].text == closer else tokens[index].text == opener
        if not depth:
            return index
    return 0
