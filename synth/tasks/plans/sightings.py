"""Whether a result shows a fact about a record. This goes by the result's values, whatever its rule looks like."""

from __future__ import annotations

import re
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.values import folded, is_code, leaves, name_words


@dataclass(frozen=True, slots=True)
class Sought:
    """A fact, with what it takes to recognise its record."""

    environment: str
    table: str
    name: str
    values: tuple[str, ...]
    """The value, and for a reference the title of what it refers to."""
    marks: frozenset[str]
    """Values that only this record of its table has."""
    keys: frozenset[tuple[str, str]]
    """The names and values of its key, where no value is a mark."""
    owners: frozenset[str]
    """The keys of the records that it refers to. A call that asks for one of them may list it without its own."""
    is_renamed: bool
    """Whether a result may show it under another name."""
    title: str = ""
    """For the id of a record that the request names, the name. The id is no use to an agent without it."""


def is_distinctive(text: str) -> bool:
    """Whether a value is unlikely to stand in a text by chance."""
    return len(text) >= 4 and (not text.replace(".", "").isdigit() or len(text) >= 6)


def occurs(value: str, text: str) -> bool:
    return value in text and re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text) is not None


def field_name(path: str) -> str:
    return " ".join(name_words(path.rpartition(".")[2]))


@dataclass(slots=True)
class _Object:
    own: set[str]
    own_pairs: set[tuple[str, str]]
    values: set[str]
    """At any depth."""
    pairs: set[tuple[str, str]]


class Sighting:
    """One result, taken apart."""

    def __init__(self, action: Action, arguments: JsonObject, value: Json) -> None:
        self.environment, self._tables = action.environment, action.operation.reads
        self._objects: list[_Object] = []
        self._given = {folded(each) for _, each in leaves(arguments)}
        self._root = self._read(value, "")
        self.values = self._root.values
        self.text = "\n".join(self.values)
        self._by_value: dict[str, list[_Object]] = {}
        for each in self._objects:
            for text in each.own:
                self._by_value.setdefault(text, []).append(each)

    def gives(self, value: str) -> bool:
        return value in self.values or (is_distinctive(value) and occurs(value, self.text))

    def shows(self, fact: Sought, *, is_its_own: bool = False) -> bool:
        """`is_its_own` says that the call asked for this very record, whose result need not say which it is."""
        if fact.environment != self.environment:
            return False
        if fact.title and not any(word in self.text or word in " ".join(self._given) for word in fact.title.split()):
            return False
        value = fact.values[0]
        if value in fact.marks and (value in self.values or (" " in value and occurs(value, self.text))):
            return True
        objects = [each for mark in fact.marks for each in self._by_value.get(mark, ())]
        if fact.keys:
            pairs = {pair for pair in fact.keys if pair[1] not in self._given} or fact.keys
            objects += [each for each in self._by_value.get(min(pairs)[1], ()) if pairs <= each.own_pairs]
        is_listed = fact.table in self._tables and not self._given.isdisjoint(fact.owners)
        if is_listed and (value in fact.owners & self._given or (fact.name, value) in self._root.pairs):
            return True
        if is_its_own and len(self._root.values) > 1:
            objects.append(self._root)
        return any(self._holds(each, fact) for each in objects)

    def _holds(self, found: _Object, fact: Sought) -> bool:
        value = fact.values[0]
        if not value or (fact.name, value) in found.pairs:
            return True  # Services leave out what is empty.
        is_loose = fact.is_renamed or is_distinctive(value) or is_code(value)
        return is_loose and any(each in found.values or each in self._given for each in fact.values)

    def _read(self, value: Json, name: str) -> _Object:
        found = _Object(set(), set(), set(), set())
        if type(value) is dict:
            parts = [(field_name(key), part) for key, part in value.items()]
            found.values.update(map(folded, value))  # An object may go by ids.
            self._objects.append(found)
        elif type(value) is list:
            parts = [(name, part) for part in value]
        else:
            parts = [(name, value)]
        for key, part in parts:
            if type(part) in (dict, list):
                inner = self._read(part, key)
                found.values |= inner.values
                found.pairs |= inner.pairs
                if key in ("cells", "fields", "properties", "attributes", "name"):
                    found.own |= inner.own
            elif part is not None:
                found.own.add(text := folded(part))
                found.own_pairs.add((key, text))
        found.values |= found.own
        found.pairs |= found.own_pairs
        return found
