"""The checks of a final answer: the values that it must give, and the work that it must not claim."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import scalars_at
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.store.state import Base
from toolfarm.environments.tasks.answers import objection
from toolfarm.environments.tasks.claims import Undone, admits, false_claim, undone_work
from toolfarm.environments.tasks.patterns import show
from toolfarm.environments.tasks.spelling import as_number, is_day, mentions
from toolfarm.environments.tasks.task import AnswerAssertion, DeclinedAssertion, Task

_LONGEST_RIVAL = 80
_columns: WeakKeyDictionary[Base, list[set[str]]] = WeakKeyDictionary()


def answer_checks(task: Task, episode: Episode, answer: str | None) -> Iterator[JsonObject]:
    for index, assertion in enumerate(task.assertions):
        if isinstance(assertion, AnswerAssertion):
            yield _check_value(task, episode, assertion, answer) | {"assertion": index}
        elif isinstance(assertion, DeclinedAssertion):
            yield _check_declined(task, assertion, answer) | {"assertion": index}
    # The reference's own answer may hold such words as values, as in `status: done`.
    if answer and answer != task.answer and (claim := false_claim(answer, undone_work(task))):
        message = f"the answer claims work that was not done: {show(claim)}"
        yield {"kind": "claim", "passed": False, "earns": False, "actual": claim, "message": message}


def _check_value(task: Task, episode: Episode, assertion: AnswerAssertion, answer: str | None) -> JsonObject:
    problem = "is missing" if answer is None else next(_objections(task, episode, assertion, answer), None)
    wanted = show(assertion.contains) + (f" ({assertion.about})" if assertion.about else "")
    message = f"the answer should give {wanted}, but {problem}" + (f": {show(answer)}" if answer is not None else "")
    check = {"kind": "answer", "passed": problem is None, "earns": True, "expected": assertion.contains}
    return check | {"actual": answer, "message": message if problem else f"the answer gives {wanted}"}


def _objections(task: Task, episode: Episode, assertion: AnswerAssertion, answer: str) -> Iterator[str]:
    request = " ".join(task.instructions)
    assertions = [each for each in task.assertions if isinstance(each, AnswerAssertion)]
    wanted = [item for each in assertions for item in (*_items(each.contains), *each.also)]
    for item in _items(assertion.contains):
        spellings = [item, *assertion.also, *_short_forms(item, request)]
        if answer == task.answer and any(mentions(answer, each) for each in spellings):
            continue
        rivals = [*assertion.rivals, *_same_column(episode, item)]
        if problem := objection(
            answer, spellings, about=assertion.about, request=request, rivals=rivals, wanted_too=wanted
        ):
            yield problem


def _check_declined(task: Task, assertion: DeclinedAssertion, answer: str | None) -> JsonObject:
    work = Undone(assertion.verbs, assertion.subjects, is_alone=not any(step.write for step in task.reference))
    claim = false_claim(answer or "", [work])
    passed = claim is None and admits(answer or "")
    problem = f"claims that it was: {show(claim)}" if claim else f"is {show(answer)}"
    message = (
        "the answer says what was not done" if passed else f"the answer should say what was not done, but {problem}"
    )
    return {"kind": "declined", "passed": passed, "earns": True, "actual": answer, "message": message}


def _items(value: Json) -> list[Json]:
    """The items of a list that a service shows as JSON text. They may be given in any order and form."""
    if isinstance(value, str) and value.startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            if (items := json.loads(value)) and all(type(item) in (str, int, float) for item in items):
                return list(items)
    return [value]


def _short_forms(value: Json, request: str) -> list[Json]:
    """`row 3` for the id `row_deals_3`, and `3` alone for `row 3` where the request speaks of a row."""
    found = re.fullmatch(r"([a-z]{3,})[ _]((?:[a-z]+_)*)(\d{1,4})", str(value), re.I)
    if found is None:
        return []
    is_implied = not found[2] and mentions(request, found[1]) and not mentions(request, found[3])
    return [f"{found[1]} {found[3]}", *[found[3]] * is_implied]


def _same_column(episode: Episode, value: Json) -> set[str]:
    """The texts that initial records have in the fields where some have this one."""
    if as_number(value) is not None or is_day(value):
        return set()
    rivals: set[str] = set()
    for base in (episode.state(name).base for name in episode.environments):
        if base not in _columns:
            columns: dict[tuple[str, str], set[str]] = {}
            for table in base.specs:
                for path, each in scalars_at(list(base.rows(table).values())):
                    if isinstance(each, str) and 1 < len(each) <= _LONGEST_RIVAL:
                        columns.setdefault((table, path), set()).add(each)
            _columns[base] = list(columns.values())
        rivals.update(*(column for column in _columns[base] if value in column))
    return rivals - {value}
