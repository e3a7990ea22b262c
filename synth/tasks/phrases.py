"""Noun phrases: how a request speaks of records and values, the first time and after that."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from toolfarm.replay.trace import Json
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.items import Item
from toolfarm.synth.tasks.values import folded, is_code, joined, last_name, name_words, plural, text_of
from toolfarm.synth.tasks.walk import Chosen, Computed, Fact, Found, Move, Ref, Stated, Stuck, Text, Value, Walk
from toolfarm.synth.tasks.words import PEOPLE, PREPOSITIONS, indefinite, label, literal, shortened

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_ANYONE = ("user", "person", "customer")
"""Nouns that add nothing to a person's name."""


class Speaker:
    """Says things in the order in which the request has them, so that it knows what has been mentioned."""

    def __init__(self, walk: Walk, catalog: Catalog) -> None:
        self.walk, self.catalog = walk, catalog
        self.said: list[Ref] = []
        self.has_blanks = False
        self.topic: Ref | None = None
        """What "it" would be taken to mean."""
        refs = [ref for goal in walk.goals if goal.repeats is None for ref in goal.lineage()]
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

    def close(self, move: Move, since: int) -> None:
        """End a write's clause, which began when `since` records had been said."""
        named = [ref for ref in self.said[since:] if ref.item.head not in PEOPLE]
        made = [ref for ref in self.walk.refs.values() if ref.new and ref.move is move]
        self.said += made
        if made or any(change.before is None or change.after is None for change in move.answer.changes):
            self.topic = made[0] if len(made) == 1 and not named else None
        else:
            self.topic = named[0] if len(set(named)) == 1 and not move.answer.refused else None

    def is_hidden(self, found: Found) -> bool:
        """Whether the agent has to find this value. In a "for each" it always has, since it varies."""
        return not found.stated or any(ref.first in self.walk.loops for ref in found.ref.lineage())

    def value(self, value: Value) -> str:
        if isinstance(value, Stated):
            return literal(value.value)
        if isinstance(value, Text):
            self.topic = None
            return "“" + "".join(part if isinstance(part, str) else self._blank(part) for part in value.parts) + "”"
        if isinstance(value, Computed):
            change = f"{literal(abs(value.offset))} {'more' if value.offset > 0 else 'less'}"
            return f"{change} than {self.field(value.base, 'current ')}"
        if isinstance(value, Chosen):
            self.topic = None
            relation = "matches" if isinstance(value.against, Found) else value.relation
            test = f"{self.field(value.tested)} {relation} {self.value(value.against)}"
            return f"{literal(value.then)} if {test} (otherwise {literal(value.otherwise)})"
        if value.is_id:
            return self.name(value.ref)
        return self.field(value) if self.is_hidden(value) else literal(value.value)

    def field(self, found: Found, adjective: str = "") -> str:
        if not found.field and not found.is_id:
            return self.name(found.ref)
        return self.part_of(found.ref, adjective + label(found.field or ("id",)))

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
        if ref is topic and ref.item.head not in PEOPLE:
            text = "it"
        elif ref.new:
            text = self._new(ref)
        else:
            text = self._again(ref) if ref in self.said else self.describe(ref)
        self.said.append(ref)
        return text

    def describe(self, ref: Ref, article: str = "the") -> str:
        """Everything that picks the record out."""
        facts, noun = [*self.walk.facts_of(ref), *ref.scope], self._noun(ref)
        if ref.named:
            identity = ref.item.fields.get((), ref.item.identity)
            is_called = noun in ("entity", *_ANYONE) and not is_code(identity) and isinstance(identity, str)
            return literal(identity) if is_called else f"{noun} {identity if is_code(identity) else literal(identity)}"
        if (person := self._person(ref)) and not ref.anchors and ref.owner is None:
            rest = [self._fact(fact) for fact in facts if not _is_a_name(fact, ref)]
            role = "" if ref.item.noun in _ANYONE and not ref.move.action.brand else f"{article} {noun} "
            return role + person + (f" ({', '.join(rest)})" if rest else "")
        if not facts and article == "the" and ref.owner and (ref.item.is_listed or ref.lookups):
            noun = f"only {noun}"
        evident = [fact for fact in facts if fact.child in self._spelt_out and fact.field == fact.child.label_field]
        title = next((fact for fact in facts if _is_the_title(fact, ref)), None)
        adjectives = [fact for fact in facts if _is_an_adjective(fact, ref)]
        for fact in adjectives:
            word = str(fact.value).replace("_", " ").casefold()
            noun = word if noun.endswith("method") else f"{word} {noun}"
        traits = [self._fact(fact) for fact in facts if fact not in (title, *adjectives, *evident)]
        owner, places = self._places(ref)
        if owner and (article == "each" or evident):
            article, noun = f"{'each' if article == 'each' else 'one'} of {owner}", plural(noun)
        elif owner:
            article = owner
        if title:
            noun = literal(title.value) if noun == "item" else f"{noun} {literal(title.value)}"
        # In brackets, facts cannot be taken for those of whatever is named next.
        told = "" if not traits else f" ({', '.join(traits)})" if places or title else f" {_having(traits)}"
        return f"{article} {noun}{told} {' and '.join(places)}".strip()

    def _places(self, ref: Ref) -> tuple[str, list[str]]:
        """Whose the record is, as a possessive if there is one, and how else it is tied to other records."""
        owner, places = "", []
        holders = [ref.owner] if ref.owner else []
        holders += [found.ref for _, found in ref.anchors if found.is_id]
        for holder in dict.fromkeys(each.first for each in holders):
            if holder in self._implied:
                continue
            if not owner and (owner := self._possessive(holder)):
                continue
            if (source := self._stands_for(holder)) is not None:
                places.append(f"of {self.name(source)}")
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
        if len(ref.anchors) != 1 or ref.item.label_field is None or self.walk.facts_of(ref):
            return None
        source = ref.anchors[0][1].ref
        return source if source.item.fields.get(ref.item.label_field) == ref.item.fields[ref.item.label_field] else None

    def _possessive(self, ref: Ref) -> str:
        if ref not in self.said or ref.item.head not in PEOPLE or ref.new:
            return ""
        name = self._again(ref)
        if not name.replace(" ", "").replace("-", "").isalpha() or name.count(" ") > 2:
            return ""
        self.said.append(ref)
        is_only_person = sum(each.item.head in PEOPLE for each in {*self._cast, *self.said}) == 1
        return "their" if name.startswith("that ") and is_only_person else f"{name}'s"

    def _noun(self, ref: Ref) -> str:
        service = self.catalog.service_name(ref.move.action, ref.item.noun) if ref.owner is None else ""
        noun = ref.item.noun.removeprefix("user ")
        return noun if not service or service.casefold() in noun else f"{service} {noun}"

    def _again(self, ref: Ref) -> str:
        head, noun = ref.item.head, ref.item.noun.removeprefix("user ")
        people = [self._person(each) for each in {*self._cast, *self.said} if each is not ref]
        if (person := self._person(ref)) and person not in people:
            given = person.split()[0]
            return person if any(other.startswith(given) for other in people) else given
        latest = next(each for each in reversed(self.said) if each.item.head == head)
        if (self._heads[head] == 1 and latest is ref) or ref in self.walk.loops:
            return f"that {noun}"
        titles = [str(fact.value) for fact in self.walk.facts_of(ref) if _is_the_title(fact, ref)]
        others = [str(fact.value) for each in self._cast if each is not ref for fact in self.walk.facts_of(each)]
        if titles and titles[0] not in others:
            return f"the “{shortened(titles[0], others)}” {head}".removesuffix(" item")
        if latest is ref and not ref.named and not any(each.item.head == head for each in self.walk.loops):
            return f"that same {noun}"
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
        looped = any(each.move in body for each in made for body in self.walk.loops.values())
        if looped or len(made) > len(_ORDINALS) or len({each.move for each in made}) < len(made):
            raise Stuck("no facts pick out the record")
        return f"the {_ORDINALS[made.index(ref)]} new {noun}"

    def _person(self, ref: Ref) -> str:
        if ref.item.head not in PEOPLE:
            return ""
        facts = [fact for fact in (*self.walk.facts_of(ref), *ref.scope) if _is_a_name(fact, ref)]
        facts.sort(key=lambda fact: "last" in name_words(last_name(fact.field)))
        names = [self._as_recorded(ref, fact.value) for fact in facts]
        is_whole = len(names) == 2 or (len(names) == 1 and not {"first", "last"} & {*label(facts[0].field).split()})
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
        return f"{whose}{label(fact.field)} {literal(fact.value)}"

    def _blank(self, found: Found) -> str:
        if not self.is_hidden(found):
            return text_of(found.value)
        self.has_blanks = True
        return f"[{self.field(found)}]".replace("“", "‘").replace("”", "’")


