"""Fit one operation's effects and responses to its examples."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from toolfarm.common.values import ABSENT
from toolfarm.environments.rules.compiler import block
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import (
    NOTHING,
    Block,
    Node,
    arguments_used,
    call,
    operator_of,
    rewrite,
    tables_written,
    variables,
    walk,
)
from toolfarm.synth.learn.dataset import UNKNOWN, Answers, Dataset, Event, Op, Outcome, Table
from toolfarm.synth.learn.effects.deletes import DeleteEvidence, kept_removals, removals
from toolfarm.synth.learn.effects.inserts import inserts, reuse
from toolfarm.synth.learn.effects.subtrees import uphold
from toolfarm.synth.learn.effects.updates import named_update, updates
from toolfarm.synth.learn.schema.describe import is_partial
from toolfarm.synth.learn.search.notices import notice
from toolfarm.synth.learn.search.objects import solve_fields
from toolfarm.synth.learn.search.pool import Search
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.scope import UNSEEN, Scope
from toolfarm.synth.learn.search.solver import solve
from toolfarm.synth.learn.search.terms import Fit, spread

_SUCCESSES, _REFUSALS = 90, 20


class Fitted(NamedTuple):
    bodies: list[tuple[Block, Node | None]]
    """For each outcome, its effects and its response."""
    found: list[Node]
    answers: Answers


def sample(outcome: Outcome, most: int, everything: bool, is_hard: Callable[[Event], bool]) -> list[Event]:
    """Some of an outcome's calls: a part of those that went wrong last time, and others from all over."""
    events = [event for event in outcome.events if everything or not event.held_out]
    if outcome.op.writes or outcome.refused:
        # A call that agents repeat in many episodes is one example, however often it agrees with a coincidence.
        events = list({(e.key, repr(e.value), e.state.ticks > 0, len(e.changed)): e for e in events}.values())
    else:
        events = (
            list({(e.key, e.clean or id(e.value)): e for e in reversed(events)}.values())[::-1]
            if len(events) > most
            else events
        )
    hard = spread([event for event in events if is_hard(event)], most // 4)
    # An effect that few calls are seen to have needs all of them as examples.
    kinds: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for event in events:
        for kind in {(place[0], name) for place, names in event.changed.items() for name in names}:
            kinds[kind].append(event)
    rare = [e for _, some in sorted(kinds.items()) if 3 < len(some) < 0.3 * len(events) for e in spread(some, 14)]
    hard = list(dict.fromkeys([*hard, *spread(list(dict.fromkeys(rare)), most // 3)]))
    chosen = {*hard, *spread(events, most - len(hard))}
    return [event for event in events if event in chosen]


def scope_of(search: Search, events: list[Event]) -> Scope:
    """A read's own result corrects the state that it is learned in. A write's shows the state after it."""
    states = [event.state if event.op.writes or event.op is not search.op else event.after for event in events]
    return Scope.of(search, events, states, [one.args if one.op is search.op else one.call.arguments for one in events])


def _examples(op: Op, everything: bool) -> list[Event]:
    def is_hard(event: Event) -> bool:
        return event.outcome.response is not None and (not event.right or event.blamed)

    most = max(_REFUSALS, _SUCCESSES // max(1, sum(not one.refused for one in op.outcomes)))
    return [e for one in op.outcomes for e in sample(one, _REFUSALS if one.refused else most, everything, is_hard)]


def respond(scope: Scope, outcome: Outcome, skipped: Iterable[int] = (), plain: bool = False) -> Fit | None:
    wanted = [event.value if event.outcome is outcome else UNKNOWN for event in scope.events]
    for at in skipped:
        wanted[at] = UNKNOWN
    problem = Problem(scope, wanted, solve, projections={} if plain else outcome.projections)
    scope.search.allow(0.6 if outcome.refused else 3 if outcome.projections else 1.5, firm=outcome.refused)
    return notice(problem, outcome) or problem.solve() if problem.live else None


def derive(dataset: Dataset, op: Op, view: Table) -> tuple[Node, float] | None:
    """An expression for a read that is stored as a table of its answers, and the share that it gets right."""
    outcome = view.projections[0].outcome
    search = Search(dataset, op, hidden={view.name})
    events = sample(outcome, _SUCCESSES, False, lambda _: False)
    fit = respond(scope_of(search, events), outcome, plain=True) if events else None
    if fit is None or variables(fit.node) - {"args"} or any(node[:2] == ("call", "lookup") for node in walk(fit.node)):
        return None
    return fit.node, (1 - fit.errors / len(events)) * (fit.cost < 45)


def fit_operation(dataset: Dataset, op: Op, delete_evidence: DeleteEvidence, everything: bool) -> Fitted:
    search, events = Search(dataset, op, any(one.response for one in op.outcomes)), _examples(op, everything)
    if not events:
        return Fitted([([], None) for _ in op.outcomes], [], {})
    scope = scope_of(search, events)
    if blind := _blind(scope):
        events = [event for at, event in enumerate(events) if at not in blind]
        scope = scope_of(search, events)
    borrow(scope)
    acting = _acting(op)
    examples = [at for at, event in enumerate(events) if event.outcome in acting]
    effects = _effects(scope, examples, delete_evidence) if examples else []
    _apply(scope, examples, effects)
    bodies: list[tuple[Block, Node | None]] = []
    for outcome in op.outcomes:
        own = effects if outcome in acting else kept_removals(dataset, outcome, effects)
        if outcome.refused and outcome.response is not None and all(event.right for event in outcome.events):
            bodies.append((own, outcome.response))
            continue
        made_up = [name for name in variables(own) if name in search.mints and not search.mints[name][1]]
        unseen = [at for at in examples if any(str(scope.runs[at].names[name]).startswith(UNSEEN) for name in made_up)]
        is_enough = sum(events[at].outcome is outcome for at in set(examples) - set(unseen)) >= 3
        fit = respond(scope, outcome, unseen if is_enough and not outcome.projections else ())
        node = None if fit is None else fit.node
        if node is not None and op.fallback is not None and outcome.projections:
            node = call("default", node, op.fallback)
        bodies.append(bind(search, own, node))
    used = {_gist(node) for own, response in bodies for node in walk([*own, response or NOTHING])}
    known = [*search.found, *(node for node in op.found if node not in search.found)]
    pure = [node for node in known if variables(node) <= {"args"} and not _is_late(node) and _gist(node) in used]
    return Fitted(bodies, pure, search.answers)


def _blind(scope: Scope) -> set[int]:
    """The successful writes that name a record which no recording shows. They would only mislead the search."""
    dataset, blind = scope.search.dataset, set()
    wrote = {at for at, event in enumerate(scope.events) if event.wrote}
    for source in [term for term in scope.near(list) if term.cost == 1 and wrote][:3]:
        inner = scope.loop(source)
        for term in [term for term in inner.terms if term.node[0] == "row" and term.cost < 4 and inner.is_local(term)]:
            lacking = {at for at, row in zip(inner.origin, term.values) if row is ABSENT} & wrote
            is_made = any(place[0] == term.table for at in lacking for place in scope.events[at].born)
            if 0 < len(lacking) < 0.6 * len(wrote) and not is_made and is_partial(dataset, term.table):
                blind |= lacking
    return blind if len(wrote - blind) > 4 else set()


def _gist(node: Node) -> str:
    """A filter is the same filter, whatever is then made of its items."""
    return repr(node[:4] if node[0] == "each" else node)


def borrow(scope: Scope) -> None:
    """A write that takes the same arguments as another may well work out the same amounts."""
    op, dataset = scope.search.op, scope.search.dataset
    own = {name for event in scope.events for name in event.args}
    for other in dataset.ops:
        if op.writes and other.writes and other is not op and other.operation.service == op.operation.service:
            for node in other.found:
                used = arguments_used(node)
                if (
                    used
                    and used <= own
                    and operator_of(node) in ("round", "-", "+", "*", "sum")
                    and scope.can_use(node)
                ):
                    scope.learn(node, 3, limit=1)


def _is_late(node: Node) -> bool:
    """Whether it is about what the call makes, and so cannot be a reason to refuse the call."""
    late = (("row", "after"), ("rows", "after"), ("call", "fresh"), ("call", "added"), ("call", "highest"))
    return any(part[:2] in late or (operator_of(part) == "len" and part[2][0] == "rows") for part in walk(node))


def _acting(op: Op) -> list[Outcome]:
    """The successes that change something. One that never does, where others mostly do, is a polite refusal."""
    successes = [outcome for outcome in op.outcomes if op.writes and not outcome.refused]
    rates = {one: sum(bool(e.born or e.changed) for e in one.events) / len(one.events) for one in successes}
    top = max(rates.values(), default=0)
    return [one for one in successes if rates[one] > 0.15 * top or top * len(one.events) < 3]


def _offer_tallies(scope: Scope, delete_evidence: DeleteEvidence) -> None:
    """A counter may be shared: by the calls that write the same table, that make any record, or by all."""
    op, written = scope.search.op, delete_evidence.history.written
    peers = [one for one in scope.search.dataset.ops if one.log and one.operation.service == op.operation.service]
    groups = [
        [op],
        [one for one in peers if written[one] & written[op]],
        [one for one in peers if any(event.born for event in one.events[:30])],
        [one for one in peers if written[one]],
        peers,
    ]
    for group in groups:
        counts = [call("len", ("rows", "db", one.log.name)) for one in group if one.log]
        if counts:
            scope.learn(functools.reduce(lambda a, b: call("+", a, b), counts), 4.5, name="_tally", limit=1)


def _effects(scope: Scope, examples: list[int], delete_evidence: DeleteEvidence) -> Block:
    scope.search.allow(3)
    removed = removals(scope, examples, delete_evidence)
    _offer_tallies(scope, delete_evidence)
    edits = [*inserts(scope, examples, delete_evidence.history), *updates(scope, examples, delete_evidence.history)]
    # Where each named field was seen to change, it gets its own expression. That knows more than the names do.
    named = named_update(scope, examples)
    changed = {field for edit in edits if edit.base for field in edit.parts}
    if named and not all(changed.intersection(map(str, scope.events[at].args.values())) for at in examples):
        edits = [edit for edit in edits if edit.base is None or edit.table.name not in tables_written(named)]
        removed = named + removed
    shown = {projection.table for outcome in scope.search.op.outcomes for projection in outcome.projections.values()}
    edits.sort(key=lambda edit: edit.table not in shown)
    # A stored answer is mostly a summary, which is seldom to be had from one call's arguments.
    for is_view, share in ((False, 1), (True, 0.2)):
        parts = {
            f"{at}/{name}": part
            for at, edit in enumerate(edits)
            for name, part in edit.parts.items()
            if name not in edit.fits and (edit.table.is_view and not edit.table.key) == is_view
        }
        for label, fit in solve_fields(parts, share).items():
            at, _, name = label.partition("/")
            edits[int(at)].fits[name] = fit
    statements: Block = []
    for position, edit in enumerate(edits):
        reuse(edit)
        statements += edit.statements(is_first=all(other.table is not edit.table for other in edits[:position]))
    return uphold(scope, examples, statements + removed)


def _apply(scope: Scope, examples: list[int], effects: Block) -> None:
    """Give each example the state after the call, as its own result shows it."""
    statement = block(effects)
    for at in examples:
        run = Run(scope.runs[at].db, dict(scope.runs[at].names))
        try:
            statement(run)
        except Unanswerable:
            continue
        after = run.after.fork()
        for observation in scope.events[at].observations:
            row = after.get(*observation.place)
            if row is not None or observation.place not in run.written:
                shown = {**(row or {}), **observation.row}
                if shown != row:
                    after.put(*observation.place, shown)
        scope.runs[at].after = after


def bind(search: Search, effects: Block, response: Node | None) -> tuple[Block, Node | None]:
    """Put in the statements that make the new ids and times, each in the loop that it belongs to."""

    def lets(used: Block | Node, loop: str) -> Block:
        names = variables(used)
        for name in reversed(search.mints):
            names |= variables(search.mints[name][0]) if name in names else set()
        return [("let", name, node) for name, (node, home) in search.mints.items() if name in names and home == loop]

    def inline(node: Node, bound: set[str]) -> Node:
        def replace(part: Node) -> Node | None:
            is_loose = (
                part[0] == "var" and part[1] in search.mints and search.mints[part[1]][1] and part[1] not in bound
            )
            return inline(search.mints[part[1]][0], bound) if is_loose else None

        return rewrite(node, replace)

    statements = []
    for statement in effects:
        own = lets(statement, statement[1]) if statement[0] == "for" else []
        whole = (*statement[:3], own + statement[3]) if own else statement
        statements.append(inline(whole, {one[1] for one in own}))
    response = None if response is None else inline(response, set())
    return lets([*statements, response or NOTHING], "") + statements, response
