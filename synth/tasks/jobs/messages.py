"""Where a job can leave a message for the agent to find, and where it can ask the agent to send one."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.common.words import plural
from toolfarm.synth.tasks.jobs.code import call, constant, member, prose
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.profile.profile import Write
from toolfarm.synth.tasks.profile.records import members, stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.values import folded, leaves, name_words, text_of
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.wording.meaning import Address
from toolfarm.synth.tasks.words import PEOPLE

_HEADINGS = frozenset({"subject", "title", "summary", "name"})
_CHANNELS = frozenset({"channel", "room", "conversation", "chat", "group"})
_MOST_ADDRESSES = 8


@dataclass(frozen=True)
class Note:
    """A write that adds a free text, and needs nothing else but what it is about and perhaps a heading."""

    operation: str
    write: Write
    body: str
    heading: str | None

    def code(self, caller: str, names: dict[str, str], body: str, heading: str = "") -> str:
        text = f"[{body}]" if self.write.sets[self.body].is_list else body
        return call(
            caller, self.operation, names | ({self.heading: heading} if self.heading else {}) | {self.body: text}
        )


@dataclass(frozen=True)
class Destination:
    note: Note
    address: Address
    names: dict[str, str]
    """The code of the arguments that say where."""
    aliases: frozenset[str]
    """The values by which a recorded call may have meant it."""


def notes(world: World) -> Iterator[Note]:
    for operation, write in world.profile.writes.items():
        texts = [name for name, each in write.sets.items() if each.is_text and each.how in ("creates", "adds")]
        heading = next((name for name in texts if _HEADINGS.intersection(name_words(name))), None)
        bodies = [name for name in texts if name != heading]
        if bodies and not write.effects and {*write.required} <= {heading, bodies[0]}:
            yield Note(operation, write, bodies[0], heading)


def destinations(world: World) -> list[Destination]:
    """The channels and colleagues that can be written to."""
    found, records = [], world.records
    signed_in = {folded(value) for setup in world.profile.setups for _, value in leaves(setup.arguments)}
    for note in notes(world):
        table, action = world.profile.tables.get(note.write.table or ""), world.catalog.actions[note.operation]
        if table is None or len(note.write.names) != 1 or not {"send", "post"}.intersection(action.words):
            continue
        [(argument, path)] = note.write.names.items()
        if note.heading and table.fields.get(path) and table.fields[path].role == "email":
            found += [
                Destination(note, Address("email", to), {argument: constant(to)}, frozenset([to.casefold()]))
                for to in _colleagues(world)
            ]
        elif table.title and (table.noun in _CHANNELS or table.noun in PEOPLE):
            kind, source = note.write.table or "", member("db", stored(note.write.table or ""))
            for key, row in list(records.of_type(kind).items())[:_MOST_ADDRESSES]:
                flat = records.flat(stored(kind), row)
                name = " ".join(text_of(flat.get(each, "")) for each in table.title).lstrip("#")
                is_shut = any(flat[at] is True for at in flat if {"archived", "deleted"} & {*name_words(at)})
                name += f" ({flat[path]})" if "@" in text_of(flat.get(path, "")) else ""
                address = Address("channel" if table.noun in _CHANNELS else "person", name, action.brand)
                code = Scope(world, records, kind).get(path, f"{source}[{constant(key)}]")
                found += [Destination(note, address, {argument: code}, frozenset(map(folded, flat.values())))] * (
                    not is_shut and folded(key) not in signed_in
                )
    return found


def _colleagues(world: World) -> list[str]:
    """The addresses of people at the commonest domain."""
    addresses = [
        address
        for kind, table in world.profile.tables.items()
        if table.noun in ("user", "employee", "member", "agent")
        for row in list(world.records.of_type(kind).values())[:300]
        for path in table.with_role("email")
        for address in members(world.records.follow(stored(kind), row, path))
    ]
    domains = Counter(address.rpartition("@")[2] for address in addresses).most_common(1)
    return [each for each in dict.fromkeys(addresses) if each.endswith(f"@{domains[0][0]}")][:_MOST_ADDRESSES]


def remark_on(scope: Scope) -> Note | None:
    """The write that adds a comment or a note to a record of the scope."""
    return next((note for note in notes(scope.world) if note.write.table == scope.kind and not note.heading), None)


def remark_noun(scope: Scope, note: Note) -> str:
    words = [*name_words(note.body), *name_words(note.operation)]
    return next((word for word in words if word in ("comment", "note", "reply", "observation")), "note")


def about(scope: Scope, write: Write, variable: str | None = None) -> dict[str, str]:
    """The code of the arguments that point at a record of the scope."""
    return {name: scope.get(path, variable) for name, path in write.names.items()}


@dataclass(frozen=True)
class Document:
    """A place for the requester's own messages on one topic."""

    where: str
    """After "as I described"."""
    first: str
    later: str
    """The code that plants the first and any later message, with `TEXT` for it."""
    exempt: list[str]
    """A test that leaves out the record that holds the messages, if it could be in the scope."""
    address: Address | None = None

    def plant(self, texts: list[str]) -> list[str]:
        return [(self.later if at else self.first).replace("TEXT", constant(text)) for at, text in enumerate(texts)]


