"""What the resource learner knows about a service. Its stages fill this in, and never change the recordings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, JsonObject, Path, key_text
from toolfarm.common.words import free_name
from toolfarm.environments.rules.syntax import ARGS, Block, Node, get
from toolfarm.environments.store.state import Key, Row, State, TableSpec
from toolfarm.synth.learn.dataset import ITEM, Event, Op


class Role(NamedTuple):
    """What a value names: a column of a resource, or, with no resource, whatever arguments of that name do."""

    resource: Resource | None
    column: str


@dataclass(eq=False)
class Column:
    name: str
    target: Resource | None = None
    """Results show a copy of a record of this resource here, and the column holds its key."""
    many: bool = False
    """It lists records: by their keys if it has a target, and otherwise by the names that results show."""
    role: Role | None = None
    hidden: bool = False
    """No record shows it. Its values come from arguments, or from what other reads say about the record."""
    derived: Node | None = None
    """How to compute it from `row`. What is stored under its name is then only an exception, or an offset."""
    is_total: bool = False
    """It is derived, and what is stored is the part that no known record accounts for."""
    order: tuple[str, str] | None = None
    """For a list of records: the column by which it is sorted, and how."""

    @property
    def sort_key(self) -> str:
        """The field under which a listing has its value while it sorts."""
        return f"{self.name}_now" if self.is_total else self.name


@dataclass(eq=False)
class Resource:
    name: str
    id: str
    """The column that identifies a record within its scope. A resource without one has a single record."""
    nouns: set[str] = field(default_factory=set)
    places: list[Place] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)
    scope: list[str] = field(default_factory=list)
    """The columns that say which parent a record belongs to."""
    key: tuple[str, ...] = ()
    observations: list[Observation] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    """The columns that reading changes."""
    is_link: bool = False
    """Its records have no id of their own. Their key is the ids of what they link."""
    samples: dict[str, list[Json]] = field(default_factory=dict)
    naming: list[str] = field(default_factory=list)
    """The columns by which a caller could name a record."""
    unplaced: set[str] = field(default_factory=set)
    """The scope columns that are unknown for some record."""

    def key_of(self, row: Row) -> Key:
        return KEY_SEPARATOR.join([key_text(row.get(name, ABSENT)) for name in self.key])

    def add_column(self, name: str) -> Column:
        column = Column(free_name(name, self.columns))
        self.columns[column.name] = column
        return column

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False)
class Place:
    """A path in an operation's results that holds objects."""

    op: Op
    path: Path
    objects: list[tuple[Event, JsonObject]]
    id: str = ""
    resource: Resource = field(init=False)
    parent: Place | None = None
    shown: dict[Path, Column] = field(default_factory=dict)
    nested: dict[Path, Place] = field(default_factory=dict)
    optional: set[Path] = field(default_factory=set)
    empty: dict[Path, Json] = field(default_factory=dict)
    """How it writes a list of records that has none."""
    omits_null: set[Path] = field(default_factory=set)
    links: list[Path] = field(default_factory=list)
    """For the records of a link table: where the ids of what they link stand."""
    section: str = ""
    """A part of its objects that holds the id. That part's fields count as the record's own."""
    body: str = ""
    """A part that holds most of their other fields, which count as the record's own too."""
    is_wrapped: bool = False
    """The first step of its path only opens an envelope that many tools share."""
    hides_id: bool = False
    """Results leave the id out here. It was added to its objects from elsewhere."""
    quotes_id: bool = False
    """It shows as text an id that other places show as a number."""
    chooser: str = ""
    """An argument that names the fields to show."""

    @property
    def records(self) -> list[tuple[Event, JsonObject]]:
        part = self.section or self.body
        return [(event, value | value[part]) for event, value in self.objects] if part else self.objects

    @property
    def id_path(self) -> Path:
        return (self.section, self.id) if self.section else (self.id,)

    @property
    def names(self) -> Path:
        """The steps of its path that may say what it holds."""
        return self.path[self.is_wrapped :]

    @property
    def many(self) -> bool:
        return ITEM in self.path

    @property
    def within(self) -> Path:
        """Its path in the record that holds it."""
        return self.path[len(self.parent.path) :] if self.parent else self.path


@dataclass(eq=False, slots=True)
class Observation:
    """What one result says about one record. A column that is `absent` was seen to be missing."""

    event: Event
    resource: Resource
    row: Row
    place: Place | None = None
    parent: Observation | None = None
    key: Key = ""


class Membership(NamedTuple):
    """What a filtered listing says of a record that it shows: a list in this column holds the item."""

    resource: Resource
    key: Key
    column: str
    item: Json


@dataclass(eq=False)
class Referent:
    """A record, or a list of them, that an argument names."""

    argument: Path
    resource: Resource
    column: str
    many: bool
    required: bool
    name: str = ""
    scope: dict[str, Path] = field(default_factory=dict)
    """The argument that gives each of the resource's scope columns."""
    loose: bool = False
    """Callers may spell the value in another case, or a number as text."""


@dataclass(eq=False)
class Effect:
    kind: str
    """`create`, `update` or `delete`."""
    resource: Resource
    name: str
    target: Node | None = None
    many: bool = False
    fields: dict[str, Node] = field(default_factory=dict)
    generated: dict[str, Node] = field(default_factory=dict)
    """For a new record, the ids that the service makes up. Other fields may use them."""
    made: dict[Event, Row] = field(default_factory=dict)
    """For each recorded call whose new record is known, the columns of its key."""
    fetched: dict[Key, Row] = field(default_factory=dict)
    """For each key that calls gave, the values of the new record that nothing explains."""
    arrivals: list[tuple[Resource, str, str, dict[Key, Row]]] = field(default_factory=list)
    """Records that came with a new one: their resource, their column that refers to it, its column, and they."""
    condition: Node | None = None
    is_optional: bool = False
    """A call need not name its target, or may name one that does not exist yet."""
    counting: Block = field(default_factory=list)
    """Statements that advance the sequences from which it took its ids."""


