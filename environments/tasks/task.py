"""A task: what is asked, what must hold afterwards, and one way to get there."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sqlite3
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.tasks.patterns import check_pattern


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Step(_Part):
    """One call of a reference solution."""

    tool: str
    arguments: JsonObject = {}
    write: bool = False
    turn: int = Field(default=0, ge=0)
    expect: Literal["refusal"] | None = None

    def to_json(self) -> JsonObject:
        always = {"tool": self.tool, "arguments": self.arguments, "write": self.write}
        return always | self.model_dump(exclude_defaults=True, include={"turn", "expect"})


class Trap(_Part):
    """A plausible wrong solution, which has to fail."""

    name: str
    steps: list[Step] = []
    answer: str | None = None

    def to_json(self) -> JsonObject:
        return {"name": self.name, "steps": [step.to_json() for step in self.steps], "answer": self.answer}


class RecordAssertion(_Part):
    """What a turn must do to one record.

    `created`, `updated` and `deleted` speak of the end of the turn. `reached` holds if the record had these fields
    after any call. `kept` is true from the start: it earns nothing, but fails if broken.
    """

    kind: Literal["created", "updated", "deleted", "reached", "kept"]
    table: str
    key: str | None = None
    """Without a key, any record of the table that has the fields will do."""
    fields: JsonObject = {}
    turn: int | None = Field(default=None, ge=0)
    """None is the last turn."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        check_pattern(self.fields)
        if self.kind == "kept" and self.key is None:
            raise ValueError("a `kept` assertion needs a `key`")
        if self.kind in ("updated", "reached") and not self.fields:
            raise ValueError(f"an assertion of kind `{self.kind}` needs `fields`")
        return self


class AnswerAssertion(_Part):
    """A value that the final answer must give, and not deny or list among other candidates."""

    kind: Literal["answer"]
    contains: Json
    about: str = ""
    also: list[Json] = []
    """Other ways to give it, such as a record's name for its id."""
    rivals: list[Json] = []
    """Wrong values to watch for, besides those that look like it or share its column."""

    @model_validator(mode="after")
    def _are_scalars(self) -> Self:
        if any(type(each) not in (str, int, float) or each == "" for each in (self.contains, *self.also, *self.rivals)):
            raise ValueError("`contains`, and each of `also` and `rivals`, is a text or a number")
        return self


class DeclinedAssertion(_Part):
    """Work that the final answer must say was not done."""

    kind: Literal["declined"]
    verbs: list[str] = []
    """Words for doing it, such as `cancel`. The answer may not say that it `cancelled` one of the subjects."""
    subjects: list[str] = []


class QueryAssertion(_Part):
    """A read-only SQLite query over the episode's database at the end of a turn."""

    kind: Literal["sql"]
    query: str
    rows: list[list[Json]] | None = None
    """What it must give, in any order. Without them, its first value must be true."""
    about: str = ""
    may_change: list[str] = []
    """Each a `TABLE` or a `TABLE.FIELD` that may change though the query does not need it to."""
    turn: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _is_one_select(self) -> Self:
        # Only a query can stand as a view's body, and a view may name tables that do not exist.
        with contextlib.closing(sqlite3.connect(":memory:")) as empty:
            try:
                empty.execute(f"CREATE VIEW assertion AS {self.query}")
            except sqlite3.Error as error:
                raise ValueError(f"`query` is not one SELECT in SQLite's dialect: {str(error).rstrip('.')}") from None
        return self


Assertion = Annotated[
    RecordAssertion | QueryAssertion | AnswerAssertion | DeclinedAssertion, Field(discriminator="kind")
]


class Task(BaseModel):
    """One line of a suite. Keys that toolfarm does not know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    instruction: str = Field(min_length=1)
    environments: list[str] = Field(min_length=1)
    seed: int = 0
    assertions: list[Assertion]
    context: str | None = None
    turns: list[str] = []
    """The instructions after the first."""
    answer: str | None = None
    reference: list[Step] = []
    traps: list[Trap] = []
    """Like the reference and the assertions, they are never shown to an agent."""
    records: list[JsonObject] = []
    """Initial rows of this task alone, such as decoys: each `{"environment", "table", "key", "row"}`."""
    faults: Json = None
    distractors: list[str] = []
    """Further environments whose tools are offered, though the task needs none of them."""
    patterns: list[str] = []
    """What makes the task hard, such as `condition` or `decoy`."""
    withheld: str | None = None
    """What the requester knows and says only when asked. It is for a simulated user, never for the agent."""

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if all(assertion.kind == "kept" for assertion in self.assertions):
            raise ValueError("the task has no assertion that takes any work, so an idle agent would pass")
        latest = max(map(self.turn_of, self.assertions))
        solutions = [("the reference", self.reference), *((f"the trap {t.name!r}", t.steps) for t in self.traps)]
        for name, steps in solutions:
            turns = [step.turn for step in steps]
            if turns != sorted(turns):
                raise ValueError(f"{name} goes back to an earlier turn")
            latest = max([latest, *turns])
        if latest > len(self.turns):
            raise ValueError(f"turn {latest} is named, but the task's last turn is {len(self.turns)} (counted from 0)")
        return self

    @property
    def instructions(self) -> list[str]:
        """The instruction of each turn."""
        return [self.instruction, *self.turns]

    @property
    def served_environments(self) -> list[str]:
        return list(dict.fromkeys([*self.environments, *self.distractors]))

    def turn_of(self, assertion: Assertion) -> int:
        turn = assertion.turn if isinstance(assertion, RecordAssertion | QueryAssertion) else None
        return len(self.turns) if turn is None else turn

    def outline(self) -> JsonObject:
        """What a run keeps of the task. The digest changes with any part of it."""
        digest = hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()[:16]
        counted = {"length": len(self.reference), "patterns": self.patterns, "faults": bool(self.faults)}
        return {"id": self.id, "digest": digest, "environments": self.environments, **counted}

    def to_json(self) -> JsonObject:
        """The task as a suite holds it: the contract's fields always, the others where they say something."""
        return {
            "id": self.id,
            "instruction": self.instruction,
            "environments": self.environments,
            "seed": self.seed,
            "answer": self.answer,
            **self.model_dump(exclude_defaults=True),
            "reference": [step.to_json() for step in self.reference],
            **({"traps": [trap.to_json() for trap in self.traps]} if self.traps else {}),
        }
