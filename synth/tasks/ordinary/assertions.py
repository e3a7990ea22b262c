"""Turn what a reference did into assertions that any valid route meets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import combinations

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.tasks.grading import Edit, edits_between
from toolfarm.environments.tasks.patterns import ANY, operator
from toolfarm.environments.tasks.task import RecordAssertion
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.values import at, folded, is_code, is_date, leaves, name_words, names_an_id, replaced
from toolfarm.synth.tasks.walks.execute import Execution, Turns, replaced_states
from toolfarm.synth.tasks.walks.walk import Move, Stuck

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")


def record_assertions(catalog: Catalog, execution: Execution, turns: Turns) -> list[RecordAssertion]:
    patterns = _Patterns(catalog, execution)
    touched = {(change.table, change.key) for change in execution.episode.history}
    assertions = []
    for turn, moves in enumerate(turns):
        found = [
            *map(patterns.assertion, edits_between(execution.diffs[turn - 1] if turn else [], execution.diffs[turn])),
            *_passed_through(moves, execution),
            *_left_alone(moves, touched),
        ]
        when = {"turn": turn} if turn < len(turns) - 1 else {}
        assertions += [RecordAssertion.model_validate(each | when) for each in found]
    return assertions


def loosened(assertion: RecordAssertion, field: str, given: set[str]) -> RecordAssertion:
    """The assertion with any value allowed in a field that another valid route fills otherwise."""
    path = (field,) if field in assertion.fields else tuple(field.split("."))
    try:
        expected = at(assertion.fields, path)
    except (LookupError, TypeError):
        raise Stuck("the outcome depends on the order of the steps") from None
    if not operator(expected) and any(
        folded(value) in given and len(folded(value)) > 2 for _, value in leaves(expected)
    ):
        raise Stuck("the outcome depends on the order of the steps")
    return assertion.model_copy(update={"fields": replaced(assertion.fields, path, ANY)})


def _passed_through(moves: list[Move], execution: Execution) -> Iterator[JsonObject]:
    for earlier, later in combinations([move for move in moves if move.is_goal], 2):
        for table, key, fields in replaced_states(earlier, later):
            is_old = any((c.table, c.key) == (table, key) for c in execution.answers[earlier].changes)
            known = {"key": key} if is_old and folded(key) not in execution.fresh else {}
            yield {"kind": "reached", "table": table, "fields": fields, **known}


def _left_alone(moves: list[Move], touched: set[tuple[str, str]]) -> Iterator[JsonObject]:
    """The records that a forbidden request was about."""
    refs = [found.ref for move in moves if move.answer.refused for found in move.founds() if found.is_id]
    for place in dict.fromkeys(ref.place for ref in refs):
        if place is not None and place not in touched:
            yield {"kind": "kept", "table": place[0], "key": place[1]}


class _Patterns:
    def __init__(self, catalog: Catalog, execution: Execution) -> None:
        self.given = execution.given
        self.specs = {
            name: spec
            for environment in execution.episode.environments
            for name, spec in catalog.farm.environment(environment).model.tables.items()
        }
        self.names = {text: f"id{number}" for number, text in enumerate(execution.fresh, 1)}
        self.made = {(c.table, c.key) for c in execution.episode.history if c.before is None}
        quotable = sorted((text for text in self.names if len(text) >= 2), key=len, reverse=True)
        self.quoted = re.compile(rf"(?<![\w.:-])({'|'.join(map(re.escape, quotable))})(?![\w-]|[.:]\d)", re.IGNORECASE)
        self.quotes = bool(quotable)
        self.unasked: dict[tuple[str, str], set[tuple[str, ...]]] = {}
        for move, answer in execution.answers.items():
            for change in answer.changes if move.is_goal else ():
                omitted = {name_words(name) for name in move.action.parameters if name not in move.sample.arguments}
                self.unasked.setdefault((change.table, change.key), omitted)

    def assertion(self, edit: Edit) -> JsonObject:
        base = {"kind": edit.kind, "table": edit.table}
        key_fields = self.specs[edit.table].key
        if edit.kind == "created":
            fields = {
                name: self._new_key(edit, name) if name in key_fields else self._whole(value, name)
                for name, value in edit.row.items()
                if not self._is_free(edit, name)
            }
            return base | {"fields": fields}
        fields = self._changed(edit.before, edit.after, "") if edit.kind == "updated" else {}
        if (edit.table, edit.key) in self.made and key_fields:
            return base | {"fields": {name: self._new_key(edit, name) for name in key_fields} | fields}
        return base | {"key": edit.key, "fields": fields}

    def _is_free(self, edit: Edit, name: str) -> bool:
        """Whether a new record's field is one that the request leaves to the agent."""
        value, place = edit.row[name], (edit.table, edit.key)
        if name in self.specs[edit.table].key or any(folded(part) in self.given for _, part in leaves(value)):
            return False
        # A parameter that was left out may have another name that was given, so only a plain default is free.
        is_default = not (is_code(value) or is_date(value))
        return value in (None, "", [], {}) or (is_default and name_words(name) in self.unasked.get(place, ()))

    def _new_key(self, edit: Edit, name: str) -> Json:
        value = edit.row.get(name)
        if folded(value) in self.names:
            return {"$new": self.names[folded(value)]}
        is_made_up = type(value) is int or len(self.specs[edit.table].key) == 1
        return ANY if is_made_up and folded(value) not in self.given else self._whole(value, name)

    def _changed(self, before: Json, after: Json, name: str) -> Json:
        if isinstance(before, list) and isinstance(after, list):
            return [part if part in before else self._whole(part, name) for part in after]
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return self._whole(after, name)
        keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
        if any(folded(key) in self.names for key in keys):
            return {"$values": self._changed(list(before.values()), list(after.values()), name)}
        return {key: self._changed(before.get(key), after.get(key), key) for key in keys}

    def _whole(self, value: Json, name: str) -> Json:
        if isinstance(value, dict):
            if any(folded(key) in self.names for key in value):
                return {"$values": [self._whole(part, name) for part in value.values()]}
            return {key: self._whole(part, key) for key, part in value.items()}
        if isinstance(value, list):
            return [self._whole(part, name) for part in value]
        if value is None or isinstance(value, bool):
            return value
        text = folded(value)
        if text in self.names and (len(text) >= 4 or names_an_id((name,)) or text not in self.given):
            return ANY if is_date(value) else {"$new": self.names[text]}
        if not isinstance(value, str):
            return value
        if _MOMENT.match(value) and not any(is_date(each) and each[:10] == text[:10] for each in self.given):
            return ANY
        parts = self.quoted.split(value) if self.quotes else [value]
        if len(parts) == 1:
            return value
        slots = [{"$new": self.names[folded(part)]} if index % 2 else part for index, part in enumerate(parts)]
        return {"$text": [slot for slot in slots if slot != ""]}
