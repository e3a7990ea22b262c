"""What a request says, before it is put into words or into a plan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from toolfarm.common.values import Json
from toolfarm.synth.tasks.profile.profile import Field


@dataclass(frozen=True)
class Test:
    """A condition on one field of a record."""

    path: str
    field: Field
    relation: Literal["is", "has", "mentions", "above", "below", "before", "after"]
    values: tuple[Json, ...]
    """Any of them will do."""
    leaning: int = 0
    """1 if it marks records as more important, -1 if as less."""
    rather_than: tuple[Json, ...] = ()
    """All the other values, where it is shorter to name those."""


@dataclass(frozen=True)
class Change:
    """What is done to a record."""

    operation: str
    how: Literal["verb", "set", "add", "scale", "shift"]
    """The operation's own verb; a field is set; a list gains an item; a number by a percentage; a date by days."""
    value: Json = None
    """For a verb, the verb."""
    argument: str = ""
    path: str = ""
    """The field as it is spoken of, which for a reference is the title of what it refers to."""
    field: Field | None = None
    leaning: int = 0
    """1 if it is done to records that matter more, -1 if to those that matter less."""
    given: tuple[tuple[str, Json], ...] = ()
    """Other arguments that the operation needs, and that the request has to state."""
    copied: tuple[str, ...] = ()
    """Other arguments that are taken from the record."""
    written: tuple[str, ...] = ()
    """Other arguments that the agent words for itself."""


@dataclass(frozen=True)
class Address:
    """Where a message goes."""

    kind: Literal["channel", "person", "email"]
    name: str
    service: str = ""
