"""Enumerate terms, cheapest first. A lookup is tried only where the values on its two sides overlap."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count, islice, product
from typing import NamedTuple

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, is_number, key_text
from toolfarm.environments.rules.functions import select, total
from toolfarm.environments.rules.syntax import Node, call, get, lit, operator_of
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import NESTED
from toolfarm.synth.learn.schema.candidates import is_map
from toolfarm.synth.learn.search.pool import TermPool
from toolfarm.synth.learn.search.subsets import subsets
from toolfarm.synth.learn.search.terms import ASIDE, NEAR, PROBES, Term, spread

_FIELDS = 45
_KEY_COMBINATIONS = 16
"""How many ways of filling in a key of several parts are tried."""


class _Offer(NamedTuple):
    cost: float
    turn: int
    node: Node
    values: Callable[[], list[Json] | None]
    name: str
    table: str
    sources: frozenset[int]


class Enumerator:
    def __init__(self, scope: TermPool) -> None:
        self.scope = scope
        self._offers: list[_Offer] = []
        self._turns = count()
        self._keys: list[Term] = []
        self._containers: list[tuple[Term, dict[tuple[int, str], list[str]]]] = []
        self._parts: dict[tuple[str, str], list[Term]] = defaultdict(list)
        self._probes: list[int] = spread(range(scope.size), PROBES)
        self._waiting: list[Term] = []

    def offer_tables(self) -> None:
        """What can be said of a service's tables without any argument."""
        search = self.scope.search
        for name, table in search.dataset.tables.items():
            cost = 2 + search.penalty(name)
            if table.service != search.op.operation.service or name in search.hidden:
                continue
            if table.is_log:
                self._offer(cost, get(("rows", "db", name), -1), lambda: None, name, name)
            elif not table.key:
                self._offer(cost - 1, ("row", "db", name), lambda: None, name, name)
            else:
                for node in subsets(self.scope, table):
                    self._offer(cost + 1, node, lambda: None, name, name)

    def grow(self, seed: Term, limit: int) -> None:
        scope, stop = self.scope, len(self.scope.terms) + limit
        for term in self._waiting:
            self._register(term, pair=False)
        self._waiting = []
        scope.add(seed)
        self._expand(seed)
        while self._offers and len(scope.terms) < stop and not scope.search.exhausted:
            offer = heapq.heappop(self._offers)
            term = scope.term(offer.node, offer.cost, offer.values(), offer.name, offer.table)
            term.sources = offer.sources
            if term.ids.any() and (kept := scope.add(term)).node is term.node:
                self._expand(kept)
        self._offers = []

    def admit(self, term: Term) -> None:
        """A term of the enclosing scope, which new terms may be combined with."""
        self._waiting.append(term)

    def _offer(
        self, cost: float, node: Node, values: Callable[[], Json], name: str, table: str = "", *parents: Term
    ) -> None:
        sources = frozenset().union(*(one.sources for one in parents), map(id, parents))
        if _is_keyed(node, parents) and ASIDE not in sources:
            # A record that the call leads to by keys alone is what the call is about, however long the way.
            cost = min(cost, 1.5 + cost / 2)
        if cost <= self.scope.search.max_cost:
            # One item of a long list, or a past call, seldom leads on to another record.
            is_aside = table and self.scope.search.dataset.tables[table].is_log
            if is_aside or (operator_of(node) == "get" and type(node[3][1]) is int and any(map(_is_long, parents))):
                sources |= {ASIDE}
            heapq.heappush(self._offers, _Offer(cost, next(self._turns), node, values, name, table, sources))

    def _apply(self, extra: float, name: str, table: str, function: str, *operands: Term | Json) -> None:
        terms = [one for one in operands if isinstance(one, Term)]
        node = call(function, *(one.node if isinstance(one, Term) else lit(one) for one in operands))
        columns = [one.values if isinstance(one, Term) else [one] * self.scope.size for one in operands]
        cost = extra + max(one.cost for one in terms) + 0.3 * sum(sorted(one.cost for one in terms)[:-1])
        self._offer(cost, node, lambda: list(map(total(function), *columns)), name, table, *terms)

    def _expand(self, term: Term) -> None:
        if dict in term.kinds:
            self._open_object(term)
        if list in term.kinds:
            self._open_list(term)
        if str in term.kinds and term.cost <= NEAR:
            self._apply(2.5, "length", "", "len", term)
            if term.cost < 2 and any(table.is_tree for table in self.scope.search.dataset.tables.values()):
                self._apply(1, term.name, "", "parent", term)
            if any(type(value) is str and value[:1] in ("{", "[") for value in term.values):
                self._apply(0.5, term.name, "", "parsed", term)
        self._register(term, pair=True)

    def _open_object(self, term: Term) -> None:
        objects = [value for value in term.values if type(value) is dict]
        if term.cost and not term.table and is_map(objects):
            self._apply(1, term.name, "", "values", term)
            self._apply(1.5, term.name, "", "keys", term)
            return
        if 0 < term.cost <= NEAR and not term.table:
            self._apply(1.5, term.name, "", "keys", term)
        for name, _ in Counter(name for one in objects for name in one).most_common(_FIELDS):

            def values(name: str = name) -> list[Json]:
                return [value.get(name, ABSENT) if type(value) is dict else ABSENT for value in term.values]

            if name != "_unsure":
                self._offer(term.cost + 1, get(term.node, name), values, name, "", term)

    def _open_list(self, term: Term) -> None:
        lists = [value for value in term.values if type(value) is list]
        items = [item for one in spread(lists, 40) for item in one[:6]]
        is_long = _is_long(term)
        self._apply(1, term.name, "", "len", term)
        if ASIDE in term.sources and not term.table:
            return
        # What a call does with one item of a list argument, it most likely does with each.
        penalty = 3 * (term.cost <= NEAR and not term.table and operator_of(term.node) == "get")
        is_log = bool(term.table) and self.scope.search.dataset.tables[term.table].is_log
        penalty += is_long and bool(term.table) and not is_log and term.cost > NEAR
        self._apply(penalty + (1.5 if is_long else 0.3), term.name, term.table, "get", term, 0)
        if is_long or is_log:
            self._apply(penalty + 1.6, term.name, term.table, "get", term, -1)
        if items and all(map(is_number, items)):
            self._apply(0.5, term.name, "", "sum", term)
        fields = {name: value for item in items if type(item) is dict for name, value in item.items()}
        for name, value in list(fields.items())[:_FIELDS] if ASIDE not in term.sources else ():
            if is_number(value) or (is_long and type(value) is str and (term.cost <= NEAR or priors.is_id(name))):
                self._apply(1.6, name, "", "pluck", term, name)

    def _register(self, term: Term, pair: bool) -> None:
        if term.is_container and term.cost and ASIDE not in term.sources and (list in term.kinds or not term.table):
            index = self._index(term)
            if index:
                self._containers.append((term, index))
                for key in self._keys if pair else ():
                    self._pair(term, index, key)
        if term.is_key and operator_of(term.node) not in ("len", "sum", "added") and term.name != "_tally":
            is_name = term.cost <= NEAR or priors.key_likeness(term.name, "") > 0 or term.node[:2] == ("call", "paired")
            if is_name:
                self._keys.append(term)
                for container, index in self._containers if pair else ():
                    self._pair(container, index, term)
            if (pair or term.cost <= 4) and (ASIDE not in term.sources or (is_name and term.cost <= 5)):
                self._look_up(term, is_name and ASIDE not in term.sources, pair)

    def _index(self, term: Term) -> dict[tuple[int, str], list[str]]:
        """For some examples and each text, where the container holds it: as a key "{}", an item "" or in a field."""
        index: dict[tuple[int, str], list[str]] = defaultdict(list)
        for at in self._probes:
            value = term.values[at]
            if type(value) is dict:
                for name in value:
                    index[at, name].append("{}")
            for item in value[:30] if type(value) is list else ():
                for name, part in item.items() if type(item) is dict else [("", item)]:
                    if type(part) is str or type(part) is int:
                        index[at, str(part)].append(name)
        self.scope.search.work += len(index) // 2
        return index

    def _pair(self, container: Term, index: dict[tuple[int, str], list[str]], key: Term) -> None:
        if key.probes.isdisjoint(index) or (ASIDE in key.sources and list in container.kinds):
            return
        if id(container) in key.sources or container.cost + 0.3 * key.cost > self.scope.search.max_cost + 1:
            return
        texts = sorted(key.probes)
        places = Counter(place for text in texts if text in index for place in dict.fromkeys(index[text]))
        for place, times in places.items():
            is_alike = priors.related(key.name, place)
            if times < (1 if is_alike else 0.25 * len(texts)) or (int in key.kinds and place and not is_alike):
                continue
            if place == "{}":
                self._apply(0.7, container.name, "", "get", container, key)
            elif place:
                table = self.scope.search.dataset.tables.get(container.table)
                if (is_alike or key.cost <= NEAR) and not (table and table.key == (place,)):
                    self._apply(0.7, container.name, container.table, "select", container, place, key)
            elif container.cost <= NEAR:
                self._zip(container, key)

    def _zip(self, firsts: Term, key: Term) -> None:
        for seconds in self.scope.near(list):
            lengths = [(a, b) for a, b in zip(firsts.values, seconds.values) if type(a) is type(b) is list]
            fits = sum(len(a) == len(b) for a, b in lengths) > 0.7 * len(lengths)
            if fits and seconds.node != firsts.node and operator_of(seconds.node) == "get" == operator_of(firsts.node):
                self._apply(0.2, seconds.name, "", "paired", firsts, seconds, key)

    def _look_up(self, term: Term, is_name: bool, pair: bool) -> None:
        search = self.scope.search
        texts = spread(list(dict.fromkeys(str(v).lower() for v in term.values if type(v) in (str, int))), 30)
        owners, bare = search.dataset.owners, [text.lstrip("#@") for text in texts]
        held = Counter(
            owner for text, plain in zip(texts, bare) for owner in owners.get(text) or owners.get(plain) or []
        )
        is_small = all(len(text) < 4 for text in texts)
        named = (name for name, table in search.dataset.tables.items() if table.key and not table.is_log)
        is_claimed = priors.is_bookkeeping(term.name) or any(priors.related(term.name, name) for name in named)
        paths: dict[str, list[str]] = defaultdict(list)
        for (name, path), times in held.items():
            table = search.dataset.tables.get(name)
            if table is None or name in search.hidden:
                continue
            is_alike = priors.related(term.name, path) or (path in table.key and priors.related(term.name, name))
            is_own = table.service == search.op.operation.service
            is_bare_id = path in table.key and is_own and not is_claimed and not table.is_log
            is_bare_id = is_bare_id and (
                priors.is_id(term.name) or (term.cost <= 1.5 and times >= 0.4 * len(texts) > 1.5)
            )
            if times < 0.12 * len(texts) or (is_small and not (is_alike or is_bare_id)):
                continue
            if not is_own and (table.is_log or table.is_view or is_small or times < 0.5 * len(texts)):
                continue
            if table.is_log and term.cost > NEAR:
                continue
            if NESTED in path:
                if pair and term.cost <= NEAR and (is_alike or not is_small):
                    node = call("holder", ("rows", "db", name), lit(path.replace(NESTED, ".")), term.node)
                    self._offer(term.cost + 5 + search.penalty(name), node, lambda: None, name, name, term)
                continue
            if path in table.key and (len(table.key) == 1 or is_alike or term.cost <= NEAR):
                self._parts[name, path].append(term)
                if pair:
                    self._by_key(name, path, term, 0 if is_alike else 0.4 + 0.4 * is_small)
            is_linked = is_alike or (times > 0.3 * len(texts) and term.cost <= 3.5)
            if pair and is_name and table.key != (path,) and is_linked and term.cost <= 5.5:
                is_label = not priors.key_likeness(path, "") and len(texts) < 8 and not table.is_log
                is_rare = (
                    sum(path.partition(".")[0] in row for row in spread([*search.dataset.rows[name].values()], 9)) == 0
                )
                penalty = 1.5 * (is_rare and len(search.dataset.rows[name]) > 8)
                if (
                    table.is_log
                    or not search.op.writes
                    or priors.key_likeness(path, "")
                    or path in table.key
                    or (str in term.kinds and (len(texts) > 20 or term.cost < 1))
                ):
                    self._by_field(name, path, term, (0 if is_alike else 0.5) + 2 * is_label + penalty)
            paths[name] += [path] * (not table.is_log)
        for name, found in paths.items() if pair and term.cost <= NEAR else ():
            self._resolve(name, found, term)

    def _by_key(self, table: str, part: str, term: Term, extra: float) -> None:
        key = self.scope.search.dataset.tables[table].key
        choices = [[term] if name == part else sorted(self._parts[table, name], key=_cost)[:2] for name in key]
        for parts in islice(product(*choices), _KEY_COMBINATIONS):
            if len(set(map(id, parts))) < len(parts):
                continue

            def values(parts: tuple[Term, ...] = parts) -> list[Json]:
                keys = (KEY_SEPARATOR.join(map(key_text, one)) for one in zip(*(each.values for each in parts)))
                return [run.db.get(table, wanted) or ABSENT for run, wanted in zip(self.scope.runs, keys)]

            cost = max(map(_cost, parts)) + 0.3 * sum(sorted(map(_cost, parts))[:-1])
            node = ("row", "db", table, *(one.node for one in parts))
            self._offer(cost + 1 + extra + self.scope.search.penalty(table), node, values, table, table, *parts)

    def _by_field(self, table: str, path: str, term: Term, extra: float) -> None:
        def values() -> list[Json]:
            return [
                ABSENT if value is ABSENT else select(run.db.having(table, path, value), path, value)
                for run, value in zip(self.scope.runs, term.values)
            ]

        node = call("select", ("rows", "db", table), lit(path), term.node)
        self._offer(term.cost + 2 + extra + self.scope.search.penalty(table), node, values, table, table, term)

    def _resolve(self, table: str, paths: list[str], term: Term) -> None:
        """An argument that may name a record by any of several fields, or in any case."""
        search = self.scope.search
        key = search.dataset.tables[table].key
        if paths and str in term.kinds and len(search.dataset.rows[table]) <= 300:
            ordered = sorted(paths, key=lambda path: path not in key)[:4]
            node = call("resolve", ("rows", "db", table), term.node, *map(lit, ordered))
            if len(ordered) > 1 or _varies_in_case(term):
                self._offer(term.cost + 2.6 + search.penalty(table), node, lambda: None, table, table, term)


def _varies_in_case(term: Term) -> bool:
    texts = {value for value in term.values if type(value) is str}
    return len({text.lower().lstrip("#@") for text in texts}) < len(texts)


def _is_keyed(node: Node, parents: tuple[Term, ...]) -> bool:
    if operator_of(node) == "get" and type(node[3][1]) is int:
        return operator_of(node[2]) == "select" and not _is_long(parents[0])
    return node[0] == "row" or operator_of(node) == "holder" or (operator_of(node) == "get" and node[3][0] != "lit")


def _is_long(term: Term) -> bool:
    """Whether a list holds several items, and not just by the odd repeat of a key."""
    lengths = [len(value) for value in term.values if type(value) is list and value]
    return sum(length > 1 for length in lengths) > 0.15 * len(lengths) * (operator_of(term.node) == "select")


def _cost(term: Term) -> float:
    return term.cost
