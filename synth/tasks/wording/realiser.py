"""Put conditions, changes and addresses into English. Every request and planted message of a job is worded here.

A phrase names its records in full, or as "them" in the sentence that has just named them. It never says "that X".
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolfarm.common.values import Json, is_number
from toolfarm.common.words import plural, singular
from toolfarm.synth.tasks.profile.profile import Field, Table
from toolfarm.synth.tasks.values import joined, text_of
from toolfarm.synth.tasks.wording.meaning import Address, Change, Test
from toolfarm.synth.tasks.words import PLACES, indefinite, label, literal, spoken_day

_PERSONS = {"requester": "from", "sender": "from", "owner": "owned by", "assignee": "assigned to", "user": "created by"}
_PERSONS |= {"author": "by", "username": "by", "reporter": "reported by", "attendee": "attended by"}
_HOLDERS = PLACES | {"repository", "repo", "milestone", "channel", "project", "sprint", "queue", "list"}
_CLIENTS = frozenset({"account", "company", "customer", "client", "organization", "contact", "vendor", "supplier"})
_TAGS = {"tag": "tagged", "label": "labelled", "item": "with the"}
_ORDER = {"in": -2, "for": -1, "with": 1, "whose": 2, "that": 3}
"""Where a phrase goes among those after a noun, by its first word."""
_SHORT = 8
"""An object of no more words than this can stand inside a command."""


def value(field: Field | None, held: Json) -> str:
    if is_number(held):
        return f"{held:,.2f}".removesuffix(".00")
    if field is not None and field.role == "date":
        return spoken_day(held)
    return str(held) if field is not None and field.role in ("person", "email") else literal(held)


def records(table: Table, tests: Sequence[Test], *, noun: str = "", several: bool = True) -> str:
    """Such as "open Zendesk tickets from Lisa Park", without an article. `noun` may stand in for the table's."""
    adjectives = {test: word for test in tests if (word := _adjective(test))}
    is_placed = any(test.field.label in PLACES for test in tests)
    own = noun or f"{table.service * (not is_placed)} {table.noun}".strip()
    if any(" or " in word for word in adjectives.values()):  # "New or open urgent tickets" could be read two ways.
        adjectives = dict([next(pair for pair in adjectives.items() if " or " in pair[1])])
    phrases = [_after_noun(test, several) for test in tests if test not in adjectives]
    phrases.sort(key=lambda phrase: _ORDER.get(phrase.split()[0], 0))
    tail = ""
    for earlier, phrase in zip(["", *phrases], phrases):
        is_repeated = phrase.startswith("with ") and earlier.startswith("with ")
        if earlier.startswith("created by ") and phrase.startswith("created "):
            tail += phrase.removeprefix("created")
            continue
        needs_and = (
            bool(earlier) and not earlier.startswith(("in ", "for ")) and not phrase.startswith(("with ", "that "))
        )
        tail += f" and {phrase[5:]}" if is_repeated else f"{' and' * needs_and} {phrase}"
    return " ".join([*adjectives.values(), plural(own) if several else own]) + tail


def ones(table: Table, tests: Sequence[Test]) -> str:
    """ "the urgent ones", of records that have just been named."""
    return f"the {records(table, tests, noun='one')}"


def command(change: Change, subject: str, *, several: bool = True) -> str:
    """An imperative clause. A long subject is named first, and then is "them"."""
    pronoun = "them" if several else "it"
    clause = _command(change, subject)
    if len(subject.split()) > _SHORT and not clause.endswith(subject):
        clause = f"find {subject}, and {_command(change, pronoun)}"
    notes = [f"giving {literal(held)} as the {label((name,))}" for name, held in change.given]
    notes += [f"with a short {label((name,))}" for name in change.written]
    notes += [
        f"using the {label((name,)).removesuffix(' id')} that is already on file for it" for name in change.copied
    ]
    return ", ".join([clause, joined(notes)] if notes else [clause])


def leave_alone(table: Table, test: Test) -> str:
    subject = ones(table, [test])
    return f"leave {subject} alone" if len(subject.split()) <= _SHORT - 3 else f"leave alone {subject}"


def extreme(field: Field, *, is_most: bool) -> tuple[str, str]:
    """What goes before and after a noun to pick the record with the most or least of a field."""
    if field.role == "date" and field.label.startswith("creat"):
        return "newest" if is_most else "oldest", ""
    if field.role == "date":
        return "", f"with the {'latest' if is_most else 'earliest'} {field.label}"
    if field.label == "price":
        return "most expensive" if is_most else "cheapest", ""
    if _is_a_count(field):
        return "", f"with the {'most' if is_most else 'fewest'} {field.label}"
    return "", f"with the {'highest' if is_most else 'lowest'} {field.label}"


