"""What the jobs share: choosing a scope, enlarging it, planting a message, and choosing what follows the work."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from toolfarm.common.words import plural
from toolfarm.synth.tasks.jobs import changes, messages
from toolfarm.synth.tasks.jobs.code import call, constant, prose
from toolfarm.synth.tasks.jobs.drafts import Draft, Part, parsed
from toolfarm.synth.tasks.jobs.messages import Destination, Document
from toolfarm.synth.tasks.jobs.sampler import Sampler
from toolfarm.synth.tasks.jobs.scopes import Scope, Scopes
from toolfarm.synth.tasks.plans.calling import Caller
from toolfarm.synth.tasks.plans.finding import Finder
from toolfarm.synth.tasks.plans.scene import Scene
from toolfarm.synth.tasks.profile.records import members, stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.profile.writes import argument_values
from toolfarm.synth.tasks.recorded import Played
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, is_code, leaves
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.wording.meaning import Change
from toolfarm.synth.tasks.words import indefinite

T = TypeVar("T")

THIN = "the farm has no set of records that can be listed and changed"
UNFIT = "the records do not fit the job"
_ENOUGH = 9
"""A scope with fewer unfinished records than this is given more, where the farm can make them."""
_STAYING = 0.15
"""The weight of following up within the environment, where there are others, before `cross` is applied."""


class Materials:
    """What is worked out once for a farm."""

    def __init__(self, world: World) -> None:
        self.world, self.scopes = world, Scopes(world)
        self.destinations = messages.destinations(world)
        self._mentions: dict[tuple[str, str], Counter[str]] = {}

    @cached_property
    def readable(self) -> list[Destination]:
        """The destinations where an agent can read what was sent."""
        samples = {each.note.operation: each for each in reversed(self.destinations)}
        usable = {name for name, each in samples.items() if self._can_be_read(messages.sent_to(each, "A test"))}
        return [each for each in self.destinations if each.note.operation in usable]

    def _can_be_read(self, document: Document) -> bool:
        text = "This is a message that an agent has to be able to find."
        plan = parsed(self.world, Draft("test", document.plant([text]), [Part("", [])]).text())
        finder = Finder(self.world, {})
        finder.told = document.where.casefold()
        try:
            planted = Scene(plan, self.world, random.Random(0)).set().planted
            start = Caller(self.world, self.world.farm.episode(records=planted))
            finder.find(start, [], [text.casefold()], [(each["table"], each["key"]) for each in planted], set())
        except Stuck:
            return False
        return True

    def affinity(self, scope: Scope, destination: Destination) -> float:
        """How much more often than elsewhere the recordings sent word of the scope's type of record there."""
        key = scope.kind, destination.note.operation
        if key not in self._mentions:
            rows = Scope(self.world, self.world.records, scope.kind).rows
            names = [text for at, flat in rows.items() for text in (scope.title(flat), at) if len(text) > 4][:200]
            calls = [each for each in self.recorded.get(key[1], []) if any(n in repr(each.arguments) for n in names)]
            places = (each.arguments.get(name, "") for each in calls for name in destination.names)
            self._mentions[key] = Counter(folded(place).lstrip("#") for place in places)
        counts = self._mentions[key]
        return ((1 + sum(counts[alias] for alias in destination.aliases)) / (1 + max(counts.values(), default=0))) ** 2

    @cached_property
    def changeable(self) -> list[str]:
        """The types of record that some write changes."""
        writes = self.world.profile.writes.values()
        changing = (w for w in writes if w.effects or w.deletes or any(s.how != "creates" for s in w.sets.values()))
        tables = {kind: self.world.profile.tables.get(kind or "") for kind in dict.fromkeys(w.table for w in changing)}
        return [kind for kind, table in tables.items() if kind and table and (table.title or table.with_role("status"))]

    @cached_property
    def recorded(self) -> dict[str, list[Played]]:
        """Each write's recorded calls, other than those that quote an id which their own episode made up."""
        calls: dict[str, list[Played]] = {}
        for each in (each for episode in self.world.recorded for each in episode if each.answer.changes):
            codes = [folded(value) for _, value in leaves(each.arguments) if is_code(value) and len(str(value)) > 7]
            if all(code in self.world.records.holders for code in codes):
                calls.setdefault(each.action.name, []).append(each)
        return calls


