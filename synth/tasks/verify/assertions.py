"""Turn what a reference did into assertions that any valid route meets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.model.model import Answer
from toolfarm.environments.store.state import TableSpec
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.grading import Edit
from toolfarm.environments.tasks.patterns import ANY, operator
from toolfarm.environments.tasks.task import RecordAssertion, Task
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.recorded import fresh_values
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import at, folded, is_code, is_date, leaves, name_words, names_an_id, replaced, unpack

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_MOST_LOOSENED = 24
_ORDER = "the outcome depends on the order of the steps"


def for_another_route(task: Task, attempt: Attempt, given: set[str]) -> Task:
    """The task, no longer grading the derived fields that came out otherwise in this other valid solution."""
    for _ in range(_MOST_LOOSENED):
        attempt.task = task.model_copy(update={"seed": attempt.task.seed})
        failed = [check for check in attempt.grade(task.answer)["checks"] if not check["passed"]]
        if not failed:
            return task
        assertions = list(task.assertions)
        for check in failed:
            assertion = assertions[check["assertion"]] if "assertion" in check and "field" in check else None
            if not isinstance(assertion, RecordAssertion):
                raise Stuck(_ORDER, check["message"])
            assertions[check["assertion"]] = _loosened(assertion, check, given)
        task = task.model_copy(update={"assertions": assertions})
    raise Stuck(_ORDER)


def _loosened(assertion: RecordAssertion, check: JsonObject, given: set[str]) -> RecordAssertion:
    path = (check["field"],) if check["field"] in assertion.fields else tuple(check["field"].split("."))
    try:
        expected = at(assertion.fields, path)
    except (LookupError, TypeError):
        raise Stuck(_ORDER, check["message"]) from None
    texts = [folded(value) for _, value in leaves(expected)]
    if "$contains" in repr(expected) or (not operator(expected) and any(len(t) > 2 and t in given for t in texts)):
        raise Stuck(_ORDER, check["message"])
    return assertion.model_copy(update={"fields": replaced(assertion.fields, path, ANY)})


class Patterns:
    """Says what each changed record has to hold, given the calls of one solution.

    `prose` has the texts that the agent words for itself, each with the facts that it has to state.
    """

    def __init__(
        self,
        specs: Mapping[str, TableSpec],
        calls: Iterable[tuple[Action, JsonObject, Answer]],
        prose: Mapping[str, list[Json]] | None = None,
    ) -> None:
        self.specs, self.prose = specs, prose or {}
        self.given: set[str] = set()
        """The values that the writes were given, other than made-up ones."""
        self.names: dict[str, str] = {}
        self.made: set[tuple[str, str]] = set()
        self.unasked: dict[tuple[str, str], set[tuple[str, ...]]] = {}
        for action, arguments, answer in (call for call in calls if call[0].operation.writes):
            inner = unpack(arguments)[0]
            self.given |= {folded(value) for _, value in leaves(inner)} - self.names.keys()
            for text in sorted(fresh_values(answer, inner)):
                self.names.setdefault(text, f"id{len(self.names) + 1}")
            omitted = {name_words(name) for name in action.parameters if name not in inner}
            for change in answer.changes:
                self.unasked.setdefault((change.table, change.key), omitted)
                self.made |= {(change.table, change.key)} if change.before is None else set()
        quotable = sorted((text for text in self.names if len(text) >= 2), key=len, reverse=True)
        self.quoted = re.compile(rf"(?<![\w.:-])({'|'.join(map(re.escape, quotable))})(?![\w-]|[.:]\d)", re.IGNORECASE)
        self.quotes = bool(quotable)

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
        if value in self.prose:
            return {"$contains": [self._fact(fact) for fact in self.prose[value]]}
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

    def _fact(self, fact: Json) -> Json:
        if isinstance(fact, dict | list):
            return {k: self._fact(v) for k, v in fact.items()} if isinstance(fact, dict) else [*map(self._fact, fact)]
        return {"$new": self.names[folded(fact)]} if folded(fact) in self.names and not is_date(fact) else fact
