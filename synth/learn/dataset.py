"""What the learner's passes know about one group of services. Each pass fills in its own part."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

from toolfarm.common.values import Json, JsonObject, Path, key_text, leaves
from toolfarm.common.words import words
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.compiler import Statement
from toolfarm.environments.rules.syntax import Block, Node, tables_read, tables_written
from toolfarm.environments.store.state import Base, Key, Row, State, TableSpec
from toolfarm.replay.trace import Call
from toolfarm.synth.learn import priors

RowId: TypeAlias = tuple[str, Key]
"""A table's name and a key in it."""
Answers: TypeAlias = dict[tuple[str, int], list[tuple[Node, float]]]
"""Expressions that solved a problem, with their costs, by the problem's name and the depth of its loop."""
UNKNOWN: Json = object()
"""Stands for a value that the recordings do not reveal."""
NESTED = "[]."
"""In a field's path: what follows is a field of any item of a list."""
ITEM = "*"
ENTRY = "{}"
"""Steps of a path into a result: any item of a list, and any value of an object that is keyed by data."""


@dataclass(eq=False)
class Op:
    """An operation and the calls that were recorded of it."""

    operation: Operation
    definition: JsonObject
    events: list[Event] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    hint: int = 0
    """What its name and annotations suggest: 1 a write, -1 a read, 0 neither."""
    writes: bool = False
    log: Table | None = None
    """The table of its successful calls, which stands in for state that no read shows."""
    front: Op | None = None
    """Behind a dispatcher: the operation that holds the dispatcher's own refusals."""
    behind: list[Op] = field(default_factory=list)
    found: list[Node] = field(default_factory=list)
    """Expressions that explained its results, and so may explain its refusals."""
    answers: Answers = field(default_factory=dict)
    """What its last fit solved, so that the next can spend its work on the rest."""
    fallback: Node | None = None
    """For a read that is stored as a table of its answers: a guess at those that the table lacks."""
    held_out: tuple[int, int] = (0, 0)
    guards: list[Guard] = field(default_factory=list)
    main: Outcome | None = None

    @property
    def name(self) -> str:
        return self.operation.name

    @cached_property
    def title(self) -> str:
        """Its name, in words that say what it does."""
        if self.operation.selector:
            action = " ".join(map(str, self.operation.selector.values()))
            # A bare verb is about what the tool is named after.
            return " ".join([action, *priors.things(self.operation.tool) * (len(words(action)) == 1)])
        return priors.plain_name(self.operation.tool, str(self.definition.get("description") or ""))

    @property
    def verb(self) -> str:
        return priors.verb(self.title)

    @property
    def properties(self) -> dict[str, JsonObject]:
        """The schema of each argument."""
        given = {} if self.operation.selector else self.definition.get("inputSchema", {}).get("properties")
        return {name: part for name, part in given.items() if type(part) is dict} if type(given) is dict else {}


@dataclass(eq=False)
class Outcome:
    """One kind of success or refusal, and the statements that produce it."""

    op: Op
    layout: int
    refused: bool
    events: list[Event] = field(default_factory=list)
    projections: dict[Path, Projection] = field(default_factory=dict)
    effects: Block = field(default_factory=list)
    response: Node | None = None
    run: Statement | None = None
    """The effects and the response, compiled."""
    held_out: tuple[int, int] = (0, 0)
    """Right answers and all answers, on calls that it was not fitted to."""

    def tables(self) -> set[str]:
        statements = [*self.effects, *([self.response] if self.response else [])]
        return tables_read(statements) | tables_written(statements)


class Guard(NamedTuple):
    condition: Node
    outcome: Outcome


@dataclass(eq=False)
class Table:
    name: str
    key: tuple[str, ...]
    service: str
    projections: list[Projection] = field(default_factory=list)
    fields: dict[str, None] = field(default_factory=dict)
    is_view: bool = False
    """It holds a read's answers under its arguments, for want of records in them."""
    is_log: bool = False
    is_tree: bool = False
    """Its keys are paths, and a record's parent is a record too."""
    incidental: bool = False
    marks: list[str] = field(default_factory=list)
    derived: set[str] = field(default_factory=set)
    """Fields that results show but that are worked out from other records, not stored."""

    def __post_init__(self) -> None:
        self.spec = TableSpec(self.name, self.key)


