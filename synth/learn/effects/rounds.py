"""Learn in rounds. Better rules give a better estimate of the state at each call, and that gives better examples."""

from __future__ import annotations

from collections.abc import Callable

from toolfarm.environments.rules.compiler import block, expression
from toolfarm.environments.rules.run import UNSURE, Run, Unanswerable
from toolfarm.environments.rules.syntax import Block, Node, lit, tables_read, tables_written, walk
from toolfarm.synth.learn.dataset import Dataset, Event, Guard, Op, Outcome, Table
from toolfarm.synth.learn.effects.deletes import DeleteEvidence
from toolfarm.synth.learn.effects.fitting import Fitted, derive, fit_operation
from toolfarm.synth.learn.effects.guards import Guarded, learn_guards, main_outcome
from toolfarm.synth.learn.state.attribution import InsertAttribution
from toolfarm.synth.learn.state.initial_rows import build_world
from toolfarm.synth.learn.state.tracking import check_reads, replay
from toolfarm.synth.learn.workers import in_parallel

Progress = Callable[[str, int, int], None]
_STEPS = 7


def set_body(outcome: Outcome, effects: Block, response: Node | None) -> None:
    outcome.effects, outcome.response = effects, response
    ending = [] if response is None else [("return", "answer", 0, response)]
    outcome.run = block(effects + ending)


def route(op: Op) -> None:
    """Note the outcome that the guards choose for each call."""
    tests = [(expression(guard.condition), guard.outcome) for guard in op.guards]
    for event in op.events:
        run = Run(event.state, {"args": event.args})
        try:
            event.routed = next((outcome for test, outcome in tests if test(run)), op.main)
        except Unanswerable:
            event.routed = None


def is_right(event: Event) -> bool:
    return event.right and event.routed is event.outcome


