"""A farm's profile, as `profile.json` holds it. A path names a field, and may lead through references."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict

from toolfarm.common.values import Json, JsonObject

Role = Literal["title", "text", "status", "category", "person", "tags", "date", "amount", "flag", "email"]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Field(_Part):
    model_config = ConfigDict(frozen=True)

    role: Role
    label: str
    """What a request calls it."""


class Table(_Part):
    noun: str
    service: str = ""
    """The product's name, where the noun alone could mean the records of another."""
    title: list[str] = []
    """The paths whose values, joined by spaces, are what people call a record."""
    fields: dict[str, Field] = {}
    """By path. Only these are spoken of."""
    final: list[str] = []
    """Statuses after which a record is left alone."""

    def with_role(self, *roles: Role) -> list[str]:
        return [path for path, field in self.fields.items() if field.role in roles]


class Setting(_Part):
    """What one argument of a write does."""

    how: Literal["replaces", "adds", "removes", "creates"]
    """It replaces a field of the record, adds to or removes from a list in it, or fills a field of a new record."""
    path: str
    is_list: bool = False
    is_text: bool = False
    """It takes free text."""


class Condition(_Part):
    """What a policy requires of the record that a write is about."""

    holds: str
    """An expression of the plan language about `record`."""
    says: str


class Write(_Part):
    """An operation that changes records. In an argument's name, `a.b` is a key of an object and `a[]` a list's item."""

    table: str | None = None
    """The table of the record that a call is about."""
    names: dict[str, str] = {}
    """The arguments that say which record, each with the path that it is copied from."""
    sets: dict[str, Setting] = {}
    among: dict[str, str] = {}
    """The arguments that choose from a list in the record, each with the list's path."""
    swaps: dict[str, str] = {}
    """The arguments that choose replacements for what `among` chose, each with the path of the options."""
    required: list[str] = []
    """The other arguments that every recorded call had."""
    examples: dict[str, list[Json]] = {}
    effects: JsonObject = {}
    """Statuses that it sets, whatever its arguments."""
    deletes: bool = False
    creates: str | None = None
    when: dict[str, list[Json]] = {}
    """The statuses from which it was seen to succeed. No task asks for it in another."""
    only_if: list[Condition] = []
    """A policy's conditions, which the service itself does not enforce. They are never inferred."""


class Read(_Part):
    """One way of calling an operation that shows records."""

    operation: str
    table: str | None = None
    copies: dict[str, str] = {}
    """Arguments that are copied from a record of `table`, each with its path."""
    frames: dict[str, str] = {}
    """For a copied value that goes inside a text, the text, with `{}` in its place."""
    lists: list[str] = []
    """Copied arguments that take a list."""
    fixed: JsonObject = {}
    search: str | None = None
    """An argument that takes words to search for."""


class Setup(_Part):
    """A call such as a login, and the operations that need it first."""

    operation: str
    arguments: JsonObject
    before: list[str]


class Profile(_Part):
    format: Literal[1] = 1
    today: str | None = None
    subject: str | None = None
    """A table of which every recorded episode served one record, as a help desk serves one customer. So do tasks."""
    tables: dict[str, Table] = {}
    """By name. Where a table holds several types of record, each has an entry, named `TABLE:TYPE`."""
    writes: dict[str, Write] = {}
    reads: list[Read] = []
    setups: list[Setup] = []
