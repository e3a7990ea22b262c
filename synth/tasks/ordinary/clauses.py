"""Say one write as a person would ask for it: the tool's own summary, with the records and values put in."""

from __future__ import annotations

import re

from toolfarm.common.words import plural, singular
from toolfarm.synth.tasks.ordinary.details import Tree, details, pairs, places, record_of, say, tree_of, with_its_noun
from toolfarm.synth.tasks.ordinary.frames import CHANGING, MAKING, Chunk, fill, frame
from toolfarm.synth.tasks.ordinary.phrases import Speaker
from toolfarm.synth.tasks.values import joined, name_words
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Stated, Text
from toolfarm.synth.tasks.words import PEOPLE, PLACES, indefinite, label, spoken

_VAGUE_ASPECTS = frozenset({"detail", "information", "info", "field", "property"})
_SWAPPING = {"exchange": "for", "swap": "for", "replace": "with"}


def clause(move: Move, speaker: Speaker) -> str:
    """An imperative clause, without a capital or a full stop."""
    since, tree = len(speaker.said), tree_of(move)
    direct = [value.ref.first for value in move.values.values() if isinstance(value, Found)]
    quoted = [f.ref.first for v in move.values.values() if isinstance(v, Text) for f in v.founds if not f.stated]
    unsaid = [ref for ref in dict.fromkeys(quoted) if ref not in speaker.said and not ref.new and not ref.named]
    opening = f"look up {joined([speaker.name(ref) for ref in unsaid])}, and " if unsaid else ""
    verb, chunks = frame(move.action)
    service = speaker.catalog.service_name(move.action, move.action.noun)
    if any(ref.move.action.service == move.action.service and ref.item.head not in PEOPLE for ref in direct):
        service = ""
    text = _batch(verb, chunks, tree, speaker) or _single(verb, chunks, tree, speaker, service)
    speaker.close(move, since, makes=verb in MAKING)
    return opening + text


def _single(verb: str, chunks: list[Chunk], tree: dict[str, Tree], speaker: Speaker, service: str) -> str:
    fill(verb, chunks, tree)
    _drop_evident_owners(tree, chunks)
    if swaps := _swaps(verb, chunks, tree, speaker):
        return swaps + details(tree, speaker)
    filled = [chunk for chunk in chunks if chunk.filler]
    records = [(name, ref) for name, part in tree.items() if (ref := record_of(part))]
    if verb in CHANGING and chunks and not filled and len(records) == 1 and len(tree) == 2:
        return _change(verb, chunks, records[0][1], {k: v for k, v in tree.items() if k != records[0][0]}, speaker)
    if verb in CHANGING and len(filled) == 1 and (ref := record_of(tree[filled[0].filler or ""])):
        return _change(verb, chunks, ref, {k: v for k, v in tree.items() if k != filled[0].filler}, speaker)
    words, named = [verb], [ref.item for part in tree.values() for ref in _records(part)]
    for position, chunk in enumerate(chunks):
        following = next((each for each in chunks[position + 1 :] if each.filler), None)
        holder = record_of(tree[following.filler or ""]) if following and following.filler in tree else None
        if chunk.filler in tree:
            is_source = chunk.preposition == "of" and verb in ("return", "remove", "delete")
            with speaker.implying([holder], named):
                words += ["from" if is_source else chunk.preposition, _filled(chunk, tree, speaker)]
        elif chunk.filler is not None:
            continue
        elif holder and following is chunks[position + 1] and following.preposition == "of" and chunk.words[0] == "the":
            words += [chunk.preposition, speaker.part_of(holder, chunk.bare)]
            del tree[following.filler or ""]
        elif position == 0 and verb in MAKING and (text := _object(chunk, tree, speaker)):
            words.append(text)
        elif position == 0 and service.islower() and len(chunk.words) > 1:
            noun = " ".join([*chunk.words[1:-1], spoken(service), chunk.words[-1]])
            words.append(indefinite(noun) if chunk.words[0] in ("a", "an") else f"{chunk.words[0]} {noun}")
        elif position == 0 or _is_worth_keeping(chunk, tree):
            words += [chunk.preposition, *chunk.words]
    text, where = " ".join(filter(None, words)), places(tree, speaker)
    if service and service.casefold() not in text.casefold() and not where:
        where = f" in {service}" if service[0].isupper() else f" in the {spoken(service)} service"
    return text + where + details(tree, speaker, is_change=verb in CHANGING and len(filled) == 1)


