"""Learning: passes propose hypotheses in turn, and `Best.consider` alone accepts them."""

from __future__ import annotations

import re
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rules
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.accepting import Best, sharing_tables
from toolfarm.synth.learn.budget import VALUES_PER_UNIT, Budget, resource_work, search_work
from toolfarm.synth.learn.dataset import Dataset, Op
from toolfarm.synth.learn.effects.rounds import Progress
from toolfarm.synth.learn.hypothesis import Hypothesis, combine
from toolfarm.synth.learn.resources.learner import learn_resources
from toolfarm.synth.learn.schema.infer import read_dataset
from toolfarm.synth.learn.searching import search_rules
from toolfarm.synth.learn.trust import Reading, Step, finish

_LEAST_SEARCH = 12
"""The work that a search may always have, however few the calls."""
_CALLS_PER_WORK = 40
"""A search that costs more than this allows has too few examples for the fields that it would look at."""
_POOR = 0.2
"""With more than this share of calls wrong, a search is worth trying however few the examples."""
_NEGLIGIBLE = 0.01
"""So few wrong calls are not the work of a wrong decision about structure."""
_REVISITING = 0.15
"""The share of the budget that may go to taking close decisions the other way."""


@dataclass
class Decisions:
    """How the rules of one service came about. A rebuild fits them again in the same way, without trying others."""

    reversed: list[str] = field(default_factory=list)
    """The resource learner's close decisions that did better the other way."""
    searched: list[str] = field(default_factory=list)
    """The tools whose rules are the search's."""


@dataclass
class Learned:
    model: Model
    rows: dict[str, dict[Key, Row]]
    """The records that every episode starts with."""
    notes: list[str]
    steps: list[list[Step]]
    """For each call of each trace, what it did."""
    decisions: dict[str, Decisions] = field(default_factory=dict)
    """By service."""


def learn(
    traces: Sequence[Trace],
    tools: Tools,
    *,
    overrides: tuple[str, str] | None = None,
    stated: Sequence[TableSpec] = (),
    progress: Progress | None = None,
) -> Learned:
    """`overrides` is the name and the text of a file of rules. `stated` tables must have those names and keys."""
    advance, budget = progress or (lambda *_: None), Budget()
    advance("Reading results", 0, 0)
    dataset = read_dataset(traces, tools)
    readings = {(one.trace, one.position): Reading(one.value, one.outcome.refused) for one in dataset.events()}
    lines: dict[str, int] = {}
    decisions: dict[str, Decisions] = {}
    if overrides:
        # Overrides are written against the search's tables.
        hypothesis, lines = search_rules(dataset, stated, overrides, advance)
        notes = hypothesis.notes
    else:
        by_service = defaultdict(list)
        for op in dataset.ops:
            by_service[op.operation.service].append(op)
        services = [Best(ops, traces) for ops in by_service.values()]
        for done, (service, best) in enumerate(zip(by_service, services)):
            advance("Learning resources", done, len(services))
            decisions[service] = Decisions(sorted(_propose_resources(best, dataset, stated, budget)))
        notes, searched = _propose_searched(services, traces, tools, stated, budget, advance)
        for service, tool in sorted(searched):
            decisions[service].searched.append(tool)
        hypothesis = combine(best.hypothesis for best in services)

    advance("Checking the rules", 0, 0)
    model = Model(hypothesis.model.tables, {op.name: hypothesis.model.operations[op.name] for op in dataset.ops})
    steps = finish(model, hypothesis.rows, traces, tools, readings)
    for name, line in lines.items():
        evidence = model.operations[name].evidence
        evidence["override"] = True
        if overrides and (wrong := evidence["calls"] - evidence["agrees"]):
            notes.append(
                f"{overrides[0]}:{line}: the rule for {name} disagrees with {wrong} of {evidence['calls']} "
                f"recorded calls, first with {evidence['first_disagreement']}."
            )
    return Learned(model, hypothesis.rows, notes, steps, decisions)


def fit_resources(
    ops: list[Op], dataset: Dataset, stated: Sequence[TableSpec], reversed_: frozenset[str]
) -> Hypothesis | None:
    """Recordings can hold anything. A pass that trips on them costs its proposal, and not the whole build."""
    own = set(ops)
    traces = [[event for event in trace if event.op in own] for trace in dataset.traces]
    try:
        proposal = learn_resources(ops, traces, stated, reversed_)
        rules = {name: one.rule for name, one in proposal.model.operations.items()}
        parse_rules(show_rules(rules), "the learned rules", proposal.model.tables)
        return proposal
    except Exception as error:
        cause = traceback.format_exception_only(error)[-1].strip()
        warnings.warn(f"Learning resources failed with {cause}, which is a bug in toolfarm.", stacklevel=1)
        return None


