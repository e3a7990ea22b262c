"""Say a call's arguments: "titled ..., with priority 2 and the same address as ..."."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

from toolfarm.common.values import Json
from toolfarm.common.words import plural
from toolfarm.synth.tasks.ordinary.phrases import Speaker
from toolfarm.synth.tasks.values import Path, joined, last_name, name_words, names_an_id, text_of
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Stated, Text, Value
from toolfarm.synth.tasks.words import PEOPLE, PLACES, PREPOSITIONS, label, literal

_SAYING = frozenset({"body", "text", "message", "content", "comment content"})
_POSTAL = {
    "street": ("address 1", "address line 1", "line 1", "street", "street address"),
    "second": ("address 2", "address line 2", "line 2"),
    "city": ("city", "town"),
    "state": ("state", "province", "region"),
    "code": ("zip", "zip code", "postal code", "postcode"),
    "country": ("country",),
}
_LONGEST_TITLE = 14
_MOST_IN_A_SENTENCE = 5


@dataclass(frozen=True, slots=True)
class Address:
    """Several arguments that a person gives as one."""

    parts: dict[str, Stated] | dict[str, Found]


Tree: TypeAlias = "Value | Address | dict[str, Tree] | list[Tree]"


def tree_of(move: Move) -> dict[str, Tree]:
    """The call's values, in the shape of its arguments."""
    tree = _tree(move.sample.arguments, (), move.values)
    assert isinstance(tree, dict)
    return tree


def record_of(part: Tree) -> Ref | None:
    is_record = isinstance(part, Found) and (part.is_id or label(part.field) == f"{part.ref.item.head} id")
    return part.ref if is_record and isinstance(part, Found) else None


def with_its_noun(name: str, part: Tree, speaker: Speaker) -> str:
    """A parameter that points at something: "that ticket", "thread “t-1”" or "that email's thread"."""
    noun = label((name,)).removesuffix(" id")
    if ref := record_of(part):
        return speaker.name(ref)
    if isinstance(part, Found) and not part.stated and label(part.field).removesuffix(" id") == noun:
        return speaker.part_of(part.ref, noun)
    if isinstance(part, Stated | Found) and " " not in noun and noun not in ("id", "to") and "@" not in str(part.value):
        return f"{noun} {say(part, speaker)}" if isinstance(part, Stated) or part.stated else say(part, speaker)
    return say(part, speaker)


def places(tree: dict[str, Tree], speaker: Speaker) -> str:
    """Take out the arguments that say where the record is, and say them: " in the worksheet ... of ..."."""
    names = [name for name in tree if label((name,)).removesuffix(" id") in PLACES]
    return "".join(f" in {with_its_noun(name, tree.pop(name), speaker)}" for name in reversed(names))


def say(part: Tree, speaker: Speaker) -> str:
    if isinstance(part, list):
        sources = [source for each in part if (source := _copied_whole(each))]
        if len(sources) == len(part) and sources[0].owner and sources[0].item.siblings == [e.item for e in sources]:
            noun = sources[0].item.noun
            return speaker.part_of(sources[0].owner, f"current {plural(noun) if len(part) > 1 else noun}")
        texts = [say(each, speaker) for each in part]
        is_simple = all(text[0] == "“" or not re.search(", | and ", re.sub(r"\(.*?\)", "", text)) for text in texts)
        return joined(texts) if is_simple else ", plus ".join(texts)
    if isinstance(part, Address):
        return _address(part, speaker)
    if not isinstance(part, dict):
        return speaker.value(part)
    source, rest = _split(part)
    if source is not None and len(rest) < len(part):
        if [*rest] == ["amount"]:
            return f"{say(rest['amount'], speaker)} from {speaker.name(source)}"
        subject = speaker.name(source)
        if [*rest] == ["date"]:
            return f"{subject} but on {say(rest['date'], speaker)}"
        subject = f"the {source.item.noun} themselves" if subject == "them" else subject
    else:
        names = [name for name in rest if label((name,)) in ("first name", "last name") and _is_stated(rest[name])]
        subject = " ".join(str(_is_stated(rest.pop(name))) for name in sorted(names)) if len(names) == 2 else ""
    told = ", ".join(f"{name} {text}" for name, text in pairs(rest, speaker, nested=True))
    return f"{subject} ({told})".strip() if told else subject


