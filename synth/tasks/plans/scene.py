"""The first part of a plan: it picks records and plants others, and so sets the scene of one task."""

from __future__ import annotations

import ast
import random
from collections.abc import Iterator

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.environments.store.state import Row
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.plans.calling import Caller
from toolfarm.synth.tasks.plans.forms import Forms
from toolfarm.synth.tasks.plans.invariants import breaches
from toolfarm.synth.tasks.plans.language import Plan, fail
from toolfarm.synth.tasks.profile.records import Place, members
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import leaves

_DOCUMENT = 8
"""A planted text of this many words is one that the agent has to be able to read."""


class Scene(Forms):
    """Run `set`, then read `planted`, `documents`, `briefing` and `patterns`."""

    def __init__(self, plan: Plan, world: World, draw: random.Random) -> None:
        # Planted records get ids from another seed, or the agent's first write would be given the same one.
        self._caller = Caller(world, world.farm.episode(seed=draw.randrange(1 << 31, 1 << 32)))
        super().__init__(plan, world, world.records.on(self._caller.episode))
        self._draw = draw
        self._edited: dict[Place, None] = {}
        self.planted: list[JsonObject] = []
        self.documents: list[str] = []
        self.briefing: list[str] = []
        self.patterns: list[str] = []
        self.offers_everything = False

    def set(self) -> Scene:
        self.run(self.plan.setup)
        for table, key in self._edited:
            for breach in breaches(self.world.records, self.records, table, self.records.rows(table)[key]):
                raise Stuck("a planted record breaks an invariant", f"{table} {key}: {breach}")
        places = [(change.table, change.key) for made in self._caller.made for change in made.answer.changes]
        for table, key in dict.fromkeys([*places, *self._edited, *self._counters(places)]):
            if (row := self.records.get(table, key)) is None:
                raise Stuck("planting deletes a record", f"{table} {key}")
            self.planted.append({"environment": self.records.homes[table], "table": table, "key": key, "row": row})
        held = {value for record in self.planted for _, value in leaves(record["row"]) if type(value) is str}
        self.documents = [text for text in dict.fromkeys(self.documents) if any(text in each for each in held)]
        self.names = {name: self._current(value) for name, value in self.names.items()}
        return self

    def form(self, name: str, node: ast.Call) -> Json:
        if name not in ("pick", "some", "shuffled", "edit", "add", "brief", "hard", "offer"):
            return super().form(name, node)
        match name, node.args:
            case "add", [ast.Attribute(ast.Name("db"), table), row]:
                return self._put(table, self.value(row), node)
        match name, [self.value(argument) for argument in node.args]:
            case "pick", [items]:
                return self._sample(items, 1, node)[0]
            case "some", [items, int() as count]:
                return self._sample(items, count, node)
            case "shuffled", [items]:
                return self._sample(items, len(members(items)), node)
            case "edit", [dict() as old] if (origin := self.origins.get(id(old))) and not origin.path:
                return self._put(origin.table, self._current(old) | self.keywords(node), node)
            case "brief", [str() as text]:
                self.briefing.append(text)
            case "offer", []:
                self.offers_everything = True
            case "hard", labels if all(type(each) is str for each in labels):
                self.patterns += labels
            case "edit", [missing] if missing is ABSENT:
                raise Stuck("a value that it needs is not there", f"line {node.lineno}")
            case _:
                fail(node, f"`{name}` has the wrong arguments")
        return None

    def operation(self, caller: str, name: str, arguments: dict[str, Json]) -> Json:
        if caller == "do":
            raise Stuck("a write comes before the request", f"use `plant.{name}` before the first `ask`")
        answer = self._caller.call(self.world.catalog.actions[name], arguments)
        if answer.refused or not trusted(answer):
            reason = "the service refused a step" if trusted(answer) else "the farm is unsure of an answer"
            raise Stuck(reason, f"{caller}.{name}: {result_text(answer.result)[:200]}")
        if caller == "read":
            return answer.value
        self._note_documents(arguments)
        changes = sorted((each for each in answer.changes if each.after), key=lambda each: each.before is not None)
        return self.adopt(changes[0].table, changes[0].after or {}) if changes else None

    def _counters(self, places: list[Place]) -> Iterator[Place]:
        """The incidental rows that planting moved, such as a counter of ids. Logins are left for the agent to make."""
        actions, homes = self.world.catalog.actions, {self.records.homes[table] for table, _ in places}
        logins = {table for setup in self.world.profile.setups for table in actions[setup.operation].operation.writes}
        for table, spec in self.records.specs.items():
            if spec.incidental and table not in logins and self.records.homes[table] in homes:
                initial = self.world.records.rows(table)
                yield from ((table, key) for key, row in self.records.rows(table).items() if row != initial.get(key))

    def _sample(self, items: Json, count: int, node: ast.Call) -> list[Json]:
        options = list(items.values()) if type(items) is dict else members(items)
        if not 0 <= count <= len(options):
            raise Stuck("there are too few records to pick from", f"line {node.lineno}")
        return self._draw.sample(options, count)

    def _put(self, table: str, row: Json, node: ast.Call) -> Row:
        spec = self.records.specs[table]
        if type(row) is not dict or any(name not in row for name in spec.key):
            fail(node, f"a record of {table} needs {', '.join(spec.key) or 'fields'}")
        key, old = spec.key_of(row), self.records.get(table, spec.key_of(row))
        self._note_documents({name: value for name, value in row.items() if value != (old or {}).get(name)})
        state = self._caller.episode.state(self.records.homes[table])
        after = state.fork()
        after.put(table, key, row)
        state.commit(after, b"planted")
        self._edited[table, key] = None
        return self.adopt(table, row)

    def _note_documents(self, value: Json) -> None:
        self.documents += [text for _, text in leaves(value) if type(text) is str and text.count(" ") >= _DOCUMENT]

    def _current(self, value: Json) -> Json:
        """A value with each record in it as planting has left it."""
        if (origin := self.origins.get(id(value))) is not None:
            row = None if origin.path else self.records.get(origin.table, origin.key)
            return value if row is None else self.adopt(origin.table, row)
        if type(value) is dict:
            return {name: self._current(part) for name, part in value.items()}
        return [self._current(item) for item in value] if type(value) is list else value