def _filled(chunk: Chunk, tree: dict[str, Tree], speaker: Speaker) -> str:
    name = chunk.filler or ""
    part = tree.pop(name)
    if name == chunk.preposition and isinstance(part, list) and name not in ("to", "from"):
        return f"the {chunk.bare if len(part) > 1 else chunk.nouns[-1]} {say(part, speaker)}"
    is_state = len(chunk.words) > 2 and re.fullmatch("done|complete|.+ed|read|unread", chunk.words[-1])
    return with_its_noun(name, part, speaker) + (f" as {chunk.words[-1]}" if is_state else "")


def _object(chunk: Chunk, tree: dict[str, Tree], speaker: Speaker) -> str:
    """ "the label “urgent”", where a parameter is the very thing that is added."""
    for name, part in tree.items():
        nouns = [singular(word) for word in name_words(name) if word not in ("new", "id", "ids", "name")]
        if len(nouns) > 1 and nouns == chunk.nouns[-len(nouns) :] and isinstance(part, Stated):
            return f"{say(tree.pop(name), speaker)} as the {chunk.bare}"
        if nouns == chunk.nouns[-1:] and len(tree) == 2 and not chunk.words[0].startswith("a"):
            noun = plural(nouns[0]) if isinstance(part, list) and len(part) > 1 else nouns[0]
            return f"the {noun} {say(tree.pop(name), speaker)}"
    return ""


def _change(verb: str, chunks: list[Chunk], ref: Ref, tree: dict[str, Tree], speaker: Speaker) -> str:
    """ "change Mia's address to ...", or "update the ticket, setting ..."."""
    if where := [name for name in tree if label((name,)).removesuffix(" id") in PLACES]:
        known = [fact.value for fact in (*ref.first.facts, *ref.first.scope)]
        tree = {k: v for k, v in tree.items() if not (k in where and isinstance(v, Stated) and v.value in known)}
        if any(name in tree for name in where):
            return f"update {speaker.name(ref)}{details(tree, speaker, is_change=True)}"
    if len(tree) == 1 and isinstance(inner := next(iter(tree.values())), dict) and label((*tree, "x")) == "x":
        tree = inner if all(name.islower() for name in inner) else tree
    if len(tree) != 1 or isinstance(part := next(iter(tree.values())), dict):
        return f"update {speaker.name(ref)}{details(tree, speaker, is_change=True)}"
    [name] = tree
    aspect = label((name,)).removesuffix(" id").removeprefix("new ")
    if chunks[0].filler is None and chunks[0].nouns[-1] not in _VAGUE_ASPECTS and aspect in chunks[0].bare:
        aspect = chunks[0].bare
    verb = "set" if isinstance(part, Stated) and verb != "rename" else "change"
    return f"{verb} {speaker.part_of(ref, aspect)} to {say(part, speaker)}"


def _swaps(verb: str, chunks: list[Chunk], tree: dict[str, Tree], speaker: Speaker) -> str:
    """Two lists, of old things and of new ones, are said pair by pair."""
    for name in list(tree):
        new = next((other for other in tree if name_words(other) == ("new", *name_words(name))), "")
        olds, news = _records(tree[name]), _records(tree.get(new, []))
        if not olds or len(olds) != len(news) or olds[0].first.owner is None:
            continue
        holder = olds[0].first.owner.first
        for other in [name, new, *(each for each, part in tree.items() if holder in map(_first, _records(part)))]:
            tree.pop(other, None)
        link, texts = _SWAPPING.get(verb, "to"), []
        with speaker.implying([], [ref.item for ref in olds]):
            place = speaker.name(holder)
        for old, replacement in zip(olds, news):
            with speaker.implying([holder, replacement.first.owner]):
                texts.append((speaker.name(old), speaker.name(replacement)))
        if len(texts) == 1:
            return f"{verb} {texts[0][0]} in {place} {link} {texts[0][1]}"
        listed = "; ".join(f"{old} {link} {replacement}" for old, replacement in texts)
        return f"{verb} these {plural(olds[0].item.noun)} in {place}: {listed}"
    return ""