def written_to(address: Address, topic: str) -> str:
    """Where the requester's own messages are, after "as I described"."""
    service = f" on {address.service}" * bool(address.service)
    if address.kind == "channel":
        return f"in #{address.name}{service}"
    if address.kind == "email":
        return f"in my email to {address.name} with the subject “{topic}”"
    return f"in my messages to {address.name}{service}"


def send(address: Address, content: str) -> str:
    service = f" on {address.service}" * bool(address.service)
    if address.kind == "channel":
        return f"post one message in #{address.name}{service} {content}"
    if address.kind == "email":
        return f"send {address.name} one email {content}"
    return f"send {address.name} one message{service} {content}"


def _command(change: Change, subject: str) -> str:
    field = change.field
    if change.how == "verb" or field is None:
        return f"{change.value} {subject}"
    held = value(field, change.value)
    own = {"them": f"their {field.label}", "it": f"its {field.label}"}.get(subject, f"the {field.label} of {subject}")
    if change.how == "scale":
        return f"{'raise' if change.value > 0 else 'cut'} {own} by {abs(change.value)}%"
    if change.how == "shift":
        return f"move {own} {change.value} days later"
    if field.role == "person" and field.label.startswith(("assign", "owner")):
        return f"assign {subject} to {held}" if change.how == "set" else f"add {held} as an assignee of {subject}"
    if change.how == "add":
        thing = singular(field.label)
        is_person = field.role != "tags"
        return (
            f"add {held} as {indefinite(thing)} of {subject}" if is_person else f"add the {thing} {held} to {subject}"
        )
    if field.role == "status" and str(change.value).casefold() == "closed":
        return f"close {subject}"
    if field.role == "status" and re.fullmatch("(on.)?hold", str(change.value).casefold()):
        return f"put {subject} on hold"
    if field.role == "status":
        return f"move {subject} to {held}" if field.label == "stage" else f"mark {subject} as {held}"
    if field.label in _HOLDERS:
        return f"move {subject} to the {held} {field.label}"
    return f"set {own} to {held}"


def _adjective(test: Test) -> str:
    words = [re.sub("^(in|on)[ _]", r"\1-", text_of(each).casefold()) for each in test.values]
    if test.relation != "is" or not all(word.replace("-", "").isalpha() for word in words) or test.rather_than:
        return ""
    if test.field.role == "status" and test.field.label != "stage":
        is_fit = all(
            word.endswith(("ed", "ing", "new", "open", "active", "done", "progress", "-hold")) for word in words
        )
        return joined(words, "or") if is_fit else ""
    if test.field.label in ("priority", "severity") and len(words) == 1:
        return words[0] if words[0] in ("urgent", "critical") else f"{words[0]}-{test.field.label}"
    return ""


def _after_noun(test: Test, several: bool) -> str:
    if test.rather_than:
        finals = [text_of(each).casefold() for each in test.rather_than]
        finals = [finals[0].split()[0]] if len({each.split()[0] for each in finals}) == 1 else finals
        is_an_aim = not all(each.startswith("cancel") for each in finals)
        return f"that {'are' if several else 'is'} not {joined(finals, 'or')}{' yet' * is_an_aim}"
    name, role = test.field.label, test.field.role
    held, head = joined((value(test.field, each) for each in test.values), "or"), singular(name.split()[0])
    if test.relation == "mentions":
        return f"whose {name} mentions {held}"
    if test.relation in ("before", "after"):
        verb = name.replace("creation", "created").removesuffix(" at").removesuffix(" on").removesuffix(" date")
        if verb == "due" or (verb.endswith("ed") and " " not in verb):
            return f"{verb} {test.relation} {held}"
        if verb in ("start", "start time"):
            return f"starting {test.relation} {held}"
        return f"with {indefinite(name)} {test.relation} {held}"
    if test.relation in ("above", "below"):
        if _is_a_count(test.field):
            return f"with {'more' if test.relation == 'above' else 'fewer'} than {held} {name}"
        return f"with {indefinite(name)} {test.relation} {held}"
    if role in ("person", "email") and (name.endswith((" by", " to")) or head in _PERSONS):
        return f"{_PERSONS.get(head, name)} {held}"
    if role == "status" and name == "stage":
        return f"in the {held} stage"
    if name == "address city":
        return f"with an address in {joined(map(str, test.values), 'or')}"
    if name in _HOLDERS:
        return f"in the {held} {name}"
    if name in _CLIENTS:
        return f"for {joined(map(str, test.values), 'or')}"
    if test.relation == "has":
        return f"{_TAGS[head]} {held}" if head in _TAGS else f"with {held} among the {name}"
    return f"with {name} {held}"


def _is_a_count(field: Field) -> bool:
    return singular(field.label) != field.label
