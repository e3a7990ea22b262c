"""Guards: the ordered conditions that decide which outcome a call has.

A refusal's condition looks clean only once the refusals that take precedence have been set aside. So taking the
cleanest condition each time finds the service's own order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from toolfarm.common.values import leaves
from toolfarm.common.words import words
from toolfarm.environments.rules.syntax import (
    Block,
    Node,
    arguments_used,
    get,
    negate,
    operator_of,
    tables_read,
    var,
    variables,
    walk,
)
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Event, Op, Outcome
from toolfarm.synth.learn.effects.fitting import bind, borrow, respond, sample, scope_of
from toolfarm.synth.learn.effects.presence import offer_presence
from toolfarm.synth.learn.parse.dispatch import gates
from toolfarm.synth.learn.search.conditions import Condition, PredicateMatrix
from toolfarm.synth.learn.search.pool import Search
from toolfarm.synth.learn.search.predicates import Predicates
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import Mask, spread

_PARTIAL = 8
"""What a condition must be worth if it explains only some of an outcome's calls, as a coincidence would."""


class Guarded(NamedTuple):
    guards: list[tuple[Node, int]]
    """Each condition with the position of its outcome."""
    bodies: dict[int, tuple[Block, Node | None]]
    """New responses for refusals that name what their guard found."""
    found: Sequence[Node] = ()
    """The amounts that those work out, which may be what a guard should test."""


def main_outcome(op: Op) -> Outcome | None:
    """What happens when no guard applies. For a dispatcher's own refusals, that is another operation's matter."""
    successes = [outcome for outcome in op.outcomes if not outcome.refused]
    return successes[0] if successes else op.outcomes[0] if op.outcomes and not op.behind else None


def learn_guards(dataset: Dataset, op: Op, everything: bool) -> Guarded:
    main = main_outcome(op)

    def is_hard(event: Event) -> bool:
        return event.routed is not event.outcome and bool(op.guards)

    events = [e for one in op.outcomes for e in sample(one, 130 if one is main else 40, everything, is_hard)]
    events += spread([event for other in op.behind for event in other.events if everything or not event.held_out], 200)
    others = [outcome for outcome in op.outcomes if outcome is not main]
    if not others or not events:
        return Guarded([], {})
    scope = scope_of(Search(dataset, op, thorough=op.main is not None), events)
    scope.search.allow(3)
    scope.search.recalls = False
    for node in op.found:
        scope.learn(node, 2.6, limit=40)
    for node in gates(dataset, op):
        scope.learn(node, 2, limit=1)
    borrow(scope)
    masks = {outcome: np.array([event.outcome is outcome for event in events]) for outcome in others}
    known = _questions(scope, masks)
    _offer_siblings(scope, known, others)
    guards = _decide(known, masks)
    bodies = {}
    for outcome in dict.fromkeys(outcome for _, outcome in guards):
        is_itemised = any(condition.node[0] == "each" for condition, other in guards if other is outcome)
        is_itemised = is_itemised and outcome.response is not None and bool(variables(outcome.response))
        if outcome.refused and (is_itemised or not all(event.right for event in events if event.outcome is outcome)):
            scope.search.allow(firm=True)
            for condition in [condition for condition, other in guards if other is outcome]:
                for node in [
                    node
                    for node in walk(condition.node)
                    if node[0] == "each" or operator_of(node) in ("remove", "without")
                ][:2]:
                    scope.learn(node, 2, limit=1)
                    scope.learn(get(node, 0), 1.5 - (node[0] == "each") / 2, limit=12)
            fit = respond(scope, outcome)
            before = sum(event.right for event in events if event.outcome is outcome)
            if fit is not None and fit.hits.sum() > before * (0.85 if is_itemised and fit.cost < 8 else 1):
                bodies[op.outcomes.index(outcome)] = bind(scope.search, outcome.effects, fit.node)
    said = [node for _, response in bodies.values() for node in walk(response or [])]
    amounts = [node for node in scope.search.found if operator_of(node) in ("+", "-", "*", "round") and node in said]
    return Guarded([(condition.node, op.outcomes.index(outcome)) for condition, outcome in guards], bodies, amounts)