class Section(NamedTuple):
    """The part of a shown record that holds its key. Its fields are stored as the record's own."""

    name: str
    fields: tuple[str, ...]

    def flatten(self, shown: JsonObject) -> JsonObject:
        return {**shown[self.name], **{name: value for name, value in shown.items() if name != self.name}}


@dataclass(eq=False)
class Projection:
    """A place in an outcome's results that shows records of a table."""

    outcome: Outcome
    path: Path
    table: Table
    fields: dict[str, str] = field(default_factory=dict)
    """The stored field for each shown one. A name that starts with `$` stands for an argument or a parent's key."""
    order: list[str] = field(default_factory=list)
    """Everything that it shows, stored or not."""
    keeps_order: bool = False
    """No one order of fields fits its records: each is shown in the order in which it was stored."""
    required: set[str] = field(default_factory=set)
    variants: tuple[str, dict[str, list[str]]] | None = None
    """An argument that picks which fields are shown, and those fields for each of its values."""
    nulls: set[tuple[str, str]] = field(default_factory=set)
    """The variants and fields that it shows as null where other projections leave them out."""
    scalar: bool = False
    """It shows a bare value in place of a record."""
    window: Callable[[Node], Node] | None = None
    """Gives the stretch that it shows of a stored list."""
    section: Section | None = None
    parent: Projection | None = None
    embeds: dict[str, tuple[Projection, bool]] = field(default_factory=dict)
    """For a field that shows other records: how it shows them, and whether there are bare values among them."""


class RowObservation(NamedTuple):
    projection: Projection
    key: Key
    row: Row
    covers: tuple[str, ...]
    """The fields that it speaks for: one that is missing from `row` is absent from the record."""

    @property
    def place(self) -> RowId:
        return self.projection.table.name, self.key


@dataclass(eq=False, slots=True)
class Event:
    """One recorded call."""

    trace: int
    index: int
    op: Op
    call: Call
    args: JsonObject
    key: bytes
    position: int
    """Its place among all the calls of its trace."""
    request: int = 0
    """The same for all runs of one request, which meet the same records."""
    held_out: bool = False
    value: Json = None
    outcome: Outcome = field(init=False)
    clean: bool = False
    """No write came before it in its trace, nor is it one."""
    observations: list[RowObservation] = field(default_factory=list)
    state: State = field(init=False)
    """The best estimate of the state that it found."""
    after: State = field(init=False)
    """The same once its own result has been taken in."""
    routed: Outcome | None = None
    """The outcome that the guards choose."""
    born: list[RowId] = field(default_factory=list)
    changed: dict[RowId, set[str]] = field(default_factory=dict)
    right: bool = False
    """Its outcome's statements give the recorded result."""
    blamed: bool = False
    """A later observation shows an effect of it that its statements get wrong."""
    given: dict[int, Json] = field(default_factory=dict)
    """The ids and times that the service made up, by their position among those that the rule makes."""

    @property
    def wrote(self) -> bool:
        return self.op.writes and not self.outcome.refused


class Working(Protocol):
    work: int


@dataclass(eq=False)
class Dataset:
    ops: list[Op]
    traces: list[list[Event]]
    tables: dict[str, Table] = field(default_factory=dict)
    rows: dict[str, dict[Key, Row]] = field(default_factory=dict)
    """The initial world."""
    shown: dict[RowId, set[str]] = field(default_factory=dict)
    """For each initial row, the fields whose initial value is known."""
    base: Base = field(init=False)
    owners: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For a value, case-folded, the tables and field paths that have held it."""
    old_values: set[str] = field(default_factory=set)
    """Every scalar that the world held before any write."""
    notes: list[str] = field(default_factory=list)
    work_limit: float = math.inf
    """How many values the search may compute in all. No one attempt at one operation gets more than a sixth."""
    work: int = 0
    searches: list[Working] = field(default_factory=list)
    """The attempts whose work has not yet been added to `work`."""

    def events(self) -> list[Event]:
        return [event for trace in self.traces for event in trace]

    def add_table(self, name: str, key: tuple[str, ...], service: str) -> Table:
        numbered = (name if count == 1 else f"{name}_{count}" for count in range(1, len(self.tables) + 2))
        table = Table(next(free for free in numbered if free not in self.tables), key, service)
        self.tables[table.name] = table
        return table


def texts_in(value: Json) -> set[str]:
    return {key_text(leaf) for leaf in leaves(value) if type(leaf) in (str, int, float) and leaf != ""}
