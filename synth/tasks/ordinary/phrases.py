"""Noun phrases: how a request speaks of records and values, the first time and after that."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from toolfarm.common.values import Json
from toolfarm.common.words import plural
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, is_code, is_date, joined, last_name, name_words, text_of
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.walk import Fact, Found, Move, Ref, Stated, Text, Value, Walk
from toolfarm.synth.tasks.words import PEOPLE, PREPOSITIONS, indefinite, label, literal, shortened, spoken

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_ANYONE = ("user", "person", "customer")
"""Nouns that add nothing to a person's name."""
_LINKING = PREPOSITIONS - {"of"}
_UNCOUNTED = ("inventory", "stock", "history", "information")
_AS_FACTS = {"origin": "from", "destination": "to", "date": "on"}
_AS_FIELDS = {"from": "sender", "to": "recipient", "email": "email address"}


class Speaker:
    """Says things in the order in which the request has them, so that it knows what has been mentioned."""

    def __init__(self, walk: Walk, catalog: Catalog) -> None:
        self.walk, self.catalog = walk, catalog
        self.said: list[Ref] = []
        self.has_blanks = False
        self.topic: Ref | None = None
        """What "it" would be taken to mean."""
        refs = [ref for goal in walk.goals for ref in goal.lineage()]
        refs += [ref for question in walk.questions for ref in question.found.ref.lineage()]
        self._cast = list(dict.fromkeys(ref.first for ref in refs if not ref.item.envelope))
        self._heads = Counter(ref.item.head for ref in self._cast if not ref.new)
        self._implied: list[Ref] = []
        self._spelt_out: list[Item] = []

    @contextlib.contextmanager
    def implying(self, owners: Iterable[Ref | None], parts: Iterable[Item] = ()) -> Iterator[None]:
        """Leave out owners that the sentence names anyway, and facts about parts that it names."""
        self._implied, self._spelt_out = [ref.first for ref in owners if ref], list(parts)
        yield
        self._implied, self._spelt_out = [], []

    def close(self, move: Move, since: int, *, makes: bool) -> None:
        """End a write's clause, which began when `since` records had been said."""
        named = [ref for ref in self.said[since:] if ref.item.head not in PEOPLE]
        made = [ref for ref in self.walk.refs.values() if ref.new and ref.move is move]
        self.said += made
        if made or makes or any(change.before is None or change.after is None for change in move.answer.changes):
            self.topic = made[0] if len(made) == 1 and not named else None
        else:
            self.topic = named[0] if len(set(named)) == 1 else None

    def value(self, value: Value) -> str:
        if isinstance(value, Stated):
            return literal(value.value)
        if isinstance(value, Text):
            self.topic = None
            return "“" + "".join(part if isinstance(part, str) else self._blank(part) for part in value.parts) + "”"
        if value.is_id:
            return self.name(value.ref)
        return self.field(value) if not value.stated else literal(value.value)

    def field(self, found: Found) -> str:
        if not found.field and not found.is_id:
            return self.name(found.ref)
        what = label(found.field or ("id",))
        return self.part_of(found.ref, _AS_FIELDS.get(what, what))

    def part_of(self, ref: Ref, what: str) -> str:
        """ "Mia's email", "its status", or "the email of the user with ..."."""
        if owner := self._possessive(ref.first):
            return f"{owner} {what}"
        whose = self.name(ref)
        if whose == "it":
            return f"its {what}"
        is_brief = whose.count(" ") <= 2 and whose.replace(" ", "").replace("-", "").isalpha()
        return f"{whose}'s {what}" if is_brief else f"the {what} of {whose}"

    def name(self, ref: Ref) -> str:
        ref, topic, self.topic = ref.first, self.topic, None
        if _goes_by_its_key(ref):
            service = f"{spoken(ref.move.action.service)} " * (len(self.catalog.farm.environments) > 1)
            text = f"the {service}{ref.item.noun} " * (ref not in self.said) + literal(ref.item.identity)
        elif ref is topic and ref.item.head not in PEOPLE:
            text = "it"
        elif ref.new:
            text = self._new(ref)
        else:
            text = self._again(ref) if ref in self.said else self.describe(ref)
        if text.startswith("that ") and ref.item.head in PEOPLE and self._is_the_only_person():
            text = "them"
        self.said.append(ref)
        return text

    def describe(self, ref: Ref) -> str:
        """Everything that picks the record out."""
        facts, noun, article = [*ref.facts, *ref.scope], self._noun(ref), "the"
        if ref.named:
            identity = ref.item.fields.get((), ref.item.identity)
            return f"{noun} {identity if is_code(identity) else literal(identity)}"
        if ref.item.is_a_part and ref.scope:
            own, whole = (self._traits(each, ref) for each in (ref.facts, ref.scope))
            return f"{article} leg{f' ({joined(own)})' * bool(own)} of {indefinite(noun)} {_having(whole)}"
        if (person := self._person(ref)) and not ref.anchors and ref.owner is None:
            rest = [self._fact(fact) for fact in facts if not _is_a_name(fact, ref)]
            role = "" if ref.item.noun in _ANYONE and not ref.move.action.brand else f"{article} {noun} "
            return role + person + (f" ({', '.join(rest)})" if rest else "")
        evident = [fact for fact in facts if fact.child in self._spelt_out and fact.field == fact.child.label_field]
        title = next((fact for fact in facts if _is_the_title(fact, ref)), None)
        adjectives = [fact for fact in facts if _is_an_adjective(fact, ref)]
        if ref.item.head == "method":
            kinds = [Fact(path, value) for path, value in ref.item.fields.items()]
            adjectives = [fact for fact in kinds if _is_an_adjective(fact, ref)]
        for fact in adjectives:
            word = str(fact.value).replace("_", " ").casefold()
            word = "non-" * (not fact.value) + label(fact.field)[3:] if isinstance(fact.value, bool) else word
            noun = word if noun.endswith("method") else f"{word} {noun}"
        if title is None and any(each.new and each.item.head == ref.item.head for each in self.said):
            noun = f"existing {noun}"
        elif not (facts or adjectives) and ref.owner and (ref.item.is_listed or ref.lookups):
            noun = f"only {noun}"
        traits = self._traits([fact for fact in facts if fact not in (title, *adjectives, *evident)], ref)
        owner, places = self._places(ref)
        if owner and evident:
            article, noun = f"one of {owner}", plural(noun)
        elif owner:
            article = owner
        elif evident:
            article, noun = "one of the", plural(noun)
        if title:
            noun = literal(title.value) if noun == "item" else f"{noun} {literal(title.value)}"
        # In brackets, facts cannot be taken for those of whatever is named next.
        traits = [re.sub("^(?=the |an? )", "with " * bool(places or title), trait) for trait in traits]
        told = "" if not traits else f" ({', '.join(traits)})" if places or title else f" {_having(traits)}"
        return f"{article} {noun}{told} {' and '.join(places)}".strip()

    def _traits(self, facts: list[Fact], ref: Ref) -> list[str]:
        """The dates that bound a search are none of the record's own, so they are said as a period."""
        bounds = [fact for fact in facts if fact in ref.scope and is_date(fact.value) and _bound(fact)]
        facts = [replace(f, value=self._as_recorded(ref, f.value)) if "@" in str(f.value) else f for f in facts]
        traits = [self._fact(fact) for fact in facts if fact not in bounds]
        traits.sort(key=lambda trait: not trait.startswith("from "))
        if not any(trait.startswith("from ") for trait in traits):
            traits = [re.sub("^to (?=[A-Z])", "destination ", trait) for trait in traits]
        period = " and ".join(f"{_bound(fact)} {literal(fact.value)}" for fact in bounds)
        return [*traits, f"at some time {period}"] if bounds else traits

    def _places(self, ref: Ref) -> tuple[str, list[str]]:
        """Whose the record is, as a possessive if there is one, and how else it is tied to other records."""
        owner, places = "", []
        holders = [ref.owner] if ref.owner else []
        holders += [found.ref for _, found in ref.anchors if found.is_id]
        outer = [each.first.owner.first for each in holders if each.first.owner]
        for holder in dict.fromkeys(each.first for each in holders):
            if holder in self._implied or holder in outer:
                continue
            if not owner and (owner := self._possessive(holder)):
                continue
            if (source := self._stands_for(holder)) is not None:
                places.append(f"of the same {holder.item.noun} as {self.name(source)}")
            else:
                self.topic = None
                places.append(f"{'of' if holder.item.head in PEOPLE or not ref.owner else 'in'} {self.name(holder)}")
        for source, group in groupby((each for each in ref.anchors if not each[1].is_id), lambda a: a[1].ref.first):
            alike = []
            for path, found in group:
                role = label(found.field).removesuffix(" id")
                if path == ref.item.id_field:
                    places.append(f"{'of' if role == ref.item.head else f'who is the {role} of'} {self.name(source)}")
                    places[-1] = places[-1] if ref.item.head in PEOPLE else places[-1].replace("who is", "that is", 1)
                elif label(path) == label(found.field):
                    alike.append(label(path))
                else:
                    places.append(f"whose {label(path)} is {self.field(found)}")
            places += [f"with the same {joined(alike)} as {self.name(source)}"] if alike else []
        return owner, places

    def _stands_for(self, ref: Ref) -> Ref | None:
        """The record that goes by the same name and leads to this one, as an order's item does to its product."""
        if len(ref.anchors) != 1 or ref.item.label_field is None or ref.facts:
            return None
        source = ref.anchors[0][1].ref
        return source if source.item.fields.get(ref.item.label_field) == ref.item.fields[ref.item.label_field] else None

    def _possessive(self, ref: Ref) -> str:
        if ref not in self.said or ref.item.head not in PEOPLE or ref.new:
            return ""
        name = self._again(ref)
        if not re.fullmatch(r"[^\W\d]+([ -][^\W\d]+){0,2}|\S+@\S+", name):
            return ""
        self.said.append(ref)
        return "their" if name.startswith("that ") and self._is_the_only_person() else f"{name}'s"

    def _is_the_only_person(self) -> bool:
        return sum(each.item.head in PEOPLE for each in {*self.said}) == 1

    def _noun(self, ref: Ref) -> str:
        if ref.named:  # What gave the id is not called, so the record is what the tool that takes it calls it.
            ref = self.walk.sightings(ref)[-1] if self.walk.sightings(ref) else ref
        service = self.catalog.service_name(ref.move.action, ref.item.noun) if ref.owner is None else ""
        noun = ref.item.noun.removeprefix("user ")
        noun = f"{noun} entry" if ref.item.head in _UNCOUNTED else noun
        noun = f"“{ref.item.noun}” entry" if ref.owner and ref.item.noun.count(" ") > 1 else noun
        return noun if not service or service.casefold() in noun else f"{spoken(service)} {noun}"

    def _again(self, ref: Ref) -> str:
        head, noun = ref.item.head, ref.item.noun.removeprefix("user ")
        if head == "method" or (ref.named and any(each.item.head != head for each in self.walk.sightings(ref))):
            return self.describe(ref)
        people = [self._person(each) for each in {*self._cast, *self.said} if each is not ref]
        person = self._person(ref)
        namesakes = [each for each in self.said if each is not ref and each.item.head in PEOPLE]
        if person and any(person in each.item.fields.values() and each.item.head != head for each in namesakes):
            return f"the {self._noun(ref)} {person}"
        if person and person not in people:
            given = person.split()[0]
            return person if any(other.startswith(given) for other in people) else given
        mailed = [fact.value for fact in (*ref.facts, *ref.scope) if label(fact.field) == "email"]
        if head in PEOPLE and mailed and not self._is_the_only_person():
            return self._as_recorded(ref, mailed[0])
        if head in PEOPLE and self._is_the_only_person():
            return f"that {noun}"
        if self._heads[head] == 1 and not any(each.item.head == head and each is not ref for each in self.said):
            return f"that {noun}"
        titles = [str(fact.value) for fact in ref.facts if _is_the_title(fact, ref)]
        others = [str(fact.value) for each in self._cast if each is not ref for fact in each.facts]
        if titles and titles[0] not in others:
            has_heir = any(each.new and each.item.head == head for each in self.said)
            original, noun = ("original ", self._noun(ref)) if has_heir else ("", head)
            return f"the {original}“{shortened(titles[0], others)}” {noun}".removesuffix(" item")
        return self.describe(ref)

    def _new(self, ref: Ref) -> str:
        made = [each for each in dict.fromkeys([*self.said, ref]) if each.new and each.item.head == ref.item.head]
        is_shared = any(each.move.action.service != ref.move.action.service for each in made)
        made = [each for each in made if each.move.action.service == ref.move.action.service]
        noun = self._noun(ref) if is_shared else ref.item.noun
        if len(made) == 1:
            return f"the new {noun}"
        title = ref.item.fields[ref.item.label_field] if ref.item.label_field else None
        if Stated(title) in ref.move.values.values() and sum(title in e.item.fields.values() for e in made) == 1:
            others = [str(value) for each in made if each is not ref for value in each.item.fields.values()]
            return f"the new “{shortened(str(title), others)}” {noun}"
        if len(made) > len(_ORDINALS) or len({each.move for each in made}) < len(made):
            raise Stuck("no facts pick out the record")
        return f"the {_ORDINALS[made.index(ref)]} new {noun}"

    def _person(self, ref: Ref) -> str:
        if ref.item.head not in PEOPLE:
            return ""
        facts = [fact for fact in (*ref.facts, *ref.scope) if _is_a_name(fact, ref)]
        facts.sort(key=lambda fact: "last" in name_words(last_name(fact.field)))
        names = [self._as_recorded(ref, fact.value) for fact in facts]
        if full := [name for name, fact in zip(names, facts) if not {"first", "last"} & {*label(fact.field).split()}]:
            names = full[:1]
        is_whole = len(names) == 2 or bool(full)
        return " ".join(names) if is_whole and all(name[:1].isupper() for name in names) else ""

    def _as_recorded(self, ref: Ref, value: Json) -> str:
        """A searched name in the case that the record has."""
        shown = (other for each in self.walk.sightings(ref) for other in each.item.fields.values())
        return str(next((other for other in shown if folded(other) == folded(value)), value))

    def _fact(self, fact: Fact) -> str:
        if fact.relation == "mentions":
            return f"a mention of {literal(fact.value)}"
        if fact.child is not None and fact.field == fact.child.label_field:
            return f"the {fact.child.noun} {literal(fact.value)}".replace("the item ", "the ", 1)
        whose = f"{indefinite(fact.child.noun)} that has " if fact.child else ""
        if isinstance(fact.value, bool):
            return f"{whose}“{label(fact.field)}” {'on' if fact.value else 'off'}"
        what = label(fact.field)
        if whose and what in _AS_FACTS:
            return f"{whose.removesuffix('that has ')}{_AS_FACTS[what]} {literal(fact.value)}"
        return f"{whose}{_AS_FACTS.get(what, what)} {literal(fact.value)}"

    def _blank(self, found: Found) -> str:
        if found.stated:
            return text_of(found.value)
        self.has_blanks = True
        return f"[{self.field(found)}]".replace("“", "‘").replace("”", "’")