def _questions(scope: Scope, masks: dict[Outcome, Mask]) -> Predicates:
    """The scope's predicates, and for each list argument whether any of its items meets one of theirs."""
    scope.predicates = Predicates(scope, _affinity(*masks))
    known = scope.questions()
    usual = ~np.logical_or.reduce(list(masks.values()))
    offer_presence(known, usual)
    for mask in masks.values():
        known.add_bounds(mask, usual, 5)
    for source in [term for term in scope.near(list) if not term.table and term.cost < 2][:4]:
        inner = scope.loop(source)
        if not inner.size or len(set(inner.origin)) < sum(map(bool, source.values)):
            pairs = [(at, item) for at, items in enumerate(source.values) if type(items) is list for item in items[:6]]
            inner = scope.inside(pairs, source.name)
        if not inner.size:
            continue
        own, origin = inner.questions(), np.array(inner.origin)
        for mask in masks.values():
            own.add_bounds(mask[origin], usual[origin])
        for node, cost, row in zip(own.nodes, own.costs, own.rows):
            if inner.variable not in variables(node):
                continue
            for test, holds in ((node, row), (negate(node), ~row)):
                some = np.bincount(origin, holds, minlength=scope.size) > 0
                if some[usual].mean() < 0.05 if usual.any() else True:
                    known.add(("each", inner.variable, source.node, test, var(inner.variable)), cost + 1.5, some)
    return known


def _said(outcome: Outcome) -> set[str]:
    texts = [leaf for leaf in leaves(outcome.events[0].value) if type(leaf) is str and outcome.refused]
    return {word for text in texts for word in words(text[:300])}


def _offer_siblings(scope: Scope, known: Predicates, outcomes: list[Outcome]) -> None:
    """What makes another operation refuse in nearly the same words is the likeliest reason here too."""
    op = scope.search.op
    given = {name for event in scope.events for name in event.args}
    for other in [one for one in scope.search.dataset.ops if one is not op]:
        for condition, theirs in other.guards:
            is_alike = any(len(_said(theirs) & _said(one)) > 0.7 * len(_said(theirs) | _said(one)) for one in outcomes)
            if is_alike and arguments_used(condition) <= given and scope.can_use(condition):
                size = sum(1 for _ in walk(condition))
                known.add(condition, max(2.5, 4.5 + size / 12 - len(theirs.events) / 2), scope.evaluate(condition))


def _affinity(*outcomes: Outcome) -> Callable[[Node], float]:
    """A condition is likelier if the outcome's own words name what it tests."""
    said = set().union(*map(_said, outcomes))
    said -= {"id", "the", "a", "to", "of", "is"}

    def discount(node: Node) -> float:
        names = [
            part[2] if part[0] in ("row", "rows") else part[1]
            for part in walk(node)
            if part[0] in ("row", "rows", "lit")
        ]
        spoken = [{*words(name)} - {"id"} for name in names if type(name) is str]
        shared = {word for some in spoken if some <= said for word in some}
        return min(3.0, 1.2 * len(shared))

    return discount


def _is_lookup(node: Node) -> bool:
    """Whether it asks if a record exists, which a service must do before it can ask anything about the record."""
    return operator_of(node) == "exists" and node[2][0] == "row"


def _decide(known: Predicates, masks: dict[Outcome, Mask]) -> list[tuple[Condition, Outcome]]:
    questions = PredicateMatrix(known)
    left = np.ones(known.scope.size, dtype=bool)
    guards: list[tuple[Condition, Outcome]] = []
    while len(guards) < 3 * len(masks) + 2:
        offers = []
        for outcome, mask in masks.items():
            yes, no = mask & left, ~mask & left
            if not yes.any():
                continue
            questions.discount = _affinity(outcome)
            gain = float(np.clip(np.log2(left.sum() / yes.sum()) + 1.5, 4, 7))
            for found in (questions.conjunction(yes, no, gain, 1.5 * gain, longest) for longest in (1, 3)):
                if found is None or found[0] <= 0:
                    continue
                worth, condition = found
                taken, wrong = (condition.holds & yes).sum(), (condition.holds & no).sum()
                is_whole = taken >= 0.9 * yes.sum() and wrong <= 0.03 * taken
                if not is_whole and worth < _PARTIAL:
                    continue
                is_simple = condition.length == 1 and wrong <= 0.03 * taken
                is_gate = is_whole and is_simple and any(map(priors.is_session, tables_read(condition.node)))
                is_missing = is_whole and condition.node[:2] == ("call", "not") and _is_lookup(condition.node[2])
                offers.append(
                    (
                        (
                            is_gate,
                            is_missing,
                            is_whole and is_simple,
                            is_simple and taken > 4,
                            is_whole,
                            worth / (gain * yes.sum()),
                        ),
                        condition,
                        outcome,
                    )
                )
        if not offers:
            break
        _, condition, outcome = max(offers, key=lambda offer: offer[0])
        guards.append((condition, outcome))
        left &= ~condition.holds
    return guards