def pairs(tree: dict[str, Tree], speaker: Speaker, *, nested: bool = False) -> list[tuple[str, str]]:
    """Each argument's name and value in words. Several that are copied from one record become one pair."""
    alike = {
        name: part
        for name, part in tree.items()
        if isinstance(part, Found) and not part.is_id and name_words(name) == name_words(last_name(part.field))
        if not part.stated or last_name(part.field) not in speaker.walk.altered_names
    }
    counts = Counter(part.ref.first for part in alike.values() if not part.stated)
    copies = {name: part.ref.first for name, part in alike.items() if counts[part.ref.first] > 1}
    told: list[tuple[str, str]] = []
    for name, part in tree.items():
        if name in copies:
            names = [label((each,)) for each, source in copies.items() if source is copies[name]]
            if counts.pop(copies[name], 0):
                is_person = copies[name].item.head in PEOPLE
                source = speaker.part_of(copies[name], "record") if is_person else speaker.name(copies[name])
                told.append((joined(names), f"as {'on' if is_person else 'in'} {source}"))
        elif isinstance(part, dict):
            inner = pairs(part, speaker, nested=True)
            is_wrapper = label((name, "x")) == "x"
            told += inner if is_wrapper else [(f"{label((name,))} {key}", text) for key, text in inner]
        else:
            # A key that the caller chooses, such as a column's heading, has to be spelled as it is.
            spoken = literal(name) if nested and name[:1].isupper() else label((name,))
            is_record = record_of(part[0] if isinstance(part, list) else part)
            if isinstance(part, list) and len(part) == 1 and spoken.endswith("s") and not spoken.endswith("ss"):
                spoken = spoken[:-1]
            if isinstance(part, Found) and part.is_id and spoken[0] == "“":
                told.append((spoken, speaker.field(part) if not part.stated else literal(part.value)))
                continue
            told.append((re.sub(r" id(s?)$", r"\1", spoken) if is_record else spoken, say(part, speaker)))
    return told


def details(tree: dict[str, Tree], speaker: Speaker, *, is_change: bool = False) -> str:
    """The arguments as they follow a clause."""
    text, tree, speaker.topic = "", dict(tree), None
    title = next((name for name in tree if label((name,)) in ("title", "summary") and not is_change), None)
    is_brief = len(str(getattr(tree.get(title or ""), "value", "")).split()) <= _LONGEST_TITLE
    if title and is_brief and not any(label((name,)).endswith("name") for name in tree):
        text += f" titled {say(tree.pop(title), speaker)}"
    elif "name" in tree and not is_change and isinstance(tree["name"], Stated | Text):
        text += f" called {say(tree.pop('name'), speaker)}"
    text += places(tree, speaker)
    for name in ("from", "to"):
        if name in tree and not isinstance(tree[name], dict):
            text += f" {name} {say(tree.pop(name), speaker)}"
    for name, part in list(tree.items()):
        ref, words = record_of(part), [word for word in name_words(name) if not names_an_id((word,))]
        if ref is None:
            continue
        if words[:1] == ["thread"]:
            text += f" in the thread of {say(tree.pop(name), speaker)}"
            continue
        is_owned = ref.first.owner is not None
        if " ".join(words) in ("", ref.item.head, ref.item.noun) or (is_owned and words == ref.item.noun.split()[:1]):
            if ref.item.noun == "payment method":
                continue
            if not is_change:
                text += f"{' and' * (' for ' in text)} for {say(tree.pop(name), speaker)}"
    means = [name for name, part in tree.items() if (ref := record_of(part)) and ref.item.noun == "payment method"]
    used = [tree.pop(name) for name in means]
    said = next((name for name in tree if label((name,)) in _SAYING and not is_change), None)
    saying = tree.pop(said) if said else None
    told = pairs(tree, speaker)
    is_long = any(", plus " in value or len(value) > 90 for _, value in told[:-1] if value[0] != "“")
    if len(told) > _MOST_IN_A_SENTENCE or is_long:
        told += [(label((said or "",)), say(saying, speaker))] if saying else []
        told += [(label((name,)).removesuffix(" id"), say(part, speaker)) for name, part in zip(means, used)]
        return f"{text}. The details are: {'; '.join(_entry(name, value) for name, value in told)}"
    if is_change and told:
        text += f", setting {joined(_setting(name, value) for name, value in told)}"
    elif told:
        text += f"{',' * bool(text or len(told) == 1)} with {joined(_with(name, value) for name, value in told)}"
    for means_to_pay in (say(part, speaker) for part in used):
        text += f", using {means_to_pay}" + " as the payment method" * ("method" not in means_to_pay)
    return text if saying is None else f"{text}{',' * bool(text)} saying {say(saying, speaker)}"


