"""The sets of records that a job can be about: those that an agent can list once it is told which set is meant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from toolfarm.common.values import Json
from toolfarm.synth.tasks.jobs.code import constant, is_a_name, member
from toolfarm.synth.tasks.plans.calling import Caller
from toolfarm.synth.tasks.plans.finding import Finder
from toolfarm.synth.tasks.plans.interpreter import Fact
from toolfarm.synth.tasks.plans.sightings import Sighting
from toolfarm.synth.tasks.profile.profile import Field, Table
from toolfarm.synth.tasks.profile.records import Flat, Records, members, stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, names_an_id, text_of
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.wording.meaning import Test
from toolfarm.synth.tasks.words import label

_LEAST, _MOST = 3, 60
"""Records in a scope."""
_ANCHORS = 40
"""Tried for one field."""
_RESERVED = frozenset({"db", "do", "plant", "read", "today", "day", "changed", "best", "chosen", "other", "subject"})


@dataclass(frozen=True)
class Subject:
    """The person whom a task serves."""

    key: str
    name: str
    introduction: str
    """The name, with what the tools need to find the record."""
    path: str
    """Where a record of the scope refers to the person."""


@dataclass(frozen=True, eq=False)
class Scope:
    world: World
    records: Records
    kind: str
    """The type of its records."""
    anchor: tuple[Test, ...] = ()
    subject: Subject | None = None

    @property
    def table(self) -> Table:
        return self.world.profile.tables[self.kind]

    @property
    def variable(self) -> str:
        name = self.table.noun.replace(" ", "_")
        return name if is_a_name(name) and name not in _RESERVED else "record"

    @property
    def source(self) -> str:
        return member("db", stored(self.kind))

    @cached_property
    def rows(self) -> dict[str, Flat]:
        flats = {key: self.records.flat(stored(self.kind), row) for key, row in self.records.of_type(self.kind).items()}
        if self.subject is not None:
            return {
                key: flat for key, flat in flats.items() if text_of(flat.get(self.subject.path)) == self.subject.key
            }
        return {k: f for k, f in flats.items() if all(f.get(test.path) in test.values for test in self.anchor)}

    @cached_property
    def status(self) -> str | None:
        return next(iter(self.table.with_role("status")), None)

    def title(self, flat: Flat) -> str:
        return " ".join(text_of(flat.get(path, "")) for path in self.table.title)

    @cached_property
    def uniquely_titled(self) -> dict[str, Flat]:
        """The rows whose title no other record of their type has, so that a message can name them by it."""
        titles = Counter(map(self.title, Scope(self.world, self.records, self.kind).rows.values()))
        return {key: flat for key, flat in self.rows.items() if titles[self.title(flat)] == 1}

    def get(self, path: str, variable: str | None = None) -> str:
        """The code of a record's value at a path."""
        variable = variable or self.variable
        references = self.records.specs[stored(self.kind)].references
        is_indirect = any(path.startswith(f"{name}.") for name in references)
        if is_indirect or ("." in path and any(type(flat.get(path)) is list for flat in self.rows.values())):
            return f"at({variable}, {constant(path)})"
        for name in path.split("."):
            variable = member(variable, name)
        return variable

    def row(self, key: str) -> str:
        """The code of one of its records."""
        if key in self.world.records.rows(stored(self.kind)) or not self.table.title:
            return f"{self.source}[{constant(key)}]"
        path = self.table.title[0]  # A planted record's key is not known beforehand.
        return f"only([r for r in {self.source} if {self.get(path, 'r')} == {constant(self.rows[key][path])}])"

    def membership(self, variable: str | None = None) -> list[str]:
        """The code of the tests that a record of the table passes if it is in the scope."""
        tests = [(test.path, test.values[0]) for test in self.anchor]
        if self.subject is not None:
            tests = [(self.subject.path, next(iter(self.rows.values()))[self.subject.path])]
        if ":" in self.kind:
            tests.insert(0, (self.records.splits[stored(self.kind)], self.kind.partition(":")[2]))
        return [f"{self.get(path, variable)} == {constant(value)}" for path, value in tests]

    def words(self, tests: list[Test], article: str = "the", *, before: str = "", several: bool = True) -> str:
        """Its records that pass the tests. `before` is an adjective such as "oldest"."""
        if self.subject is not None and article == "the":
            article = f"{self.subject.name}'s"
        signed_in = [value for setup in self.world.profile.setups for value in setup.arguments.values()]
        anchor = [test for test in self.anchor if test.field.role != "person" or test.values[0] not in signed_in]
        article = "my" if article == "the" and len(anchor) < len(self.anchor) else article
        phrase = realiser.records(self.table, [*anchor, *tests], several=several)
        return " ".join(filter(None, [article, before, phrase]))

    def after(self, records: Records) -> Scope:
        """The same scope once records have been planted."""
        return replace(self, records=records)


