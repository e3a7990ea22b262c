"""The places at which a row of tokens might divide into a template's wording and its slots."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from toolfarm.synth.learn.parse.layouts.prose.tokens import Row, Token, spelled

_HARD = frozenset({"|", "·", "•", "\t"})
_DASHES = frozenset({"-", "—", "–", "->", "=>", "→", "/", "@", "×"})
TYPED = frozenset({"date", "time", "url", "email", "amount", "number", "emoji"})


class Cut(NamedTuple):
    kind: str
    """`label`, `hard`, `dash`, `colon`, `comma`, `wide`, `group`, `argument`, `typed`, `tag` or `word`."""
    key: str
    """Equal in the rows that share the cut."""
    start: int
    end: int
    name: str = ""
    """The label's words."""
    loose: bool = False
    """A label with nothing but a space to set it off from the words before it."""


def cuts_of(row: Row) -> list[Cut]:
    return [cut for index in range(len(row)) for cut in _cuts_at(row, index)]


def group_label(token: Token) -> str:
    """The word that opens a group such as `(id: 3)` or `(due tomorrow)`, if there is one."""
    inner = token.inner[1:-1]
    if len(inner) < 3 or inner[0].kind != "word" or token.inner[0].text not in "([":
        return ""
    labels = [cut.name for index in range(min(7, len(inner))) for cut in _labels(inner, index) if cut.start == 0]
    return labels[0] if labels else inner[0].text if inner[0].text.islower() and inner[1].text == " " else ""


def _text(row: Row, index: int) -> str:
    return row[index].text if 0 <= index < len(row) else ""


def _cuts_at(row: Row, index: int) -> Iterator[Cut]:
    token = row[index]
    before, after = _text(row, index - 1) == " ", _text(row, index + 1) == " "
    start, end = index - before, index + 1 + after
    yield from _labels(row, index)
    if token.argument:
        yield Cut("argument", token.argument, index, index + 1)
    if token.kind == "group":
        if label := group_label(token):
            yield Cut("group", token.inner[0].text + label, index, index + 1, label)
        elif len(token.inner) == 3 and token.inner[1].kind == "word" and token.text[0] == "(":
            yield Cut("group", token.text, index, index + 1)
        yield Cut("group", token.inner[0].text, index, index + 1)
    elif token.kind in TYPED:
        yield Cut("typed", token.kind, index, index + 1)
    elif token.kind == "word":
        yield Cut("word", token.text.removesuffix("s"), index, index + 1)
    elif token.text in _HARD:
        yield Cut("hard", spelled(row[start:end]), start, end)
    elif token.text in _DASHES and before and after:
        yield Cut("dash", token.text, start, end)
    elif token.text in (":", ",", ";") and after:
        yield Cut("colon" if token.text == ":" else "comma", token.text, index, end)
    elif token.text in ("#", "@") and not after and (before or not index) and index + 1 < len(row):
        yield Cut("tag", token.text + row[index + 1].kind, index, index + 2)
    elif token.text == " " and before and not after and _text(row, index + 1) not in ("", *_HARD):
        yield Cut("wide", "", index, index + 1)


def _labels(row: Row, index: int) -> Iterator[Cut]:
    """The label that ends at this token."""
    token = row[index]
    bold = token.kind == "group" and token.inner[0].text == "**" and token.text.endswith(":**")
    if not bold and not (token.text in (":", "=", "：") and index):
        return
    end = index + 1 + (_text(row, index + 1) in (" ", "\t"))
    if token.text == ":" and end == index + 1 and (end == len(row) or row[index - 1].kind == "number"):
        return
    last = index if bold else index - 1 - (token.text == "=" and _text(row, index - 1) == " " and index > 1)
    start, loose = last, False
    if row[last].kind == "group" and row[last].inner[0].text == "**":
        name = row[last].text.strip("*:")
    else:
        unit = row[last].kind == "group" and row[last].text[1:-1].isalpha() and _text(row, last - 1) == " "
        start = last = last - 2 if unit and last > 1 else last - (row[last].text == "?" and last > 0)
        if row[last].kind not in ("word", "data") or not row[last].text[0].isalpha() or len(row[last].text) > 40:
            return
        while start >= 2 and last - start < 10 and row[start - 1].text == " " and _is_label_word(row[start - 2]):
            start -= 2
        loose = start >= 2 and row[start - 1].text == " " and row[start - 2].kind in ("word", "data", "number")
        if (start and start < last and row[start - 1].text == " " and loose) or token.text == "=":
            start = last
        elif start < last:
            # "Buy milk due: today" has a one-word label, whereas "Due date: today" has two words.
            yield Cut("label", spelled(row[last:end]), last, end, row[last].text, loose=True)
        name = spelled(row[start : last + 1])
    yield Cut("label", spelled(row[start:end]), start, end, name, loose)


def _is_label_word(token: Token) -> bool:
    return (token.kind == "word" and token.text[0].isalpha()) or token.text == "&"
