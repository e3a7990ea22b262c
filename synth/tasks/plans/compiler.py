"""Compile a plan into a task: its reference, its assertions, and one wrong solution for each trap."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import FAULT
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.grading import edits_between
from toolfarm.environments.tasks.spelling import mentions
from toolfarm.environments.tasks.task import AnswerAssertion, Assertion, RecordAssertion, Step, Task, Trap
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.plans.finding import Finder
from toolfarm.synth.tasks.plans.language import Plan
from toolfarm.synth.tasks.plans.policy import check_conditions, require_allowed
from toolfarm.synth.tasks.plans.scene import Scene
from toolfarm.synth.tasks.plans.sightings import Sighting, is_distinctive
from toolfarm.synth.tasks.plans.solution import Solution
from toolfarm.synth.tasks.profile.customs import require_customary
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.recorded import fresh_values
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, is_code, joined, leaves, text_of
from toolfarm.synth.tasks.verify.assertions import Patterns, for_another_route
from toolfarm.synth.tasks.verify.gate import Gate, play
from toolfarm.synth.tasks.verify.orders import other_orders, send
from toolfarm.synth.tasks.words import label, literal, spoken, spoken_day

_DISTRACTORS = 2


class Compiler:
    """Compiles plans for one farm. `faults` is the share of calls that fail once, in every task."""

    def __init__(self, world: World, faults: float = 0.0) -> None:
        check_conditions(world)
        self.world, self.faults = world, faults
        self._gate = Gate(world.farm, world.traces)
        self._sightings: dict[str, Sighting | None] = {}

    def compile(self, plan: Plan, draw: random.Random, *, traps: int = 1) -> Task:
        """One task that has passed the gate, with at least so many traps that bite. Raises Stuck if there is none."""
        seed, scene = draw.randrange(1 << 31), Scene(plan, self.world, draw).set()
        draft = Solution(scene, seed)
        require_customary(self.world.records, self.world.profile, (made.answer for made in draft.caller.made))
        require_allowed(self.world, (made.answer for made in draft.caller.made))
        if not (draft.turns[-1].diff or draft.told or draft.declined):
            raise Stuck("there is nothing to do")
        names = list(_biting(scene, seed, draft))
        if len(names) < traps:
            idle = [name for name in draft.traps if name not in names]
            raise Stuck("too few of its traps change the outcome", f"{len(names)} do, and these do not: {idle}")
        finder = Finder(self.world, self._sightings)
        reads = list(_reads(scene, draft, finder))
        right = Solution(scene, seed, reads)
        wrong = {name: Solution(scene, seed, reads, trap=name) for name in names}
        task = self._assemble(scene, right, wrong, finder)
        task = self._for_any_route(task, right, Solution(scene, seed + 1, reads, terse=True))
        if self.faults:
            task = self._with_faults(task)
        if flaw := self._gate.flaw(task):
            raise Stuck(flaw.reason, flaw.detail)
        return task

    def _assemble(self, scene: Scene, right: Solution, wrong: dict[str, Solution], finder: Finder) -> Task:
        used = list(dict.fromkeys(made.action.environment for made in right.caller.made))
        if not used:
            raise Stuck("it takes no call to solve")
        others = [made.action.environment for each in wrong.values() for made in each.caller.made]
        others += [record["environment"] for record in scene.planted]
        nearby = self.world.catalog.neighbours(used)[:_DISTRACTORS]
        others += self.world.farm.environments if scene.offers_everything else nearby
        distractors = [name for name in dict.fromkeys(others) if name not in used]
        served = [*used, *distractors]
        marks = {"turns": len(right.turns) > 1, "no write": not right.turns[-1].diff, "faults": self.faults}
        extra: JsonObject = {"plan": scene.plan.name} | ({"author": scene.plan.author} if scene.plan.author else {})
        return Task(
            id="draft",
            instruction=right.turns[0].instruction,
            turns=[turn.instruction for turn in right.turns[1:]],
            environments=used,
            distractors=distractors,
            seed=right.caller.episode.seed,
            context=self._context(scene, right, finder, served) or None,
            assertions=[*self._record_assertions(right, wrong), *_answer_assertions(right, wrong), *right.declined],
            answer=right.answer,
            reference=self._steps(right, served),
            traps=[
                Trap(name=name, steps=self._steps(each, served), answer=each.answer) for name, each in wrong.items()
            ],
            records=scene.planted,
            patterns=sorted({*scene.patterns, *(name for name, holds in marks.items() if holds)}),
            **extra,
        )

    def _steps(self, solution: Solution, served: Sequence[str]) -> list[Step]:
        episode = self.world.farm.episode(served)
        return [
            Step(
                tool=made.action.served_name(episode),
                arguments=made.action.operation.wrap(made.arguments),
                write=bool(made.answer.changes),
                turn=made.turn,
            )
            for made in solution.caller.made
        ]

    def _context(self, scene: Scene, right: Solution, finder: Finder, served: list[str]) -> str:
        today, actions = self.world.profile.today, self.world.catalog.actions
        lines = [f"Today is {spoken_day(today)}."] if today else []
        for setup in (setup for setup in right.caller.setups if not self.world.is_an_unlock(setup)):
            details = joined(f"{label((name,))} {literal(value)}" for name, value in setup.arguments.items())
            action = actions[setup.operation]
            service = action.brand or f"the {spoken(label((action.service,)))} service"
            lines.append(f"You are acting for me in {service}. Sign in there{f' with {details}' * bool(details)}.")
        for name, values in finder.explained.items():
            lines.append(f"Where a tool asks for `{name}`, it is {joined(map(literal, values), 'or')}.")
        return "\n\n".join(filter(None, [self.world.context(served), " ".join([*lines, *scene.briefing])]))

    def _patterns(self, solution: Solution, prose: dict[str, list[Json]]) -> Patterns:
        calls = [(made.action, made.arguments, made.answer) for made in solution.caller.made]
        return Patterns(self.world.records.specs, calls, prose)

    def _record_assertions(self, right: Solution, wrong: dict[str, Solution]) -> Iterator[Assertion]:
        prose = {text: [_one_of(fact) for fact in facts] for text, facts in right.prose.items()}
        for careless in wrong.values():
            # A trap that only says too much can be told from the right solution by nothing else.
            if _outcome(careless, with_prose=False) == _outcome(right, with_prose=False):
                for (text, facts), theirs in zip(right.prose.items(), careless.prose.values()):
                    extra = [{"$not": _one_of(fact)} for fact in theirs if not mentions(text, fact[0])]
                    prose[text] += [
                        each for each in extra if each not in prose[text] and all(f in theirs for f in facts)
                    ]
        patterns = self._patterns(right, prose)
        for number, turn in enumerate(right.turns):
            when = {"turn": number} if number < len(right.turns) - 1 else {}
            for edit in edits_between(right.turns[number - 1].diff if number else [], turn.diff):
                yield RecordAssertion.model_validate(patterns.assertion(edit) | when)

    def _for_any_route(self, task: Task, right: Solution, terse: Solution) -> Task:
        """Stop grading what comes out otherwise with other new ids, other words or another order."""
        farm, given = self.world.farm, self._patterns(right, {}).given
        other = Attempt.start(farm, task.model_copy(update={"seed": terse.caller.episode.seed}))
        task = for_another_route(task, play(other, self._steps(terse, task.served_environments)), given)
        setups = {setup.operation for setup in right.caller.setups}
        made = zip(task.reference, right.caller.made)
        for attempt in other_orders(farm, task, [s for s, call in made if s.write or call.action.name in setups]):
            task = for_another_route(task, attempt, given)
        return task

    def _with_faults(self, task: Task) -> Task:
        """The task with transient errors, and with a second try for each call that meets one."""
        task = task.model_copy(update={"faults": self.faults})

        def retried(steps: list[Step]) -> Iterator[Step]:
            attempt = Attempt.start(self.world.farm, task)
            for step in steps:
                if send(attempt, step).result["_meta"].get(FAULT):
                    yield step.model_copy(update={"write": False, "expect": "refusal"})
                    send(attempt, step)
                yield step

        traps = [trap.model_copy(update={"steps": list(retried(trap.steps))}) for trap in task.traps]
        return task.model_copy(update={"reference": list(retried(task.reference)), "traps": traps})


def _biting(scene: Scene, seed: int, right: Solution) -> Iterator[str]:
    """The traps that lead to an outcome of their own in this draw."""
    outcomes = [_outcome(right)]
    for name in right.traps:
        try:
            careless = Solution(scene, seed, trap=name)
        except Stuck:
            continue
        outcome = _outcome(careless)
        is_same_request = [turn.instruction for turn in careless.turns] == [turn.instruction for turn in right.turns]
        if is_same_request and outcome not in outcomes and all(m.answer.source != "miss" for m in careless.caller.made):
            outcomes.append(outcome)
            yield name


def _outcome(solution: Solution, *, with_prose: bool = True) -> Json:
    """What a solution does and says, whatever the order."""

    def masked(value: Json) -> Json:
        if type(value) is str and value in solution.prose:
            return sorted(map(repr, solution.prose[value])) if with_prose else ""
        if type(value) is dict:
            return sorted((name, masked(part)) for name, part in value.items())
        return sorted(repr(masked(item)) for item in value) if type(value) is list else value

    writes = [
        repr((made.turn, made.action.name, masked(made.arguments)))
        for made in solution.caller.made
        if made.answer.changes
    ]
    return sorted(writes), sorted(map(repr, solution.told)), bool(solution.declined)


def _reads(scene: Scene, draft: Solution, finder: Finder) -> Iterator[list[tuple[Action, JsonObject]]]:
    world, planted = scene.world, [(record["table"], record["key"]) for record in scene.planted]
    finder.told = " ".join([*scene.briefing, world.profile.today or ""]).casefold()
    documents = [folded(text) for text in scene.documents]
    made_up: set[str] = set()
    for number, turn in enumerate(draft.turns):
        finder.told += f" {turn.instruction.casefold()}"
        calls = [made for made in draft.caller.made if made.turn == number]
        values, covered = list(documents), {fact.value for fact in turn.facts}
        for made in (made for made in calls if all(made.action.name != s.operation for s in world.profile.setups)):
            for _, value in leaves(made.arguments):
                text = folded(value)
                is_given = type(value) is not str or value in draft.prose or text in covered | made_up
                if not is_given and is_distinctive(text) and not made.action.defines(value):
                    is_written = any(text in document for document in documents)
                    is_a_word = text.isalpha() and any(text[:-2] in each for each in (finder.told, *documents))
                    is_held = is_code(value) or text in world.records.holders
                    values += [text] * (is_held and not is_written and not is_a_word)
            made_up |= fresh_values(made.answer, made.arguments)
            made_up |= {folded(value) for _, value in leaves(made.answer.value)} - {*values}
        yield finder.find(turn.start, turn.facts, values, planted, draft.scanned)
        finder.remember(calls)


def _answer_assertions(right: Solution, wrong: dict[str, Solution]) -> Iterator[AnswerAssertion]:
    wanted = {folded(each) for told in right.told for each in told.spellings}
    for told in right.told:
        theirs = [other for each in wrong.values() for other in each.told if other.about == told.about]
        rivals = {text_of(v): v for other in theirs for v in other.spellings if folded(v) not in wanted}
        first, *also = told.spellings
        if type(first) not in (str, int, float) or first == "":
            raise Stuck("`tell` was given neither a record, a text nor a number", told.about)
        yield AnswerAssertion(kind="answer", contains=first, about=told.about, also=also, rivals=[*rivals.values()])


def _one_of(spellings: list[Json]) -> Json:
    return spellings[0] if len(spellings) == 1 else {"$one_of": spellings}
