"""Fit a result around its records: envelopes, totals, messages and echoes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from toolfarm.common.values import ABSENT, Json, Path, key_text, leaves
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import NOTHING, TRUE, Block, Node, call, get, lit, rewrite, var
from toolfarm.environments.store.state import Key
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.resources.lookups import Link, afterwards, follow, scalar_sources, value_of
from toolfarm.synth.learn.resources.reads.selections import (
    Selection,
    filtered_by_names,
    fit_selection,
    keys_shown,
    shown_keys,
)
from toolfarm.synth.learn.resources.reads.series import fit_series
from toolfarm.synth.learn.resources.reads.views import Views
from toolfarm.synth.learn.resources.schema import (
    Place,
    Resource,
    Service,
    Tool,
    distinct_values,
    is_identifier,
    sample_of,
    value_at,
)
from toolfarm.synth.learn.resources.tools import nouns_of
from toolfarm.synth.learn.resources.values.explaining import explain
from toolfarm.synth.learn.resources.values.questions import Example, Question, is_clock, spread_out
from toolfarm.synth.learn.resources.world import evaluate
from toolfarm.synth.learn.resources.writes.history import History
from toolfarm.synth.learn.schema.candidates import is_map


class Responder:
    """The expressions for one tool's results, and the statements that name what they show."""

    def __init__(
        self, service: Service, history: History, below: Mapping[Resource, list[Link]], views: Views, tool: Tool
    ) -> None:
        self.service, self.history, self.below, self.views, self.tool = service, history, below, views, tool
        self.statements: Block = []
        self.names = {event: dict(service.names[event]) for event in tool.op.events}
        self.sources: dict[str, Node] = {}
        self.selections: list[Selection] = []
        self.records: dict[Path, Node] = {}
        for referent in [one for one in tool.referents if not one.many]:
            own = scalar_sources(referent.resource, self._current(referent.resource, var(referent.name)))
            self.sources |= {f"{referent.name} {name}" if name in self.sources else name: own[name] for name in own}
        for effect in tool.effects:
            if effect.kind == "create":
                self.sources |= scalar_sources(effect.resource, var(effect.name))
            elif effect.many and effect.target is not None:
                self.sources[f"{effect.kind}d count"] = call("len", effect.target)
        self.sources = {name: self._late(node) for name, node in self.sources.items()}
        for effect in [one for one in tool.effects if one.kind == "update" and one.target == var(one.name)]:
            self.sources |= {f"old {name}": get(var(effect.name), name) for name in effect.fields}
        for place in tool.places:
            self._add_place(place)
        if not tool.places and not tool.op.writes and not tool.attached:
            self._add_counted()
        if not tool.op.writes and not tool.required and not any(place.many for place in tool.places):
            self.sources = dict(_table_sizes(service)) | self.sources

    def _late(self, node: Node) -> Node:
        return afterwards(node) if self.tool.op.writes else node

    def _current(self, resource: Resource, row: Node) -> Node:
        """A record as the call leaves it."""
        if (
            not any(one.kind == "update" and one.resource is resource for one in self.tool.effects)
            or not self.tool.op.writes
        ):
            return row
        return ("row", "after", resource.name, *(get(row, name) for name in resource.key))

    def _name(self, name: str, node: Node) -> Node:
        compiled = expression(node)
        for event in self.tool.successes:
            self.names[event][name] = evaluate(compiled, self.service.after[event], self.names[event])
        self.statements.append(("let", name, node))
        return var(name)

    def _add_place(self, place: Place) -> None:
        shown = keys_shown(self.service, place)
        if place.many:
            rows = self._named_list(place.resource, shown) or self._select(place.resource, shown)
            self.records[place.path[:-1]] = ("each", "record", rows, TRUE, self.views.show(place, var("record")))
            return
        row = self._single(place.resource, {event: keys[0] for event, keys in shown.items() if keys})
        row = row or self._name("record", get(self._select(place.resource, shown, is_single=True), 0))
        self.sources |= {name: self._late(node) for name, node in scalar_sources(place.resource, row).items()}
        self.records[place.path] = ("if", call("exists", row), self.views.show(place, row), NOTHING)

    def _add_counted(self) -> None:
        """A read that shows no record may count those that a listing with the same arguments would show."""
        for resource in [one for one in self.service.resources if one.id and one.nouns & {*nouns_of(self.tool.op)}][:1]:
            rows = filtered_by_names(self.tool, resource, self.below.get(resource, []))
            found = self._name("found", rows)
            self.sources |= dict(_about_page(found, found, lit(0), lit(None), resource))

    def _named_list(self, resource: Resource, shown: Mapping[Event, list[Key]]) -> Node | None:
        """The record that the call made, or those that a list argument names, in its order."""
        for effect in [one for one in self.tool.effects if one.resource is resource and one.made]:
            if all(shown.get(event) == [resource.key_of(row)] for event, row in effect.made.items()):
                return ("list", var(effect.name))
        for referent in [one for one in self.tool.referents if one.many and one.resource is resource and one.required]:
            if all(list(map(resource.key_of, self.names[e][referent.name] or ())) == keys for e, keys in shown.items()):
                return ("each", "item", var(referent.name), TRUE, self._current(resource, var("item")))
        return None

    def _select(self, resource: Resource, shown: Mapping[Event, list[Key]], is_single: bool = False) -> Node:
        selection = fit_selection(self.service, self.history, self.below.get(resource, []), self.tool, resource, shown)
        suffix = f"_{len(self.selections) + 1}" if self.selections else ""
        self.selections.append(selection)
        found = self._name("found" + suffix, selection.rows)
        if selection.order != var("found"):
            self._name("found" + suffix, rewrite(selection.order, lambda part: found if part == var("found") else None))
        cut = [
            rewrite(node, lambda part: found if part == var("found") else None)
            for node in (selection.page, *selection.paging[:2])
        ]
        page = found if cut[0] == found else self._name("shown" + suffix, cut[0])
        self.sources |= dict(_about_page(found, page, cut[1], cut[2], resource))
        return page

    def _single(self, resource: Resource, shown: Mapping[Event, Key]) -> Node | None:
        def errors(node: Node) -> int:
            compiled = expression(node)
            rows = {event: evaluate(compiled, self.service.after[event], self.names[event]) for event in shown}
            return sum(type(row) is not dict or resource.key_of(row) != shown[event] for event, row in rows.items())

        best = min(self._singles(resource, shown), key=errors, default=None)
        # A write shows the record that it names, even where the state is too poorly known to confirm that.
        return best if best is not None and (self.tool.op.writes or 2 * errors(best) <= len(shown)) else None

    def _singles(self, resource: Resource, shown: Mapping[Event, Key]) -> Iterator[Node]:
        made = [var(one.name) for one in self.tool.effects if one.kind == "create" and one.resource is resource]
        referents = [one for one in self.tool.referents if not one.many]
        named = [self._current(resource, var(one.name)) for one in referents if one.resource is resource]
        yield from (*made, *named)
        yield from (call("default", new, old) for new in made for old in named)
        for referent in referents:
            row = self._current(referent.resource, var(referent.name))
            for column in referent.resource.columns.values():
                if column.role and column.role.resource is resource and not column.many:
                    yield self._late(follow(referent.resource, column, row, value_of(column, row)))
        if len(set(shown.values())) == 1 and (not self.tool.required or self.tool.op.writes) and len(resource.key) < 2:
            yield self._late(("row", "db", resource.name, *[lit(next(iter(shown.values())))] * len(resource.key)))

    def respond(self, events: Sequence[Event], sources: Mapping[str, Node] | None = None) -> Node:
        """`sources` are for a refusal, which comes before the call has selected or changed anything."""
        states = self.service.after if sources is None else self.service.before
        examples = [Example(event, states[event], self.names[event], event.value) for event in events]
        return self._value((), examples, dict(self.sources if sources is None else sources), sources is None)

    def _value(self, path: Path, examples: list[Example], sources: dict[str, Node], is_success: bool) -> Node:
        values = [one.wanted for one in examples]
        filled = [value for value in values if value]
        if is_success and path in self.records and (filled or values[0] == []):
            is_list = self.records[path][0] == "each"
            empty: Json = next((value for value in values if not value), [] if is_list else ABSENT)
            if all(type(value) is (list if is_list else dict) for value in filled):
                node = self.records[path]
                if not is_list:
                    return node[2] if empty is ABSENT and not path else (*node[:3], lit(empty))
                return node if empty == [] else ("if", node[2], node, lit(empty))
        if is_success and path in self.tool.attached:
            referent, name = self.tool.attached[path]
            column = referent.resource.columns[name]
            stored = get(call("view", var(referent.name), lit(f"value={name}" + "?" * (ABSENT in values))), "value")
            return stored if column.derived is None else value_of(column, var(referent.name))
        if is_success and (series := fit_series(self.service, self.tool, examples)):
            return series
        inner = [own for own in (*self.records, *self.tool.attached) if own[: len(path)] == path and own != path]
        has_list = any(
            type(item) in (list, dict) and item
            for value in filled[:5]
            if type(value) is dict
            for item in value.values()
        )
        if (
            is_success
            and (inner or (has_list and not path))
            and all(type(value) is dict for value in values)
            and not is_map(filled)
        ):
            orders = list(dict.fromkeys(map(tuple, values)))
            parts: list[Node] = []
            for name in merge_orders(orders, list(dict.fromkeys(name for order in orders for name in order))):
                parts += [lit(name), self._value((*path, name), _inside(examples, name), sources, is_success)]
            return ("dict", *parts)
        is_list = is_success and filled and all(type(value) is list for value in values)
        if is_list and (listed := self._names_listed(path, examples)):
            return listed
        if not self.tool.op.writes and any(map(is_clock, values)):
            examples = spread_out(examples)
            examples = [replace(one, is_stale=list(leaves(one.event.value)).count(one.wanted) > 1) for one in examples]
        if "total count" in sources and {*words("".join(path[-1:]))} & {"total", "count"}:
            # Records that no call showed make a total larger than the farm's, which is no reason to memorise it.
            counts = [
                evaluate(expression(sources["total count"]), one.state, one.names) for one in spread_out(examples)
            ]
            pairs = list(zip(counts, (one.wanted for one in spread_out(examples))))
            if all(type(real) is int and count <= real for count, real in pairs) and 3 * sum(
                a == b for a, b in pairs
            ) > len(pairs):
                return sources["total count"]
        lengths = Counter(event for place in self.tool.places[:1] if place.many for event, _ in place.objects)
        if (
            "count" in sources
            and lengths
            and all(type(one.wanted) is int and one.wanted == lengths[one.event] for one in examples)
        ):
            return sources["total count" if "total" in words("".join(path[-1:])) else "count"]
        tests = [sources[name] for name in ("count", "has more", "has previous") if name in sources]
        tests += [one.condition for one in self.tool.effects if one.condition]
        question = Question(self.tool, "".join(path[-1:]), sources, tests=tests, trusts_names=False, fallback=values[0])
        return explain(question, spread_out(examples))[0]

    def _names_listed(self, path: Path, examples: list[Example]) -> Node | None:
        """A listing that shows only each record's id or name."""
        items = [item for one in examples for item in one.wanted]
        if self.tool.op.writes or not all(map(is_identifier, items)):
            return None
        texts, votes = set(map(key_text, items)), Counter[tuple[Resource, str]]()
        for resource in self.service.resources[:50]:
            for name in resource.naming:
                hits = len(texts & {key_text(one.row.get(name)) for one in resource.observations})
                votes[resource, name] = hits * (
                    type(items[0]) is str or self.tool.op.verb in ("list", "search", "find")
                )
        if max(votes.values(), default=0) < 0.9 * len(texts):
            return None
        resource, name = votes.most_common(1)[0][0]
        rows = {event: self.service.after[event].rows(resource.name) for event in self.tool.successes}
        shown = {event: shown_keys(value_at(event.value, path), name, resource, rows[event]) for event in rows}
        return call("pluck", self._select(resource, shown), lit(name))


