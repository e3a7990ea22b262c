"""Find reads that show every fact that a plan used, and that take only values which an agent has seen by then."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, product

from toolfarm.common.values import Json, JsonObject, is_number
from toolfarm.environments.store.state import Row
from toolfarm.synth.tasks.catalog import Action, trusted
from toolfarm.synth.tasks.plans.calling import Caller, Made
from toolfarm.synth.tasks.plans.interpreter import UNSEEN, Fact
from toolfarm.synth.tasks.plans.sightings import Sighting, Sought, field_name, is_distinctive, occurs
from toolfarm.synth.tasks.profile.profile import Read
from toolfarm.synth.tasks.profile.records import Place, members, own_values
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, is_date, names_an_id, text_of

_ROUNDS = 4
"""How far back to look for a call that gives another call's argument."""
_FEW = 6
"""An argument with no more values than this, which no tool lists, is explained in the task's context."""
_TOLD_COST = 3.0
_MOST_CACHED = 4000


@dataclass(frozen=True, slots=True)
class Need:
    """A value that has to be seen: anywhere, or if it has a `fact`, in that record."""

    value: str
    fact: Sought | None = None
    place: Place | None = None
    told_as: tuple[str, tuple[str, ...]] | None = None
    """An argument and all its values, if the context may give them."""


@dataclass(eq=False)
class Option:
    action: Action
    arguments: JsonObject
    needs: list[Need]
    seen: Sighting
    asks_for: Place | None
    price: float
    """1 for a call, and a little more for one that an agent is less likely to think of."""
    known: dict[Need, bool] = field(default_factory=dict)

    def meets(self, need: Need) -> bool:
        if need not in self.known:
            is_own = self.asks_for is not None and self.asks_for == need.place
            shown = self.seen.gives(need.value) if need.fact is None else self.seen.shows(need.fact, is_its_own=is_own)
            self.known[need] = shown and all(own.value != need.value or need.fact for own in self.needs)
        return self.known[need]


