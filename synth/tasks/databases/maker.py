"""Drafting tasks for a database: the kinds of write that were recorded, aimed at rows that the request describes.

A request names rows as a person would, by a name or through the row that they belong to, and never by an id. The
reference looks the ids up and then writes, but any SQL that leaves the same rows passes.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import plural, singular, words
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.sql.database import key_of
from toolfarm.environments.sql.lexing import verb
from toolfarm.environments.sql.schema import Table
from toolfarm.environments.store.state import Row
from toolfarm.environments.tasks.task import Step, Task
from toolfarm.synth.tasks.databases.survey import Increase, Survey, Write
from toolfarm.synth.tasks.factory import Factory, Maker
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.verify.gate import Gate

_QUESTIONS = 0.15
_NO_NAME = "the rows have no names to be found by"


class DatabaseFactory:
    """`other` makes the tasks of the environments that are no databases, if there are any."""

    def __init__(self, farm: Farm, settings: Settings, schemas: dict[str, str], other: Factory | None) -> None:
        self.farm, self.settings, self.schemas, self.other = farm, settings, schemas, other
        traces = farm.traces()
        self.surveys = [Survey(farm.environments[name], schema, traces) for name, schema in schemas.items()]
        self.gate = Gate(farm, traces)

    def __reduce__(self) -> tuple[Any, ...]:
        return DatabaseFactory, (self.farm, self.settings, self.schemas, self.other)

    def maker(self, draw: random.Random, *, lenient: bool) -> Maker:
        return _Maker(self, draw, self.other.maker(draw, lenient=lenient) if self.other else None)


@dataclass
class _Maker:
    factory: DatabaseFactory
    draw: random.Random
    other: Maker | None

    def make(self) -> list[Task]:
        factory, draw, settings = self.factory, self.draw, self.factory.settings
        if self.other and draw.random() > len(factory.surveys) / len(factory.farm.environments):
            return self.other.make()
        draft = _Draft(draw.choice(factory.surveys), draw)
        if "select" not in draft.survey.senders:
            raise Stuck("no query was recorded")
        if (
            draw.random() < (_QUESTIONS if settings.questions is None else settings.questions)
            or not draft.survey.writes
        ):
            draft.ask()
        else:
            for _ in range(draw.randint(1, max(3, settings.min_steps or 0))):
                draft.request(draft.choose_write())
        if not (settings.min_steps or 0) <= len(draft.statements) <= (settings.max_steps or len(draft.statements)):
            raise Stuck("the walk outgrew its limits")
        task = draft.task(factory.farm, settings)
        if flaw := factory.gate.flaw(task):
            raise Stuck(flaw.reason)
        return [task]


@dataclass
class _Draft:
    survey: Survey
    draw: random.Random
    sentences: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    given: dict[str, set[str]] = field(default_factory=dict)
    """By table, the columns of new rows that the request gives."""
    touched: set[tuple[str, str]] = field(default_factory=set)
    answer: Json = None

    def choose_write(self) -> Write:
        """Each kind of write is as likely as any other, however often it was recorded."""
        kinds: dict[object, list[Write]] = {}
        for one in self.survey.writes:
            kinds.setdefault((one.verb, one.table.name, *one.values), []).append(one)
        return self.draw.choice(self.draw.choice(list(kinds.values())))

    def request(self, write: Write) -> None:
        survey, table, name = self.survey, write.table, self.survey.name(write.table.name)
        phrases, values = self.stated(write)
        if write.verb == "insert":
            self.given.setdefault(survey.database.stored_name(table.name), set()).update(values)
            self.sentences.append(f"Add {_a(_noun(table))} with {_listed([f'{a} {b}' for a, b in phrases.items()])}.")
            columns, cells = ", ".join(map(survey.name, values)), ", ".join(map(survey.value, values.values()))
            self.statements.append(f"INSERT INTO {name} ({columns}) VALUES ({cells})")
            return
        phrase, rows = self.some_rows(table, avoid=set(values))
        places = {(table.name, key_of(table, row)) for row in rows}
        if places & self.touched or any(all(row[key] == value for row in rows) for key, value in values.items()):
            raise Stuck("a write would change nothing")
        self.touched |= places
        where = f"WHERE {survey.name(table.key[0])} IN ({', '.join(survey.value(row[table.key[0]]) for row in rows)})"
        if write.verb == "delete":
            self.sentences.append(f"{self.draw.choice(['Delete', 'Remove'])} {phrase}.")
            self.statements.append(f"DELETE FROM {name} {where}")
            return
        asked, assignments = [], []
        for (column, value), (said, shown) in zip(values.items(), phrases.items()):
            own = survey.name(column)
            if isinstance(value, Increase):
                asked.append(f"{'raise' if value.amount > 0 else 'lower'} the {said} by {abs(value.amount)}")
            else:
                asked.append(f"set the {said} to {shown}")
            assignments.append(
                f"{own} = {own} + {survey.value(value.amount)}"
                if isinstance(value, Increase)
                else f"{own} = {survey.value(value)}"
            )
        self.sentences.append(f"For {phrase}, {_listed(asked)}.")
        self.statements.append(f"UPDATE {name} SET {', '.join(assignments)} {where}")

    def stated(self, write: Write) -> tuple[dict[str, str], Row]:
        """The words for a write's values, and the values. A reference to another row is drawn afresh."""
        phrases, values, parents = {}, dict(write.values), self.survey.parents(write.table)
        for column, value in write.values.items():
            if column in parents:
                phrase, rows = self.some_rows(parents[column], only_one=True)
                values[column] = rows[0][parents[column].key[0]]
                noun = _noun(parents[column])
                phrases[_words(column).removesuffix(" id")] = (
                    phrase.removeprefix(f"the {noun} ")
                    if phrase.endswith('"') and " of " not in phrase
                    else f"being {phrase}"
                )
            else:
                phrases[_words(column)] = _shown(value)
        return phrases, values

    def some_rows(
        self, table: Table, *, only_one: bool = False, avoid: set[str] | None = None
    ) -> tuple[str, list[Row]]:
        """A phrase and the rows that it means. The queries that find them are added to the reference."""
        survey, rows = self.survey, self.survey.rows(table)
        if not rows:
            raise Stuck(_NO_NAME)
        row, label = self.draw.choice(rows), survey.label(table)
        if label:
            self.look_up(table, {label: row[label]})
            return f"the {_noun(table)} {_shown(row[label])}", [row]
        phrase, cells = self.belonging(table, row, avoid or set())
        meant = [other for other in rows if all(other[name] == value for name, value in cells.items())]
        if only_one and len(meant) > 1:
            raise Stuck("a description fits several rows")
        self.look_up(table, cells)
        return f"{'the' if len(meant) == 1 else 'every'} {_noun(table)} {phrase}", meant

    def belonging(self, table: Table, row: Row, avoid: set[str]) -> tuple[str, Row]:
        """Words such as `of the member "Ann" whose status is "out"`, and the cells that they fix."""
        survey, parents = self.survey, self.survey.parents(table)
        owners = [
            (column, parent, label, owner)
            for column, parent in parents.items()
            if (label := survey.label(parent))
            for owner in survey.rows(parent)
            if owner[parent.key[0]] == row[column]
        ]
        if not owners:
            raise Stuck(_NO_NAME)
        column, parent, label, owner = self.draw.choice(owners)
        self.look_up(parent, {label: owner[label]})
        phrase, cells = f"of the {_noun(parent)} {_shown(owner[label])}", {column: row[column]}
        others = [name for name in table.names if name not in {*parents, *table.key, *avoid} and type(row[name]) is str]
        if others and self.draw.random() < 0.75:
            name = self.draw.choice(others)
            return f"{phrase} that has the {_words(name)} {_shown(row[name])}", cells | {name: row[name]}
        return phrase, cells

    def look_up(self, table: Table, cells: Row) -> None:
        query = f"SELECT * FROM {self.survey.name(table.name)} WHERE {self.survey.where(cells)}"
        self.statements += [] if query in self.statements else [query]

    def ask(self) -> None:
        survey = self.survey
        tables = [table for table in survey.schema.tables.values() if survey.rows(table)]
        if not tables:
            raise Stuck(_NO_NAME)
        table = self.draw.choice(tables)
        row = self.draw.choice(survey.rows(table))
        if survey.label(table) is None:
            phrase, cells = self.belonging(table, row, set())
            self.look_up(table, cells)
            self.answer = sum(
                all(other[name] == value for name, value in cells.items()) for other in survey.rows(table)
            )
            phrase = phrase.replace("that has", "have") if len(cells) > 1 else f"{phrase} are there"
            self.sentences.append(f"How many {plural(_noun(table))} {phrase}?")
            return
        phrase, (row,) = self.some_rows(table)
        hidden = {*table.key, *survey.parents(table), survey.label(table)}
        columns = [name for name in table.names if name not in hidden and type(row[name]) in (str, int, float)]
        if not columns:
            raise Stuck("the row has nothing to ask about")
        column = self.draw.choice(columns)
        self.answer = row[column]
        self.sentences.append(f"What is on record as the {_words(column)} of {phrase}?")

    def task(self, farm: Farm, settings: Settings) -> Task:
        environment = self.survey.environment.name
        episode, steps = farm.episode([environment]), []
        for statement in self.statements:
            tool, argument, others = self.survey.senders[verb(statement)]
            arguments = others | {argument: statement}
            steps.append(Step(tool=tool, arguments=arguments, write=bool(episode.call(tool, arguments).changes)))
        assertions = list(map(self.assertion, episode.diff()))
        assertions += [] if self.answer is None else [{"kind": "answer", "contains": self.answer}]
        if not assertions:
            raise Stuck("a write would change nothing")
        return Task.model_validate(
            {
                "id": "draft",
                "instruction": " ".join(self.sentences),
                "environments": [environment],
                "reference": steps,
                "assertions": assertions,
                "answer": None if self.answer is None else str(self.answer),
                "faults": settings.faults or None,
            }
        )

    def assertion(self, change: JsonObject) -> JsonObject:
        table, before, after = change["table"], change["before"], change["after"]
        if before is None:
            fields = {name: value for name, value in after.items() if name in self.given.get(table, ())}
            return {"kind": "created", "table": table, "fields": fields}
        if after is None:
            return {"kind": "deleted", "table": table, "key": change["key"]}
        fields = {name: value for name, value in after.items() if value != before.get(name)}
        return {"kind": "updated", "table": table, "key": change["key"], "fields": fields}


def _words(name: str) -> str:
    parts = words(name)
    return " ".join([*parts, "date"] if parts[-1:] in (("on",), ("at",)) else parts)


def _noun(table: Table) -> str:
    *first, last = words(table.name) or ("row",)
    return " ".join([*first, singular(last)])


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun}"


def _shown(value: Json) -> str:
    return f'"{value}"' if type(value) is str and not value[:4].isdigit() else str(value).lower()


def _listed(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else items[0]