def _tree(arguments: Json, path: Path, values: dict[Path, Value]) -> Tree:
    if isinstance(arguments, dict) and (arguments or not path):
        return _with_an_address({key: _tree(part, (*path, key), values) for key, part in arguments.items()})
    if isinstance(arguments, list) and arguments:
        return [_tree(part, (*path, index), values) for index, part in enumerate(arguments)]
    return values.get(path) or Stated(arguments)


def _with_an_address(tree: dict[str, Tree]) -> dict[str, Tree]:
    names = {role: name for role, labels in _POSTAL.items() for name in tree if label((name,)) in labels}
    stated = {role: part for role, name in names.items() if isinstance(part := tree[name], Stated)}
    found = {role: part for role, name in names.items() if isinstance(part := tree[name], Found)}
    is_copied = len({(part.ref.first, part.field[:-1]) for part in found.values()}) == 1
    if not {"street", "city"} <= names.keys() or "address" in tree:
        return tree
    if len(stated) < len(names) and not (len(found) == len(names) and is_copied):
        return tree
    return {name: part for name, part in tree.items() if name not in names.values()} | {
        "address": Address(stated or found)
    }


def _address(address: Address, speaker: Speaker) -> str:
    street = address.parts["street"]
    if isinstance(street, Found):
        return speaker.part_of(street.ref, label(street.field[:-1] or ("address",)))
    texts = dict.fromkeys(_POSTAL, "") | {role: text_of(part.value or "") for role, part in address.parts.items()}
    first = texts["street"] + (f" (second line: {texts['second']})" if texts["second"] else "")
    return ", ".join(
        filter(None, [first, texts["city"], f"{texts['state']} {texts['code']}".strip(), texts["country"]])
    )


def _is_stated(part: Tree) -> Json:
    return part.value if isinstance(part, Stated) else None


def _split(part: dict[str, Tree]) -> tuple[Ref | None, dict[str, Tree]]:
    """The record that an object stands for, if any, and those of its values that naming the record does not give."""
    founds = [each for each in part.values() if isinstance(each, Found)]
    source = next((each.ref for each in founds if each.is_id), founds[0].ref if len(founds) == len(part) > 0 else None)
    if source is None:
        return None, dict(part)
    known = [(fact.field, fact.value) for fact in (*source.first.facts, *source.first.scope)]
    known += [(path, value) for path, value in source.item.fields.items() if isinstance(value, str)]
    return source, {
        name: each
        for name, each in part.items()
        if not (isinstance(each, Found) and each.ref.first is source.first and name != "amount")
        if not (isinstance(each, Stated) and ((name,), each.value) in known)
    }


def _copied_whole(part: Tree) -> Ref | None:
    source, rest = _split(part) if isinstance(part, dict) else (None, {})
    return None if rest else source


def _entry(name: str, value: str) -> str:
    return f"{name} {value}" if value.startswith("as ") else f"{name}: {value}"


def _setting(name: str, value: str) -> str:
    if value in ("yes", "no"):
        return f"“{name}” to {value}"
    return f"the {name} {value}" if value.startswith("as ") else f"the {name} to {value}"


def _with(name: str, value: str) -> str:
    if value in ("yes", "no"):
        return f"“{name}” set to {value}"
    if value.startswith("as "):
        return f"the {name} {value}"
    if name.split()[-1] in PREPOSITIONS:
        return f"“{name}” set to {value}"
    is_literal = value[0] in "“(" or value[0].isdigit() or " " not in value
    if name[0] == "“":
        return f"{value} under {name}"
    if is_literal or value.replace(" and ", ", ").count(" ") == value.replace(" and ", ", ").count(", "):
        return f"{name} {value}"
    return f"{value} as the {name}"