def _having(traits: list[str]) -> str:
    """ "created by ... with status ...": a trait that holds its own preposition takes no "with"."""
    own = [trait for trait in traits if PREPOSITIONS & {*trait.split()[:2]} and not trait.startswith(("date", "the"))]
    rest = [trait for trait in traits if trait not in own]
    return " ".join([*own, *([f"with {joined(rest)}"] if rest else [])])


def _is_a_name(fact: Fact, ref: Ref) -> bool:
    words = name_words(last_name(fact.field))
    names = (("name",), ("first", "name"), ("last", "name"), ("real", "name"), (ref.item.head,))
    is_named = words in names or (len(words) == 2 and words[0] in PEOPLE and words[1] == "name")
    return is_named and fact.child is None and fact.relation == "is" and isinstance(fact.value, str)


def _is_the_title(fact: Fact, ref: Ref) -> bool:
    is_named = fact.field == ref.item.label_field or name_words(last_name(fact.field)) == (ref.item.head,)
    return is_named and fact.child is None and fact.relation == "is"


def _is_an_adjective(fact: Fact, ref: Ref) -> bool:
    """Whether the value can stand before the noun, as in "the pending order"."""
    name, value = name_words(last_name(fact.field)), str(fact.value)
    if fact.child is not None or fact.relation != "is" or not value.replace("_", "").isalpha():
        return False
    if name == ("status",):
        return value.isalpha() and folded(value).endswith(("ed", "ing", "open", "active", "frozen"))
    return name in (("source",), ("class",)) and ref.item.head in ("method", "account") and fact not in ref.searched_by