class Rounds:
    def __init__(self, dataset: Dataset, progress: Progress) -> None:
        self.dataset, self.progress = dataset, progress
        self.ops = [op for op in dataset.ops if op.events]
        self.attribution = InsertAttribution(dataset)
        self.tried: dict[Op, tuple[list[Event], int]] = {}
        self.done = 0
        build_world(dataset, self.attribution, None)
        self.history = replay(dataset, self.attribution)

    def run(self) -> None:
        writes = [op for op in self.ops if op.writes]
        self.fit(writes)
        self.refresh()
        self.derive_views()
        # A removal shows only now that the rules make the records that it removes.
        idle = {op for op in writes if not any(outcome.effects for outcome in op.outcomes)}
        # So does the numbering of a record that a call makes on the side.
        idle |= {op for op in writes for one in op.outcomes if _makes_unseen(one)}
        self.fit([op for op in self.ops if not op.writes or self.is_unsettled(op) or op in idle])
        self.refresh()
        self.derive_views()
        self.fit([op for op in self.ops if self.is_unsettled(op)])
        self.refresh()
        self.fit([op for op in self.ops if self.is_unsettled(op)])
        self.refresh()
        self.guard(self.ops, everything=False)
        self.guard(
            [op for op in self.ops if any(not e.held_out and e.routed is not e.outcome for e in op.events)], False
        )
        check_reads(self.dataset)
        for op in self.ops:
            for outcome in op.outcomes:
                tested = [event for event in op.events if event.held_out and event.routed is outcome]
                outcome.held_out = sum(map(is_right, tested)), len(tested)
            op.held_out = sum(is_right(e) for e in op.events if e.held_out), sum(e.held_out for e in op.events)
        self.finish()

    def advance(self) -> None:
        self.done += 1
        self.progress("Learning rules", min(self.done, _STEPS), _STEPS)

    def review(self) -> None:
        self.history = replay(self.dataset, self.attribution)
        check_reads(self.dataset)

    def refresh(self) -> None:
        self.history = replay(self.dataset, self.attribution)
        before = self.dataset.rows
        build_world(self.dataset, self.attribution, self.history)
        if self.dataset.rows != before or any(
            list(before.get(name, ())) != list(rows) for name, rows in self.dataset.rows.items()
        ):
            self.history = replay(self.dataset, self.attribution)
        check_reads(self.dataset)

    def is_unsettled(self, op: Op) -> bool:
        """Whether it gets examples wrong that it has not already been refitted to."""
        wrong = [event for event in op.events if not event.held_out and (not event.right or event.blamed)]
        wrong = [event for event in wrong if not event.outcome.refused or event.outcome.response is None]
        is_unsure = any(lit(UNSURE) in walk(outcome.effects) for outcome in op.outcomes)
        if all(event.right for event in wrong) and len(wrong) < 0.04 * len(op.events) and not is_unsure:
            return False
        last, solved = self.tried.get(op, (None, 0))
        self.tried[op] = wrong, len(op.answers)
        # A search that ran out of work gets further from what it has solved so far.
        is_gaining = op.writes and len(op.answers) > solved and len(wrong) > 0.1 * len(op.events)
        return bool(wrong) and (last is None or is_gaining or len({*wrong} ^ {*last}) > 0.3 * len(wrong))

    def fit(self, ops: list[Op], everything: bool = False) -> None:
        if self.dataset.work > self.dataset.work_limit:
            ops = [op for op in ops if not any(outcome.response for outcome in op.outcomes)]
        delete_evidence = DeleteEvidence(self.history)
        for op, fitted in zip(
            ops, in_parallel(self.dataset, lambda op: fit_operation(self.dataset, op, delete_evidence, everything), ops)
        ):
            if fitted is not None:
                self.adopt(op, fitted)
        self.advance()

    def adopt(self, op: Op, fitted: Fitted) -> None:
        op.found, op.answers = fitted.found, fitted.answers
        for outcome, body in zip(op.outcomes, fitted.bodies):
            set_body(outcome, *body)

    def guard(self, ops: list[Op], everything: bool) -> None:
        def mistakes(op: Op) -> int:
            return sum(event.routed is not event.outcome for event in op.events if everything or not event.held_out)

        found = in_parallel(self.dataset, lambda op: learn_guards(self.dataset, op, everything), ops)
        for op, guarded in zip(ops, [one or Guarded([], {}) for one in found]):
            op.found += [node for node in guarded.found if node not in op.found]
            earlier, before = op.guards, mistakes(op)
            op.main, op.guards = main_outcome(op), [Guard(node, op.outcomes[at]) for node, at in guarded.guards]
            route(op)
            if earlier and mistakes(op) > before:
                op.guards = earlier
                route(op)
                continue
            for at, body in guarded.bodies.items():
                set_body(op.outcomes[at], *body)
        self.advance()

    def derive_views(self) -> None:
        """A table of one read's answers is dropped where other tables explain them."""
        views = [table for table in self.dataset.tables.values() if table.is_view]
        views = [
            one
            for one in views
            if all(
                projection.outcome is one.projections[0].outcome
                or not projection.fields.keys() - {*_arguments(projection.fields)}
                for projection in one.projections
            )
        ]
        ops = [view.projections[0].outcome.op for view in views]
        by_op = dict(zip(ops, views))
        found = in_parallel(self.dataset, lambda op: derive(self.dataset, op, by_op[op]), ops)
        needed: set[str] = set()
        dropped: list[Table] = []
        for op, view, derived in sorted(
            zip(ops, views, found), key=lambda one: len(self.dataset.rows[one[1].name]) < 2
        ):
            op.fallback = None
            if derived is None or tables_read(derived[0]) & {one.name for one in dropped}:
                continue
            outcome = view.projections[0].outcome
            stored = sum(event.right for event in outcome.events) / len(outcome.events)
            is_pure = not tables_read(derived[0]) or bool(view.key)
            if derived[1] >= (0.9 if is_pure else max(0.9, stored)) and view.name not in needed:
                dropped.append(view)
                needed |= tables_read(derived[0])
                set_body(outcome, [], derived[0])
            elif derived[1] >= 0.25 and not any(self.dataset.tables[name].is_view for name in tables_read(derived[0])):
                op.fallback = derived[0]
        if dropped:
            self.drop(dropped)

    def drop(self, views: list[Table]) -> None:
        names = {view.name for view in views}
        for view in views:
            del self.dataset.tables[view.name]
            for projection in view.projections:
                del projection.outcome.projections[projection.path]
                for event in projection.outcome.events:
                    event.observations = [one for one in event.observations if one.projection is not projection]
        stale = []
        for op in self.ops:
            op.found = [node for node in op.found if not tables_read(node) & names]
            if any(outcome.tables() & names for outcome in op.outcomes):
                stale.append(op)
        build_world(self.dataset, self.attribution, self.history)
        for op in stale:
            for outcome in op.outcomes:
                if outcome.tables() & names:
                    kept = [one for one in outcome.effects if not _touches(one, names)]
                    set_body(outcome, kept, None)
            self.tried.pop(op, None)
        self.review()

    def finish(self) -> None:
        """Use the held-out calls too, for what went wrong on them, and keep the result unless it is worse."""

        def mistakes(op: Op) -> int:
            return sum(not event.right or event.blamed for event in op.events)

        def is_improvable(op: Op) -> bool:
            wrong = sum(1 if not e.right else 0.3 * e.blamed for e in op.events if e.held_out)
            # More examples do not help a search that failed on those that it had.
            known = [event for event in op.events if not event.held_out and not event.outcome.refused]
            is_beyond = len(known) > 30 and sum(not e.right or e.blamed for e in known) > 0.4 * len(known)
            return wrong > 0.008 * len(op.events) and not is_beyond

        ops = [op for op in self.ops if is_improvable(op)]
        ops += [op for op in self.ops if op not in ops and any(one.response is None for one in op.outcomes)]
        before = {
            op: (mistakes(op), Fitted([(o.effects, o.response) for o in op.outcomes], op.found, {})) for op in ops
        }
        self.fit(ops, everything=True)
        self.review()
        for op in ops:
            count, fitted = before[op]
            if mistakes(op) > count:
                op.found = fitted.found
                for outcome, body in zip(op.outcomes, fitted.bodies):
                    set_body(outcome, *(body if body[1] else (outcome.effects, outcome.response)))
        self.refresh()
        for op in self.ops:
            route(op)
        wrong = {e.op for e in self.dataset.events() if not is_right(e) and (e.outcome.refused or e.right)}
        thin = {op for op in self.ops if len(op.events) < 60 and any(len(one.events) < 5 for one in op.outcomes[1:])}
        self.guard([op for op in self.ops if op in wrong or op in thin], everything=True)
        for op in self.ops:
            _drop_harmful_guards(op)
        check_reads(self.dataset)


def _drop_harmful_guards(op: Op) -> None:
    """A guard was fitted to a sample. Over all the calls, it must not turn away more than it accounts for."""
    for guard in list(op.guards):
        kept, before = op.guards, sum(event.routed is event.outcome for event in op.events)
        op.guards = [one for one in kept if one is not guard]
        route(op)
        if sum(event.routed is event.outcome for event in op.events) <= before:
            op.guards = kept
            route(op)


def _makes_unseen(outcome: Outcome) -> bool:
    made = {place[0] for event in outcome.events for place in event.born} & tables_written(outcome.effects)
    return bool(made - {projection.table.name for projection in outcome.projections.values()})


def _arguments(fields: dict[str, str]) -> list[str]:
    return [name for name in fields if name.startswith("$")]


def _touches(statement: Node, names: set[str]) -> bool:
    return bool((tables_read(statement) | tables_written(statement)) & names)
