"""Fit a counter that other writes may advance too, such as by the hidden events of a history."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from toolfarm.common.values import KEY_SEPARATOR, Json, key_text
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import NOTHING, Node, call, get, lit, var
from toolfarm.environments.store.state import Row
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.schema import Effect, Resource, Service, Tool, argument
from toolfarm.synth.learn.resources.world import evaluate

COUNTERS = "id_counters"
NUMBERED = re.compile(r"(\D*)(\d{1,15})")
_SHARING_COST = -0.1
_WEIGHT_COST = 0.55
"""What it costs to say that something advances a sequence, in wrong ids."""


@dataclass(eq=False)
class _Step:
    """Something that may advance a sequence, with the amount by which each tool does."""

    amounts: dict[Tool, Node]
    cost: float
    is_column: bool
    sharer: Resource | None = None
    """Another resource that takes its ids from the same sequence."""


@dataclass
class IdSequence:
    resource: Resource
    column: str
    makers: list[tuple[Tool, Effect]]
    scope: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.resource.name}.{self.column}"

    def scope_of(self, row: Row) -> str:
        return "/".join(key_text(row.get(name, "")).lower() for name in self.scope)


def made_ids(service: Service, effect: Effect, column: str) -> dict[Event, Json]:
    rows = {event: service.names[event].get(effect.name) or {} for event in effect.made}
    return {event: row[column] for event, row in rows.items() if column in row and not str(row[column]).endswith("?")}


def number_in(value: Json) -> int | None:
    found = NUMBERED.fullmatch(key_text(value))
    return int(found[2]) if found else None


class CounterFit:
    """A counter for each scope, which starts somewhere and which the sequence's own records advance by one."""

    def __init__(self, service: Service, sequence: IdSequence) -> None:
        self.service, self.sequence = service, sequence
        self.highest: dict[str, int] = defaultdict(int)
        for row in service.rows[sequence.resource.name].values():
            self._note(row, sequence.scope_of(row))
        self.steps: list[_Step] = []
        self.weights = np.zeros(0, int)
        self._gather()
        self.cost = self._cost(self.weights)
        if self.cost > 0:
            self.steps = list(self._possible_steps())
            self._gather()
            self._solve()

    def _note(self, row: Row, scope: str) -> None:
        self.highest[scope] = max(self.highest[scope], number_in(row.get(self.sequence.column)) or 0)

    def _scope_node(self, tool: Tool, effect: Effect | None) -> Node | None:
        parts = []
        for name in self.sequence.scope:
            path = tool.argument_for(self.sequence.resource.columns[name].role)
            parts += [effect.fields[name] if effect else argument(path) if path else NOTHING, lit("/")]
        return None if NOTHING in parts else call("lower", call("text", *parts[:-1])) if parts else lit("")

    def _possible_steps(self) -> Iterator[_Step]:
        """Each write, each kind of new record, and each column that writes change."""
        shared: dict[tuple[object, ...], dict[Tool, Node]] = defaultdict(dict)
        sharing: dict[Resource, dict[Tool, Node]] = defaultdict(dict)
        used = {event.op for trace in self._traces() for event in trace}
        for tool in [tool for op, tool in self.service.tools.items() if op.writes and (op in used or tool.effects)]:
            if self._scope_node(tool, None) is None:
                continue
            if all(tool is not maker for maker, _ in self.sequence.makers):
                shared[tool,][tool] = lit(1)
            for effect in tool.effects:
                if effect.kind == "create" and self._is_interleaved(effect.resource):
                    own, one = sharing[effect.resource].get(tool), _flag(var(effect.name))
                    sharing[effect.resource][tool] = one if own is None else call("+", own, one)
            for effect in tool.effects if not self.sequence.scope else ():
                for name, kind, amount in _changes(effect):
                    for group in ((effect.resource, name), (effect.resource, name, effect.kind, kind), (tool, name)):
                        own = shared[group].get(tool)
                        shared[group][tool] = amount if own is None else call("+", own, amount)
        yield from (_Step(amounts, _SHARING_COST, False, resource) for resource, amounts in sharing.items())
        for kind_of_step, amounts in shared.items():
            is_narrow = len(kind_of_step) > 1 and isinstance(kind_of_step[0], Tool)
            yield _Step(amounts, _WEIGHT_COST + 0.05 * (len(kind_of_step) > 2) + 0.1 * is_narrow, len(kind_of_step) > 1)

    def _is_interleaved(self, other: Resource) -> bool:
        """Whether another resource's numbers never meet this one's, and fill the gaps that they leave."""
        own, theirs = (self._numbers(resource) for resource in (self.sequence.resource, other))
        both = own | theirs
        is_dense = bool(own and theirs) and len(both) > 0.6 * (max(n for _, n in both) - min(n for _, n in both))
        return other is not self.sequence.resource and is_dense and not own & theirs

    def _numbers(self, resource: Resource) -> set[tuple[str, int]]:
        rows = self.service.rows[resource.name].values()
        found = ((self.sequence.scope_of(row), number_in(row.get(self.sequence.column))) for row in rows)
        return {(scope, number) for scope, number in found if number is not None}

    def _highest(self, weights: Json) -> dict[str, int]:
        highest = defaultdict(int, self.highest)
        for step in [self.steps[at] for at in np.flatnonzero(weights)]:
            for scope, number in self._numbers(step.sharer) if step.sharer else ():
                highest[scope] = max(highest[scope], number)
        return highest

    def _traces(self) -> list[list[Event]]:
        numbers = {event.trace for _, effect in self.sequence.makers for event in effect.made}
        return [trace for trace in self.service.traces if trace and trace[0].trace in numbers][:200]

    def _gather(self) -> None:
        """One equation for each known id: how far it lies from the last, and what happened in between."""
        service, sequence = self.service, self.sequence
        made = {effect: made_ids(service, effect, sequence.column) for _, effect in sequence.makers}
        amounts: dict[Tool, list[tuple[int, Json]]] = defaultdict(list)
        for at, step in enumerate(self.steps):
            for tool, node in step.amounts.items():
                amounts[tool].append((at, expression(node)))
        rows: list[Json] = []
        gaps, self.firsts = [], dict[str, list[int]]()
        for trace in self._traces():
            since: dict[str, tuple[int | None, int, Json]] = {}
            for event in [event for event in trace if event.wrote]:
                tool, names = service.tools[event.op], _with_new_rows(service, event)
                for effect in [one for one in tool.effects if one in made and one.name in names]:
                    scope, number = sequence.scope_of(names[effect.name]), number_in(made[effect].get(event))
                    last, own, seen = since.get(scope, (None, 0, np.zeros(len(self.steps), int)))
                    since[scope] = (last, own + 1, seen) if number is None else (number, 0, np.zeros_like(seen))
                    if number is not None:
                        self.firsts.setdefault(scope, []).extend([len(rows)] * (last is None))
                        rows.append(seen)
                        gaps.append(number - (last or 0) - own - 1)
                if tool in amounts:
                    node = self._scope_node(tool, None) or NOTHING
                    scope = evaluate(expression(node), service.before[event], names)
                    seen = since.setdefault(scope, (None, 0, np.zeros(len(self.steps), int)))[2]
                    for at, amount in amounts[tool]:
                        seen[at] += evaluate(amount, service.before[event], names) or 0
        self.matrix = np.array(rows, int).reshape(len(rows), len(self.steps))
        self.gaps, self.weights = np.array(gaps, int), np.zeros(len(self.steps), int)

    def _starts(self, left: Json) -> dict[str, int]:
        return {scope: Counter(left[rows].tolist()).most_common(1)[0][0] for scope, rows in self.firsts.items()}

    def _cost(self, weights: Json) -> float:
        left, cost, highest = self.gaps - self.matrix @ weights, 0.0, self._highest(weights)
        for scope, start in self._starts(left).items():
            left[self.firsts[scope]] -= start
            cost += 0 if start == highest[scope] else 0.3 if start > highest[scope] else 2
        steps = sum(self.steps[at].cost + 0.4 * (weights[at] - 1) for at in np.flatnonzero(weights))
        # Near misses guide the search.
        return float(cost + steps + np.count_nonzero(left) + 0.1 * np.minimum(abs(left), 5).sum())

    def _solve(self) -> None:
        distinct = {
            self.matrix[:, at].tobytes(): at
            for at in sorted(range(len(self.steps)), key=lambda at: (-self.steps[at].cost, len(self.steps[at].amounts)))
        }
        useful = sorted(at for at in distinct.values() if self.matrix[:, at].any())[:60]
        useful += [at for at, step in enumerate(self.steps) if step.sharer and at not in useful]
        # A search from nothing misses that many things advance it together, as the events of a history do.
        together = np.array(
            [at in useful and step.cost == _WEIGHT_COST and step.is_column for at, step in enumerate(self.steps)], int
        )
        self.cost, self.weights = min(
            (self._descend(start, useful) for start in (self.weights, together)), key=lambda one: one[0]
        )

    def _descend(self, start: Json, useful: list[int]) -> tuple[float, Json]:
        self.cost, self.weights = self._cost(start), start
        while True:
            moves = [[(at, change)] for at in useful for change in (1, -1, 2)]
            best = min(map(self._moved, moves), key=lambda one: one[0], default=(self.cost, self.weights))
            if best[0] >= self.cost:
                pairs = combinations(useful, 2)
                moves = [[(a, x), (b, y)] for a, b in pairs for x, y in ((1, 1), (1, -1), (-1, 1))]
                best = min(map(self._moved, moves), key=lambda one: one[0], default=best)
            if best[0] >= self.cost:
                return self.cost, self.weights
            self.cost, self.weights = best

    def _moved(self, move: list[tuple[int, int]]) -> tuple[float, Json]:
        weights = self.weights.copy()
        for at, change in move:
            weights[at] += change
        return (self._cost(weights) if weights.min() >= 0 else np.inf), weights

    @property
    def _is_plain(self) -> bool:
        return not self.sequence.scope and not self.weights.any()

    def next(self, tool: Tool, effect: Effect) -> Node:
        if self._is_plain:
            start = self._starts(self.gaps).get("", self.highest[""])
            return call("+", lit(start + 1), call("added", lit(self.sequence.resource.name), lit(True)))
        return call("+", self._value(self._scope_node(tool, effect) or lit("")), lit(1))

    def _value(self, scope: Node) -> Node:
        return call("default", get(("row", "after", COUNTERS, lit(self.sequence.name), scope), "value"), lit(0))

    def write_counting(self) -> None:
        if self._is_plain:
            return
        name = self.sequence.name
        for scope, start in (
            self._highest(self.weights) | self._starts(self.gaps - self.matrix @ self.weights)
        ).items():
            self.service.counters[name + KEY_SEPARATOR + scope] = {"name": name, "scope": scope, "value": start}
        amounts: dict[Tool, list[Node]] = defaultdict(list)
        for step, weight in zip(self.steps, self.weights.tolist()):
            for tool, node in step.amounts.items() if weight else ():
                amounts[tool].append(node if weight == 1 else call("*", lit(weight), node))
        for tool, effect in self.sequence.makers:
            effect.counting.append(self._advance(self._scope_node(tool, effect) or lit(""), [lit(1)]))
        for tool, nodes in amounts.items():
            tool.counting.append(self._advance(self._scope_node(tool, None) or lit(""), nodes))

    def _advance(self, scope: Node, amounts: list[Node]) -> Node:
        total = self._value(scope)
        for amount in amounts:
            total = call("+", total, amount)
        return (
            "put",
            COUNTERS,
            ("dict", lit("name"), lit(self.sequence.name), lit("scope"), scope, lit("value"), total),
        )