class Finder:
    """Finds each turn's reads in turn. `cache` keeps results of the initial state from one task to the next."""

    def __init__(self, world: World, cache: dict[str, Sighting | None]) -> None:
        self.world, self._cache = world, cache
        self.told = ""
        self.explained: dict[str, tuple[str, ...]] = {}
        """The arguments whose values the context has to give."""
        self._seen: list[Option] = []
        self._counts: dict[str, Counter[str]] = {}
        self._start = Caller(world, world.farm.episode())
        self._records = world.records
        self._pool: dict[str, Option | None] = {}
        self._explanations: dict[tuple[str, str, str, str], tuple[str, tuple[str, ...]] | None] = {}

    def remember(self, calls: Iterable[Made]) -> None:
        for call in calls:
            seen = Sighting(call.action, call.arguments, call.answer.value)
            self._seen.append(Option(call.action, call.arguments, [], seen, None, 0))

    def find(
        self, start: Caller, facts: Iterable[Fact], values: Iterable[str], places: Iterable[Place], scanned: set[str]
    ) -> list[tuple[Action, JsonObject]]:
        """Calls that show the facts and give the values. `places` are further records that may lead there."""
        self._start, self._records, self._pool, self._counts = start, self.world.records.on(start.episode), {}, {}
        goals = {need: fact for fact in dict.fromkeys(facts) if (need := self._goal(fact)) is not None}
        wanted = [need for need in [*goals, *map(Need, values)] if not self._is_known(need)]
        if not wanted:
            return []
        self._gather(wanted, [*(need.place for need in wanted if need.place), *places])
        options = [option for option in self._pool.values() if option is not None]
        chosen: list[Option] = []
        while wanted := [need for need in wanted if not any(option.meets(need) for option in chosen)]:
            routes = self._routes(options, chosen)
            worth = {o: sum(map(o.meets, wanted)) / cost for o, (cost, _) in routes.items() if o not in chosen}
            best = max(worth, key=worth.__getitem__, default=None)
            if best is None or not worth[best]:
                fact = goals.get(wanted[0])
                lost = f"{fact.path} of {fact.table} {fact.key}" if fact else repr(wanted[0].value[:60])
                raise Stuck("no sure read reaches a fact that it uses", lost)
            chosen += [option for option in dict.fromkeys(routes[best][1]) if option not in chosen]
        chosen = self._pruned(chosen, [need for need in [*goals, *map(Need, values)] if not self._is_known(need)])
        for at, option in enumerate(chosen):
            for need in option.needs:
                if need.told_as and not any(earlier.meets(need) for earlier in chosen[:at]):
                    self.explained[need.told_as[0]] = need.told_as[1]
            for table in scanned:
                if unseen := {*map(folded, self._records.specs[table].unseen)} & option.seen.values:
                    raise Stuck(UNSEEN, f"{table} {min(unseen)}")
        self._seen += chosen
        return [(option.action, option.arguments) for option in chosen]

    def _is_known(self, need: Need) -> bool:
        is_stated = need.fact is None and occurs(need.value, self.told)
        return is_stated or any(option.meets(need) for option in self._seen)

    def _goal(self, fact: Fact) -> Need | None:
        """A fact that this turn's own writes made true is none to look for."""
        row = self._records.get(fact.table, fact.key)
        held = own_values(row).get(fact.path) if row else None
        if row is None or fact.value not in (map(folded, members(held)) if members(held) else [""]):
            return None
        return Need(fact.value, self._sought(fact.table, row, fact.path, fact.value), (fact.table, fact.key))

    def _sought(self, table: str, row: Row, path: str, value: str) -> Sought:
        records, spec, own = self._records, self._records.specs[table], own_values(row)
        if table not in self._counts:
            rows = (own_values(each).values() for each in islice(records.rows(table).values(), 2000))
            self._counts[table] = Counter(t for r in rows for t in {folded(v) for each in r for v in members(each)})
        texts = {folded(each) for each in own.values() if type(each) in (str, int) and not is_date(each)}
        marks = {text for text in texts | {value} if self._counts[table][text] <= 1 and is_distinctive(text)}
        owners = {folded(each) for at in spec.references for each in members(own.get(at)) if at not in spec.key}
        marks -= owners
        marks |= {
            folded(own[name]) for name in spec.key[:1] if len(spec.key) == 1 and is_distinctive(folded(own[name]))
        }
        keys = frozenset((field_name(name), folded(row.get(name))) for name in spec.key)
        values = [value]
        if (other := records.get(target := spec.references.get(path, ""), _original(own.get(path), value))) is not None:
            described = self.world.profile.tables.get(records.type_of(target, other))
            values += [folded(records.follow(target, other, at)) for at in (described.title if described else ())]
        is_renamed = path in spec.references or path.startswith("_")
        ours = self.world.profile.tables.get(records.type_of(table, row))
        title = " ".join(folded(own.get(at)) for at in ours.title) if ours and path in spec.key else ""
        title = title if title and occurs(title, self.told) and not occurs(value, self.told) else ""
        recognised = frozenset(marks), keys, frozenset(filter(is_distinctive, owners))
        return Sought(records.homes[table], table, field_name(path), tuple(values), *recognised, is_renamed, title)

    def _gather(self, wanted: list[Need], places: list[Place]) -> None:
        """Try the reads of these records, then those of the records that hold what those reads need, and so on."""
        homes = {self._records.homes[table] for table, _ in places}
        needs, done = [need for need in wanted if need.place is None], set[Place]()
        asked: set[str] = set()
        for _ in range(_ROUNDS):
            holders = self.world.records.holders
            for table, key in list(places):
                values = own_values(self._records.get(table, key) or {}).items()
                ids = [v for at, v in values if names_an_id((at,)) or at in self._records.specs[table].references]
                texts = [folded(each) for value in ids for each in members(value)[:3]]
                places += [place for text in texts for place in holders.get(text, ()) if folded(place[1]) == text]
            for need in needs:
                found = [need.place] if need.place else holders.get(need.value, [])
                places += sorted(found, key=lambda place: folded(place[1]) != need.value)[:4]
            homes |= {self._records.homes[table] for table, _ in places}
            before = len(self._pool)
            for read in self.world.profile.reads:
                home = self.world.catalog.actions[read.operation].environment
                if read.table is None and home in homes - asked:
                    self._try(read, None, None)
            asked |= homes
            for table, key in [place for place in dict.fromkeys(places) if place not in done]:
                done.add((table, key))
                if (row := self._records.get(table, key)) is not None:
                    kind = self._records.type_of(table, row)
                    for read in (read for read in self.world.profile.reads if read.table == kind):
                        self._try(read, (table, key), row)
            options = [option for option in self._pool.values() if option is not None]
            routes = self._routes(options, [])
            if all(any(option.meets(need) for option in routes) for need in wanted):
                return
            fresh = islice(self._pool.values(), before, None)
            needs = list({need: None for o in fresh if o and o not in routes for need in o.needs})
            places = []

    def _try(self, read: Read, place: Place | None, row: Row | None) -> None:
        action = self.world.catalog.actions[read.operation]
        choices = {name: list(self._copies(read, name, place, row))[:8] for name in read.copies if place and row}
        if read.search is not None:
            quoted = [*re.findall("“([^”]+)”", self.told)[:4], ""]
            choices[read.search] = [(text, None) for text in quoted]
        for chosen in islice(product(*choices.values()), 12):
            arguments = {name: value for name, (value, _) in zip(choices, chosen)} | read.fixed
            key = f"{action.name} {sorted(arguments.items())!r}"
            if key not in self._pool or (self._pool[key] is not None and self._names(read, place)):
                seen = self._sighting(key, action, arguments)
                needs = [need for _, need in chosen if need is not None and not self._is_known(need)]
                price = 1 + 0.02 * len(arguments) + 0.3 * (read.search is not None)
                own = place if self._names(read, place) else None
                self._pool[key] = Option(action, arguments, needs, seen, own, price) if seen else None

    def _names(self, read: Read, place: Place | None) -> bool:
        """Whether the read's arguments hold the record's whole key."""
        return place is not None and {*self._records.specs[place[0]].key} <= {*read.copies.values()}

    def _copies(self, read: Read, name: str, place: Place, row: Row) -> Iterator[tuple[Json, Need | None]]:
        """Each value that the record has for an argument, and what has to be seen to know it."""
        steps: list[tuple[str, Row, str, Json]] = []
        found = self._records.follow(place[0], row, read.copies[name], lambda *step: steps.append(step))
        for value in members(found):
            text, need = folded(value), None
            is_stated = occurs(text, self.told) and (
                not is_number(value) or is_distinctive(text) or f"#{text}" in self.told
            )
            if not is_stated and not self.world.catalog.actions[read.operation].defines(value):
                table, holder, path, _ = next(step for step in reversed(steps) if value in members(step[3]))
                where = (table, self._records.specs[table].key_of(holder))
                fact = None if is_distinctive(text) else self._sought(table, holder, path, text)
                if (use := (read.operation, name, read.copies[name], place[0])) not in self._explanations:
                    self._explanations[use] = self._explanation(read, name, place[0])
                need = Need(text, fact, where if fact else None, self._explanations[use])
            argument = read.frames[name].replace("{}", text_of(value)) if name in read.frames else value
            yield [argument] if name in read.lists else argument, need

    def _explanation(self, read: Read, name: str, table: str) -> tuple[str, tuple[str, ...]] | None:
        siblings = [each for each in self.world.profile.reads if each.operation == read.operation]
        if name in read.frames or any(name not in each.copies for each in siblings):
            return None
        rows = list(islice(self.world.records.rows(table).values(), 300))
        values = {
            text_of(v): None for r in rows for v in members(self.world.records.follow(table, r, read.copies[name]))
        }
        is_a_place = 0 < len(values) <= min(_FEW, len(rows) / 2) and not any(map(str.isdigit, values))
        return (name, tuple(values)) if is_a_place else None

    def _sighting(self, key: str, action: Action, arguments: JsonObject) -> Sighting | None:
        is_initial = not self._start.episode.state(action.environment).layers
        if is_initial and key in self._cache:
            return self._cache[key]
        answer = self._start.fork().call(action, arguments)
        is_usable = trusted(answer) and not answer.refused and not answer.changes
        seen = Sighting(action, arguments, answer.value) if is_usable else None
        if is_initial and len(self._cache) < _MOST_CACHED:
            self._cache[key] = seen
        return seen

    def _routes(self, options: list[Option], chosen: list[Option]) -> dict[Option, tuple[float, list[Option]]]:
        """For each call that can be made, its cost with the calls that give its arguments, and all those in order."""
        routes: dict[Option, tuple[float, list[Option]]] = {option: (0.0, []) for option in chosen}
        needs = list({need: None for option in options for need in option.needs})
        for _ in range(_ROUNDS + 2):
            cheapest: dict[Need, tuple[float, list[Option]]] = {}
            for need in needs:
                ways = [route for option, route in routes.items() if option.meets(need)]
                fallback: tuple[float, list[Option]] = (_TOLD_COST if need.told_as else math.inf, [])
                cheapest[need] = min([*ways, fallback], key=lambda route: route[0])
            is_settled = True
            for option in options:
                earlier = list(dict.fromkeys(each for need in option.needs for each in cheapest[need][1]))
                told = sum(cheapest[need][0] for need in option.needs if not cheapest[need][1])
                cost = option.price + sum(each.price for each in earlier) + told
                if cost < routes.get(option, (math.inf,))[0] and option not in earlier:
                    routes[option], is_settled = (cost, [*earlier, option]), False
            if is_settled:
                break
        return routes

    def _pruned(self, chosen: list[Option], wanted: list[Need]) -> list[Option]:
        """Without the calls that later choices made needless."""

        def unmet(options: list[Option]) -> int:
            own = ((at, need) for at, option in enumerate(options) for need in option.needs)
            lacking = sum(not any(earlier.meets(need) for earlier in options[:at]) for at, need in own)
            return lacking + sum(not any(option.meets(need) for option in options) for need in wanted) * 1000

        for option in chosen[::-1]:
            rest = [each for each in chosen if each is not option]
            own = sum(not any(e.meets(need) for e in chosen[: chosen.index(option)]) for need in option.needs)
            chosen = rest if unmet(rest) <= unmet(chosen) - own else chosen
        return chosen


def _original(held: Json, text: str) -> Json:
    return next((each for each in members(held) if folded(each) == text), text)
