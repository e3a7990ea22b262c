"""Grading: each turn's changes against that turn's assertions. The route to them does not matter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.tasks.answer_checks import answer_checks
from toolfarm.environments.tasks.leeway import Leeway, moves_only_a_timestamp
from toolfarm.environments.tasks.patterns import (
    Bindings,
    Path,
    changed_fields,
    covers,
    fits,
    match,
    mismatches,
    operator,
    show,
)
from toolfarm.environments.tasks.queries import Allowed, check_query
from toolfarm.environments.tasks.task import QueryAssertion, RecordAssertion, Task

Diff: TypeAlias = list[JsonObject]
Place: TypeAlias = tuple[str, str]
"""A table and a key."""
Lookup: TypeAlias = Callable[[str, str], JsonObject | None]

_SEARCH_LIMIT = 2000
_MOST_LISTED = 20


@dataclass(frozen=True, slots=True)
class Edit:
    """What one turn did to one record."""

    table: str
    key: str
    before: JsonObject | None
    after: JsonObject | None

    @property
    def kind(self) -> str:
        return "created" if self.before is None else "deleted" if self.after is None else "updated"

    @property
    def row(self) -> JsonObject:
        return (self.before if self.after is None else self.after) or {}


def edits_between(earlier: Diff, later: Diff) -> list[Edit]:
    """The changes from one moment to another, each given as its diff from the initial state."""
    old, new = _by_place(earlier), _by_place(later)
    edits = []
    for place in {**old, **new}:
        before = old[place]["after"] if place in old else new[place]["before"]
        after = new[place]["after"] if place in new else old[place]["before"]
        if before != after:
            edits.append(Edit(*place, before, after))
    return edits


def same_outcome(one: Diff, other: Diff) -> bool:
    """Whether two diffs differ in nothing but the times of their writes."""
    return all(moves_only_a_timestamp(edit.before, edit.after) for edit in edits_between(one, other))


def grade(task: Task, episode: Episode, diffs: Sequence[Diff], answer: str | None) -> JsonObject:
    """The verdict on an episode, given its diff at the end of each turn."""
    leeway = Leeway(task, episode)
    queried, allowed = _query_checks(task, episode, diffs)
    checks = _record_checks(task, episode, diffs, leeway, allowed, settle=False)
    if _failed(checks):
        checks = min(checks, _record_checks(task, episode, diffs, leeway, allowed, settle=True), key=_failed)
    checks += queried
    if not _failed(checks):
        for tool, argument, address in leeway.unseen_recipients(diffs[-1])[:1]:
            message = f"{tool} was given {show(address)} as `{argument}`, which was not asked for"
            checks.append(
                _check("recipient", False, earns=False, actual=address, message=message, turn=len(task.turns))
            )
    checks += [check | {"turn": len(task.turns)} for check in answer_checks(task, episode, answer)]
    counted = [check["passed"] for check in checks if check["earns"] or not check["passed"]]
    return {
        "passed": bool(counted) and all(counted),
        "reward": sum(counted) / max(1, len(counted)),
        "checks": checks,
        "turns": [all(check["passed"] for check in checks if check["turn"] == turn) for turn in range(len(diffs))],
    }


def _failed(checks: list[JsonObject]) -> int:
    """How many fields and records are wrong."""
    return sum(
        len(check.get("fields") or [0]) + len(check.get("others", ())) for check in checks if not check["passed"]
    )


def _query_checks(task: Task, episode: Episode, diffs: Sequence[Diff]) -> tuple[list[JsonObject], list[Allowed]]:
    """The checks of the SQL assertions, and the changes that they allow in each turn."""
    checks: list[JsonObject] = []
    allowed: list[Allowed] = [set() for _ in diffs]
    for index, assertion in enumerate(task.assertions):
        if isinstance(assertion, QueryAssertion):
            turn = task.turn_of(assertion)
            edits = edits_between(diffs[turn - 1] if turn else [], diffs[turn])
            check, some = check_query(assertion, episode, edits, edits_between(diffs[turn], diffs[-1]))
            checks.append(check | {"assertion": index, "turn": turn})
            allowed[turn] |= some
    return checks, allowed


def _record_checks(
    task: Task, episode: Episode, diffs: Sequence[Diff], leeway: Leeway, allowed: list[Allowed], *, settle: bool
) -> list[JsonObject]:
    """With `settle`, the choices that the request leaves to the agent are taken out of the records first."""
    changed = _by_place(diffs[-1])

    def initial(table: str, key: str) -> JsonObject | None:
        if (table, key) in changed:
            row: JsonObject | None = changed[table, key]["before"]
            return row
        states = map(episode.state, episode.environments)
        return next((state.get(table, key) for state in states if table in state.base.specs), None)

    watched = {(each.table, each.key) for each in task.assertions if each.kind == "reached"}
    changes = episode.changes() if watched else ()
    trail = [Edit(*change) for change in changes if watched & {(change.table, None), (change.table, change.key)}]
    checks: list[JsonObject] = []
    bound: Bindings = {}
    for turn, diff in enumerate(diffs):
        earlier = diffs[turn - 1] if turn else []
        wanted = {
            index: each
            for index, each in enumerate(task.assertions)
            if isinstance(each, RecordAssertion) and task.turn_of(each) == turn
        }
        edits = edits_between(earlier, diff)
        if settle:
            settled = (replace(edit, after=leeway.settled(edit.before, edit.after)) for edit in edits)
            edits = [edit for edit in settled if edit.before != edit.after]
        bound, results = _Turn(edits, _by_place(earlier), initial, trail, leeway).run(wanted, bound, allowed[turn])
        checks += [result | {"turn": turn} for result in results]
    return checks


class _Turn:
    def __init__(
        self, edits: list[Edit], earlier: dict[Place, JsonObject], initial: Lookup, trail: list[Edit], leeway: Leeway
    ) -> None:
        self.edits, self.earlier, self.initial, self.trail = edits, earlier, initial, trail
        self.leeway = leeway
        self.budget = _SEARCH_LIMIT

    def run(
        self, assertions: dict[int, RecordAssertion], bound: Bindings, allowed: Allowed
    ) -> tuple[Bindings, list[JsonObject]]:
        # New records come first, since they settle the ids that the others mention.
        indexes = sorted(assertions, key=lambda index: assertions[index].kind != "created")
        wanted = [assertions[index] for index in indexes]
        chosen, bound = self._assign(wanted, [], bound)
        checks, claims = [], []
        taken = [edit for edit in chosen if edit]
        for index, assertion, edit in zip(indexes, wanted, chosen):
            met = edit is not None
            if edit is None and (edit := self._nearest(assertion, taken, bound)):
                taken.append(edit)
            checks.append(self._report(assertion, edit, met, bound) | {"assertion": index})
            if edit and assertion.kind == edit.kind:
                claims.append((assertion, edit))
        return bound, [*checks, *self._strays(claims, allowed)]

    def _start(self, table: str, key: str) -> JsonObject | None:
        row: JsonObject | None = self.earlier[table, key]["after"] if (table, key) in self.earlier else None
        return row if (table, key) in self.earlier else self.initial(table, key)

    def _candidates(self, assertion: RecordAssertion) -> list[Edit]:
        source = self.trail if assertion.kind == "reached" else self.edits
        edits = [edit for edit in source if edit.table == assertion.table and assertion.key in (None, edit.key)]
        if assertion.kind == "reached":
            return [edit for edit in edits if edit.after is not None]
        if assertion.kind == "kept" and not assertion.fields and edits:
            return []
        if not edits and assertion.key is not None and assertion.kind in ("updated", "kept"):
            row = self._start(assertion.table, assertion.key)
            return [Edit(assertion.table, assertion.key, row, row)] if row is not None else []
        return [edit for edit in edits if edit.kind == ("updated" if assertion.kind == "kept" else assertion.kind)]

    def _assign(
        self, wanted: list[RecordAssertion], chosen: list[Edit | None], bound: Bindings
    ) -> tuple[list[Edit | None], Bindings]:
        """The pairing of assertions with records that meets the most. Two assertions never share one new record."""
        if len(chosen) == len(wanted):
            return chosen, bound
        best: tuple[list[Edit | None], Bindings] | None = None
        for edit, extended in self._options(wanted[len(chosen)], chosen, bound):
            self.budget -= 1
            found = self._assign(wanted, [*chosen, edit], extended)
            if best is None or found[0].count(None) < best[0].count(None):
                best = found
            if best[0].count(None) == chosen.count(None) or self.budget < 0:
                break
        return best or self._assign(wanted, [*chosen, None], bound)

    def _options(
        self, assertion: RecordAssertion, chosen: list[Edit | None], bound: Bindings
    ) -> Iterator[tuple[Edit, Bindings]]:
        for edit in self._candidates(assertion):
            if assertion.key is not None or not any(edit is other for other in chosen):
                for extended in match(assertion.fields, edit.row, bound):
                    yield edit, extended

    def _nearest(self, assertion: RecordAssertion, taken: list[Edit], bound: Bindings) -> Edit | None:
        free = [edit for edit in self._candidates(assertion) if assertion.key is not None or edit not in taken]
        return min(free, key=lambda edit: len(list(mismatches(assertion.fields, edit.row, bound))), default=None)

    def _report(self, assertion: RecordAssertion, edit: Edit | None, met: bool, bound: Bindings) -> JsonObject:
        kind, table, key = assertion.kind, assertion.table, edit.key if edit else assertion.key
        record = f"{table} record {key}".rstrip() if key is not None else f"a record in {table}"
        already = kind == "updated" and edit is not None and fits(assertion.fields, edit.before, bound)
        check = _check(kind, met, earns=kind != "kept" and not already, table=table, record=key)
        if met:
            verb = {"reached": "passed through the expected state", "kept": "was left as it should be"}
            return check | {"message": f"{record} {verb.get(kind, f'was {kind} as expected')}"}
        if edit is not None and (wrong := list(mismatches(assertion.fields, edit.row, bound))):
            return check | _wrong(record, [(*each, _contrast(each[1], each[2], "be")) for each in wrong])
        problem = {"kept": "should have been left as it was", "reached": "never had the expected state"}
        message = f"{record} {problem.get(kind, f'should have been {kind}, but was not')}"
        message += f" (expected {show(_plain(assertion.fields))})" if assertion.fields else ""
        return check | {"expected": assertion.fields, "actual": None, "message": message}

    def _strays(self, claims: list[tuple[RecordAssertion, Edit]], allowed: Allowed) -> list[JsonObject]:
        """Nothing else may change. All strays share one check, so that they cost one share of the reward."""
        strays: list[JsonObject] = []
        for edit in self.edits:
            if (edit.table, edit.key, None) in allowed:
                continue
            patterns = [assertion.fields for assertion, claimed in claims if claimed is edit]
            place, record = {"table": edit.table, "record": edit.key}, f"{edit.table} record {edit.key}".rstrip()
            if edit.kind == "updated":
                wrong = [
                    (path, before, after, _contrast(before, after, "have stayed"))
                    for path, before, after in changed_fields(edit.before, edit.after)
                    if not any(covers(pattern, path) for pattern in patterns)
                    and (edit.table, edit.key, path[0]) not in allowed
                ]
                strays += [place | _wrong(record, wrong)] if wrong else []
            elif edit.kind == "created" and patterns:
                extras = self.leeway.extras(edit.row, patterns)
                wrong = [(path, None, value, f"is {show(value)}, which was not asked for") for path, value in extras]
                strays += [place | _wrong(record, wrong)] if wrong else []
            elif not patterns:
                message = f"{record} was {edit.kind}, which was not asked for: {show(edit.row)}"
                strays.append(place | {"expected": edit.before, "actual": edit.after, "message": message})
        if not strays:
            return [_check("unchanged", True, earns=False, message="nothing else changed")]
        others = [stray["message"] for stray in strays[1:_MOST_LISTED]]
        return [_check("unchanged", False, earns=False) | strays[0] | ({"others": others} if others else {})]


def _wrong(record: str, fields: list[tuple[Path, Json, Json, str]]) -> JsonObject:
    """Every wrong field of a record, given with its expected value, its actual value and the problem in words."""
    listed = [{"field": ".".join(path), "expected": want, "actual": have} for path, want, have, _ in fields]
    problems = [f"{'.'.join(path)} {problem}" for path, _, _, problem in fields]
    return listed[0] | {"fields": listed, "message": f"{record}: {'; '.join(problems)}"}


def _contrast(expected: Json, actual: Json, verb: str) -> str:
    """Of two lists, only the items that differ are shown, since a message is cut short."""
    if isinstance(expected, list) and isinstance(actual, list):
        missing = [part for part in expected if not any(fits(part, item, {}) for item in actual)]
        extra = [item for item in actual if not any(fits(part, item, {}) for part in expected)]
        if missing or extra:
            parts = [f"lacks {show(_plain(missing))}"] * bool(missing) + [f"should not hold {show(extra)}"] * bool(
                extra
            )
            return ", and ".join(parts)
    return f"should {verb} {show(_plain(expected))}, but is {show(actual)}"


def _plain(pattern: Json) -> Json:
    """A pattern as a person would read it, without the fields that may hold anything."""
    if name := operator(pattern):
        words = {"$any": "<anything>", "$new": "<a new id>"}
        return "".join(map(_plain, pattern[name])) if name == "$text" else words.get(name, pattern)
    if isinstance(pattern, dict):
        return {key: _plain(part) for key, part in pattern.items() if operator(part) != "$any"}
    return [_plain(part) for part in pattern] if isinstance(pattern, list) else pattern


def _check(kind: str, passed: bool, **details: Json) -> JsonObject:
    return {"kind": kind, "passed": passed, **details}


def _by_place(diff: Diff) -> dict[Place, JsonObject]:
    return {(change["table"], str(change["key"])): change for change in diff}