def _batch(verb: str, chunks: list[Chunk], tree: dict[str, Tree], speaker: Speaker) -> str:
    """A tool that takes only a list of records is asked for each of them."""
    members = next(iter(tree.values()), None)
    if len(tree) != 1 or not chunks or not isinstance(members, list) or not isinstance(members[0], dict):
        return ""
    noun, texts = chunks[0].nouns[-1], []
    for member in members:
        rest: dict[str, Tree] = dict(member) if isinstance(member, dict) else {"value": member}
        kind = next((name for name in rest if name_words(name) in ((noun, "type"), ("type",))), None)
        holder = next((name for name in rest for each in chunks[1:2] if each.nouns[-1] in name_words(name)), None)
        lists = [part for part in rest.values() if isinstance(part, list)]
        if holder and len(rest) == 2 and lists:
            part, owner = lists[0], rest[holder]
            with speaker.implying([record_of(owner)]):
                text = say(part, speaker)
            text = f"the {plural(noun) if len(part) > 1 else noun} {text}" if text[0] == "“" else text
            text += "" if noun in text else f" as {indefinite(noun)}"
            texts.append(f"{text} {chunks[1].preposition} {say(owner, speaker)}")
            continue
        text = f"{say(rest.pop(kind), speaker)} {noun}" if kind else noun
        text = indefinite(text) if verb in MAKING else f"the {text}"
        texts.append(text + details(rest, speaker).removeprefix(","))
    return f"{verb} {'; '.join(texts[:-1])}{'; and ' * (len(texts) > 1)}{texts[-1]}"


def sign_in(move: Move, speaker: Speaker) -> str:
    """ "as “ada” (password “...”)"."""
    told = pairs(tree_of(move), speaker)
    who = next((pair for pair in told if pair[0] in ("user", "username", "user name", "user id", "email")), None)
    rest = ", ".join(f"{name} {value}" for name, value in told if (name, value) != who)
    return f"as {who[1]}" + f" ({rest})" * bool(rest) if who else f"with {rest}" * bool(rest)


def _drop_evident_owners(tree: dict[str, Tree], chunks: list[Chunk]) -> None:
    """Leave out a record that another argument is said to belong to, as a user is in "Mia's card"."""
    refs = {name: ref.first for name, part in tree.items() if (ref := record_of(part))}
    for name, part in list(tree.items()):
        noun = label((name,)).removesuffix(" id")
        others = [ref for other, ref in refs.items() if other != name and ref.item.head != "method"]
        if name in refs:
            is_plain = noun.endswith(refs[name].item.head) or noun in PLACES
            is_evident = is_plain and any(refs[name] in _holders(other) for other in others)
        else:
            is_shown = isinstance(part, Found) and part.ref.first in others
            is_shown |= isinstance(part, Stated) and any(part.value in ref.item.fields.values() for ref in others)
            is_evident = is_shown and (noun in PLACES or noun == "channel")
        chunk = next((each for each in chunks if each.filler == name), None)
        is_aside = chunk is None or (chunk is not chunks[0] and (name not in refs or noun in PLACES))
        if is_evident and is_aside:
            del tree[name]
            chunks[:] = [each for each in chunks if each is not chunk]


def _holders(ref: Ref) -> list[Ref]:
    near = [each.first for each in (ref.owner, *(found.ref for _, found in ref.anchors if found.is_id)) if each]
    return [*near, *(far for each in near for far in _holders(each))]


def _first(ref: Ref) -> Ref:
    return ref.first


def _records(part: Tree) -> list[Ref]:
    return [ref for each in (part if isinstance(part, list) else [part]) if (ref := record_of(each))]


def _is_worth_keeping(chunk: Chunk, rest: dict[str, Tree]) -> bool:
    if any(noun in map(singular, name_words(name)) for name in rest for noun in chunk.nouns):
        return False
    return chunk.preposition in ("into", "as") or chunk.words[-1][0].isupper() or len(chunk.words) == 1
