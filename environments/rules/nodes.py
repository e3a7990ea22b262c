"""The kinds of node that rules are made of.

Each is a tuple whose first item is its tag, and equals the plain tuple of the same items. The learner makes and
matches its candidates as plain tuples, such as `("call", "get", record, ("lit", "id"))`, and `typed` gives any of them
its class. A last field named in `rest` stands for all the remaining items.
"""

from __future__ import annotations

import hashlib
import json
import operator
from typing import Any, ClassVar, Self, TypeAlias, dataclass_transform

from toolfarm.common.values import Json

Node: TypeAlias = tuple[Any, ...]
Block: TypeAlias = list[Node]

_CLASSES: dict[str, type[Typed]] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
class Typed(tuple[Any, ...]):
    """Subclasses declare their fields as a dataclass does."""

    __slots__ = ()
    tag: ClassVar[str]
    _rest: ClassVar[bool]

    def __init_subclass__(cls, tag: str, rest: str = "") -> None:
        fields = tuple(cls.__annotations__)
        cls.tag, cls._rest, _CLASSES[tag] = tag, bool(rest), cls
        type.__setattr__(cls, "__match_args__", fields)
        for at, name in enumerate(fields, 1):
            setattr(cls, name, property(operator.itemgetter(slice(at, None) if name == rest else at)))

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, (cls.tag, *fields[:-1], *fields[-1]) if cls._rest else (cls.tag, *fields))

    def __reduce__(self) -> tuple[Any, ...]:
        return typed, (tuple(self),)


def typed(node: Node) -> Typed:
    """The same node, as its class. Its parts stay as they are."""
    return tuple.__new__(_CLASSES[node[0]], node)


class Helper:
    """A part that rules share. A node that uses one holds it, so a rule is complete by itself and cannot recurse."""

    __slots__ = ("_digest", "body", "name", "parameters")

    def __init__(self, name: str, parameters: tuple[str, ...], body: Block) -> None:
        self.name, self.parameters, self.body = name, parameters, body
        self._digest = hashlib.sha256(json.dumps([name, parameters, body], default=repr).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"<Helper {self.name} {self._digest}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Helper) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


# Expressions


class Literal(Typed, tag="lit"):
    value: Json


class Variable(Typed, tag="var"):
    name: str


class Lookup(Typed, tag="row", rest="key"):
    when: str
    """`db`, or `after` to see the call's own writes."""
    table: str
    key: tuple[Node, ...]


class Scan(Typed, tag="rows"):
    when: str
    table: str


class Object(Typed, tag="dict", rest="parts"):
    parts: tuple[Node, ...]
    """Keys and values in turn. The key `SPREAD` copies an object's fields in."""


class Items(Typed, tag="list", rest="items"):
    items: tuple[Node, ...]


class Each(Typed, tag="each"):
    name: str
    source: Node
    condition: Node
    body: Node


class Choice(Typed, tag="if"):
    condition: Node
    then: Node
    otherwise: Node


class And(Typed, tag="and", rest="parts"):
    parts: tuple[Node, ...]


class Or(Typed, tag="or", rest="parts"):
    parts: tuple[Node, ...]


class Apply(Typed, tag="call", rest="arguments"):
    operator: str
    arguments: tuple[Node, ...]


class Use(Typed, tag="use", rest="arguments"):
    helper: Helper
    arguments: tuple[Node, ...]


# Statements


class Let(Typed, tag="let"):
    name: str
    value: Node


class For(Typed, tag="for"):
    name: str
    source: Node
    body: Block


class When(Typed, tag="when"):
    condition: Node
    then: Block
    otherwise: Block


class Put(Typed, tag="put"):
    table: str
    row: Node


class Delete(Typed, tag="delete"):
    table: str
    row: Node


class Return(Typed, tag="return"):
    kind: str
    """`answer`, `refuse` or `miss`."""
    layout: int | str
    value: Node


class Give(Typed, tag="give"):
    """Ends a helper with a value."""

    value: Node


class Do(Typed, tag="do"):
    use: Node


class Doubt(Typed, tag="doubt"):
    pass


class Keep(Typed, tag="keep"):
    pass