def sent_to(destination: Destination, topic: str) -> Document:
    first, later = (
        destination.note.code("plant", destination.names, "TEXT", constant(t)) for t in (topic, f"Re: {topic}")
    )
    return Document(realiser.written_to(destination.address, topic), first, later, [], destination.address)


def filed_in(scope: Scope, topic: str, draw: random.Random) -> Document | None:
    """A new record of the scope's own type, such as an issue, whose comments carry on from its description."""
    remark, sample = remark_on(scope), draw.choice(list(scope.rows.values()))
    for operation, write in scope.world.profile.writes.items():
        texts = [name for name, each in write.sets.items() if each.is_text]
        heading = next((name for name in texts if [write.sets[name].path] == scope.table.title), None)
        bodies = [name for name in texts if name != heading]
        if remark is None or write.creates != scope.kind or heading is None or not bodies:
            continue
        others = [name for name in [*write.names, *write.required] if name not in (heading, bodies[0])]
        paths = {name: write.sets[name].path for name in others if name in write.sets}
        if all(name in paths and members(sample.get(paths[name])) for name in others):
            place = {name: constant(sample[path]) for name, path in paths.items()}
            first = call("plant", operation, place | {heading: constant(topic), bodies[0]: "TEXT"})
            later = remark.code("plant", about(scope, remark.write, "document"), "TEXT")
            where = f"in the {scope.table.noun} “{topic}”"
            return Document(where, f"document = {first}", later, [f"{scope.variable} != document"])
    return None


def report_code(destination: Destination, scope: Scope, text: str, **slots: str) -> str:
    heading = prose(f"Update on the {plural(scope.table.noun)}")
    return destination.note.code("do", destination.names, prose(text, **slots), heading)


def notice(scope: Scope, note: Note) -> tuple[str, str] | None:
    """The words and code of an email to the person whom a record refers to."""
    for path in scope.table.with_role("person") if note.heading and scope.table.title else ():
        holder = path.rpartition(".")[0]
        emails = [at for at in next(iter(scope.rows.values())) if at.casefold() == f"{holder}.email".casefold()]
        if holder and emails and all(type(flat.get(emails[0])) is str for flat in scope.rows.values()):
            who, noun = scope.table.fields[path].label, scope.table.noun
            body = prose(f"We have updated your {noun} <it>.", it=scope.variable)
            code = note.code("do", {next(iter(note.write.names)): scope.get(emails[0])}, body, prose(f"Your {noun}"))
            title = scope.table.fields[scope.table.title[0]].label
            words = f"email the {who} of each {noun} that you changed to let them know, quoting its {title} in the body"
            return words, code
    return None