@dataclass(eq=False)
class Tool:
    op: Op
    successes: list[Event]
    arguments: dict[Path, JsonObject]
    """The schema of each argument, and of each field of an argument that is an object."""
    required: list[Path]
    places: list[Place] = field(default_factory=list)
    """Those that show records and are not inside another record."""
    roles: dict[Path, Role] = field(default_factory=dict)
    referents: list[Referent] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    counting: Block = field(default_factory=list)
    """Statements that follow its effects, and advance the id sequences or make implied records."""
    implied: list[Referent] = field(default_factory=list)
    """The records that it makes if they are missing."""
    polling: Block = field(default_factory=list)
    """For a read that advances the record that it shows: the statements that do."""
    unlinks: Referent | None = None
    """The record of a link table that it removes."""
    is_wrapped: bool = False
    """Its results come in an envelope that many tools share."""
    renames: Referent | None = None
    """The record that it gives another key."""
    members: tuple[Referent, Column] | None = None
    """The record, and the column of it, whose members it lists."""
    attached: dict[Path, tuple[Referent, str]] = field(default_factory=dict)
    """For a path in its results outside any record: the record and the column that store its value."""

    @property
    def subject(self) -> Place | None:
        """The place that its results are mainly about."""
        return min(self.places, key=lambda place: (place.many and self.op.writes, -len(place.objects)), default=None)

    def argument_for(self, role: Role | None) -> Path | None:
        paths = [path for path, own in self.roles.items() if own == role]
        return min(paths, key=lambda path: path not in self.required, default=None)

    @property
    def parents(self) -> list[Referent]:
        """The records that a call must name, apart from those that only say where to look for another."""
        named = [one for one in self.referents if one.required and not one.many]
        return [one for one in named if not any(one.argument in other.scope.values() for other in named)]


class Choices:
    """The structural decisions that were close. The judge tries each of them the other way."""

    def __init__(self, reversed_: frozenset[str] = frozenset()) -> None:
        self.reversed = reversed_
        self.close: dict[str, str] = {}
        """Each with the field that would be wrong if it were, where it is about one."""

    def is_reversed(self, name: str) -> bool:
        return name in self.reversed

    def decide(self, name: str, likely: bool, is_close: bool = True) -> bool:
        if is_close:
            self.close[name] = ""
        return likely != self.is_reversed(name)


@dataclass(eq=False)
class Service:
    tools: dict[Op, Tool]
    traces: list[list[Event]]
    choices: Choices
    resources: list[Resource] = field(default_factory=list)
    observations: dict[Event, list[Observation]] = field(default_factory=dict)
    rows: dict[str, dict[Key, Row]] = field(default_factory=dict)
    """The initial records."""
    certain: dict[tuple[Resource, Key], set[str]] = field(default_factory=dict)
    """The columns of each initial record that were seen before any write."""
    before: dict[Event, State] = field(default_factory=dict)
    after: dict[Event, State] = field(default_factory=dict)
    """The best estimate of the state that each call found and left."""
    names: dict[Event, dict[str, Json]] = field(default_factory=dict)
    """For each call, its arguments and the records that it names or makes, as its rule has them."""
    assigned: dict[Event, dict[tuple[Resource, Key], set[str]]] = field(default_factory=dict)
    """The columns that each call's effects set."""
    edited: dict[tuple[int, Resource, Key, str], list[tuple[int, bool, Json]]] = field(default_factory=dict)
    """By episode, record and column: each call's index, whether it added or removed an item, and the item."""
    inverses: dict[Op, Column] = field(default_factory=dict)
    """Listings of the records whose list in this column holds the record that the caller names."""
    memberships: dict[Event, list[Membership]] = field(default_factory=dict)
    series: dict[str, tuple[TableSpec, dict[Key, Row]]] = field(default_factory=dict)
    """Tables of the points that reads show in objects keyed by date or number."""
    counters: dict[Key, Row] = field(default_factory=dict)
    """Where each id sequence that needs a counter starts."""
    excluded: set[tuple[Resource, Key]] = field(default_factory=set)
    """Records that no known write made, but that were not there at the start."""

    def effects(self) -> Iterator[tuple[Tool, Effect]]:
        return ((tool, effect) for tool in self.tools.values() for effect in tool.effects)


def distinct_values(resource: Resource, name: str) -> list[Json]:
    """The first few different values that were seen in a column."""
    if name not in resource.samples:
        found: list[Json] = []
        for one in resource.observations:
            if (value := one.row.get(name, ABSENT)) is not ABSENT and value not in found:
                found.append(value)
                if len(found) > 12:
                    break
        resource.samples[name] = found
    return resource.samples[name]


def sample_of(resource: Resource, name: str) -> Json:
    """A value of the column that is not empty, if one was seen."""
    return next(filter(None, distinct_values(resource, name)), None)


def value_at(value: Json, path: Path) -> Json:
    for name in path:
        value = value.get(name, ABSENT) if type(value) is dict else ABSENT
    return value


def given(event: Event, path: Path) -> bool:
    value = value_at(event.args, path)
    return value is not ABSENT and value is not None


def argument(path: Path, root: Node = ARGS) -> Node:
    for name in path:
        root = get(root, name)
    return root


def is_identifier(value: Json) -> bool:
    return type(value) is int or (type(value) is str and 0 < len(value) <= 200)
