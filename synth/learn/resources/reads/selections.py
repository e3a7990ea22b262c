"""Fit a listing: which records it shows, in which order, and which page of them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from toolfarm.common.values import ABSENT, Json, Path, key_text
from toolfarm.environments.rules.compiler import Expression, expression
from toolfarm.environments.rules.syntax import (
    SPREAD,
    TRUE,
    Node,
    arguments_used,
    call,
    get,
    join,
    lit,
    rewrite,
    var,
    walk,
)
from toolfarm.environments.store.state import Key
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.lookups import Link, afterwards, is_implied, members, value_of
from toolfarm.synth.learn.resources.reads.filters import EACH, WILDCARDS, Fields, argument_tests, fixed_tests
from toolfarm.synth.learn.resources.reads.orders import ROWS, Listing, Paging, find_orders, find_pagings, ordered
from toolfarm.synth.learn.resources.schema import Place, Resource, Service, Tool, argument, given, value_at
from toolfarm.synth.learn.resources.structure.roles import shown_at
from toolfarm.synth.learn.resources.values.forms import SAMPLES, Form
from toolfarm.synth.learn.resources.values.questions import is_choice
from toolfarm.synth.learn.resources.world import evaluate, targets
from toolfarm.synth.learn.resources.writes.history import History

_ROWS_TESTED = 3000
"""Records over all the calls that a listing is fitted to."""
_TESTS_KEPT = 24


@dataclass
class Selection:
    rows: Node
    """All that match."""
    order: Node
    """Those of `found`, in order."""
    page: Node
    """Those of `found` that one call shows."""
    paging: Paging
    unexplained: list[Path]
    """The arguments for which it has no use."""
    is_right: dict[Event, bool]
    """For each call that it was fitted to."""


@dataclass
class _Test:
    node: Node
    cost: float
    passed: list[int]
    """For each call, a bit for each record that passes."""


@dataclass
class _Slot:
    """At most one test applies to the calls that meet a condition."""

    exempt: Node | None
    tests: list[_Test]
    path: Path = ()


def fit_selection(
    service: Service,
    history: History,
    below: Sequence[Link],
    tool: Tool,
    resource: Resource,
    shown: Mapping[Event, list[Key]],
) -> Selection:
    source: Node = ("rows", "db", resource.name)
    consumed: set[Path] = set()
    if tool.members is not None and tool.members[1].target is resource:
        parent, column = tool.members
        owner = (
            "row",
            "db",
            parent.resource.name,
            *(call("get", var(parent.name), lit(n)) for n in parent.resource.key),
        )
        source = members(parent.resource, column, owner if tool.op.writes else var(parent.name))
        consumed = {parent.argument, *parent.scope.values()}
    plain, source = source, _with_totals(resource, source)
    listings = _listings(history, resource, source, shown, is_members=plain[0] != "rows")
    orders, choosers = find_orders(tool, resource, listings)
    pagings = find_pagings(tool, listings)
    paths = [path for path in tool.arguments if path not in consumed | choosers and not (consumed and tool.op.writes)]
    paths = [
        path for path in paths if not any(len(other) > len(path) and other[: len(path)] == path for other in paths)
    ]
    slots = list(_slots(tool, Fields(resource, below), listings, [p for p in paths if p not in pagings[0].arguments]))
    search = _Search(listings, slots, orders, pagings)
    search.run()
    tests = [
        test.node if slot.exempt is None else ("or", slot.exempt, test.node)
        for slot, test in zip(slots, search.chosen)
        if test is not None
    ]
    order, paging = orders[search.order], pagings[search.paging]
    if is_implied(service, resource):
        tests += [get(EACH, one.sort_key) for one in resource.columns.values() if one.is_total][:1]
    totals = {one.sort_key for one in resource.columns.values() if one.is_total}
    if not any(node[0] == "lit" and str(node[1]) in totals for node in walk([order, *tests])):
        source = plain
    matching = ("each", EACH[1], source, join("and", tests), EACH) if tests else source
    rows = rewrite(order, lambda part: matching if part == ROWS else None)
    _exclude_phantoms(service, history, resource, rows, paging, shown)
    used = {slot.path for slot, test in zip(slots, search.chosen) if test} | paging.arguments
    used |= {(name,) for name in arguments_used(tests)}
    errors = search.errors_of(search.chosen, search.order, search.paging)
    return Selection(
        afterwards(matching) if tool.op.writes else matching,
        order,
        paging.cut(ROWS),
        paging,
        [p for p in paths if p not in used],
        {one.event: not error for one, error in zip(listings, errors)},
    )


def _with_totals(resource: Resource, rows: Node) -> Node:
    """The records with their derived counts worked out, so that they can be sorted by them."""
    totals = [one for one in resource.columns.values() if one.is_total]
    fields = [node for one in totals for node in (lit(one.sort_key), value_of(one, var("counted")))]
    return ("each", "counted", rows, TRUE, ("dict", SPREAD, var("counted"), *fields)) if totals else rows


def keys_shown(service: Service, place: Place) -> dict[Event, list[Key]]:
    """For each successful call."""
    shown: dict[Event, list[Key]] = {event: [] for event in service.tools[place.op].successes}
    for one in shown_at(service, place):
        shown[one.event].append(one.key)
    return shown


def filtered_by_names(tool: Tool, resource: Resource, below: Sequence[Link]) -> Node:
    """The records that the arguments select, going by their names alone."""
    slots = _slots(tool, Fields(resource, below), [], list(tool.arguments))
    tests = [
        one.tests[0].node if one.exempt is None else ("or", one.exempt, one.tests[0].node) for one in slots if one.tests
    ]
    return ("each", EACH[1], ("rows", "db", resource.name), join("and", tests), EACH)


def _is_pending(service: Service, history: History, event: Event, resource: Resource, key: Key) -> bool:
    """Whether a record is taken to be initial although something unknown may yet have made it."""
    shown = history.shown.get((event.trace, resource, key))
    is_unseen = not shown or shown[0].event.index > event.index
    return is_unseen and key in service.rows[resource.name] and not service.certain.get((resource, key))


def _listings(
    history: History, resource: Resource, source: Node, shown: Mapping[Event, list[Key]], is_members: bool
) -> list[Listing]:
    service = history.service
    distinct = {(event.key, tuple(keys)): event for event, keys in shown.items()}
    room = max(20, min(80, _ROWS_TESTED // max(1, len(service.rows[resource.name]))))
    compiled, listings = expression(source), []
    for event in list(distinct.values())[:: math.ceil(len(distinct) / room) or 1]:
        state, names = service.after[event], service.names[event]
        keyed = {resource.key_of(row): row for row in targets(evaluate(compiled, state, names))}
        keys = [key for key in keyed if not _is_pending(service, history, event, resource, key) and "?" not in key[-1:]]
        listings.append(Listing(event, state, names, [keyed[key] for key in keys], keys, shown[event], is_members))
    return listings


def _exclude_phantoms(
    service: Service, history: History, resource: Resource, rows: Node, paging: Paging, shown: Mapping[Event, list[Key]]
) -> None:
    """A record was not there at the start if listings that should have shown it did not, until it was first seen."""
    votes: dict[Key, Counter[bool]] = {}
    compiled, page = expression(rows), expression(paging.cut(ROWS))
    for event, keys in list(shown.items())[:300]:
        state, names = service.after[event], service.names[event]
        found = {resource.key_of(row): row for row in targets(evaluate(compiled, state, names))}
        pending = {key for key in found if key not in keys and _is_pending(service, history, event, resource, key)}
        expected = targets(evaluate(page, state, names | {"found": list(found.values())}))
        rest = targets(evaluate(page, state, names | {"found": [found[key] for key in found if key not in pending]}))
        for key in map(resource.key_of, expected) if list(map(resource.key_of, rest)) == keys else ():
            votes.setdefault(key, Counter())[key in pending] += key in pending or event.clean
    service.excluded |= {(resource, key) for key, found in votes.items() if found[True] > found[False]}


def is_wildcard(value: Json) -> bool:
    return type(value) is not bool and (value in WILDCARDS or value == [])


def _slots(tool: Tool, fields: Fields, listings: list[Listing], paths: list[Path]) -> Iterator[_Slot]:
    for path in paths:
        source, values = argument(path), [value_at(one.event.args, path) for one in listings]
        offered = [value for value in (*values, *(tool.arguments[path].get("enum") or ())) if is_wildcard(value)]
        wildcards = [value for value in WILDCARDS if value in offered]
        prefixes = [_prefix(value) for value in values]
        omitted = [not given(one.event, path) for one in listings]
        applies = [not (gone or is_wildcard(value) or own) for gone, value, own in zip(omitted, values, prefixes)]
        usual = SAMPLES.get(str(tool.arguments[path].get("type")), "text")
        sample = next((value for value, own in zip(values, applies) if own), usual)
        exempt = [call("not", call("exists", source))] * (path not in tool.required)
        exempt += [call("==", source, lit(value)) for value in wildcards]
        for prefix in filter(None, dict.fromkeys(prefixes)):
            exempt.append(call("starts", source, lit(prefix)))
            rest = call("slice", source, lit(len(prefix)), lit(None))
            tests = argument_tests(tool, (*path, "tag" if prefix == "#" else prefix), rest, "text", fields)
            yield _Slot(call("not", exempt[-1]), _sound(tests, listings, [one == prefix for one in prefixes]), path)
        tests = argument_tests(tool, path, source, sample, fields)
        yield _Slot(join("or", exempt) if exempt else None, _sound(tests, listings, applies), path)
        if any(omitted) and not all(omitted):
            yield _fixed_slot(fields, listings, omitted, call("exists", source), path, path[-1])
        is_few = is_choice(tool, path)
        special = [v for v, gone, own in zip(values, omitted, prefixes) if not gone and (is_few or own or v == 0)]
        for value in [*dict.fromkeys(value for value in special if type(value) in (str, int, bool))][:12]:
            test = call("!=", source, lit(value))
            yield _fixed_slot(fields, listings, [one == value for one in values], test, path, f"{path[-1]} {value}")
    for _ in range(2):
        yield _fixed_slot(fields, listings, [True] * len(listings), None, (), tool.op.name)


def _prefix(value: Json) -> str:
    """What opens a term of a search box, such as `#` or `author:`."""
    found = re.match(r"([#!@]|[a-z]+:)(?=\w[\w.\-]*$)", value) if type(value) is str else None
    return found[1] if found else ""


def _fixed_slot(
    fields: Fields, listings: list[Listing], applies: list[bool], exempt: Node | None, path: Path, said: str
) -> _Slot:
    own = [one for one, is_own in zip(listings, applies) if is_own]
    shown, others = (
        [*{id(row): row for one in own for row, key in zip(one.rows, one.keys) if (key in one.shown) is way}.values()]
        for way in (True, False)
    )
    # A default for an argument that is left out is likelier than a test that has nothing to do with one.
    tests = [(node, cost + 0.05 * (not path)) for node, cost in fixed_tests(fields.resource, shown, others, said)]
    return _Slot(exempt, _sound(iter(tests), listings, applies), path)


def _sound(candidates: Iterator[Form], listings: list[Listing], applies: list[bool]) -> list[_Test]:
    """The likeliest of the tests that the shown records pass, in nearly all the calls to which they apply."""
    own = [one for one, is_own in zip(listings, applies) if is_own]
    shown = [[row for row, key in zip(one.rows, one.keys) if key in one.shown] for one in own]
    allowed, sound = sum(map(bool, shown)) // 8, list[tuple[float, Node, float, Expression]]()
    for node, cost in sorted(candidates, key=lambda one: one[1]):
        if len(sound) == 3 * _TESTS_KEPT or (cost >= 0 and not own):
            break
        compiled, failed = expression(("each", EACH[1], var("rows"), node, EACH)), 0
        for one, rows in zip(own, shown):
            failed += bool(rows) and len(evaluate(compiled, one.state, one.names | {"rows": rows}) or ()) < len(rows)
            if failed > allowed:
                break
        else:
            sound.append((cost + failed, node, cost, compiled))
    kept: dict[tuple[int, ...], _Test] = {}
    for _, node, cost, compiled in sorted(sound, key=lambda one: one[0])[:_TESTS_KEPT]:
        passed = [_passing(compiled, one) if is_own else -1 for one, is_own in zip(listings, applies)]
        kept.setdefault(tuple(passed), _Test(node, cost, passed))
    return list(kept.values())


def _passing(compiled: Expression, listing: Listing) -> int:
    passed = set(map(id, evaluate(compiled, listing.state, listing.names | {"rows": listing.rows}) or ()))
    return sum(1 << at for at, row in enumerate(listing.rows) if id(row) in passed)


class _Search:
    """Change one choice at a time, for as long as that lowers the cost."""

    def __init__(self, listings: list[Listing], slots: list[_Slot], orders: list[Node], pagings: list[Paging]) -> None:
        self.listings, self.slots, self.pagings = listings, slots, pagings
        self.chosen: list[_Test | None] = [
            one.tests[0] if one.tests and one.tests[0].cost < 0 else None for one in slots
        ]
        self.order = self.paging = 0
        self.ranks = [[self._ranks(node, one) for one in listings] for node in orders]
        self.cuts = [(expression(one.start), expression(one.size)) for one in pagings]
        self.errors: dict[tuple[int, int, int, int], float] = {}

    @staticmethod
    def _ranks(node: Node, listing: Listing) -> list[int]:
        positions = {id(row): at for at, row in enumerate(listing.rows)}
        return [positions[id(row)] for row in ordered(node, listing, listing.rows)]

    def run(self) -> None:
        best = self._cost(self.chosen, self.order, self.paging)
        while True:
            cost, move = min(((self._cost(*move), move) for move in self._moves()), key=lambda one: one[0])
            if cost >= best - 1e-9:
                return
            best, (self.chosen, self.order, self.paging) = cost, move

    def _moves(self) -> Iterator[tuple[list[_Test | None], int, int]]:
        for at, slot in enumerate(self.slots):
            for test in (None, *slot.tests):
                yield [*self.chosen[:at], test, *self.chosen[at + 1 :]], self.order, self.paging
        yield from ((self.chosen, order, self.paging) for order in range(len(self.ranks)))
        yield from ((self.chosen, self.order, paging) for paging in range(len(self.pagings)))

    def _cost(self, chosen: list[_Test | None], order: int, paging: int) -> float:
        total = sum(test.cost for test in chosen if test is not None) + self.pagings[paging].cost + 0.01 * order
        return total + sum(self.errors_of(chosen, order, paging))

    def errors_of(self, chosen: list[_Test | None], order: int, paging: int) -> Iterator[float]:
        tests = [test for test in chosen if test is not None]
        for at in range(len(self.listings)):
            mask = -1
            for test in tests:
                mask &= test.passed[at]
            if (at, mask, order, paging) not in self.errors:
                self.errors[at, mask, order, paging] = self._error(at, mask, order, paging)
            yield self.errors[at, mask, order, paging]

    def _error(self, at: int, mask: int, order: int, paging: int) -> float:
        one = self.listings[at]
        keys = [one.keys[position] for position in self.ranks[order][at] if mask >> position & 1]
        start, count = (
            evaluate(part, one.state, {"args": one.event.args, "found": keys}) for part in self.cuts[paging]
        )
        page = keys[start or 0 :][: None if count is ABSENT else count]
        if page == one.shown:
            return 0
        return 0.6 + 0.8 * len({*page} ^ {*one.shown}) / len({*page, *one.shown})


def shown_keys(values: Json, column: str, resource: Resource, rows: Mapping[Key, Json]) -> list[Key]:
    """The records that a list of bare ids or names stands for."""
    keys = {key_text(row.get(column)): key for key, row in rows.items()}
    return [keys.get(key_text(value), key_text(value)) for value in values] if type(values) is list else []