def _having(traits: list[str]) -> str:
    """ "created by ... with status ...": a trait that holds its own preposition takes no "with"."""
    own = [each for each in traits if _LINKING & {*each.split()[:2]} and not re.match("(the|an?) ", each)]
    rest = [trait for trait in traits if trait not in own]
    return " ".join([*own, *([f"with {joined(rest)}"] if rest else [])])


def _goes_by_its_key(ref: Ref) -> bool:
    return (ref.named or ref.new) and ref.item.id_field == ("name",)


def _bound(fact: Fact) -> str:
    words = {*name_words(last_name(fact.field))}
    return "after" if words & {"start", "since", "after", "min"} else "before" * bool(words & {"end", "before", "max"})


def _is_a_name(fact: Fact, ref: Ref) -> bool:
    words = name_words(last_name(fact.field))
    names = (("name",), ("first", "name"), ("last", "name"), ("real", "name"), (ref.item.head,))
    is_named = words in names or (len(words) == 2 and words[0] in PEOPLE and words[1] == "name")
    return is_named and fact.child is None and fact.relation == "is" and isinstance(fact.value, str)


def _is_the_title(fact: Fact, ref: Ref) -> bool:
    is_named = fact.field == ref.item.label_field or name_words(last_name(fact.field)) == (ref.item.head,)
    is_named |= label(fact.field) == "first name" and ref.item.head not in PEOPLE
    return is_named and fact.child is None and fact.relation == "is"


def _is_an_adjective(fact: Fact, ref: Ref) -> bool:
    """Whether the value can stand before the noun, as in "the pending order"."""
    name, value = name_words(last_name(fact.field)), str(fact.value)
    if fact.child is not None or fact.relation != "is" or not value.replace("_", "").isalpha():
        return False
    if isinstance(fact.value, bool):
        return len(name) == 2 and name[0] == "is"
    if name == ("status",):
        return value.isalpha() and folded(value).endswith(("ed", "ing", "open", "active", "frozen"))
    return name in (("source",), ("class",)) and ref.item.head in ("method", "account") and fact not in ref.searched_by
