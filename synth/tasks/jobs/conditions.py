"""The conditions that tell a scope's records apart, as tests and as code."""

from __future__ import annotations

import math
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise

from toolfarm.common.values import Json, is_number
from toolfarm.environments.rules.functions import total
from toolfarm.synth.tasks.jobs.code import constant, trap
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.profile.profile import Field
from toolfarm.synth.tasks.profile.records import Flat, members
from toolfarm.synth.tasks.values import folded
from toolfarm.synth.tasks.wording.meaning import Test

_WEIGHTY = {"urgent": 2, "critical": 2, "high": 1, "blocker": 2, "vip": 1, "security": 1, "bug": 1, "low": -1}
_WEIGHTY |= {"minor": -1, "trivial": -1, "duplicate": -1, "wontfix": -1, "stale": -1, "question": -1}
_PLAIN_WORDS = frozenset(
    re.findall(
        r"\w+",
        """about after again before cannot could does down every from post some that this when where will with
        data plan page monday tuesday wednesday thursday friday saturday sunday today midnight""",
    )
)


def leaning_of(value: Json) -> int:
    return _WEIGHTY.get(folded(value), 0)


def amount(held: Json) -> float | None:
    """A number, or the total of a list of them."""
    numbers = [total("number")(each) for each in members(held)]
    return round(sum(numbers), 2) if numbers and all(map(is_number, numbers)) else None


def holds(test: Test, flat: Flat) -> bool:
    held = flat.get(test.path)
    first: Json = test.values[0] if test.values else None
    if test.relation in ("above", "below"):
        number = amount(held)
        return number is not None and bool(number > first if test.relation == "above" else number < first)
    if test.relation in ("before", "after"):
        return type(held) is str and bool(held) and (held[:10] < first) == (test.relation == "before")
    if test.relation == "mentions":
        return folded(first) in folded(held or "")
    return any(each in test.values for each in members(held))


def passing(rows: dict[str, Flat], *tests: Test) -> dict[str, Flat]:
    return {key: flat for key, flat in rows.items() if all(holds(test, flat) for test in tests)}


def measure(scope: Scope, path: str, variable: str | None = None) -> str:
    """The code of a field as a number, if it is an amount."""
    code, values = scope.get(path, variable), [flat.get(path) for flat in scope.rows.values()]
    if scope.table.fields[path].role != "amount":
        return code
    return f"sum({code})" if list in map(type, values) else f"number({code})" if str in map(type, values) else code


def code_of(scope: Scope, test: Test, variable: str | None = None) -> str:
    held, first = measure(scope, test.path, variable), constant(test.values[0])
    if test.relation in ("above", "below"):
        sign = ">" if test.relation == "above" else "<"
        is_met = any(amount(flat.get(test.path)) == test.values[0] for flat in scope.rows.values())
        limit = f"{held} {sign} {first}"
        return (
            trap(f"takes in a {test.field.label} that is exactly at the limit", limit, f"{held} {sign}= {first}")
            if is_met
            else limit
        )
    if test.relation in ("before", "after"):
        return f"{held} {'<' if test.relation == 'before' else '>'} {first}"
    if test.relation in ("mentions", "has"):
        return f"{'mentions' if test.relation == 'mentions' else 'holds'}({held}, {first})"
    return f"{held} == {first}" if len(test.values) == 1 else f"{held} in {constant(test.values)}"


def required(scope: Scope, test: Test, variable: str | None = None) -> str:
    """The test's code, with the trap of ignoring it."""
    return trap(f"ignores the condition on the {test.field.label}", code_of(scope, test, variable))


def excluded(scope: Scope, test: Test, variable: str | None = None) -> str:
    return trap("overlooks the exception", f"not ({code_of(scope, test, variable)})")


def within(scope: Scope, live: Test | None, variable: str | None = None) -> str:
    """The first test of a scan, which says what an agent has to list. A subject's records are opened one by one."""
    tests = scope.membership(variable)
    status = [required(scope, live, variable)] if live else []
    if live and len(live.values) > 1:
        usual = Counter(flat[live.path] for flat in passing(scope.rows, live).values()).most_common(1)[0][0]
        status = [
            trap(
                f"covers only one {live.field.label}",
                status[0],
                code_of(scope, replace(live, values=(usual,)), variable),
            )
        ]
    for path in listings(scope):
        usual = Counter(flat[path] for flat in scope.rows.values()).most_common(1)[0][0]
        tests.append(trap("looks in only one list", "True", f"{scope.get(path, variable)} == {constant(usual)}"))
    if scope.subject is not None:
        return " and ".join([f"({' and '.join(tests)})" if len(tests) > 1 else tests[0], *status])
    tests += status
    return f"({' and '.join(tests)})" if len(tests) > 1 else tests[0] if tests else "True"


