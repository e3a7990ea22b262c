"""Noun phrases: how a request speaks of records and values, the first time and after that."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from toolfarm.replay.trace import Json
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.values import (
    Path,
    folded,
    is_code,
    is_date,
    joined,
    last_name,
    name_words,
    text_of,
)
from toolfarm.synth.tasks.walk import Chosen, Computed, Fact, Found, Ref, Stated, Stuck, Text, Value, Walk

PEOPLE = frozenset({"user", "customer", "contact", "lead", "employee", "member", "client", "person", "patient"})

_CONTAINERS = frozenset({"options", "cells", "fields", "properties", "attributes", "data", "name", "updates", "values"})
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_SPELT_OUT = {"dob": "date of birth", "qty": "quantity", "ts": "timestamp", "desc": "description"}


def literal(value: Json) -> str:
    """A value as the request gives it. Text is quoted, since it is compared exactly."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value in ([], {}):
        return "none"
    bare = not isinstance(value, str) or (is_date(value) and " " not in value) or (is_code(value) and value.isalnum())
    return text_of(value) if bare else f"“{value}”"


def label(path: Path) -> str:
    """A field's name in plain words."""
    names = [key for key in path if isinstance(key, str)]
    names = [name for name in names[:-1] if name.lower() not in _CONTAINERS] + names[-1:]
    words = dict.fromkeys(_SPELT_OUT.get(word, word) for name in names for word in name_words(name))
    return " ".join(words) or "value"


