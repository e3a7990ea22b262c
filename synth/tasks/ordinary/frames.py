"""The skeleton of a request for one write: the verb and phrases of the tool's summary, and which parameter each is."""

from __future__ import annotations

import re
from dataclasses import dataclass

from toolfarm.common.words import singular
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.ordinary.details import Tree, record_of
from toolfarm.synth.tasks.values import is_prose, name_words, names_an_id
from toolfarm.synth.tasks.walks.walk import Found, Stated
from toolfarm.synth.tasks.words import PLACES, PREPOSITIONS, indefinite

CHANGING = frozenset({"update", "modify", "edit", "change", "set", "move", "rename", "reschedule", "adjust"})
MAKING = frozenset({"create", "add", "send", "post", "book", "open", "log", "place", "file", "submit", "write"})
MAKING |= {"order", "apply", "issue", "request", "append"}

_VERBS = CHANGING | MAKING | {"delete", "remove", "cancel", "close", "mark", "attach", "record", "split"}
_ASIDE = re.compile(r"[,;:]| \(| [-—–] | (?:and|or|so|that|which|if|when|using|without|optionally|after|before) ")
_PADDING = frozenset({"multiple", "specific", "existing", "whole", "detailed", "some", "specified", "given"})


@dataclass(slots=True)
class Chunk:
    """A preposition and the noun phrase after it."""

    preposition: str
    words: list[str]
    filler: str | None = None
    """The parameter that takes the phrase's place."""

    @property
    def nouns(self) -> list[str]:
        return [singular(word.lower()) for word in self.words]

    @property
    def bare(self) -> str:
        return " ".join(word for word in self.words if word not in ("a", "an", "the", "new"))


def frame(action: Action) -> tuple[str, list[Chunk]]:
    """The verb and the phrases of the description's first sentence, or else of the tool's name."""
    summary = re.split(r"\.(?:\s|$)|\n", action.description.replace("(s)", "s"))[0]
    summary = re.sub(r"^(\w+) or \w+ ", r"\1 ", summary)
    words = re.sub(r"\b(an?|the) ((?:existing )?\w+)'s (.+)", r"the \3 of \1 \2", _ASIDE.split(summary)[0]).split()
    verb = words[0].lower() if words else ""
    verb = verb if verb in action.words or verb in _VERBS else verb.removesuffix("s")
    from_name = not (2 <= len(words) <= 16 and (verb in action.words or verb in _VERBS)) or "_" in " ".join(words)
    if from_name:
        verb, words = action.words[0], action.words
    chunks = [Chunk("", [])]
    for word in words[1:]:
        if word in PREPOSITIONS:
            chunks.append(Chunk(word, []))
        elif word not in _PADDING:
            chunks[-1].words.append(word)
    chunks = [chunk for chunk in chunks if chunk.words]
    for chunk in chunks:
        phrase = " ".join(chunk.words[1:] if chunk.words[0] in ("a", "an") else chunk.words)
        is_plural = singular(chunk.words[-1]) != chunk.words[-1]
        if chunk.words[0] in ("a", "an") or (from_name and verb in MAKING and not is_plural):
            chunk.words = indefinite(phrase).split()
        elif from_name and not is_plural:
            chunk.words = ["the", *chunk.words]
    return "change" if verb == "modify" else verb, chunks


def fill(verb: str, chunks: list[Chunk], tree: dict[str, Tree]) -> None:
    """Give each phrase the parameter that names the same thing, the best matches first."""
    scored = []
    for position, chunk in enumerate(chunks):
        for name, part in tree.items():
            first = part[0] if isinstance(part, list) else part
            if name == chunk.preposition and isinstance(part, list):
                scored.append((9, position, name))
            if not isinstance(first, Found | Stated) or is_prose(first.value) or isinstance(first.value, bool):
                continue
            ref = record_of(first)
            own = [singular(word) for word in name_words(name) if word not in ("id", "ids", "name", "names", "to")]
            heads = [*own, *([ref.item.head] if ref else []), *(word.removesuffix("name") for word in own)]
            points = ref is not None or names_an_id((name,)) or (bool(own) and own[0].startswith("user"))
            score = 4 * (chunk.nouns[-1] in own) + 2 * (chunk.nouns[-1] in heads) + (name == chunk.preposition)
            score += points and (not own or (position == 0 and any(noun in heads for noun in chunk.nouns[1:])))
            is_the_thing = own == chunk.nouns[-1:] and not chunk.preposition and isinstance(first, Stated)
            if not is_the_thing and own != chunk.nouns[-1:] and " ".join(own) in PLACES and len(chunk.nouns) > 2:
                continue  # "A spreadsheet row" is not the spreadsheet.
            points |= is_the_thing and len(tree) > 2 and verb in CHANGING
            is_made = position == 0 and verb in MAKING and not chunk.preposition
            is_aspect = position == 0 and verb in CHANGING and any(each.preposition == "of" for each in chunks[1:2])
            if score and not is_made and not is_aspect and (points or verb not in CHANGING):
                scored.append((score + 2 * (("new" in own) == ("new" in chunk.nouns)) + points, position, name))
    for _, position, name in sorted(scored, key=lambda each: -each[0]):
        if chunks[position].filler is None and all(chunk.filler != name for chunk in chunks):
            chunks[position].filler = name
    if not chunks and (target := next((name for name, part in tree.items() if record_of(part)), None)):
        chunks.append(Chunk("", [], target))
