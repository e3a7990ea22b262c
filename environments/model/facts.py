"""What can be said of a call whatever its rule: its arguments, the records that it is about, and how they agree.

A *fact* is a list such as `["field", SUBJECT, "status"]`: the name of a test in `TESTS`, and what to test. Its value
is a short text, or None where the fact does not apply. A *subject* is a list that picks out records:

    ["named", TABLE, ARGUMENT]        those whose keys the argument holds
    ["found", TABLE]                  those that the rule looked up
    ["shown", TABLE]                  the one whose key the answer gives
    ["via", TABLE, FIELD, SUBJECT]    those that another subject's field refers to
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from toolfarm.common.values import ABSENT, Json, JsonObject, dig, is_number, key_text, leaves
from toolfarm.environments.model.watching import Reads
from toolfarm.environments.store.state import Change, Key, Row, State

Fact: TypeAlias = tuple[Any, ...]
Subject: TypeAlias = tuple[Any, ...]

YES, NO, OTHER_CASE, MISSING = "yes", "no", "but for case", "missing"
_PUNCTUATION = re.compile(r"[\W_]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d)?")


@dataclass(slots=True)
class Situation:
    """A call, the state that it found, and what its rule did there."""

    args: JsonObject
    state: State
    reads: Reads
    value: Json
    changes: Sequence[Change]
    _records: dict[Subject, dict[Key, Row | None]] = field(default_factory=dict)

    def test(self, fact: Fact) -> str | None:
        return TESTS[fact[0]](self, *fact[1:])

    def given(self, argument: str) -> list[Json]:
        """The texts and numbers that an argument holds."""
        value = dig(self.args, argument)
        return [leaf for leaf in leaves(value) if (type(leaf) is str and leaf) or is_number(leaf)]

    def records(self, subject: Subject) -> dict[Key, Row | None]:
        if subject not in self._records:
            self._records[subject] = {key: self.state.get(subject[1], key) for key in self._keys(subject)}
        return self._records[subject]

    def rows(self, subject: Subject) -> list[Row]:
        return [row for row in self.records(subject).values() if row is not None]

    def _keys(self, subject: Subject) -> list[Key]:
        kind, table = subject[:2]
        if kind == "named":
            return list(map(key_text, self.given(subject[2])))
        if kind == "via":
            held = (leaf for row in self.rows(subject[3]) for leaf in leaves(dig(row, subject[2])))
            return [key_text(leaf) for leaf in held if type(leaf) in (str, int) and leaf != ""]
        if kind == "shown":
            spec, value = self.state.base.specs[table], self.value
            key = spec.key_of(value) if type(value) is dict else key_text(value) if type(value) in (str, int) else ""
            return [key] if key else []
        spec = self.state.base.specs[table]
        only = [spec.key_of(found[0]) for _, _, found in self.reads.searched.get(table, ()) if len(found) == 1]
        return [key for key, row in self.reads.asked.get(table, {}).items() if row is not None] + only


def kind_of(value: Json) -> str:
    """The class of an argument's value, within which a service seldom behaves differently."""
    if value is ABSENT or value is None:
        return "left out"
    if type(value) is bool:
        return "true" if value else "false"
    if is_number(value):
        return "zero" if value == 0 else "negative" if value < 0 else "positive"
    if type(value) is str:
        if dated := _DATE.match(value):
            return "a date and time" if dated[1] else "a date"
        return "text" if value.strip() else "empty"
    return "empty" if not value else "a list" if type(value) is list else "an object"


def spelled(value: Json) -> str:
    return "left out" if value is ABSENT else f'"{value}"' if type(value) is str else key_text(value)


def _held(value: Json, path: Sequence[str]) -> Iterator[Json]:
    """What stands at a path as `scalars_at` writes it."""
    if not path:
        yield value
    elif path[0] == "*":
        for item in value.values() if type(value) is dict else value if type(value) is list else ():
            yield from _held(item, path[1:])
    elif type(value) is dict:
        yield from value if path[0] == "*key" else _held(value[path[0]], path[1:]) if path[0] in value else ()


def _among(given: list[Json], held: Iterator[Json]) -> str:
    wanted, texts = set(map(key_text, given)), set(map(key_text, held))
    if wanted <= texts:
        return YES
    return OTHER_CASE if {text.casefold() for text in wanted} <= {text.casefold() for text in texts} else NO


def _agrees(at: Situation, argument: str, subject: Subject, path: str, exempt: str = "") -> str | None:
    """Values that start with `exempt` are another kind of id, which need not agree."""
    given = [value for value in at.given(argument) if not (exempt and str(value).startswith(exempt))]
    records = at.records(subject)
    if not given or not records:
        return None
    rows = at.rows(subject)
    return _among(given, _held(rows, ["*", *path.split(".")])) if rows else MISSING


