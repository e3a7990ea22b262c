"""Say one write as a person would ask for it: the tool's own summary, with the records and values put in."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

from toolfarm.replay.trace import Json
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.phrases import PEOPLE, Speaker, indefinite, label, literal
from toolfarm.synth.tasks.values import Path, is_prose, joined, name_words, names_an_id, singular
from toolfarm.synth.tasks.walk import Found, Move, Ref, Stated, Text, Value

Tree: TypeAlias = "Value | dict[str, Tree] | list[Tree]"

_PREPOSITIONS = frozenset({"by", "for", "from", "to", "with", "in", "on", "of", "into", "as", "via", "about"})
_CHANGING = frozenset({"update", "modify", "edit", "change", "set", "move", "rename", "reschedule", "adjust"})
_MAKING = frozenset({"create", "add", "send", "post", "book", "open", "log", "place", "file", "submit", "write"})
_VERBS = _CHANGING | _MAKING | {"delete", "remove", "cancel", "close", "mark", "attach", "record", "append", "split"}
_SAYING = frozenset({"body", "text", "message", "content", "comment content"})
_ASIDE = re.compile(r"[,;:]| \(| [-—–] | (?:and|or|so|that|which|if|when|using|without|optionally) ")


@dataclass(slots=True)
class _Chunk:
    """A preposition and the noun phrase after it."""

    preposition: str
    words: list[str]
    filler: str | None = None
    """The parameter that takes the phrase's place."""

    @property
    def nouns(self) -> list[str]:
        return [singular(word.lower()) for word in self.words]


def clause(move: Move, speaker: Speaker) -> str:
    """An imperative clause, without a capital or a full stop."""
    tree = _tree(move.sample.arguments, (), move.values)
    assert isinstance(tree, dict)
    direct = [value.ref.first for value in move.values.values() if isinstance(value, Found)]
    quoted = [
        f.ref.first for v in move.values.values() if isinstance(v, Text) for f in v.founds if speaker.is_hidden(f)
    ]
    unsaid = [ref for ref in dict.fromkeys(quoted) if ref not in speaker.said and not ref.new and not ref.named]
    opening = f"regarding {joined([speaker.name(ref) for ref in unsaid])}, " if unsaid else ""

    verb, chunks = _frame(move.action)
    _fill(verb, chunks, tree)
    words = [verb]
    for position, chunk in enumerate(chunks):
        if chunk.filler is not None:
            following = _record(tree[name]) if (name := next((c.filler for c in chunks[position + 1 :]), None)) else None
            speaker.implied = [following.first] if following else []
            words += [chunk.preposition, _say(tree.pop(chunk.filler), speaker)]
            speaker.implied = []
        elif position == 0 or _is_worth_keeping(chunk, tree):
            words += [chunk.preposition, *chunk.words]
    text = " ".join(filter(None, words))
    is_change = verb in _CHANGING and any(chunk.filler for chunk in chunks)
    if is_change and len(tree) == 1 and not chunks[0].filler and _is_named_by(chunks[0], *tree):
        text += f" to {_say(tree.popitem()[1], speaker)}"
    text += _details(tree, speaker, is_change=is_change and sum(bool(chunk.filler) for chunk in chunks) == 1)
    service = speaker.catalog.service_name(move.action, move.action.noun)
    is_implied = any(ref.move.action.service == move.action.service and ref.item.head not in PEOPLE for ref in direct)
    if service and service.casefold() not in text.casefold() and not is_implied:
        opening += f"in {service}, "
    return opening + text


def details(move: Move, speaker: Speaker) -> str:
    """A call's arguments alone, as " with ..."."""
    tree = _tree(move.sample.arguments, (), move.values)
    assert isinstance(tree, dict)
    return _details(tree, speaker, is_change=False)


def _tree(arguments: Json, path: Path, values: dict[Path, Value]) -> Tree:
    if isinstance(arguments, dict) and (arguments or not path):
        return {key: _tree(part, (*path, key), values) for key, part in arguments.items()}
    if isinstance(arguments, list) and arguments:
        return [_tree(part, (*path, index), values) for index, part in enumerate(arguments)]
    return values.get(path) or Stated(arguments)


