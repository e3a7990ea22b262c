"""The functions that a plan has in both of its parts, beyond the rule language's operators."""

from __future__ import annotations

import ast
from datetime import date, timedelta

from toolfarm.common.values import ABSENT, Json, is_number
from toolfarm.environments.rules.functions import FUNCTIONS, total
from toolfarm.synth.tasks.plans import optimising
from toolfarm.synth.tasks.plans.interpreter import Interpreter, written
from toolfarm.synth.tasks.plans.language import Plan, fail
from toolfarm.synth.tasks.profile.records import Records, members
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import joined, text_of
from toolfarm.synth.tasks.words import spoken_day

_LONGEST_RANGE = 10_000
_NO_SOLE_BEST = "two choices tie, or none is allowed"


class Forms(Interpreter):
    is_careless = False
    """It follows a trap, and so goes on where a careful reader would find the task unclear."""

    def __init__(self, plan: Plan, world: World, records: Records) -> None:
        super().__init__(plan, records)
        self.world = world
        self.names["today"] = world.profile.today or ABSENT

    def form(self, name: str, node: ast.Call) -> Json:
        arguments = [self.value(argument) for argument in node.args]
        match name, arguments:
            case "require", [holds]:
                self._require(bool(holds), "a `require` does not hold", node)
                return None
            case "at", [item, str() as path]:
                return self.at(item, path)
            case "only", [items]:
                self._require(len(members(items)) == 1, "`only` was given several records, or none", node)
                return next(iter(members(items)), ABSENT)
            case "least" | "most", [items, str() as path]:
                return self._extreme(members(items), path, name == "most", node)
            case "best_subset", [list() as items, str() as cost, str() as worth, limit]:
                return self._subset(items, cost, worth, limit, node)
            case "best_assignment" | "best_route", [list() as rows]:
                return self._arrangement(rows, name == "best_route", node)
            case "day", [str() as start, int() as days] if total("is_iso")(start):
                return (date.fromisoformat(start[:10]) + timedelta(days)).isoformat()
            case "spoken", [str() as day]:
                return spoken_day(day)
            case "listed", [items, str() as word]:
                return joined(map(self.spelled, members(items)), word)
            case "range", [int() as count] if count <= _LONGEST_RANGE:
                return list(range(count))
        if name in FUNCTIONS:
            return self.operator(name, arguments)
        if any(each is ABSENT for each in arguments):
            raise Stuck("a value that it needs is not there", f"line {node.lineno}")
        fail(node, f"`{name}` cannot be used here, or has the wrong arguments")

    def spellings(self, value: Json) -> list[Json]:
        """The ways to name a value. A record goes by its title or its key."""
        origin = self.origins.get(id(value))
        if type(value) is not dict or origin is None or origin.path:
            return [value]
        table = self.world.profile.tables.get(self.records.type_of(origin.table, value))
        title = " ".join(written(self.at(value, path)) for path in table.title) if table else ""
        keys = [each for name in self.records.specs[origin.table].key if (each := value.get(name)) is not None]
        if not title and keys:
            self.field(value, self.records.specs[origin.table].key[-1])
        is_telling = len(keys) == 1 and len(text_of(keys[0])) >= 3
        return list(dict.fromkeys([title, *keys[:is_telling]])) if title else keys[-1:]

    def spelled(self, value: Json) -> str:
        return joined(map(self.spelled, value)) if type(value) is list else written(self.spellings(value)[0])

    def _extreme(self, items: list[Json], path: str, is_most: bool, node: ast.Call) -> Json:
        pairs = [(value, item) for item in items if members(value := self.at(item, path))]
        if pairs and all(is_number(total("number")(value)) and not total("is_iso")(value) for value, _ in pairs):
            pairs = [(total("number")(value), item) for value, item in pairs]
        pairs.sort(key=lambda pair: pair[0] if is_number(pair[0]) else text_of(pair[0]), reverse=is_most)
        self._require(len(pairs) < 2 or pairs[0][0] != pairs[1][0], "two records tie", node)
        return pairs[0][1] if pairs else ABSENT

    def _subset(self, items: list[Json], cost: str, worth: str, limit: Json, node: ast.Call) -> list[Json]:
        if len(items) > optimising.MOST_ITEMS:
            fail(node, f"`best_subset` takes at most {optimising.MOST_ITEMS} items")
        costs, worths = (tuple(_scaled(self.at(item, path), node) for item in items) for path in (cost, worth))
        chosen, is_sole = optimising.best_subset(costs, worths, _scaled(limit, node))
        self._require(is_sole, _NO_SOLE_BEST, node)
        return [items[at] for at in chosen]

    def _arrangement(self, rows: list[Json], is_route: bool, node: ast.Call) -> list[Json]:
        widths = {len(row) if type(row) is list else 0 for row in rows}
        width = widths.pop() if len(widths) == 1 else 0
        if not 2 <= len(rows) <= width <= optimising.MOST_PLACES or (is_route and width != len(rows)):
            shape = "as many columns" if is_route else "as many columns or more"
            fail(node, f"it takes a table of costs with 2 to {optimising.MOST_PLACES} rows, and {shape}")
        costs = tuple(tuple(None if each is None else _scaled(each, node) for each in row) for row in rows)
        chosen, is_sole = (optimising.best_route if is_route else optimising.best_assignment)(costs)
        self._require(is_sole, _NO_SOLE_BEST, node)
        return list(chosen)

    def _require(self, holds: bool, reason: str, node: ast.Call) -> None:
        if not holds and not self.is_careless:
            raise Stuck(reason, f"line {node.lineno}")


def _scaled(amount: Json, node: ast.Call) -> int:
    """A whole number, so that sums which should be equal are."""
    if not is_number(amount):
        fail(node, f"{amount!r} is not a number")
    return round(float(amount) * 10_000)