class Scopes:
    """Finds the scopes of a type of record when they are first asked for."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._found: dict[str, list[Scope]] = {}
        self._sightings: dict[str, Sighting | None] = {}

    def of(self, kind: str) -> list[Scope]:
        if kind not in self._found:
            self._found[kind] = [scope for scope in self._candidates(kind) if self._can_be_listed(scope)]
        return self._found[kind]

    def _candidates(self, kind: str) -> Iterator[Scope]:
        world, subject = self.world, self.world.profile.subject
        whole = Scope(world, world.records, kind)
        if subject is not None:
            references = world.records.specs[stored(kind)].references
            for path in [path for path, table in references.items() if table == subject][:1]:
                counts = Counter(flat.get(path) for flat in whole.rows.values() if type(flat.get(path)) in (str, int))
                for key, _ in (pair for pair in counts.most_common(_ANCHORS) if pair[1] > 1):
                    if (served := self._subject(subject, text_of(key), path)) is not None:
                        yield replace(whole, subject=served)
            return
        places = tuple(_place(whole))
        yield from [replace(whole, anchor=places)] * (_LEAST <= len(whole.rows) <= _MOST)
        for path, field in whole.table.fields.items():
            if field.role == "person" or (field.role == "category" and ("." in path or path.startswith("_"))):
                counts = Counter(flat[path] for flat in whole.rows.values() if type(flat.get(path)) is str)
                for value, count in counts.most_common(_ANCHORS // 4):
                    if _LEAST <= count <= min(_MOST, len(whole.rows) - 1):
                        yield replace(whole, anchor=(*places, Test(path, field, "is", (value,))))

    def _subject(self, table: str, key: str, path: str) -> Subject | None:
        records, described = self.world.records, self.world.profile.tables[table]
        if (row := records.get(table, key)) is None or not described.title:
            return None
        flat, keys = records.flat(table, row), records.specs[table].key
        name = " ".join(text_of(flat[each]) for each in described.title)
        reads = [read for read in self.world.profile.reads if read.table == table and read.search is None]
        ways = [[*read.copies.values()] for read in reads if not any(names_an_id((n,)) for n in read.copies)]
        paths = ways[len(name) % len(ways)] if ways else keys
        details = [
            text_of(flat[each]) if "@" in text_of(flat[each]) else f"{label((each.rpartition('.')[2],))} {flat[each]}"
            for each in paths
            if each not in described.title and each in flat
        ]
        return Subject(key, name.split()[0], name + f" ({', '.join(details)})" * bool(details), path)

    def _can_be_listed(self, scope: Scope) -> bool:
        table = stored(scope.kind)
        paths = [*scope.table.title[:1], *scope.records.specs[table].key[-1:]][:1]
        finder = Finder(self.world, self._sightings)
        statuses = {text_of(flat.get(scope.status or "")) for flat in scope.rows.values()}
        told = [scope.words([]), scope.subject.introduction if scope.subject else "", *statuses]
        finder.told = " ".join(told).casefold()
        facts = [Fact(table, key, p, folded(flat[p])) for key, flat in scope.rows.items() for p in paths if p in flat]
        try:
            finder.find(Caller(self.world, self.world.farm.episode()), facts, [], [], {table})
        except Stuck:
            return False
        return bool(facts)


def _place(scope: Scope) -> Iterator[Test]:
    """Where all the records of one type in a shared table are, such as the rows of one spreadsheet."""
    for path, field in scope.table.fields.items() if ":" in scope.kind else ():
        values: set[Json] = {each for flat in scope.rows.values() for each in members(flat.get(path)) or [None]}
        if field.role == "category" and "." in path and len(values) == 1 and None not in values:
            yield Test(path, Field(role="category", label=field.label), "is", (values.pop(),))