def _frame(action: Action) -> tuple[str, list[_Chunk]]:
    """The verb and the phrases of the description's first sentence, or else of the tool's name."""
    summary = re.split(r"\.(?:\s|$)|\n", action.description.replace("(s)", "s"))[0]
    words = re.sub(r"\b(an?|the) (\w+)'s (.+)", r"the \3 of \1 \2", _ASIDE.split(summary)[0]).split()
    verb = words[0].lower() if words else ""
    from_name = not (2 <= len(words) <= 16 and (verb in action.words or verb in _VERBS)) or "_" in " ".join(words)
    if from_name:
        verb, words = action.words[0], action.words
    chunks = [_Chunk("", [])]
    for word in words[1:]:
        if word in _PREPOSITIONS:
            chunks.append(_Chunk(word, []))
        else:
            chunks[-1].words.append(word)
    chunks = [chunk for chunk in chunks if chunk.words]
    for chunk in chunks if from_name else ():
        phrase = " ".join(chunk.words)
        is_plural = singular(chunk.words[-1]) != chunk.words[-1]
        chunk.words = (phrase if is_plural else indefinite(phrase) if verb in _MAKING else f"the {phrase}").split()
    return verb, chunks


def _fill(verb: str, chunks: list[_Chunk], tree: dict[str, Tree]) -> None:
    """Give each phrase the parameter that names the same thing, the best matches first."""
    scored = []
    for position, chunk in enumerate(chunks):
        for name, part in tree.items():
            first = part[0] if isinstance(part, list) else part
            if not isinstance(first, Found | Stated) or is_prose(first.value) or isinstance(first.value, bool):
                continue
            ref = _record(first)
            own = [singular(word) for word in name_words(name) if word not in ("id", "ids", "name", "to")]
            heads = [*own, *([ref.item.head] if ref else []), *(word.removesuffix("name") for word in own)]
            points = ref is not None or names_an_id((name,)) or (bool(own) and own[0].startswith("user"))
            score = 4 * (chunk.nouns[-1] in own) + 2 * (chunk.nouns[-1] in heads) + (name == chunk.preposition)
            score += points and (not own or (position == 0 and any(noun in heads for noun in chunk.nouns[1:])))
            is_made = position == 0 and verb in _MAKING and not chunk.preposition
            is_aspect = position == 0 and verb in _CHANGING and any(each.preposition == "of" for each in chunks[1:2])
            if score and not is_made and not is_aspect and (points or verb not in _CHANGING):
                scored.append((score + 2 * (("new" in own) == ("new" in chunk.nouns)) + points, position, name))
    for _, position, name in sorted(scored, key=lambda each: -each[0]):
        if chunks[position].filler is None and all(chunk.filler != name for chunk in chunks):
            chunks[position].filler = name
    if not chunks and (target := next((name for name, part in tree.items() if _record(part)), None)):
        chunks.append(_Chunk("", [], target))


def _is_named_by(chunk: _Chunk, parameter: str) -> bool:
    return all(singular(word) in chunk.nouns for word in name_words(parameter) if word not in ("id", "new"))


def _is_worth_keeping(chunk: _Chunk, rest: dict[str, Tree]) -> bool:
    if any(noun in map(singular, name_words(name)) for name in rest for noun in chunk.nouns):
        return False
    return chunk.preposition in ("into", "as") or chunk.words[-1][0].isupper() or len(chunk.words) == 1


def _record(part: Tree) -> Ref | None:
    return part.ref if isinstance(part, Found) and part.is_id else None


def _say(part: Tree, speaker: Speaker) -> str:
    if isinstance(part, list):
        texts = [_say(each, speaker) for each in part]
        return joined(texts) if all(len(text) < 40 for text in texts) else ", plus ".join(texts)
    if not isinstance(part, dict):
        return speaker.value(part)
    founds = [each for each in part.values() if isinstance(each, Found)]
    source = next((each.ref for each in founds if each.is_id), founds[0].ref if len(founds) == len(part) > 0 else None)
    rest = {name: each for name, each in part.items() if source is None or not _is_told(name, each, source.first)}
    pairs = [f"{name} {text}" for name, text in _pairs(rest, speaker, nested=True)]
    if source is None or len(rest) == len(part):
        return f"({', '.join(pairs)})"
    return f"{joined(pairs)} for {speaker.name(source)}" if pairs else speaker.name(source)