def _echoes(at: Situation, argument: str, path: str) -> str | None:
    """A service may tidy a key, or find the record by another of its fields."""
    given, shown = at.given(argument), next(_held(at.value, path.split(".")), None)
    if len(given) != 1 or shown is None:
        return None
    wanted = _bare(given[0])
    is_elsewhere = type(given[0]) is str and not wanted.isdecimal() and wanted in map(_bare, leaves(at.value))
    return YES if wanted == _bare(shown) or is_elsewhere else NO


def _bare(value: Json) -> str:
    return _PUNCTUATION.sub("", key_text(value).casefold()).lstrip("0")


def _exists(at: Situation, subject: Subject) -> str | None:
    records = at.records(subject)
    return (YES if None not in records.values() else NO) if records else None


def _field(at: Situation, subject: Subject, path: str) -> str | None:
    rows = at.rows(subject)
    return spelled(dig(rows[0], path)) if rows else None


def _size(at: Situation, subject: Subject, path: str) -> str | None:
    rows = at.rows(subject)
    return str(len(items)) if rows and type(items := dig(rows[0], path)) is list else None


def _compares(at: Situation, first: str, second: str) -> str | None:
    one, other = dig(at.args, first), dig(at.args, second)
    if type(one) is list and type(other) is list:
        return "as long as" if len(one) == len(other) else "not as long as"
    if type(one) is not type(other) or type(one) not in (str, int):
        return None
    if one != other and type(one) is str and _DATE.match(one) and _DATE.match(other):
        return "before" if one < other else "after"
    return "the same as" if one == other else "other than"


def _repeats(at: Situation, argument: str) -> str | None:
    value = dig(at.args, argument)
    return (YES if len(set(map(key_text, value))) < len(value) else NO) if type(value) is list else None


def _words(at: Situation, argument: str) -> str | None:
    value = dig(at.args, argument)
    return ("several words" if len(value.split()) > 1 else "one word") if type(value) is str else None


def _negatives(row: Row | None) -> int:
    return sum(is_number(leaf) and leaf < 0 for leaf in leaves(row))


def _overdraws(at: Situation) -> str:
    updates = (change for change in at.changes if change.before is not None and change.after is not None)
    return YES if any(_negatives(change.after) > _negatives(change.before) for change in updates) else NO


def _idles(at: Situation) -> str:
    """Whether it changes nothing but the times that it stamps on records."""
    given = set(map(key_text, leaves(at.args)))
    for _, _, before, after in at.changes:
        if before is None or after is None:
            return NO
        new = (value for name, value in after.items() if value != before.get(name))
        if not all(type(value) is str and _DATE.match(value) and value not in given for value in new):
            return NO
    return YES if any(change.before != change.after for change in at.changes) else NO


def _strays(at: Situation, subject: Subject) -> str | None:
    """Whether it changes some record of the table, and not the one that is named."""
    named = set(map(_bare, at.records(subject)))
    olds = [one.before for one in at.changes if one.table == subject[1] and one.before]
    changed = {_bare(one.key) for one in at.changes if one.table == subject[1] and one.before}
    # The rule may have found the record by its name.
    changed |= {_bare(item) for row in olds for item in row.values() if type(item) is str and not item.isdecimal()}
    return (NO if named & changed else YES) if named and changed else None


def _invents(at: Situation, table: str, fields: Sequence[str]) -> str:
    """Whether it makes a record that has too few of the usual fields, as updating an unknown one would."""
    made = (one.after for one in at.changes if one.table == table and one.before is None and one.after is not None)
    return YES if any(not all(name in row for name in fields) for row in made) else NO


def _places(at: Situation, path: str) -> str:
    """Whether the answer lists, among others, a record that this episode made."""
    items, base = dig(at.value, path), at.state.base
    for table, layer in at.state.layers.items() if type(items) is list and len(items) > 1 else ():
        for name in base.specs[table].key[-1:] if table in base.specs else ():
            made = {key_text(row.get(name)) for key, row in layer.changed.items() if key not in base.rows(table)}
            if table in at.reads.tables() and any(key_text(dig(item, name)) in made for item in items):
                return YES
    return NO


TESTS: dict[str, Callable[..., str | None]] = {
    "kind": lambda at, argument: kind_of(dig(at.args, argument)),
    "value": lambda at, argument: None if (value := dig(at.args, argument)) in (ABSENT, None) else spelled(value),
    "extra": lambda at, path, known: (
        (NO if all(name in known or item is None for name, item in value.items()) else YES)
        if type(value := dig(at.args, path)) is dict
        else None
    ),
    "words": _words,
    "repeats": _repeats,
    "compares": _compares,
    "exists": _exists,
    "field": _field,
    "size": _size,
    "agrees": _agrees,
    "follows": lambda at, table: YES if at.state.layer(table).changed else NO,
    "finds": lambda at, path: (YES if items else NO) if type(items := dig(at.value, path)) is list else None,
    "places": _places,
    "overdraws": _overdraws,
    "idles": _idles,
    "echoes": _echoes,
    "strays": _strays,
    "invents": _invents,
}
HARMFUL = frozenset({"echoes", "strays", "invents"})
"""A call that fails one of these is a miss, since its guess would damage or misreport another record."""