def _table_sizes(service: Service) -> Iterator[tuple[str, Node]]:
    """What a summary of the whole service may count."""
    for resource in [one for one in service.resources if one.id][:12]:
        rows: Node = ("rows", "db", resource.name)
        yield f"{resource.name} count", call("len", rows)
        for name, column in resource.columns.items():
            if sample_of(resource, name) is True and column.derived is None:
                yield f"{name} {resource.name} count", call("len", call("select", rows, lit(name), TRUE))


def _inside(examples: list[Example], name: str) -> list[Example]:
    return [Example(one.event, one.state, one.names, one.wanted.get(name, ABSENT)) for one in examples]


def _about_page(found: Node, page: Node, start: Node, count: Json, resource: Resource) -> Iterator[tuple[str, Node]]:
    total, is_first = call("len", found), start == lit(0)
    end = call("len", page) if is_first else call("+", start, call("len", page))
    yield "total count", total
    yield "count", call("len", page)
    yield "all total", call("len", ("rows", "db", resource.name))
    if page != found:
        number = lit(1) if is_first else call("+", call("int", call("/", start, count)), lit(1))
        yield "has more", call("<", end, total)
        yield "is last", call(">=", end, total)
        yield "has previous", call(">", start, lit(0))
        yield "next offset", end
        yield "next cursor", call("text", end)
        yield "offset", start
        yield "limit size", count
        yield "page", number
        yield "next page", call("+", number, lit(1))
        yield "previous page", call("-", number, lit(1))
        yield "previous offset", call("max", lit(0), call("-", start, count))
        yield "total pages", call("ceil", call("/", total, count))
        yield "last page", call("max", lit(1), call("ceil", call("/", total, count)))
        yield "last id", get(get(page, -1), resource.id)
    for name, column in resource.columns.items():
        sample = sample_of(resource, name)
        if is_clock(sample) and not column.derived:
            moments = call("pluck", page, lit(name))
            yield from ((f"{word} {name}", call(word, moments)) for word in ("min", "max"))
        elif type(sample) is bool and not column.derived:
            for label, flag in (name, True), (f"un{name}", False):
                yield label, call("len", call("select", found, lit(name), lit(flag)))
        elif type(sample) is str and 1 < len(distinct_values(resource, name)) <= 12 and not column.derived:
            yield f"{name} counts", call("tally", found, lit(name))
            for value in distinct_values(resource, name)[:6] if len(distinct_values(resource, name)) <= 6 else ():
                yield f"{value}", call("len", call("select", found, lit(name), lit(value)))
        elif (
            type(sample) in (int, float) and column.role is None and name not in resource.naming and not column.derived
        ):
            amounts = call("pluck", found, lit(name))
            yield f"total sum {name}", call("round", call("sum", amounts), lit(8))
            yield from ((f"{word} {name}", call("default", call(word, amounts), lit(None))) for word in ("min", "max"))