def changed_name(effect: Effect) -> str:
    """The variable that holds a record as an update leaves it."""
    return f"changed_{effect.name}"


def _with_new_rows(service: Service, event: Event) -> dict[str, Json]:
    names = dict(service.names[event])
    for effect in service.tools[event.op].effects:
        if effect.kind == "update" and type(old := names.get(effect.name)) is dict:
            names[changed_name(effect)] = service.after[event].get(effect.resource.name, effect.resource.key_of(old))
    return names


def _changes(effect: Effect) -> Iterator[tuple[str, str, Node]]:
    """For each column that arguments set: how many changes a call makes to it."""
    if effect.kind == "delete" or (effect.kind == "update" and effect.target != var(effect.name)):
        return
    for name, node in effect.fields.items():
        column = effect.resource.columns[name]
        if (
            (node[0] in ("lit", "var") and effect.kind == "create")
            or "'now'" in repr(node)
            or (column.hidden and not column.many)
        ):
            continue
        new = get(var(effect.name if effect.kind == "create" else changed_name(effect)), name)
        old = get(var(effect.name), name)
        if effect.kind == "create":
            if column.target is not None and node[0] == "if":
                yield name, "added", call("default", call("len", new), lit(0)) if column.many else _flag(new)
        elif column.many:
            yield name, "added", call("default", call("len", call("without", new, old)), lit(0))
            yield name, "removed", call("default", call("len", call("without", old, new)), lit(0))
        else:
            yield name, "changed", _flag(call("!=", new, old))


def _flag(test: Node) -> Node:
    return ("if", test, lit(1), lit(0))