def _is_told(name: str, part: Tree, ref: Ref) -> bool:
    """Whether to name the record is to give this value as well."""
    if isinstance(part, Found):
        return part.ref.first is ref and (part.is_id or not ref.named)
    return isinstance(part, Stated) and any((f.field, f.value) == ((name,), part.value) for f in (*ref.facts, *ref.scope))


def _pairs(tree: dict[str, Tree], speaker: Speaker, *, nested: bool = False) -> list[tuple[str, str]]:
    """Each argument's name and value in words. Several that are copied from one record become one pair."""
    copies = {
        name: part.ref.first
        for name, part in tree.items()
        if isinstance(part, Found) and not part.is_id and speaker.is_hidden(part)
        if name_words(name) == name_words(str(part.field[-1] if part.field else ""))
    }
    counts = Counter(copies.values())
    pairs: list[tuple[str, str]] = []
    for name, part in tree.items():
        if name in copies and counts[copies[name]] != 1:
            names = [label((each,)) for each, source in copies.items() if source is copies[name]]
            if counts.pop(copies[name], 0):
                pairs.append((joined(names), f"those of {speaker.name(copies[name])}"))
        elif isinstance(part, dict):
            inner = _pairs(part, speaker, nested=True)
            is_wrapper = label((name, "x")) == "x"
            pairs += inner if is_wrapper else [(f"{label((name,))} {key}", text) for key, text in inner]
        else:
            # A key that the caller chooses, such as a column's heading, has to be spelled as it is.
            spoken = literal(name) if nested and name != name.lower() else label((name,))
            is_record = _record(part[0] if isinstance(part, list) else part)
            pairs.append((re.sub(r" id(s?)$", r"\1", spoken) if is_record else spoken, _say(part, speaker)))
    return pairs


def _details(tree: dict[str, Tree], speaker: Speaker, *, is_change: bool) -> str:
    text, tree = "", dict(tree)
    for name, part in list(tree.items()):
        ref, words = _record(part), [word for word in name_words(name) if not names_an_id((word,))]
        if name in ("to", "from") and not isinstance(part, dict):
            text += f" {name} {_say(tree.pop(name), speaker)}"
        elif ref is not None and not is_change and " ".join(words) in ("", ref.item.head, ref.item.noun):
            link = "for" if ref.item.head in PEOPLE else "using" if ref.first.owner or text else "for"
            text += f"{',' * (link == 'using')} {link} {_say(tree.pop(name), speaker)}"
    said = next((name for name in tree if label((name,)) in _SAYING and not is_change), None)
    saying = tree.pop(said) if said else None
    pairs = _pairs(tree, speaker)
    if len(pairs) > 1 and any(", plus " in value or len(value) > 90 for _, value in pairs if value[0] != "“"):
        *first, last = [_with(name, value) for name, value in pairs]
        text += f" saying {_say(saying, speaker)}" if saying else ""
        return f"{text}. Use {'; '.join(first)}; and {last}"
    if is_change and pairs:
        text += f", setting {joined(f'the {name} to {value}' for name, value in pairs)}"
    elif pairs:
        text += f", with {joined(_with(name, value) for name, value in pairs)}"
    return text if saying is None else f"{text}{',' * bool(pairs)} saying {_say(saying, speaker)}"


def _with(name: str, value: str) -> str:
    if value in ("yes", "no"):
        return f"“{name}” {'on' if value == 'yes' else 'off'}"
    if value.startswith("those of "):
        return f"the same {name} as {value.removeprefix('those of ')}"
    is_literal = value[0] in "“(" or " " not in value or value.startswith("either ")
    return f"{name} {value}" if is_literal else f"{value} as the {name}"
