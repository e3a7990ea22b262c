"""The order of a listing, and how it is cut into pages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, Json, Path, key_text
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import Node, call, join, lit, var
from toolfarm.environments.store.state import Key, Row, State
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.resources.reads.filters import SEARCHES, Fields
from toolfarm.synth.learn.resources.schema import Resource, Tool, argument, given, sample_of, value_at
from toolfarm.synth.learn.resources.values.questions import name_likeness
from toolfarm.synth.learn.resources.world import evaluate

ROWS = var("found")
_LIMITS = {"limit", "size", "per", "max", "count", "top", "take", "n", "first", "num"}
_OFFSETS = {"offset", "skip", "start", "first", "cursor", "from"}


@dataclass
class Listing:
    """One recorded call of a listing."""

    event: Event
    state: State
    names: dict[str, Json]
    rows: list[Row]
    keys: list[Key]
    shown: list[Key]
    is_members: bool
    """The records come from a list in their parent, and not from their table."""

    @cached_property
    def shown_rows(self) -> list[Row]:
        by_key = dict(zip(self.keys, self.rows))
        return [by_key[key] for key in self.shown if key in by_key]


class Paging(NamedTuple):
    start: Node
    size: Node
    cost: float
    arguments: frozenset[Path] = frozenset()

    def cut(self, rows: Node) -> Node:
        return rows if self.start == lit(0) and self.size == lit(None) else call("page", rows, self.start, self.size)


def ordered(node: Node, listing: Listing, rows: list[Row]) -> list[Row]:
    found = evaluate(expression(node), listing.state, {"args": listing.event.args, "found": rows})
    return found if type(found) is list else rows


def _misordered(node: Node, resource: Resource, listings: Sequence[Listing], limit: float) -> int:
    compiled, wrong = expression(node), 0
    for one in listings:
        shown = set(one.shown)
        rows = [row for row, key in zip(one.rows, one.keys) if key in shown]
        found = evaluate(compiled, one.state, {"args": one.event.args, "found": rows})
        wrong += found is ABSENT or [resource.key_of(row) for row in found] != [k for k in one.shown if k in one.keys]
        if wrong > limit:
            break
    return wrong


def _fixed_orders(resource: Resource, listings: Sequence[Listing]) -> Iterator[Node]:
    backwards = call("reverse", ROWS)
    yield from (ROWS, backwards)
    rows = [row for one in listings[:20] for row in one.rows]
    for column in map(resource.columns.__getitem__, dict.fromkeys([*resource.naming[1:], *resource.columns])):
        name = column.sort_key
        values = [row[name] for row in rows if type(row.get(name)) in (str, int, float, bool)]
        varies = any(len({key_text(row.get(name)) for row in one.shown_rows}) > 1 for one in listings)
        if len(set(values)) > 1 and (varies or not listings) and (column.derived is None or column.is_total):
            is_text = type(values[0]) is str
            is_label = is_text and not read_time(values[0]) and all(str(one).count(" ") < 2 for one in values)
            if is_label and 2 < len(set(values)) <= 10:
                shown = [[str(row.get(name)) for row in one.shown_rows] for one in listings]
                ranking = merge_orders([list(dict.fromkeys(one)) for one in shown], sorted(set(map(str, values))))
                yield call("sort", ROWS, lit(name), lit(ranking))
            ways = ["time"] if is_text and read_time(values[0]) else ["fold", ""] if is_text else [""]
            # Numbers that are written as text sort as numbers, which shows only once their lengths differ.
            ways = ["natural"] * (ways[0] == "fold" and all(str(one).isdecimal() for one in values)) + ways
            for how in ways + [f"{ways[0]} nulls first".strip()] * (len(values) < len(rows)):
                yield from (call("sort", base, lit(name), lit(how)) for base in (ROWS, backwards))
                yield from (call("sort", base, lit(name), lit(f"{how} desc".strip())) for base in (backwards, ROWS))


def _best_orders(resource: Resource, listings: Sequence[Listing]) -> list[Node]:
    """Those that fit the most calls. Where none fits all, a second column may break the ties of the first."""
    telling = [one for one in listings if len(one.shown) > 1][:60]
    candidates = list(_fixed_orders(resource, listings))
    wrong = [_misordered(node, resource, telling, len(telling)) for node in candidates]
    least = min(wrong)
    # A ranking of values fits more easily than their natural order does.
    # So does the stored order, unless ids that count up give it.
    is_fitted = type(sample_of(resource, resource.id)) is not int or (listings[:1] and listings[0].is_members)
    is_fitted = is_fitted and sum(len(one) - 1 for one in {tuple(one.shown) for one in telling}) > 3

    def complexity(node: Node) -> int:
        if node[1] != "sort":
            return int(bool(is_fitted))
        # A column with ties leans on the stored order as well.
        values = [[key_text(row.get(node[3][1])) for row in one.shown_rows] for one in telling]
        return 2 if type(node[-1][-1]) is list or 2 * sum(len({*own}) < len(own) for own in values) > len(values) else 0

    plain_first = sorted(zip(candidates, wrong), key=lambda one: complexity(one[0]))
    best = [node for node, count in plain_first if count == least][:4]
    for first in [node for node in candidates if node[:3] == ("call", "sort", ROWS)] if least else ():
        if sum(ordered(first, one, one.shown_rows) != one.shown_rows for one in telling) < least - 1:
            for node in ((*first[:2], second, *first[3:]) for second in candidates):
                if (count := _misordered(node, resource, telling, least - 1)) < least - (best[0] in candidates):
                    least, best = count, [node]
    return best


def _by_relevance(tool: Tool, resource: Resource, listings: Sequence[Listing], best: Node) -> list[Node]:
    """For a search whose results follow no column: by how well their words match."""
    queries = [path for path in tool.arguments if {*words(path[-1])} & {*SEARCHES}]
    telling = [one for one in listings if len(one.shown) > 1][:60]
    if not queries or 2 * _misordered(best, resource, telling, len(telling)) <= len(telling):
        return []
    fields = [node[3][1] for node in Fields(resource, []).texts]
    return [call("rank", best, call("default", call("text", argument(queries[0])), lit("")), lit(fields))]


def find_orders(tool: Tool, resource: Resource, listings: Sequence[Listing]) -> tuple[list[Node], set[Path]]:
    """The likeliest orders, as expressions over `found`, and the arguments that choose among orders."""
    choosers = [path for path in tool.arguments if _chooses_order(tool, path)]
    groups: dict[tuple[Json, ...], list[Listing]] = defaultdict(list)
    for one in listings:
        groups[tuple(key_text(value_at(one.event.args, path)) for path in choosers)].append(one)
    plain = groups.get(("",) * len(choosers)) or max(groups.values(), key=len, default=[])
    orders = _best_orders(resource, plain)
    if not choosers:
        return _by_relevance(tool, resource, listings, orders[0]) + orders, set()
    node = _as_asked(tool, resource, choosers, orders[0])
    for own in groups.values():
        if _misordered(node, resource, own, 0):
            best = _best_orders(resource, own)
            said = " ".join(key_text(value_at(own[0].event.args, path)) for path in choosers)
            best.sort(key=lambda one, said=said: one[1] != "sort" or not name_likeness(one[3][1], said))  # type: ignore[misc]
            values = [(argument(path), value_at(own[0].event.args, path)) for path in choosers]
            tests = [call("not", one) if value is ABSENT else call("==", one, lit(value)) for one, value in values]
            node = ("if", join("and", tests), best[0], node)
    return [node], set(choosers)


def _chooses_order(tool: Tool, path: Path) -> bool:
    values = [value_at(event.args, path) for event in tool.successes if given(event, path)]
    is_named = bool({*words(path[-1])} & {"sort", "order", "ordering", "direction", "dir", "reverse", "desc"})
    return (is_named and path not in tool.roles) or (bool(values) and all(map(_is_direction, values)))


def _is_direction(value: Json) -> bool:
    return type(value) is str and value.lower() in ("asc", "desc", "ascending", "descending")


def _as_asked(tool: Tool, resource: Resource, choosers: list[Path], usual: Node) -> Node:
    """Sorted by the column that one argument names, in the direction that another gives."""
    values = {
        path: [
            *(tool.arguments[path].get("enum") or ()),
            *(value_at(e.args, path) for e in tool.successes if given(e, path)),
        ]
        for path in choosers
    }
    turning = next((path for path in choosers if any(map(_is_direction, values[path]))), None)
    naming = next((path for path in choosers if path != turning), None)
    is_sorted = usual[:2] == ("call", "sort")
    column, how = usual[3:5] if is_sorted else (lit(resource.id), lit("" if usual == ROWS else "desc"))
    if naming is not None:
        aliases = {
            value: name
            for value in values[naming]
            for name in reversed(resource.columns)
            if type(value) is str and value.lstrip("-") not in resource.columns and name_likeness(value, name)
        }
        asked = argument(naming)
        column = call("default", *[call("get", lit(aliases), asked)] * bool(aliases), asked, column)
    if turning is not None:
        how = call("text", lit("fold "), call("default", argument(turning), how if naming is None else lit("")))
    elif naming is not None:
        how = lit("fold")
    is_asked = join("or", [call("exists", argument(path)) for path in (naming, turning) if path])
    return ("if", is_asked, call("sort", ROWS, column, how), usual)


def find_pagings(tool: Tool, listings: Sequence[Listing]) -> list[Paging]:
    numbers = [path for path in tool.arguments if _is_whole_number(tool, path) and path not in tool.roles]
    limits: list[tuple[Path | None, float]] = [(None, 0)]
    for path in numbers:
        said = {*words(path[-1])}
        if all(len(one.shown) <= (int(value_at(one.event.args, path) or 0) or len(one.shown)) for one in listings):
            is_named = said & _LIMITS and ("first" not in said or not any("max" in words(p[-1]) for p in numbers))
            limits.append((path, -0.2 if is_named else 0.5))
    pagings = []
    for limit, cost in limits:
        unlimited = [len(one.shown) for one in listings if limit is None or not given(one.event, limit)]
        for size, more in {None: 0.0, max(unlimited, default=0) or None: 0.7 * bool(any(unlimited))}.items():
            count = lit(size) if limit is None else call("int", argument(limit))
            count = call("default", count, lit(size)) if limit is not None and size else count
            used = frozenset([limit] if limit else ())
            pagings.append(Paging(lit(0), count, cost + more, used))
            if limit is not None:
                last = call("max", lit(0), call("-", call("len", ROWS), count))
                pagings.append(Paging(call("default", last, lit(0)), count, cost + more + 0.3, used))
            for path in [path for path in numbers if path != limit]:
                for start, extra in _starts(path, count):
                    pagings.append(Paging(call("default", start, lit(0)), count, cost + more + extra, used | {path}))
    return sorted(pagings, key=lambda one: one.cost)


def _starts(path: Path, count: Node) -> Iterator[tuple[Node, float]]:
    said, value = {*words(path[-1])}, call("int", argument(path))
    from_one = call("max", lit(0), call("-", value, lit(1)))
    is_page, is_offset = "page" in said and not said & _LIMITS, bool(said & _OFFSETS)
    yield call("*", from_one, call("default", count, lit(10**6))), -0.2 if is_page else 0.6
    yield call("*", value, call("default", count, lit(10**6))), -0.1 if is_page else 0.6
    yield value, -0.2 if is_offset else 0.5
    yield from_one, -0.1 if is_offset else 0.6


def _is_whole_number(tool: Tool, path: Path) -> bool:
    values = [value_at(event.args, path) for event in tool.successes if given(event, path)]
    if not values:
        return tool.arguments[path].get("type") in ("integer", "number")
    return all(key_text(value).isdecimal() and len(key_text(value)) < 7 for value in values)