class Workbench:
    """One attempt at a job. The sampler learns from the operations that it chose."""

    def __init__(self, materials: Materials, draw: random.Random, sampler: Sampler, uses: Counter[str], cross: float):
        self.materials, self.world, self.draw = materials, materials.world, draw
        self._sampler, self._uses, self._cross = sampler, uses, cross
        self.chosen: list[str] = []

    def choose(self, options: Sequence[T], name: Callable[[T], str], weight: Callable[[T], float] = lambda _: 1) -> T:
        """Draw an option by the sampler's odds of its name, damped by how often the suite has that name already."""
        if not options:
            raise Stuck(UNFIT)
        alike = Counter(map(name, options))
        odds = {each: self._sampler.odds(self.chosen, each) / (1 + self._uses[each]) / alike[each] for each in alike}
        option = self.draw.choices(options, [weight(each) * odds[name(each)] for each in options])[0]
        self.chosen.append(name(option))
        return option

    def scope(self, draft: Draft, fits: Callable[[Scope], object] = bool, *, stocked: bool = True) -> Scope:
        options = [scope for kind in self.materials.changeable for scope in self.materials.scopes.of(kind)]
        if not options:
            raise Stuck(THIN)
        options = [scope for scope in options if fits(scope)]
        scope = self.choose(options, lambda each: each.kind, lambda each: min(len(each.rows), 12) ** 2)
        if stocked and scope.subject is None:
            scope = self._with_finished(draft, self._stocked(draft, scope))
        return scope

    def planted(self, draft: Draft, scope: Scope) -> Scope:
        """The scope as the draft's setup leaves it."""
        plan = parsed(self.world, Draft(draft.job, draft.setup, [Part("", [])]).text())
        return scope.after(Scene(plan, self.world, random.Random(0)).set().records)

    def _stocked(self, draft: Draft, scope: Scope) -> Scope:
        """Add records as the recordings made them, through the farm's own write."""
        unfinished = sum(flat.get(scope.status or "") not in scope.table.final for flat in scope.rows.values())
        titles, lines = {scope.title(flat) for flat in scope.rows.values()}, list[str]()
        for name, write in self.world.profile.writes.items():
            heading = next((each for each, s in write.sets.items() if [s.path] == scope.table.title), None)
            calls = self.materials.recorded.get(name, []) if heading and write.creates == scope.kind else []
            for made in self.draw.sample(calls, len(calls)):
                title = argument_values(made.arguments).get(heading or "")
                rows = [self.world.records.flat(c.table, c.after) for c in made.answer.changes if c.after]
                belongs = any(all(row.get(test.path) in test.values for test in scope.anchor) for row in rows)
                if unfinished + len(lines) < _ENOUGH and belongs and type(title) is str:
                    is_new = not any(title in other or other in title for other in titles)
                    lines += [call("plant", name, {k: constant(v) for k, v in made.arguments.items()})] * is_new
                    titles.add(title)
        draft.setup += lines
        return self.planted(draft, scope) if lines else scope

    def _with_finished(self, draft: Draft, scope: Scope) -> Scope:
        """Finish a few records where none is, so that their status has to be minded."""
        if not scope.table.final or any(
            flat.get(scope.status or "") in scope.table.final for flat in scope.rows.values()
        ):
            return scope
        options = [each for _ in range(4) for each in changes.changes_for(scope, self.draw)]
        writes = self.world.profile.writes
        for change in options:
            statuses = [change.value, *writes[change.operation].effects.values()]
            live = changes.live_test(scope, [change], self.draw, widest=True)
            keys = [key for key, flat in scope.rows.items() if live and flat.get(live.path) in live.values]
            if any(each in scope.table.final for each in statuses) and not change.written and len(keys) > 5:
                finished = self.draw.sample(keys, len(keys) // 4)
                draft.setup += [changes.write_code(scope, change, scope.row(key), caller="plant") for key in finished]
                return self.planted(draft, scope)
        return scope

    def document(self, scope: Scope, topic: str) -> Document:
        options = self.materials.readable
        if options and scope.subject is None:
            return messages.sent_to(self.destination(scope, options), topic)
        if scope.subject is not None or (filed := messages.filed_in(scope, topic, self.draw)) is None:
            raise Stuck("the farm has nowhere to leave a message")
        self.chosen.append("document")
        return filed

    def follow_up(self, draft: Draft, scope: Scope, change: Change | None, *, several: bool = True) -> None:
        """Ask for what follows the work, which is about the list `changed`. The graph says where a walk would go."""
        work, noun, variable = draft.parts[0], scope.table.noun, scope.variable
        done = "deleted" if change and self.world.profile.writes[change.operation].deletes else "changed"
        what = f"the {plural(noun) if several else noun} that you {done}"
        options: list[tuple[str, str, list[str]]] = []
        if scope.subject is None and (scope.table.title or len(scope.records.specs[stored(scope.kind)].key) == 1):
            for each in self._one_of_each(scope, self.materials.destinations):
                code = messages.report_code(each, scope, "I have updated <them>.", them="changed")
                options.append(
                    (
                        each.note.operation,
                        realiser.send(each.address, f"{'listing' if several else 'naming'} {what}"),
                        [code],
                    )
                )
        for note in dict.fromkeys(e.note.operation for e in self.materials.destinations if e.address.kind == "email"):
            found = messages.notice(
                scope, next(e.note for e in self.materials.destinations if e.note.operation == note)
            )
            options += (
                [(note, found[0], [f"for {variable} in changed:", f"    {found[1]}"])] if found and several else []
            )
        remark = messages.remark_on(scope)
        if remark and change and not self.world.profile.writes[change.operation].deletes:
            which = f"{'each' if several else 'the'} {noun} that you changed"
            words = f"add {indefinite(messages.remark_noun(scope, remark))} to {which}"
            body = prose("Updated as requested.")
            if (
                change.field
                and change.how == "set"
                and change.path != scope.status
                and all(members(flat.get(change.path)) for flat in scope.rows.values())
            ):
                words += f", saying what its {change.field.label} was before"
                body = prose(f"The {change.field.label} was <old>.", old=scope.get(change.path))
            else:
                words += ", saying what you did"
            code = remark.code("do", messages.about(scope, remark.write), body)
            options.append((remark.operation, words, [f"for {variable} in changed:", f"    {code}"]))
        if options:
            name, words, lines = self.choose(options, lambda each: each[0], lambda each: self._pull(scope, each[0]))
            draft.parts.append(Part(words, lines, name, [work]))

    def destination(self, scope: Scope, options: list[Destination]) -> Destination:
        options = self._one_of_each(scope, options)
        return self.choose(
            options, lambda each: each.note.operation, lambda each: self._pull(scope, each.note.operation)
        )

    def _one_of_each(self, scope: Scope, options: list[Destination]) -> list[Destination]:
        """For each way of sending, a place that suits the scope."""
        groups = [
            [each for each in options if each.note is note] for note in {id(e.note): e.note for e in options}.values()
        ]
        return [
            self.draw.choices(group, [self.materials.affinity(scope, each) for each in group])[0] for group in groups
        ]

    def _pull(self, scope: Scope, operation: str) -> float:
        """How strongly the graph leads from the scope's environment to an operation."""
        catalog = self.world.catalog
        home, action = self.world.records.homes[stored(scope.kind)], catalog.actions[operation]
        followed = max(catalog.weight(each, action) for each in catalog.actions.values() if each.environment == home)
        return (1 + followed) * (
            max(self._cross, 0.01) if action.environment != home else _STAYING * (1.01 - self._cross)
        )