def listings(scope: Scope) -> list[str]:
    """The field, if there is one, by which the scope is split over several listings, such as a calendar's id."""
    reads = [read for read in scope.world.profile.reads if read.table == scope.kind]
    shared = (
        [path for path in reads[0].copies.values() if all(path in each.copies.values() for each in reads)]
        if reads
        else []
    )
    columns = {path: {repr(flat.get(path)) for flat in scope.rows.values()} for path in shared}
    return [path for path, values in columns.items() if 1 < len(values) <= len(scope.rows) / 2][:1]


def distinguishing(scope: Scope, rows: dict[str, Flat], skipped: Iterable[str], draw: random.Random) -> list[Test]:
    """Tests that some of the rows pass and some fail, in a random order in which each field is as likely as another."""
    ignored = {*skipped, *(test.path for test in scope.anchor), scope.status}
    ranked = []
    for path, field in scope.table.fields.items():
        values = [flat.get(path) for flat in rows.values()]
        is_the_subject = scope.subject is not None and path.startswith(f"{scope.subject.path}.")
        is_patchy = field.role == "amount" and None in values
        if path not in ignored and not is_the_subject and not is_patchy:
            tests = [test for test in tests_of(path, field, values) if 0 < len(passing(rows, test)) < len(rows)]
            weight = (0.3 if field.role == "title" else 1) / max(1, len(tests))
            ranked += [(draw.random() ** (1 / weight), test) for test in tests]
    return [test for _, test in sorted(ranked, key=lambda pair: -pair[0])]


def tests_of(path: str, field: Field, values: list[Json]) -> Iterator[Test]:
    if field.role == "amount":
        numbers = sorted({number for value in values if (number := amount(value)) is not None})
        for limit in dict.fromkeys(each for pair in pairwise(numbers) for each in _round_numbers(*pair)):
            yield Test(path, field, "above", (limit,), 1)
            yield from [Test(path, field, "below", (limit,), -1)] * (limit > 1)
    elif field.role == "date":
        days = sorted({date.fromisoformat(value[:10]) for value in values if type(value) is str and value})
        # No record is on the day itself, so that nobody has to wonder whether "before" includes it.
        for first, last in (pair for pair in pairwise(days) if (pair[1] - pair[0]).days > 1):
            month = last.replace(day=1)
            middle = (month if first < month < last else first + timedelta((last - first).days // 2)).isoformat()
            is_a_deadline = not field.label.startswith("creat")
            yield Test(path, field, "before", (middle,), int(is_a_deadline))
            yield Test(path, field, "after", (middle,), -1 if is_a_deadline else 1)
    elif field.role == "title":
        texts = [folded(value) for value in values if value]
        # A title mostly opens or ends with what it is about.
        counts = dict.fromkeys(word for text in texts for word in re.findall(r"^[a-z]{4,}\b|\b[a-z]{4,}$", text))
        for word in counts:
            whole = [text for text in texts if re.search(rf"\b{word}\b", text)]
            is_a_noun = word not in _PLAIN_WORDS and not word.endswith(("ed", "ing", "s", "ly"))
            if is_a_noun and 1 < len(whole) == sum(word[:-1] in text for text in texts):
                spellings = [found[0] for text in values if (found := re.search(word, str(text), re.IGNORECASE))]
                yield Test(path, field, "mentions", (max(spellings),))
    elif field.role in ("category", "person", "tags") or (field.role == "email" and list in map(type, values)):
        for value in dict.fromkeys(each for held in values for each in members(held) if type(each) is str):
            if field.role == "person" and re.match(r"\w\. ", value):
                continue  # A name with an initial could be anyone's whose first name begins so.
            yield Test(path, field, "has" if list in map(type, values) else "is", (value,), leaning_of(value))


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """The roundest number between two, and the lower one if it is round itself."""
    for power in range(math.ceil(math.log10(max(high, 1))), -1, -1):
        for step in (10**power, 5 * 10**power // 10 or 1):
            if low <= (limit := math.ceil(low / step) * step) < high:
                yield limit
                return