def _propose_resources(best: Best, dataset: Dataset, stated: Sequence[TableSpec], budget: Budget) -> frozenset[str]:
    """Propose the service as resources, and then with each close decision taken the other way. Returns those kept."""
    work, allowance = resource_work(best.ops), _REVISITING * budget.left
    budget.left -= work
    first, reversed_ = fit_resources(best.ops, dataset, stated, frozenset()), frozenset[str]()
    if first is None:
        return reversed_
    best.consider(first)
    # A poor fit to many calls is no matter of one decision, and is left to the search.
    is_hopeless = best.wrong_share > _POOR and _is_dense(best.ops) and work > allowance / 4
    for decision in [] if is_hopeless else _suspects(first, best):
        allowance -= work
        if best.wrong_share < _NEGLIGIBLE or allowance < 0 or not budget.spend(work):
            break
        other = fit_resources(best.ops, dataset, stated, reversed_ | {decision})
        if other and best.consider(other, must_mend=True):
            reversed_ |= {decision}
    return reversed_


def _is_dense(ops: Sequence[Op]) -> bool:
    """Whether there are enough calls for each field that the search would look at."""
    return search_work(ops) < _LEAST_SEARCH + sum(len(op.events) for op in ops) / _CALLS_PER_WORK


def _suspects(proposal: Hypothesis, best: Best) -> list[str]:
    """Its close decisions that may be behind wrong calls, those with the most first."""
    failing = Counter[str]()
    for name, count in best.wrong.items():
        failing.update(dict.fromkeys([name, *proposal.tables_of(name)], count))
    blame = {
        decision: best.wrong_fields[field]
        if field
        else min(filter(None, map(failing.get, re.findall(r"\w+", decision))), default=0)
        for decision, field in proposal.close.items()
    }
    return sorted(filter(blame.__getitem__, blame), key=lambda decision: -blame[decision])


def _propose_searched(
    services: list[Best],
    traces: Sequence[Trace],
    tools: Tools,
    stated: Sequence[TableSpec],
    budget: Budget,
    advance: Progress,
) -> tuple[list[str], set[tuple[str, str]]]:
    """Search where errors are left: a whole service if that can be afforded, or else its tools that use no table.

    Returns notes, and the tools whose rules are now the search's.
    """
    keys = {name: spec.key for best in services for name, spec in best.hypothesis.model.tables.items()}
    is_required = any(keys.get(spec.name) != spec.key for spec in stated)
    chosen, notes, before = set[tuple[str, str]](), [], budget.left
    # What one service gets wrong may be the work of another's writes.
    is_any_poor = any(_is_dense(best.ops) and best.wrong_share > _POOR for best in services)
    for best in sorted(services, key=lambda one: -one.wrong_share):
        ops, work = best.ops, search_work(best.ops)
        is_worthwhile = best.wrong_share > _POOR or (_is_dense(best.ops) and (best.wrong_share > 0 or is_any_poor))
        if not ((is_worthwhile or is_required) and budget.spend(work)):
            if is_worthwhile and best.wrong_share > 0:
                notes.append(
                    f"{unsearched(ops[0].operation.service)}"
                    f"which takes about {round(2 * work)} of its units. A larger --budget may give better rules."
                )
            needed = {op.operation.tool for op in ops if best.hypothesis.tables_of(op.name)}
            ops = [op for op in ops if op.operation.tool not in needed and best.wrong[op.name]]
            ops = ops if budget.spend(search_work(ops)) else []
        chosen |= {(op.operation.service, op.operation.tool) for op in ops}
    if not chosen:
        return notes, set()
    searched = search_tools(traces, tools, chosen, stated, before, advance)
    services[:] = [Best.joined(group, traces) for group in sharing_tables(services, searched)]
    taken: set[str] = set()
    for best in services:
        own = searched.part(best.names)
        if own.model.operations:
            taken |= best.consider(own, is_required and any(spec.name in own.model.tables for spec in stated))
    accepted = searched.part(taken).model.operations.values()
    return notes + searched.notes, {(one.service, one.tool) for one in accepted}


def search_tools(
    traces: Sequence[Trace],
    tools: Tools,
    chosen: Collection[tuple[str, str]],
    stated: Sequence[TableSpec],
    work: float,
    advance: Progress,
) -> Hypothesis:
    dataset = read_dataset(traces, tools, chosen)
    # A search needs examples: with few calls, more work only finds more coincidences.
    calls = sum(len(op.events) for op in dataset.ops)
    dataset.work_limit = VALUES_PER_UNIT * min(work, _LEAST_SEARCH + calls / _CALLS_PER_WORK)
    return search_rules(dataset, stated, None, advance)[0]


def unsearched(service: str) -> str:
    """How the note begins that a service's rules may be better with a larger budget."""
    return f"The budget did not cover a wider search for {service}, "