class Speaker:
    """Says things in the order in which the request has them, so that it knows what has been mentioned."""

    def __init__(self, walk: Walk, catalog: Catalog) -> None:
        self.walk, self.catalog = walk, catalog
        self.said: list[Ref] = []
        self.has_blanks = False
        refs = [ref for goal in walk.goals if goal.repeats is None for ref in goal.lineage()]
        refs += [ref for question in walk.questions for ref in question.found.ref.lineage()]
        self._cast = list(dict.fromkeys(ref.first for ref in refs if not ref.item.envelope))
        self._heads = Counter(ref.item.head for ref in self._cast if not ref.new)
        self.implied: list[Ref] = []
        """Owners that the sentence goes on to name, so that what they hold need not name them too."""

    def is_hidden(self, found: Found) -> bool:
        """Whether the agent has to find this value. In a "for each" it always has, since it varies."""
        return not found.stated or any(ref.first in self.walk.loops for ref in found.ref.lineage())

    def value(self, value: Value) -> str:
        if isinstance(value, Stated):
            return literal(value.value)
        if isinstance(value, Text):
            return "“" + "".join(part if isinstance(part, str) else self._blank(part) for part in value.parts) + "”"
        if isinstance(value, Computed):
            change = f"{literal(abs(value.offset))} {'more' if value.offset > 0 else 'less'}"
            return f"{change} than {self.field(value.base, 'current ')}"
        if isinstance(value, Chosen):
            test = f"{self.field(value.tested, 'current ')} {value.relation}"
            test += " the same as" * (isinstance(value.against, Found) and value.relation == "is")
            test += f" {self.value(value.against)}"
            return f"either {literal(value.then)} (if {test}) or {literal(value.otherwise)} (if not)"
        if value.is_id:
            return self.name(value.ref)
        return self.field(value) if self.is_hidden(value) else literal(value.value)

    def field(self, found: Found, adjective: str = "") -> str:
        """ "Mia's email", or "the email of the user with ..."."""
        what, whose = adjective + label(found.field), self.name(found.ref)
        if found.is_id and not found.field:
            what = "id"
        return f"{whose}'s {what}" if _is_brief(whose) else f"the {what} of {whose}"

    def name(self, ref: Ref) -> str:
        ref = ref.first
        if ref.new:
            text = self._new(ref)
        elif ref in self.said:
            text = self._again(ref)
        else:
            text = self.describe(ref)
        self.said.append(ref)
        return text

    def describe(self, ref: Ref, article: str = "the") -> str:
        """Everything that picks the record out."""
        facts, noun = [*self.walk.facts_of(ref), *ref.scope], self._noun(ref)
        if ref.named:
            identity = ref.item.fields.get((), ref.item.identity)
            return f"{noun} {identity if is_code(identity) else literal(identity)}"
        if not facts and article == "the" and ref.owner and (ref.item.is_listed or ref.lookups):
            noun = f"only {noun}"
        if (person := self._person(ref)) and not ref.anchors and ref.owner is None:
            rest = [self._fact(fact) for fact in facts if not _is_a_name(fact, ref)]
            return f"{article} {noun} {person}" + (f" ({', '.join(rest)})" if rest else "")
        title = next((fact for fact in facts if _is_the_title(fact, ref)), None)
        status = next((fact for fact in facts if _is_an_adjective(fact)), None)
        noun = f"{folded(status.value)} {noun}" if status else noun
        noun = f"{noun} {literal(title.value)}" if title else noun
        traits = [self._fact(fact) for fact in facts if fact not in (title, status)]
        holders = [ref.owner] if ref.owner else []
        holders += [found.ref for _, found in ref.anchors if found.is_id]
        places = []
        for holder in dict.fromkeys(each.first for each in holders):
            if holder in self.implied:
                continue
            if article == "the" and (possessive := self._possessive(holder)):
                article = possessive
            else:
                places.append(f"{'of' if holder.item.head in PEOPLE or not ref.owner else 'in'} {self.name(holder)}")
        for source, group in groupby((each for each in ref.anchors if not each[1].is_id), lambda a: a[1].ref.first):
            alike = []
            for path, found in group:
                role = label(found.field).removesuffix(" id")
                if path == ref.item.id_field:
                    places.append(f"{'of' if role == ref.item.head else f'that is the {role} of'} {self.name(source)}")
                elif label(path) == label(found.field):
                    alike.append(label(path))
                else:
                    places.append(f"whose {label(path)} is {self.field(found)}")
            places += [f"with the same {joined(alike)} as {self.name(source)}"] if alike else []
        # In brackets, facts cannot be taken for those of whatever is named next.
        told = "" if not traits else f" ({', '.join(traits)})" if places or title else f" with {joined(traits)}"
        return f"{article} {noun}{told} {' and '.join(places)}".strip()

    def _possessive(self, ref: Ref) -> str:
        if ref not in self.said or ref.item.head not in PEOPLE or ref.new:
            return ""
        name = self.name(ref)
        return f"{name}'s" if _is_brief(name) else ""

    def _noun(self, ref: Ref) -> str:
        service = self.catalog.service_name(ref.move.action, ref.item.noun) if ref.owner is None else ""
        is_needless = not service or service.casefold() in ref.item.noun or (ref in self.said and not ref.named)
        return ref.item.noun if is_needless else f"{service} {ref.item.noun}"

    def _again(self, ref: Ref) -> str:
        head = ref.item.head
        if (person := self._person(ref)) and sum(self._person(each) == person for each in self._cast) == 1:
            return person
        latest = next(each for each in reversed(self.said) if each.item.head == head)
        is_alone = self._heads[head] == 1 and latest is ref
        if is_alone or ref in self.walk.loops:
            return f"that {ref.item.noun}"
        titles = [fact.value for fact in self.walk.facts_of(ref) if _is_the_title(fact, ref)]
        others = [fact.value for each in self._cast if each is not ref for fact in self.walk.facts_of(each)]
        if titles and titles[0] not in others:
            return f"that {head} {literal(titles[0])}"
        if latest is ref and not ref.named and not any(each.item.head == head for each in self.walk.loops):
            return f"that same {ref.item.noun}"
        return self.describe(ref)

    def _new(self, ref: Ref) -> str:
        made = [
            each
            for each in self.walk.refs.values()
            if each.new and each.item.head == ref.item.head and each.move.repeats is None
        ]
        noun = self._noun(ref) if any(each.move.action.service != ref.move.action.service for each in made) else ""
        made = [each for each in made if each.move.action.service == ref.move.action.service]
        noun = noun or ref.item.noun
        if len(made) == 1:
            return f"the new {noun}"
        title = ref.item.fields[ref.item.label_field] if ref.item.label_field else None
        if Stated(title) in ref.move.values.values() and sum(title in e.item.fields.values() for e in made) == 1:
            return f"the new {noun} {literal(title)}"
        if self.walk.loops or len(made) > len(_ORDINALS) or len({each.move for each in made}) < len(made):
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
            return f"the {fact.child.noun} {literal(fact.value)}"
        whose = f"{indefinite(fact.child.noun)} that has " if fact.child else ""
        if isinstance(fact.value, bool):
            return f"{whose}“{label(fact.field)}” {'on' if fact.value else 'off'}"
        return f"{whose}{label(fact.field)} {literal(fact.value)}"

    def _blank(self, found: Found) -> str:
        if not self.is_hidden(found):
            return text_of(found.value)
        self.has_blanks = True
        return f"[{self.field(found)}]".replace("“", "‘").replace("”", "’")


def indefinite(noun: str) -> str:
    return f"{'an' if noun[:1].lower() in 'aeio' else 'a'} {noun}"


def _is_brief(name: str) -> bool:
    return name.count(" ") <= 2 and name.replace(" ", "").isalpha()


def _is_a_name(fact: Fact, ref: Ref) -> bool:
    words = name_words(last_name(fact.field))
    names = (("name",), ("first", "name"), ("last", "name"), ("real", "name"), (ref.item.head,))
    is_named = words in names or (len(words) == 2 and words[0] in PEOPLE and words[1] == "name")
    return is_named and fact.child is None and fact.relation == "is" and isinstance(fact.value, str)


def _is_the_title(fact: Fact, ref: Ref) -> bool:
    is_named = fact.field == ref.item.label_field or name_words(last_name(fact.field)) == (ref.item.head,)
    return is_named and fact.child is None and fact.relation == "is"


def _is_an_adjective(fact: Fact) -> bool:
    is_status = fact.child is None and name_words(last_name(fact.field)) == ("status",)
    return is_status and str(fact.value).isalpha() and folded(fact.value).endswith(("ed", "ing", "open", "active"))
